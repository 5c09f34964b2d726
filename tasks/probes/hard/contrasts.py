"""Descriptions that fit an object of one twin, and none of the other although it has every class that they name."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from pgt_bench.scenes.built_in.hard_twins import PAINTS
from pgt_bench.scenes.relations import evaluate_relation
from pgt_bench.types.scene import SceneObject

from ..blocks import Sampler
from ..pf3dvg import Description, find_natural_relations, sample_description
from ..rooms import Room

COLOR_NAMES = {paint: name for name, paint in PAINTS.items()}


class Contrast(NamedTuple):
    description: Description
    target: SceneObject  # the one object that it fits, in the positive twin
    anchor: SceneObject


@lru_cache(maxsize=16)
def find_contrasts(positive: Room, negative: Room) -> list[Contrast]:
    """Return the relations that hold for one instance of a class in `positive`, and for none in `negative`."""
    unmoved = {scene_object.center for scene_object in negative.scene.objects}
    contrasts = (
        Contrast(Description(target.label, relation, anchor.label), target, anchor)
        for target in positive.visible_objects.values()
        for anchor in positive.unique_objects.values()
        if target != anchor and not {target.center, anchor.center} <= unmoved
        for relation in find_natural_relations(target, anchor)
    )
    return [
        contrast
        for contrast in contrasts
        if _find_matches(negative, contrast.description) == []
        and _find_matches(positive, contrast.description) == [contrast.target.id]
    ]


def sample_contrast(sampler: Sampler, contrasts: Sequence[Contrast]) -> Contrast:
    by_description = {contrast.description: contrast for contrast in contrasts}
    return by_description[sample_description(sampler, list(by_description))]


def _find_matches(room: Room, description: Description) -> list[int] | None:
    """Return the IDs that may fit `description`, or None if an object that it names is absent or unmarked."""
    ids, anchor = room.instances.get(description.label), room.unique_objects.get(description.anchor)
    if not (ids and anchor):
        return None
    return [id for id in ids if evaluate_relation(description.relation, room.visible_objects[id], anchor) is not False]


@lru_cache(maxsize=16)
def add_color_labels(room: Room) -> Room:
    """Return `room` with labels such as "red chair", each of which is unique."""
    objects = tuple(
        replace(scene_object, label=f"{COLOR_NAMES[scene_object.color]} {scene_object.label}")
        if scene_object.color in COLOR_NAMES
        else scene_object
        for scene_object in room.scene.objects
    )
    labels = frozenset(scene_object.label for scene_object in objects)
    return replace(room, scene=replace(room.scene, objects=objects), labels=labels)
