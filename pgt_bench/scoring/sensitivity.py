"""The smallest drop that the paired test detects, however the lost items are distributed over clusters."""

from bisect import bisect_left
from dataclasses import replace
from math import ceil, log2

import numpy as np
from numpy.typing import NDArray

from pgt_bench.scoring.paired import Pairs, compute_p_value


def find_min_detectable_drop(pairs: Pairs, alpha: float, tolerance: float = 0.0) -> float | None:
    """Return the drop from which the test rejects at level `alpha`, or None if it rejects at no drop.

    Losses that fill whole clusters, largest first, give the least evidence per point. Scattered losses are tried too,
    and the larger threshold is returned.
    """
    scattered = np.random.default_rng(0).permutation(len(pairs.weights))
    cluster_scores = pairs.sum_by_cluster(pairs.weights * np.minimum(pairs.before, pairs.after))
    clustered = np.lexsort((pairs.clusters, -cluster_scores[pairs.clusters]))
    drops = (_find_threshold(pairs, order, alpha, tolerance) for order in (scattered, clustered))
    return max((drop for drop in drops if drop is not None), default=None)


def _find_threshold(pairs: Pairs, order: NDArray[np.intp], alpha: float, tolerance: float) -> float | None:
    """Items lose their score in `order`: the observed losses, any surplus of gains, then the remaining items.

    So the changes that the runs show in both directions stay in as noise.
    """
    before, after = pairs.before.astype(np.float64), pairs.after.astype(np.float64)
    lost, gained = order[pairs.lost[order]], order[pairs.gained[order]]
    noise, surplus = gained[: len(lost)], gained[len(lost) :]
    remaining = order[(np.minimum(before, after)[order] > 0) & ~np.isin(order, noise)]
    indices = np.concatenate([lost, surplus, remaining, noise])
    scores = np.concatenate([after[lost], before[surplus], np.zeros(len(remaining) + len(noise))])

    def apply_losses(count: int) -> Pairs:
        degraded = np.maximum(before, after)
        np.minimum.at(degraded, indices[:count], scores[:count])
        return replace(pairs, after=degraded)

    def is_detected(count: int) -> bool:
        degraded = apply_losses(count)
        return degraded.difference < -tolerance and compute_p_value(degraded) <= alpha

    if not is_detected(len(indices)):
        return None
    return -apply_losses(bisect_left(range(len(indices)), True, key=is_detected)).difference


def estimate_required_items(pairs: Pairs, alpha: float) -> int | None:
    """Estimate the item count at which losing every item is significant. None if the earlier run scored zero.

    It assumes that further items come in further clusters, with the same fraction of them scoring.
    """
    scoring_clusters = int(np.count_nonzero(pairs.sum_by_cluster(pairs.weights * pairs.before)))
    # When k clusters all drop, the two-sided mid-p value is 2 ** -k.
    return ceil(len(pairs.weights) * ceil(-log2(alpha)) / scoring_clusters) if scoring_clusters else None
