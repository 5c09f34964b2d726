"""Ranks several runs on the same items, by paired tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from pgt_bench.scoring.intervals import Floats
from pgt_bench.scoring.paired import ALPHA, Pairs, adjust_p_values, compute_p_value


@dataclass(frozen=True)
class Rank:
    """The range of ranks, counted from 1, that a run's significant differences allow."""

    best: int
    worst: int

    @property
    def label(self) -> str:
        return str(self.best) if self.best == self.worst else f"{self.best}-{self.worst} (tie)"


@dataclass(frozen=True)
class PairwiseTests:
    """Runs are identified by their index in the input."""

    scores: Sequence[float]
    corrected_p_values: Floats  # (runs, runs), symmetric

    @cached_property
    def order(self) -> list[int]:
        """The runs, best first. Equal scores keep their order."""
        return sorted(range(len(self.scores)), key=lambda index: -self.scores[index])

    def list_better_runs(self, index: int) -> list[int]:
        """Return the runs that are significantly better than run `index`, best first."""
        is_significant = (self.corrected_p_values[index] <= ALPHA).tolist()
        return [other for other in self.order if is_significant[other] and self.scores[other] > self.scores[index]]

    def get_rank(self, index: int) -> Rank:
        significant_count = int((self.corrected_p_values[index] <= ALPHA).sum())
        better_count = len(self.list_better_runs(index))
        return Rank(1 + better_count, len(self.scores) - (significant_count - better_count))


def run_pairwise_tests(
    correct: Sequence[NDArray[np.bool_]], weights: Floats, clusters: NDArray[np.intp]
) -> PairwiseTests:
    """Test every pair of runs, with Holm's correction over all the pairs. `correct` has one array per run.

    The best run is selected by the same scores that are tested. A correction over only its own pairs would ignore
    that selection, and would separate equivalent runs more often than `ALPHA`.
    """
    scores = [round(float(weights @ outcomes), 12) for outcomes in correct]
    p_values = [
        compute_p_value(Pairs(correct[a], correct[b], weights, clusters)) if scores[a] != scores[b] else 1.0
        for a, b in combinations(range(len(correct)), 2)
    ]
    corrected = np.ones((len(correct), len(correct)))
    corrected[np.triu_indices(len(correct), 1)] = adjust_p_values(p_values)
    return PairwiseTests(scores, np.minimum(corrected, corrected.T))
