"""3DFQA: answer with the IDs of the objects involved, or decline when the room lacks what the question names."""

import math
import random
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

from pgt_bench.scenes.labels import clean_label, find_mentioned_labels, get_accepted_names, is_nameable, is_plural
from pgt_bench.scenes.relations import compute_box_distance, evaluate_relation
from pgt_bench.types import Answer, Context, Facet, ItemSet
from pgt_bench.types.scene import SceneObject

from .blocks import BlockConfig, ProbeQuestion, QuestionPair, Sampler, build_probe_items
from .language_files import RowIndex, ScanQuestion, load_scanqa_questions
from .parsing.grammar import build_fqa_answer
from .rooms import Room

TEMPLATES = {
    "nearer": (
        "Which is nearer to the {subject}, the {0} or the {1}?",
        "Of the {0} and the {1}, which is closer to the {subject}?",
        "Starting from the {subject}, which would you reach sooner, the {0} or the {1}?",
    ),
    "nearest": (
        "Which object is nearest to the {subject}?",
        "What is the closest object to the {subject}?",
        "What stands right next to the {subject}?",
    ),
    "support": (
        "What {be} the {subject} resting on?",
        "Which object is supporting the {subject}?",
        "What has the {subject} on top of it?",
    ),
    "taller": (
        "Which is taller, the {0} or the {1}?",
        "Of the {0} and the {1}, which is the taller object?",
        "Which measures more from its base to its top, the {0} or the {1}?",
    ),
    "load": (
        "What is on top of the {subject}?",
        "Which object rests on the {subject}?",
        "What has been put on the {subject}?",
    ),
}
_INSTRUCTION = (
    'If the room lacks an object named here, answer "No." Otherwise give a short answer, then the ID numbers marked '
    "on all objects in the question and the answer."
)
_NEARER_MARGIN = 0.7  # meters
_NEAREST_MARGIN = 0.3  # meters; Sr3D requires 0.2
_TALLER_MARGIN = 0.3  # meters; the taller object must also be 1.5 times as tall
_MAX_ROW_ATTEMPTS = 200  # ScanQA rows tried for one whose objects are all absent


class Fact(NamedTuple):
    kind: str
    subject: SceneObject
    solution: SceneObject
    options: tuple[SceneObject, ...] = ()  # that the question offers

    @property
    def answer(self) -> Answer:
        ids = {scene_object.id for scene_object in (self.subject, self.solution, *self.options)}
        references = list(dict.fromkeys([self.solution.label, *get_accepted_names(self.solution.label)]))
        others = (option.label for option in self.options if option != self.solution)
        distractors = [name for label in others for name in get_accepted_names(label)]
        return build_fqa_answer(references, list(ids), distractors)

    def format_question(self, rng: random.Random, template: str, subject: str) -> str:
        options = [subject if scene_object == self.subject else scene_object.label for scene_object in self.options]
        rng.shuffle(options)
        return template.format(*options, subject=subject, be="are" if is_plural(subject) else "is")


def fqa_items(context: Context, *, amounts: BlockConfig) -> ItemSet:
    questions = load_scanqa_questions(context)
    return build_probe_items(context, amounts, _sample_twin_pair, partial(_sample_scene_pair, questions))


def _sample_twin_pair(sampler: Sampler, first: Room, second: Room) -> QuestionPair | None:
    """The question's subject is in one twin only. All other objects that it names are in both."""
    positive_room, negative_room = sampler.rng.sample((first, second), 2)
    unique = positive_room.unique_objects
    subjects = [unique[label] for label in unique if negative_room.is_absent(label)]
    shared = [unique[label] for label in unique if label in negative_room.unique_objects]
    if not (fact := _sample_fact(sampler, positive_room, subjects, shared)):
        return None
    template, facets = sampler.choose_template(TEMPLATES[fact.kind])
    text = fact.format_question(sampler.rng, template, fact.subject.label)
    facets |= {"question": fact.kind}
    answered = _build_question(text, fact.subject.label, fact.answer, facets)
    declined = _build_question(text, fact.subject.label, build_fqa_answer(), facets)
    return (answered, declined) if positive_room is first else (declined, answered)


def _sample_scene_pair(questions: RowIndex[ScanQuestion], sampler: Sampler, room: Room) -> QuestionPair | None:
    visible_rows = [row for row in questions.get_scan_rows(room.scene.name) if _get_visible_ids(room, row)]
    if visible_rows and (unanswerable := _sample_unanswerable_question(sampler.rng, room, questions.all)):
        row = sampler.rng.choice(visible_rows)
        answer = build_fqa_answer([text.strip().rstrip(".") for text in row.answers], _get_visible_ids(room, row))
        facets: dict[str, Facet] = {"question": "scanqa"}
        answered = _build_question(row.question, row.question, answer, facets)
        declined = _build_question(unanswerable, unanswerable, build_fqa_answer(), facets)
        return _add_prior_reply(room, answered), _add_prior_reply(room, declined)
    unique = room.unique_objects.values()
    subjects = [room.unique_objects[label] for label in room.sample_subjects(sampler.rng, room.unique_objects)]
    fact, negative_fact = (_sample_fact(sampler, room, subjects, unique) for _ in range(2))
    if not (fact and negative_fact and room.absent_labels):
        return None
    absent_label = room.sample_absent_label(sampler.rng, sampler.pair_index)
    answered = _generate_question(sampler, room, fact, fact.subject.label)
    return answered, _generate_question(sampler, room, negative_fact, absent_label)


