"""HOPE: which of several classes are in the room, with the ID of every instance."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated

from pydantic import Field, PositiveInt

from pgt_bench.types import Context, Facet, ItemSet

from .blocks import BlockConfig, ProbeQuestion, QuestionPair, Sampler, build_probe_items, sample_complementary_pair
from .parsing.grammar import build_hope_answer, join_parts
from .rooms import Room, sample_built_in_pair

TEMPLATES = (
    "Look for these in the room: {}.",
    "Does the room contain the following? {}.",
    "Say whether this scene has: {}.",
    "Search the room for: {}.",
    "An inventory of this room lists: {}. Check it against what is there.",
)
_SINGLE_INSTRUCTION = 'Answer "No", or "Yes." and the ID number marked on every such object.'
_LIST_INSTRUCTION = (
    'For each in turn, answer "No", or "Yes." and the ID number marked on every such object. Separate with ";".'
)


def hope_items(
    context: Context, *, amounts: BlockConfig, parts: Annotated[list[PositiveInt], Field(min_length=1)]
) -> ItemSet:
    return build_probe_items(context, amounts, partial(_sample_twin_pair, parts), partial(_sample_scene_pair, parts))


def _sample_twin_pair(parts: Sequence[int], sampler: Sampler, first: Room, second: Room) -> QuestionPair | None:
    """Each class is in one twin only, except that a list of three or more has one in both and one in neither."""
    rng, count = sampler.rng, parts[sampler.pair_index % len(parts)]
    labels: list[str] = []
    frequencies, negatives = first.statistics.frequencies, "twin"
    if count > 2:
        negatives = frequencies.get_negative_kind(sampler.pair_index)
        # The present class is sampled as a negative for other rooms, so the class alone does not predict the answer.
        twins, other_twins = (first, second), sample_built_in_pair(rng)
        for positive_rooms, negative_rooms in ((twins, other_twins), (other_twins, twins)):
            shared_labels = [label for label in positive_rooms[0].instances if label in positive_rooms[1].instances]
            candidates = [label for label in shared_labels if all(room.is_absent(label) for room in negative_rooms)]
            if not candidates:
                return None
            labels.append(frequencies.sample_negative(rng, negatives, candidates, negative_rooms[0].labels))
    while len(labels) < count:
        positive_room, negative_room = rng.sample((first, second), 2)
        exclusive_labels = [label for label in positive_room.instances if negative_room.is_absent(label)]
        if not (candidates := positive_room.filter_dissimilar(exclusive_labels, labels)):
            return None
        labels.append(sampler.choose(candidates))
    rng.shuffle(labels)
    template, facets = sampler.choose_template(TEMPLATES)
    facets["negatives"] = negatives
    return build_question(first, labels, template, facets), build_question(second, labels, template, facets)


def _sample_scene_pair(parts: Sequence[int], sampler: Sampler, room: Room) -> QuestionPair | None:
    count = min(parts[sampler.pair_index % len(parts)], len(room.instances))
    if room.statistics.absence_rates:  # a longer list would name every candidate, whatever its weight
        count = min(count, max(1, len(room.absent_labels) // 2))
    return sample_complementary_pair(sampler, count, partial(_sample_question, sampler, room))


def _sample_question(sampler: Sampler, room: Room, verdicts: Sequence[bool]) -> ProbeQuestion | None:
    kind, labels = room.get_negative_kind(sampler.pair_index), list[str]()
    for is_present in verdicts:
        candidates = room.filter_dissimilar(room.instances if is_present else room.absent_labels, labels)
        if not (candidates := room.sample_subjects(sampler.rng, candidates) if is_present else candidates):
            return None
        if is_present:
            labels.append(sampler.choose(candidates))
        else:
            labels.append(room.sample_negative(sampler.rng, kind, candidates))
    if not labels:
        return None
    template, facets = sampler.choose_template(TEMPLATES)
    question = build_question(room, labels, template, facets | {"negatives": kind})
    return replace(question, prior_reply=join_parts("Yes" if room.is_plausible(label) else "No" for label in labels))


def build_question(room: Room, labels: Sequence[str], template: str, facets: dict[str, Facet]) -> ProbeQuestion:
    answer = build_hope_answer(labels, [room.instances.get(label, ()) for label in labels])
    instruction = _SINGLE_INSTRUCTION if len(labels) == 1 else _LIST_INSTRUCTION
    text = template.format("; ".join(labels))
    return ProbeQuestion(text, instruction, answer, facets | {"parts": len(labels)}, labels)
