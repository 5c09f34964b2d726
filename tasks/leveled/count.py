"""How many objects of one kind there are. From level 3 the twin replaces objects, so the total reveals nothing."""

import random
from typing import NamedTuple

from pgt_bench.prompts import format_choices
from pgt_bench.scenes.labels import pluralize
from pgt_bench.task_kit.balanced_sampling import BalancedSampler
from pgt_bench.task_kit.twins import Twin, TwinVariant
from pgt_bench.types import Answer, Context, ItemSet

from .levels import ALL_LEVELS, create_leveled_item_set
from .object_choice import CHOICE_COUNT, sample_answer_indices
from .sprite_layout import SpriteLayout, scatter_points


class _Level(NamedTuple):
    side: int
    sprite_size: int
    first_choices: range  # the least of the consecutive counts that a question offers
    total: int | None = None  # of all kinds; None if only the counted kind is shown
    has_similar_distractors: bool = False  # they have the counted kind's colors, and every object is rotated


_LEVELS = (
    _Level(512, 150, range(1, 2)),
    _Level(512, 96, range(2, 3)),
    _Level(512, 80, range(2, 4), 9),
    _Level(768, 64, range(6, 11), 26),
    _Level(1024, 52, range(18, 28), 80, True),
    _Level(1024, 28, range(180, 240), 500, True),
)
_FIRST_LEVEL_WITH_LIST = 4  # small models tend to repeat the first choice of a list
_SIMILAR_GROUPS = (
    ("apple", "balloon", "heart", "mushroom"),
    ("bell", "lemon", "pear", "star"),
    ("burger", "cookie", "donut", "pumpkin"),
    ("cat", "dog", "lion", "monkey"),
)


def build_items(context: Context, *, levels: tuple[int, ...] = ALL_LEVELS) -> ItemSet:
    return create_leveled_item_set(context, levels, _build_twin, SpriteLayout.build_picture)


def _build_twin(level: int, sampler: BalancedSampler, rng: random.Random) -> Twin[SpriteLayout]:
    side, sprite_size, first_choices, total, has_similar_distractors = _LEVELS[level - 1]
    first_choice = rng.choice(first_choices)
    choices = tuple(str(first_choice + offset) for offset in range(CHOICE_COUNT))
    counts = [first_choice + index for index in sample_answer_indices(sampler)]
    group, *other_groups = (rng.sample(group, len(group)) for group in rng.sample(_SIMILAR_GROUPS, 4))
    name = group[0]
    distractor_names = group[1:] if has_similar_distractors else [other[0] for other in other_groups]

    points = scatter_points(rng, total or max(counts), side, round(1.2 * sprite_size))
    rng.shuffle(points)  # positions are distributed differently early and late in placement
    distractors = rng.choices(distractor_names, k=len(points))
    rotations = [rng.randrange(0, 360, 15) for _ in points] if has_similar_distractors else []

    def build_variant(count: int) -> TwinVariant[SpriteLayout]:
        names = [name] * count + (distractors[count:] if total else [])
        layout = SpriteLayout(side, sprite_size, points[: len(names)], names, rotations)
        return TwinVariant(layout, Answer("number", str(count), choices))

    listed_choices = f": {format_choices(choices)}" if level >= _FIRST_LEVEL_WITH_LIST else ""
    question = f"How many {pluralize(name)} are there{listed_choices}?"
    return Twin(question, "Answer with a number only.", list(map(build_variant, counts)), {})
