"""Measure the intervals, the paired test and the gate on simulated items whose truth is known.

Prints the tables that docs/reference/statistics.md summarizes. Everything is seeded.

An item is correct when its latent normal difficulty is under a threshold. "Correlation" is that of the difficulty
within a cluster, and "likeness" is its correlation between the two runs.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from itertools import product
from math import ceil, sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from pgt_bench.comparison.formatting import Block, Heading, TextTable, format_markdown
from pgt_bench.hashing import compute_digest
from pgt_bench.scoring.intervals import Floats, estimate_mean
from pgt_bench.scoring.paired import ALPHA, Pairs, adjust_p_values, compute_p_value, run_paired_test
from pgt_bench.scoring.ranking import run_pairwise_tests
from pgt_bench.scoring.sensitivity import find_min_detectable_drop
from pgt_bench.types.records import Estimate


@dataclass(frozen=True)
class ClusterDesign:
    """A task's cluster structure. An item is correct when its latent normal difficulty is below a threshold."""

    item_count: int
    cluster_sizes: tuple[int, ...] = (1,)  # repeated until the items are used up
    correlation: float = 0.0  # of the latent difficulty within a cluster; negative only for twins

    @property
    def clusters(self) -> NDArray[np.intp]:
        return np.repeat(np.arange(self.item_count), np.resize(self.cluster_sizes, self.item_count))[: self.item_count]

    def sample_difficulty(self, generator: np.random.Generator, trials: int) -> Floats:
        clusters = self.clusters
        shared = generator.standard_normal((trials, clusters[-1] + 1))[:, clusters]
        if self.correlation < 0:  # a constant answer is correct on exactly one item of a twin
            shared[:, 1::2] *= -1
        independent = generator.standard_normal((trials, self.item_count))
        return sqrt(abs(self.correlation)) * shared + sqrt(1 - abs(self.correlation)) * independent

    def simulate_runs(
        self, before: float, after: float, run_correlation: float, trials: int, task: int = 0
    ) -> list[Pairs]:
        """Return pairs of runs with these true scores. `run_correlation` is that of an item's two difficulties."""
        generator = np.random.default_rng(int(compute_digest(astuple(self), before, after, run_correlation, task), 16))
        first, noise = self.sample_difficulty(generator, trials), self.sample_difficulty(generator, trials)
        second = run_correlation * first + sqrt(1 - run_correlation**2) * noise
        weights, clusters = np.full(self.item_count, 1 / self.item_count), self.clusters
        outcomes = zip(first < ndtri(before), second < ndtri(after), strict=True)
        return [Pairs(old, new, weights, clusters) for old, new in outcomes]


DESIGNS = {
    "20 independent": ClusterDesign(20),
    "48 independent": ClusterDesign(48),
    "200 independent": ClusterDesign(200),
    "20 in twins, -0.8": ClusterDesign(20, (2,), -0.8),
    "48 in twins, -0.8": ClusterDesign(48, (2,), -0.8),
    "48 in twins, 0.8": ClusterDesign(48, (2,), 0.8),
    "48 in fours, 0.5": ClusterDesign(48, (4,), 0.5),
    "200 in fours, 0.2": ClusterDesign(200, (4,), 0.2),
    "160 in sixteens, 0": ClusterDesign(160, (16,)),
    "160 in sixteens, 0.2": ClusterDesign(160, (16,), 0.2),
    "160 in sixteens, 0.8": ClusterDesign(160, (16,), 0.8),
    "480 in sixteens, 0.5": ClusterDesign(480, (16,), 0.5),
    "186 in sizes 1 to 16, 0.5": ClusterDesign(186, (1, 2, 4, 8, 16), 0.5),
    "186 in sizes 1 to 16, 0.9": ClusterDesign(186, (1, 2, 4, 8, 16), 0.9),
}
SCORES = (0.5, 0.8, 0.95)
CHANGES = ((0.5, 0.5, 0.7), (0.6, 0.45, 0.7), (0.8, 0.77, 0.99))  # before, after, run_correlation
# A suite of 13 tasks in three groups, like `generated`.
SUITE_GROUPS = (slice(0, 5), slice(5, 9), slice(9, 13), slice(0, 13))
SUITE_DESIGNS = ("20 independent", "48 in twins, -0.8", "48 in fours, 0.5", "160 in sixteens, 0.8")
SUITE_SCORES = np.linspace(0.35, 0.9, 13).tolist()


def _compute_coverage(intervals: Sequence[Estimate], truth: float) -> float:
    return float(np.mean([interval["low"] <= round(truth, 9) <= interval["high"] for interval in intervals]))


def measure_score_coverage(design: ClusterDesign, score: float, trials: int) -> float:
    clusters = design.clusters.tolist()
    return _compute_coverage(
        [
            estimate_mean(run.before.astype(np.float64), clusters)
            for run in design.simulate_runs(score, score, 0, trials)
        ],
        score,
    )


