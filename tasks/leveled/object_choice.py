"""Questions with four allowed answers, and twins whose answer is the name of an object."""

import random
from collections.abc import Sequence
from dataclasses import replace

from pgt_bench.pictures.sprites import list_sprite_names
from pgt_bench.prompts import format_choices
from pgt_bench.task_kit.balanced_sampling import BalancedSampler
from pgt_bench.task_kit.twins import Twin, TwinVariant
from pgt_bench.types import Answer

from .sprite_layout import SpriteLayout

CHOICE_COUNT = 4  # at every level, so that chance does not depend on the level
WORD_INSTRUCTION = "Answer with one word."
# These are never an answer, since a question that lists no choices could be answered with "hamburger" or "daisy".
_HAS_SYNONYM = {"book", "burger", "cookie", "donut", "flower", "pumpkin"}


def sample_answer_indices(sampler: BalancedSampler) -> list[int]:
    """Return the indices of a twin's two answers. Two consecutive blocks of a level use each index once."""
    samplers = (replace(sampler, block_index=2 * sampler.block_index + offset) for offset in range(2))
    return [item_sampler.sample_level("answer", range(CHOICE_COUNT)) for item_sampler in samplers]


def sample_names(rng: random.Random, count: int, unique_count: int) -> list[str]:
    """Return `count` sprite names, of which each of the first `unique_count` occurs once."""
    unique_names = rng.sample([name for name in list_sprite_names() if name not in _HAS_SYNONYM], unique_count)
    other_names = [name for name in list_sprite_names() if name not in unique_names]
    return unique_names + rng.choices(other_names, k=count - unique_count)


def build_object_twin(
    sampler: BalancedSampler,
    rng: random.Random,
    layout: SpriteLayout,
    question: str,
    candidates: Sequence[int],
    reference: int | None = None,
) -> Twin[SpriteLayout]:
    """Name the layout's objects, and return the twin that exchanges the first two `candidates`.

    `candidates` and `reference` index `layout.points`, and the first candidate is correct. `question` may have the
    fields `choices` and `reference`.
    """
    order = [*candidates, *([] if reference is None else [reference])]
    names = sample_names(rng, len(layout.points), len(order))
    choices = tuple(names[:CHOICE_COUNT])
    answers = [choices[index] for index in sample_answer_indices(sampler)]
    others = [choice for choice in rng.sample(choices, CHOICE_COUNT) if choice not in answers]
    order += [index for index in range(len(names)) if index not in order]

    def build_variant(answer: str, rival: str) -> TwinVariant[SpriteLayout]:
        named = sorted(zip(order, [answer, rival, *others, *names[CHOICE_COUNT:]], strict=True))
        return TwinVariant(layout._replace(names=[name for _, name in named]), Answer("word", answer, choices))

    reference_name = None if reference is None else names[CHOICE_COUNT]
    question = question.format(choices=format_choices(choices), reference=reference_name)
    return Twin(question, WORD_INSTRUCTION, [build_variant(*answers), build_variant(*reversed(answers))], {})
