"""Arranges objects for a training image: around furniture, around each other, or scattered with repeats.

Sizes, proportions, colors and the camera vary far more than in the test rooms, since a model learns whatever stays
the same.
"""

import math
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from pgt_bench.scenes.furniture import FurnitureModel, Placement
from pgt_bench.scenes.labels import split_labels

from ..rooms.asset_selection import OPEN_SUPPORT_LABELS, PORTABLE_LABELS, STANDING_LABELS, AssetSelector
from ..rooms.scene_builder import SceneBuilder

_EXTRA_LABELS = split_labels("book, chessboard, printer, skateboard, telephone, toy airplane, toy train, umbrella")
SMALL_LABELS = tuple(dict.fromkeys(PORTABLE_LABELS + STANDING_LABELS + _EXTRA_LABELS))
LARGE_LABELS = (
    *("bathtub", "bed", "bench", "bicycle", "bookshelf", "cabinet", "chair", "christmas tree", "desk", "fireplace"),
    *("ladder", "piano", "refrigerator", "sink", "sofa", "stove", "table", "toilet", "wardrobe", "washing machine"),
)
_SOLID_SUPPORT_LABELS = ("bed", "cabinet", "chair", "sofa", "stool")
_HANGING_LABELS = ("clock", "guitar", "hat", "television", "toy airplane")


@dataclass(frozen=True)
class Arrangement:
    builder: SceneBuilder
    placements: list[Placement]  # the first `required_count` must be clearly visible
    required_count: int
    contacts: Mapping[int, str] = field(default_factory=dict)  # which are "on" or "under" the first one


def arrange_by_furniture(assets: AssetSelector, rng: random.Random) -> Arrangement:
    is_open = rng.random() < 0.8
    labels = OPEN_SUPPORT_LABELS if is_open else _SOLID_SUPPORT_LABELS
    support = assets.select_model(labels, lambda model: bool(model.surface) and model.clearance >= 0.1 * is_open)
    support = _stretch_model(support, rng)
    width, depth, height = support.size
    positions = ["left", "right", "on", *["under"] * is_open]
    positions = rng.sample(positions, min(rng.choice((1, 2, 2, 3, 3, 4)), len(positions)))
    positions += ["in front"] * ("under" not in positions and rng.random() < 0.2)
    length = 0.22 + 0.12 * width  # of a small object
    view_width = max(width + 3.4 * length, 1.9 * height) * rng.uniform(1, 1.35)
    builder = _create_builder(rng, view_width, rng.uniform(0.08, 0.38), height * rng.uniform(0.4, 0.7), depth / 2 + 0.1)
    center = rng.uniform(-0.13, 0.13) * view_width
    yaw = rng.uniform(-0.3, 0.3) if "under" in positions else rng.uniform(-0.6, 0.6)
    half = (width * math.cos(yaw) + depth * abs(math.sin(yaw))) / 2
    placements = [builder.place(support, center, 0, yaw_offset=yaw, true_size=True)]
    for position in positions:
        model = _scale_to_length(assets.select_model(SMALL_LABELS), length * rng.uniform(0.65, 1.25))
        radius = max(model.size[:2]) / 2
        if position == "under":
            factor = min(1, 0.9 * support.clearance / model.size[2], 0.45 * support.opening / radius)
            model = _resize_model(model, factor, factor, factor)
        elif position == "on":
            factor = min(1, 0.55 * support.top[0] / radius)
            model = _resize_model(model, factor, factor, factor)
        offset = half + radius + rng.uniform(0.03, 0.25)
        top_slack, under_slack = max(support.top[0] / 2 - radius, 0), max(support.opening / 2 - radius, 0)
        right, back, level = {
            "left": (-offset, rng.uniform(-0.5, 0.1) * depth, 0),
            "right": (offset, rng.uniform(-0.5, 0.1) * depth, 0),
            "on": (rng.uniform(-1, 1) * top_slack, -0.1 * support.top[1], support.surface),
            "under": (rng.uniform(-0.7, 0.7) * under_slack, -rng.uniform(0.05, 0.25) * depth, 0),
            "in front": (rng.uniform(-0.6, 0.6) * half, -depth / 2 - radius - rng.uniform(0.25, 0.5), 0),
        }[position]
        placements.append(builder.place(model, center + right, back, level or 0, true_size=True))
    builder.reserve_visible(*placements)
    contacts = {index: position for index, position in enumerate(positions, 1) if position in ("on", "under")}
    background = builder.place_background(assets, rng.choice((0, 0, 1, 2)))
    return Arrangement(builder, placements + background, len(placements), contacts)