def measure_difference_coverage(
    design: ClusterDesign, before: float, after: float, run_correlation: float, trials: int
) -> float:
    return _compute_coverage(
        [run_paired_test(run)[0] for run in design.simulate_runs(before, after, run_correlation, trials)],
        after - before,
    )


def _pool_tasks(tasks: Sequence[Pairs]) -> Pairs:
    return Pairs(
        np.concatenate([task.before for task in tasks]),
        np.concatenate([task.after for task in tasks]),
        np.concatenate([task.weights for task in tasks]) / len(tasks),
        np.concatenate([task.clusters + index * len(task.clusters) for index, task in enumerate(tasks)]),
    )


@dataclass(frozen=True)
class SuiteRates:
    gate_fails: float
    any_verdict: float  # `compare` calls some score better or worse
    a_task_fails: float  # not counting the groups


def measure_suite_rates(design: ClusterDesign, drop: float, run_correlation: float, trials: int) -> SuiteRates:
    """Return how often a suite fails when the true score of every task falls by `drop`."""
    by_task = [
        design.simulate_runs(score, score - drop, run_correlation, trials, task)
        for task, score in enumerate(SUITE_SCORES)
    ]
    alarms = []
    for tasks in zip(*by_task, strict=True):
        rows = [*tasks, *(_pool_tasks(tasks[group]) for group in SUITE_GROUPS)]
        is_significant = np.array(adjust_p_values([compute_p_value(row) for row in rows])) <= ALPHA
        is_worse = is_significant & [row.difference < 0 for row in rows]
        alarms.append((is_worse.any(), is_significant.any(), is_worse[: len(tasks)].any()))
    return SuiteRates(*np.mean(alarms, axis=0).tolist())


def _compute_unpaired_p_value(run: Pairs) -> float:
    """Return the p-value of a z test of two scores, each with its own clustered error."""
    fractions = run.sum_by_cluster(run.weights)
    residuals = [run.sum_by_cluster(run.weights * side) - fractions * side.mean() for side in (run.before, run.after)]
    variance = float(np.square(residuals).sum()) * len(fractions) / (len(fractions) - 1)
    return 2 * float(ndtr(-abs(run.difference) / sqrt(variance))) if variance else 1.0


def measure_power(design: ClusterDesign, drop: float, run_correlation: float, trials: int) -> tuple[float, float]:
    """Return how often the paired test and an unpaired one find a true drop from 60%."""
    runs = design.simulate_runs(0.6, 0.6 - drop, run_correlation, trials)
    detections = [
        [run.difference < 0 and test(run) <= ALPHA for test in (compute_p_value, _compute_unpaired_p_value)]
        for run in runs
    ]
    paired, unpaired = np.mean(detections, axis=0).tolist()
    return paired, unpaired


def measure_stated_drop(design: ClusterDesign, run_correlation: float, trials: int) -> float:
    """Return the median of the "smallest drop" that a gate on one task prints when nothing has changed."""
    runs = design.simulate_runs(0.6, 0.6, run_correlation, trials)
    return float(np.median([find_min_detectable_drop(run, ALPHA) or 1.0 for run in runs]))


RANKING_DESIGNS = ("48 in twins, 0.8", "200 independent", "480 in sixteens, 0.5")
RANKING_RUN_COUNTS = (3, 10)


def measure_ranking_error_rates(design: ClusterDesign, run_count: int, trials: int) -> tuple[float, float]:
    """Return how often one of `run_count` equivalent runs is called worse than another.

    The first rate is the ranking's. The second is that of uncorrected tests against the run with the highest score.
    """
    generator = np.random.default_rng(int(compute_digest(astuple(design), run_count), 16))
    weights, clusters, errors = np.full(design.item_count, 1 / design.item_count), design.clusters, []
    for _ in range(trials):
        shared, *own = design.sample_difficulty(generator, 1 + run_count)
        correct = [sqrt(0.7) * shared + sqrt(0.3) * noise < ndtri(0.6) for noise in own]
        tests = run_pairwise_tests(correct, weights, clusters)
        best, *others = (correct[index] for index in tests.order)
        is_separated = any(compute_p_value(Pairs(best, other, weights, clusters)) <= ALPHA for other in others)
        errors.append((any(map(tests.list_better_runs, range(run_count))), is_separated))
    corrected, uncorrected = np.mean(errors, axis=0).tolist()
    return corrected, uncorrected


def build_ranking_table(trials: int) -> TextTable:
    rows = [
        [name, str(count), *_format_percentages(*measure_ranking_error_rates(DESIGNS[name], count, trials))]
        for name, count in product(RANKING_DESIGNS, RANKING_RUN_COUNTS)
    ]
    return TextTable(["items", "runs", "ranking", "uncorrected"], rows)


CLUSTER_COUNTS = (1, 3, 8, 50)
GATE_ITEM_COUNT = 200


@dataclass(frozen=True)
class Scenario:
    """Two models on one task. Without a drop they are equivalent, so every failure of the gate is a false alarm."""

    before: float
    after: float
    correlation: float
    run_correlation: float


