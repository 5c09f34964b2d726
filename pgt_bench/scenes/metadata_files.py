"""Finds the lists and annotation files that accompany stored scenes."""

import re
from collections.abc import Iterable
from pathlib import Path

from pgt_bench.inputs import read_text
from pgt_bench.scenes.file_scene import get_room_name

VAL_LIST = "scannetv2_val.txt"
_TEST_FILES = (
    *(VAL_LIST, "ScanRefer_filtered_val*.json", "multi3drefer_val*.json", "*_template_1.json"),
    *(f"{name}_{split}*.json" for name in ("ScanQA_v1.0", "v1_balanced_questions") for split in ("val", "test")),
)


def read_held_out_rooms(path: Path, data: Path | None) -> set[str]:
    """Return the rooms named in ScanNet's val list, or in any available val or test file of a benchmark."""
    return read_room_names(file for name in _TEST_FILES for file in find_metadata_files(path, data, name))


def read_room_names(files: Iterable[Path]) -> set[str]:
    """A .txt list may name any scene. In other files, only ScanNet's name pattern is recognized."""
    return {get_room_name(name) for file in files for name in _read_names(file)}


def _read_names(file: Path) -> list[str]:
    text = read_text(file)
    if file.suffix != ".txt":
        return re.findall(r"scene\d{4}", text)
    return [*text.split(), *filter(None, map(str.strip, text.splitlines()))]  # a whole line may hold spaces


def find_metadata_files(path: Path, data: Path | None, pattern: str) -> list[Path]:
    """Return the files matching `pattern` under `data` or beside `path`, keeping the first of each name."""
    directory = path.resolve() if path.is_dir() else path.resolve().parent
    download_roots = [parent.parent for parent in (directory, directory.parent) if parent.name == "scans"]
    search_paths = [(data, depth) for depth in range(3) if data] + [
        (root, depth) for root in (directory, *download_roots) for depth in range(2)
    ]
    files_by_name: dict[str, Path] = {}
    for root, depth in search_paths:
        for file in sorted(root.glob("*/" * depth + pattern)):
            files_by_name.setdefault(file.name, file)
    return [files_by_name[name] for name in sorted(files_by_name)]
