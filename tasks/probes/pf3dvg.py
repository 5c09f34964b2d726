"""PF-3DVG: find the object that a description names, although the object or the relation may be false."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations
from typing import NamedTuple

from pgt_bench.grouping import group_by
from pgt_bench.scenes.labels import is_plural
from pgt_bench.scenes.relations import PHRASES, evaluate_relation, find_true_relations
from pgt_bench.types import Context, Facet, ItemSet
from pgt_bench.types.scene import SceneObject

from .blocks import BlockConfig, ProbeQuestion, QuestionPair, Sampler, build_probe_items
from .language_files import RowIndex, Utterance, load_sr3d_utterances
from .parsing.grammar import build_pf3dvg_answer
from .rooms import Room

TEMPLATES = (
    'Find "{}".',
    'Which object is meant by "{}"?',
    'Someone asks for "{}". Is it there?',
    'Check this description: "{}".',
    'A note about this room reads "{}". Can you point it out?',
)
_INSTRUCTION = (
    'If the room has no {label}, answer "No." If the description is true, answer "Yes." and the ID number marked on '
    'the {label}. If the relation is false, answer "It is", the true relation, and that ID.'
)
_SIDES = frozenset({"front", "back", "left", "right"})
_VERTICAL = frozenset({"supported-by", "supporting", "above", "below"})
_MAX_ROW_ATTEMPTS = 200  # rows tried for a description whose target is absent


class Description(NamedTuple):
    label: str  # the target's
    relation: str
    anchor: str  # its label
    before: str = ""  # the words around the relation's phrase, when they come from Sr3D+
    after: str = ""

    def format_text(self, rng: random.Random) -> str:
        phrases = PHRASES[self.relation]
        if self.before:
            return self.before + rng.choice(phrases) + self.after
        # "Farthest from" and "closer to" compare, and there is only one such object.
        phrase = rng.choice([phrase for phrase in phrases if not phrase.startswith(("farthest", "closer"))])
        viewpoint = " as you face its front" if self.relation in ("left", "right") else ""
        return f"the {self.label} that {'are' if is_plural(self.label) else 'is'} {phrase} the {self.anchor}{viewpoint}"


def pf3dvg_items(context: Context, *, amounts: BlockConfig) -> ItemSet:
    utterances = load_sr3d_utterances(context)
    return build_probe_items(context, amounts, _sample_twin_pair, partial(_sample_scene_pair, utterances))


def _sample_twin_pair(sampler: Sampler, first: Room, second: Room) -> QuestionPair | None:
    """The description is true of one twin. In the other, alternately, the target is absent or the relation is false."""
    positive_room, negative_room = sampler.rng.sample((first, second), 2)
    facts = find_facts(positive_room)
    if sampler.pair_index % 2:
        candidates = [fact for fact in facts if find_corrections(negative_room, fact)]
    else:
        anchors = negative_room.unique_objects
        candidates = [fact for fact in facts if negative_room.is_absent(fact.label) and fact.anchor in anchors]
    if not candidates:
        return None
    description = sample_description(sampler, candidates)
    template, facets = sampler.choose_template(TEMPLATES)
    text = template.format(description.format_text(sampler.rng))
    return build_question(first, description, text, facets), build_question(second, description, text, facets)


def _sample_scene_pair(utterances: RowIndex[Utterance], sampler: Sampler, room: Room) -> QuestionPair | None:
    facts = list(_find_annotated_facts(room, utterances.get_scan_rows(room.scene.name))) or list(find_facts(room))
    # With a false relation, both descriptions have a target that is present, so its class predicts nothing.
    if not sampler.pair_index % 2:
        subjects = room.sample_subjects(sampler.rng, dict.fromkeys(fact.label for fact in facts))
        facts = [fact for fact in facts if fact.label in subjects]
    if not facts:
        return None
    positive, fact = sample_description(sampler, facts), sample_description(sampler, facts)
    if sampler.pair_index % 2:
        negative = _sample_false_relation(sampler.rng, room, fact)
    else:
        negative = _sample_absent_target(sampler, room, fact, utterances)
    if not negative:
        return None
    return _build_question_with_prior(sampler, room, positive), _build_question_with_prior(sampler, room, negative)


def find_facts(room: Room) -> Iterator[Description]:
    for target, anchor in permutations(room.unique_objects.values(), 2):
        for relation in find_natural_relations(target, anchor, room.scale):
            yield Description(target.label, relation, anchor.label)


def find_natural_relations(target: SceneObject, anchor: SceneObject, scale: float = 1.0) -> list[str]:
    """Return the true relations, preferring vertical ones: an object on a table is not described as near it."""
    relations = find_true_relations(target, anchor, scale)
    return [name for name in relations if name in _VERTICAL] or relations


def _find_annotated_facts(room: Room, utterances: Sequence[Utterance]) -> Iterator[Description]:
    unique = {scene_object.id: scene_object for scene_object in room.unique_objects.values()}
    for row in utterances:
        target, anchor = (unique.get(room.displayed_ids.get(object_id, -1)) for object_id in (row.target, row.anchor))
        if target and anchor and evaluate_relation(row.relation, target, anchor, room.scale) is not False:
            yield Description(target.label, row.relation, anchor.label, row.before, row.after)


def sample_description(sampler: Sampler, descriptions: Sequence[Description]) -> Description:
    """Choose the relation first, or nearly every description would say "far from"."""
    by_relation = group_by(descriptions, lambda description: description.relation)
    return sampler.choose(sampler.rng.choice(list(by_relation.values())), lambda description: description.label)


def find_corrections(room: Room, description: Description) -> list[str]:
    """Return the true relations, then the undecided ones; [] unless `description.relation` is clearly false."""
    target, anchor = room.unique_objects.get(description.label), room.unique_objects.get(description.anchor)
    if not (target and anchor) or evaluate_relation(description.relation, target, anchor, room.scale) is not False:
        return []
    true = find_true_relations(target, anchor, room.scale)
    has_front = any(evaluate_relation(side, target, anchor, room.scale) is False for side in _SIDES)
    undecided = (name for name in PHRASES if evaluate_relation(name, target, anchor, room.scale) is None)
    allowed = [name for name in undecided if has_front or name not in _SIDES]
    return true + allowed if true else []


def _sample_false_relation(rng: random.Random, room: Room, fact: Description) -> Description | None:
    swaps = [fact._replace(relation=name) for name in PHRASES if find_corrections(room, fact._replace(relation=name))]
    # Prefer a relation of the same axis: a language prior alone rules out "the bed lies on the lamp".
    weights = [20 if (swap.relation in _VERTICAL) == (fact.relation in _VERTICAL) else 1 for swap in swaps]
    return rng.choices(swaps, weights)[0] if swaps else None


def _sample_absent_target(
    sampler: Sampler, room: Room, fact: Description, utterances: RowIndex[Utterance]
) -> Description | None:
    if fact.before:
        rows = (sampler.rng.choice(utterances.all) for _ in range(_MAX_ROW_ATTEMPTS))
        row = next((row for row in rows if room.is_absent(row.label)), None)
        return Description(row.label, row.relation, "", row.before, row.after) if row else None
    if not room.absent_labels:
        return None
    return fact._replace(label=room.sample_absent_label(sampler.rng, sampler.pair_index))


def _build_question_with_prior(sampler: Sampler, room: Room, description: Description) -> ProbeQuestion:
    template, facets = sampler.choose_template(TEMPLATES)
    question = build_question(room, description, template.format(description.format_text(sampler.rng)), facets)
    return replace(question, prior_reply="Yes." if room.is_plausible(description.label) else "No.")


def build_question(room: Room, description: Description, text: str, facets: dict[str, Facet]) -> ProbeQuestion:
    if target := room.unique_objects.get(description.label):
        corrections = find_corrections(room, description)
        anchor = room.unique_objects[description.anchor]
        answer = build_pf3dvg_answer(description.relation, target.id, corrections, anchor.id)
        kind = "partly factual" if corrections else "factual"
    else:
        answer, kind = build_pf3dvg_answer(description.relation, None), "unfactual"
    source = "sr3d+" if description.before else "generated"
    facets = facets | {"description": kind, "relation": PHRASES[description.relation][0], "source": source}
    return ProbeQuestion(text, _INSTRUCTION.format(label=description.label), answer, facets, [description.label])