FALSE_ALARM_SCENARIOS = {
    "independent noise, 10% of items change": Scenario(0.7, 0.7, 0, 0.94),
    "independent noise, 42% change": Scenario(0.7, 0.7, 0, 0),
    "independent noise at a score of 10%": Scenario(0.1, 0.1, 0, 0.7),
    "shared noise, correlation 0.2": Scenario(0.7, 0.7, 0.2, 0.9),
    "shared noise, correlation 0.5": Scenario(0.7, 0.7, 0.5, 0.9),
    "shared noise, correlation 0.5, at a score of 10%": Scenario(0.1, 0.1, 0.5, 0.9),
    "whole clusters flip, 10% of them": Scenario(0.7, 0.7, 1, 0.94),
}
DETECTION_SCENARIOS = {
    "100% to 0%": Scenario(1, 0, 0, 0.9),
    "25% to 0%": Scenario(0.25, 0, 0, 0.9),
    "54% to 23%": Scenario(0.54, 0.23, 0, 0.9),
    "54% to 23%, correlation 0.5": Scenario(0.54, 0.23, 0.5, 0.9),
    "80% to 60%": Scenario(0.8, 0.6, 0, 0.9),
    "80% to 70%": Scenario(0.8, 0.7, 0, 0.9),
}


def measure_gate_failure_rate(scenario: Scenario, cluster_count: int, trials: int) -> float:
    """Return how often the gate fails on one task whose items form `cluster_count` clusters of equal size."""
    design = ClusterDesign(GATE_ITEM_COUNT, (ceil(GATE_ITEM_COUNT / cluster_count),), scenario.correlation)
    runs = design.simulate_runs(scenario.before, scenario.after, scenario.run_correlation, trials)
    return float(np.mean([run.difference < 0 and compute_p_value(run) <= ALPHA for run in runs]))


def build_gate_tables(trials: int) -> Iterator[Block]:
    for title, scenarios in (("False alarms", FALSE_ALARM_SCENARIOS), ("Detection", DETECTION_SCENARIOS)):
        yield Heading(f"{title} by number of clusters")
        rows = [
            [
                name,
                *_format_percentages(*(measure_gate_failure_rate(scenario, count, trials) for count in CLUSTER_COUNTS)),
            ]
            for name, scenario in scenarios.items()
        ]
        yield TextTable([title.lower(), *map(str, CLUSTER_COUNTS)], rows)


def _format_percentages(*fractions: float) -> list[str]:
    return [f"{100 * fraction:.1f}" for fraction in fractions]


def build_tables(trials: int) -> Iterator[Block]:
    yield from build_gate_tables(trials // 2)

    yield Heading("Coverage")
    headings = [*(f"score {score:.0%}" for score in SCORES), *(f"{old:.0%} to {new:.0%}" for old, new, _ in CHANGES)]
    rows = []
    for name, design in DESIGNS.items():
        scores = [measure_score_coverage(design, score, trials) for score in SCORES]
        rows.append(
            [
                name,
                *_format_percentages(
                    *scores, *(measure_difference_coverage(design, *change, trials) for change in CHANGES)
                ),
            ]
        )
    yield TextTable(["items, correlation", *headings], rows)

    yield Heading("False alarms, and a drop spread over the suite")
    rows = []
    for name in SUITE_DESIGNS:
        unchanged, dropped = (measure_suite_rates(DESIGNS[name], drop, 0.9, trials // 2) for drop in (0, 0.05))
        rows.append(
            [
                name,
                *_format_percentages(
                    unchanged.gate_fails, unchanged.any_verdict, dropped.gate_fails, dropped.a_task_fails
                ),
            ]
        )
    yield TextTable(
        ["each task", "gate fails", "compare claims", "5 points: gate fails", "5 points: a task fails"], rows
    )

    yield from (Heading("False alarms of a ranking"), build_ranking_table(trials // 4))

    yield Heading("Power")
    rows = []
    for name, run_correlation in product(("48 independent", "200 in fours, 0.2", "480 in sixteens, 0.5"), (0.7, 0.95)):
        design, drop_threshold = DESIGNS[name], measure_stated_drop(DESIGNS[name], run_correlation, trials // 40)
        detection_rates = [
            measure_power(design, factor * drop_threshold, run_correlation, trials // 2)[0] for factor in (1, 1.5)
        ]
        rows.append(
            [
                name,
                str(run_correlation),
                *_format_percentages(
                    *measure_power(design, 0.1, run_correlation, trials // 2), drop_threshold, *detection_rates
                ),
            ]
        )
    yield TextTable(["items", "likeness", "paired", "unpaired", "smallest drop", "found at 1x", "found at 1.5x"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000, help="for each figure of coverage; the others get half")
    parser.add_argument("--gate-only", action="store_true", help="print only the rates by number of clusters")
    options = parser.parse_args()
    print(
        format_markdown(build_gate_tables(options.trials // 2) if options.gate_only else build_tables(options.trials)),
        end="",
    )
