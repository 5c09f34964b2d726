"""The furniture pack, and scenes made by placing its models in an empty room."""

import json
import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgt_bench.hashing import compute_digest
from pgt_bench.types.scene import NO_OBJECT, Geometry, Rgb, Scene, SceneObject, Vector

PACK_PATH = Path(__file__).parent / "assets" / "furniture.npz"
MAX_QUANTIZED_COORDINATE = 4095  # a vertex is stored as three integers from 0 to this, across its model's box


@dataclass(frozen=True)
class FurnitureModel:
    """A mesh in the pack. Its origin is the center of its footprint, at its base, and its front faces -Y."""

    name: str
    label: str  # the class, in lower case
    kind: str  # the label, or a narrower name for layouts to ask for, such as "office chair"
    size: Vector  # width (X), depth (Y), height (Z)
    colour: Rgb  # the mean; field names are keys in the pack
    test_only: bool
    surface: float | None  # height of a usable top
    top: tuple[float, float]  # width and depth of the level part of that top, centered on the origin
    clearance: float  # free height underneath that is visible from the front; 0 if none
    opening: float  # width of that free space, centered on the origin
    mesh_digest: str


@dataclass(frozen=True)
class Placement:
    id: int
    model: FurnitureModel
    position: Vector  # the center of the footprint, at the base
    yaw: float  # radians counterclockwise seen from above; at 0 the front faces -Y
    scale: float = 1.0
    paint: Rgb | None = None  # replaces the model's colors


@dataclass(frozen=True)
class Shell:
    """An empty room with no ceiling. The floor spans 0..width in X and 0..depth in Y, at Z = 0."""

    width: float
    depth: float
    height: float
    floor_colour: Rgb
    wall_colour: Rgb


@cache
def models(split: str) -> tuple[FurnitureModel, ...]:
    """Return the models that a split may use: all of them for "test", and otherwise those not held out."""
    with np.load(PACK_PATH) as pack:
        all_models = json.loads(pack["models"].tobytes(), object_hook=_parse_model)
    return tuple(model for model in all_models if split == "test" or not model.test_only)


def furnished_scene(name: str, shell: Shell, placements: Sequence[Placement]) -> Scene:
    """Return the scene of a furnished room. Its mesh is built on demand."""
    poses = [_round_values((*p.position, p.yaw, p.scale, *p.model.size, *(p.paint or ()))) for p in placements]
    rows = [(p.id, p.model.label, p.model.mesh_digest, pose) for p, pose in zip(placements, poses, strict=True)]
    spec = compute_digest(astuple(shell), rows)
    objects = tuple(map(_build_scene_object, placements))
    return Scene(name, spec, objects, partial(_build_room_geometry, shell, tuple(placements)))


def _parse_model(row: dict[str, Any]) -> FurnitureModel:
    row |= {key: tuple(row[key]) for key in ("size", "colour", "top")}
    return FurnitureModel(**row)


def _round_values(values: Sequence[float]) -> list[float]:
    return [round(float(value), 4) + 0.0 for value in values]  # adding 0.0 turns -0.0 into 0.0


def _build_scene_object(placement: Placement) -> SceneObject:
    outline = _transform_points("outline", placement)  # the few vertices that can touch the box at any yaw
    low, high = outline.min(axis=0), outline.max(axis=0)
    x, y, z, width, depth, height = _round_values([*(low + high) / 2, *(high - low)])
    facing = round((placement.yaw - math.pi / 2) % math.tau, 4)
    color = placement.paint or placement.model.colour
    return SceneObject(placement.id, placement.model.label, color, (x, y, z), (width, depth, height), facing)


def _transform_points(array_name: str, placement: Placement) -> NDArray[np.float64]:
    """Return one of the model's quantized point arrays in room coordinates."""
    model = placement.model
    points = (_get_array(model, array_name) / MAX_QUANTIZED_COORDINATE - (0.5, 0.5, 0)) * model.size
    cos, sin = math.cos(placement.yaw), math.sin(placement.yaw)
    rotation = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])  # for row vectors
    return np.asarray(points @ rotation * placement.scale + placement.position)


def _get_array(model: FurnitureModel, part: str) -> NDArray[np.integer]:
    return _load_arrays()[f"{model.name}/{part}"]


@cache
def _load_arrays() -> dict[str, NDArray[np.integer]]:
    with np.load(PACK_PATH) as pack:
        return dict(pack)


def _build_placement_geometry(placement: Placement) -> Geometry:
    model = placement.model
    vertices, colors = _transform_points("vertices", placement), _get_array(model, "colours")
    if placement.paint:  # a part that was lighter or darker than the rest stays so
        brightness = (colors.mean(axis=1, keepdims=True) / np.mean(model.colour)).clip(0.7, 1.2)
        colors = (brightness * placement.paint).clip(max=255).astype(np.uint8)
    return Geometry(
        vertices.astype(np.float32),
        colors.astype(np.uint8),
        np.full(len(vertices), placement.id, np.int32),
        _get_array(model, "faces").astype(np.int32),
    )


def build_shell_geometry(shell: Shell) -> Geometry:
    """Wind the floor and walls to face inward, so that back-face culling exposes the room to an outside camera."""
    corners = [(0, 0), (shell.width, 0), (shell.width, shell.depth), (0, shell.depth)]
    floor = [(*corner, 0) for corner in corners]
    walls = [
        [(*start, 0), (*start, shell.height), (*end, shell.height), (*end, 0)]
        for start, end in zip(corners, corners[1:] + corners[:1], strict=True)
    ]
    return Geometry(
        np.array([floor, *walls], np.float32).reshape(20, 3),
        np.array([shell.floor_colour] * 4 + [shell.wall_colour] * 16, np.uint8),
        np.full(20, NO_OBJECT, np.int32),
        np.array([(first, first + k, first + k + 1) for first in range(0, 20, 4) for k in (1, 2)], np.int32),
    )


def _build_room_geometry(shell: Shell, placements: Sequence[Placement]) -> Geometry:
    return Geometry.concatenate([build_shell_geometry(shell), *map(_build_placement_geometry, placements)])
