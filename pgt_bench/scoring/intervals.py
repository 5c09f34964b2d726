"""Means of clustered outcomes, with 95% intervals that keep their coverage at small n and at 0 or 100%."""

from collections.abc import Hashable, Sequence
from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv, ndtri, stdtrit

from pgt_bench.types.records import Estimate

Floats = NDArray[np.float64]
UPPER_QUANTILE = 0.975
Z = float(ndtri(UPPER_QUANTILE))
_RARE_COUNT = 3  # up to this many correct or incorrect answers, the normal approximation fails


def encode_labels(labels: Sequence[Hashable]) -> NDArray[np.intp]:
    """Return an integer code for each label, numbered from 0 in order of first appearance."""
    indices: dict[Hashable, int] = {}
    return np.array([indices.setdefault(label, len(indices)) for label in labels], dtype=np.intp)


def compute_stratum_weights(strata: Sequence[Hashable]) -> Floats:
    """Return weights that sum to 1 and have the same total in every stratum."""
    stratum = encode_labels(strata)
    sizes = np.bincount(stratum)
    return np.asarray(1 / (len(sizes) * sizes[stratum]), dtype=np.float64)


def _compute_cluster_residuals(
    values: Floats, weights: Floats, clusters: Sequence[Hashable], strata: Sequence[Hashable]
) -> Floats:
    """Return each cluster's weighted residual. Their sum of squares estimates the mean's variance."""
    stratum, cluster = encode_labels(strata), encode_labels(clusters)
    stratum_means = np.bincount(stratum, weights * values) / np.bincount(stratum, weights)
    # A stratum's only cluster would have a residual of 0 whatever the variance, so it is centered on the overall mean.
    cell = np.unique(stratum * len(values) + cluster, return_inverse=True)[1]
    leverages = np.bincount(cell, weights)[cell] / np.bincount(stratum, weights)[stratum]
    is_alone = leverages == 1
    residuals = weights * (values - np.where(is_alone, weights @ values, stratum_means[stratum]))
    # A cluster shifts its stratum's mean more than the overall mean, which `compute_cluster_variance` corrects for.
    overall_leverages = np.bincount(cluster, weights)[cluster]
    scales = np.divide(1 - overall_leverages, 1 - leverages, out=np.ones(len(values)), where=~is_alone)
    return np.asarray(np.bincount(cluster, residuals * np.sqrt(scales)), dtype=np.float64)


def estimate_mean(
    values: Sequence[float] | Floats,
    clusters: Sequence[Hashable],
    weights: Sequence[float] | Floats | None = None,
    strata: Sequence[Hashable] | None = None,
    is_continuous: bool = False,
) -> Estimate:
    """Return the weighted mean of values between 0 and 1, with Wilson's interval on an effective n.

    For independent items this is the ordinary Wilson interval, widened within three items of 0 or 100%.
    Values such as probabilities vary less than binary outcomes, so with `is_continuous` n may exceed the item count.
    """
    outcomes = np.asarray(values, dtype=np.float64)
    weights = np.ones(len(outcomes)) if weights is None else np.asarray(weights, dtype=np.float64)
    weights = weights / weights.sum()
    mean = min(1.0, round(float(weights @ outcomes), 12))
    residuals = _compute_cluster_residuals(outcomes, weights, clusters, strata or [""] * len(outcomes))
    cluster_weights = np.asarray(np.bincount(encode_labels(clusters), weights), dtype=np.float64)
    n = _compute_effective_n(mean, weights, cluster_weights, residuals, is_continuous)
    return {
        "value": mean,
        "low": _compute_lower_limit(mean, n),
        "high": round(1 - _compute_lower_limit(1 - mean, n), 12),
    }


def compute_effective_count(weights: Floats) -> float:
    """Return Kish's effective sample size for `weights` that sum to 1."""
    return 1 / float(weights @ weights)


def compute_cluster_variance(residuals: Floats, cluster_weights: Floats, item_count: int) -> float:
    """Return the variance of a mean over two or more clusters, widened where they are few or of unequal size.

    For independent items of equal weight, it is their variance divided by `item_count`.
    """
    # A large cluster shifts the mean towards itself, which shrinks its residual by this factor (Bell and McCaffrey).
    variance = float(residuals @ (residuals / (1 - cluster_weights))) * (item_count - 1) / item_count
    degrees_of_freedom = max(1.0, compute_effective_count(cluster_weights) - 1)
    return variance * float(stdtrit(degrees_of_freedom, UPPER_QUANTILE) / stdtrit(item_count - 1, UPPER_QUANTILE)) ** 2


def _compute_effective_n(
    mean: float, weights: Floats, cluster_weights: Floats, residuals: Floats, is_continuous: bool
) -> float:
    """Return the effective sample size (Korn and Graubard), between the cluster count and the item count."""
    min_n, max_n = compute_effective_count(cluster_weights), compute_effective_count(weights)
    if len(residuals) == 1 or mean in (0.0, 1.0):
        return min_n  # the intra-cluster correlation is unobserved, so each cluster counts once
    inverse_n = compute_cluster_variance(residuals, cluster_weights, len(weights)) / (mean * (1 - mean))
    inverse_n = min(max(inverse_n, 1 / max_n**2 if is_continuous else 1 / max_n), 1 / min_n)
    # Only the rarer outcome reveals the intra-cluster correlation, and a sample with few of those often lacks the rare
    # outlying cluster. So towards 0 and 100%, shrink the estimate smoothly to counting each cluster once.
    rare_count, prior_count = min(mean, 1 - mean) * max_n, _RARE_COUNT * (1 - 2 * mean) ** 2
    return (rare_count + prior_count) / (rare_count * inverse_n + prior_count / min_n)


def _compute_lower_limit(mean: float, n: float) -> float:
    """Return Wilson's limit, or Poisson's for 1 to 3 hits, where Wilson's is too high (Brown, Cai and DasGupta)."""
    limit = (mean + Z * Z / (2 * n) - Z * sqrt(mean * (1 - mean) / n + Z * Z / (4 * n * n))) / (1 + Z * Z / n)
    if 0 < round(mean * n, 6) <= _RARE_COUNT:
        limit = min(limit, float(gammaincinv(mean * n, 0.05)) / n)
    return max(0.0, round(limit, 12))
