"""Seeded rooms made from the furniture pack."""

from pgt_bench.scenes.built_in.hard_twins import generate_hard_twins
from pgt_bench.scenes.built_in.room_names import find_built_in_room, get_room_split
from pgt_bench.scenes.built_in.twins import twin_rooms

__all__ = ["find_built_in_room", "generate_hard_twins", "get_room_split", "twin_rooms"]
