"""Reads meshes and point clouds. Instance IDs are the file's own, or NO_OBJECT if it has none."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgt_bench.errors import InputError
from pgt_bench.scenes.limits import check_element_count, check_file_size
from pgt_bench.types.scene import NO_OBJECT, Geometry

TABLE_SUFFIXES = (".npy", ".bin")
MESH_SUFFIXES = (".ply", ".obj", ".glb", ".gltf", ".off", ".stl")
UNLABELED_COLUMN_COUNT, LABELED_COLUMN_COUNT = 6, 8  # x, y, z, red, green, blue; then class and instance
_GRAY_LEVEL = 170


def read_geometry(path: Path) -> Geometry:
    if path.suffix.lower() in TABLE_SUFFIXES:
        return _read_point_cloud(path)
    if path.suffix.lower() not in MESH_SUFFIXES:
        raise InputError(f"{path}: a mesh or point file must end in {', '.join(MESH_SUFFIXES + TABLE_SUFFIXES)}.")
    check_file_size(path)
    import trimesh

    try:
        loaded = trimesh.load(path, process=False)  # processing merges vertices, which segment lists index
        is_graph = isinstance(loaded, trimesh.Scene)
        # A small file can instance one mesh many times, so count the elements before expanding the scene graph.
        meshes = (
            [loaded.geometry[loaded.graph[node][1]] for node in loaded.graph.nodes_geometry] if is_graph else [loaded]
        )
        for element_name in ("vertices", "faces"):
            check_element_count(path, sum(len(getattr(part, element_name, ())) for part in meshes), element_name)
        parts = [_convert_trimesh(part) for part in (loaded.dump() if is_graph else meshes)]
    except InputError:
        raise
    except Exception as error:  # trimesh's readers raise every kind of error for a damaged file
        raise InputError(f"Cannot read {path} as a mesh or point cloud: {error}") from error
    if not (parts := [part for part in parts if len(part.vertices)]):
        raise InputError(f"{path} contains no vertices.")
    geometry = Geometry.concatenate(parts)
    if not np.isfinite(geometry.vertices).all():
        raise InputError(f"{path} has a vertex that is not a finite number.")
    # The renderer's kernels do not check face indices.
    if geometry.faces is not None and not 0 <= geometry.faces.min() <= geometry.faces.max() < len(geometry.vertices):
        raise InputError(f"{path} has a face whose vertices are not in the file.")
    return geometry


def read_point_table(path: Path) -> NDArray[Any]:
    """Memory-map the rows of a .npy array or of a raw float32 .bin file."""
    try:
        if path.suffix.lower() == ".bin":
            return np.memmap(path, "<f4", "r").reshape(-1, UNLABELED_COLUMN_COUNT)
        return np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a table of points: {error}") from error


def is_point_table(table: NDArray[Any]) -> bool:
    column_counts = (UNLABELED_COLUMN_COUNT, LABELED_COLUMN_COUNT)
    return table.ndim == 2 and table.shape[1] in column_counts and table.dtype.kind in "fiu"


def check_point_count(table: NDArray[Any], path: Path) -> None:
    check_file_size(path)
    check_element_count(path, len(table) if table.ndim else 0, "points")


def _read_point_cloud(path: Path) -> Geometry:
    table = read_point_table(path)
    check_point_count(table, path)
    if not is_point_table(table) or not len(table) or not np.isfinite(table).all():
        raise InputError(
            f"{path}: a point cloud is a row of finite numbers for each point: x, y, z, red, green, blue and, "
            f"if it is labelled, class and instance. This array has the shape {table.shape}."
        )
    colors = (table[:, 3:6] * (255 if table[:, 3:6].max() <= 1 else 1)).round().clip(0, 255)
    instances = table[:, -1] if table.shape[1] == LABELED_COLUMN_COUNT else np.full(len(table), NO_OBJECT)
    return Geometry(np.array(table[:, :3], np.float32), np.array(colors, np.uint8), np.array(instances, np.int32))


def transform_geometry(geometry: Geometry, matrix: NDArray[np.float64]) -> Geometry:
    """Apply a 4 x 4 rigid or scaling transform."""
    return replace(geometry, vertices=(geometry.vertices @ matrix[:3, :3].T + matrix[:3, 3]).astype(np.float32))


def _convert_trimesh(part: Any) -> Geometry:
    vertex_count = len(part.vertices)
    visual = part.visual.to_color() if part.visual.kind == "texture" else part.visual
    colors = np.asarray(visual.vertex_colors)[..., :3] if visual.kind and vertex_count else np.empty(0)
    properties = part.metadata.get("_ply_raw", {}).get("vertex", {})
    has_instances = "instance" in properties.get("properties", ())
    instances = properties["data"]["instance"] if has_instances else [NO_OBJECT] * vertex_count
    return Geometry(
        np.array(part.vertices, np.float32),
        np.array(np.broadcast_to(colors if colors.size else _GRAY_LEVEL, (vertex_count, 3)), np.uint8),
        np.array(instances, np.int32).reshape(vertex_count),
        np.array(part.faces, np.int32) if len(getattr(part, "faces", ())) else None,
    )
