"""Which of three lettered markers is nearest to a fourth. The twin swaps the letters of the nearest two."""

import random

from pgt_bench.pictures.layouts import Layout
from pgt_bench.pictures.markers import COLORS, LetteredShape
from pgt_bench.task_kit.balanced_sampling import BalancedSampler
from pgt_bench.task_kit.twins import Twin
from pgt_bench.types import Context, ItemSet

from .lettered import sample_marker_set
from .twins import Background, create_marker_item_set, require_positive

_NEAREST_DISTANCE = (0.17, 0.25)  # of the image's width
_QUESTIONS = (
    "Which {noun} is nearest to {noun} {reference} in the picture: {choices}?",
    "Find the {noun} marked {reference}. Which {noun} is closest to it: {choices}?",
    "Measured in a straight line across the image, which of {choices} is closest to {noun} {reference}?",
    "Each {noun} has a letter. Which of {choices} lies the shortest distance from {noun} {reference}?",
    "Starting at {noun} {reference}, which {noun} is the least far away in the image plane: {choices}?",
)


def nearest_items(
    context: Context,
    *,
    markers: list[LetteredShape],
    backgrounds: list[Background],
    gaps: list[float],
    sizes: list[float],
    distractors: list[int],
) -> ItemSet:
    require_positive(context, gaps=gaps, sizes=sizes)

    def build_twin(sampler: BalancedSampler, rng: random.Random) -> Twin[Layout]:
        marker_set, gap = (
            sample_marker_set(sampler, rng, markers, sizes, distractors),
            sampler.sample_level("gap", gaps),
        )
        occupancy = marker_set.create_occupancy_map(rng)
        reference, distance = occupancy.reserve_point(), rng.uniform(*_NEAREST_DISTANCE)
        second_distance = distance * (1 + gap)
        points = [
            reference,
            occupancy.reserve_at_distance(reference, distance),
            occupancy.reserve_at_distance(reference, second_distance),
        ]
        points += [occupancy.reserve_point([reference], second_distance) for _ in marker_set.letters[len(points) :]]
        colors = rng.choices(list(COLORS), k=len(points))
        return marker_set.build_twin(rng, _QUESTIONS, points, colors, keep_proportions=True, gap=gap)

    return create_marker_item_set(context, backgrounds, build_twin)
