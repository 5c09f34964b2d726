"""Media locations in a record: a path, a URL, or inline content. URLs are never fetched."""

import re
from base64 import b64decode
from pathlib import Path

from PIL import Image

from pgt_bench.pictures.loading import UnreadableImageError, read_image

_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_INLINE = re.compile(r"data:[^,]*,|(?=/9j/|iVBORw0KGgo)")  # a data URL, or a JPEG or PNG file in bare base64


def is_inline(location: str) -> bool:
    return bool(_INLINE.match(location))


def is_url(location: str) -> bool:
    return bool(_URL.match(location))


def load_location(location: str, directory: Path, name: str) -> Image.Image:
    """A relative path starts at `directory`. `name` identifies inline content in an error message."""
    try:
        if prefix := _INLINE.match(location):
            return read_image(b64decode(location[prefix.end() :]), name)
        if location.startswith("file://"):
            return read_image(Path.from_uri(location))
    except ValueError as error:
        raise UnreadableImageError(f"Cannot read the image {name}: {error}") from error
    if is_url(location):
        raise UnreadableImageError(f"Cannot read the image {location:.200}: URLs are not fetched. Download it first.")
    return read_image(directory / location)
