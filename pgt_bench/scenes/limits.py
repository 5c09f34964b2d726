"""Size limits for scenes. A ScanNet scan has up to 132 objects, and its mesh is a few megabytes."""

from pathlib import Path

from pgt_bench.errors import InputError
from pgt_bench.inputs.text import MAX_BINARY_BYTES, check_size

MAX_OBJECT_COUNT = 1000
MAX_ELEMENT_COUNT = 20_000_000  # vertices, points or faces
MAX_SCENE_WIDTH = 100  # meters; a wider scene has the wrong unit


def check_file_size(path: Path) -> None:
    check_size(path, MAX_BINARY_BYTES, " Simplify the scene, or split it into rooms.")


def check_element_count(path: Path, count: int, noun: str) -> None:
    if count > MAX_ELEMENT_COUNT:
        raise InputError(f"{path} has {count:,} {noun}; a scene may have {MAX_ELEMENT_COUNT:,}. Simplify it.")


def check_object_count(location: Path | str, count: int) -> None:
    if count > MAX_OBJECT_COUNT:
        raise InputError(f"{location} has {count:,} objects, and a scene may have {MAX_OBJECT_COUNT:,}.")
