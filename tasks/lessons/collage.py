"""Lays out a collage: sprites of many classes, at the sizes and overlaps of objects in a photograph."""

import math
import random

import numpy as np

from pgt_bench.errors import PlacementError
from pgt_bench.hashing import compute_digest, create_rng
from pgt_bench.types import Picture

from .augmentation import TrainingImage, VisibleObject
from .catalog import ObjectClass, load_catalog, load_sprite
from .collage_rendering import PlacedSprite, render_collage

_IMAGE_SIZES = ((512, 384), (512, 384), (512, 342), (512, 342), (384, 512), (512, 512))
# The number of instances of each class, as the range to draw it from.
_COUNT_RANGES = (
    ((1, 1), (1, 1), (1, 1), (1, 1)),
    ((2, 5), (1, 1), (1, 1)),
    ((2, 4), (2, 3), (1, 1), (1, 1)),
    ((1, 3), (1, 1), (1, 1)),
    ((3, 6), (1, 2), (1, 1)),
)
_MAX_COVERED_FRACTION = 0.3  # of a sprite's box
_MASK_SIDE = 64  # cells
_PLACEMENT_ATTEMPTS = 40


def build_collage(index: int, background: Picture | None, rng: random.Random) -> TrainingImage:
    """Raise `PlacementError` if the sprites do not fit."""
    catalog, size = load_catalog(), rng.choice(_IMAGE_SIZES)
    counts = [rng.randint(*count_range) for count_range in _COUNT_RANGES[index % len(_COUNT_RANGES)]]
    classes = [rng.choice(group) for group in rng.sample(catalog.groups, len(counts) + 2)]
    # Most photographs show people. So collages do too, unless the people in a `background` would falsify the answers.
    if rng.random() < 0.6 and not background:
        classes[rng.randrange(len(classes))] = rng.choices(catalog.people, (6, 1, 1))[0]
    labels = [rng.choice(object_class.names) for object_class in classes]
    placed: list[tuple[str, PlacedSprite]] = []
    for label, object_class, count in zip(labels, classes, counts, strict=False):  # the last two classes are absent
        area = math.exp(rng.uniform(math.log(0.13), math.log(0.8))) / (sum(counts) * count) ** 0.7
        row = rng.uniform(0.3, 0.75) if rng.random() < 0.5 else None  # instances often stand side by side
        for _ in range(count):
            placed.append((label, _place_sprite(object_class, area, row, size, [item for _, item in placed], rng)))
    sprites = [sprite for _, sprite in placed]
    spec = compute_digest("collage", size, sprites, background and background.spec)
    picture = Picture(spec, lambda: render_collage(size, sprites, background, create_rng(spec)))
    # A collage has no depth. `base` grows with the height in the image, so that "above" has its 2D meaning.
    objects = [
        VisibleObject(label, item.box, 1, 4 - 2 * (item.box[1] + item.box[3]), None, True) for label, item in placed
    ]
    return TrainingImage(picture, objects, () if background else tuple(labels[len(counts) :]))


def _place_sprite(
    object_class: ObjectClass,
    mean_area: float,
    row: float | None,
    size: tuple[int, int],
    earlier: list[PlacedSprite],
    rng: random.Random,
) -> PlacedSprite:
    """`mean_area` and `row` are fractions of the image's area and height."""
    emoji = rng.choice(object_class.variants)
    sprite = load_sprite(emoji)
    aspect = sprite.width / sprite.height * size[1] / size[0] * rng.uniform(0.8, 1.25)
    for _ in range(_PLACEMENT_ATTEMPTS):
        area = max(0.018, mean_area * math.exp(rng.uniform(-0.6, 0.6)))
        width, height = min(0.9, math.sqrt(area * aspect)), min(0.95, math.sqrt(area / aspect))
        x = rng.uniform(0.4 * width, 1 - 0.4 * width)  # the image's edge may crop a tenth
        y = rng.uniform(0, 1) if row is None else rng.gauss(row, 0.05)
        y = min(max(y, 0.4 * height), 1 - 0.4 * height)
        left, top, right, bottom = (
            round(edge, 3) for edge in (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        )
        candidate = PlacedSprite(emoji, (left, top, right, bottom))
        if _are_all_visible([*earlier, candidate]):
            return candidate
    raise PlacementError


def _are_all_visible(sprites: list[PlacedSprite]) -> bool:
    """Later sprites cover earlier ones."""
    is_covered = np.zeros((_MASK_SIDE, _MASK_SIDE), bool)
    for sprite in reversed(sprites):
        left, top, right, bottom = (max(0, round(edge * _MASK_SIDE)) for edge in sprite.box)
        if is_covered[top:bottom, left:right].mean() > _MAX_COVERED_FRACTION:
            return False
        is_covered[top:bottom, left:right] = True
    return True
