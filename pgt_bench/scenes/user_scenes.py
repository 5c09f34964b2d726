"""Scenes written as JSON: one scene with its mesh or point file, or the boxes of many scenes."""

import math
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, model_validator

from pgt_bench.errors import InputError
from pgt_bench.hashing import compute_digest, compute_file_digest
from pgt_bench.inputs import validate_json
from pgt_bench.inputs.fields import CASE_INSENSITIVE, Text
from pgt_bench.scenes import file_scene
from pgt_bench.scenes.file_scene import SceneContents, StoredScene
from pgt_bench.scenes.geometry_files import read_geometry, transform_geometry
from pgt_bench.scenes.labels import clean_label
from pgt_bench.scenes.limits import MAX_OBJECT_COUNT, MAX_SCENE_WIDTH, check_file_size
from pgt_bench.types.scene import NO_OBJECT, Geometry, SceneObject

_METERS_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_TO_Z_UP = {"z": ((1, 0, 0), (0, 1, 0), (0, 0, 1)), "y": ((1, 0, 0), (0, 0, -1), (0, 1, 0))}
_STRICT = ConfigDict(extra="forbid", allow_inf_nan=False)


def _validate_label(text: str) -> str:
    label = clean_label(text.rstrip(".,"))
    if not any(character.isalpha() for character in label):
        raise ValueError("a label needs a letter")
    if invalid := [character for character in label if character == ";" or not character.isprintable()]:
        raise ValueError(f"a label cannot hold {invalid[0]!r}")  # ";" separates the parts of a question
    return label


_Length = Annotated[float, Field(ge=0)]
_Channel = Annotated[int, Field(ge=0, le=255)]


class _ObjectEntry(BaseModel):
    model_config = _STRICT

    id: int = Field(ge=0, lt=2**31)
    label: Annotated[Text, AfterValidator(_validate_label)]
    center: tuple[float, float, float] | None = Field(None, validation_alias=AliasChoices("center", "centre"))
    size: tuple[_Length, _Length, _Length] | None = None
    facing: float | None = None  # degrees
    rgb: tuple[_Channel, _Channel, _Channel] = (128, 128, 128)

    @model_validator(mode="after")
    def _check_box_complete(self) -> Self:
        if (self.center is None) != (self.size is None):
            raise ValueError("a box needs both 'center' and 'size'")
        return self


def _check_unique_ids(objects: list[_ObjectEntry]) -> list[_ObjectEntry]:
    for object_id, count in Counter(entry.id for entry in objects).items():
        if count > 1:
            raise ValueError(f"{count} objects have the id {object_id}")
    return objects


_ObjectEntries = Annotated[
    list[_ObjectEntry], Field(min_length=1, max_length=MAX_OBJECT_COUNT), AfterValidator(_check_unique_ids)
]


class _SceneFile(BaseModel):
    model_config = _STRICT

    objects: _ObjectEntries
    geometry: str | None = Field(None, min_length=1)
    up: Annotated[Literal["z", "y"], CASE_INSENSITIVE] = "z"
    unit: Annotated[Literal["m", "cm", "mm"], CASE_INSENSITIVE] = "m"
    room: Text | None = None


def is_scene_file(content: Any) -> bool:
    return isinstance(content, dict) and ("objects" in content or "geometry" in content)


def is_box_list_file(content: Any) -> bool:
    first = next(iter(content.values()), None) if isinstance(content, dict) else None
    return isinstance(first, list) and bool(first) and isinstance(first[0], dict) and "size" in first[0]


def get_geometry_path(path: Path, content: Any) -> Path | None:
    """Return the mesh or point file that a scene's JSON names."""
    name = validate_json(_SceneFile, content, path).geometry
    return None if name is None else path.parent / Path(name.replace("\\", "/")).expanduser()