def arrange_around_object(assets: AssetSelector, rng: random.Random) -> Arrangement:
    positions = rng.sample([(-1, 0), (1, 0), (0, -1), (0, 1)], rng.choice((1, 2, 2, 3)))
    builder = _create_builder(rng, rng.uniform(1.7, 2.4), rng.uniform(0.35, 0.8), target_height=0.15, depth=1.1)
    center = rng.uniform(-0.25, 0.25)
    placements = [
        builder.place(
            _scale_to_length(assets.select_model(SMALL_LABELS), rng.uniform(0.28, 0.5)),
            center + right * rng.uniform(0.45, 0.7) + rng.uniform(-0.06, 0.06),
            back * rng.uniform(0.45, 0.75) + rng.uniform(-0.06, 0.06),
            true_size=True,
        )
        for right, back in [(0, 0), *positions]
    ]
    builder.reserve_visible(*placements)
    return Arrangement(builder, placements, len(placements))


def arrange_scattered(assets: AssetSelector, rng: random.Random) -> Arrangement:
    view_width = rng.uniform(2.8, 4.2)
    builder = _create_builder(rng, view_width, rng.uniform(0.12, 0.45), target_height=rng.uniform(0.5, 0.9), depth=1.0)
    placements = []
    for copies in (rng.choice((1, 2, 2, 3, 3, 4, 5)), rng.choice((1, 1, 2)), 1):
        models = assets.select_class(SMALL_LABELS + LARGE_LABELS * (copies < 3), lambda _: True)
        length = view_width * rng.uniform(0.13, 0.2) * (1.5 if models[0].label in LARGE_LABELS else 1)
        for _ in range(copies):
            model = _scale_to_length(rng.choice(models), length * rng.uniform(0.85, 1.1))
            placements.append(builder.place_randomly(model, view_width / 2, (-1.0, 0.9), max_overlap=0.12))
    if rng.random() < 0.6:
        model = _scale_to_length(assets.select_model(_HANGING_LABELS), view_width * rng.uniform(0.12, 0.2))
        placements += builder.reserve_first_free(
            lambda: [
                builder.place(model, rng.uniform(-0.4, 0.4) * view_width, 0.8, rng.uniform(1.1, 1.8), yaw_offset=0)
            ],
            0,
        )
    return Arrangement(builder, placements + builder.place_background(assets, rng.choice((0, 2, 4))), len(placements))


ARRANGEMENTS: dict[str, Callable[[AssetSelector, random.Random], Arrangement]] = {
    "furniture": arrange_by_furniture,
    "objects": arrange_around_object,
    "scattered": arrange_scattered,
}


def _create_builder(rng: random.Random, width: float, slope: float, target_height: float, depth: float) -> SceneBuilder:
    """The far wall is more than `depth` behind the origin."""
    return SceneBuilder.from_view_width(rng, width, slope, target_height, depth + rng.choice((0.15, 0.4, 1.2)))


def _scale_to_length(model: FurnitureModel, length: float) -> FurnitureModel:
    factor = length / max(model.size)
    return _resize_model(model, factor, factor, factor)


def _stretch_model(model: FurnitureModel, rng: random.Random) -> FurnitureModel:
    """A long piece is mostly shortened, so that what stands beside it is not tiny in the image."""
    x_scale = rng.uniform(0.55, 1) if model.size[0] > 1 else rng.uniform(0.9, 1.45)
    return _resize_model(model, x_scale, rng.uniform(0.85, 1.15), rng.uniform(0.85, 1.15))


def _resize_model(model: FurnitureModel, x_scale: float, y_scale: float, z_scale: float) -> FurnitureModel:
    return replace(
        model,
        size=(round(model.size[0] * x_scale, 3), round(model.size[1] * y_scale, 3), round(model.size[2] * z_scale, 3)),
        surface=model.surface and round(model.surface * z_scale, 3),
        top=(model.top[0] * x_scale, model.top[1] * y_scale),
        clearance=model.clearance * z_scale,
        opening=model.opening * x_scale,
    )
