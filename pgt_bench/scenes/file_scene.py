"""A scene stored in files. Labels are read eagerly; boxes and geometry are read on demand."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from pgt_bench.errors import InputError
from pgt_bench.hashing import compute_digest, compute_file_digest, create_rng
from pgt_bench.scenes.iou import compute_box_bounds
from pgt_bench.types.scene import NO_OBJECT, Geometry, Scene, SceneObject

SCANNET_ROOM = re.compile(r"scene\d{4}")
_BOX_MARGIN = 0.01  # meters; boxes are often rounded
_FLOOR_THICKNESS = 0.02
_MIN_ALIGNED_FRACTION = 0.75  # of the boxes must contain a vertex, or the coordinate frames differ


class SceneContents(NamedTuple):
    spec: str
    objects: tuple[SceneObject, ...]
    geometry: Geometry | None


@dataclass(frozen=True, eq=False)
class StoredScene:
    name: str
    room: str  # rescans of one room share it
    labels: frozenset[str]
    read: Callable[[], SceneContents]
    has_geometry: bool = True
    classes: frozenset[str] | None = None  # the annotated classes; None if all classes are annotated
    duplicate_ids: Mapping[int, int] = field(default_factory=dict)  # duplicate ID -> first ID
    detected: bool = False  # the objects are detections, so their labels are not ground truth
    ids: frozenset[int] = frozenset()  # of the objects that its files list
    content_file: Path | None = None  # its bytes identify the room; None where the name `room` does

    @cached_property
    def split_key(self) -> str:
        """The key that decides the split. Renaming a file, or passing it alone to --scenes, must not change it."""
        is_scannet_room = SCANNET_ROOM.fullmatch(self.room)
        return compute_file_digest(self.content_file) if self.content_file and not is_scannet_room else self.room

    def load(self) -> Scene:
        """Return the scene with the IDs from its files. It retains no geometry in memory."""
        return self._scene

    @cached_property
    def _scene(self) -> Scene:
        """Cached, because measuring the boxes reads the mesh, and training revisits a scene many times."""
        spec, objects, geometry = _read_contents(self)
        if geometry is None:
            return Scene(self.name, spec, objects)
        color_digest = xxh3_64_hexdigest(geometry.colors.tobytes())
        return Scene(self.name, spec, objects, partial(_read_geometry, self), color_digest)


def get_room_name(scan: str) -> str:
    """scene0451_00 and scene0451_01 are two scans of one room."""
    return match[1] if (match := re.fullmatch(r"(scene\d{4})_\d\d", scan)) else scan


def build_box_scene(name: str, boxes: Sequence[SceneObject], detected: bool = False) -> StoredScene:
    """Return a scene without geometry. Duplicate detections are retained, since feature files have a row for each."""
    keys = ((box.id, (box.label, box.center, box.size)) for box in boxes)
    duplicate_ids = {} if detected else find_duplicate_ids(keys)
    read = partial(build_box_contents, tuple(box for box in boxes if box.id not in duplicate_ids))
    labels, ids = frozenset(box.label for box in boxes), frozenset(box.id for box in boxes)
    room = get_room_name(name)
    return StoredScene(name, room, labels, read, False, duplicate_ids=duplicate_ids, detected=detected, ids=ids)


def build_box_contents(objects: tuple[SceneObject, ...]) -> SceneContents:
    return SceneContents(compute_digest([astuple(scene_object) for scene_object in objects]), objects, None)


def attach_geometry(boxes: StoredScene, geometry_scene: StoredScene) -> StoredScene:
    """Return the scene `boxes`, with each object given the faces or points of `geometry_scene` inside its box."""
    return replace(boxes, read=partial(_read_with_geometry, boxes, geometry_scene), has_geometry=True)


def _read_with_geometry(boxes: StoredScene, geometry_scene: StoredScene) -> SceneContents:
    box_contents, geometry = boxes.read(), _read_geometry(geometry_scene)
    nonempty_boxes = [box for box in box_contents.objects if any(box.size)]  # an empty proposal is six zeros
    occupied_count = sum(
        bool(((geometry.vertices >= low - _BOX_MARGIN) & (geometry.vertices <= high + _BOX_MARGIN)).all(axis=1).any())
        for low, high in zip(*compute_box_bounds(nonempty_boxes), strict=True)
    )
    if occupied_count < _MIN_ALIGNED_FRACTION * len(nonempty_boxes):
        raise InputError(
            f"The boxes of {boxes.name} do not line up with its mesh or points: "
            f"{occupied_count} of {len(nonempty_boxes)} hold any. "
            f"Boxes are in the aligned frame, so the scan needs the axisAlignment of its {boxes.name}.txt."
        )
    spec = compute_digest(box_contents.spec, _read_contents(geometry_scene).spec)
    return SceneContents(spec, box_contents.objects, assign_instances_by_box(geometry, box_contents.objects))


@lru_cache(maxsize=2)
def _read_contents(stored: StoredScene) -> SceneContents:
    return stored.read()


def _read_geometry(stored: StoredScene) -> Geometry:
    geometry = _read_contents(stored).geometry
    if geometry is None:
        raise ValueError(f"{stored.name} was found with geometry and read without")
    return geometry


def find_duplicate_ids(keys: Iterable[tuple[int, Hashable]]) -> dict[int, int]:
    """Map each ID whose key occurred earlier to the first ID with that key."""
    first_ids: dict[Hashable, int] = {}
    return {object_id: first_ids[key] for object_id, key in keys if first_ids.setdefault(key, object_id) != object_id}


def measure_objects(geometry: Geometry, labels: Mapping[int, str]) -> tuple[SceneObject, ...]:
    """Return the box and mean color of each labeled instance that has any vertex."""
    objects = []
    for object_id, label in labels.items():
        if (vertex_indices := np.flatnonzero(geometry.instances == object_id)).size:
            points = geometry.vertices[vertex_indices].astype(np.float64)
            low, high = points.min(axis=0), points.max(axis=0)
            x, y, z, width, depth, height = np.round([*(low + high) / 2, *(high - low)], 4).tolist()
            red, green, blue = geometry.colors[vertex_indices].mean(axis=0).round().astype(int).tolist()
            objects.append(SceneObject(object_id, label, (red, green, blue), (x, y, z), (width, depth, height)))
    return tuple(objects)


def estimate_floor_height(geometry: Geometry) -> float:
    """Use a low percentile, because scans have outliers under the floor."""
    return float(np.percentile(geometry.vertices[:, 2], 0.5, method="lower"))


def assign_instances_by_box(geometry: Geometry, objects: Iterable[SceneObject]) -> Geometry:
    """Assign each face or point to the smallest box that contains it. The floor is assigned to none."""
    faces = np.arange(len(geometry.vertices))[:, None] if geometry.faces is None else geometry.faces
    low, high = geometry.vertices[faces].min(axis=1), geometry.vertices[faces].max(axis=1)  # (F, 3)
    is_above_floor = high[:, 2] > estimate_floor_height(geometry) + _FLOOR_THICKNESS
    instances = np.full(len(geometry.vertices), NO_OBJECT, np.int32)
    for box in sorted(objects, key=lambda box: -np.prod(box.size)):
        half_extent = np.array(box.size) / 2 + _BOX_MARGIN
        inside = ((low >= box.center - half_extent) & (high <= box.center + half_extent)).all(axis=1)
        instances[faces[inside & (is_above_floor | (box.size[2] <= 2 * _FLOOR_THICKNESS))]] = box.id
    return replace(geometry, instances=instances)


def remap_instances(instances: NDArray[np.int32], new_ids: Mapping[int, int]) -> NDArray[np.int32]:
    """Instances missing from `new_ids` become NO_OBJECT."""
    old_ids, inverse = np.unique(instances, return_inverse=True)
    return np.array([new_ids.get(value, NO_OBJECT) for value in old_ids.tolist()], np.int32)[inverse]


def shuffle_object_ids(scene: Scene, seed: int) -> tuple[Scene, dict[int, int]]:
    """Return the scene with permuted IDs from 0, and the ID mapping. Annotators number large objects first."""
    order = create_rng("ids", scene.name, seed).sample(range(len(scene.objects)), len(scene.objects))
    new_ids = {scene_object.id: new_id for scene_object, new_id in zip(scene.objects, order, strict=True)}
    remapped = (replace(scene_object, id=new_ids[scene_object.id]) for scene_object in scene.objects)
    objects = sorted(remapped, key=lambda scene_object: scene_object.id)
    geometry = scene.geometry and partial(_read_remapped_geometry, scene.geometry, new_ids)
    return Scene(scene.name, compute_digest(scene.spec, order), tuple(objects), geometry, scene.color_digest), new_ids


def _read_remapped_geometry(read: Callable[[], Geometry], new_ids: Mapping[int, int]) -> Geometry:
    geometry = read()
    return replace(geometry, instances=remap_instances(geometry.instances, new_ids))
