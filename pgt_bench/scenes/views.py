"""Renders a scene for an image-only model: a top-down view and a few perspective views, with ID marks."""

import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pgt_bench.errors import DataUnavailableError
from pgt_bench.hashing import compute_digest
from pgt_bench.scenes import viewpoints
from pgt_bench.scenes.camera import DEFAULT_SIZE, Camera
from pgt_bench.scenes.id_labels import Mark, draw_marks, place_marks
from pgt_bench.scenes.labels import STRUCTURAL_LABELS
from pgt_bench.scenes.render import Buffers, compute_unoccluded_areas, render, render_buffers
from pgt_bench.scenes.viewpoints import MIN_AREA_FRACTION, compute_room_bounds, is_seen_through_wall
from pgt_bench.types import Picture
from pgt_bench.types.scene import NO_OBJECT, Geometry, Scene, SceneObject

_MIN_VISIBLE_FRACTION = 0.35  # of the unoccluded area, unless the object fills _LARGE_AREA_FRACTION
_LARGE_AREA_FRACTION = 1 / 100
_MIN_TOP_DOWN_FRACTION = 1 / 500  # for an object in no other view: from above, small objects look alike
_MAX_MARK_COUNT = 40  # per view; beyond it, an object is marked only in its best view
_CEILING_HEIGHT = 2.1  # meters; NO_OBJECT geometry entirely above it is treated as ceiling
_MIN_BRIGHTNESS = 120  # of 255; darker walls and floors indicate an underexposed scan


@dataclass(frozen=True)
class View:
    """Stores no pixels, so that items can retain it cheaply."""

    scene: Scene = field(repr=False)
    camera: Camera
    marks: Mapping[int, Mark]  # by object id

    @property
    def buffers(self) -> Buffers:
        return render_buffers(_build_open_geometry(self.scene), self.camera)

    @property
    def picture(self) -> Picture:
        marks = tuple(self.marks.values())
        spec = compute_digest("view", self.scene.spec, astuple(self.camera), [astuple(mark) for mark in marks])
        return Picture(spec, partial(_draw_view, self.scene, self.camera, marks))


@dataclass(frozen=True)
class SceneViews:
    views: tuple[View, ...]  # the top-down view first
    marked: frozenset[int]  # objects that are clearly visible and carry a mark in some view: only these may be asked
    glimpsed: frozenset[int]  # objects of which any pixel is visible, walls, floors and ceilings aside

    @property
    def pictures(self) -> tuple[Picture, ...]:
        return tuple(view.picture for view in self.views)


def scene_views(
    scene: Scene, framing: Scene | None = None, perspectives: int = 3, size: int = DEFAULT_SIZE
) -> SceneViews:
    """Select views and marks; color is rendered on demand. Scenes with the same `framing` get the same cameras."""
    return _build_views(scene, _select_cameras(framing or scene, perspectives, size))


@lru_cache(maxsize=128)
def _select_cameras(scene: Scene, perspectives: int, size: int) -> tuple[Camera, ...]:
    geometry, objects = _build_open_geometry(scene), _list_markable_objects(scene)
    top_down = viewpoints.build_top_down_camera(compute_room_bounds(geometry), objects, size)
    return top_down, *viewpoints.select_perspective_cameras(geometry, objects, perspectives, size)


@lru_cache(maxsize=128)
def _build_views(scene: Scene, cameras: tuple[Camera, ...]) -> SceneViews:
    buffers = [render_buffers(_build_open_geometry(scene), camera) for camera in cameras]
    top_down_areas, *clear = map(partial(_measure_clear_areas, scene), cameras, buffers, strict=True)
    pixel_count = buffers[0].instances.size
    clear = [{id: area for id, area in areas.items() if area >= MIN_AREA_FRACTION * pixel_count} for areas in clear]
    max_areas = {id: max(areas.get(id, 0) for areas in clear) for areas in clear for id in areas}
    min_area = _MIN_TOP_DOWN_FRACTION * pixel_count
    top_down_areas = {id: area for id, area in top_down_areas.items() if id in max_areas or area >= min_area}
    views = tuple(
        View(scene, camera, place_marks(rendered, {id: str(id) for id in _select_marked_ids(areas, max_areas)}))
        for camera, rendered, areas in zip(cameras, buffers, [top_down_areas, *clear], strict=True)
    )
    markable_ids = {scene_object.id for scene_object in _list_markable_objects(scene)}
    glimpsed = frozenset(id for rendered in buffers for id in rendered.areas) & markable_ids
    return SceneViews(views, frozenset(id for view in views for id in view.marks), glimpsed)


