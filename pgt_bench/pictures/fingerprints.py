"""Recognizes an image in another file format, and a photo that was resized or compressed again."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pgt_bench.pictures.loading import build_loaded_image

_THUMBNAIL_SIDE = 32  # pixels
_MAX_COPY_DIFFERENCE = 8  # 8-bit levels, in any thumbnail pixel and channel
# Median difference between neighboring thumbnail pixels. Under it, an image is mostly flat, as a diagram or a page
# of text is, and different images have nearly equal thumbnails.
_MIN_TEXTURE = 2


@dataclass(frozen=True, eq=False)
class Fingerprint:
    pixel_digest: str
    thumbnail: NDArray[np.uint8]  # (side, side, 3)


def compute_fingerprint(image: Image.Image) -> Fingerprint:
    thumbnail = image.resize((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), Image.Resampling.BILINEAR)
    return Fingerprint(build_loaded_image(image).digest, np.asarray(thumbnail))


class FingerprintIndex:
    """Finds the name of the indexed image that another image is a copy of."""

    def __init__(self, entries: Iterable[tuple[str, Fingerprint]]) -> None:
        self._names: dict[str, str] = {}  # by pixel digest
        self._photos: list[tuple[str, NDArray[np.int16]]] = []
        for name, fingerprint in entries:
            self._names.setdefault(fingerprint.pixel_digest, name)
            thumbnail = fingerprint.thumbnail.astype(np.int16)
            if np.median(np.abs(np.diff(thumbnail, axis=0))) >= _MIN_TEXTURE:
                self._photos.append((name, thumbnail))
        self._diagonals = np.array([thumbnail.diagonal() for _, thumbnail in self._photos], np.int16).reshape(
            -1, 3, _THUMBNAIL_SIDE
        )

    def find_copy(self, fingerprint: Fingerprint) -> str | None:
        if name := self._names.get(fingerprint.pixel_digest):
            return name
        # The diagonals rule out nearly every photo, at 1/32 of the cost.
        differences = np.abs(self._diagonals - fingerprint.thumbnail.diagonal()).max(axis=(1, 2))
        for index in np.flatnonzero(differences <= _MAX_COPY_DIFFERENCE):
            name, thumbnail = self._photos[index]
            if np.abs(thumbnail - fingerprint.thumbnail).max() <= _MAX_COPY_DIFFERENCE:
                return name
        return None
