"""How many objects of a class a room holds. The twin exchanges one or two for others, so the total stays the same."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from pgt_bench.prompts import OPTION_INSTRUCTION, build_option_answer
from pgt_bench.scenes.furniture import FurnitureModel, Placement
from pgt_bench.scenes.labels import pluralize
from pgt_bench.task_kit.balanced_sampling import BalancedSampler
from pgt_bench.task_kit.counting import COUNT_GROUP_SIZE, NUMBER_INSTRUCTIONS, group_counts
from pgt_bench.task_kit.twins import Twin, TwinVariant
from pgt_bench.types import Answer, Context, Facet, ItemSet

from .asset_selection import PORTABLE_LABELS, STANDING_LABELS, AssetSelector, list_models
from .blocks import build_room_items, check_level_range, check_not_empty
from .camera_view import CameraView
from .prompts import Prompt, build_claim_prompt
from .scene_builder import SceneBuilder

Format = Literal["number", "letter", "true_false"]
Setting = Literal["floor", "table"]
PlacementProposer = Callable[[Sequence[FurnitureModel]], Sequence[Placement]]  # one position, for each model
Layout = tuple[SceneBuilder, list[Placement], PlacementProposer]  # with the furniture that the setting needs

# Each model is large enough to see, and a dozen fit in one view.
_SIZE_FILTERS: dict[Setting, Callable[[FurnitureModel], bool]] = {
    "floor": lambda model: max(model.size[:2]) <= 0.6 and 0.2 <= model.size[2] <= 0.95,
    "table": lambda model: max(model.size[:2]) <= 0.24 and 0.008 / model.size[0] <= model.size[2] <= 0.36,
}
_QUESTIONS = (
    "Count the {things} in this room.",
    "Look over the whole room. What is the number of {things}?",
    "How many of the objects here are {things}?",
    "Leaving everything else aside, how many {things} does this view show?",
    "Someone is making a list of this room's contents. How many {things} should go on it?",
)

_CLAIMS = ("the number of {things} in this room is exactly {count}", "counting the {things} in this view gives {count}")


def count_items(
    context: Context, *, formats: list[Format], settings: list[Setting], counts: list[int], distractors: list[int]
) -> ItemSet:
    check_not_empty(context, formats=formats, settings=settings)
    check_level_range(context, "counts", counts, 0, 9)
    check_level_range(context, "distractors", distractors, 0, 5)
    runs = group_counts(context.task, counts)

    def build_twins(sampler: BalancedSampler, rng: random.Random) -> list[Twin[CameraView]]:
        run, run_sampler = sampler.branch("count", runs)
        answer_format, format_sampler = run_sampler.branch("format", formats)
        setting, setting_sampler = sampler.branch("setting", settings)
        # The class stays fixed across attempts. Otherwise classes that pack densely would predict a high count.
        classes = _list_countable_labels(setting, context.split)
        label = setting_sampler.sample_level("class", classes)
        distractor_count = sampler.sample_level("distractors", distractors)
        unused = run_sampler.sample_level("unused count", run)
        fewer, more = (count for count in run if count != unused)

        assets, total = AssetSelector(context.split, rng), run[-1] + distractor_count
        can_fit = _SIZE_FILTERS[setting]
        counted = assets.select_class([label], can_fit)
        distractor_classes = [assets.select_class(classes, can_fit) for _ in range(1 + distractor_count // 2)]
        builder, fixed, propose = (
            _build_floor_layout(rng, total) if setting == "floor" else _build_table_layout(assets, rng, total, counted)
        )
        # A slot lists its class in the variant with fewer objects, then in the variant with more.
        slot_classes = [[counted]] * fewer + [[rng.choice(distractor_classes), counted] for _ in range(more - fewer)]
        slot_classes += [[rng.choice(distractor_classes)] for _ in range(total - more)]
        slot_models = [[rng.choice(models) for models in slot] for slot in rng.sample(slot_classes, total)]
        slots = [builder.reserve_first_free(partial(propose, models), max_overlap=0.35) for models in slot_models]
        fixed += builder.place_background(assets)

        options = rng.sample([fewer, more], 2)
        options.insert(format_sampler.sample_level("unused option", range(COUNT_GROUP_SIZE)), unused)
        prompt, variants = _build_prompt(rng, answer_format, label, [fewer, more], options), []
        for end, count, answer in zip((0, -1), (fewer, more), prompt.answers, strict=True):
            view = builder.build_view([*(slot[end] for slot in slots), *fixed])
            view.require_visible(scene_object.id for scene_object in view.scene.objects if scene_object.label == label)
            variants.append(TwinVariant(view, answer, {"count": count}))
        facets: dict[str, Facet] = {"format": answer_format, "setting": setting, "distractors": distractor_count}
        return [Twin(prompt.question, prompt.instruction, variants, facets)]

    return build_room_items(context, build_twins)


def _list_countable_labels(setting: Setting, split: str) -> list[str]:
    labels = STANDING_LABELS if setting == "floor" else PORTABLE_LABELS
    return [label for label in labels if any(map(_SIZE_FILTERS[setting], list_models(label, split)))]


def _build_floor_layout(rng: random.Random, total: int) -> Layout:
    half = 0.7 + 0.09 * total  # of the side of the patch of floor, in meters
    eye = 1.1 + 1.6 * half, half * rng.uniform(0.9, 1.1) + 1.1
    builder = SceneBuilder(rng, eye, target_height=0.3, wall_distance=half + rng.uniform(0.9, 1.3))

    def propose(models: Sequence[FurnitureModel]) -> list[Placement]:
        right, back = rng.uniform(-half, half), rng.uniform(-half, half)
        return [builder.place(model, right, back) for model in models]

    return builder, [], propose


def _build_table_layout(
    assets: AssetSelector, rng: random.Random, total: int, counted: Sequence[FurnitureModel]
) -> Layout:
    table = assets.select_model(["table"], lambda model: min(model.top) >= 0.8 and bool(model.surface))
    height, widest = table.surface or 0, max(max(model.size[:2]) for model in counted)
    stretch = max(1, 0.85 + 0.04 * total, 2 * widest * math.sqrt(total))  # more objects get a larger table
    width, depth = (round(stretch * length, 3) for length in table.size[:2])
    table = replace(table, size=(width, depth, table.size[2]), top=(stretch * table.top[0], stretch * table.top[1]))
    eye = stretch * rng.uniform(1.4, 1.6), height + stretch * rng.uniform(0.9, 1.15)
    builder = SceneBuilder(rng, eye, height, rng.uniform(1.7, 2.2))
    support = builder.place(table, 0, 0, yaw_offset=0)
    builder.reserve(support)

    def propose(models: Sequence[FurnitureModel]) -> list[Placement]:
        margin = max(math.hypot(*model.size[:2]) for model in models) / 2
        right, back = (rng.uniform(-1, 1) * (min(table.top[axis], table.size[axis]) / 2 - margin) for axis in (0, 1))
        return [builder.place(model, right, back, height, true_size=True) for model in models]

    return builder, [support], propose


def _build_prompt(
    rng: random.Random, answer_format: Format, label: str, counts: Sequence[int], options: Sequence[int]
) -> Prompt:
    plural_label = pluralize(label)
    if answer_format == "true_false":
        claim = rng.choice(_CLAIMS)
        return build_claim_prompt(rng, [claim.format(things=plural_label, count=count) for count in counts])
    question = rng.choice(_QUESTIONS).format(things=plural_label)
    if answer_format == "letter":
        texts = [str(option) for option in options]
        return Prompt(
            question, OPTION_INSTRUCTION, [build_option_answer(texts, options.index(count)) for count in counts]
        )
    return Prompt(question, rng.choice(NUMBER_INSTRUCTIONS), [Answer("number", str(count)) for count in counts])