def parse_scene_file(path: Path, content: Any, name: str) -> StoredScene:
    scene, mesh = validate_json(_SceneFile, content, path), get_geometry_path(path, content)
    if mesh and not mesh.is_file():
        raise InputError(f"{path}: 'geometry' names {mesh}, and there is no such file.")
    if mesh:
        check_file_size(mesh)
    labels, ids = frozenset(entry.label for entry in scene.objects), frozenset(entry.id for entry in scene.objects)
    read = partial(_read_scene, path, scene, mesh)
    room, content_file = (scene.room, None) if scene.room else (file_scene.get_room_name(name), mesh or path)
    return StoredScene(name, room, labels, read, mesh is not None, ids=ids, content_file=content_file)


def parse_box_lists(path: Path, content: Any) -> list[StoredScene]:
    lists = validate_json(dict[str, _ObjectEntries], content, path)
    boxes = {name: _build_boxes(entries, np.eye(4), f"{path}, {name}") for name, entries in lists.items()}
    return [file_scene.build_box_scene(name, objects) for name, objects in boxes.items()]


def _read_scene(path: Path, scene: _SceneFile, mesh: Path | None) -> SceneContents:
    matrix = np.eye(4)
    matrix[:3, :3] = np.array(_TO_Z_UP[scene.up]) * _METERS_PER_UNIT[scene.unit]
    if mesh is None:
        return file_scene.build_box_contents(_build_boxes(scene.objects, matrix, str(path)))
    geometry = read_geometry(mesh)
    matrix[2, 3] = -file_scene.estimate_floor_height(transform_geometry(geometry, matrix))
    geometry = transform_geometry(geometry, matrix)
    if (width := np.ptp(geometry.vertices, axis=0).max()) > MAX_SCENE_WIDTH:
        raise InputError(f'{path}: {mesh.name} is {width:.0f} metres across. Set \'unit\' to "cm" or "mm".')
    geometry, objects = _assign_objects(geometry, scene.objects, matrix, str(path))
    spec = compute_digest(compute_file_digest(mesh), scene.model_dump(exclude={"geometry", "room"}))
    return SceneContents(spec, objects, geometry)


def _assign_objects(
    geometry: Geometry, entries: _ObjectEntries, matrix: NDArray[np.float64], location: str
) -> tuple[Geometry, tuple[SceneObject, ...]]:
    """Use the geometry's instances if it has any, and otherwise assign instances by box."""
    boxes: tuple[SceneObject, ...] = ()
    if (geometry.instances == NO_OBJECT).all():
        boxes = _build_boxes(entries, matrix, location)
        geometry = file_scene.assign_instances_by_box(geometry, boxes)
    instances = file_scene.remap_instances(geometry.instances, {entry.id: entry.id for entry in entries})
    geometry = replace(geometry, instances=instances)
    labels = {entry.id: entry.label for entry in entries}
    measured = {scene_object.id: scene_object for scene_object in file_scene.measure_objects(geometry, labels)}
    for entry in entries:
        if entry.id not in measured:
            cause = "nothing lies in its box; boxes use the geometry's own axes" if boxes else "no vertex has this id"
            raise InputError(f"{location}: object {entry.id} ({entry.label}) is not in the geometry: {cause}.")
    if boxes:
        return geometry, tuple(replace(box, color=measured[box.id].color) for box in boxes)
    return geometry, tuple(replace(measured[entry.id], facing=_convert_to_radians(entry.facing)) for entry in entries)


def _build_boxes(entries: _ObjectEntries, matrix: NDArray[np.float64], location: str) -> tuple[SceneObject, ...]:
    for entry in entries:
        if entry.center is None:
            raise InputError(f"{location}: object {entry.id} needs 'center' and 'size': no geometry has instances.")
    centers = np.array([entry.center for entry in entries]) @ matrix[:3, :3].T + matrix[:3, 3]
    sizes = np.array([entry.size for entry in entries]) @ np.abs(matrix[:3, :3]).T
    return tuple(
        SceneObject(entry.id, entry.label, entry.rgb, tuple(center), tuple(size), _convert_to_radians(entry.facing))
        for entry, center, size in zip(entries, centers.round(4).tolist(), sizes.round(4).tolist(), strict=True)
    )


def _convert_to_radians(degrees: float | None) -> float | None:
    return None if degrees is None else round(math.radians(degrees % 360), 4)
