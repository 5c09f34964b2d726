"""Finds the scenes that `--scenes` points to, and the ScanNet files that go with them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from pgt_bench.errors import DataUnavailableError, InputError
from pgt_bench.inputs import read_json
from pgt_bench.scenes import box_files, scannet, user_scenes
from pgt_bench.scenes.file_scene import StoredScene, attach_geometry
from pgt_bench.scenes.geometry_files import TABLE_SUFFIXES, is_point_table, read_point_table
from pgt_bench.scenes.labels import is_nameable
from pgt_bench.scenes.metadata_files import find_metadata_files
from pgt_bench.scenes.splits import split_scenes
from pgt_bench.types import Split

_FORMATS = "a scene JSON file, a point cloud (.npy, .bin), a ScanNet scan, a file of boxes (.json, .pt), or a directory"
_BUILT_IN_HINT = "Without --scenes, the probes use the built-in rooms."
GROUND_TRUTH_PATTERNS = ("scans", "scannet_*_objects.json", *box_files.GROUND_TRUTH_FILE_NAMES)


def find_scenes(path: Path) -> tuple[StoredScene, ...]:
    """Return the distinct scenes in a file or under a directory, sorted by name. Unrelated files are skipped.

    Detections are read only if `path` is their file, so that they never mix with ground truth.
    """
    if not path.exists():
        raise InputError(f"There is no {path}. --scenes takes {_FORMATS}. {scannet.DOWNLOAD_HINT} {_BUILT_IN_HINT}")
    files = tuple(_walk_scene_files(path) if path.is_dir() else _list_split_files(path))
    return _open_scenes(path, files, tuple(file.stat().st_mtime_ns for file in files))


def find_scannet_ground_truth(path: Path, data: Path | None) -> tuple[StoredScene, ...]:
    """Return ScanNet's scans and ground-truth boxes from files with standard names under `data` or beside `path`."""
    files = (file for pattern in GROUND_TRUTH_PATTERNS for file in find_metadata_files(path, data, pattern))
    return _merge_sources(tuple(map(find_scenes, files)))


def find_labeled_scenes(path: Path, split: Split, data: Path | None, with_geometry: bool = True) -> list[StoredScene]:
    """Return the scenes of `split` that have usable labels. The validation split is the test split."""
    scenes = find_scenes(path)
    if any(scene.detected for scene in scenes):
        raise DataUnavailableError(f"{path} holds a detector's boxes. Questions can be made only from true labels.")
    labeled = [scene for scene in scenes if any(map(is_nameable, scene.labels))]
    usable = [scene for scene in labeled if scene.has_geometry or not with_geometry]
    if not usable:
        problem = "boxes but no mesh or points to show" if labeled else "no labelled object" if scenes else "no scene"
        raise DataUnavailableError(f"{path} holds {problem}. {scannet.DOWNLOAD_HINT} {_BUILT_IN_HINT}")
    scene_split = split_scenes(scenes, path, data)
    return scene_split.select_training_scenes(usable) if split == "train" else scene_split.select_test_scenes(usable)


def _list_split_files(file: Path) -> list[Path]:
    """Robin3D stores train and val scans in two files. Either path selects both, so that it works for every task."""
    stem = re.fullmatch(r"(.*)_(?:train|val)_attributes\.pt", file.name)
    files = [file.with_name(f"{stem[1]}_{split}_attributes.pt") for split in ("train", "val")] if stem else [file]
    return list(filter(Path.exists, files))


def _walk_scene_files(directory: Path) -> Iterator[Path]:
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        files = [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
        scans = [file for file in files if scannet.get_scan_prefix(file)]
        # A scan's own directory may hold thousands of extracted frames.
        is_scan = any(file.name.startswith(Path(parent).name) for file in scans)
        subdirectories[:] = [] if is_scan else sorted(name for name in subdirectories if not name.startswith("."))
        others = (file for file in files if file.suffix.lower() in (".json", *TABLE_SUFFIXES) and file not in scans)
        yield from filter(Path.is_file, [*scans, *(file for file in others if "_vh_clean" not in file.name)])
        yield from (file for file in files if file.name in box_files.GROUND_TRUTH_FILE_NAMES)


@lru_cache(maxsize=8)
def _open_scenes(path: Path, files: tuple[Path, ...], _modified_times: tuple[int, ...]) -> tuple[StoredScene, ...]:
    """If files describe the same scene, the precedence is: scan, JSON scene, point cloud, box list."""
    other_files = [file for file in files if not scannet.get_scan_prefix(file)]
    is_supported = path.suffix.lower() in (".json", box_files.ATTRIBUTE_SUFFIX, *TABLE_SUFFIXES)
    if other_files and not path.is_dir() and not is_supported:
        raise InputError(f"{path}: --scenes takes {_FORMATS}. For a mesh, write a scene JSON file that names it.")
    scenes, meshes, box_lists = _open_scans(files), set(), []
    for file in (file for file in other_files if file.suffix.lower() == ".json"):
        content = read_json(file)
        if box_files.is_detection_file(content) and not user_scenes.is_scene_file(content):
            box_lists += box_files.parse_detection_scenes(file, content) if file == path else []
        elif user_scenes.is_box_list_file(content) and not user_scenes.is_scene_file(content):
            box_lists += user_scenes.parse_box_lists(file, content)
        elif user_scenes.is_scene_file(content) or file == path:
            name = file.stem if file == path else file.relative_to(path).with_suffix("").as_posix()
            scenes.append(user_scenes.parse_scene_file(file, content, name))
            meshes.add(user_scenes.get_geometry_path(file, content))
    clouds = (file for file in other_files if file.suffix.lower() in TABLE_SUFFIXES and file not in meshes)
    scenes += [scannet.open_point_cloud(file) for file in clouds if file == path or _is_point_cloud_file(file)]
    for file in (file for file in other_files if file.suffix.lower() == box_files.ATTRIBUTE_SUFFIX):
        box_lists += box_files.read_attribute_scenes(file)
    return _deduplicate_scenes([*scenes, *box_lists])


@lru_cache(maxsize=2)
def _merge_sources(sources: tuple[tuple[StoredScene, ...], ...]) -> tuple[StoredScene, ...]:
    return _deduplicate_scenes(scene for source in sources for scene in source)


def _deduplicate_scenes(scenes: Iterable[StoredScene]) -> tuple[StoredScene, ...]:
    by_name: dict[str, StoredScene] = {}
    for scene in scenes:
        first = by_name.setdefault(scene.name, scene)
        if not first.labels and scene.labels:
            by_name[scene.name] = scene if scene.has_geometry else attach_geometry(scene, first)
    return tuple(by_name[name] for name in sorted(by_name))


def _open_scans(files: Sequence[Path]) -> list[StoredScene]:
    prefixes = list(dict.fromkeys(filter(None, map(scannet.get_scan_prefix, files))))
    if missing := [file for prefix in prefixes for file in scannet.find_missing_files(prefix)]:
        suffix = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        raise DataUnavailableError(f"Scan files are missing: {missing[0]}{suffix}. {scannet.DOWNLOAD_HINT}")
    return [scannet.open_scan(prefix) for prefix in prefixes]


def _is_point_cloud_file(file: Path) -> bool:
    try:
        return is_point_table(read_point_table(file))
    except InputError:
        return False
