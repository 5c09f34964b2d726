"""A pinhole camera. Its frame has x to the right, y down and z forward; pixel (0, 0) has its center at (0.5, 0.5)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgt_bench.errors import InputError
from pgt_bench.types.scene import Vector

DEFAULT_SIZE = 512


@dataclass(frozen=True)
class Camera:
    """Fields are rounded, so that digests of them are the same on every machine."""

    eye: Vector
    target: Vector  # projects to the image center
    focal: float  # pixels
    size: int  # pixels on each side

    @classmethod
    def looking_at(cls, eye: ArrayLike, target: ArrayLike, fov_degrees: float = 60, size: int = DEFAULT_SIZE) -> Camera:
        """Return an upright camera. When it looks straight down, +X is to the right and +Y at the top."""
        if not 0 < fov_degrees < 180 or size < 1:
            raise InputError(f"A camera cannot have a field of view of {fov_degrees} degrees and {size} pixels.")
        focal = round(size / 2 / math.tan(math.radians(fov_degrees) / 2), 3)
        camera = cls(_round_point(eye), _round_point(target), focal, size)
        if camera.eye == camera.target:
            raise InputError(f"A camera at {camera.eye} cannot look at its own position.")
        return camera

    @classmethod
    def fit_to_points(
        cls, points: ArrayLike, direction: ArrayLike, fov_degrees: float, size: int = DEFAULT_SIZE
    ) -> Camera:
        """Return the nearest camera that looks along `direction` and has all (N, 3) `points` in view."""
        axes = cls.looking_at((0, 0, 0), direction).axes
        rotated = _rotate_points(np.asarray(points, float), axes)
        slope = 0.96 * math.tan(math.radians(fov_degrees) / 2)  # leaves a thin border
        # On each image axis, two frustum planes touch the points. Their intersection bounds the eye position.
        low = (rotated[:, :2] + slope * rotated[:, 2:]).min(axis=0)
        high = (rotated[:, :2] - slope * rotated[:, 2:]).max(axis=0)
        eye = np.array([*(low + high) / 2, min(((low - high) / (2 * slope)).min(), rotated[:, 2].min() - 0.2)])
        target = np.array([*eye[:2], rotated[:, 2].mean()])
        return cls.looking_at(_rotate_points(eye, axes.T), _rotate_points(target, axes.T), fov_degrees, size)

    @property
    def axes(self) -> NDArray[np.float64]:
        """(3, 3): the right, down and forward directions, as rows."""
        x, y, z = (end - start for start, end in zip(self.eye, self.target, strict=True))
        horizontal_length, length = math.sqrt(x * x + y * y), math.sqrt(x * x + y * y + z * z)
        right = (y / horizontal_length, -x / horizontal_length, 0.0) if horizontal_length else (1.0, 0.0, 0.0)
        x, y, z = x / length, y / length, z / length
        return np.array([right, (-z * right[1], z * right[0], x * right[1] - y * right[0]), (x, y, z)])

    def resize(self, size: int) -> Camera:
        return Camera(self.eye, self.target, self.focal * size / self.size, size)

    def project(self, points: ArrayLike) -> NDArray[np.float64]:
        """Map (..., 3) world points to (..., 3): pixel column, pixel row, and depth in meters.

        Pixel coordinates are undefined where the depth is not positive.
        """
        camera_points = _rotate_points(np.asarray(points, float) - self.eye, self.axes)
        camera_points[..., :2] = self.size / 2 + self.focal * camera_points[..., :2] / np.maximum(
            camera_points[..., 2:], 1e-9
        )
        return camera_points

    def unproject(self, x: ArrayLike, y: ArrayLike, depth: ArrayLike) -> NDArray[np.float64]:
        """Invert `project`: return the (..., 3) world points at these image positions and depths."""
        right, down = ((np.asarray(pixel, float) - self.size / 2) / self.focal for pixel in (x, y))
        camera_points = np.stack([right, down, np.ones_like(right)], axis=-1) * np.asarray(depth, float)[..., None]
        return _rotate_points(camera_points, self.axes.T) + self.eye


def compute_box_corners(low: ArrayLike, high: ArrayLike) -> NDArray[np.float64]:
    """Return the (8, 3) corners of an axis-aligned box."""
    return np.where(np.indices((2, 2, 2)).reshape(3, 8).T, np.asarray(high, float), np.asarray(low, float))


def _rotate_points(points: NDArray[np.float64], axes: NDArray[np.float64]) -> NDArray[np.float64]:
    # A matrix product would go through BLAS, whose rounding differs between processors.
    return points[..., :1] * axes[:, 0] + points[..., 1:2] * axes[:, 1] + points[..., 2:] * axes[:, 2]


def _round_point(point: ArrayLike) -> Vector:
    x, y, z = (round(float(value), 4) + 0.0 for value in np.asarray(point))  # adding 0.0 turns -0.0 into 0.0
    return x, y, z
