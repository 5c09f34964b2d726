"""The difference between two runs on the same items: its test and its interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log1p, sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import binom, ndtr

from pgt_bench.scoring.intervals import Floats, Z, compute_cluster_variance, compute_effective_count
from pgt_bench.types.records import Estimate

ALPHA = 0.05  # two-sided, over all the scores of one comparison
_MAX_EXACT_CLUSTERS = 200  # with more changed clusters than this, the exact test is replaced by a normal approximation
# The null hypothesis of `compute_large_change_p`: between equivalent models, effects that are shared within clusters
# move the whole score with at most the first standard deviation, and its logarithm with at most the second.
_MAX_CLUSTER_DEVIATION, _MAX_LOG_CLUSTER_DEVIATION = 0.1, 0.5


@dataclass(frozen=True)
class Pairs:
    """The same items in two runs. Every array has one entry per item."""

    before: NDArray[np.bool_] | Floats  # item scores from 0 to 1; higher is better
    after: NDArray[np.bool_] | Floats
    weights: Floats  # they sum to 1
    clusters: NDArray[np.intp]  # numbered from 0

    @property
    def gained(self) -> NDArray[np.bool_]:
        return self.after > self.before

    @property
    def lost(self) -> NDArray[np.bool_]:
        return self.before > self.after

    @cached_property
    def changes(self) -> Floats:
        """Each item's contribution to the difference."""
        return self.weights * self.after - self.weights * self.before

    @cached_property
    def difference(self) -> float:
        return round(float(self.changes.sum()), 12) + 0.0  # adding zero turns -0.0 into 0.0

    def sum_by_cluster(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.clusters, values), dtype=np.float64)


