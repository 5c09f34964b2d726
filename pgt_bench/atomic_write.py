"""Atomic file writes: a kill or a full disk leaves no partial file, and a failed write raises RunStoppedError."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from pgt_bench.errors import InputError, RunStoppedError

_STANDARD_DESCRIPTORS = {Path("/dev/stdout"): 1, Path("/dev/stderr"): 2}
_DESCRIPTOR_DIRECTORIES = (Path("/dev/fd"), Path("/proc/self/fd"))


def check_replaceable(path: Path, is_same_kind: Callable[[Path], bool], description: str) -> None:
    """Raise InputError if `path` exists, is not empty and is not `description`, such as "a baseline".

    `is_same_kind` may raise OSError, TypeError, ValueError or InputError on foreign content; that means False.
    """
    with suppress(OSError, TypeError, ValueError, InputError):
        if not path.exists() or _is_stream(path) or _is_empty(path) or is_same_kind(path):
            return
    raise InputError(f"{path} exists and is not {description}, so it is not replaced. Choose another output path.")


def _is_empty(path: Path) -> bool:
    return not (any(path.iterdir()) if path.is_dir() else path.stat().st_size)


def _is_stream(path: Path) -> bool:
    """A pipe, a device or an open file descriptor, which is written to and cannot be replaced."""
    return _get_descriptor(path) is not None or (path.exists() and not (path.is_file() or path.is_dir()))


def _get_descriptor(path: Path) -> int | None:
    is_numbered = path.parent in _DESCRIPTOR_DIRECTORIES and path.name.isdecimal()
    return int(path.name) if is_numbered else _STANDARD_DESCRIPTORS.get(path)


@contextmanager
def convert_write_errors(destination: Path | str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # safetensors and tokenizers are written in Rust, and name the system's error only in their message.
        if not (isinstance(error, OSError) or "(os error " in str(error)):
            raise
        raise RunStoppedError(f"Cannot write {destination}: {getattr(error, 'strerror', None) or error}.") from error


def get_temporary_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which then atomically replaces `path`, or its target if `path` is a symlink."""
    if _is_stream(path):
        with convert_write_errors(path), TemporaryDirectory() as directory:
            yield (temporary_path := Path(directory, path.name))
            sys.stdout.flush()
            # Reopening a descriptor that is redirected to a file would truncate it, or write at another offset.
            descriptor = _get_descriptor(path)
            stream = path.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb")
            with stream, temporary_path.open("rb") as source:
                shutil.copyfileobj(source, stream)
        return
    if path.is_dir():
        raise InputError(f"{path} is a directory, and a file is expected. Choose another output path.")
    target = path.resolve() if path.is_symlink() else path
    temporary_path = get_temporary_path(target)
    try:
        with convert_write_errors(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            yield temporary_path
            # Without fsync, a power cut after the rename can lose both the old content and the new.
            with temporary_path.open("rb") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary_path)
            temporary_path.replace(target)
    except BaseException:
        with suppress(OSError):
            temporary_path.unlink()
        raise


def write_text_atomically(path: Path, chunks: Iterable[str]) -> None:
    """Replace a text file atomically, so that a kill or a full disk leaves the old one intact."""
    with (
        replace_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.writelines(chunks)


def write_output(path: Path, text: str) -> None:
    """Write a file that the user named. A failure is an InputError, because it leaves no run incomplete."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a directory.")
    try:
        write_text_atomically(path, [text])
    except RunStoppedError as error:
        raise InputError(str(error)) from error
