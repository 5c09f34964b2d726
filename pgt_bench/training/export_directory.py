"""The output directory of `generate` and `augment`. They delete only files that they wrote."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import Any

from pgt_bench.atomic_write import convert_write_errors, get_temporary_path
from pgt_bench.errors import InputError
from pgt_bench.hashing import compute_digest
from pgt_bench.runs.ownership import lock_directory
from pgt_bench.runs.run_directory import LOCK_FILE
from pgt_bench.types import Picture

SOURCE_LINK = "source"
_IMAGE_DIRECTORY = "images"
_IMAGE_NAME = re.compile(r"[0-9a-f]{24}\.(?:png|jpg)")
# Overlaid photos are many and large, so they are JPEG, with full chroma resolution to keep thin markers clean.
_ENCODINGS: dict[str, dict[str, Any]] = {
    "png": {"format": "PNG", "compress_level": 3},
    "jpg": {"format": "JPEG", "quality": 95, "subsampling": 0},
}


def encode_image(picture: Picture, suffix: str) -> bytes:
    buffer = BytesIO()
    picture.draw().save(buffer, **_ENCODINGS[suffix])
    return buffer.getvalue()


def save_image(picture: Picture, output_directory: Path, suffix: str) -> str:
    """Return the image's path relative to `output_directory`. An image that many records share is rendered once."""
    name = f"{_IMAGE_DIRECTORY}/{compute_digest(picture.spec)}.{suffix}"
    path = output_directory / name
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(encode_image(picture, suffix))
    return name


@contextmanager
def open_export(path: Path) -> Iterator[Path]:
    """Lock the directory while `path` is written. After any interruption, the same command can run again.

    The temporary file of `path` exists from the start until `path` does, so it marks an interrupted export.
    """
    directory, temporary_path = path.parent, get_temporary_path(path)
    if directory.is_dir():  # checked before locking too, because locking creates or truncates LOCK_FILE
        _check_unused(directory, temporary_path)
    with lock_directory(directory):
        _check_unused(directory, temporary_path)
        try:
            with convert_write_errors(path):
                temporary_path.touch()
                _remove_partial_output(directory)
                yield path
        except BaseException:
            if not path.exists():
                with suppress(OSError):
                    _remove_partial_output(directory)
                    temporary_path.unlink()
            raise


def _check_unused(directory: Path, temporary_path: Path) -> None:
    for entry in directory.iterdir():
        if entry.is_symlink():
            is_export_output = entry.name == SOURCE_LINK and temporary_path.exists()
        elif entry.is_dir():
            is_export_output = (
                entry.name == _IMAGE_DIRECTORY
                and temporary_path.exists()
                and all(map(_is_exported_image, entry.iterdir()))
            )
        else:
            is_export_output = entry == temporary_path or (entry.name == LOCK_FILE and not entry.stat().st_size)
        if not is_export_output:
            raise InputError(f"{directory} is not an empty directory: it holds {entry.name}. Choose a new --output.")


def _is_exported_image(path: Path) -> bool:
    return bool(_IMAGE_NAME.fullmatch(path.name))


def _remove_partial_output(directory: Path) -> None:
    if (link := directory / SOURCE_LINK).is_symlink():
        link.unlink()
    if (images := directory / _IMAGE_DIRECTORY).is_dir():
        for path in list(filter(_is_exported_image, images.iterdir())):
            path.unlink()
        images.rmdir()
