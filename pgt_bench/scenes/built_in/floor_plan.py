"""A floor plan that finds free positions: against a wall, in open space, and beside, on or under an object."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pgt_bench.errors import PlacementError
from pgt_bench.scenes.furniture import FurnitureModel, Placement, Shell

RIGHT_ANGLE = math.pi / 2
# Meters.
MIN_GAP = 0.04  # between two objects
WALKWAY_DEPTH = 0.45  # kept free in front of an object against a wall
MIN_OBJECT_LENGTH = 0.38  # shorter objects are scaled up towards this, to be visible in a view of the whole room

_MAX_SCALE = 1.5
MAX_PROPOSALS = 40


@dataclass(frozen=True)
class Rectangle:
    """A footprint: an axis-aligned rectangle."""

    x: float
    y: float
    half_width: float
    half_depth: float

    def compute_distance(self, other: Rectangle) -> float:
        return math.hypot(
            max(0, abs(self.x - other.x) - self.half_width - other.half_width),
            max(0, abs(self.y - other.y) - self.half_depth - other.half_depth),
        )

    def is_within(self, width: float, depth: float) -> bool:
        return self.half_width < self.x < width - self.half_width and self.half_depth < self.y < depth - self.half_depth


def compute_scale(model: FurnitureModel) -> float:
    return round(min(max(MIN_OBJECT_LENGTH / max(model.size), 1), _MAX_SCALE), 2)


def compute_half_extent(model: FurnitureModel, yaw: float = 0) -> tuple[float, float]:
    """Return the half width and half depth of a model's footprint when rotated by `yaw`."""
    width, depth = (length * compute_scale(model) / 2 for length in model.size[:2])
    cos, sin = abs(math.cos(yaw)), abs(math.sin(yaw))
    return round(width * cos + depth * sin, 3), round(width * sin + depth * cos, 3)


def compute_footprint(placement: Placement) -> Rectangle:
    factor = placement.scale / compute_scale(placement.model)
    half_width, half_depth = compute_half_extent(placement.model, placement.yaw)
    return Rectangle(*placement.position[:2], half_width * factor, half_depth * factor)


def can_fit_under(model: FurnitureModel, anchor: FurnitureModel) -> bool:
    half_width, half_depth = compute_half_extent(model)
    return (
        model.size[2] * compute_scale(model) <= anchor.clearance
        and 2 * half_width + MIN_GAP <= anchor.opening
        and 2 * half_depth <= anchor.size[1] / 2 + 0.15  # the pack measures from the front to 15 cm behind the center
    )


def _build_placement(model: FurnitureModel, x: float, y: float, z: float, yaw: float) -> Placement:
    return Placement(0, model, (round(x, 3), round(y, 3), z), round(yaw % math.tau, 4), compute_scale(model))


def _place_relative(
    anchor: Placement, model: FurnitureModel, right: float, back: float, z: float = 0, angle: float = 0
) -> Placement:
    """Place a model by offsets in the anchor's own frame, in which its front faces -Y."""
    cos, sin = round(math.cos(anchor.yaw), 3), round(math.sin(anchor.yaw), 3)
    x, y, _ = anchor.position
    return _build_placement(model, x + right * cos - back * sin, y + right * sin + back * cos, z, anchor.yaw + angle)


