"""Divides stored scenes between training and evaluation. Every reader of training scenes goes through this."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from pgt_bench.errors import DataUnavailableError
from pgt_bench.inputs import read_rows
from pgt_bench.scenes.file_scene import SCANNET_ROOM, StoredScene, get_room_name
from pgt_bench.scenes.labels import is_nameable
from pgt_bench.scenes.metadata_files import VAL_LIST, find_metadata_files, read_held_out_rooms, read_room_names
from pgt_bench.splits import assign_split

TEST_LIST = "test_scenes.txt"


@dataclass(frozen=True)
class SceneSplit:
    """A room that a list names is a test room. Where no list applies, the room's own hash decides."""

    path: Path
    test_rooms: frozenset[str]
    fallback_rooms: frozenset[str]  # evaluated in place of test rooms, where there is none or none with geometry
    reserved_rooms: frozenset[str]  # never trained on: both of the above, and every room that a list names

    def is_reserved(self, scene_name: str, scene: StoredScene | None = None) -> bool:
        return get_room_name(scene_name) in self.reserved_rooms or (
            scene is not None and scene.room in self.reserved_rooms
        )

    def format_reason(self) -> str:
        if self.fallback_rooms:
            return (
                f"{self.path.name} has no scene of the test split to show, so evaluation uses the others, and they "
                f"are never trained on. Add scenes, or name at least one test scene in a {TEST_LIST} beside them."
            )
        return (
            "The test split is never trained on. "
            f"To choose the test scenes, name them in a {TEST_LIST} beside the scenes."
        )

    def select_training_scenes(self, scenes: Sequence[StoredScene]) -> list[StoredScene]:
        if selected := [scene for scene in scenes if not self.is_reserved(scene.name, scene)]:
            return selected
        content = "no training scene" if self.fallback_rooms else "only ScanNet's val rooms or other test scenes"
        raise DataUnavailableError(f"{self.path} holds {content}. {self.format_reason()}")

    def select_test_scenes(self, scenes: Sequence[StoredScene]) -> list[StoredScene]:
        selected = [scene for scene in scenes if scene.room in self.test_rooms]
        remedy = f"To evaluate other scenes and exclude them from training, name them in a {TEST_LIST} beside them."
        if not selected:
            return list(scenes)
        if len(selected) < len(scenes):
            _log_once(f"Evaluating the test split of {self.path}: {len(selected)} of {len(scenes)} scenes. {remedy}")
        return selected


def split_scenes(scenes: Iterable[StoredScene], path: Path, data: Path | None) -> SceneSplit:
    """`scenes` are all the scenes that `path` holds. The lists are looked for beside `path` and under `data`."""
    labeled = [scene for scene in scenes if any(map(is_nameable, scene.labels))]
    named = read_room_names(file for name in (VAL_LIST, TEST_LIST) for file in find_metadata_files(path, data, name))
    listed = named | read_held_out_rooms(path, data)
    for file in () if named else find_metadata_files(path, data, "[ns]r3d*.csv"):
        listed |= _read_referit3d_test_rooms(file, file.stat().st_mtime_ns)

    def find_rooms(names: set[str]) -> set[str]:
        return {scene.room for scene in labeled if not names.isdisjoint((scene.room, get_room_name(scene.name)))}

    test_rooms = find_rooms(named) or find_rooms(listed)
    if not test_rooms:
        has_official_split = any(map(SCANNET_ROOM.fullmatch, listed))
        hashed = (scene for scene in labeled if not (has_official_split and SCANNET_ROOM.fullmatch(scene.room)))
        test_rooms = {scene.room for scene in hashed if assign_split(scene.split_key) == "test"}
    pools = [{scene.room for scene in labeled}, {scene.room for scene in labeled if scene.has_geometry}]
    fallback_rooms = frozenset(next((pool for pool in pools if pool.isdisjoint(test_rooms)), ()))
    reserved_rooms = fallback_rooms | test_rooms | listed | find_rooms(listed)
    return SceneSplit(path, frozenset(test_rooms), fallback_rooms, reserved_rooms)


@lru_cache(maxsize=8)
def _read_referit3d_test_rooms(file: Path, _modified_ns: int) -> set[str]:
    """Some copies of ReferIt3D state their split in an `is_train` column, and come without ScanNet's val list."""
    rows = (row for _, row in read_rows(file, ["scan_id"]))
    return {get_room_name(row["scan_id"].lower()) for row in rows if row.get("is_train", "").lower() in ("false", "0")}


@cache
def _log_once(message: str) -> None:
    logging.getLogger("pgt_bench").warning(message)
