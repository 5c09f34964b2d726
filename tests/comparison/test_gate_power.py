"""The gate detects a large drop at any cluster count, keeps its false-alarm rate, and reports its sensitivity."""

import re
import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

from pgt_bench.comparison.gate import check_run
from pgt_bench.comparison.run_comparison import compare
from pgt_bench.scoring.intervals import encode_labels
from pgt_bench.scoring.paired import ALPHA, Pairs, compute_p_value
from pgt_bench.scoring.sensitivity import find_min_detectable_drop
from tests.support.run_builders import invoke_cli, make_outcomes, make_run

pytestmark = pytest.mark.simulation

simulation = SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "scripts" / "simulate_statistics.py"))


@pytest.mark.parametrize("cluster_size", [200, 67, 50, 25, 4])
@pytest.mark.parametrize(("before", "after"), [(200, 0), (108, 46), (16, 0)])
def test_large_drop_fails_for_any_cluster_count(tmp_path, cluster_size, before, after):
    runs = [
        make_run(tmp_path / str(n), {"t": make_outcomes(n, 200)}, cluster_size=cluster_size) for n in (before, after)
    ]
    assert invoke_cli("check", *runs, "--junit", tmp_path / "gate.xml")[0] == 1
    assert ElementTree.parse(tmp_path / "gate.xml").getroot().get("failures") == "1"
    row = compare(*runs).overall
    assert (row.verdict, row.difference["high"] < 0) == ("worse", True)
    assert compare(*runs[::-1]).overall.verdict == "better"


def test_large_drop_in_tasks_with_few_clusters_fails_large_suite(tmp_path):
    stable = {f"stable_{index}": make_outcomes(16, 48) for index in range(9)}
    before, after = (
        make_run(tmp_path / digit, stable | {f"probe_{index}": digit * 48 for index in range(4)}, cluster_size=8)
        for digit in "10"
    )
    failed = {check.row.name for check in check_run(before, after).checks if check.failed}
    assert failed == {"probe_0", "probe_1", "probe_2", "probe_3", "all tasks"}


@pytest.mark.parametrize("cluster_count", simulation.CLUSTER_COUNTS)
def test_simulated_false_alarm_and_detection_rates(cluster_count):
    for scenario in simulation.FALSE_ALARM_SCENARIOS.values():
        if scenario.correlation <= 0.2:
            assert simulation.measure_gate_failure_rate(scenario, cluster_count, 500) <= ALPHA
    for name in ("100% to 0%", "25% to 0%", "54% to 23%"):
        assert simulation.measure_gate_failure_rate(simulation.DETECTION_SCENARIOS[name], cluster_count, 100) >= 0.98


def test_reported_sensitivity_holds_for_clustered_losses(tmp_path):
    def make_degraded_run(lost_count):
        return make_run(tmp_path / str(lost_count), {"t": make_outcomes(400 - lost_count, 400)}, cluster_size=10)

    baseline = make_degraded_run(0)
    points = float(re.search(r"items is ([\d.]+) points", invoke_cli("check", baseline, baseline)[1])[1])
    assert points == 10.3
    assert [invoke_cli("check", baseline, make_degraded_run(count))[0] for count in (40, 41, 50)] == [0, 1, 1]


@pytest.mark.parametrize("seed", range(12))
def test_every_loss_of_reported_size_is_detected(seed):
    generator = np.random.default_rng(seed)
    clusters = encode_labels(np.sort(generator.integers(0, generator.choice([1, 3, 8, 50]), 200)).tolist())
    correct = generator.random(200) < generator.uniform(0.4, 1)
    pairs = Pairs(correct, correct, np.full(200, 1 / 200), clusters)
    lost_count = round(200 * find_min_detectable_drop(pairs, ALPHA))
    for _ in range(20):
        by_cluster = np.argsort(generator.permutation(clusters.max() + 1)[clusters], kind="stable")
        for order in (by_cluster, generator.permutation(200)):
            after = correct.copy()
            after[order[correct[order]][:lost_count]] = False
            assert compute_p_value(replace(pairs, after=after)) <= ALPHA


@pytest.mark.parametrize(
    ("outcomes", "options", "remedy"),
    [
        ("1111", [], "about 5 items or more in all, instead of 4, or set a floor, such as --floor 100%"),
        ("1010", ["--floor", "0%"], "about 10 items"),
        ("0" * 50, [], "The baseline scores 0%"),
        ("10" * 50, ["--tolerance", "50"], "Lower --tolerance below 50.0 points"),
    ],
)
def test_gate_that_cannot_fail_exits_with_2(tmp_path, outcomes, options, remedy):
    run, junit, summary = make_run(tmp_path / "run", {"t": outcomes}), tmp_path / "gate.xml", tmp_path / "step.md"
    status, output = invoke_cli("check", run, run, "--junit", junit, *options, step_summary=str(summary))
    assert status == 2
    assert remedy in output
    assert remedy in ElementTree.parse(junit).find(".//error").get("message")
    assert "PASS" not in output + summary.read_text()


def test_baseline_suggests_remedies_that_let_gate_fail(tmp_path):
    def make_pair(outcomes):
        directory = tmp_path / outcomes
        return make_run(directory / "a", {"t": outcomes}), make_run(directory / "b", {"t": "0" * len(outcomes)})

    few, collapsed = make_pair("1010")
    status, output = invoke_cli("baseline", few, "--output", tmp_path / "baseline.json")
    assert (status, "about 10 items" in output, "--floor 50%" in output) == (0, True, True)
    assert [invoke_cli("check", few, run, "--floor", "50%")[0] for run in (few, collapsed)] == [0, 1]
    assert invoke_cli("check", *make_pair("10" * 5))[0] == 1


def test_baseline_states_that_smallest_drop_assumes_no_gains(tmp_path):
    output = invoke_cli(
        "baseline", make_run(tmp_path / "run", {"t": "1" * 20}), "--output", tmp_path / "baseline.json"
    )[1]
    assert "25.0 points" in output
    assert "This holds if no item is gained." in output


def test_group_only_change_is_attributed_to_mean(tmp_path):
    before, after = (make_run(tmp_path / str(n), dict.fromkeys("tuvwx", make_outcomes(n, 100))) for n in (80, 77))
    assert compare(after, before).conclusion == "Better on the mean of all tasks."
    assert invoke_cli("check", before, after)[1].startswith("FAIL: the mean of all tasks\n")
