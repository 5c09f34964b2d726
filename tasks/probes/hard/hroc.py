"""HROC where the wrong class is that of a look-alike or an adjacent object, in the same room."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from pydantic import Field, PositiveInt

from pgt_bench.grouping import group_by
from pgt_bench.scenes.built_in.hard_twins import LOOK_ALIKES
from pgt_bench.types import Context, ItemSet

from ..blocks import BlockConfig, QuestionPair, Sampler, build_hard_items
from ..hroc import TEMPLATES, build_question
from ..rooms import Room


def build_items(
    context: Context, *, amounts: BlockConfig, parts: Annotated[list[PositiveInt], Field(min_length=1)]
) -> ItemSet:
    return build_hard_items(context, amounts, partial(_sample_pair, parts))


def _sample_pair(part_counts: Sequence[int], sampler: Sampler, first: Room, second: Room) -> QuestionPair | None:
    """Each pairing is about one of two objects that exchange IDs between the twins."""
    rng, count = sampler.rng, part_counts[sampler.pair_index % len(part_counts)]
    exchanged_labels = {
        object_id: frozenset((scene_object.label, twin.label))
        for object_id, scene_object in first.visible_objects.items()
        if (twin := second.visible_objects.get(object_id)) and twin.label != scene_object.label
    }
    ids_by_labels = group_by(exchanged_labels, exchanged_labels.__getitem__)
    if len(ids_by_labels) < count:
        return None
    selected = rng.sample(list(ids_by_labels), count)
    pairings = {rng.choice(ids_by_labels[labels]): rng.choice(sorted(labels)) for labels in selected}
    template, facets = sampler.choose_template(TEMPLATES)
    kinds = {"look-alike" if labels in LOOK_ALIKES else "adjacent" for labels in selected}
    facets["negatives"] = kinds.pop() if len(kinds) == 1 else "mixed"
    return build_question(first, pairings, template, facets), build_question(second, pairings, template, facets)
