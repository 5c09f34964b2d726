"""An object cropped from its scene, and its hand-crafted features."""

import math
from dataclasses import dataclass

import numpy as np
import xxhash
from numpy.typing import ArrayLike, NDArray

from pgt_bench.hashing import compute_digest
from pgt_bench.scenes.camera import Camera
from pgt_bench.scenes.render import render
from pgt_bench.types.scene import Geometry, SceneObject

_LOG_LENGTHS = np.linspace(math.log(0.05), math.log(3), 8)  # of meters
_FRACTIONS = np.linspace(0, 1, 6)
_FLOOR_WAVES = np.array(  # cycles a metre along X and Y, from each wave's length in meters and direction in degrees
    [
        (math.cos(math.radians(yaw)) / length, math.sin(math.radians(yaw)) / length)
        for length, yaws in ((11, (0, 90)), (5, (15, 75, 135)), (2.5, (45, 105, 165)))
        for yaw in yaws
    ]
)
SHAPE_WIDTH = 3 * (len(_LOG_LENGTHS) + len(_FRACTIONS))
POSITION_WIDTH = 2 * (len(_FLOOR_WAVES) + 7)  # and six measures of the box, and its front

_FRONT_YAWS, _SURROUND_YAWS = (-40, 10, 50), (45, 135, 225, 315)  # degrees from the front
_DOWNWARD_SLOPE, _FIELD_OF_VIEW = 0.45, 35


@dataclass(frozen=True, eq=False)
class ObjectCrop:
    """An object alone. Its front, where that is known, faces -Y; it stands on the origin; its longest side is 1."""

    geometry: Geometry
    size: NDArray[np.float64]  # meters: width, depth and height
    has_front: bool

    @property
    def key(self) -> str:
        """The same for every placement of one mesh, although their coordinates differ by rounding."""
        shape = self.geometry
        hasher = xxhash.xxh3_128(shape.colors.tobytes() + (b"" if shape.faces is None else shape.faces.tobytes()))
        weights = np.cos(np.arange(len(shape.vertices)) * np.array([[1.0], [math.e]])) / math.sqrt(len(shape.vertices))
        sums = np.round([*(weights @ shape.vertices).ravel(), *(self.size / self.size.max())], 2) + 0.0
        return compute_digest(hasher.hexdigest(), sums.tolist(), self.has_front)

    def render_views(self, size: int) -> list[NDArray[np.uint8]]:
        yaws = np.radians(_FRONT_YAWS if self.has_front else _SURROUND_YAWS)
        directions = [(math.sin(yaw), math.cos(yaw), -_DOWNWARD_SLOPE) for yaw in yaws]
        cameras = [
            Camera.fit_to_points(self.geometry.vertices, direction, _FIELD_OF_VIEW, size) for direction in directions
        ]
        return [render(self.geometry, camera).colour for camera in cameras]

    def compute_shape_features(self) -> NDArray[np.float64]:
        """Return soft histograms of the three side lengths, and of the surface area along each axis."""
        points, areas = self.geometry.vertices.astype(float), np.ones(len(self.geometry.vertices))
        low, extent = points.min(axis=0), np.maximum(np.ptp(points, axis=0), 1e-6)
        if self.geometry.faces is not None:
            first, second, third = points[self.geometry.faces.T]
            areas = np.linalg.norm(np.cross(second - first, third - first), axis=1) + 1e-12
            points = (first + second + third) / 3
        histogram = np.average(_compute_soft_bins((points - low) / extent, _FRACTIONS), axis=0, weights=areas)
        return np.concatenate(
            [_compute_soft_bins(np.log(np.maximum(self.size, 1e-3)), _LOG_LENGTHS).ravel(), histogram.ravel()]
        )


def crop_object(source: Geometry, scene_object: SceneObject) -> ObjectCrop | None:
    """Crop the points labeled as the object's, or else those in its box. Return None if there are none."""
    is_member = source.instances == scene_object.id
    if not is_member.any():
        is_member = (np.abs(source.vertices - scene_object.center) <= np.array(scene_object.size) / 2).all(axis=1)
    faces = None
    if source.faces is not None:
        candidate_faces = source.faces[is_member[source.faces[:, 0]]]
        faces = (np.cumsum(is_member) - 1)[candidate_faces[is_member[candidate_faces].all(axis=1)]].astype(np.int32)
    yaw = 0.0 if scene_object.facing is None else scene_object.facing + math.pi / 2
    cos, sin = math.cos(yaw), math.sin(yaw)
    points = source.vertices[is_member].astype(float) @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    if not len(points) or not (size := np.ptp(points, axis=0)).any():
        return None
    points = (points - points.min(axis=0) - size * (0.5, 0.5, 0)) / size.max()
    faces = faces if faces is not None and len(faces) else None
    geometry = Geometry(points.astype(np.float32), source.colors[is_member], np.zeros(len(points), np.int32), faces)
    return ObjectCrop(geometry, size, scene_object.facing is not None)


def compute_position_features(scene_object: SceneObject) -> NDArray[np.float64]:
    """Cosines and sines: of waves along the floor, of the box's base, top, height and footprint, and of its front.

    The waves run in several directions and are averaged over the footprint, so that the dot product of two objects'
    waves falls with the gap between them, whichever way it lies.
    """
    width, depth, height = scene_object.size
    measures = (
        scene_object.bottom / 2,
        scene_object.bottom / 5,
        scene_object.top / 4,
        math.log(height + 0.1) / 5,
        width / 4,
        depth / 4,
    )
    phases = [
        *(math.tau * _FLOOR_WAVES @ scene_object.center[:2]),
        *(math.tau * np.array(measures)),
        scene_object.facing or 0,
    ]
    blur = np.sinc(_FLOOR_WAVES * (width, depth)).prod(axis=1)
    amplitudes = np.array([*blur, *[1] * len(measures), 0 if scene_object.facing is None else 0.5])
    return np.concatenate([amplitudes * np.cos(phases), amplitudes * np.sin(phases)])


def _compute_soft_bins(values: ArrayLike, centers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return (..., bins), each value split between its two nearest bins. Unlike a scalar, it can be normalized."""
    positions = np.interp(np.asarray(values, float), centers, np.arange(len(centers)))
    return np.asarray(np.maximum(1 - np.abs(positions[..., None] - np.arange(len(centers))), 0))
