"""An image with its boxes, in the frame in which it is displayed."""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pgt_bench.pictures.loading import (
    UnreadableImageError,
    build_file_picture,
    build_mirrored_picture,
    read_image_header,
)
from pgt_bench.types import Picture

from .classes import Vocabulary
from .coco_file import AnnotationRecord
from .dataset import Dataset, ImageFile

_ASPECT_TOLERANCE = 0.02  # relative; resizing rounds each side
_MAX_OVERHANG = 0.1  # of the image; a box that extends further was drawn on an image of another size
# By EXIF orientation: whether the displayed image swaps the stored axes, and then reverses x, and y.
_TRANSFORMS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
_IDENTITY = (False, False, False)


class Box(NamedTuple):
    """Coordinates are fractions of the image's width and height."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return max(0.0, self.right - self.left)

    @property
    def height(self) -> float:
        return max(0.0, self.bottom - self.top)

    @property
    def area(self) -> float:
        return self.width * self.height

    def intersect(self, other: Box) -> Box:
        left, top = max(self.left, other.left), max(self.top, other.top)
        return Box(left, top, min(self.right, other.right), min(self.bottom, other.bottom))


_EMPTY_BOX = Box(0, 0, 0, 0)
_WHOLE_IMAGE = Box(0, 0, 1, 1)


@dataclass(frozen=True, eq=False)
class LabeledImage:
    name: str
    path: Path
    boxes: Mapping[str, Sequence[Box]]  # by label; a crowd or an instance without a box has an empty box
    vocabulary: Vocabulary
    has_known_orientation: bool  # false if the boxes fit both the stored and the displayed pixels

    def build_picture(self, is_mirrored: bool = False) -> Picture:
        picture = build_file_picture(self.path)
        return build_mirrored_picture(picture) if is_mirrored else picture


@lru_cache(maxsize=2**16)
def load_labeled_image(dataset: Dataset, index: int) -> LabeledImage | None:
    """Read the header of `dataset.files[index]`. Log a warning and return None if its boxes do not fit it."""
    file = dataset.files[index]
    try:
        return _build_labeled_image(dataset, file)
    except (UnreadableImageError, ValueError) as error:
        logging.getLogger("pgt_bench").warning("Skipped %s. %s", file.record.file_name, error)
        return None


def _build_labeled_image(dataset: Dataset, file: ImageFile) -> LabeledImage:
    stored_size, orientation = read_image_header(Path(file.path))
    transform = _TRANSFORMS.get(orientation, _IDENTITY)
    displayed_size = stored_size[::-1] if transform[0] else stored_size
    record = file.record
    size = (record.width, record.height) if record.width and record.height else displayed_size
    fits_displayed, fits_stored = (
        math.isclose(size[0] / size[1], width / height, rel_tol=_ASPECT_TOLERANCE)
        for width, height in (displayed_size, stored_size)
    )
    if not (fits_displayed or fits_stored):
        message = "Its boxes are for {:g} x {:g} pixels, and the file has another shape: {} x {}."
        raise ValueError(message.format(*size, *displayed_size))
    boxes = defaultdict(list)
    for annotation in dataset.content.annotations[str(record.id)]:
        box = _convert_box(annotation, size, _IDENTITY if fits_displayed else transform)
        boxes[dataset.content.labels[str(annotation.category_id)]].append(box)
    is_frame_stated = bool(record.width and record.height) and fits_displayed != fits_stored
    has_known_orientation = transform == _IDENTITY or is_frame_stated
    name = Path(file.path).relative_to(dataset.directory).as_posix()  # `file_name` may be a private absolute path
    return LabeledImage(name, Path(file.path), dict(sorted(boxes.items())), dataset.vocabulary, has_known_orientation)


def _convert_box(annotation: AnnotationRecord, size: tuple[float, float], transform: tuple[bool, bool, bool]) -> Box:
    if not annotation.bbox or annotation.iscrowd or annotation.ignore:
        return _EMPTY_BOX
    x, y, width, height = annotation.bbox
    xs, ys = (x / size[0], (x + width) / size[0]), (y / size[1], (y + height) / size[1])
    if not all(-_MAX_OVERHANG <= value <= 1 + _MAX_OVERHANG for value in (*xs, *ys)):
        raise ValueError(f"The `bbox` {list(annotation.bbox)}, as [left, top, width, height], is outside the image.")
    swaps_axes, reverses_x, reverses_y = transform
    xs, ys = (ys, xs) if swaps_axes else (xs, ys)
    left, right = sorted(1 - value if reverses_x else value for value in xs)
    top, bottom = sorted(1 - value if reverses_y else value for value in ys)
    return Box(left, top, right, bottom).intersect(_WHOLE_IMAGE)
