"""Pairs of rooms that differ in a few objects only."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from pgt_bench.errors import PlacementError
from pgt_bench.hashing import create_rng
from pgt_bench.scenes.built_in.floor_plan import FloorPlan, can_fit_under
from pgt_bench.scenes.built_in.room_templates import ROOM_TEMPLATES, RoomTemplate
from pgt_bench.scenes.furniture import FurnitureModel, Placement, Shell, furnished_scene, models
from pgt_bench.scenes.labels import has_space_beneath, is_certainly_absent, split_labels
from pgt_bench.scenes.relations import FAR
from pgt_bench.types.scene import Scene

Slot = Sequence[Placement | None]  # the placement of one object in each twin

_WALL_HEIGHT = 2.3
_FLOOR_COLORS = ((176, 150, 118), (196, 178, 148), (150, 152, 156), (168, 178, 170), (158, 166, 184), (184, 160, 146))
_WALL_COLORS = ((226, 216, 190), (196, 214, 228), (200, 220, 196), (228, 204, 196), (214, 204, 226), (232, 222, 170))
_FREESTANDING = split_labels("backpack, basket, cardboard box, cat, dog, rocking horse, teddy bear, traffic cone")


def twin_rooms(split: str, seed: int, index: int) -> tuple[Scene, Scene]:
    """Return two rooms with the same shell, furniture and ids, and these differences.

    Three or four ids have one class in one twin and another class in the other. Each twin has one object that the
    other lacks. One object goes from on top of something to under it or onto something else, and one from beside
    something to far from it. No class involved occurs, or resembles one that occurs, anywhere else in either room.
    """
    rng = create_rng("built-in rooms", split, seed, index)
    template = ROOM_TEMPLATES[index % len(ROOM_TEMPLATES)]
    return TwinLayoutBuilder.generate_twins(template, split, rng, f"{seed}-{index}")


@cache
def _list_models(kind: str, split: str) -> list[FurnitureModel]:
    allowed = [model for model in models(split) if model.kind == kind]
    return [model for model in allowed if model.test_only] or allowed


class TwinLayoutBuilder:
    """One attempt at both twins. They share one floor plan, so a position used in either is empty in the other."""

    def __init__(self, template: RoomTemplate, split: str, plan: FloorPlan) -> None:
        self.split, self.plan, self.rng = split, plan, plan.rng
        self.standing, self.portable = split_labels(template.standing), split_labels(template.portable)
        self.furniture = template.furnish(plan, self.sample_model)
        counts = Counter(placement.model.label for placement in self.furniture)
        self.labels = list(counts)
        self.anchors = [p for p in self.furniture if counts[p.model.label] == 1 and p.position[2] == 0]

    @classmethod
    def generate_twins(cls, template: RoomTemplate, split: str, rng: random.Random, suffix: str) -> tuple[Scene, Scene]:
        while True:
            width, depth = (round(template.wall_length + rng.uniform(-0.3, 0.3), 2) for _ in range(2))
            shell = Shell(width, depth, _WALL_HEIGHT, rng.choice(_FLOOR_COLORS), rng.choice(_WALL_COLORS))
            with suppress(PlacementError):
                builder = cls(template, split, FloorPlan(shell, rng))
                slots = builder.build_slots()
                break
        # Each slot's variants are assigned to the twins independently, so the generation order reveals nothing,
        # except that the two unmatched objects go to different twins.
        variants = [rng.randrange(2) for _ in slots[1:]]
        variants.append(variants[-1])
        ids = builder.assign_ids(slots)

        def build_scene(twin: int) -> Scene:
            selected = [slot[variant ^ twin] for slot, variant in zip(slots, variants, strict=True)]
            placements = [replace(p, id=id) for id, p in sorted(zip(ids[twin], selected, strict=True)) if p]
            return furnished_scene(f"{template.name.replace(' ', '-')}-{split}-{suffix}{'ab'[twin]}", shell, placements)

        return build_scene(0), build_scene(1)

    def assign_ids(self, slots: Sequence[Slot]) -> tuple[list[int], list[int]]:
        """Return the IDs of `slots` in each twin."""
        ids = self.rng.sample(range(100), len(slots))
        return ids, ids.copy()

    def build_slots(self) -> list[Slot]:
        """The last two slots are the objects that only one twin has."""
        moved = [self.build_support_slot(self.portable), self._build_distance_slot()]
        swap_count = self.rng.randint(3, 4)
        *swapped, first, second = (self.sample_distinct(self.standing) for _ in range(2 * swap_count + 2))
        swapped.sort(key=lambda model: -model.size[0] * model.size[1])  # pairs similar sizes, largest first
        return [
            *((placement, placement) for placement in self.furniture),
            *moved,
            *(self._place_on_floor(swapped[start : start + 2]) for start in range(0, len(swapped), 2)),
            (*self._place_on_floor([first]), None),
            (None, *self._place_on_floor([second])),
        ]

    def sample_model(self, kind: str) -> FurnitureModel:
        return self.rng.choice(_list_models(kind, self.split))

    def sample_distinct(self, labels: Sequence[str], under: FurnitureModel | None = None) -> FurnitureModel:
        """Sample a model whose class is not confusable with any class already in the room."""
        for label in self.rng.sample(labels, len(labels)):
            if is_certainly_absent(label, self.labels):
                model = self.sample_model(label)
                if under is None or can_fit_under(model, under):
                    self.labels.append(model.label)
                    return model
        raise PlacementError

    def _place_on_floor(self, alternatives: Sequence[FurnitureModel]) -> list[Placement]:
        if all(model.label in _FREESTANDING for model in alternatives):
            return self.plan.place_in_open_area(alternatives, margin=0.9, yaw=self.rng.uniform(0, math.tau))
        return self.plan.place_against_wall(alternatives)

    def build_support_slot(self, labels: Sequence[str]) -> Sequence[Placement]:
        table = next(p for p in self.anchors if has_space_beneath(p.model.label) and p.model.label != "desk")
        others = [p for p in self.anchors if p.model.label in ("cabinet", "desk") and p.model.top[0] > 0.9]
        model = self.sample_distinct(labels, under=table.model)
        (on_table,) = self.plan.place_on([model], table)
        if others and self.rng.random() < 1 / 3:
            return on_table, *self.plan.place_on([model], self.rng.choice(others))
        return on_table, self.plan.place_under(model, table)

    def _build_distance_slot(self) -> Slot:
        model = self.sample_distinct([*self.portable, *(name for name in self.standing if name in _FREESTANDING)])
        anchor = self.rng.choice(self.anchors)
        return self.plan.place_beside(model, anchor), self.plan.place_far_from(model, anchor, FAR + 0.02)