def _generate_question(sampler: Sampler, room: Room, fact: Fact, subject: str) -> ProbeQuestion:
    template, facets = sampler.choose_template(TEMPLATES[fact.kind])
    answer = fact.answer if subject == fact.subject.label else build_fqa_answer()
    text = fact.format_question(sampler.rng, template, subject)
    return _add_prior_reply(room, _build_question(text, subject, answer, facets | {"question": fact.kind}))


def _get_visible_ids(room: Room, row: ScanQuestion) -> list[int]:
    """Return the displayed IDs of the row's objects, or [] unless all are visible."""
    ids = {room.displayed_ids.get(object_id, -1) for object_id in row.object_ids}
    return sorted(ids) if ids <= room.visible_objects.keys() else []


def _sample_unanswerable_question(rng: random.Random, room: Room, rows: Sequence[ScanQuestion]) -> str | None:
    """Sample a question about absent objects. Its text is checked too, because `object_names` is often incomplete."""
    for row in (rng.choice(rows) for _ in range(_MAX_ROW_ATTEMPTS)):
        labels = {name for name in map(clean_label, row.object_names) if is_nameable(name)}
        is_mentioned = find_mentioned_labels(row.question, labels)
        if is_mentioned and all(map(room.is_absent, labels | _find_labels(room, row.question))):
            return row.question
    return None


def _find_labels(room: Room, text: str) -> set[str]:
    return find_mentioned_labels(text, [*room.statistics.frequencies.labels, *filter(is_nameable, room.labels)])


def _add_prior_reply(room: Room, question: ProbeQuestion) -> ProbeQuestion:
    plausible = all(map(room.is_plausible, find_mentioned_labels(question.text, room.statistics.frequencies.labels)))
    return replace(question, prior_reply="Yes." if plausible else "No.")


def _build_question(text: str, subject: str, answer: Answer, facets: dict[str, Facet]) -> ProbeQuestion:
    answerable = "yes" if answer.details["ids"] else "no"
    return ProbeQuestion(text.strip(), _INSTRUCTION, answer, facets | {"answerable": answerable}, [subject])


def _sample_fact(
    sampler: Sampler, room: Room, subjects: Collection[SceneObject], others: Collection[SceneObject]
) -> Fact | None:
    """Sample a fact of the kind that `sampler.pair_index` selects, or else of the next kind that `room` has."""
    for index in range(sampler.pair_index, sampler.pair_index + len(_FINDERS)):
        find = _FINDERS[index % len(_FINDERS)]
        facts = [fact for subject in subjects for fact in find(room, subject, [o for o in others if o != subject])]
        if facts:
            return sampler.choose(facts, lambda fact: fact.subject.label)
    return None


def is_nearer_by(margin: float, anchor: SceneObject, near: SceneObject, far: SceneObject) -> bool:
    """Whether `near` is `margin` meters nearer to `anchor` than `far`, by both box distance and center distance."""
    center_margin = math.dist(anchor.center, far.center) - math.dist(anchor.center, near.center)
    return min(compute_box_distance(anchor, far) - compute_box_distance(anchor, near), center_margin) >= margin


def find_nearer_facts(room: Room, subject: SceneObject, others: Sequence[SceneObject]) -> Iterator[Fact]:
    for near, far in combinations(sorted(others, key=partial(compute_box_distance, subject)), 2):
        if is_nearer_by(_NEARER_MARGIN * room.scale, subject, near, far):
            yield Fact("nearer", subject, near, (near, far))


def find_nearest_facts(room: Room, subject: SceneObject, _: Sequence[SceneObject]) -> Iterator[Fact]:
    if not (neighbors := room.list_neighbors(subject)):
        return
    near, *rest = sorted(neighbors, key=(get_distance := partial(compute_box_distance, subject)))
    if (
        near.id in room.visible_objects
        and evaluate_relation("closest", near, subject, room.scale)
        and all(get_distance(far) >= get_distance(near) + _NEAREST_MARGIN * room.scale for far in rest)
        and all(math.dist(subject.center, far.center) > math.dist(subject.center, near.center) for far in rest)
    ):
        yield Fact("nearest", subject, near)


def find_taller_facts(room: Room, subject: SceneObject, others: Sequence[SceneObject]) -> Iterator[Fact]:
    margin = _TALLER_MARGIN * min(room.scale, 1.0)  # a wider scene has no taller objects
    for other in others:
        short, tall = sorted((subject, other), key=lambda scene_object: scene_object.size[2])
        # A hat on a wardrobe is higher than the chair below it, which some would call taller.
        if tall.size[2] >= max(short.size[2] + margin, 1.5 * short.size[2]) and tall.top > short.top:
            yield Fact("taller", subject, tall, (short, tall))


def _find_unique_relation_facts(
    kind: str, relation: str, room: Room, subject: SceneObject, _: Sequence[SceneObject]
) -> Iterator[Fact]:
    """Yield the object that has `relation` to `subject`, if it is the only one that may have it."""
    verdicts = ((other, evaluate_relation(relation, other, subject)) for other in room.list_neighbors(subject))
    match [(other, verdict) for other, verdict in verdicts if verdict is not False]:
        case [(other, verdict)] if verdict and other.id in room.visible_objects:
            yield Fact(kind, subject, other)


_FINDERS: tuple[Callable[[Room, SceneObject, Sequence[SceneObject]], Iterator[Fact]], ...] = (
    partial(_find_unique_relation_facts, "support", "supporting"),
    find_nearest_facts,
    partial(_find_unique_relation_facts, "load", "supported-by"),
    find_nearer_facts,
    find_taller_facts,
)
