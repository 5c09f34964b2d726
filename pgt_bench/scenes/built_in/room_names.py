"""A built-in room's name holds all that is needed to generate it again."""

import re

from pgt_bench.scenes.built_in.hard_twins import generate_hard_twins
from pgt_bench.scenes.built_in.twins import twin_rooms
from pgt_bench.types.scene import Scene

_ROOM_NAME_PATTERN = re.compile(r"[a-z-]+-(train|validation|test)-(-?\d{1,30})-(\d{1,30})[ab]")


def find_built_in_room(name: str) -> Scene | None:
    """Return the room that `twin_rooms` or `generate_hard_twins` generates under `name`, if any."""
    match = _ROOM_NAME_PATTERN.fullmatch(name)
    generate_twins = generate_hard_twins if name.startswith("hard-") else twin_rooms
    twins = generate_twins(match[1], int(match[2]), int(match[3])) if match else ()
    return next((scene for scene in twins if scene.name == name), None)


def get_room_split(name: str) -> str | None:
    return match[1] if (match := _ROOM_NAME_PATTERN.fullmatch(name)) else None
