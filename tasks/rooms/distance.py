"""Which of two objects is nearer to a third, in the room. The twin exchanges their positions.

One stands to the side of the third and the other beyond it, where perspective shortens its distance. That one is always
the nearer in the image, and the higher; in exactly half of the twins it is the nearer in the room.
"""

import math
import random
from typing import Literal

from pgt_bench.errors import PlacementError
from pgt_bench.scenes.built_in.floor_plan import Rectangle
from pgt_bench.scenes.furniture import Placement
from pgt_bench.scenes.render import Buffers
from pgt_bench.task_kit.balanced_sampling import BalancedSampler
from pgt_bench.task_kit.twins import Twin, TwinVariant
from pgt_bench.types import Context, ItemSet

from .asset_selection import STANDING_LABELS, AssetSelector, build_size_filter, compute_apparent_size
from .blocks import AGREEMENTS, build_room_items, check_level_range, check_not_empty
from .camera_view import CameraView, VisibleRegion
from .prompts import ComparisonTemplates
from .scene_builder import SceneBuilder

Format = Literal["word", "label", "letter", "true_false"]

_MIN_RATIO = 1.2  # by every other measure: between facing sides, between visible parts, and in the image
_MIN_SIZE_RATIO = 1.6  # between the candidates, so that one is likely to look the bigger from either place
_QUESTIONS = (
    "Measured in metres across the room, which is {comparison} {reference}: {one} or {other}?",
    "Imagine a tape measure laid on the floor. Is {one} or {other} {comparison} {reference}?",
    "Going by true distance, not by how the picture looks, which stands {comparison} {reference}: {one} or {other}?",
    "Compare {one} with {other}. In the room itself, which of them is {comparison} {reference}?",
)
_CLAIMS = (
    "measured in metres, {one} is {comparison} {reference} than {other} is",
    "in the room itself, {one} stands {comparison} {reference} than {other} does",
)
_TEMPLATES = ComparisonTemplates(_QUESTIONS, _CLAIMS)


def distance_items(context: Context, *, formats: list[Format], ratios: list[float], distractors: list[int]) -> ItemSet:
    check_not_empty(context, formats=formats)
    check_level_range(context, "ratios", ratios, 1.3, 2.5)
    check_level_range(context, "distractors", distractors, 0, 5)

    def build_twins(sampler: BalancedSampler, rng: random.Random) -> list[Twin[CameraView]]:
        cue, cue_sampler = sampler.branch("picture distance", AGREEMENTS)
        answer_format, ratio = cue_sampler.sample_level("format", formats), cue_sampler.sample_level("ratio", ratios)
        distractor_count, assets = sampler.sample_level("distractors", distractors), AssetSelector(context.split, rng)

        eye = rng.uniform(3.2, 3.7), rng.uniform(1.5, 1.9)
        builder = SceneBuilder(rng, eye, target_height=0.3, wall_distance=rng.uniform(2.2, 2.7))
        layouts = _place_variants(builder, assets, ratio, cue == "agrees")
        models = (assets.select_model(STANDING_LABELS, build_size_filter(0.9)) for _ in range(distractor_count))
        rest = [builder.place_randomly(model, 2.0, (-1.2, 1.8), max_overlap=0.1) for model in models]
        rest += builder.place_background(assets)

        labels = [placement.model.label for placement in layouts[0]]
        is_tagged = answer_format == "label"
        names = rng.sample("ABC", 3) if is_tagged else labels
        phrase, noun = ("object {}", "letter") if is_tagged else ("the {}", "object's name")
        candidates = {name: phrase.format(name) for name in names[:2]}
        prompt = _TEMPLATES.build_prompt(rng, answer_format, candidates, phrase.format(names[2]), noun)
        variants, first_is_bigger = [], set()
        for near, (layout, answer) in enumerate(zip(layouts, prompt.answers, strict=True)):
            view = builder.build_view([*layout, *rest])
            buffers = view.require_visible(range(3))
            _check_distances(view, buffers, near, cue == "agrees")
            first_is_bigger.add(buffers.areas[0] > buffers.areas[1])
            variants.append(TwinVariant(view.add_tags(buffers, dict(enumerate(names))) if is_tagged else view, answer))
        if len(first_is_bigger) > 1:  # if one is bigger in both variants, the size cue scores chance
            raise PlacementError
        facets = {"format": answer_format, "marker": "tag" if is_tagged else "name", "nearer_in_picture": cue}
        difficulty = {"distance_ratio": ratio, "distractors": distractor_count}
        return [Twin(prompt.question, prompt.instruction, variants, {**facets, **difficulty})]

    return build_room_items(context, build_twins)


def _place_variants(
    builder: SceneBuilder, assets: AssetSelector, ratio: float, near_is_in_line: bool
) -> list[list[Placement]]:
    """Return the two candidates and the anchor twice: with the first candidate nearer, then the second."""
    rng = builder.rng
    one, other, third = (
        assets.select_model(STANDING_LABELS, lambda model: 0.3 < max(model.size) < 0.95) for _ in range(3)
    )
    if 1 / _MIN_SIZE_RATIO < compute_apparent_size(one) / compute_apparent_size(other) < _MIN_SIZE_RATIO:
        raise PlacementError
    near = rng.uniform(1.7, 2.2) / max(ratio, 1.7)
    in_line, lateral = (near, near * ratio) if near_is_in_line else (near * ratio, near)
    side = rng.choice((-1, 1))
    in_line_angle, lateral_angle = rng.uniform(-0.45, 0.45), rng.uniform(-0.25, 0.15)
    x, y = -side * lateral / 2 + rng.uniform(-0.2, 0.2), -in_line / 2 + rng.uniform(-0.1, 0.3)
    positions = [
        (x + in_line * math.sin(in_line_angle), y + in_line * math.cos(in_line_angle)),
        (x + side * lateral * math.cos(lateral_angle), y + lateral * math.sin(lateral_angle)),
    ][:: 1 if near_is_in_line else -1]
    anchor = builder.place(third, x, y)
    builder.reserve_visible(anchor)
    at_near, at_far = ([builder.place(model, *position) for model in (one, other)] for position in positions)
    for alternatives in (at_near, at_far):
        builder.reserve_visible(*alternatives, max_overlap=0.55)
    anchor_pixel = builder.project_center(anchor)[:2]
    nears, fars = ([math.dist(builder.project_center(p)[:2], anchor_pixel) for p in at] for at in (at_near, at_far))
    if not near_is_in_line and min(nears) < _MIN_RATIO * max(fars):
        raise PlacementError
    return [[at_near[0], at_far[1], anchor], [at_far[0], at_near[1], anchor]]


def _check_distances(view: CameraView, buffers: Buffers, near: int, image_agrees: bool) -> None:
    """Confirm which candidate is the nearer, in the room and in the image."""
    *candidates, anchor = (VisibleRegion.from_buffers(id, buffers, view.camera) for id in range(3))
    in_room = [math.dist(region.points.mean(axis=0), anchor.points.mean(axis=0)) for region in candidates]
    in_image = [math.dist(region.pixels.mean(axis=0), anchor.pixels.mean(axis=0)) for region in candidates]
    *footprints, anchors = (Rectangle(*t.center[:2], t.size[0] / 2, t.size[1] / 2) for t in view.scene.objects[:3])
    gaps = [footprint.compute_distance(anchors) + 0.1 * (id == near) for id, footprint in enumerate(footprints)]
    for distances, nearest in ((in_room, near), (gaps, near), (in_image, near if image_agrees else 1 - near)):
        if distances[1 - nearest] < _MIN_RATIO * distances[nearest]:
            raise PlacementError
