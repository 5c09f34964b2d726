"""Saves thumbnails of some images while they are in memory, so that reports need neither the task nor its data."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Protocol, Self

from PIL import Image

from pgt_bench.runs.run_directory import get_thumbnail_path
from pgt_bench.types import Picture
from pgt_bench.types.records import Sample

MAX_THUMBNAILS = 500  # saved by one command, and embedded in one page
_MAX_PENDING_TWINS = 64  # twins with one reply so far, whose images stay in memory
_MAX_SIDE = 384  # pixels; the ID labels in a room's views are still legible

# Whether all replies are correct, the number of images in that queue of the task so far, and the task. Lowest is kept.
type _Rank = tuple[bool, int, str]


class HashedImage(Protocol):
    """A `LoadedImage`, or an image that is rendered when `image` is read."""

    @property
    def digest(self) -> str: ...

    @property
    def image(self) -> Image.Image: ...


@dataclass(frozen=True)
class LazyImage:
    """An image whose pixel digest is cached, so it is rendered only on demand."""

    picture: Picture
    digest: str

    @property
    def image(self) -> Image.Image:
        return self.picture.draw()


class ThumbnailWriter:
    """Selects thumbnails as replies arrive, and writes them on exit.

    Incorrect answers and their twins displace all other items. Tasks share the limit equally, and what one does not
    use goes to the others. An image that is already selected, as a room's view often is, does not count again.
    """

    def __init__(self, run_directory: Path) -> None:
        self._run_directory = run_directory
        self._pending_twins: dict[tuple[str, str, int], tuple[Sample, Sequence[HashedImage]]] = {}
        self._image_counts: Counter[tuple[bool, str]] = Counter()
        self._ranks: dict[str, _Rank] = {}  # by image digest
        self._sources: dict[str, bytes | LazyImage] = {}  # by image digest: a JPEG, or an image to render on exit
        self._evicted_rank: _Rank | None = None  # the lowest that did not fit

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        for sample, images in self._pending_twins.values():
            self._select_images(sample.task, sample.correct, images)
        for digest, source in self._sources.items():
            path = get_thumbnail_path(self._run_directory, digest)
            if not path.exists() and (isinstance(source, bytes) or not error_type):  # a stopped run renders nothing
                _write_file(path, source if isinstance(source, bytes) else _encode_thumbnail(source.image))

    def add_sample(self, sample: Sample, images: Sequence[HashedImage]) -> None:
        key = sample.task, sample.sets.get("twin", ""), sample.rotation
        if "twin" not in sample.sets:
            self._select_images(sample.task, sample.correct, images)
        elif key in self._pending_twins:
            twin, twin_images = self._pending_twins.pop(key)
            self._select_images(sample.task, sample.correct and twin.correct, [*twin_images, *images])
        else:
            self._pending_twins[key] = sample, images
            if len(self._pending_twins) > _MAX_PENDING_TWINS:
                oldest, oldest_images = self._pending_twins.pop(next(iter(self._pending_twins)))
                self._select_images(oldest.task, oldest.correct, oldest_images)

    def _select_images(self, task: str, correct: bool, images: Sequence[HashedImage]) -> None:
        """Keep `images` together or not at all."""
        added = {
            image.digest: image
            for image in images
            if image.digest not in self._ranks or self._ranks[image.digest][0] > correct
        }
        self._image_counts[correct, task] += len(added)
        rank = correct, self._image_counts[correct, task], task
        if self._evicted_rank and rank >= self._evicted_rank:
            return
        self._ranks |= dict.fromkeys(added, rank)
        while len(self._ranks) > MAX_THUMBNAILS:
            self._evicted_rank = max(self._ranks.values())
            for digest in [digest for digest, other in self._ranks.items() if other == self._evicted_rank]:
                del self._ranks[digest]
                self._sources.pop(digest, None)
        for digest, image in added.items():
            if digest in self._ranks and digest not in self._sources:
                self._sources[digest] = image if isinstance(image, LazyImage) else _encode_thumbnail(image.image)


def _encode_thumbnail(image: Image.Image) -> bytes:
    scale = min(1.0, _MAX_SIDE / max(image.size))
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    buffer = BytesIO()
    image.resize(size, Image.Resampling.HAMMING, reducing_gap=2).save(buffer, "JPEG", quality=70)
    return buffer.getvalue()


def _write_file(path: Path, content: bytes) -> None:
    temporary_path = path.with_name(".draft")
    with suppress(OSError):  # on a full disk the log stops the run, and reports the cause
        path.parent.mkdir(exist_ok=True)
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
