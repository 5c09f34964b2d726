"""Turns a task's twins into items, and checks its parameters."""

import random
from collections.abc import Callable, Sequence

from pgt_bench.errors import InputError
from pgt_bench.hashing import create_rng
from pgt_bench.task_kit.balanced_sampling import BalancedSampler
from pgt_bench.task_kit.twins import Twin, build_twin_items, retry_placement, shuffle_variants
from pgt_bench.types import Context, Item, ItemSet

from .camera_view import CameraView

AGREEMENTS = ("agrees", "disagrees")  # of a cue with the truth
_MAX_ATTEMPTS = 2000
_PLACEMENT_REMEDY = "The objects do not fit in a room. Ask for fewer objects or milder ratios."


def build_room_items(
    context: Context, build_twins: Callable[[BalancedSampler, random.Random], Sequence[Twin[CameraView]]]
) -> ItemSet:
    """Return an endless stream of blocks, each a twin or a set of two twins."""
    stream = (context.task, context.version, context.split, context.seed)

    def build_block(index: int) -> list[Item]:
        sampler, rng = BalancedSampler(stream, index), create_rng(*stream, index)
        twins = retry_placement(context, lambda: build_twins(sampler, rng), _MAX_ATTEMPTS, _PLACEMENT_REMEDY)
        shuffled = [shuffle_variants(twin, rng) for twin in rng.sample(twins, len(twins))]
        return build_twin_items(context, index, shuffled, CameraView.build_picture)

    return ItemSet(build_block)


def check_not_empty(context: Context, **parameters: Sequence[str]) -> None:
    for name, levels in parameters.items():
        if not levels:
            raise InputError(f"Task {context.task}: '{name}' must list at least one level.")


def check_level_range(context: Context, name: str, levels: Sequence[float], minimum: float, maximum: float) -> None:
    if not levels or not all(minimum <= level <= maximum for level in levels):
        raise InputError(
            f"Task {context.task}: '{name}' must list at least one level, each from {minimum} to {maximum}."
        )
