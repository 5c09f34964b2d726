"""The center of a named marker, as normalized coordinates. The twin moves that marker."""

import random

from pgt_bench.pictures.backgrounds import BACKGROUND_SIDE
from pgt_bench.pictures.layouts import Layout
from pgt_bench.pictures.markers import COLORS, PlainShape
from pgt_bench.task_kit.balanced_sampling import BalancedSampler
from pgt_bench.task_kit.twins import Twin, TwinVariant
from pgt_bench.types import Answer, Context, ItemSet

from .placement import OccupancyMap, Point
from .plain_markers import create_distractors, create_plain_marker
from .twins import Background, create_marker_item_set, require_positive

# In tolerances. No reply is correct for both variants, and a distractor's center is never correct.
_TWIN_DISTANCE, _DISTRACTOR_DISTANCE = 3, 1.5

_QUESTIONS = (
    "Where is the centre of the {name}?",
    "Give the coordinates of the center of the {name}.",
    "Locate the {name}. At which point is its middle?",
    "A {name} is drawn on the picture. What is the position of its center?",
    "Point to the middle of the {name}.",
)
# No example pair is given, because small models repeat it.
_INSTRUCTIONS = (
    "Answer only with [x, y], where x runs from 0 at the left edge to 1 at the right, and y from 0 at the top to 1 at "
    "the bottom.",
    "Reply with just [x, y]: two decimals between 0 and 1, with x as a fraction of the width from the left and y as a "
    "fraction of the height from the top.",
    "Write only the pair [x, y], normalised from 0 to 1 and measured from the top left corner (x across, y down).",
)


def coordinates_items(
    context: Context,
    *,
    tolerance: float,
    markers: list[PlainShape],
    backgrounds: list[Background],
    sizes: list[float],
    distractors: list[int],
) -> ItemSet:
    require_positive(context, tolerance=[tolerance], sizes=sizes)

    def create_answer(point: Point) -> Answer:
        details = {"tolerance": tolerance, "size": [BACKGROUND_SIDE, BACKGROUND_SIDE]}
        return Answer("point", f"[{point[0]:.2f}, {point[1]:.2f}]", details=details)

    def build_twin(sampler: BalancedSampler, rng: random.Random) -> Twin[Layout]:
        shape, size = sampler.sample_level("marker", markers), sampler.sample_level("size", sizes)
        color = sampler.sample_level("colour", list(COLORS))
        distractor_count = sampler.sample_level("distractors", distractors)

        occupancy = OccupancyMap(rng, size, max(sizes) / 2)  # small markers get no nearer to the edge than large ones
        first = occupancy.reserve_point()
        positions = [first, occupancy.reserve_point([first], _TWIN_DISTANCE * tolerance)]
        points = [occupancy.reserve_point(positions, _DISTRACTOR_DISTANCE * tolerance) for _ in range(distractor_count)]
        distractor_markers = create_distractors(rng, shape, [color], points, size)
        target_marker = create_plain_marker(rng, shape, color, first, size)

        variants = [
            TwinVariant(Layout((target_marker._replace(x=x, y=y), *distractor_markers)), create_answer((x, y)))
            for x, y in positions
        ]
        question = rng.choice(_QUESTIONS).format(name=f"{color} {shape}")
        facets = {"size": size, "distractors": distractor_count}
        return Twin(question, rng.choice(_INSTRUCTIONS), variants, {"format": "coordinates", "marker": shape, **facets})

    return create_marker_item_set(context, backgrounds, build_twin)
