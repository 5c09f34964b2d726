"""HROC: whether each pairing of an ID with a class is correct, with the true class where it is not."""

import random
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated

from pydantic import Field, PositiveInt

from pgt_bench.scenes.id_tokens import format_id
from pgt_bench.scenes.labels import add_article
from pgt_bench.types import Context, Facet, ItemSet
from pgt_bench.types.scene import SceneObject

from .blocks import BlockConfig, ProbeQuestion, QuestionPair, Sampler, build_probe_items, sample_complementary_pair
from .parsing.grammar import build_hroc_answer, format_pairing, join_parts
from .rooms import Room

Pairings = dict[int, str]  # ID -> the class claimed

TEMPLATES = (
    "Is this right? {}.",
    "Check against the room: {}.",
    "Someone claims: {}. Do you agree?",
    "Verify the following: {}.",
    "A catalogue of this room says: {}. Is it accurate?",
)
_ANSWER_FORMAT = '"Yes", or "No, it is a" and what it really is.'
_SINGLE_INSTRUCTION = f"The ID is the number marked on the object. Answer {_ANSWER_FORMAT}"
_LIST_INSTRUCTION = (
    f'An ID is the number marked on an object. For each in turn, answer {_ANSWER_FORMAT} Separate with ";".'
)


def hroc_items(
    context: Context, *, amounts: BlockConfig, parts: Annotated[list[PositiveInt], Field(min_length=1)]
) -> ItemSet:
    return build_probe_items(context, amounts, partial(_sample_twin_pair, parts), partial(_sample_scene_pair, parts))


def _sample_twin_pair(parts: Sequence[int], sampler: Sampler, first: Room, second: Room) -> QuestionPair | None:
    """One or two IDs change class between the twins. Of any others, half are true in both and half false."""
    rng, count = sampler.rng, parts[sampler.pair_index % len(parts)]
    originals, twins = first.visible_objects, second.visible_objects
    object_pairs = [(originals[object_id], twins[object_id]) for object_id in originals if object_id in twins]
    swapped = [pair for pair in object_pairs if not first.is_similar(pair[0].label, pair[1].label)]
    unchanged = [scene_object for scene_object, twin in object_pairs if scene_object.label == twin.label]
    rng.shuffle(swapped)
    verdicts = rng.sample([True, False], 2) * ((count - 1) // 2)
    selected = sorted(swapped, key=lambda pair: pair[0].label in sampler.used_subjects)[: count - len(verdicts)]
    pairings = {pair[0].id: rng.choice(pair).label for pair in selected}
    if not _add_pairings(rng, first, unchanged, verdicts, pairings) or len(pairings) < count:
        return None
    pairings = dict(rng.sample(list(pairings.items()), count))
    template, facets = sampler.choose_template(TEMPLATES)
    return build_question(first, pairings, template, facets), build_question(second, pairings, template, facets)


def _sample_scene_pair(parts: Sequence[int], sampler: Sampler, room: Room) -> QuestionPair | None:
    count = parts[sampler.pair_index % len(parts)]
    return sample_complementary_pair(sampler, count, partial(_sample_question, sampler, room))


def _sample_question(sampler: Sampler, room: Room, verdicts: Sequence[bool]) -> ProbeQuestion | None:
    pairings: Pairings = {}
    if not _add_pairings(sampler.rng, room, room.visible_objects.values(), verdicts, pairings):
        return None
    get_most_common = room.statistics.frequencies.get_most_common
    guesses = (
        format_pairing(object_id, claim, claim if room.is_plausible(claim) else get_most_common(claim))
        for object_id, claim in pairings.items()
    )
    question = build_question(room, pairings, *sampler.choose_template(TEMPLATES))
    return replace(question, prior_reply=join_parts(guesses))


def _add_pairings(
    rng: random.Random, room: Room, scene_objects: Collection[SceneObject], verdicts: Sequence[bool], pairings: Pairings
) -> bool:
    """Add a pairing for each verdict, if the room allows. The class is sampled first, so it predicts no verdict."""
    for is_true in verdicts:
        unused = {candidate.id: candidate.label for candidate in scene_objects if candidate.id not in pairings}
        if not (claims := room.filter_dissimilar(sorted(set(unused.values())), pairings.values())):
            return False
        claim = rng.choice(claims)
        true_ids = [object_id for object_id, label in unused.items() if label == claim]
        if not (false_ids := [object_id for object_id, label in unused.items() if not room.is_similar(label, claim)]):
            return False
        pairings[rng.choice(true_ids if is_true else false_ids)] = claim
    return True


def build_question(room: Room, pairings: Pairings, template: str, facets: dict[str, Facet]) -> ProbeQuestion:
    statements = "; ".join(f"{format_id(object_id)} is {add_article(claim)}" for object_id, claim in pairings.items())
    labels = [room.visible_objects[object_id].label for object_id in pairings]
    answer = build_hroc_answer(list(pairings), list(pairings.values()), labels)
    instruction = _SINGLE_INSTRUCTION if len(pairings) == 1 else _LIST_INSTRUCTION
    return ProbeQuestion(template.format(statements), instruction, answer, facets | {"parts": len(pairings)}, labels)
