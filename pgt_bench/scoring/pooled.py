"""Metrics that are a function of sums over the items, with intervals from leaving out one cluster at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy.special import stdtrit

from pgt_bench.grouping import group_by
from pgt_bench.parsing.answer_kinds import Metric
from pgt_bench.parsing.kind_registry import get_answer_kind
from pgt_bench.scoring.intervals import UPPER_QUANTILE, Floats
from pgt_bench.types.records import Estimate, Sample


@dataclass(frozen=True)
class PooledMetric:
    metric: Metric
    terms: Floats  # (items, k): each item's contribution to the sums
    clusters: Sequence[str]  # of each item

    def estimate_value(self) -> Estimate:
        return _estimate_jackknife(*self._compute_values(), 0.0, self.metric.maximum)

    def estimate_difference(self, before: PooledMetric) -> Estimate:
        """Return the paired difference from another run on the same items."""
        (new, new_replicates), (old, old_replicates) = self._compute_values(), before._compute_values()
        maximum = self.metric.maximum
        return _estimate_jackknife(new - old, new_replicates - old_replicates, -maximum, maximum)

    def _compute_values(self) -> tuple[float, Floats]:
        """Return the metric, and its replicates: the metric without each cluster, sorted by cluster name."""
        names, indices = np.unique(self.clusters, return_inverse=True)
        cluster_sums = np.zeros((len(names), self.terms.shape[1]))
        np.add.at(cluster_sums, indices, self.terms)
        sums, compute_value = cluster_sums.sum(axis=0), self.metric.compute_value
        return compute_value(sums), np.array([compute_value(sums - omitted) for omitted in cluster_sums])


def compute_corpus_metrics(samples: Sequence[Sample]) -> dict[str, PooledMetric]:
    """Return the metrics that the answer kinds compute from all of one task's samples at once."""
    return {
        name: PooledMetric(metric, metric.compute_terms(kind_samples), [sample.cluster for sample in kind_samples])
        for kind, kind_samples in group_by(samples, lambda sample: sample.kind).items()
        for name, metric in get_answer_kind(kind).metrics.items()
        if metric.compute_terms
    }


def _estimate_jackknife(value: float, replicates: Floats, minimum: float, maximum: float) -> Estimate:
    count = len(replicates)
    error = sqrt((count - 1) * float(replicates.var()))
    # If all clusters agree, the variance is unobserved. By the rule of three, 3 / count of them may still differ.
    margin = float(stdtrit(count - 1, UPPER_QUANTILE)) * error if error > 1e-8 * maximum else 3 / count * maximum
    value, low, high = (
        round(min(max(limit, minimum), maximum), 9) + 0.0 for limit in (value, value - margin, value + margin)
    )
    return {"value": value, "low": low, "high": high}
