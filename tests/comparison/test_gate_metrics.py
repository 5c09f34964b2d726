"""The gate and `compare` test each task's main metrics, and name what else differs between two runs."""

import json
from xml.etree import ElementTree

import pytest

from pgt_bench import evaluate
from pgt_bench.comparison.run_comparison import compare
from pgt_bench.runs.run_directory import LAST_ERROR_FILE
from tests.support.run_builders import invoke_cli, make_outcomes, make_run


def make_probe_run(directory, hallucinations, unparsed=()):
    """48 items in 6 clusters, at 37.5% accuracy. Each of the 30 wrong items has 4 absent objects."""

    def build_fields(index):
        hits = hallucinations if index >= 18 else 0
        rate = {} if index in unparsed else {"hallucination_rate": (hits, 4 if index >= 18 else 1)}
        return {"tallies": rate | {"id_f1": (1, 2)}}

    return make_run(directory, {"hope": make_outcomes(18, 48)}, cluster_size=8, fields=build_fields)


def save_baseline(run, *removed_keys):
    path = run.with_suffix(".json")
    assert invoke_cli("baseline", run, "--output", path)[0] == 0
    content = json.loads(path.read_text())
    for task in content["tasks"].values():
        for key in removed_keys:
            del task[key]
    path.write_text(json.dumps(content | ({"pgt_bench": "0.1.0"} if removed_keys else {})))
    return path


def test_higher_hallucination_rate_fails_at_equal_accuracy(tmp_path):
    low_rate_run, high_rate_run = make_probe_run(tmp_path / "careful", 0), make_probe_run(tmp_path / "reckless", 4)
    status, output = invoke_cli("check", save_baseline(low_rate_run), high_rate_run)
    assert (status, output) == invoke_cli("check", low_rate_run, high_rate_run)
    assert status == 1
    assert "hope.hallucination_rate: It rose 87.0 points, from 0.0% to 87.0%" in output
    assert compare(low_rate_run, high_rate_run).conclusion == "Worse on hope.hallucination_rate."
    assert compare(high_rate_run, low_rate_run).conclusion == "Better on hope.hallucination_rate."
    assert compare(low_rate_run, high_rate_run).overall.name == "hope"
    assert invoke_cli("check", high_rate_run, low_rate_run)[0] == 0
    assert invoke_cli("check", low_rate_run, high_rate_run, "--tolerance", "90")[0] == 0
    row = json.loads(invoke_cli("compare", low_rate_run, high_rate_run, "--format", "json")[1].split("\nPlot")[0])[
        "metrics"
    ]
    assert row["hope.hallucination_rate"]["difference"]["low"] > 0


def test_unparsed_replies_do_not_lower_error_rate(tmp_path):
    before, after = make_probe_run(tmp_path / "a", 4), make_probe_run(tmp_path / "b", 4, unparsed=range(18, 47))
    row = compare(before, after).metrics["hope.hallucination_rate"]
    assert (row.n, row.verdict) == (19, "no item changed")


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("--ceiling hope.hallucination_rate=20%", 1),
        ("--ceiling hope.hallucination_rate=25%", 0),
        ("--ceiling hallucination_rate=0.2", 1),
        ("--floor hope.id_f1=50%", 0),
        ("--floor id_f1=51%", 1),
        ("--floor hope.accuracy=40%", 1),
        ("--ceiling 30%", 1),
        ("--floor hope.id_f2=50%", 2),
        ("--ceiling hallucination_rate=101%", 2),
    ],
)
def test_floor_and_ceiling_accept_any_metric(tmp_path, options, status):
    run = make_probe_run(tmp_path / "run", 1)
    assert invoke_cli("check", run, run, "--junit", tmp_path / "gate.xml", *options.split())[0] == status
    assert ElementTree.parse(tmp_path / "gate.xml").getroot().get("failures") == str(int(status == 1))


def test_legacy_baseline_tests_error_rates_against_upper_bound(tmp_path):
    def run_baseline_model(word):
        output = tmp_path / word
        return evaluate(f"baseline:{word}", "hope", output=output, limit=48, blind=True, quiet=True).folder

    no_run, yes_run = run_baseline_model("no"), run_baseline_model("yes")
    baseline = save_baseline(no_run, "metrics", "images")
    status, output = invoke_cli("check", baseline, no_run)
    assert (status, output.count("graded by an earlier version (0.1.0)")) == (0, 1)
    status, output = invoke_cli("check", baseline, yes_run)
    assert status == 1
    assert "hope.hallucination_rate (from its upper bound): It rose" in output


def test_corrupt_baseline_metric_exits_with_2(tmp_path):
    run = make_probe_run(tmp_path / "run", 1)
    baseline = save_baseline(run)
    baseline.write_text(baseline.read_text().replace("0/1 ", "", 1))
    status, output = invoke_cli("check", baseline, run)
    assert (status, "47 entries for 48 items" in output) == (2, True)


def test_verdict_reports_changed_images(tmp_path):
    def make_drawn_run(name, correct_count, changed_count):
        def build_fields(index):
            return {"pictures": [f"{index}{'changed' * (index < changed_count)}-8x8"]}

        return make_run(tmp_path / name, {"t": make_outcomes(correct_count, 40)}, fields=build_fields)

    before = make_drawn_run("before", 30, 0)
    baseline = save_baseline(before)
    assert "images" not in invoke_cli("check", baseline, before)[1]
    for correct_count, expected_status in ((30, 0), (5, 1)):
        after = make_drawn_run(str(correct_count), correct_count, 3)
        status, output = invoke_cli("check", baseline, after, "--junit", tmp_path / "gate.xml")
        assert status == expected_status
        assert "the images differ from the baseline's in t" in output.splitlines()[0]
        for text in (output, invoke_cli("compare", before, after)[1], (tmp_path / "gate.xml").read_text()):
            assert "The images differ in 3 of 40 items of t, such as '0'" in text
    blind = make_run(tmp_path / "blind", {"t": make_outcomes(30, 40)}, blind=True)
    assert "images differ" not in invoke_cli("compare", blind, before)[1]


def test_check_names_both_models_and_rejects_stale_results(tmp_path):
    before, after = (
        make_run(tmp_path / name, {"t": "1" * 20}, name, summary={"finished_at": f"2026-0{month}-01T10:00:00Z"})
        for month, name in enumerate(["base", "tuned"], 1)
    )
    baseline = save_baseline(before)
    status, output = invoke_cli("check", baseline, after)
    assert status == 0
    assert "Baseline: base (scripted), finished 2026-01-01T10:00:00Z" in output
    assert "Run: tuned (scripted), finished 2026-02-01T10:00:00Z" in output
    (after / LAST_ERROR_FILE).write_text("It holds another model.")
    status, output = invoke_cli("check", baseline, after)
    assert status == 2
    assert all(text in output for text in ("base", "tuned", "2026-01-01", "2026-02-01", "another model"))
