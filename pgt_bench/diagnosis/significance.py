"""One-sided tests on clustered outcomes that stay accurate far into the tail, where a corrected threshold lies.

Both are likelihood-ratio tests with a continuity correction, on counts divided by the design effect (Rao and Scott).
A Wald test would be anticonservative for a small group, or for a rate near 0 or 100%.
"""

from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, rel_entr

Mask = NDArray[np.bool_]
Codes = NDArray[np.intp]


def compute_one_sample_p_value(hits: Mask, expected: float, clusters: Codes) -> float:
    """Return the p-value of the alternative that the hit rate exceeds `expected`."""
    if not len(hits) or hits.mean() <= expected:
        return 1.0
    n = len(hits) / _compute_design_effect(hits - expected, clusters)
    rate = max(expected, float(hits.mean()) - 0.5 / n)
    return _compute_tail_probability(_compute_deviance(n, rate, expected))


def compute_two_sample_p_value(hits: Mask, group: Mask, clusters: Codes, adjustment: float = 0.0) -> float:
    """Return the p-value of the alternative that `group` has a lower hit rate. Its misses score `adjustment` each."""
    group_size, rest_size = int(group.sum()), int((~group).sum())
    if not group_size or not rest_size:
        return 1.0
    values = np.where(group & ~hits, adjustment, hits)
    worse, better, pooled = float(values[group].mean()), float(values[~group].mean()), float(values.mean())
    if worse >= better:
        return 1.0
    effect = _compute_design_effect((values - pooled) * np.where(group, -1 / group_size, 1 / rest_size), clusters)
    n_worse, n_better = group_size / effect, rest_size / effect
    worse, better = min(pooled, worse + 0.5 / n_worse), max(pooled, better - 0.5 / n_better)
    return _compute_tail_probability(
        _compute_deviance(n_worse, worse, pooled) + _compute_deviance(n_better, better, pooled)
    )


def _compute_design_effect(residuals: NDArray[np.floating], clusters: Codes) -> float:
    """Residuals are taken from the null hypothesis, so that identical outcomes within clusters add no evidence."""
    return max(1.0, float(np.square(np.bincount(clusters, residuals)).sum() / np.square(residuals).sum()))


def _compute_deviance(n: float, rate: float, expected: float) -> float:
    return 2 * n * float(rel_entr(rate, expected) + rel_entr(1 - rate, 1 - expected))


def _compute_tail_probability(deviance: float) -> float:
    return float(ndtr(-sqrt(max(0.0, deviance))))
