"""Which of two marked points or objects is nearer to the camera. The twin exchanges the marks.

"Lower in the image" and "bigger in the image" each point to the nearer one in exactly half of the twins,
independently: every four twins hold the four combinations.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pgt_bench.errors import PlacementError
from pgt_bench.pictures.markers import Marker
from pgt_bench.scenes.built_in.floor_plan import compute_scale
from pgt_bench.scenes.camera import Camera
from pgt_bench.scenes.furniture import FurnitureModel, Placement
from pgt_bench.scenes.render import Buffers
from pgt_bench.task_kit.balanced_sampling import BalancedSampler
from pgt_bench.task_kit.twins import Twin, TwinVariant
from pgt_bench.types import Context, ItemSet

from . import asset_selection
from .asset_selection import PORTABLE_LABELS, STANDING_LABELS, AssetSelector, build_size_filter, compute_apparent_size
from .blocks import AGREEMENTS, build_room_items, check_level_range, check_not_empty
from .camera_view import CameraView, VisibleRegion
from .prompts import ComparisonTemplates
from .scene_builder import SceneBuilder

Format = Literal["label", "letter", "true_false"]
MarkerStyle = Literal["point", "tag", "box"]
ViewMarker = Callable[[Sequence[str]], CameraView]  # marks the nearer and the farther with two names

_TOLERANCE = 0.05  # between the measured depth ratio and the sampled level
_MIN_DISTANCE_RATIO = (
    1.1  # by straight-line distance and by distance along the floor, so that all readings of "near" agree
)
_MIN_ROW_OFFSET = 8  # pixels by which a mark is clearly lower
_MIN_AREA_RATIO = 1.2  # ratio of areas by which an object is clearly bigger
_DOT_SIZE = 0.05
_DOT_CLEARANCE = 6  # pixels of the same smooth surface around a point
_MIN_DOT_OBJECT_AREA = 1500  # visible pixels of an object under a point; a dot and its letter would hide a smaller one
_LETTERS = ("AB", "PQ", "XY")  # the first would clash with the letters of options
_VIEWERS = ("the camera", "the viewer", "you")
_QUESTIONS = (
    "Which lies {comparison} {reference}, {one} or {other}?",
    "Judge the depth of {one} and {other}. Which of them is {comparison} {reference}?",
    "In the room itself, is {one} or {other} {comparison} {reference}?",
    "Look at {one} and {other}. Pick the one that is {comparison} {reference}.",
)
_CLAIMS = (
    "{one} is {comparison} {reference} than {other}",
    "in the room, {one} lies {comparison} {reference} than {other}",
)
_TEMPLATES = ComparisonTemplates(_QUESTIONS, _CLAIMS)
_PHRASES = {"point": "point {}", "tag": "object {}", "box": "the object in the {} box"}


@dataclass(frozen=True)
class _DepthGoal:
    ratio: float  # of the farther depth to the nearer
    near_is_lower: bool
    near_is_bigger: bool


def depth_items(context: Context, *, formats: list[Format], markers: list[MarkerStyle], ratios: list[float]) -> ItemSet:
    check_not_empty(context, formats=formats, markers=markers)
    check_level_range(context, "ratios", ratios, 1.15, 1.9)

    def build_twins(sampler: BalancedSampler, rng: random.Random) -> list[Twin[CameraView]]:
        (lower, bigger), cue_sampler = sampler.branch("cues", list(product(AGREEMENTS, repeat=2)))
        marker, sampled_format = cue_sampler.sample_level("marker", markers), sampler.sample_level("format", formats)
        ratio = cue_sampler.sample_level("ratio", ratios)
        goal = _DepthGoal(ratio, lower == "agrees", bigger == "agrees")

        assets = AssetSelector(context.split, rng)
        eye = 2.8, rng.uniform(1.15, 1.45)
        builder = SceneBuilder(rng, eye, target_height=rng.uniform(0.5, 0.7), wall_distance=rng.uniform(2.6, 3.2))
        placements = _place_pair(builder, assets, goal)
        for _ in range(2):
            model = assets.select_model(STANDING_LABELS, build_size_filter(1.2))
            placements.append(builder.place_randomly(model, 2.0, (-0.4, 2.2), max_overlap=0.1))
        view = builder.build_view(placements + builder.place_background(assets))
        mark_view = _mark_points(view, goal, rng) if marker == "point" else _mark_objects(view, goal, marker)

        names = ("red", "blue") if marker == "box" else tuple(rng.choice(_LETTERS[sampled_format == "letter" :]))
        answer_format = "word" if (sampled_format, marker) == ("label", "box") else sampled_format
        phrases = {name: _PHRASES[marker].format(name) for name in names}
        noun = "box's colour" if marker == "box" else "letter"
        prompt = _TEMPLATES.build_prompt(rng, answer_format, phrases, rng.choice(_VIEWERS), noun)
        variants = list(map(TwinVariant, map(mark_view, (names, names[::-1])), prompt.answers, strict=True))
        facets = {"format": answer_format, "marker": marker}
        cues = {"lower_is_nearer": lower, "bigger_is_nearer": bigger}
        return [Twin(prompt.question, prompt.instruction, variants, {**facets, **cues, "depth_ratio": ratio})]

    return build_room_items(context, build_twins)


def _place_pair(builder: SceneBuilder, assets: AssetSelector, goal: _DepthGoal) -> list[Placement]:
    """Return the nearer object, the farther, and the furniture that supports one of them.

    Of two objects on the floor, the nearer always reaches lower in the image. So one is raised, and it is the nearer
    when it has to be higher: "the raised one is nearer" is then also correct half of the time.
    """
    rng = builder.rng
    far = rng.uniform(3.2, 4.3) if goal.ratio < 1.5 else rng.uniform(3.8, 4.5)
    side, raised = rng.choice((-1, 1)), int(goal.near_is_lower)
    depths = far / goal.ratio * rng.uniform(0.9, 1.1), far
    positions = [
        (sign * rng.uniform(0.1, 0.3) * depth, depth - 2.8) for sign, depth in zip((side, -side), depths, strict=True)
    ]

    furniture = assets.select_model(asset_selection.SUPPORT_LABELS, lambda model: 0.6 < (model.surface or 0) < 0.95)
    on_top = assets.select_model(
        PORTABLE_LABELS, lambda model: max(model.size[:2]) * compute_scale(model) < min(furniture.top)
    )

    def has_valid_size(model: FurnitureModel) -> bool:
        near, beyond = (compute_apparent_size(model), compute_apparent_size(on_top))[:: 1 if raised else -1]
        size_ratio = near * goal.ratio / beyond
        return 1.25 < (size_ratio if goal.near_is_bigger else 1 / size_ratio) < 2.6 and model.size[2] < 1.2

    floor_model = assets.select_model(STANDING_LABELS + PORTABLE_LABELS, has_valid_size)
    standing = builder.place(floor_model, *positions[1 - raised])
    lifted = builder.place(on_top, *positions[raised], z=furniture.surface or 0, yaw_offset=rng.uniform(-0.3, 0.3))
    right, back = positions[raised]
    overhang = max(min(furniture.top[0], furniture.size[0]) - 1.5 * max(on_top.size[:2]) * compute_scale(on_top), 0) / 2
    support = builder.place(furniture, right + math.copysign(rng.uniform(0, overhang), right), back, yaw_offset=0)
    builder.reserve(support)
    builder.reserve_visible(lifted)
    builder.reserve_visible(standing, max_overlap=0.3)
    pair = [standing, lifted] if raised else [lifted, standing]
    (_, near_row, near_depth), (_, far_row, far_depth) = map(builder.project_center, pair)
    row_offset = (near_row - far_row) * (1 if goal.near_is_lower else -1)
    if row_offset < _MIN_ROW_OFFSET or abs(far_depth / near_depth / goal.ratio - 1) > _TOLERANCE:
        raise PlacementError
    return [*pair, support]


def _compute_distances(points: NDArray[np.float64], camera: Camera) -> NDArray[np.float64]:
    """Return (N, 3): depth along the camera's axis, distance from the camera, and horizontal distance."""
    squares, depths = (points - camera.eye) ** 2, camera.project(points)[:, 2]
    return np.column_stack([depths, np.sqrt(squares.sum(axis=1)), np.sqrt(squares[:, :2].sum(axis=1))])


