"""Assigns a user's photos and scenes to splits."""

from pgt_bench.hashing import compute_digest
from pgt_bench.types import Split

_SPLIT_BY_BUCKET: tuple[Split, ...] = (*("test",) * 5, *("train",) * 4, "validation")


def assign_split(key: str) -> Split:
    """The result depends on `key` alone, so adding or removing a photo or scene moves no other."""
    return _SPLIT_BY_BUCKET[int(compute_digest("split", key), 16) % len(_SPLIT_BY_BUCKET)]
