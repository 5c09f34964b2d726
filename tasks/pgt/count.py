"""How many markers have a named color. The twin recolors one or two, so the total stays the same."""

import random
from typing import Literal

from pgt_bench.errors import InputError
from pgt_bench.pictures.layouts import Layout
from pgt_bench.pictures.markers import COLORS, PlainShape
from pgt_bench.prompts import OPTION_INSTRUCTION, build_option_answer
from pgt_bench.scenes.labels import pluralize
from pgt_bench.task_kit.balanced_sampling import BalancedSampler
from pgt_bench.task_kit.counting import COUNT_GROUP_SIZE, NUMBER_INSTRUCTIONS, group_counts
from pgt_bench.task_kit.twins import Twin, TwinVariant
from pgt_bench.types import Answer, Context, Facet, ItemSet

from .placement import OccupancyMap
from .plain_markers import create_plain_marker
from .twins import Background, create_marker_item_set, require_positive

_SCALES = (0.8, 0.9, 1.0)  # of the size, so that the colored area does not reveal the count
_QUESTIONS = (
    "Count the {color} {shapes} drawn on the picture.",
    "How many of the drawn {shapes} are {color}?",
    "What is the number of {color} {shapes} marked on this image?",
    "Some {shapes} have been added to the image. How many {color} ones do you see?",
    "Ignoring every other colour, how many {color} {shapes} are drawn here?",
)


def count_items(
    context: Context,
    *,
    formats: list[Literal["number", "letter"]],
    markers: list[PlainShape],
    backgrounds: list[Background],
    counts: list[int],
    totals: list[int],
    sizes: list[float],
) -> ItemSet:
    require_positive(context, sizes=sizes)
    count_groups = group_counts(context.task, counts)
    if any(not 0 <= count <= total for count in counts for total in totals):
        raise InputError(f"Task {context.task}: every count must lie between 0 and the smallest of 'totals'.")

    def build_twin(sampler: BalancedSampler, rng: random.Random) -> Twin[Layout]:
        answer_format, format_sampler = sampler.branch("format", formats)
        count_group, group_sampler = sampler.branch("count", count_groups)
        shape, size = sampler.sample_level("marker", markers), sampler.sample_level("size", sizes)
        color, total = sampler.sample_level("colour", list(COLORS)), group_sampler.sample_level("total", totals)

        unused = group_sampler.sample_level("unused count", count_group)
        answers = [count for count in count_group if count != unused]
        options = rng.sample(answers, 2)
        options.insert(format_sampler.sample_level("unused option", range(COUNT_GROUP_SIZE)), unused)

        occupancy, other_colors = OccupancyMap(rng, size, size / 2), [other for other in COLORS if other != color]
        all_markers = [
            create_plain_marker(
                rng, shape, rng.choice(other_colors), occupancy.reserve_point(), round(size * rng.choice(_SCALES), 4)
            )
            for _ in range(total)
        ]
        rng.shuffle(all_markers)  # positions are distributed differently early and late in placement

        def build_variant(count: int) -> TwinVariant[Layout]:
            layout = Layout((*(marker._replace(color=color) for marker in all_markers[:count]), *all_markers[count:]))
            answer = Answer("number", str(count))
            if answer_format == "letter":
                answer = build_option_answer(list(map(str, options)), options.index(count))
            return TwinVariant(layout, answer, {"count": count})

        question = rng.choice(_QUESTIONS).format(color=color, shapes=pluralize(shape))
        instruction = OPTION_INSTRUCTION if answer_format == "letter" else rng.choice(NUMBER_INSTRUCTIONS)
        facets: dict[str, Facet] = {"format": answer_format, "marker": shape, "size": size, "total": total}
        return Twin(question, instruction, list(map(build_variant, answers)), facets)

    return create_marker_item_set(context, backgrounds, build_twin)
