"""Pairs of facts about one image that fit one question and have different answers.

When both are in a batch, the gradients that depend only on the wording or on the image cancel. What remains is the
difference between the two facts, which a small model otherwise takes thousands of questions to notice.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from typing import Literal

from .augmentation import TrainingImage
from .facts import FACT_GENERATORS, Fact, classify_relation, list_unambiguous

ContrastTopic = Literal["side", "relation", "support", "place", "extreme", "count", "presence"]
_SIDES = ("left", "right")
_MAX_COUNT = 7
_COUNT_WEIGHTS = {"0": 0.15, "1": 0.45}  # beside 1 for a larger count, since every image has these two


def list_facts(image: TrainingImage, topic: ContrastTopic, rng: random.Random) -> list[Fact]:
    match topic:
        case "side":
            return list(_generate_side_facts(image))
        case "extreme":
            return [
                Fact(topic, fact.subject, (fact.anchor,), relation=fact.correct) for fact in _generate_side_facts(image)
            ]
        case "count":
            counts = dict.fromkeys(image.absent_labels[:1], 0) | Counter(item.label for item in image.objects)
            unclear_labels = {item.label for item in image.objects if not item.is_clear}
            return [_build_count_fact(*entry, rng) for entry in counts.items() if entry[0] not in unclear_labels]
        case "presence":
            present = [Fact(topic, "yes", ("no",), item.label) for item in image.objects if item.is_clear]
            return present + [Fact(topic, "no", ("yes",), label) for label in image.absent_labels]
    return list(FACT_GENERATORS[topic](image.objects, rng))


def sample_contrast(facts: Sequence[Fact], rng: random.Random) -> tuple[Fact, Fact]:
    """Return two facts that each offer the other's answer, or one fact twice if the image has no such pair."""
    frequencies = Counter(fact.correct for fact in facts)
    weights = [
        _COUNT_WEIGHTS.get(fact.correct, 1) / frequencies[fact.correct] if fact.topic == "count" else 1
        for fact in facts
    ]
    (first,) = rng.choices(facts, weights)
    pairs = [
        (fact, weight)
        for fact, weight in zip(facts, weights, strict=True)
        if fact.correct in first.incorrect and first.correct in fact.incorrect
    ]
    # The same two objects in exchanged roles differ least.
    pairs = [
        pair for pair in pairs if first.anchor and (pair[0].anchor, pair[0].subject) == (first.subject, first.anchor)
    ] or pairs
    second = rng.choices(*zip(*pairs, strict=True))[0] if pairs else first
    return _move_to_front(first, second.correct), _move_to_front(second, first.correct)


def _move_to_front(fact: Fact, value: str) -> Fact:
    return replace(fact, incorrect=tuple(sorted(fact.incorrect, key=value.__ne__)))


def _generate_side_facts(image: TrainingImage) -> Iterator[Fact]:
    for subject, anchor in permutations(list_unambiguous(image.objects), 2):
        if side := classify_relation(subject, anchor, image.objects[0], _SIDES):
            yield Fact("side", side, (_SIDES[side == "left"],), subject.label, anchor.label)


def _build_count_fact(label: str, number: int, rng: random.Random) -> Fact:
    # Without the noise, the correct number would be the median of those offered.
    others = sorted(
        sorted(set(range(_MAX_COUNT + 1)) - {number}), key=lambda other: abs(other - number) + 2.5 * rng.random()
    )
    return Fact("count", str(number), tuple(map(str, others)), label)
