"""Unambiguous facts about a training image, each with incorrect alternatives. Borderline cases are omitted."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Literal

from pgt_bench.scenes.labels import is_certainly_absent

from .arrangement import LARGE_LABELS, SMALL_LABELS
from .augmentation import VisibleObject

Topic = Literal["relation", "support", "place", "which", "nearer", "count"]
FactTopic = Literal[Topic, "side", "extreme", "presence"]
_AXES = (("left", "right"), ("on", "under"), ("in front", "behind"), ("above", "below"))
_IMAGE_AXES = (("left", "right"), ("top", "bottom"))
_MIN_CENTER_OFFSET = 0.12  # of the image
_COUNT_LIMIT = 7


@dataclass(frozen=True)
class Fact:
    topic: FactTopic
    correct: str
    incorrect: tuple[str, ...]
    subject: str = ""
    anchor: str = ""
    relation: str = ""


def classify_relation(
    subject: VisibleObject, other: VisibleObject, first: VisibleObject, axis: tuple[str, str]
) -> str | None:
    """Return the end of `axis` where `subject` is relative to `other`: "" for neither, and None if ambiguous."""
    (left, top, right, bottom), (other_left, other_top, other_right, other_bottom) = subject.box, other.box
    x, y = (left + right) / 2, (top + bottom) / 2
    in_line = other_left < x < other_right
    match axis[0]:
        case "left":
            other_x = (other_left + other_right) / 2
            if (x < other_left and right < other_x) or (x > other_right and left > other_x):
                return axis[x > other_x]
            return "" if in_line and (subject.contact or abs(x - other_x) < 0.08) else None
        case "on":
            if subject.contact and other is first:
                return subject.contact
            return None if right > other_left and left < other_right else ""
        case "in front":
            ratio = subject.depth / other.depth
            if subject.base or other.base or subject.contact or other.contact:
                return None
            return "" if 0.97 < ratio < 1.03 else axis[ratio > 1] if in_line and not 0.87 < ratio < 1.15 else None
        case _:
            # Lower in the image is often just nearer, so the heights in the room must differ too.
            if subject.base - other.base > 0.3 and y < other_top:
                return "above"
            if other.base - subject.base > 0.3 and y > other_bottom:
                return "below"
            return "" if subject.base == other.base and other_top < y < other_bottom and not subject.contact else None


def list_unambiguous(objects: Sequence[VisibleObject]) -> list[VisibleObject]:
    """Return the clearly visible objects whose label is unique, so that "the lamp" identifies one."""
    counts = Counter(visible.label for visible in objects)
    return [visible for visible in objects if visible.is_clear and counts[visible.label] == 1]


def _generate_relation_facts(objects: Sequence[VisibleObject], rng: random.Random) -> Iterator[Fact]:
    for subject, other in permutations(list_unambiguous(objects), 2):
        ends = {axis: classify_relation(subject, other, objects[0], axis) for axis in _AXES}
        # An option that the labels alone rule out, such as "under the mug", would train a language prior.
        false_axes = [
            axis for axis, end in ends.items() if end == "" and (axis[0] != "on" or other.label in LARGE_LABELS)
        ]
        for axis, end in ends.items():
            if end:
                extra = rng.choice(false_axes) if false_axes and rng.random() < 0.75 else ()
                fact = Fact("relation", end, (axis[end == axis[0]], *extra), subject.label, other.label)
                # Most pairs are side by side, so the other relations count several times.
                yield from [fact] * (8 if axis[0] == "on" else 4 if other is objects[0] or axis[0] == "in front" else 1)


def _generate_support_facts(objects: Sequence[VisibleObject], rng: random.Random) -> Iterator[Fact]:
    """On, under or beside furniture. Among the other relation facts, "under" is mostly offered when it is correct."""
    sides, contacts = _AXES[:2]
    for subject, other in permutations(list_unambiguous(objects), 2):
        if other.label in LARGE_LABELS and subject.label not in LARGE_LABELS:
            side, contact = (classify_relation(subject, other, objects[0], axis) for axis in (sides, contacts))
            if side is not None and contact is not None and bool(side) != bool(contact):
                incorrect = tuple(end for end in sides + contacts if end != (side or contact))
                fact = Fact("relation", side or contact, incorrect, subject.label, other.label)
                yield from [fact] * (2 if contact else 1)  # scattered objects are only ever beside


def _generate_position_facts(objects: Sequence[VisibleObject], rng: random.Random) -> Iterator[Fact]:
    for visible in list_unambiguous(objects):
        offsets = [(visible.box[axis] + visible.box[axis + 2]) / 2 - 0.5 for axis in (0, 1)]
        for axis, (names, offset) in enumerate(zip(_IMAGE_AXES, offsets, strict=True)):
            if abs(offset) > _MIN_CENTER_OFFSET:
                extra = _IMAGE_AXES[1 - axis] if abs(offsets[1 - axis]) < _MIN_CENTER_OFFSET / 2 else ()
                yield Fact("place", names[offset > 0], (names[offset < 0], *extra), visible.label)


def _generate_identity_facts(objects: Sequence[VisibleObject], rng: random.Random) -> Iterator[Fact]:
    unambiguous = list_unambiguous(objects)
    for anchor in unambiguous:
        for axis in _AXES:
            subjects = (subject for subject in unambiguous if subject is not anchor)
            ends = {subject.label: classify_relation(subject, anchor, objects[0], axis) for subject in subjects}
            for label, end in ends.items():
                incorrect = [other for other, other_end in ends.items() if other_end not in (None, end)]
                if end and incorrect:
                    yield Fact("which", label, tuple(incorrect[:3]), anchor=anchor.label, relation=end)


def _generate_depth_facts(objects: Sequence[VisibleObject], rng: random.Random) -> Iterator[Fact]:
    for subject, other in permutations(list_unambiguous(objects), 2):
        if subject.depth * 1.2 < other.depth:
            yield Fact("nearer", subject.label, (other.label,))


def _generate_count_facts(objects: Sequence[VisibleObject], rng: random.Random) -> Iterator[Fact]:
    counts = Counter(visible.label for visible in objects)
    unclear_labels = {visible.label for visible in objects if not visible.is_clear}
    absent = [label for label in rng.sample(SMALL_LABELS + LARGE_LABELS, 6) if is_certainly_absent(label, counts)]
    for label in [*counts, *absent[:1]]:
        if label not in unclear_labels:
            others = [number for number in range(_COUNT_LIMIT) if number != counts[label]]
            incorrect = sorted(others, key=lambda number: abs(number - counts[label]) + 3 * rng.random())
            fact = Fact("count", str(counts[label]), tuple(map(str, incorrect[: rng.choice((2, 3, 3, 4, 5))])), label)
            yield from [fact] * (6 if counts[label] > 1 else 1)  # most classes occur once


FACT_GENERATORS: dict[Topic, Callable[[Sequence[VisibleObject], random.Random], Iterator[Fact]]] = {
    "relation": _generate_relation_facts,
    "support": _generate_support_facts,
    "place": _generate_position_facts,
    "which": _generate_identity_facts,
    "nearer": _generate_depth_facts,
    "count": _generate_count_facts,
}
