"""Which of three lettered markers has a fourth one's color. The twin swaps the letters of two of them."""

import random

from pgt_bench.pictures.layouts import Layout
from pgt_bench.pictures.markers import COLORS, LetteredShape
from pgt_bench.task_kit.balanced_sampling import BalancedSampler
from pgt_bench.task_kit.twins import Twin
from pgt_bench.types import Context, ItemSet

from .lettered import sample_marker_set
from .twins import Background, create_marker_item_set, require_positive

_QUESTIONS = (
    "Which of {choices} has the same colour as {noun} {reference}?",
    "Find the {noun} marked {reference}. Which {noun} matches its color: {choices}?",
    "One other {noun} shares the colour of {noun} {reference}. Which is it: {choices}?",
    "Each {noun} has a letter. Which of {choices} is colored like {noun} {reference}?",
    "Going by colour, which {noun} makes a pair with {noun} {reference}: {choices}?",
)


def analogy_items(
    context: Context,
    *,
    markers: list[LetteredShape],
    backgrounds: list[Background],
    sizes: list[float],
    distractors: list[int],
) -> ItemSet:
    require_positive(context, sizes=sizes)

    def build_twin(sampler: BalancedSampler, rng: random.Random) -> Twin[Layout]:
        marker_set, shared_color = (
            sample_marker_set(sampler, rng, markers, sizes, distractors),
            sampler.sample_level("colour", list(COLORS)),
        )
        occupancy = marker_set.create_occupancy_map(rng)
        points = [occupancy.reserve_point() for _ in marker_set.letters]
        points = rng.sample(points, len(points))  # so that distance does not predict the answer
        other_colors = rng.choices([color for color in COLORS if color != shared_color], k=len(points) - 2)
        return marker_set.build_twin(rng, _QUESTIONS, points, [shared_color, shared_color, *other_colors])

    return create_marker_item_set(context, backgrounds, build_twin)
