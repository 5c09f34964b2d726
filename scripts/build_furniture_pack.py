"""Turn the models named in furniture.yaml into the furniture pack and its credits.

Needs Debian's `sweethome3d-furniture` and `pip install --pre meshoptimizer`. A changed pack changes the items of the
3D tasks, so raise their versions, and run recognise_furniture.py again.
"""

import io
import json
import re
import zipfile
from collections import defaultdict
from ctypes import c_float, c_size_t, c_uint, c_void_p
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import meshoptimizer  # type: ignore[import-untyped]
import numpy as np
import trimesh
import typer
import yaml
from numpy.typing import NDArray
from scipy.spatial import ConvexHull, KDTree

from pgt_bench.hashing import compute_digest
from pgt_bench.scenes.furniture import MAX_QUANTIZED_COORDINATE, PACK_PATH, FurnitureModel

SELECTION_PATH = Path(__file__).with_name("furniture.yaml")
CC_BY = "[CC BY 3.0](https://creativecommons.org/licenses/by/3.0/)"
CC_BY_US = "[CC BY 3.0 US](https://creativecommons.org/licenses/by/3.0/us/)"
LICENSES = {
    "BlendSwap-CC-0": "[CC0 1.0](https://creativecommons.org/publicdomain/zero/1.0/)",
    "BlendSwap-CC-BY": CC_BY,
    "Scopia": CC_BY,
    "KatorLegaz": CC_BY_US,
    "Reallusion": CC_BY_US,
}
CREDITS_HEADER = """# Credits for the furniture pack

The models in `furniture.npz` come from the [Sweet Home 3D libraries](http://www.sweethome3d.com/importModels.jsp), as
packaged in Debian's `sweethome3d-furniture` 1.8. Each keeps its own licence. They were changed: the meshes were
simplified and rescaled, and recoloured with one colour per vertex in place of their materials and textures.

The Scopia library is © Emmanuel Puybaret / eTeks <info@eteks.com> and Scopia Visual Interfaces Systems, s.l.
(http://www.scopia.es). KatorLegaz is © 2003-2008 Andrew Kator & Jennifer Legaz. Reallusion is © 2008-2016 Reallusion.

| Model | Title | Author | Library | Licence |
|---|---|---|---|---|
"""
Y_UP_TO_Z_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])  # also rotates a front that faces +Z to face -Y
SUPPORT_LABELS = {"bed", "bench", "cabinet", "chair", "desk", "sofa", "stool", "table"}
DEFAULT_MATERIAL = trimesh.visual.material.SimpleMaterial(diffuse=(225, 225, 225, 255))
MIN_GRAY_LEVEL = 36  # black is raised to this gray, on which shading still shows the shape
CELL_SIZE = 0.02  # meters; the resolution at which tops and openings are measured

# The Python binding declares no C signature for this function, and crashes without one.
meshoptimizer.simplifier.lib.meshopt_simplifyWithAttributes.argtypes = [
    *(c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, c_size_t, c_void_p, c_size_t),
    *(c_void_p, c_size_t, c_void_p, c_size_t, c_float, c_uint, c_void_p),
]

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class ModelSelection:
    """One line of the selection file."""

    name: str
    label: str
    id: str
    test_only: bool = False
    kind: str | None = None
    height: float | None = None
    turn: float = 0
    faces: int = 3000
    without_glass: bool = False
    cc_by: bool = False


def read_selection() -> list[ModelSelection]:
    return [
        ModelSelection(f"{label.replace(' ', '-')}-{index}", label, **row)
        for label, rows in yaml.safe_load(SELECTION_PATH.read_text()).items()
        for index, row in enumerate(rows, 1)
    ]


def read_catalog(directory: Path) -> dict[str, dict[str, str]]:
    """Return every library's entries by id. A line of a catalog is `key#number=value`."""
    entries: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for library in LICENSES:
        archive = directory / f"{library}.sh3f"
        text = zipfile.Path(archive, "PluginFurnitureCatalog.properties").read_text("unicode_escape")
        for key, index, value in re.findall(r"^(\w+)#(\d+)=(.*)$", text, re.MULTILINE):
            entries[library, index].update({key: value, "library": library, "archive": str(archive)})
    return {entry["id"]: entry for entry in entries.values()}


