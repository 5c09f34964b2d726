"""Converts twins of marker layouts into items, by adding a background."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from pgt_bench.errors import InputError
from pgt_bench.hashing import create_rng
from pgt_bench.pictures.backgrounds import build_gray_background, load_photo_collection, sample_clutter_background
from pgt_bench.pictures.layouts import Layout
from pgt_bench.task_kit.balanced_sampling import BalancedSampler
from pgt_bench.task_kit.twins import Twin, build_twin_items, retry_placement, shuffle_variants
from pgt_bench.types import Context, Item, ItemSet, Picture

Background = Literal["grey", "clutter"]

_MAX_ATTEMPTS = 200
_PLACEMENT_REMEDY = "The markers do not fit in the image. Reduce `sizes`, `gaps`, `totals` or `distractors`."


def create_marker_item_set(
    context: Context,
    backgrounds: Sequence[Background],
    build_twin: Callable[[BalancedSampler, random.Random], Twin[Layout]],
) -> ItemSet:
    """Return an endless stream of twins. `build_twin` takes balanced facets from the sampler, and the rest from rng."""
    stream = (context.task, context.version, context.split, context.seed)
    photos = load_photo_collection(context.backgrounds).select_split(context.split) if context.backgrounds else ()

    def select_background(sampler: BalancedSampler, rng: random.Random) -> tuple[str, Picture]:
        if photos:
            return "photo", sampler.sample_level("photo", photos).build_background()
        name = sampler.sample_level("background", backgrounds)
        return name, build_gray_background() if name == "grey" else sample_clutter_background(rng, context.split)

    def build_block(index: int) -> list[Item]:
        sampler, rng = BalancedSampler(stream, index), create_rng(*stream, index)
        twin = retry_placement(context, lambda: build_twin(sampler, rng), _MAX_ATTEMPTS, _PLACEMENT_REMEDY)
        twin = shuffle_variants(twin, rng)
        name, background = select_background(sampler, rng)
        return [
            replace(
                item, cluster=background.spec if photos else item.cluster, facets={**item.facets, "background": name}
            )
            for item in build_twin_items(context, index, [twin], lambda layout: layout.build_picture(background))
        ]

    build_block(0)  # so that an empty list of levels is rejected before a model loads
    return ItemSet(build_block)


def require_positive(context: Context, **parameters: Sequence[float]) -> None:
    for name, levels in parameters.items():
        if not all(level > 0 for level in levels):
            raise InputError(f"Task {context.task}: '{name}' must be above 0.")
