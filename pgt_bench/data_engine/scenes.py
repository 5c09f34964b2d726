"""Finds the scene that an annotation row is about, with the IDs that the row uses."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from pgt_bench.data_engine.annotations import Annotation
from pgt_bench.errors import InputError
from pgt_bench.scenes.built_in import find_built_in_room, get_room_split
from pgt_bench.scenes.file_scene import StoredScene
from pgt_bench.scenes.id_tokens import format_id
from pgt_bench.scenes.sources import find_scannet_ground_truth, find_scenes
from pgt_bench.scenes.splits import SceneSplit, split_scenes
from pgt_bench.scenes.views import scene_views
from pgt_bench.types import Picture
from pgt_bench.types.scene import Scene

_find_built_in_room = lru_cache(maxsize=256)(find_built_in_room)


@dataclass(frozen=True)
class TrainingScenes:
    """The built-in rooms, and the scenes at `scenes` or else the ScanNet scans under `data`."""

    scenes: Path | None = None
    data: Path | None = None

    def __getstate__(self) -> dict[str, Path | None]:
        """Omit the cached scenes, which each worker process finds again."""
        return {"scenes": self.scenes, "data": self.data}

    @cached_property
    def stored(self) -> dict[str, StoredScene]:
        if self.scenes:
            return {scene.name: scene for scene in find_scenes(self.scenes)}
        return {scene.name: scene for scene in find_scannet_ground_truth(self.data, self.data)} if self.data else {}

    @cached_property
    def _split(self) -> SceneSplit | None:
        path = self.scenes or self.data
        if path is None:
            return None
        # A detector's boxes take the split of the ground-truth scenes, which the probes evaluate.
        has_detections = any(scene.detected for scene in self.stored.values())
        truth = find_scannet_ground_truth(path, self.data) if has_detections else ()
        return split_scenes(truth or self.stored.values(), path, self.data)

    def reject_test_scene(self, name: str, location: str) -> None:
        """This generates no room, so it is fast enough for every row of a file."""
        if (get_room_split(name) or "train") != "train":
            raise InputError(f"{location}: {name} is kept for testing, and is never trained on.")
        if self._split and self._split.is_reserved(name, self.stored.get(name)):
            raise InputError(f"{location}: {name} is kept for testing. {self._split.format_reason()}")

    def check_row(self, row: Annotation, location: str) -> None:
        self.reject_test_scene(row.scene_id, location)
        if row.scene_id not in self._ids:
            objects = self._load_scene(row.scene_id, location).objects
            self._ids[row.scene_id] = tuple(scene_object.id for scene_object in objects)
        stored = None if get_room_split(row.scene_id) else self.stored.get(row.scene_id)
        if row.ids and row.detected != bool(stored and stored.detected):
            expected = "a detector's proposals" if row.detected else "labeled objects"
            raise InputError(f"{location}: its IDs refer to {expected}, so --scenes must be the path of those.")
        if unknown := set(row.ids).difference(self._ids[row.scene_id]):
            raise InputError(f"{location}: {row.scene_id} has no object {format_id(min(unknown))}.")

    def get_checked_keys(self) -> set[str]:
        """Return the room and the split key of each stored scene that `check_row` has accepted a row about."""
        scenes = (self.stored[name] for name in self._ids if name in self.stored)
        return {key for scene in scenes for key in (scene.room, scene.split_key)}

    def load_row_scene(self, row: Annotation, location: str) -> Scene:
        self.check_row(row, location)
        return self._load_scene(row.scene_id, location)

    @cached_property
    def _ids(self) -> dict[str, tuple[int, ...]]:
        """Object IDs by scene name, so that validating a file generates each room once."""
        return {}

    def _load_scene(self, name: str, location: str) -> Scene:
        if room := _find_built_in_room(name):
            return room
        if name not in self.stored:
            raise InputError(f"{location}: the scene {name} was not found. Give its files with --scenes.")
        return self.stored[name].load()


def attach_views(scene: Scene, rows: Iterable[Annotation]) -> tuple[tuple[Picture, ...], list[Annotation]]:
    """Return the scene's views, and the rows that name only objects that are marked in them."""
    if not scene.geometry:
        raise InputError(f"{scene.name} has boxes but no mesh or points to show. It suits a model that takes objects.")
    views = scene_views(scene)
    return views.pictures, [row for row in rows if views.marked.issuperset(row.ids)]
