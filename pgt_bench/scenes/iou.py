"""Intersection over union of axis-aligned boxes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pgt_bench.types.scene import SceneObject


def compute_iou_matrix(first: Sequence[SceneObject], second: Sequence[SceneObject]) -> NDArray[np.float64]:
    """Return the pairwise IoU, shaped (len(first), len(second)). It is 0 for a box with no volume."""
    (low, high), (other_low, other_high) = compute_box_bounds(first)[:, :, None], compute_box_bounds(second)[:, None]
    intersection = (np.minimum(high, other_high) - np.maximum(low, other_low)).clip(0).prod(axis=-1)
    union = (high - low).prod(axis=-1) + (other_high - other_low).prod(axis=-1) - intersection
    return np.asarray(np.divide(intersection, union, out=np.zeros_like(intersection), where=union > 0))


def compute_box_bounds(objects: Sequence[SceneObject]) -> NDArray[np.float64]:
    """Return (2, N, 3): the minimum corners, then the maximum corners."""
    centers, sizes = np.array([(box.center, box.size) for box in objects]).reshape(-1, 2, 3).swapaxes(0, 1)
    return np.stack([centers - sizes / 2, centers + sizes / 2])
