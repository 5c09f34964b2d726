"""Backgrounds for markers: uniform gray, generated clutter, or the photos in a user's directory."""

import logging
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from pgt_bench.errors import InputError
from pgt_bench.hashing import compute_digest, compute_file_digest
from pgt_bench.pictures.clutter import SHEET_SIDE, draw_clutter_sheet
from pgt_bench.pictures.loading import IMAGE_SUFFIXES, UnreadableImageError, read_image
from pgt_bench.splits import assign_split
from pgt_bench.types import Picture, Split

BACKGROUND_SIDE = 512  # pixels

_SHEETS_PER_SPLIT = 8
_THUMBNAIL_SIDE = 32
_SCAN_THREAD_COUNT = 8  # each may hold one large image in memory
_FLAT_RANGE = 20  # of 255: a photo is nearly flat when 96% of it lies within this range in every channel
_PHONE_SUFFIXES = {".heic", ".heif"}  # cannot be read, but are photos, so they are counted
_FLAT, _UNREADABLE = "blank or nearly flat", "unreadable"


def build_gray_background() -> Picture:
    size = BACKGROUND_SIDE, BACKGROUND_SIDE
    return Picture(f"grey:{BACKGROUND_SIDE}", lambda: Image.new("RGB", size, (128, 128, 128)))


def sample_clutter_background(rng: random.Random, split: Split) -> Picture:
    """Return a random crop of one of the split's clutter sheets."""
    sheet = f"{split}-{rng.randrange(_SHEETS_PER_SPLIT)}"
    left, top = (rng.randrange(SHEET_SIDE - BACKGROUND_SIDE) for _ in range(2))
    box = (left, top, left + BACKGROUND_SIDE, top + BACKGROUND_SIDE)
    return Picture(f"clutter:{BACKGROUND_SIDE}:{sheet}:{left}:{top}", lambda: draw_clutter_sheet(sheet).crop(box))


@dataclass(frozen=True)
class Photo:
    digest: str  # of the file's bytes
    path: Path

    def build_background(self) -> Picture:
        return Picture(f"photo:{BACKGROUND_SIDE}:{self.digest}", lambda: _load_cached_square(self).copy())


@dataclass(frozen=True)
class PhotoCollection:
    photos: tuple[Photo, ...]  # usable and distinct, in order of digest, so that file names change nothing

    @property
    def digest(self) -> str:
        """A digest of the usable photos' content, independent of their paths."""
        return compute_digest([photo.digest for photo in self.photos])

    def select_split(self, split: Split) -> tuple[Photo, ...]:
        """Return the photos that hash to `split`. A directory with no test photo is for evaluation only."""
        if not self._photos_by_split.get("test"):
            if split != "test":
                raise InputError(
                    f"--backgrounds: none of the {len(self.photos)} photos is in the test split, so evaluation uses "
                    "all of them and training none. Add photos: each is assigned to a split by its own hash."
                )
            return self.photos
        if split not in self._photos_by_split:
            raise InputError(
                f"--backgrounds: none of the {len(self.photos)} photos is in the {split} split. "
                "Add photos: each is assigned to a split by its own hash."
            )
        return self._photos_by_split[split]

    @cached_property
    def _photos_by_split(self) -> dict[Split, tuple[Photo, ...]]:
        splits = {photo: assign_split(photo.digest) for photo in self.photos}
        if test_count := list(splits.values()).count("test"):
            message = "%d of the %d backgrounds are in the test split, which evaluation uses and training does not."
            logging.getLogger("pgt_bench").info(message, test_count, len(splits))
        return {split: tuple(photo for photo in splits if splits[photo] == split) for split in set(splits.values())}


def load_photo_collection(path: Path) -> PhotoCollection:
    """Return the photos in a directory and the directories inside it. A process scans each directory once."""
    return _scan_directory(path.expanduser().resolve())


@cache
def _scan_directory(directory: Path) -> PhotoCollection:
    paths = _list_image_files(directory)
    with ThreadPoolExecutor(_SCAN_THREAD_COUNT) as pool:  # decoding and hashing release the GIL
        results = list(pool.map(_validate_photo, paths))
    rejections = {path: result for path, result in zip(paths, results, strict=True) if isinstance(result, str)}
    photos = {result.digest: result for result in results if isinstance(result, Photo)}
    summary = _format_rejections(rejections, directory)
    if not photos:
        raise InputError(f"The backgrounds directory {directory} has no usable photo: {summary}.")
    if rejections:
        message = "Skipped %d of the %d backgrounds in %s: %s."
        logging.getLogger("pgt_bench").warning(message, len(rejections), len(paths), directory, summary)
    return PhotoCollection(tuple(photos[key] for key in sorted(photos)))


def _list_image_files(directory: Path) -> list[Path]:
    if not directory.is_dir():
        raise InputError(f"--backgrounds: there is no directory {directory}.")
    paths = sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES | _PHONE_SUFFIXES
        and not any(part.startswith(".") for part in path.parts[len(directory.parts) :])  # thumbnails, macOS's ._ files
        and (path.is_file() or not path.exists())  # a dangling symlink is reported as unreadable
    )
    if not paths:
        raise InputError(f"The backgrounds directory {directory} has no image ({', '.join(sorted(IMAGE_SUFFIXES))}).")
    return paths


def _validate_photo(path: Path) -> Photo | str:
    """Return the photo, or the reason for rejecting it."""
    try:
        levels = np.sort(np.asarray(_load_central_square(path, _THUMBNAIL_SIDE)).reshape(-1, 3), axis=0)
        tail = len(levels) // 50
        is_flat = (levels[-1 - tail] - levels[tail]).max() < _FLAT_RANGE
        return _FLAT if is_flat else Photo(compute_file_digest(path), path)
    except UnreadableImageError:
        return _UNREADABLE


def _format_rejections(rejections: dict[Path, str], directory: Path) -> str:
    parts = []
    for reason in (_FLAT, _UNREADABLE):
        if names := [str(path.relative_to(directory)) for path, result in rejections.items() if result == reason]:
            parts.append(f"{len(names)} {reason} ({', '.join(names[:3])}{', ...' if names[3:] else ''})")
    return " and ".join(parts)


def _load_central_square(path: Path, side: int) -> Image.Image:
    image = read_image(path, min_side=side)
    left, top = ((length - min(image.size)) / 2 for length in image.size)
    box = (left, top, image.width - left, image.height - top)
    return image.resize((side, side), Image.Resampling.BICUBIC, box, reducing_gap=2)


@lru_cache(maxsize=16)
def _load_cached_square(photo: Photo) -> Image.Image:
    """Cached, because both images of a twin use one photo."""
    return _load_central_square(photo.path, BACKGROUND_SIDE)
