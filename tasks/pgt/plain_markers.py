"""Markers that a question names by color and shape, such as "the red box"."""

import random
from collections.abc import Iterable, Sequence
from typing import get_args

from pgt_bench.pictures.markers import COLORS, Marker, PlainShape

from .placement import Point

_CONFUSABLE_SHAPES = {"dot": "circle", "circle": "dot"}  # either name can describe either shape


def create_plain_marker(rng: random.Random, shape: PlainShape, color: str, point: Point, size: float) -> Marker:
    orientation_count = {"arrow": 4, "box": 2}.get(shape, 1)
    return Marker(shape, color, *point, size, rng.randrange(orientation_count))


def create_distractors(
    rng: random.Random, shape: PlainShape, named_colors: Sequence[str], points: Iterable[Point], size: float
) -> list[Marker]:
    """Return markers that share the targets' shape or color, never both, so that neither alone identifies a target."""
    other_colors = [color for color in COLORS if color not in named_colors]
    other_shapes = [other for other in get_args(PlainShape) if other not in (shape, _CONFUSABLE_SHAPES.get(shape))]
    return [
        create_plain_marker(rng, shape, rng.choice(other_colors), point, size)
        if rng.random() < 0.5
        else create_plain_marker(rng, rng.choice(other_shapes), rng.choice(named_colors), point, size)
        for point in points
    ]