def _is_goal_met(
    goal: _DepthGoal, ratios: NDArray[np.float64], row_offset: NDArray[np.float64], size_ratio: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """The last axis of each array holds several measures: far/near distance ratios, pixel rows by which the nearer
    object is lower, and near/far area ratios."""
    return np.asarray(
        (np.abs(ratios[..., 0] / goal.ratio - 1) <= _TOLERANCE)
        & (ratios >= _MIN_DISTANCE_RATIO).all(axis=-1)
        & ((row_offset if goal.near_is_lower else -row_offset) >= _MIN_ROW_OFFSET).all(axis=-1)
        & ((size_ratio if goal.near_is_bigger else 1 / size_ratio) >= _MIN_AREA_RATIO).all(axis=-1)
    )


def _mark_objects(view: CameraView, goal: _DepthGoal, marker: MarkerStyle) -> ViewMarker:
    buffers = view.require_visible(range(2))
    regions = [VisibleRegion.from_buffers(id, buffers, view.camera) for id in range(2)]
    near, far = (_compute_distances(region.points, view.camera) for region in regions)
    ratios = np.array([*np.median(far, axis=0) / np.median(near, axis=0), far[:, 0].min() / near[:, 0].min()])
    heights, areas = (np.array(list(map(measure, regions))) for measure in (_measure_rows, _measure_areas))
    if not _is_goal_met(goal, ratios, heights[0] - heights[1], areas[0] / areas[1]):
        raise PlacementError
    if marker == "tag":
        return lambda names: view.add_tags(buffers, dict(enumerate(names)))
    return lambda names: replace(view, boxes=tuple(zip(names, (region.box for region in regions), strict=True)))


def _measure_rows(region: VisibleRegion) -> list[float]:
    """Return the pixel rows of the object's centroid, its box's center and its base."""
    _, top, _, bottom = region.box
    return [region.pixels[:, 1].mean(), (top + bottom) / 2, bottom]


def _measure_areas(region: VisibleRegion) -> list[float]:
    left, top, right, bottom = region.box
    return [len(region.pixels), (right - left) * (bottom - top)]


def _mark_points(view: CameraView, goal: _DepthGoal, rng: random.Random) -> ViewMarker:
    """Choose two points on any two objects. A point's size is that of the object under it."""
    buffers, size = view.require_visible(()), view.camera.size
    x, y = _find_smooth_pixels(buffers)
    points = view.camera.unproject(x + 0.5, y + 0.5, buffers.depth[y, x])
    distances = _compute_distances(points, view.camera)
    ids = buffers.instances[y, x]
    areas = np.array([buffers.areas[id] for id in ids.tolist()], float)
    # Height in the room (centimeters) goes with height in the image, so that it is no cue either.
    vertical_cues = np.column_stack([y, -100 * points[:, 2]])
    row_offset, size_ratio = vertical_cues[:, None] - vertical_cues, (areas[:, None] / areas)[..., None]
    is_separated = np.maximum(np.abs(x[:, None] - x), np.abs(y[:, None] - y)) >= 60
    pairs = np.argwhere(_is_goal_met(goal, distances / distances[:, None], row_offset, size_ratio) & is_separated)
    if not len(pairs):
        raise PlacementError
    # Each pair of objects is as likely as any other, or nearly every point would lie on a wardrobe or a sofa.
    objects = rng.choice(np.unique(ids[pairs], axis=0).tolist())
    selected = rng.choice(pairs[(ids[pairs] == objects).all(axis=1)].tolist())
    positions = [(round(int(x[index]) / size, 4), round(int(y[index]) / size, 4)) for index in selected]
    dots = [Marker("labelled_dot", "red", column, row, _DOT_SIZE) for column, row in positions]
    return lambda names: replace(view, dots=tuple(dot._replace(label=n) for dot, n in zip(dots, names, strict=True)))


def _find_smooth_pixels(buffers: Buffers) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the columns and rows of grid pixels whose neighborhood is one object with no depth discontinuity."""
    steps = np.arange(40, len(buffers.depth) - 24, 12)
    x, y = (grid.ravel() for grid in np.meshgrid(steps, steps))
    offsets = np.arange(-_DOT_CLEARANCE, _DOT_CLEARANCE + 1, 2)
    window = y[:, None, None] + offsets[:, None], x[:, None, None] + offsets
    ids, depths = (buffer[window].reshape(len(x), -1) for buffer in (buffers.instances, buffers.depth))
    is_smooth = (ids.min(axis=1) == ids.max(axis=1)) & (depths.max(axis=1) < 1.06 * depths.min(axis=1))
    is_smooth &= np.isin(ids[:, 0], [id for id, area in buffers.areas.items() if area >= _MIN_DOT_OBJECT_AREA])
    return x[is_smooth], y[is_smooth]
