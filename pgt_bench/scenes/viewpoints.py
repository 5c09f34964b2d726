"""Chooses the few cameras that together show a room's objects best."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from pgt_bench.scenes.camera import Camera, compute_box_corners
from pgt_bench.scenes.iou import compute_box_bounds
from pgt_bench.scenes.render import render_buffers
from pgt_bench.types.scene import Geometry, SceneObject

Bounds = NDArray[np.float64]  # (2, 3): the low and the high corner of a room

MIN_AREA_FRACTION = 1 / 3000  # of the image: 87 pixels at size 512. A smaller object gets no mark.
_MAX_AREA_FRACTION = 1 / 60  # a larger object is no easier to recognize
_PREVIEW_SIZE = 160
_FIELD_OF_VIEW = 50
_INDOOR_FIELD_OF_VIEW = 70
_INDOOR_HEIGHT = 2.0  # meters


def compute_room_bounds(geometry: Geometry) -> Bounds:
    return np.array([[extreme(column) for column in geometry.vertices.T] for extreme in (np.min, np.max)], float)


def _list_object_corners(objects: Sequence[SceneObject]) -> list[NDArray[np.float64]]:
    return list(map(compute_box_corners, *compute_box_bounds(objects), strict=True))


def is_seen_through_wall(scene_object: SceneObject, camera: Camera, bounds: Bounds) -> bool:
    """Return whether the camera sees a door, wardrobe or similar object through the wall behind it."""
    for axis in (0, 1):
        thickness, width = scene_object.size[axis], scene_object.size[1 - axis]
        is_upright = thickness < min(1.0, scene_object.size[2]) and width > min(0.5, 2.5 * thickness)
        for wall, outwards in zip(bounds[:, axis], (-1, 1), strict=True):
            is_against_wall = abs(wall - scene_object.center[axis]) - thickness / 2 < 0.35
            if is_upright and is_against_wall and outwards * (camera.eye[axis] - scene_object.center[axis]) > 0:
                return True
    return False


def build_top_down_camera(bounds: Bounds, objects: Sequence[SceneObject], size: int) -> Camera:
    """Look straight down on the floor and every object. The tops of the walls may be cut off."""
    floor = compute_box_corners(bounds[0], [*bounds[1, :2], bounds[0, 2]])
    return Camera.fit_to_points(np.vstack([floor, *_list_object_corners(objects)]), (0, 0, -1), 24, size)


def select_perspective_cameras(
    geometry: Geometry, objects: Sequence[SceneObject], count: int, size: int
) -> list[Camera]:
    """Render low-resolution previews, and select those that show the most objects, large and from several sides."""
    bounds = compute_room_bounds(geometry)
    boxes = np.array(_list_object_corners(objects) or [compute_box_corners(*bounds)])
    cameras = list(dict.fromkeys(_generate_candidates(boxes, bounds, size)))
    scores = np.array([_score_visibility(geometry, objects, camera, bounds) for camera in cameras], int)

    def score_selection(selected: Sequence[int]) -> int:
        ranked = np.sort(scores[list(selected)], axis=0)[::-1]
        return int(8 * ranked[:1].sum() + ranked[1:2].sum())

    selected = list(max(combinations(range(len(cameras)), min(count, 3)), key=score_selection))
    while len(selected) < min(count, len(cameras)):
        extensions = ([*selected, index] for index in range(len(cameras)) if index not in selected)
        selected = max(extensions, key=score_selection)
    return [cameras[index] for index in sorted(selected)]


def _generate_candidates(boxes: NDArray[np.float64], bounds: Bounds, size: int) -> Iterator[Camera]:
    """Look towards each wall and each corner, at the objects in the far part of the room. `boxes` is (N, 8, 3)."""
    centers, room_center, half = boxes.mean(axis=1), bounds.mean(axis=0), np.ptp(bounds, axis=0) / 2
    for octant in range(8):
        x, y = round(math.cos(octant * math.pi / 4 + 0.12), 4), round(math.sin(octant * math.pi / 4 + 0.12), 4)
        along = centers[:, 0] * x + centers[:, 1] * y
        for fraction, slope in ((0.6, 0.7), (0.3, 0.55)):
            far = along >= along.max() - fraction * np.ptp(along) - 1e-6
            # The outer edges of large objects may be cut off, which brings the camera nearer to the small ones.
            points = centers[far, None] + 0.75 * (boxes[far] - centers[far, None])
            min_box = centers[far].mean(axis=0) + compute_box_corners([-0.5] * 3, [0.5] * 3)
            yield Camera.fit_to_points(np.vstack([*points, min_box]), (x, y, -slope), _FIELD_OF_VIEW, size)
        # From inside the room, objects against the near wall occlude nothing.
        eye = np.array([*(room_center[:2] - 0.6 * half[:2] * (x, y)), _INDOOR_HEIGHT])
        yield Camera.looking_at(eye, eye + np.array([x, y, -0.45]), _INDOOR_FIELD_OF_VIEW, size)


def _score_visibility(geometry: Geometry, objects: Sequence[SceneObject], camera: Camera, bounds: Bounds) -> list[int]:
    """Score each object: 0 if it is too small to mark, and otherwise increasing with the logarithm of its area."""
    areas = render_buffers(geometry, camera.resize(_PREVIEW_SIZE)).areas
    fractions = (areas.get(scene_object.id, 0) / _PREVIEW_SIZE**2 for scene_object in objects)
    relative_areas = [min(fraction, _MAX_AREA_FRACTION) / MIN_AREA_FRACTION for fraction in fractions]
    return [
        0 if area < 1.2 or is_seen_through_wall(scene_object, camera, bounds) else round(300 + 100 * math.log2(area))
        for scene_object, area in zip(objects, relative_areas, strict=True)
    ]
