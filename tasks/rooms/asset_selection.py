"""Selects models from the furniture pack by their role in a scene."""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from pgt_bench.errors import PlacementError
from pgt_bench.scenes.built_in.floor_plan import compute_scale
from pgt_bench.scenes.furniture import FurnitureModel, models
from pgt_bench.scenes.labels import is_certainly_absent, parse_label_table, split_labels

ModelFilter = Callable[[FurnitureModel], bool]

# Questions name only single-object classes (no "shoes") that are recognizable from the front and the side.
# None is a "camera", which in a question means the point of view.
STANDING_LABELS = split_labels(
    "backpack, barrel, basket, basketball, cardboard box, cat, chair, dog, fan, fire extinguisher, guitar, "
    "potted plant, rocking horse, soccer ball, stool, stroller, suitcase, teddy bear, traffic cone, trash can, vase, "
    "wheelchair"
)
PORTABLE_LABELS = split_labels(
    "backpack, basketball, blender, bottle, cake, candle, cat, clock, coffee maker, cooking pot, doll, fan, "
    "fruit bowl, hamburger, handbag, hat, helmet, kettle, lamp, laptop, microwave, mug, potted plant, radio, "
    "soccer ball, teddy bear, television, toaster, toy car, vase"
)
SUPPORT_LABELS = split_labels("bench, cabinet, desk, stool, table")
OPEN_SUPPORT_LABELS = split_labels("bench, chair, desk, table")  # with space underneath
ORNAMENT_LABELS = split_labels("clock, fruit bowl, lamp, potted plant, radio, television, vase")
WALL_FURNITURE = (  # a bedroom, a living room, a kitchen and an office
    split_labels("bed, bookshelf, cabinet, cabinet, crib, desk, potted plant, radiator, wardrobe"),
    split_labels("bookshelf, cabinet, cabinet, fireplace, piano, potted plant, potted plant, radiator, sofa"),
    split_labels("cabinet, cabinet, potted plant, radiator, refrigerator, sink, stove, washing machine, water cooler"),
    split_labels("bookshelf, bookshelf, cabinet, desk, desk, potted plant, sofa, water cooler, whiteboard"),
)
# Classes that are visually confusable when small, although their labels are unrelated. A water cooler holds a bottle.
_CONFUSABLE_GROUPS = parse_label_table("""
    barrel, basket, trash can
    basket, fruit bowl, handbag
    bench, desk, table
    blender, coffee maker, cooking pot, kettle
    bottle, candle, vase
    bottle, water cooler
    candle, lamp
    chair, stroller, wheelchair
    chair, sofa
    hat, helmet
    laptop, microwave, television
    microwave, radio, toaster
""")


@cache
def _are_distinct(label: str, other: str) -> bool:
    return is_certainly_absent(label, [other]) and not any(label in row and other in row for row in _CONFUSABLE_GROUPS)


@cache
def list_models(label: str, split: str) -> list[FurnitureModel]:
    return [model for model in models(split) if model.label == label]


def compute_apparent_size(model: FurnitureModel) -> float:
    """Return the side in meters of a square with the same area as the front of the model's box."""
    return math.sqrt(model.size[0] * model.size[2]) * compute_scale(model)


def build_size_filter(max_length: float) -> ModelFilter:
    return lambda model: max(model.size) <= max_length


class AssetSelector:
    """Selects models so that no two classes in a room are confusable."""

    def __init__(self, split: str, rng: random.Random) -> None:
        self._split, self._rng = split, rng
        self._used_labels: list[str] = []

    def select_model(self, labels: Sequence[str], predicate: ModelFilter = lambda _: True) -> FurnitureModel:
        """Return a model whose class is not confusable with any class selected so far."""
        return self._rng.choice(self.select_class(labels, predicate))

    def select_class(self, labels: Sequence[str], predicate: ModelFilter) -> list[FurnitureModel]:
        for label in self._rng.sample(labels, len(labels)):
            matches = list(filter(predicate, list_models(label, self._split)))
            if matches and self._is_distinct(label):
                self._used_labels.append(label)
                return matches
        raise PlacementError

    def select_background_models(self, labels: Iterable[str]) -> list[FurnitureModel]:
        """Return a model of each class that is not confusable with a selected one. Background classes may repeat."""
        classes = (list_models(label, self._split) for label in labels if self._is_distinct(label))
        return [self._rng.choice(alternatives) for alternatives in classes if alternatives]

    def _is_distinct(self, label: str) -> bool:
        return all(_are_distinct(label, other) for other in self._used_labels)
