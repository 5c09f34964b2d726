"""Searches for the constant point that is within the tolerance of the most targets."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import accumulate

from pgt_bench.parsing.answer_kinds import ConstantReplies
from pgt_bench.parsing.points import Point, is_within_tolerance, parse_point
from pgt_bench.types import Answer

_STEPS = 100  # constant points are tried at every hundredth of the width and height


def is_correct_point(point: Point, answer: Answer) -> bool:
    return is_within_tolerance(point, parse_point(answer.target), answer.details["tolerance"])


def propose_constant_points(answers: Sequence[Answer]) -> ConstantReplies:
    """Return the best point for the targets rounded to the grid, and the most frequent target."""
    if not (discs := Counter((parse_point(answer.target), answer.details["tolerance"]) for answer in answers)):
        return {}
    cells: Counter[tuple[int, int, float]] = Counter()
    for ((x, y), tolerance), count in discs.items():
        cells[round(x * _STEPS), round(y * _STEPS), tolerance * _STEPS] += count
    deltas: defaultdict[int, list[int]] = defaultdict(lambda: [0] * (_STEPS + 2))  # of the hit count along each row
    for (column, center_row, radius), count in cells.items():
        half_height = int(radius + 1e-6)
        for row in range(max(0, center_row - half_height), min(_STEPS, center_row + half_height) + 1):
            half_width = int(math.sqrt(max(0, radius**2 - (row - center_row) ** 2)) + 1e-6)
            deltas[row][max(0, column - half_width)] += count
            deltas[row][min(_STEPS, column + half_width) + 1] -= count
    grid = [(hits, column, row) for row in deltas for column, hits in enumerate(accumulate(deltas[row]))]
    max_hits = max(grid)[0]
    best = [(column / _STEPS, row / _STEPS) for hits, column, row in grid if hits == max_hits]
    # Of several equally good points, the central one is the least likely to lose a target to the rounding.
    centroid = (sum(x for x, _ in best) / len(best), sum(y for _, y in best) / len(best))
    points = min(best, key=partial(math.dist, centroid)), discs.most_common(1)[0][0][0]
    return {point: partial(is_correct_point, point) for point in points}
