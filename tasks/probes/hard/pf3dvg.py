"""PF-3DVG where the target's class has several instances."""

from dataclasses import replace
from functools import lru_cache

from pgt_bench.scenes.relations import PHRASES
from pgt_bench.types import Context, ItemSet

from ..blocks import BlockConfig, ProbeQuestion, QuestionPair, Sampler, build_hard_items
from ..parsing.grammar import build_pf3dvg_answer
from ..pf3dvg import TEMPLATES, Description, build_question, find_corrections, find_facts, sample_description
from ..rooms import Room
from .contrasts import add_color_labels, find_contrasts, sample_contrast

_INSTRUCTION = (
    'If the room has no {label} that fits, answer "No." Otherwise answer "Yes." and the ID number marked on the one '
    "that fits."
)


def build_items(context: Context, *, amounts: BlockConfig) -> ItemSet:
    return build_hard_items(context, amounts, _sample_pair)


def _sample_pair(sampler: Sampler, first: Room, second: Room) -> QuestionPair | None:
    positive, negative = sampler.rng.sample((first, second), 2)
    sample_pair = _sample_correction_pair if sampler.pair_index % 3 == 1 else _sample_selection_pair
    pair = sample_pair(sampler, positive, negative)
    return pair if pair is None or positive is first else pair[::-1]


def _sample_selection_pair(sampler: Sampler, positive: Room, negative: Room) -> QuestionPair | None:
    """The relation selects one instance in `positive`, and none in `negative`."""
    unique = positive.unique_objects
    if not (contrasts := [entry for entry in find_contrasts(positive, negative) if entry.target.label not in unique]):
        return None
    description, target, _ = sample_contrast(sampler, contrasts)
    template, facets = sampler.choose_template(TEMPLATES)
    facets |= {"relation": PHRASES[description.relation][0], "target": "by relation"}
    text = template.format(description.format_text(sampler.rng))

    def build_selection_question(room: Room, target_id: int | None, kind: str) -> ProbeQuestion:
        answer = build_pf3dvg_answer(description.relation, target_id, anchor=room.unique_objects[description.anchor].id)
        answer = replace(answer, details={**answer.details, "is_class_present": target_id is None})
        instruction = _INSTRUCTION.format(label=target.label)
        return ProbeQuestion(text, instruction, answer, facets | {"description": kind}, [target.label])

    return build_selection_question(positive, target.id, "factual"), build_selection_question(
        negative, None, "unfactual"
    )


def _sample_correction_pair(sampler: Sampler, positive: Room, negative: Room) -> QuestionPair | None:
    """A correction is about one object, so a color selects the instance. Its relation is false in `negative`."""
    if not (facts := _find_correctable_facts(positive, negative)):
        return None
    positive, negative = add_color_labels(positive), add_color_labels(negative)
    description = sample_description(sampler, facts)
    template, facets = sampler.choose_template(TEMPLATES)
    text, facets["target"] = template.format(description.format_text(sampler.rng)), "by color"
    return build_question(positive, description, text, facets), build_question(negative, description, text, facets)


@lru_cache(maxsize=2)
def _find_correctable_facts(positive: Room, negative: Room) -> list[Description]:
    return [
        fact
        for fact in find_facts(add_color_labels(positive))
        if fact.label not in positive.labels
        and fact.anchor in positive.labels
        and find_corrections(add_color_labels(negative), fact)
    ]
