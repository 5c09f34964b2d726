"""Pairs of rooms that differ in positions and colors, so that a list of their objects answers no question on those."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, permutations

from pgt_bench.errors import PlacementError
from pgt_bench.hashing import create_rng
from pgt_bench.scenes.built_in.floor_plan import compute_footprint
from pgt_bench.scenes.built_in.room_templates import ROOM_TEMPLATES
from pgt_bench.scenes.built_in.twins import Slot, TwinLayoutBuilder
from pgt_bench.scenes.furniture import FurnitureModel, Placement
from pgt_bench.scenes.labels import are_confusable, has_space_beneath, is_certainly_absent, parse_label_table
from pgt_bench.scenes.relations import FAR, NOT_NEAR
from pgt_bench.types.scene import Scene

PAINTS = {"red": (205, 35, 35), "green": (30, 160, 55), "blue": (35, 80, 215), "yellow": (240, 210, 25)}
# Each row is two classes of similar shape or use, of which neither is a name for the other.
_SMALL_LOOK_ALIKES = parse_label_table("""
    basketball, soccer ball
    toy car, toy train
    doll, teddy bear
    cat, dog
    dog, rocking horse
    fire extinguisher, traffic cone
""")
_LARGE_LOOK_ALIKES = parse_label_table("""
    barrel, trash can
    exercise bike, treadmill
    stroller, wheelchair
    wardrobe, refrigerator
    washing machine, stove
    broom, guitar
    fireplace, piano
    bookshelf, ladder
""")
LOOK_ALIKES = frozenset(map(frozenset, _SMALL_LOOK_ALIKES + _LARGE_LOOK_ALIKES))
_PAINTED_STANDING = ("backpack", "basket", "chair", "stool", "suitcase", "umbrella", "vase")
_PAINTED_PORTABLE = ("handbag", "hat", "helmet", "toy airplane")
_EXTRA_WALL_LENGTH = 0.5  # meters, so that several objects can be far from one anchor
_ADJACENT_GAP = 0.25  # meters between two footprints, at most


def generate_hard_twins(split: str, seed: int, index: int) -> tuple[Scene, Scene]:
    """Return two rooms with the same shell and IDs, and these differences.

    Three classes have two or three painted instances, of which one moves and another changes color. Two small
    look-alikes move too. Look-alikes and adjacent furniture exchange IDs. Each twin lacks one of its usual objects.
    """
    rng = create_rng("hard built-in rooms", split, seed, index)
    template = ROOM_TEMPLATES[index % len(ROOM_TEMPLATES)]
    template = replace(template, name=f"hard {template.name}", wall_length=template.wall_length + _EXTRA_WALL_LENGTH)
    return _HardLayoutBuilder.generate_twins(template, split, rng, f"{seed}-{index}")


def _compute_gap(first: Placement, second: Placement) -> float:
    return compute_footprint(first).compute_distance(compute_footprint(second))


class _HardLayoutBuilder(TwinLayoutBuilder):
    def build_slots(self) -> list[Slot]:
        first, second = self.rng.sample(list(filter(self._is_removable, self.furniture)), 2)
        large = [self.plan.place_against_wall([model])[0] for model in self._sample_look_alikes(_LARGE_LOOK_ALIKES)]
        small = self._sample_look_alikes(_SMALL_LOOK_ALIKES)
        self.anchors = [anchor for anchor in self.anchors + large if anchor not in (first, second)]
        return [
            *((placement, placement) for placement in self.furniture + large if placement not in (first, second)),
            *self._build_portable_slots(),
            *self._build_standing_slots(instance_count=3),
            *self._build_standing_slots(instance_count=2),
            *(self._place_beside_anchors(model)[1] for model in small),
            (first, None),
            (None, second),
        ]

    def assign_ids(self, slots: Sequence[Slot]) -> tuple[list[int], list[int]]:
        """Exchange the IDs of each pair of look-alikes, and then of adjacent objects that do not move."""
        ids, twin_ids = super().assign_ids(slots)
        shared = {index: first for index, (first, second) in enumerate(slots) if first and second}
        exchanged: set[int] = set()
        pairs = list(combinations(shared, 2))
        self.rng.shuffle(pairs)
        look_alikes = [pair for pair in pairs if {shared[index].model.label for index in pair} in LOOK_ALIKES]
        adjacent = [
            (first, second)
            for first, second in pairs
            if all(slots[index][0] == slots[index][1] for index in (first, second))
            and _compute_gap(shared[first], shared[second]) <= _ADJACENT_GAP
            and not are_confusable(shared[first].model.label, shared[second].model.label)
        ]
        for first, second in look_alikes + adjacent:
            if exchanged.isdisjoint((first, second)):
                exchanged |= {first, second}
                twin_ids[first], twin_ids[second] = ids[second], ids[first]
        return ids, twin_ids

    def _is_removable(self, placement: Placement) -> bool:
        """Whether it is the only one of its class, and of no class that objects are placed on."""
        label = placement.model.label
        is_unique = sum(other.model.label == label for other in self.furniture) == 1
        return is_unique and label != "cabinet" and not has_space_beneath(label)

    def _sample_look_alikes(self, pairs: Sequence[Sequence[str]]) -> list[FurnitureModel]:
        pair = self.rng.choice([row for row in pairs if all(is_certainly_absent(name, self.labels) for name in row)])
        self.labels += pair
        return [self.sample_model(label) for label in pair]

    def _place_beside_anchors(self, model: FurnitureModel) -> tuple[Placement, list[Placement]]:
        """Return an anchor, and two positions: beside it, and beside another. Both are equally crowded."""
        pairs = [pair for pair in permutations(self.anchors, 2) if _compute_gap(*pair) >= NOT_NEAR + 0.5]
        if not pairs:
            raise PlacementError
        anchors = self.rng.choice(pairs)
        return anchors[0], [self.plan.place_beside(model, anchor) for anchor in anchors]

    def _build_standing_slots(self, instance_count: int) -> Iterator[Slot]:
        model = self.sample_distinct(_PAINTED_STANDING)
        anchor, moved = self._place_beside_anchors(model)
        return self._paint(moved, [self.plan.place_far_from(model, anchor, FAR) for _ in range(instance_count - 1)])

    def _build_portable_slots(self) -> Iterator[Slot]:
        on_table, elsewhere = self.build_support_slot(_PAINTED_PORTABLE)
        return self._paint([on_table, elsewhere], [self.plan.place_far_from(on_table.model, on_table, 1.0)])

    def _paint(self, moved: Sequence[Placement], fixed: Sequence[Placement]) -> Iterator[Slot]:
        """Give the instances of a class different colors. The first of `fixed` has another color in each twin."""
        moved_paint, twin_paint, *paints = self.rng.sample(list(PAINTS.values()), len(fixed) + 2)
        yield [replace(placement, paint=moved_paint) for placement in moved]
        for placement, pair in zip(fixed, zip(paints, [twin_paint, *paints[1:]], strict=True), strict=True):
            yield [replace(placement, paint=paint) for paint in pair]