class FloorPlan:
    """Every method reserves the space that it returns, or raises `PlacementError`. Placements have the ID 0.

    `alternatives` are models for one position, and the method returns a placement for each.
    """

    def __init__(self, shell: Shell, rng: random.Random) -> None:
        self.shell = shell
        self.rng = rng
        self._occupied: list[tuple[float, Rectangle]] = []  # with the height at which each stands
        self._walkways: list[Rectangle] = []

    def place_against_wall(self, alternatives: Sequence[FurnitureModel]) -> list[Placement]:
        def propose() -> list[Placement]:
            wall, length = self._sample_wall()
            start = self.rng.uniform(0, length)
            return [self._place_at_wall(model, wall, start) for model in alternatives]

        return self._reserve_walkways(self._reserve_free_space(propose))

    def place_row(self, models: Sequence[FurnitureModel]) -> list[Placement]:
        """Place all the models side by side against one wall."""
        widths = [2 * compute_half_extent(model)[0] + MIN_GAP + 0.005 for model in models]

        def propose() -> list[Placement]:
            wall, length = self._sample_wall()
            start = self.rng.uniform(0, length - sum(widths))
            return [
                self._place_at_wall(model, wall, start + sum(widths[:index]) + widths[index] / 2)
                for index, model in enumerate(models)
            ]

        return self._reserve_walkways(self._reserve_free_space(propose))

    def place_in_open_area(self, alternatives: Sequence[FurnitureModel], margin: float, yaw: float) -> list[Placement]:
        """Find a position whose center is at least `margin` from the walls."""
        return self._reserve_free_space(lambda: self._propose_anywhere(alternatives, margin, yaw))

    def place_facing(self, model: FurnitureModel, anchor: Placement, side: int, gap: float) -> Placement:
        """Face the anchor's front (`side` 0, even in its walkway), right (1), back (2) or left (3)."""
        offset = compute_half_extent(anchor.model)[1 - side % 2] + gap + compute_half_extent(model)[1]
        right, back = ((0, -offset), (offset, 0), (0, offset), (-offset, 0))[side]
        placement = _place_relative(anchor, model, right, back, angle=(side + 2) * RIGHT_ANGLE)
        return self._reserve_free_space(lambda: [placement], in_walkways=side == 0, max_proposals=1)[0]

    def place_opposite(self, model: FurnitureModel, anchor: Placement) -> Placement:
        """Place a model at the wall opposite an anchor that is against a wall."""
        wall = (round(anchor.yaw / RIGHT_ANGLE) + 2) % 4
        along = anchor.position[wall % 2]
        placements = self._reserve_free_space(lambda: [self._place_at_wall(model, wall, along)], max_proposals=1)
        return self._reserve_walkways(placements)[0]

    def place_beside(self, model: FurnitureModel, anchor: Placement) -> Placement:
        """Find a floor position to the left, right or front of the anchor."""

        def propose() -> list[Placement]:
            angle = self.rng.uniform(-0.6, 0.6)
            width, depth = compute_half_extent(anchor.model)
            model_width, model_depth = compute_half_extent(model, angle)
            gap, along, side = self.rng.uniform(0.08, 0.2), self.rng.uniform(-1, 1), self.rng.choice((-1, 0, 1))
            if side:
                right = side * (width + gap + model_width)
                return [_place_relative(anchor, model, right, -abs(along) * depth, angle=angle)]
            return [_place_relative(anchor, model, along * width, -(depth + gap + model_depth), angle=angle)]

        return self._reserve_free_space(propose, in_walkways=True)[0]

    def place_far_from(self, model: FurnitureModel, anchor: Placement, distance: float) -> Placement:
        return self._reserve_free_space(
            lambda: self._propose_anywhere([model], 0.4, self.rng.uniform(0, math.tau)),
            lambda placement: compute_footprint(placement).compute_distance(compute_footprint(anchor)) >= distance,
        )[0]

    def place_on(self, alternatives: Sequence[FurnitureModel], anchor: Placement) -> list[Placement]:
        surface = anchor.model.surface
        half_top = [min(top, size) / 2 for top, size in zip(anchor.model.top, anchor.model.size, strict=False)]
        for angle in (self.rng.uniform(-0.3, 0.3), 0):
            half_extents = [compute_half_extent(model, angle) for model in alternatives]
            right, back = (half_top[axis] - max(extent[axis] for extent in half_extents) for axis in (0, 1))
            if min(right, back) >= 0:
                break
        if surface is None or min(right, back) < 0:
            raise PlacementError

        def propose() -> list[Placement]:
            offset = self.rng.uniform(-right, right), self.rng.uniform(-back, back)
            return [_place_relative(anchor, model, *offset, surface, angle) for model in alternatives]

        return self._reserve_free_space(propose, in_walkways=True)

    def place_under(self, model: FurnitureModel, anchor: Placement) -> Placement:
        """Place a model that `can_fit_under` the anchor just inside its front edge, where it is visible from above."""
        half_width, half_depth = compute_half_extent(model)
        slack = (anchor.model.opening - MIN_GAP) / 2 - half_width
        right = self.rng.uniform(-slack, slack) / 2
        return _place_relative(anchor, model, right, half_depth - anchor.model.size[1] / 2)

    def reserve_walkway(self, anchor: Placement) -> None:
        half_width, half_depth = compute_half_extent(anchor.model)
        walkway = _place_relative(
            anchor, replace(anchor.model, size=(2 * half_width, WALKWAY_DEPTH, 1)), 0, -half_depth - WALKWAY_DEPTH / 2
        )
        self._walkways.append(compute_footprint(walkway))

    def _reserve_walkways(self, placements: list[Placement]) -> list[Placement]:
        for placement in placements:
            self.reserve_walkway(placement)
        return placements

    def _propose_anywhere(self, alternatives: Sequence[FurnitureModel], margin: float, yaw: float) -> list[Placement]:
        x, y = (self.rng.uniform(margin, length - margin) for length in (self.shell.width, self.shell.depth))
        return [_build_placement(model, x, y, 0, yaw) for model in alternatives]

    def _sample_wall(self) -> tuple[int, float]:
        wall = self.rng.randrange(4)
        return wall, self.shell.depth if wall % 2 else self.shell.width

    def _place_at_wall(self, model: FurnitureModel, wall: int, along: float) -> Placement:
        """Walls are numbered counterclockwise from the one at the greatest Y."""
        offset = compute_half_extent(model)[1] + MIN_GAP
        width, depth = self.shell.width, self.shell.depth
        x, y = ((along, depth - offset), (offset, along), (along, offset), (width - offset, along))[wall]
        return _build_placement(model, x, y, 0, wall * RIGHT_ANGLE)

    def _reserve_free_space(
        self,
        propose: Callable[[], list[Placement]],
        predicate: Callable[[Placement], bool] = lambda _: True,
        in_walkways: bool = False,
        max_proposals: int = MAX_PROPOSALS,
    ) -> list[Placement]:
        for _ in range(max_proposals):
            placements = propose()
            if all(predicate(placement) and self._is_free(placement, in_walkways) for placement in placements):
                self._occupied += [(placement.position[2], compute_footprint(placement)) for placement in placements]
                return placements
        raise PlacementError

    def _is_free(self, placement: Placement, in_walkways: bool) -> bool:
        box, level = compute_footprint(placement), placement.position[2]
        return (
            box.is_within(self.shell.width, self.shell.depth)
            # Footprints are in whole millimeters; the half keeps rounding from deciding a comparison.
            and all(box.compute_distance(other) > MIN_GAP - 0.0005 for z, other in self._occupied if z == level)
            and (in_walkways or all(box.compute_distance(walkway) > 0.0005 for walkway in self._walkways))
        )
