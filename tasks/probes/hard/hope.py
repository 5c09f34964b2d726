"""HOPE with a color, a relation, or a class that usually accompanies the room's others."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, NamedTuple

from pydantic import Field, PositiveInt

from pgt_bench.types import Context, ItemSet

from ..blocks import BlockConfig, QuestionPair, Sampler, build_hard_items
from ..hope import TEMPLATES, build_question
from ..parsing.grammar import build_hope_answer
from ..rooms import Room
from .contrasts import COLOR_NAMES, add_color_labels, find_contrasts


class _Part(NamedTuple):
    text: str
    labels: list[str]  # the object's class, then any other that `text` names
    object_id: int
    room: Room  # the twin that has the object


def build_items(
    context: Context, *, amounts: BlockConfig, parts: Annotated[list[PositiveInt], Field(min_length=1)]
) -> ItemSet:
    return build_hard_items(context, amounts, partial(_sample_pair, parts))


def _sample_pair(part_counts: Sequence[int], sampler: Sampler, first: Room, second: Room) -> QuestionPair | None:
    """Only a list has a plain class, so the room's class names never decide a whole question."""
    rng, count = sampler.rng, part_counts[sampler.pair_index % len(part_counts)]
    kinds = ["companion" if index == 1 else rng.choice(("color", "relation")) for index in range(count)]
    parts: list[_Part] = []
    for kind in kinds:
        used_labels = [label for part in parts for label in part.labels]
        candidates = _list_parts(rng, kind, *rng.sample((first, second), 2))
        if not (
            unused := [part for part in candidates if first.filter_dissimilar(part.labels, used_labels) == part.labels]
        ):
            return None
        parts.append(sampler.choose(unused, lambda part: part.labels[0]))
    rng.shuffle(parts)
    template, facets = sampler.choose_template(TEMPLATES)
    facets["condition"] = kinds[0] if count == 1 else "list"
    question, labels = (
        build_question(first, [part.text for part in parts], template, facets),
        [part.labels[0] for part in parts],
    )
    first_answer, second_answer = (
        build_hope_answer(labels, [[part.object_id] if part.room is room else [] for part in parts])
        for room in (first, second)
    )
    return replace(question, answer=first_answer, subjects=labels), replace(
        question, answer=second_answer, subjects=labels
    )


def _list_parts(rng: random.Random, kind: str, positive: Room, negative: Room) -> Iterator[_Part]:
    if kind == "relation":
        for description, target, anchor in find_contrasts(positive, negative):
            text = description.format_text(rng).removeprefix("the ")
            yield _Part(text, [target.label, anchor.label], target.id, positive)
    elif kind == "color":
        # The negative twin has the class, and has the color on another class.
        colors = COLOR_NAMES.keys() & {scene_object.color for scene_object in negative.scene.objects}
        for text, target in add_color_labels(positive).unique_objects.items():
            if target.color in colors and text not in add_color_labels(negative).labels:
                yield _Part(text, [positive.visible_objects[target.id].label], target.id, positive)
    else:
        for label, target in positive.unique_objects.items():
            if negative.is_absent(label):
                yield _Part(label, [label], target.id, positive)
