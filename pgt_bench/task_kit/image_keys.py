"""Keys that identify the images and scenes of items, for detecting overlap between splits."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from pgt_bench.pictures.loading import UnreadableImageError, build_loaded_image
from pgt_bench.types import Item, Picture


def iterate_specs(items: Iterable[Item]) -> Iterator[str]:
    return (source.spec for item in items for source in (*item.pictures, item.scene) if source)


def compute_pixel_digest(picture: Picture) -> str:
    return build_loaded_image(picture.draw()).digest


def iterate_pixel_digests(items: Iterable[Item]) -> Iterator[str]:
    """Yield a digest for each distinct image. Equal pixels under different specs have equal digests."""
    for picture in dict.fromkeys(picture for item in items for picture in item.pictures):
        with suppress(UnreadableImageError):  # training skips it
            yield compute_pixel_digest(picture)
