"""Writes small scenes in each of the formats that `--scenes` takes."""

import json

import numpy as np
import trimesh

# label, center, size
FURNITURE = (
    ("floor", (2, 2, -0.01), (4, 4, 0.02)),
    ("table", (1, 1, 0.375), (1.2, 0.8, 0.75)),
    ("monitor", (1, 1, 0.97), (0.5, 0.2, 0.4)),
    ("chair", (2.2, 1, 0.45), (0.5, 0.5, 0.9)),
    ("chair", (2, 2.2, 0.45), (0.5, 0.5, 0.9)),
    ("refrigerator", (3.5, 3.5, 0.9), (0.7, 0.7, 1.8)),
    ("trash can", (2.8, 3.5, 0.25), (0.35, 0.35, 0.5)),
    ("sofa", (0.6, 3.2, 0.4), (0.9, 1.4, 0.8)),
)
AXIS_ALIGNMENT = trimesh.transformations.rotation_matrix(0.6, (0, 0, 1), point=(3, -1, 0))


def build_furniture_mesh(furniture=FURNITURE):
    """Return the mesh, and each vertex's index in `furniture`."""
    boxes = [trimesh.creation.box(size).apply_translation(center) for _, center, size in furniture]
    mesh = trimesh.util.concatenate(boxes)
    instances = np.repeat(np.arange(len(boxes)), 8)
    mesh.visual.vertex_colors = np.uint8([(30 * index, 200 - 20 * index, 90, 255) for index in instances])
    return mesh, instances


def build_object_entries(furniture=FURNITURE):
    return [
        {"id": index, "label": label, "center": center, "size": size}
        for index, (label, center, size) in enumerate(furniture)
        if label != "floor"
    ]


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def write_scan(directory, name, mesh, instances, labels, alignment=AXIS_ALIGNMENT):
    """Write an aligned mesh or cloud as ScanNet would: unaligned, and with two scattered segment ids for an object."""
    scan = directory / "scans" / name
    segments = 900 + 14 * instances + 7 * (np.arange(len(instances)) % 2)
    groups = [
        {"id": index, "objectId": index, "label": label, "segments": [900 + 14 * index, 907 + 14 * index]}
        for index, label in labels.items()
    ]
    write_json(scan / f"{name}.aggregation.json", {"sceneId": f"scannet.{name}", "segGroups": groups})
    write_json(scan / f"{name}_vh_clean_2.0.010000.segs.json", {"params": {}, "segIndices": segments.tolist()})
    mesh.copy().apply_transform(np.linalg.inv(alignment)).export(scan / f"{name}_vh_clean_2.ply")
    numbers = " ".join(f"{value:f}" for value in alignment.flat)
    (scan / f"{name}.txt").write_text(f"axisAlignment = {numbers} \ncolorHeight = 968\n")
    return scan


def write_furnished_scan(directory, name="scene0001_00", furniture=FURNITURE):
    return write_scan(
        directory, name, *build_furniture_mesh(furniture), {index: row[0] for index, row in enumerate(furniture)}
    )
