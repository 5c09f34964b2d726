"""Colored markers, and drawing them on an image of any size.

Every marker has a black outline inside a white one, so it is visible on any background.
"""

from collections.abc import Iterable
from functools import cache
from typing import Literal, NamedTuple

from PIL import Image

from pgt_bench.pictures.masks import Outline, ShapeMasks, build_shape_masks, build_text_mask
from pgt_bench.types.scene import Rgb

PlainShape = Literal["box", "dot", "cross", "arrow", "circle"]  # a circle is translucent
LetteredShape = Literal["lettered_circle", "lettered_ring", "labelled_dot"]

# Orange, pink and cyan are excluded: when small or translucent, they are confused with red, yellow or blue.
COLORS: dict[str, Rgb] = {
    "red": (232, 16, 16),
    "green": (0, 176, 32),
    "blue": (8, 96, 255),
    "yellow": (255, 228, 0),
    "purple": (160, 24, 224),
}
LABEL_OFFSET = 0.75  # a dot's label is centered this many marker sizes above it

_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_OUTLINES: dict[str, Outline] = {"box": "box", "cross": "cross", "arrow": "arrow"}  # all others are discs
_LINE_WIDTH_FRACTION = 1 / 400  # of the image's shorter side, for each outline of a marker
_OPACITY = 0.56
_GRAY_RANGE = (80, 240)  # of the background under a tint: black would make yellow olive, and white red pink
_LUMA = (0.299, 0.587, 0.114)


class Marker(NamedTuple):
    shape: PlainShape | LetteredShape
    color: str  # a key of COLOURS
    x: float  # of the center, from 0 at the left to 1 at the right
    y: float  # from 0 at the top to 1 at the bottom
    size: float  # width, as a fraction of the image's shorter side
    quarter_turns: int = 0  # counterclockwise; an unturned arrow points right
    label: str = ""


def draw_markers(image: Image.Image, markers: Iterable[Marker], keep_proportions: bool = False) -> Image.Image:
    """Return a copy of an RGB image with the markers on it.

    Positions span the whole image. With `keep_proportions` they span its central square instead, so that distances
    keep their ratios on an image that is not square.
    """
    canvas = image.copy()
    side = min(image.size)
    x_span, y_span = (side, side) if keep_proportions else image.size
    line_width = max(1.0, round(side * _LINE_WIDTH_FRACTION * 4) / 4)
    for marker in markers:
        x = round(image.width / 2 + (marker.x - 0.5) * x_span)
        y = round(image.height / 2 + (marker.y - 0.5) * y_span)
        _draw_marker(canvas, marker, (x, y), max(4, round(marker.size * side)), line_width)
    return canvas


def _draw_marker(canvas: Image.Image, marker: Marker, center: tuple[int, int], width: int, line_width: float) -> None:
    color = COLORS[marker.color]
    if marker.shape == "labelled_dot":
        _draw_labeled_dot(canvas, marker, center, width, line_width)
        return
    masks = build_shape_masks(_OUTLINES.get(marker.shape, "disc"), width, line_width, marker.quarter_turns)
    if marker.shape == "circle":
        tinted = canvas.crop(_compute_box(center, masks.core)).convert("RGB", _compute_tint_matrix(color))
        _paste_outlined(canvas, color, center, masks)
        _paste_centered(canvas, tinted, center, masks.core)
        return
    if marker.shape == "box":  # on a red photo, a small blue box would otherwise hold what looks like a red one
        _paste_centered(canvas, canvas.crop(_compute_box(center, masks.core)).convert("L"), center, masks.core)
    _paste_outlined(canvas, color, center, masks)
    if marker.shape == "lettered_ring":
        _paste_centered(canvas, _WHITE, center, masks.core)
        _paste_centered(canvas, _BLACK, center, build_text_mask(marker.label, round(0.6 * width)))
    elif marker.shape == "lettered_circle":
        text_color = _BLACK if marker.color == "yellow" else _WHITE
        _paste_centered(canvas, text_color, center, build_text_mask(marker.label, round(0.72 * width)))


def _draw_labeled_dot(
    canvas: Image.Image, marker: Marker, center: tuple[int, int], width: int, line_width: float
) -> None:
    above = (center[0], center[1] - round(LABEL_OFFSET * width + line_width / 2))
    _paste_outlined(canvas, _WHITE, above, build_shape_masks("tag", round(0.8 * width), line_width))
    _paste_outlined(canvas, COLORS[marker.color], center, build_shape_masks("disc", round(0.55 * width), line_width))
    _paste_centered(canvas, _BLACK, above, build_text_mask(marker.label, round(0.68 * width)))


@cache
def _compute_tint_matrix(color: Rgb) -> tuple[float, ...]:
    """Return a color matrix that blends `color` over a grayscale copy, so that blue on a red photo stays blue."""
    darkest, lightest = _GRAY_RANGE
    weights = [(1 - _OPACITY) * (lightest - darkest) / 255 * weight for weight in _LUMA]
    return tuple(value for level in color for value in (*weights, _OPACITY * level + (1 - _OPACITY) * darkest))


def _paste_outlined(canvas: Image.Image, color: Rgb, center: tuple[int, int], masks: ShapeMasks) -> None:
    for fill, mask in ((_WHITE, masks.halo), (_BLACK, masks.edge), (color, masks.body)):
        _paste_centered(canvas, fill, center, mask)


def _paste_centered(canvas: Image.Image, fill: Rgb | Image.Image, center: tuple[int, int], mask: Image.Image) -> None:
    canvas.paste(fill, _compute_box(center, mask), mask)


def _compute_box(center: tuple[int, int], mask: Image.Image) -> tuple[int, int, int, int]:
    left, top = center[0] - mask.width // 2, center[1] - mask.height // 2
    return left, top, left + mask.width, top + mask.height
