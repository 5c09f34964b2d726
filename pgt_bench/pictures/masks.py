"""Anti-aliased masks of marker shapes and letters. They hold no color, so a small cache serves every image."""

from functools import lru_cache
from math import ceil
from typing import Literal, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

Outline = Literal["disc", "box", "cross", "arrow", "tag"]

_OVERSAMPLING = 4
_RIM_FRACTION = 0.13  # thickness of a box's line and of a ring, as a fraction of the marker's width
# Corners in a square from -1 to 1, with y downwards.
_POLYGONS: dict[Outline, list[tuple[float, float]]] = {
    "arrow": [(1, 0), (0, 0.9), (0, 0.3), (-1, 0.3), (-1, -0.3), (0, -0.3), (0, -0.9)],
    "cross": [
        *((0, -0.36), (0.64, -1), (1, -0.64), (0.36, 0), (1, 0.64), (0.64, 1)),
        *((0, 0.36), (-0.64, 1), (-1, 0.64), (-0.36, 0), (-1, -0.64), (-0.64, -1)),
    ],
    "box": [(-1, -0.82), (1, -0.82), (1, 0.82), (-1, 0.82)],
    "tag": [(-1, -1), (1, -1), (1, 1), (-1, 1)],
}


class ShapeMasks(NamedTuple):
    """Square masks of one size, in the order in which they are painted."""

    halo: Image.Image  # the shape and two lines around it
    edge: Image.Image  # the shape and one line around it
    body: Image.Image
    core: Image.Image  # the shape without its rim


@lru_cache(maxsize=512)
def build_shape_masks(outline: Outline, width: int, line_width: float, quarter_turns: int = 0) -> ShapeMasks:
    """Return the masks of a shape `width` pixels wide, with outlines `line_width` pixels thick."""
    side = 2 * ceil(width / 2 + 2 * line_width + 1)
    filled = np.rot90(_fill_outline(outline, width * _OVERSAMPLING, side * _OVERSAMPLING), quarter_turns)
    core = _compute_distances(~filled) > max(_RIM_FRACTION * width, 2.3 * line_width)
    body = filled & ~core if outline == "box" else filled
    outside = _compute_distances(body)
    halo = (outside <= 2 * line_width) & ~(core & ~body)  # inside a small box, a white line would fill the hole
    masks = (halo, outside <= line_width, body, core)
    return ShapeMasks(*(Image.fromarray(mask).convert("L").reduce(_OVERSAMPLING) for mask in masks))


def _fill_outline(outline: Outline, width: int, side: int) -> np.ndarray:
    mask = Image.new("1", (side, side))
    center, radius = (side - 1) / 2, width / 2
    if outline == "disc":
        ImageDraw.Draw(mask).circle((center, center), radius, fill=1)
    else:
        ImageDraw.Draw(mask).polygon([(center + x * radius, center + y * radius) for x, y in _POLYGONS[outline]], 1)
    return np.asarray(mask)


def _compute_distances(mask: np.ndarray) -> np.ndarray:
    """Return each oversampled pixel's distance to `mask`, in image pixels."""
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5) / _OVERSAMPLING


@lru_cache(maxsize=512)
def build_text_mask(text: str, size: int) -> Image.Image:
    """Return a mask of the text in a font of `size` pixels, thickened so that it stays legible when small."""
    font_size = size * _OVERSAMPLING
    font, stroke = ImageFont.load_default(font_size), round(font_size / 40)
    left, top, right, bottom = font.getbbox(text, stroke_width=stroke)
    width, height = (2 * _OVERSAMPLING * ceil(span / 2 / _OVERSAMPLING) for span in (right - left, bottom - top))
    mask = Image.new("L", (width, height))
    corner = ((width - left - right) // 2, (height - top - bottom) // 2)
    ImageDraw.Draw(mask).text(corner, text, 255, font, stroke_width=stroke)
    return mask.reduce(_OVERSAMPLING)
