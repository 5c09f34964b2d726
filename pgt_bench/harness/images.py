"""An item's images for lm-eval. It builds every request before it sends one, so they are drawn lazily."""

from collections.abc import Iterator, Sequence
from typing import Any

from cachetools import LRUCache, cached
from PIL.Image import Image

from pgt_bench.errors import InputError
from pgt_bench.prefetch import MAX_PREFETCH_PIXELS
from pgt_bench.types import Picture


class LazyImageList(list[Any]):
    """A list, as lm-eval's caches and logs require, whose images are drawn each time that it is read."""

    def __init__(self, pictures: Sequence[Picture]) -> None:
        super().__init__(picture.spec for picture in pictures)
        self.pictures = pictures

    def __iter__(self) -> Iterator[Image]:
        return map(_draw_image, self.pictures)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return _draw_image(self.pictures[index])
        # lm-eval's models keep the first `max_images` images silently, and for its API models that is one.
        if len(self.pictures[index]) < len(self):
            raise InputError(f"This task shows {len(self)} images at once. Add max_images={len(self)} to --model_args.")
        return list(map(_draw_image, self.pictures[index]))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, or another process, gets the images themselves."""
        return list, (list(iter(self)),)


# lm-eval's own models sort requests by length, which scatters the sixteen questions about one room.
@cached(LRUCache(MAX_PREFETCH_PIXELS, lambda image: image.width * image.height))
def _draw_image(picture: Picture) -> Image:
    return picture.draw()