def compute_sign_flip_p(pairs: Pairs) -> float:
    """Return the two-sided mid-p value for the null hypothesis that each cluster's net change has a random sign.

    For independent items this is McNemar's mid-p test.
    """
    net = pairs.sum_by_cluster(pairs.changes)
    net = net[np.abs(net) > 1e-12]
    if len(net) == 0:
        return 1.0
    if len(net) > _MAX_EXACT_CLUSTERS:
        return 2 * float(ndtr(-abs(net.sum()) / sqrt(net @ net)))
    # Sizes are rounded to whole steps. The test stays exact, because the rounding is independent of the signs.
    sizes = np.abs(net)
    steps = np.maximum(1, np.rint(sizes / max(sizes.min() / 12, sizes.max() / 512))).astype(np.int64)
    steps //= np.gcd.reduce(steps)
    opposing_steps = int(steps[net * net.sum() < 0].sum()) if pairs.difference else int(steps.sum())
    counts = np.zeros(opposing_steps + 1)  # by k: the sign patterns with k steps that oppose the trend
    # The clusters of the most frequent size follow a binomial distribution, and the others are added one by one.
    common_step = int((frequencies := np.bincount(steps)).argmax())
    counts[::common_step] = binom(frequencies[common_step], np.arange(opposing_steps // common_step + 1))
    for step in steps[(steps <= opposing_steps) & (steps != common_step)].tolist():
        counts[step:] = counts[step:] + counts[:-step]
    return min(1.0, float(2 * counts.sum() - counts[-1]) / 2.0 ** len(steps))


def compute_large_change_p(pairs: Pairs) -> float:
    """Return the two-sided p-value for: the difference is independent item noise plus a bounded cluster effect.

    A few clusters cannot show how much clusters vary, so this test assumes the upper bound instead of estimating it.
    """
    continuity_correction, deviation = _compute_null_deviation(pairs)
    excess = abs(pairs.difference) - continuity_correction
    return 2 * float(ndtr(-excess / deviation)) if excess > 0 else 1.0


def _compute_null_deviation(pairs: Pairs) -> tuple[float, float]:
    """Return the continuity correction, and the standard deviation of the difference under the bounded null."""
    changes = pairs.changes
    lower, higher = sorted(float(pairs.weights @ scores) for scores in (pairs.before, pairs.after))
    # The logarithmic mean converts a deviation of the score's logarithm to one of the score. It is 0 at a score of 0.
    log_mean = (higher - lower) / log1p((higher - lower) / lower) if 0 < lower < higher else lower
    cluster_deviation = min(_MAX_CLUSTER_DEVIATION, _MAX_LOG_CLUSTER_DEVIATION * log_mean)
    # A quarter of the step between two attainable differences, which approximates the mid-p of the sign-flip test.
    return float(np.abs(changes).max()) / 2, sqrt(float(changes @ changes) + cluster_deviation**2)


def compute_p_value(pairs: Pairs) -> float:
    """A difference is significant if it is consistent across clusters, or too large for any cluster effect.

    The second test is conservative and rejects mostly where the first does, so the minimum is not doubled;
    scripts/simulate_statistics.py measures the combined rate.
    """
    return min(compute_sign_flip_p(pairs), compute_large_change_p(pairs))


def run_paired_test(pairs: Pairs) -> tuple[Estimate, float]:
    """Return the difference (after minus before) with its 95% interval, and the p-value.

    The test decides whether the interval contains zero, so that the two never disagree.
    """
    difference, p_value = pairs.difference, compute_p_value(pairs)
    gained, lost = float(pairs.changes[pairs.gained].sum()), -float(pairs.changes[pairs.lost].sum())
    n = _compute_effective_n(pairs, gained + lost - difference**2)
    low, high = _compute_lower_limit(gained, lost, n), -_compute_lower_limit(lost, gained, n)
    continuity_correction, deviation = _compute_null_deviation(pairs)
    distance_from_zero = max(0.0, abs(difference) - continuity_correction - Z * deviation)
    if p_value > ALPHA:
        low, high = min(low, 0.0), max(high, 0.0)
    elif difference > 0:
        low = max(low, distance_from_zero)
    else:
        high = min(high, 0.0 - distance_from_zero)
    return {"value": difference, "low": low, "high": high}, p_value


def _compute_effective_n(pairs: Pairs, item_variance: float) -> float:
    """Return the effective number of independent pairs. `item_variance` is the variance of one item's change."""
    cluster_weights = pairs.sum_by_cluster(pairs.weights)
    min_n, max_n = compute_effective_count(cluster_weights), compute_effective_count(pairs.weights)
    if len(cluster_weights) == 1 or item_variance < 1e-12:
        return min_n  # the intra-cluster correlation is unobserved, so each cluster counts once
    residuals = pairs.sum_by_cluster(pairs.changes) - cluster_weights * pairs.difference
    variance = compute_cluster_variance(residuals, cluster_weights, len(pairs.weights))
    # Changes can cancel within a twin. That lowers the variance only by what Z² unobserved flips would not restore.
    return max(min_n, item_variance / max(variance, min(item_variance / max_n, variance + (Z / max_n) ** 2)))


def _compute_lower_limit(gained: float, lost: float, n: float) -> float:
    """Return the lower limit of Tango's score interval for `n` pairs. `gained` and `lost` are fractions of them."""

    def compute_excess(candidate: float) -> float:
        linear = (2 - gained + lost) * candidate - gained - lost
        estimated_lost = (sqrt(max(0.0, linear**2 + 8 * lost * candidate * (1 - candidate))) - linear) / 4
        variance = max(0.0, 2 * estimated_lost + candidate * (1 - candidate)) / n
        return gained - lost - candidate - Z * sqrt(variance)

    upper_bracket = gained - lost - 1e-9  # with no changed item, the estimate itself is a root
    return round(float(brentq(compute_excess, -1, upper_bracket, xtol=1e-10)), 8) if upper_bracket > -1 else -1.0


def adjust_p_values(p_values: Sequence[float]) -> list[float]:
    """Apply the Holm correction, which controls the family-wise error rate."""
    order = np.argsort(p_values, kind="stable")
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, float(value)) for value in corrected]
