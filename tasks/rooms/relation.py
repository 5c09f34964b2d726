"""The position of one object relative to another. A set shows the same two objects in four relations."""

import math
import random
from collections.abc import Sequence
from typing import Literal

from pgt_bench.prompts import format_choices
from pgt_bench.scenes.built_in.floor_plan import FloorPlan, can_fit_under, compute_half_extent, compute_scale
from pgt_bench.scenes.furniture import FurnitureModel, Placement
from pgt_bench.task_kit.balanced_sampling import BalancedSampler
from pgt_bench.task_kit.twins import Twin, TwinVariant
from pgt_bench.types import Context, ItemSet

from .asset_selection import OPEN_SUPPORT_LABELS, PORTABLE_LABELS, STANDING_LABELS, AssetSelector, build_size_filter
from .blocks import build_room_items, check_level_range, check_not_empty
from .camera_view import CameraView
from .prompts import Prompt, build_claim_prompt, build_name_prompt, build_option_prompt
from .scene_builder import SceneBuilder

Format = Literal["word", "letter", "true_false"]
Layout = tuple[SceneBuilder, Placement, Sequence[Placement]]  # with the anchor, and the subject in each relation

_SUPPORT_RELATIONS = ("left", "right", "on", "under")
_GROUND_RELATIONS = ("left", "right", "in front", "behind")
_PHRASES = {
    "left": "to the left of",
    "right": "to the right of",
    "on": "on top of",
    "under": "under",
    "in front": "in front of",
    "behind": "behind",
}
_WORD_QUESTIONS = (
    "Seen from the camera, where is the {subject} compared with the {anchor}: {choices}?",
    "Which of these describes where the {subject} has been put, going by the {anchor}: {choices}?",
    "Find the {subject} and the {anchor}. From your point of view, where is the first against the second: {choices}?",
    "Locate the {subject} in this room, with the {anchor} as the reference. Choose from {choices}.",
)
_OPTION_QUESTIONS = (  # with the form of their options
    ("Seen from the camera, where is the {subject}?", "{phrase} the {anchor}"),
    ("Find the {subject} in this room. Where has it been put, as you see it?", "{phrase} the {anchor}"),
    ("Which statement fits this view of the room?", "The {subject} is {phrase} the {anchor}."),
    ("Complete the sentence: from where the camera stands, the {subject} is ...", "{phrase} the {anchor}"),
)
_CLAIMS = (
    "seen from the camera, the {subject} is {phrase} the {anchor}",
    "in this view, the {subject} has been put {phrase} the {anchor}",
)


def relation_items(
    context: Context, *, formats: list[Format], gaps: list[float], spans: list[float], distractors: list[int]
) -> ItemSet:
    check_not_empty(context, formats=formats)
    check_level_range(context, "gaps", gaps, 0.05, 0.8)
    check_level_range(context, "spans", spans, 0.4, 0.9)
    check_level_range(context, "distractors", distractors, 0, 5)

    def build_twins(sampler: BalancedSampler, rng: random.Random) -> list[Twin[CameraView]]:
        relations, set_sampler = sampler.branch("relations", (_SUPPORT_RELATIONS, _GROUND_RELATIONS))
        answer_format = set_sampler.sample_level("format", formats)
        gap, span = sampler.sample_level("gap", gaps), sampler.sample_level("span", spans)
        distractor_count, assets = sampler.sample_level("distractors", distractors), AssetSelector(context.split, rng)

        build_layout = _build_support_layout if relations == _SUPPORT_RELATIONS else _build_ground_layout
        builder, anchor, subjects = build_layout(assets, rng, gap, span)
        radius = math.dist(builder.camera.eye, builder.camera.target) / 2
        rest = []
        for _ in range(distractor_count):
            model = assets.select_model(STANDING_LABELS + PORTABLE_LABELS, build_size_filter(min(radius / 2, 0.8)))
            rest.append(builder.place_randomly(model, radius, (-radius, 1.2 + radius / 2), max_overlap=0.2))
        rest += builder.place_background(assets)
        views = [builder.build_view([subject, anchor, *rest]) for subject in subjects]
        for view in reversed(views):  # the last two are the likeliest to hide something
            view.require_visible([0, 1])

        names = {"subject": subjects[0].model.label, "anchor": anchor.model.label}
        facets = {"gap": gap, "span": span, "distractors": distractor_count}
        return [
            Twin(
                prompt.question,
                prompt.instruction,
                [
                    TwinVariant(views[index], answer, {"relation": relations[index]})
                    for index, answer in enumerate(prompt.answers, first)
                ],
                {"format": answer_format, **facets},
            )
            for first, prompt in zip((0, 2), _build_prompts(rng, answer_format, relations, names), strict=True)
        ]

    return build_room_items(context, build_twins)