def read_parts(entry: dict[str, str], selection: ModelSelection) -> list[trimesh.Trimesh]:
    """Read a model as one mesh per material, in meters, with Z up and its origin at the center of its base."""
    source = zipfile.Path(entry["archive"], entry["model"].lstrip("/"))
    directory = zipfile.Path(source.root, source.at.removesuffix(source.name))
    resolver = trimesh.resolvers.ZipResolver(
        {file.name: io.BytesIO(file.read_bytes()) for file in directory.iterdir() if file.is_file()}
    )
    scene = trimesh.load_scene(io.BytesIO(source.read_bytes()), "obj", resolver=resolver, process=False)
    parts = [part for part in scene.geometry.values() if isinstance(part, trimesh.Trimesh) and part.area > 0]
    upright = Y_UP_TO_Z_UP @ np.array(entry.get("modelRotation", "1 0 0 0 1 0 0 0 1").split(), float).reshape(3, 3)
    corners = np.concatenate([part.triangles.reshape(-1, 3) for part in parts]) @ upright.T
    size = np.array([float(entry[key]) for key in ("width", "depth", "height")]) / 100
    size *= (selection.height or size[2]) / size[2]
    rotation = trimesh.transformations.rotation_matrix(np.radians(selection.turn), (0, 0, 1))[:3, :3]
    for part in parts:
        unit = (part.vertices @ upright.T - corners.min(axis=0)) / np.ptp(corners, axis=0)
        part.vertices = ((unit - (0.5, 0.5, 0)) * size) @ rotation.T
    return [part for part in parts if not (selection.without_glass and is_transparent(part))]


def is_transparent(part: trimesh.Trimesh) -> bool:
    return float(np.ravel(part.visual.material.kwargs.get("d", 1))[0]) < 1  # `d` is an OBJ material's opacity


def sample_colors(part: trimesh.Trimesh, count: int) -> tuple[Floats, Floats]:
    """Return points spread over a part, and the RGB color of each."""
    points, faces = trimesh.sample.sample_surface(part, count, seed=0)
    material = getattr(part.visual, "material", DEFAULT_MATERIAL)
    if material.image is None or part.visual.uv is None:
        return points, np.tile(material.diffuse[:3].astype(float), (count, 1))
    weights = trimesh.triangles.points_to_barycentric(part.triangles[faces], points)
    uv = np.nan_to_num(np.einsum("nk,nkd->nd", weights, part.visual.uv[part.faces[faces]])) % 1
    return points, trimesh.visual.uv_to_color(uv, material.image)[:, :3].astype(float)


def bake_vertex_colors(part: trimesh.Trimesh, area: float) -> trimesh.Trimesh:
    """Weld a part and color its vertices, subdividing it first if its texture is not uniform."""
    points, colors = sample_colors(part, 500 + int(200_000 * part.area / area))
    mesh = trimesh.Trimesh(part.vertices, part.faces, validate=True)
    if colors.std(axis=0).max() > 15:
        mesh = mesh.subdivide_to_size(np.sqrt(area / 6000), max_iter=20)
        colors = colors[KDTree(points).query(mesh.vertices, k=6)[1]].mean(axis=1)
    else:
        colors = np.tile(colors.mean(axis=0), (len(mesh.vertices), 1))
    brightened = colors + MIN_GRAY_LEVEL * (1 - colors / 255) ** 3
    mesh.visual = trimesh.visual.ColorVisuals(mesh, vertex_colors=brightened.astype(np.uint8))
    return mesh


def simplify_parts(parts: list[trimesh.Trimesh], faces: int) -> trimesh.Trimesh:
    """Join and decimate the parts, keeping faces wherever they matter most to the shape or the pattern."""
    area = sum(part.area for part in parts)
    mesh = trimesh.util.concatenate([bake_vertex_colors(part, area) for part in parts])
    colors = np.array(mesh.visual.vertex_colors[:, :3])
    indices = np.zeros(mesh.faces.size, np.uint32)
    count = meshoptimizer.simplify_with_attributes(
        indices,
        mesh.faces.ravel(),
        np.ascontiguousarray(mesh.vertices),
        np.ascontiguousarray(colors / 255),
        np.full(3, 0.5),
        target_index_count=3 * faces,
        target_error=0.02,  # of the model's extent
    )
    mesh = trimesh.Trimesh(mesh.vertices, indices[:count].reshape(-1, 3), vertex_colors=colors, process=False)
    mesh.remove_unreferenced_vertices()
    mesh.apply_translation(-np.append(mesh.bounds.mean(axis=0)[:2], mesh.bounds[0, 2]))
    return mesh


