"""ScanNet v2: scans in the official layout, point clouds made from them, and the label table."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pgt_bench.errors import InputError
from pgt_bench.hashing import compute_digest, compute_file_digest
from pgt_bench.inputs import read_json, read_rows, read_text, validate_json
from pgt_bench.inputs.fields import Text
from pgt_bench.scenes import file_scene, geometry_files
from pgt_bench.scenes.file_scene import SceneContents, StoredScene, get_room_name
from pgt_bench.scenes.labels import clean_label, get_canonical_class
from pgt_bench.scenes.limits import check_file_size, check_object_count
from pgt_bench.types.scene import NO_OBJECT, Geometry

MESH_SUFFIX, AGGREGATION_SUFFIX = "_vh_clean_2.ply", ".aggregation.json"
SEGMENTS_SUFFIX = "_vh_clean_2.0.010000.segs.json"
DOWNLOAD_HINT = (
    "ScanNet is released under its own terms: request access as https://github.com/ScanNet/ScanNet describes, download "
    f"the file types {MESH_SUFFIX}, {SEGMENTS_SUFFIX}, {AGGREGATION_SUFFIX} and .txt, and pass the path to --scenes."
)
# The classes that every labelling of ScanNet covers, in the order of its 20-class benchmark.
COARSE_CLASSES = (
    *("cabinet", "bed", "chair", "sofa", "table", "door", "window", "bookshelf", "picture", "counter", "desk"),
    *("curtain", "refrigerator", "shower curtain", "toilet", "sink", "bathtub"),
)
_CLOUD_CLASSES = ("object", "wall", "floor", *COARSE_CLASSES, "furniture")  # by class index
_Index = Annotated[int, Field(ge=0, lt=2**31)]


@dataclass(frozen=True)
class _SegmentGroup:
    objectId: _Index
    label: Text
    segments: list[_Index]


@dataclass(frozen=True)
class _Aggregation:
    segGroups: list[_SegmentGroup]


@dataclass(frozen=True)
class _Segments:
    segIndices: list[Annotated[int, Field(ge=-1, lt=2**31)]]


def get_scan_prefix(path: Path) -> Path | None:
    """Return DIRECTORY/scene0451_01 for that scan's mesh or aggregation. `_vh_clean` files belong to another mesh."""
    for suffix in (MESH_SUFFIX, AGGREGATION_SUFFIX):
        if path.name.endswith(suffix) and "_vh_clean" not in (name := path.name.removesuffix(suffix)):
            return path.with_name(name)
    return None


def find_missing_files(prefix: Path) -> list[Path]:
    """A scan with no aggregation is unlabeled, as ScanNet's test scans are, and needs only its mesh."""
    is_labeled = _append_suffix(prefix, AGGREGATION_SUFFIX).is_file()
    suffixes = (MESH_SUFFIX, SEGMENTS_SUFFIX) if is_labeled else (MESH_SUFFIX,)
    return [_append_suffix(prefix, suffix) for suffix in suffixes if not _append_suffix(prefix, suffix).is_file()]


def open_scan(prefix: Path) -> StoredScene:
    path = _append_suffix(prefix, AGGREGATION_SUFFIX)
    check_file_size(_append_suffix(prefix, MESH_SUFFIX))
    groups = validate_json(_Aggregation, read_json(path), path).segGroups if path.is_file() else []
    check_object_count(path, len(groups))
    ids, alignment = frozenset(group.objectId for group in groups), read_alignment(_append_suffix(prefix, ".txt"))
    duplicate_ids = file_scene.find_duplicate_ids((group.objectId, frozenset(group.segments)) for group in groups)
    groups = [group for group in groups if group.objectId not in duplicate_ids]
    labels = frozenset(clean_label(group.label) for group in groups)
    read = partial(_read_scan, prefix, groups, alignment)
    room, mesh = get_room_name(prefix.name), _append_suffix(prefix, MESH_SUFFIX)
    return StoredScene(prefix.name, room, labels, read, duplicate_ids=duplicate_ids, ids=ids, content_file=mesh)


