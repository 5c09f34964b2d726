"""Groups and interleaves sequences."""

from collections.abc import Callable, Hashable, Iterable, Sequence


def group_by[Value, Key: Hashable](values: Iterable[Value], key: Callable[[Value], Key]) -> dict[Key, list[Value]]:
    """Return the values of each key, in order of first appearance. Unlike in `itertools.groupby`, any order works."""
    groups: dict[Key, list[Value]] = {}
    for value in values:
        groups.setdefault(key(value), []).append(value)
    return groups


def interleave_evenly[Value](sequences: Iterable[Sequence[Value]]) -> list[Value]:
    """Merge `sequences` so that the values of each one recur at even intervals, in their own order."""
    positioned = [((index + 0.5) / len(values), value) for values in sequences for index, value in enumerate(values)]
    return [value for _, value in sorted(positioned, key=lambda entry: entry[0])]
