import runpy
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from pgt_bench.scoring.intervals import estimate_mean
from pgt_bench.scoring.paired import Pairs, adjust_p_values, compute_sign_flip_p, run_paired_test

simulation = SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "scripts" / "simulate_statistics.py"))


def build_independent_pairs(gained, lost, n):
    indices = np.arange(n)
    return Pairs((gained <= indices) & (indices < gained + lost), indices < gained, np.full(n, 1 / n), indices)


@pytest.mark.parametrize(("correct", "n"), [(0, 20), (4, 20), (10, 20), (20, 20), (122, 200), (1, 1)])
def test_independent_items_get_wilsons_interval(correct, n):
    score, wilson = (
        estimate_mean([1] * correct + [0] * (n - correct), range(n)),
        binomtest(correct, n).proportion_ci(0.95, "wilson"),
    )
    assert score["high"] == pytest.approx(wilson.high)
    assert score["low"] == pytest.approx(wilson.low) or correct == 1


def test_duplicated_items_and_anticorrelated_twins_do_not_narrow_interval():
    expected = estimate_mean([1] * 8 + [0] * 12, range(20))
    assert estimate_mean(([1] * 8 + [0] * 12) * 5, list(range(20)) * 5) == pytest.approx(expected)
    assert estimate_mean([1, 0] * 20, [index // 2 for index in range(40)]) == pytest.approx(
        estimate_mean([1, 0] * 20, range(40))
    )


def test_few_clusters_in_each_stratum_give_the_textbook_stratified_variance():
    values = np.random.default_rng(0).uniform(0.1, 0.9, (6, 2))  # (strata, clusters)
    values += 0.5 - values.mean()  # where the interval is not widened towards 0 or 100%
    estimate = estimate_mean(values.ravel(), range(12), strata=sorted([*range(6)] * 2), is_continuous=True)
    variance = values.var(axis=1, ddof=1).mean() / 12 * 11 / 12
    assert estimate["high"] - estimate["low"] == pytest.approx(2 * 1.96 * variance**0.5, rel=0.04)


def test_strata_of_one_cluster_do_not_narrow_interval():
    probabilities = [1.0, 1.0, 0.95, 0.98, 0.01, 0.02, 0.1, 0.2, 0.4, 0.6, 0.7, 0.8]
    clusters = [index // 2 for index in range(12)]
    expected = estimate_mean(probabilities, clusters, is_continuous=True)
    assert estimate_mean(probabilities, clusters, strata=clusters, is_continuous=True) == pytest.approx(expected)
    assert expected["high"] - expected["low"] > 0.5


@pytest.mark.parametrize(("gained", "lost"), [(0, 4), (0, 5), (7, 16), (30, 12), (1, 2), (150, 110)])
def test_independent_items_get_mcnemars_mid_p(gained, lost):
    smaller_count, changed = min(gained, lost), gained + lost
    expected = 2 * binom.cdf(smaller_count, changed, 0.5) - binom.pmf(smaller_count, changed, 0.5)
    assert compute_sign_flip_p(build_independent_pairs(gained, lost, 400)) == pytest.approx(
        expected, rel=0.02 if changed > 200 else 1e-9
    )


def test_clustered_p_value_enumerates_all_sign_patterns():
    net = np.array([5, 3, 3, -2, 4, -1, 1, 2])
    clusters = np.repeat(np.arange(len(net)), np.abs(net))
    pairs = Pairs(net[clusters] < 0, net[clusters] > 0, np.full(len(clusters), 1 / len(clusters)), clusters)
    totals = np.abs(np.array(list(product((1, -1), repeat=len(net)))) @ net)
    assert compute_sign_flip_p(pairs) == pytest.approx(np.mean(totals > net.sum()) + np.mean(totals == net.sum()) / 2)


def test_paired_interval_contains_difference_and_agrees_with_p_value():
    for gained, lost in product(range(21), repeat=2):
        if gained + lost <= 20:
            change, p_value = run_paired_test(build_independent_pairs(gained, lost, 20))
            assert -1 <= change["low"] <= change["value"] <= change["high"] <= 1
            assert change["low"] * change["high"] >= 0 if p_value <= 0.05 else change["low"] <= 0 <= change["high"]


def test_paired_interval_has_wilson_width_when_no_item_changed():
    change, p_value = run_paired_test(build_independent_pairs(0, 0, 20))
    upper_limit = binomtest(0, 20).proportion_ci(0.95, "wilson").high
    assert (change["low"], change["value"], change["high"], p_value) == pytest.approx((-upper_limit, 0, upper_limit, 1))


def test_adjust_p_values_applies_holm_correction():
    assert adjust_p_values([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize("name", ["20 independent", "48 in fours, 0.5", "160 in sixteens, 0.8"])
def test_intervals_have_nominal_coverage(name):
    design = simulation.DESIGNS[name]
    assert 0.93 <= simulation.measure_score_coverage(design, 0.5, 1000) <= 0.98
    assert simulation.measure_score_coverage(design, 0.95, 1000) >= 0.93
    assert 0.93 <= simulation.measure_difference_coverage(design, 0.6, 0.45, 0.7, 1000) <= 0.98


def test_suite_controls_false_positives_and_detects_distributed_drop():
    design = simulation.DESIGNS["48 in fours, 0.5"]
    no_drop, distributed_drop = (
        simulation.measure_suite_rates(design, 0, 0.9, 400),
        simulation.measure_suite_rates(design, 0.05, 0.9, 100),
    )
    assert no_drop.gate_fails <= no_drop.any_verdict <= 0.05
    assert distributed_drop.gate_fails > 0.4 > 0.1 > distributed_drop.a_task_fails


def test_paired_test_has_more_power_than_unpaired_test():
    paired, unpaired = simulation.measure_power(simulation.DESIGNS["200 in fours, 0.2"], 0.1, 0.7, 300)
    assert paired > unpaired + 0.2
