"""The five room templates: each one's fixed furniture, and the classes of its optional objects."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pgt_bench.scenes.built_in.floor_plan import RIGHT_ANGLE, FloorPlan
from pgt_bench.scenes.furniture import FurnitureModel, Placement

ModelSampler = Callable[[str], FurnitureModel]  # samples a model by its `kind`


@dataclass(frozen=True)
class RoomTemplate:
    name: str
    furnish: Callable[[FloorPlan, ModelSampler], list[Placement]]  # includes one table or bench, and a repeated class
    standing: str  # comma-separated classes that stand on the floor
    portable: str  # comma-separated classes small enough to be on a table in one twin and under it in the other
    wall_length: float  # meters, on average


def _furnish_bedroom(plan: FloorPlan, sample: ModelSampler) -> list[Placement]:
    cabinet, lamp = sample("bedside cabinet"), sample("lamp")
    row = plan.place_row([cabinet, sample("bed"), cabinet])
    lamps = [plan.place_on([lamp], stand)[0] for stand in row[::2][: plan.rng.randint(1, 2)]]
    bench = plan.place_against_wall([sample(plan.rng.choice(["bench", "coffee table"]))])
    return [*row, *lamps, *bench, *plan.place_against_wall([sample("wardrobe")])]


def _furnish_office(plan: FloorPlan, sample: ModelSampler) -> list[Placement]:
    desks = plan.place_row([sample("desk")] * plan.rng.randint(1, 2))
    chairs = [plan.place_facing(sample("office chair"), desk, 0, 0.08) for desk in desks]
    laptops = plan.place_on([sample("laptop")], desks[0])
    (cabinet,) = plan.place_against_wall([sample("low cabinet")])
    machine = plan.place_on([sample(plan.rng.choice(["printer", "telephone", "lamp"]))], cabinet)
    bench = plan.place_against_wall([sample("bench")])
    plants = [plan.place_against_wall([sample("potted plant")])[0] for _ in range(2 if len(desks) == 1 else 0)]
    return [*desks, *chairs, *laptops, cabinet, *machine, *bench, *plants]


def _furnish_kitchen(plan: FloorPlan, sample: ModelSampler) -> list[Placement]:
    units = [sample(kind) for kind in plan.rng.sample(["kitchen cabinet", "kitchen sink", "stove"], 3)]
    row = plan.place_row([sample("refrigerator"), *units][:: plan.rng.choice((1, -1))])
    (cabinet,) = (unit for unit in row if unit.model.label == "cabinet")
    appliance = sample(plan.rng.choice(["microwave", "toaster", "kettle", "blender", "coffee maker"]))
    (table,) = plan.place_in_open_area([sample("table")], margin=1.5, yaw=plan.rng.randrange(4) * RIGHT_ANGLE)
    plan.reserve_walkway(table)
    chair = sample("chair")
    chairs = [
        plan.place_facing(chair, table, side, 0.06) for side in plan.rng.sample((1, 2, 3), plan.rng.randint(2, 3))
    ]
    return [*row, *plan.place_on([appliance], cabinet), table, *chairs]


def _furnish_living_room(plan: FloorPlan, sample: ModelSampler) -> list[Placement]:
    (sofa,) = plan.place_against_wall([sample("sofa")])
    cabinet = plan.place_opposite(sample("low cabinet"), sofa)
    # The table's front is turned to the room, so that the sofa does not hide what is under it.
    table = replace(plan.place_facing(sample("coffee table"), sofa, 0, 0.4), yaw=sofa.yaw)
    plan.reserve_walkway(table)
    chair = sample("chair")
    chairs = [plan.place_facing(chair, table, side, 0.2) for side in plan.rng.sample((1, 3), plan.rng.randint(1, 2))]
    plants = [plan.place_against_wall([sample("potted plant")])[0] for _ in range(3 - len(chairs))]
    return [sofa, table, *chairs, cabinet, *plan.place_on([sample("television")], cabinet), *plants]


def _furnish_bathroom(plan: FloorPlan, sample: ModelSampler) -> list[Placement]:
    fixed = [plan.place_against_wall([sample(kind)])[0] for kind in ("bathtub", "bench", "toilet")]
    sinks = plan.place_row([sample("sink")] * plan.rng.randint(1, 2))
    (cabinet,) = plan.place_against_wall([sample("bedside cabinet")])
    ornament = sample(plan.rng.choice(["candle", "vase"]))
    return [*fixed, *sinks, cabinet, *(plan.place_on([ornament], cabinet)[0] for _ in range(3 - len(sinks)))]


ROOM_TEMPLATES = (
    RoomTemplate(
        "bedroom",
        _furnish_bedroom,
        standing="backpack, basket, bookshelf, cardboard box, cat, chair, crib, dog, exercise bike, fan, guitar, "
        "piano, potted plant, radiator, rocking horse, skateboard, stroller, suitcase, teddy bear, treadmill, "
        "wheelchair",
        portable="basketball, clock, doll, handbag, hat, helmet, shoes, soccer ball, toy airplane, toy car, toy train",
        wall_length=4.6,
    ),
    RoomTemplate(
        "office",
        _furnish_office,
        standing="backpack, bicycle, bookshelf, broom, cardboard box, christmas tree, dog, fan, fire extinguisher, "
        "ladder, potted plant, radiator, refrigerator, sofa, suitcase, traffic cone, trash can, umbrella, "
        "water cooler, whiteboard",
        portable="basketball, chessboard, clock, handbag, hat, helmet, radio, shoes, soccer ball, toy airplane",
        wall_length=4.2,
    ),
    RoomTemplate(
        "kitchen",
        _furnish_kitchen,
        standing="backpack, barrel, basket, broom, cardboard box, cat, dog, fan, fire extinguisher, ladder, "
        "potted plant, radiator, stroller, trash can, umbrella, washing machine, water cooler",
        portable="basketball, bottle, cake, cooking pot, fruit bowl, handbag, hat, radio, soccer ball, teddy bear",
        wall_length=4.5,
    ),
    RoomTemplate(
        "living room",
        _furnish_living_room,
        standing="backpack, basket, bicycle, bookshelf, cardboard box, cat, dog, exercise bike, fan, fireplace, "
        "guitar, piano, radiator, rocking horse, skateboard, speaker, stroller, suitcase, treadmill, umbrella, "
        "wheelchair",
        portable="basketball, chessboard, doll, fruit bowl, handbag, hat, laptop, shoes, soccer ball, teddy bear, "
        "toy train",
        wall_length=4.4,
    ),
    RoomTemplate(
        "bathroom",
        _furnish_bathroom,
        standing="backpack, basket, broom, cardboard box, cat, chair, dog, fan, fire extinguisher, ladder, radiator, "
        "suitcase, trash can, umbrella, wardrobe, washing machine, wheelchair",
        portable="basketball, doll, handbag, hat, radio, shoes, soccer ball, toy airplane, toy car, toy train",
        wall_length=3.9,
    ),
)