def measure_top(points: Floats) -> tuple[float | None, tuple[float, float]]:
    """Return the height of the top and the size of its largest centered rectangle that is level to within 3 cm."""
    cells = np.floor(points[:, :2] / CELL_SIZE).astype(int)
    extent = np.abs(cells).max(axis=0) + 1
    heights = np.zeros(2 * extent)
    np.maximum.at(heights, tuple((cells + extent).T), points[:, 2])
    quadrants = np.array([heights[::x, ::y][extent[0] :, extent[1] :] for x in (1, -1) for y in (1, -1)])
    highest = np.maximum.accumulate(np.maximum.accumulate(quadrants.max(axis=0), axis=0), axis=1)
    lowest = np.minimum.accumulate(np.minimum.accumulate(quadrants.min(axis=0), axis=0), axis=1)
    width, depth = (np.indices(highest.shape) + 1) * 2 * CELL_SIZE
    areas = width * depth * ((highest - lowest < 0.03) & (lowest > 0) & (np.minimum(width, depth) >= 0.2))
    if not areas.any():
        return None, (0, 0)
    x, y = np.unravel_index(areas.argmax(), areas.shape)
    # One cell in from the edge, to leave out a raised rim.
    return round(highest[x - 1, y - 1], 3), (round(width[x, y], 2), round(depth[x, y], 2))


def measure_opening(points: Floats) -> tuple[float, float]:
    """Return the height and width of the free space that runs from the front to 15 cm behind the center."""
    front_points = points[points[:, 1] < 0.15]
    clearance = front_points[np.abs(front_points[:, 0]) < 0.14, 2].min()
    if clearance < 0.25:
        return 0, 0
    side_offsets = np.abs(front_points[front_points[:, 2] < clearance - 0.03, 0])
    return round(clearance - 0.03, 2), round(2 * side_offsets.min(initial=front_points[:, 0].max()), 2)


def pack_model(selection: ModelSelection, entry: dict[str, str]) -> tuple[FurnitureModel, dict[str, NDArray[Any]]]:
    mesh = simplify_parts(read_parts(entry, selection), selection.faces)
    vertices = np.rint((mesh.vertices - mesh.bounds[0]) / mesh.extents * MAX_QUANTIZED_COORDINATE).astype(np.uint16)
    extremes = [*ConvexHull(vertices[:, :2]).vertices, vertices[:, 2].argmin(), vertices[:, 2].argmax()]
    arrays = {
        "vertices": vertices,
        "colours": np.array(mesh.visual.vertex_colors[:, :3]),
        "faces": mesh.faces.astype(np.uint16),
        "outline": vertices[extremes],
    }
    surface, top, clearance, opening = None, (0.0, 0.0), 0.0, 0.0
    if selection.label in SUPPORT_LABELS:
        points, _ = trimesh.sample.sample_surface(mesh, int(15 * mesh.area / CELL_SIZE**2), seed=0)
        (surface, top), (clearance, opening) = measure_top(points), measure_opening(points)
    mean_color = np.average(arrays["colours"][mesh.faces].mean(axis=1), axis=0, weights=mesh.area_faces)
    model = FurnitureModel(
        name=selection.name,
        label=selection.label,
        kind=selection.kind or selection.label,
        size=tuple(mesh.extents.round(3).tolist()),
        colour=tuple(mean_color.astype(int).tolist()),
        test_only=selection.test_only,
        surface=surface,
        top=top,
        clearance=clearance,
        opening=opening,
        mesh_digest=compute_digest([array.tolist() for array in arrays.values()]),
    )
    return model, arrays


def main(libraries: Path = Path("/usr/share/sweethome3d/furniture")) -> None:
    catalog = read_catalog(libraries)
    rows, credits = [], CREDITS_HEADER
    contents: dict[str, Any] = {}
    for selection in read_selection():
        entry = catalog[selection.id]
        model, arrays = pack_model(selection, entry)
        rows.append(asdict(model))
        contents |= {f"{model.name}/{part}": array for part, array in arrays.items()}
        license_link = CC_BY if selection.cc_by else LICENSES[entry["library"]]
        credits += f"| {model.name} | {entry['name']} | {entry['creator']} | {entry['library']} | {license_link} |\n"
        print(f"{model.name}: {len(arrays['faces'])} faces")
    np.savez_compressed(PACK_PATH, models=np.frombuffer(json.dumps(rows).encode(), np.uint8), **contents)
    PACK_PATH.with_name("CREDITS.md").write_text(credits, encoding="utf-8")
    print(f"Wrote {len(rows)} models to {PACK_PATH} ({PACK_PATH.stat().st_size / 1e6:.1f} MB).")


if __name__ == "__main__":
    typer.run(main)