def open_point_cloud(path: Path) -> StoredScene:
    """A labeled cloud is taken as aligned already. An unlabeled one is aligned by the .txt file beside it."""
    table = geometry_files.read_point_table(path)
    geometry_files.check_point_count(table, path)
    if table.ndim != 2 or table.shape[1] != geometry_files.LABELED_COLUMN_COUNT:
        return StoredScene(path.stem, get_room_name(path.stem), frozenset(), partial(_read_unlabeled_cloud, path))
    labels = frozenset(_CLOUD_CLASSES[number] for number in np.unique(_read_class_indices(path)))
    ids = frozenset(int(number) - 1 for number in np.unique(table[:, -1]) if 1 <= number < np.inf)
    check_object_count(path, len(ids))
    read = partial(_read_labeled_cloud, path)
    classes = frozenset(COARSE_CLASSES)
    return StoredScene(path.stem, get_room_name(path.stem), labels, read, classes=classes, ids=ids, content_file=path)


def read_alignment(path: Path) -> NDArray[np.float64]:
    """Return the 4 x 4 `axisAlignment` of a scan's .txt file, or the identity for a test scan, which has none."""
    for number, line in enumerate(read_text(path).splitlines() if path.is_file() else (), 1):
        key, _, value = line.partition("=")
        if key.strip().lower() == "axisalignment":
            try:
                return np.asarray_chkfinite(value.split(), np.float64).reshape(4, 4)
            except ValueError as error:
                raise InputError(f"{path}, line {number}: axisAlignment must be 16 numbers.") from error
    return np.eye(4)


def read_coarse_classes(path: Path) -> dict[str, str]:
    """Return the coarse class of each raw label in the label table that has one."""
    rows = (row for _, row in read_rows(path, ("raw_category", "nyu40class")))
    classes = {clean_label(row["raw_category"]): get_canonical_class(row["nyu40class"]) for row in rows}
    return {label: coarse for label, coarse in classes.items() if coarse in COARSE_CLASSES}


def _append_suffix(prefix: Path, suffix: str) -> Path:
    return prefix.with_name(prefix.name + suffix)


def _read_scan(prefix: Path, groups: list[_SegmentGroup], alignment: NDArray[np.float64]) -> SceneContents:
    mesh = _append_suffix(prefix, MESH_SUFFIX)
    geometry = geometry_files.transform_geometry(geometry_files.read_geometry(mesh), alignment)
    spec = compute_digest(compute_file_digest(mesh), alignment.tolist())
    if not groups:
        return SceneContents(spec, (), geometry)
    path = _append_suffix(prefix, SEGMENTS_SUFFIX)
    segments = np.array(validate_json(_Segments, read_json(path), path).segIndices, np.int32)
    if len(segments) != len(geometry.vertices):
        raise InputError(f"{path} lists {len(segments)} vertices, but {mesh.name} has {len(geometry.vertices)}.")
    object_ids = {segment: group.objectId for group in groups for segment in group.segments}
    geometry = replace(geometry, instances=file_scene.remap_instances(segments, object_ids))
    objects = file_scene.measure_objects(geometry, {group.objectId: clean_label(group.label) for group in groups})
    spec = compute_digest(spec, *map(compute_file_digest, (path, _append_suffix(prefix, AGGREGATION_SUFFIX))))
    return SceneContents(spec, objects, geometry)


def _read_unlabeled_cloud(path: Path) -> SceneContents:
    alignment = read_alignment(path.with_suffix(".txt"))
    spec = compute_digest(compute_file_digest(path), alignment.tolist())
    return SceneContents(spec, (), geometry_files.transform_geometry(geometry_files.read_geometry(path), alignment))


def _read_class_indices(path: Path) -> NDArray[np.int64]:
    class_indices = geometry_files.read_point_table(path)[:, -2]
    if not np.isin(class_indices, range(len(_CLOUD_CLASSES))).all():
        raise InputError(
            f"{path}: column 7 must hold the classes of ScanNet's 20-class benchmark, 1 to 20, or 0 for none. "
            "For other classes, name the instances in a scene JSON file."
        )
    return np.array(class_indices, np.int64)


def _read_labeled_cloud(path: Path) -> SceneContents:
    cloud, class_indices = geometry_files.read_geometry(path), _read_class_indices(path)
    instances = np.maximum(cloud.instances - 1, NO_OBJECT)  # the file holds objectId + 1, and 0 for none
    labels = {}
    for object_id in np.unique(instances[instances != NO_OBJECT]).tolist():
        mask = instances == object_id
        votes = np.bincount(class_indices[mask & (class_indices > 0)], minlength=1)
        labels[object_id] = _CLOUD_CLASSES[votes.argmax()]
        if votes.any():  # some exports put every unlabeled point into the first instance
            instances[mask & (class_indices == 0)] = NO_OBJECT
    geometry = Geometry(cloud.vertices, cloud.colors, instances)
    return SceneContents(compute_file_digest(path), file_scene.measure_objects(geometry, labels), geometry)