def _measure_clear_areas(scene: Scene, camera: Camera, rendered: Buffers) -> dict[int, int]:
    """Return the visible pixel count of each object that is neither mostly occluded nor seen through a wall."""
    geometry, pixel_count = _build_open_geometry(scene), rendered.instances.size
    unoccluded, bounds = compute_unoccluded_areas(geometry, camera), compute_room_bounds(geometry)
    return {
        scene_object.id: area
        for scene_object in _list_markable_objects(scene)
        if (area := rendered.areas.get(scene_object.id, 0)) >= MIN_AREA_FRACTION * pixel_count / 3
        and area >= min(_MIN_VISIBLE_FRACTION * unoccluded[scene_object.id], _LARGE_AREA_FRACTION * pixel_count)
        and not is_seen_through_wall(scene_object, camera, bounds)
    }


def _select_marked_ids(areas: Mapping[int, int], max_areas: Mapping[int, int]) -> list[int]:
    """Return the IDs that no perspective view shows larger, then the largest others up to `_MAX_MARK_COUNT`."""
    required = [id for id, area in areas.items() if max_areas.get(id, area) == area]
    others = sorted(areas.keys() - required, key=lambda id: (-areas[id], id))
    return required + others[: max(_MAX_MARK_COUNT - len(required), 0)]


def _list_markable_objects(scene: Scene) -> list[SceneObject]:
    return [obj for obj in scene.objects if obj.label not in STRUCTURAL_LABELS and not _is_ceiling(obj)]


def _is_ceiling(scene_object: SceneObject) -> bool:
    """Some label sets have no ceiling class, so any wide overhead object counts as a ceiling."""
    overhead = scene_object.bottom > 1.6 and min(scene_object.size[:2]) > 1.5
    return scene_object.label == "ceiling" or overhead


@lru_cache(maxsize=4)
def _build_open_geometry(scene: Scene) -> Geometry:
    """Return the geometry without its ceiling, and with walls and floors as NO_OBJECT, which is back-face culled."""
    geometry = scene.geometry() if scene.geometry else None
    if geometry is None or not len(geometry.vertices):
        raise DataUnavailableError(f"The scene {scene.name} has boxes only. Views need its mesh or its points.")
    structural_ids = [scene_object.id for scene_object in scene.objects if scene_object.label in STRUCTURAL_LABELS]
    instances = np.where(np.isin(geometry.instances, structural_ids), NO_OBJECT, geometry.instances).astype(np.int32)
    ceiling = np.isin(geometry.instances, [scene_object.id for scene_object in filter(_is_ceiling, scene.objects)])
    ceiling |= (instances == NO_OBJECT) & (geometry.vertices[:, 2] > _CEILING_HEIGHT)
    colors = _brighten_colors(geometry.colors, instances == NO_OBJECT)
    if geometry.faces is None:
        return Geometry(geometry.vertices[~ceiling], colors[~ceiling], instances[~ceiling])
    return Geometry(geometry.vertices, colors, instances, geometry.faces[~ceiling[geometry.faces].all(axis=1)])


def _brighten_colors(colors: NDArray[np.uint8], structure: NDArray[np.bool_]) -> NDArray[np.uint8]:
    level = float(np.median(colors[structure].max(axis=1))) if structure.any() else _MIN_BRIGHTNESS
    if level >= _MIN_BRIGHTNESS:
        return colors
    gamma = max(math.log(_MIN_BRIGHTNESS / 255) / math.log(max(level, 1) / 255), 0.6)
    return np.asarray((255 * (np.arange(256) / 255) ** gamma).round().astype(np.uint8)[colors])


def _draw_view(scene: Scene, camera: Camera, marks: tuple[Mark, ...]) -> Image.Image:
    return draw_marks(Image.fromarray(_render_color(scene, camera)), marks)


@lru_cache(maxsize=16)
def _render_color(scene: Scene, camera: Camera) -> NDArray[np.uint8]:
    return render(_build_open_geometry(scene), camera).colour
