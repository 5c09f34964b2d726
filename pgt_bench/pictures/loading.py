"""The loader for all image files. It decodes them as an image viewer displays them."""

import re
from collections.abc import Callable
from contextlib import nullcontext, suppress
from io import BytesIO
from pathlib import Path
from threading import Lock
from typing import BinaryIO

import xxhash
from PIL import ExifTags, Image, ImageFile, ImageOps, ImageStat, UnidentifiedImageError

from pgt_bench.errors import InputError
from pgt_bench.hashing import compute_file_digest
from pgt_bench.inputs.text import MAX_BINARY_BYTES, check_size
from pgt_bench.pictures.conversion import convert_to_rgb as as_rgb
from pgt_bench.types import LoadedImage, Picture

IMAGE_SUFFIXES = frozenset({".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
MAX_IMAGE_PIXELS = 178_956_970  # Pillow's own limit, which other libraries in the process may switch off
_UNREADABLE_PREFIX, _MISSING_SPEC = "unreadable:", "missing"  # the specs of a missing file and of an empty cell
# Pillow would hand some other formats, such as EPS, to an outside program.
_FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")
_TOO_MANY_PIXELS = f"it has more than {MAX_IMAGE_PIXELS:,} pixels. Scale it down."
# Common non-image files that have an image suffix, by a signature in their first bytes.
_ERRORS_BY_SIGNATURE = {
    b"ftyphei": "it is HEIC. Save it as JPEG or PNG.",
    b"git-lfs": "it is only a Git LFS pointer. Run `git lfs pull`.",
    b"html": "it is a web page, as a failed download leaves.",
}
# Decoding takes up to 24 bytes per pixel, so larger images are decoded one at a time.
_MAX_PARALLEL_PIXELS = 25_000_000
_LARGE_IMAGE_LOCK = Lock()


class UnreadableImageError(InputError):
    """An image cannot be read. The message names it."""


def read_image(source: Path | bytes, name: str = "", min_side: int | None = None) -> Image.Image:
    """Read an image as upright 8-bit RGB with no metadata.

    With `min_side` (pixels on each side), a large JPEG is decoded at a fraction of its size, which is much faster.
    """
    try:
        if isinstance(source, Path):
            check_size(source, MAX_BINARY_BYTES)
        with source.open("rb") if isinstance(source, Path) else BytesIO(source) as file:
            return _decode_image(file, min_side)
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise every kind of error for a damaged file
        cause = getattr(error, "strerror", None) or error
        raise UnreadableImageError(f"Cannot read the image {name or source!s}: {cause}") from error


def read_image_header(path: Path) -> tuple[tuple[int, int], int]:
    """Return the stored width and height and the EXIF orientation (1 is upright), without decoding a JPEG's pixels."""
    orientation = 1
    with suppress(Exception), Image.open(path, formats=_FORMATS) as image:
        with suppress(Exception):  # as in `normalize_image`
            if image.format != "PNG" or "exif" in image.info:  # Pillow would decode a PNG to search for metadata
                orientation = int(image.getexif().get(ExifTags.Base.Orientation, 1))
        return image.size, orientation
    return read_image(path).size, orientation  # raises the error that names the cause


def _decode_image(file: BinaryIO, min_side: int | None) -> Image.Image:
    try:
        image = Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise ValueError(_TOO_MANY_PIXELS) from error
    except UnidentifiedImageError as error:
        file.seek(0)
        header = file.read(64).lower()
        default_cause = f"it is damaged, or none of {', '.join(_FORMATS)}." if header else "the file is empty."
        raise ValueError(
            next((cause for signature, cause in _ERRORS_BY_SIGNATURE.items() if signature in header), default_cause)
        ) from error
    with image:
        if image.width * image.height > MAX_IMAGE_PIXELS:
            raise ValueError(_TOO_MANY_PIXELS)
        if min_side:
            image.draft("RGB", (min_side, min_side))
        with _LARGE_IMAGE_LOCK if image.width * image.height > _MAX_PARALLEL_PIXELS else nullcontext():
            _check_16_bit_color(image)
            return normalize_image(image)


def _check_16_bit_color(image: ImageFile.ImageFile) -> None:
    """Pillow keeps only the high byte of each channel, so content in the low bits cannot be recovered."""
    is_truncated = image.mode.startswith("RGB") and any(re.search(";16[BLN]", str(tile.args)) for tile in image.tile)
    if is_truncated and ImageStat.Stat(image.convert("RGB").point(lambda level: level >= 64)).sum == [0, 0, 0]:
        raise ValueError(
            "it has several 16-bit channels, and no value reaches 16,384, so it would be nearly black. "
            "Save it with one channel, or with 8 bits."
        )


def normalize_image(image: Image.Image) -> Image.Image:
    """Return an upright RGB copy with no metadata."""
    image = image.copy()
    # Viewers display a photo with corrupt metadata. Pillow transposes it before it fails to rewrite that metadata.
    with suppress(Exception):
        ImageOps.exif_transpose(image, in_place=True)
    image = as_rgb(image)
    image.info.clear()
    return image


def build_file_picture(path: Path) -> Picture:
    """Return a `Picture` whose spec is the file's digest, so that copies of the file compare equal."""
    spec = _compute_file_spec(path)

    def draw() -> Image.Image:
        image = read_image(path)
        if _compute_file_spec(path) != spec:  # a run would cache these pixels under the earlier digest
            raise UnreadableImageError(f"The image {path} was changed while it was in use.")
        return image

    return Picture(spec, draw)


def _compute_file_spec(path: Path) -> str:
    try:
        check_size(path, MAX_BINARY_BYTES)
        return compute_file_digest(path)
    except OSError, ValueError, InputError:
        return _UNREADABLE_PREFIX + path.name  # `draw` raises the error, so only that item fails


def compute_bytes_digest(content: bytes) -> str:
    """Return the spec that `build_file_picture` gives a file with this content."""
    return xxhash.xxh3_128_hexdigest(content)


def build_embedded_picture(spec: str, name: str, read: Callable[[], bytes]) -> Picture:
    """Return a `Picture` embedded in another file, such as a parquet table."""
    return Picture(spec, lambda: read_image(read(), name))


def build_unreadable_picture(name: str, message: str) -> Picture:
    """Return a placeholder whose `draw` raises, so that only its items fail."""

    def raise_error() -> Image.Image:
        raise UnreadableImageError(message)

    return Picture(_UNREADABLE_PREFIX + name, raise_error)


def build_mirrored_picture(picture: Picture) -> Picture:
    return Picture(f"mirrored:{picture.spec}", lambda: ImageOps.mirror(picture.draw()))


def build_missing_picture(location: str) -> Picture:
    return Picture(_MISSING_SPEC, build_unreadable_picture("", f"There is no image in {location}.").draw)


def is_placeholder(picture: Picture) -> bool:
    return picture.spec == _MISSING_SPEC or picture.spec.startswith(_UNREADABLE_PREFIX)


def build_loaded_image(image: Image.Image) -> LoadedImage:
    """Pair an RGB image with the digest of its pixels and shape."""
    return LoadedImage(image, f"{xxhash.xxh3_64_hexdigest(image.tobytes())}-{image.width}x{image.height}")
