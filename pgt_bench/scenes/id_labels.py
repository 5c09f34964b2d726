"""Places and draws the ID tags of objects in a rendered view."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from pgt_bench.pictures.masks import build_text_mask
from pgt_bench.scenes.render import Buffers
from pgt_bench.types.scene import NO_OBJECT

PixelBox = tuple[int, int, int, int]  # left, top, right, bottom; the last two are exclusive
Pixel = tuple[int, int]  # from the left, from the top

TAG_COLOR = (255, 232, 40)
_MAX_OFFSET = 48  # pixels from a tag's center to its anchor, on each axis
_MAX_OCCLUDED_FRACTION = 0.13  # of an object, by its own tag
_STEPS = np.arange(-_MAX_OFFSET, _MAX_OFFSET + 1, 3)
_OFFSETS = np.stack(np.meshgrid(_STEPS, _STEPS), axis=-1).reshape(-1, 2)


@dataclass(frozen=True)
class Mark:
    """A tag on its object, or beside it with a line to it."""

    text: str
    box: PixelBox
    anchor: Pixel  # a visible pixel of the object: under the tag, or at the end of its leader line

    @property
    def center(self) -> tuple[float, float]:
        return (self.box[0] + self.box[2] - 1) / 2, (self.box[1] + self.box[3] - 1) / 2


def place_marks(buffers: Buffers, texts: Mapping[int, str], height: int = 18) -> dict[int, Mark]:
    """Return non-overlapping tags by object ID. A visible object with no free position gets none."""
    instances, areas = buffers.instances, buffers.areas
    anchors = _find_anchors(instances, [instance for instance in texts if instance in areas])
    _, inverse, counts = np.unique(instances, return_inverse=True, return_counts=True)
    pixel_weights = np.where(instances == NO_OBJECT, 0, 10**6 // counts[inverse])  # in millionths, so exact
    occlusion_table = cv2.integral(pixel_weights.astype(np.float64))
    occupied = [(x - 2, y - 2, x + 3, y + 3) for x, y in anchors.values()]
    marks = {}
    for instance in sorted(anchors, key=lambda instance: (areas[instance], instance)):
        x, y = anchor = anchors[instance]
        width = round(height * (0.3 + 0.52 * len(texts[instance])))
        corners = _OFFSETS + np.array([x - width // 2, y - height // 2])
        boxes = np.hstack([corners, corners + np.array([width, height])])
        boxes = boxes[((boxes >= 0) & (boxes <= len(instances))).all(axis=1)]
        others = [box for box in occupied if box != (x - 2, y - 2, x + 3, y + 3)]
        costs = _compute_costs(boxes, anchor, instances == instance, occlusion_table, np.array(others).reshape(-1, 4))
        if np.isfinite(costs).any():
            left, top, right, bottom = boxes[costs.argmin()].tolist()
            marks[instance] = mark = Mark(texts[instance], (left, top, right, bottom), anchor)
            line = np.linspace(anchor, mark.center, 6).astype(int).tolist()
            occupied += [mark.box, *((u, v, u + 1, v + 1) for u, v in line)]
    return marks


def _find_anchors(instances: NDArray[np.int32], object_ids: Iterable[int]) -> dict[int, Pixel]:
    """Return, for each object, the interior pixel nearest to its centroid."""
    padded = np.pad(instances, 1, constant_values=NO_OBJECT)
    neighbors = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    inside = np.logical_and.reduce([neighbor == instances for neighbor in neighbors])
    margin = cv2.distanceTransform(inside.astype(np.uint8), cv2.DIST_C, 3).ravel()
    anchors = {}
    for instance in object_ids:
        pixels = np.flatnonzero(instances == instance)
        y, x = np.divmod(pixels, len(instances))
        is_interior = margin[pixels] >= min(0.8 * margin[pixels].max(), 16)
        best = np.where(is_interior, (x - int(x.mean())) ** 2 + (y - int(y.mean())) ** 2, np.inf).argmin()
        anchors[instance] = int(x[best]), int(y[best])
    return anchors


def _compute_costs(
    boxes: NDArray[np.int64],
    anchor: Pixel,
    object_mask: NDArray[np.bool_],
    occlusion_table: NDArray[np.generic],
    occupied: NDArray[np.int64],
) -> NDArray[np.float64]:
    """Return the cost of each tag position, infinite where forbidden. `occlusion_table` is a summed-area table."""
    left, top, right, bottom = boxes.T

    def sum_over_boxes(table: NDArray[np.generic]) -> NDArray[np.float64]:
        corners = table[[bottom, top, top, bottom], [right, left, right, left]].astype(np.float64)
        return np.asarray(corners[0] + corners[1] - corners[2] - corners[3])

    x, y = anchor
    gap = np.maximum(np.maximum(left - x, x + 1 - right), np.maximum(top - y, y + 1 - bottom))
    covered = sum_over_boxes(cv2.integral(object_mask.view(np.uint8)))
    max_covered = _MAX_OCCLUDED_FRACTION * object_mask.sum()
    is_on_object = (gap <= -3) & (covered >= 0.7 * (right - left) * (bottom - top)) & (covered <= max_covered)
    centers = (boxes[:, :2] + boxes[:, 2:]) // 2
    distance = np.sqrt(((centers - anchor) ** 2).sum(axis=1))
    costs = sum_over_boxes(occlusion_table) / 10**6 + 0.006 * distance + np.where(is_on_object, 0, 0.2)
    near = occupied[(np.abs(occupied[:, :2] - anchor) < 3 * _MAX_OFFSET).all(axis=1)]
    halfway = np.tile((centers + np.array(anchor)) // 2, 2)
    allowed = (is_on_object | (gap >= 0.55 * (bottom - top))) & ~_find_collisions(boxes, near)
    return np.where(allowed, costs + 0.5 * (_find_collisions(halfway, near) & ~is_on_object), np.inf)


def _find_collisions(boxes: NDArray[np.int64], others: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Return which `boxes` are within three pixels of `others`, where two numbers could be read as one."""
    close = (boxes[:, None, :2] < others[:, 2:] + 3) & (others[:, :2] < boxes[:, None, 2:] + 3)
    return np.asarray((close[..., 0] & close[..., 1]).any(axis=1))


def draw_marks(image: Image.Image, marks: Iterable[Mark]) -> Image.Image:
    """Draw on `image` in place, and return it."""
    draw, marks = ImageDraw.Draw(image), list(marks)
    for mark in marks:
        x, y = mark.anchor
        draw.line([mark.center, mark.anchor], fill="black", width=3)
        draw.ellipse((x - 2, y - 2, x + 2, y + 2), fill=TAG_COLOR, outline="black")
        draw.line([mark.center, mark.anchor], fill=TAG_COLOR)
    for mark in marks:
        left, top, right, bottom = mark.box
        draw.rounded_rectangle((left, top, right - 1, bottom - 1), 3, fill=TAG_COLOR, outline="black")
        text = build_text_mask(mark.text, round(0.84 * (bottom - top)))
        image.paste("black", ((left + right - text.width) // 2, (top + bottom - text.height) // 2), text)
    return image
