"""Draws a mesh or a point cloud on the CPU. numba is imported, and the kernels loaded, with the first view."""

from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pgt_bench.errors import InputError
from pgt_bench.scenes.camera import Camera, compute_box_corners
from pgt_bench.types.scene import NO_OBJECT, Geometry

_SUN_DIRECTION = (0.16, 0.22, -1.0)  # nearly overhead, so that a shadow shows where an object stands
_SHADOW_MAP_SIZE = 384


@dataclass(frozen=True, eq=False)
class Buffers:
    """Depth and instance, sampled at pixel centers."""

    depth: NDArray[np.float32]  # (H, W) meters along the camera's axis; infinite where there is nothing
    instances: NDArray[np.int32]  # (H, W) the object's id, or NO_OBJECT

    @cached_property
    def areas(self) -> dict[int, int]:
        """The number of pixels of each object that has any."""
        ids, counts = np.unique(self.instances[self.instances != NO_OBJECT], return_counts=True)
        return dict(zip(ids.tolist(), counts.tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class Rendering(Buffers):
    colour: NDArray[np.uint8]  # (H, W, 3) RGB


def render_buffers(geometry: Geometry, camera: Camera) -> Buffers:
    """Return the same depth and instances as `render`, without the cost of shading."""
    surface = _get_surface(geometry)
    _, inverse_depth, faces = surface.rasterize(camera)
    return Buffers(*surface.build_buffers(inverse_depth[0], faces[0]))


def render(geometry: Geometry, camera: Camera) -> Rendering:
    """Objects are double-sided. NO_OBJECT faces are back-face culled, so an outside camera sees into a room."""
    from pgt_bench.scenes import raster, shading

    surface = _get_surface(geometry)
    sun, sun_inverse_depth = surface.shadow_map
    samples = shading.SAMPLE_OFFSETS[: 2 if geometry.faces is None else None]  # splats need less smoothing
    points, inverse_depth, faces = surface.rasterize(camera, samples)
    axes = camera.axes
    sun_eye = raster.get_row(raster.transform_to_camera(np.array([sun.eye]), camera.eye, axes), 0)
    sun_axes = raster.transform_to_camera(sun.axes, (0.0, 0.0, 0.0), axes)
    corner_colors = shading.shade_corners(
        points, surface.faces, surface.colors, faces, raster.get_row(axes.T, 2), raster.get_row(-sun_axes, 2)
    )
    light = shading.compute_shadows(
        points, surface.faces, faces[0], inverse_depth[0], camera.focal, sun_eye, sun_axes, sun.focal, sun_inverse_depth
    )
    light = shading.blur_light(shading.blur_light(light, inverse_depth[0], 1, 0), inverse_depth[0], 0, 1)
    color = shading.resolve_samples(points, surface.faces, corner_colors, faces, inverse_depth, light, camera.focal)
    return Rendering(*surface.build_buffers(inverse_depth[0], faces[0]), color)


def compute_unoccluded_areas(geometry: Geometry, camera: Camera) -> dict[int, int]:
    """Return each object's pixel count with no occluders, in an image twice as wide and high."""
    from pgt_bench.scenes import raster

    surface, size = _get_surface(geometry), 2 * camera.size
    _, triangles, face_indices = surface.project(replace(camera, size=size))
    order = np.argsort(surface.instances[face_indices], kind="stable")
    ids, starts = np.unique(surface.instances[face_indices[order]], return_index=True)
    areas = {}
    for instance, indices in zip(ids.tolist(), np.split(order, starts)[1:], strict=True):
        if instance != NO_OBJECT:
            subset = triangles[indices]
            (left, right), (top, bottom) = (
                np.clip([subset[..., axis].min(), subset[..., axis].max() + 1], 0, size).astype(int) for axis in (0, 1)
            )
            shape = bottom - top, right - left
            inverse_depth = np.zeros(shape, np.float32)
            raster.rasterize(subset, face_indices, left + 0.5, top + 0.5, inverse_depth, np.empty(shape, np.int32))
            areas[instance] = int(np.count_nonzero(inverse_depth))
    return areas


class _Surface:
    """A triangulated geometry, with the data that all of its views share."""

    def __init__(self, geometry: Geometry) -> None:
        if not np.isfinite(geometry.vertices).all():
            raise InputError("Cannot render a geometry whose coordinates are not all finite numbers.")
        one_sided = None
        if geometry.faces is None and len(geometry.vertices):
            from pgt_bench.scenes.splats import build_splat_mesh

            geometry, one_sided = build_splat_mesh(geometry)
        self.vertices = np.ascontiguousarray(geometry.vertices, np.float64)
        self.colors = np.array(geometry.colors, np.uint8, order="C")
        self.faces = np.array(() if geometry.faces is None else geometry.faces, np.int32, order="C").reshape(-1, 3)
        instances = geometry.instances[self.faces][:, 0]  # this also checks the indices, which the kernels do not
        self.one_sided = instances == NO_OBJECT if one_sided is None else one_sided
        self.instances = np.append(instances, NO_OBJECT).astype(np.int32)  # the last is for pixels with no face

    def project(self, camera: Camera) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.int32]]:
        """Return the vertices in the camera frame, the projected triangles, and each triangle's face index."""
        from pgt_bench.scenes import raster

        points = raster.transform_to_camera(self.vertices, camera.eye, camera.axes)
        return points, *raster.project_faces(points, self.faces, self.one_sided, camera.focal, camera.size)

    def rasterize(
        self, camera: Camera, samples: tuple[tuple[float, float], ...] = ((0.5, 0.5),), objects_only: bool = False
    ) -> tuple[NDArray[np.float64], NDArray[np.float32], NDArray[np.int32]]:
        """Return the vertices in the camera frame, then the 1/depth and face buffers, each (sample, H, W)."""
        from pgt_bench.scenes import raster

        points, triangles, face_indices = self.project(camera)
        if objects_only:
            is_object = self.instances[face_indices] != NO_OBJECT
            triangles, face_indices = triangles[is_object], face_indices[is_object]
        shape = len(samples), camera.size, camera.size
        inverse_depth, faces = np.zeros(shape, np.float32), np.full(shape, raster.NO_FACE, np.int32)
        for index, (x_offset, y_offset) in enumerate(samples):
            raster.rasterize(triangles, face_indices, x_offset, y_offset, inverse_depth[index], faces[index])
        return points, inverse_depth, faces

    def build_buffers(
        self, inverse_depth: NDArray[np.float32], faces: NDArray[np.int32]
    ) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        with np.errstate(divide="ignore"):
            return np.reciprocal(inverse_depth), self.instances.take(faces)

    @cached_property
    def shadow_map(self) -> tuple[Camera, NDArray[np.float32]]:
        """The sun's camera and the 1/depth that it sees. Walls and ceilings cast no shadow."""
        columns = self.vertices.T if len(self.vertices) else np.zeros((3, 1))
        box = compute_box_corners([column.min() for column in columns], [column.max() for column in columns])
        sun = Camera.fit_to_points(box, _SUN_DIRECTION, fov_degrees=12, size=_SHADOW_MAP_SIZE)
        return sun, self.rasterize(sun, objects_only=True)[1][0]


_SURFACES: WeakKeyDictionary[Geometry, _Surface] = WeakKeyDictionary()


def _get_surface(geometry: Geometry) -> _Surface:
    if geometry not in _SURFACES:
        _SURFACES[geometry] = _Surface(geometry)
    return _SURFACES[geometry]
