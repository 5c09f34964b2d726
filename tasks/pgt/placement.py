"""Samples marker positions in the unit square. Each marker reserves a square cell."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from pgt_bench.errors import PlacementError

Point = tuple[float, float]

SPACING = 0.02  # the minimum gap between two markers, and between a marker and the image's edge
_MAX_ATTEMPTS = 150


@dataclass
class OccupancyMap:
    """The reserved positions of one image, or of both images of a twin."""

    rng: random.Random
    cell_size: float  # side of the square that holds a marker
    radius: float  # no marker extends farther than this from its center, along either axis

    def __post_init__(self) -> None:
        self._reserved: list[Point] = []
        self._low, self._high = self.radius + SPACING, 1 - self.radius - SPACING

    def reserve_point(self, away_from: Sequence[Point] = (), min_distance: float = 0) -> Point:
        """Reserve a free position that is more than `min_distance` from each point in `away_from`."""
        for _ in range(_MAX_ATTEMPTS):
            point = self._sample_coordinate(0, 0), self._sample_coordinate(0, 0)
            if self._is_free(point) and all(math.dist(point, other) > min_distance for other in away_from):
                return self._reserve(point)
        raise PlacementError

    def reserve_pair(self, offset_x: float, offset_y: float) -> tuple[Point, Point]:
        """Reserve two positions on an empty map. The second is offset from the first, rightward and downward."""
        if max(abs(offset_x), abs(offset_y)) > self._high - self._low:
            raise PlacementError
        x, y = (self._sample_coordinate(max(0, -step), max(0, step)) for step in (offset_x, offset_y))
        return self._reserve((x, y)), self._reserve((x + offset_x, y + offset_y))

    def reserve_at_distance(self, center: Point, distance: float) -> Point:
        """Reserve a free position at `distance` from `center`."""
        for _ in range(_MAX_ATTEMPTS):
            angle = self.rng.uniform(0, math.tau)
            point = center[0] + distance * math.cos(angle), center[1] + distance * math.sin(angle)
            if self._low <= min(point) and max(point) <= self._high and self._is_free(point):
                return self._reserve(point)
        raise PlacementError

    def _sample_coordinate(self, low_margin: float, high_margin: float) -> float:
        return self.rng.uniform(self._low + low_margin, self._high - high_margin)

    def _is_free(self, point: Point) -> bool:
        (x, y), pitch = point, self.cell_size + SPACING
        return not any(
            -pitch < x - other_x < pitch and -pitch < y - other_y < pitch for other_x, other_y in self._reserved
        )

    def _reserve(self, point: Point) -> Point:
        self._reserved.append((round(point[0], 4), round(point[1], 4)))  # so that the digits match on any machine
        return self._reserved[-1]
