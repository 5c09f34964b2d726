"""Sampling without replacement across blocks: every level occurs once before any level repeats."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from pgt_bench.errors import InputError
from pgt_bench.hashing import create_rng


@dataclass(frozen=True)
class BalancedSampler:
    """Samples one block's levels. Each `name` has its own permutations, so different names are independent."""

    stream: tuple[str | int, ...]  # starts with the task's name
    block_index: int

    def sample_level[T](self, name: str, levels: Sequence[T]) -> T:
        if not levels:
            raise InputError(f"Task {self.stream[0]}: its parameters have no level of '{name}'. List at least one.")
        cycle, index = divmod(self.block_index, len(levels))
        return levels[_create_permutation((*self.stream, name, cycle), len(levels))[index]]

    def branch[T](self, name: str, levels: Sequence[T]) -> tuple[T, BalancedSampler]:
        """Return a level, and a sampler that is balanced over the blocks with that level."""
        index = self.sample_level(name, range(len(levels)))
        return levels[index], BalancedSampler((*self.stream, name, index), self.block_index // len(levels))


@lru_cache(maxsize=256)
def _create_permutation(seed: tuple[str | int, ...], length: int) -> Sequence[int]:
    return create_rng(*seed).sample(range(length), length)
