"""Assembly of a probe's questions into blocks of items, on built-in twins or on stored scenes.

Questions come in pairs with opposite answers, so that a constant reply scores at chance: one question over both
twins, or two questions about one stored scene.
"""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import yaml
from pydantic import PositiveInt

from pgt_bench.errors import DataUnavailableError
from pgt_bench.hashing import compute_digest, create_rng
from pgt_bench.scenes.sources import find_labeled_scenes
from pgt_bench.types import Answer, Context, Facet, Item, ItemSet

from .rooms import Room, get_built_in_pair, load_room, load_statistics

_MAX_ATTEMPTS = 12  # to sample a question pair that is not yet in the block


@dataclass(frozen=True)
class BlockConfig:
    """The YAML parameters that all probes have."""

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    pairs: PositiveInt  # of items in a block
    views: bool  # if false, items have a scene and no images
    paraphrases: bool = False  # half of the training questions use a paraphrase of their template


@dataclass(frozen=True)
class ProbeQuestion:
    text: str
    instruction: str
    answer: Answer
    facets: Mapping[str, Facet]
    subjects: Sequence[str]  # the classes that it is about
    prior_reply: str | None = None  # the reply of a blind baseline that uses class frequencies


@cache
def load_paraphrases() -> dict[str, list[str]]:
    """Return the paraphrases of each group of templates, by its first template."""
    paraphrases: dict[str, list[str]] = yaml.safe_load(Path(__file__).with_name("paraphrases.yaml").read_bytes())
    return paraphrases


class Sampler(NamedTuple):
    rng: random.Random
    pair_index: int  # across the whole task; question kinds and sizes cycle with it
    training: bool
    used_subjects: frozenset[str]  # the subjects of the block's earlier questions
    paraphrases: bool = False

    def choose[T](self, candidates: Sequence[T], subject: Callable[[T], str] = str) -> T:
        """Choose a candidate, preferring those whose subject is not in `used_subjects`."""
        unused = [candidate for candidate in candidates if subject(candidate) not in self.used_subjects]
        return self.rng.choice(unused or candidates)

    def choose_template(self, templates: Sequence[str]) -> tuple[str, dict[str, Facet]]:
        """Return a template and its facet. The last is held out of training, to measure overfitting to templates."""
        position = self.rng.randrange(len(templates) - self.training)
        template = templates[position]
        if self.training and self.paraphrases and self.rng.random() < 0.5:
            template = self.rng.choice(load_paraphrases().get(templates[0], [template]))
        return template, {"wording": "held-out" if position == len(templates) - 1 else "shared"}


type QuestionPair = tuple[ProbeQuestion, ProbeQuestion]
type TwinPairSampler = Callable[[Sampler, Room, Room], QuestionPair | None]


def build_probe_items(
    context: Context,
    config: BlockConfig,
    sample_twin_pair: TwinPairSampler,
    sample_scene_pair: Callable[[Sampler, Room], QuestionPair | None],
    twinned: bool = True,
) -> ItemSet:
    """Each sampling function returns None if its random choices lead to no unambiguous question.

    Unless `twinned`, each twin has a question of its own, so the two are not scored together.
    """
    if context.scenes is None:
        return ItemSet(partial(_build_twin_block, context, config, sample_twin_pair, twinned))
    scenes = find_labeled_scenes(context.scenes, context.split, context.data, config.views)
    statistics = load_statistics(context.scenes, context.data)
    # Shuffled, so that a short run is not limited to the rescans of one room.
    scenes.sort(key=lambda scene: compute_digest(scene.name, context.seed))

    def build_block(index: int) -> list[Item]:
        room = load_room(scenes[index], statistics, context.seed, config.views)
        pairs = _sample_pairs(context, config, index, lambda sampler: sample_scene_pair(sampler, room))
        questions = [question for pair in pairs for question in pair]
        create_rng(context.task, context.seed, room.scene.name).shuffle(questions)
        name = room.scene.name
        return [_build_item(f"{name}-{position}", room, question) for position, question in enumerate(questions)]

    if not any(map(build_block, range(len(scenes)))):
        raise DataUnavailableError(
            f"No scene in {context.scenes} allows a fair question. It takes a few visible objects of clearly different "
            "classes, and for relations two that are each the only one of their class."
        )
    return ItemSet(build_block, blocks=len(scenes))


def build_hard_items(context: Context, config: BlockConfig, sample_twin_pair: TwinPairSampler) -> ItemSet:
    if context.scenes is not None:
        raise DataUnavailableError(f"{context.task} needs twin rooms, which only the built-in ones are. Omit --scenes.")
    return ItemSet(partial(_build_twin_block, context, config, sample_twin_pair, True, is_hard=True))


def sample_complementary_pair(
    sampler: Sampler, part_count: int, sample_question: Callable[[Sequence[bool]], ProbeQuestion | None]
) -> QuestionPair | None:
    """Sample a question with random verdicts, and a second one with each verdict negated."""
    verdicts = [sampler.rng.random() < 0.5 for _ in range(part_count)]
    first, second = sample_question(verdicts), sample_question([not verdict for verdict in verdicts])
    return (first, second) if first and second else None


def _build_twin_block(
    context: Context,
    config: BlockConfig,
    sample_pair: TwinPairSampler,
    twinned: bool,
    index: int,
    is_hard: bool = False,
) -> list[Item]:
    rooms = get_built_in_pair(context.split, context.seed, index, config.views, is_hard)
    pairs = list(_sample_pairs(context, config, index, lambda sampler: sample_pair(sampler, *rooms)))
    return [
        replace(
            _build_item(f"{index}-{position}{'ab'[twin_index]}", room, pair[twin_index]),
            sets={"twin": f"{index}-{position}"} if twinned else {},
        )
        for twin_index, room in enumerate(rooms)
        for position, pair in enumerate(pairs)
    ]


def _sample_pairs(
    context: Context, config: BlockConfig, index: int, sample_pair: Callable[[Sampler], QuestionPair | None]
) -> Iterator[QuestionPair]:
    rng = create_rng(context.task, context.version, context.split, context.seed, index)
    is_training = context.split == "train"
    digests: set[str] = set()
    subjects: frozenset[str] = frozenset()
    for pair_index in range(index * config.pairs, (index + 1) * config.pairs):
        for attempt in range(_MAX_ATTEMPTS):
            # Every fourth attempt advances to the next question kind, in case the room has no more of this one.
            pair = sample_pair(Sampler(rng, pair_index + attempt // 4, is_training, subjects, config.paraphrases))
            if pair and digests.isdisjoint(keys := [_compute_question_digest(question) for question in pair]):
                digests.update(keys)
                subjects = subjects.union(*(question.subjects for question in pair))
                yield pair
                break


def _compute_question_digest(question: ProbeQuestion) -> str:
    """Return a digest of the question's content, which ignores its template."""
    return compute_digest(dict(question.answer.details), list(question.subjects))


def _build_item(item_id: str, room: Room, question: ProbeQuestion) -> Item:
    answer = question.answer
    if question.prior_reply is not None:
        answer = replace(answer, details={**answer.details, "prior_reply": question.prior_reply})
    return Item(
        item_id,
        room.pictures,
        question.text,
        answer,
        room.cluster,
        question.instruction,
        facets=question.facets,
        scene=room.scene,
    )
