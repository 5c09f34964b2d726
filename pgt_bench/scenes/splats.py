"""Converts a point cloud to small surface-aligned squares, so that one rasterizer draws meshes and points."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter
from scipy.spatial import KDTree

from pgt_bench.types.scene import NO_OBJECT, Geometry

_NEIGHBOR_COUNT = 10
_CELL_SIZE = 0.1  # meters, in the occupancy grid that separates inside from outside
_MIN_CEILING_HEIGHT = 1.5  # meters
_ISOLATED_RADIUS = 0.01  # meters, for a point with no neighbor


def build_splat_mesh(cloud: Geometry) -> tuple[Geometry, NDArray[np.bool_]]:
    """Return a mesh with two faces per point, and a mask of the one-sided faces: outer walls and ceilings."""
    points = cloud.vertices.astype(np.float64)
    distances, neighbors = KDTree(points).query(points, k=range(1, min(_NEIGHBOR_COUNT, len(points)) + 1))
    offsets = points[neighbors] - points[neighbors].mean(axis=1, keepdims=True)
    directions = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets).eigenvectors
    normal, tangent = directions[:, :, 0], directions[:, :, 2]

    ahead, behind = _compute_occupancy(points, normal)
    overhead = (np.abs(normal[:, 2]) > 0.5) & (points[:, 2] > _MIN_CEILING_HEIGHT)
    normal = np.where(np.where(overhead, normal[:, 2] > 0, ahead < behind)[:, None], -normal, normal)
    outer_wall = (np.abs(normal[:, 2]) < 0.7) & (np.minimum(ahead, behind) < 0.7 * np.maximum(ahead, behind))
    one_sided = (cloud.instances == NO_OBJECT) & (overhead | outer_wall)

    # Squares of this size overlap enough to cover a randomly sampled surface. Outliers are capped in size.
    spacing = distances[:, -1]
    radius = np.maximum(0.84 * np.minimum(spacing, 2.5 * np.median(spacing)), _ISOLATED_RADIUS * (spacing == 0))
    bitangent = np.cross(normal, tangent)
    corners = points[:, None] + radius[:, None, None] * np.stack([tangent, bitangent, -tangent, -bitangent], axis=1)
    faces = 4 * np.arange(len(points))[:, None, None] + np.array([[0, 1, 2], [0, 2, 3]])
    mesh = Geometry(
        corners.reshape(-1, 3).astype(np.float32),
        cloud.colors.repeat(4, axis=0),
        cloud.instances.repeat(4),
        faces.reshape(-1, 3).astype(np.int32),
    )
    return mesh, one_sided.repeat(2)


def _compute_occupancy(points: NDArray[np.float64], normal: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    """Return the floor occupancy 0.5 m ahead of each point along its normal, and 0.5 m behind it."""
    low = points[:, :2].min(axis=0) - 1
    cell = max(_CELL_SIZE, float(np.ptp(points[:, :2], axis=0).max()) / 1000)

    def get_cell_indices(positions: NDArray[np.float64]) -> tuple[NDArray[np.intp], ...]:
        return tuple(((positions[:, :2] - low) / cell).astype(np.intp).T)

    occupancy = np.zeros(((points[:, :2].max(axis=0) + 1 - low) / cell).astype(int) + 1)
    occupancy[get_cell_indices(points)] = 1
    occupancy = uniform_filter(occupancy, 7)
    return [occupancy[get_cell_indices(points + side * normal)] for side in (0.5, -0.5)]