def _build_support_layout(assets: AssetSelector, rng: random.Random, gap: float, span: float) -> Layout:
    support = assets.select_model(OPEN_SUPPORT_LABELS, lambda model: model.clearance > 0 and bool(model.surface))
    model = assets.select_model(PORTABLE_LABELS, lambda model: can_fit_under(model, support))
    yaw = rng.uniform(-0.5, 0.5)
    beside = compute_half_extent(support)[0] + gap + compute_half_extent(model, yaw)[0]
    width = max(2 * (beside + compute_half_extent(model, yaw)[0]), 1.9)
    builder = SceneBuilder.from_view_width(rng, width / span, rng.uniform(0.22, 0.34), 0.5, rng.uniform(1.9, 2.6))
    anchor, plan = builder.place(support, 0, 0, yaw_offset=0), FloorPlan(builder.shell, rng)
    left, right = (builder.place(model, side * beside, 0, yaw_offset=yaw) for side in (-1, 1))
    subjects = [left, right, *plan.place_on([model], anchor), plan.place_under(model, anchor)]
    builder.reserve_visible(anchor, *subjects)
    return builder, anchor, subjects


def _build_ground_layout(assets: AssetSelector, rng: random.Random, gap: float, span: float) -> Layout:
    first = assets.select_model(STANDING_LABELS, build_size_filter(1.0))
    model = assets.select_model(
        STANDING_LABELS + PORTABLE_LABELS, lambda model: 0.6 < _compute_height(model) / _compute_height(first) < 1.6
    )
    yaws = rng.uniform(-0.5, 0.5), rng.uniform(-0.5, 0.5)
    (half_width, half_depth), (model_width, model_depth) = map(compute_half_extent, (first, model), yaws, strict=True)
    beside = half_width + gap + model_width
    # A tall object hides what is close behind it, so the gap along the line of sight grows with height.
    beyond = half_depth + gap + model_depth + 0.45 * max(_compute_height(first), _compute_height(model))
    width = max(2 * (beside + model_width), 2.2 * beyond)
    slope, wall_distance = rng.uniform(0.45, 0.6), beyond + rng.uniform(1.1, 1.5)
    builder = SceneBuilder.from_view_width(rng, width / span, slope, 0.35, wall_distance)
    anchor = builder.place(first, 0, 0, yaw_offset=yaws[0])
    aside = rng.uniform(-0.6, 0.6) * min(half_width, 0.3 * beyond)
    positions = ((-beside, 0), (beside, 0), (aside, -beyond), (aside, beyond))
    subjects = [builder.place(model, right, back, yaw_offset=yaws[1]) for right, back in positions]
    builder.reserve_visible(anchor, *subjects)
    return builder, anchor, subjects


def _compute_height(model: FurnitureModel) -> float:
    return model.size[2] * compute_scale(model)


def _build_prompts(
    rng: random.Random, answer_format: Format, relations: Sequence[str], names: dict[str, str]
) -> list[Prompt]:
    """Return a prompt for the first two relations and one for the last two. Only a claim differs between them."""

    def format_relations(template: str) -> list[str]:
        return [template.format(phrase=_PHRASES[relation], **names) for relation in relations]

    if answer_format == "true_false":
        claims = format_relations(rng.choice(_CLAIMS))
        return [build_claim_prompt(rng, claims[:2]), build_claim_prompt(rng, claims[2:])]
    if answer_format == "letter":
        question, option = rng.choice(_OPTION_QUESTIONS)
        prompt = build_option_prompt(rng, question.format(**names), format_relations(option))
    else:
        choices = format_choices(rng.sample(relations, len(relations)))
        question = rng.choice(_WORD_QUESTIONS).format(choices=choices, **names)
        prompt = build_name_prompt(rng, question, "word", relations, "position")
    return [prompt._replace(answers=prompt.answers[:2]), prompt._replace(answers=prompt.answers[2:])]
