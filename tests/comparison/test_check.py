import json
import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from pgt_bench.comparison.gate import check_run
from tests.support.fake_adapter import run_pgt_bench
from tests.support.run_builders import PGT_TASKS, SPECIAL_CHARACTERS, invoke_cli, make_outcomes, make_run

pytestmark = pytest.mark.process


@pytest.fixture
def baseline(tmp_path):
    """Five tasks of 100 items, at 80%."""
    path = tmp_path / "baseline.json"
    assert invoke_cli("baseline", make_suite_run(tmp_path / "before"), "--output", path)[0] == 0
    return path


def make_suite_run(directory, count=80, others=80, **options):
    return make_run(
        directory, {task: make_outcomes(count if task == "pgt_count" else others, 100) for task in PGT_TASKS}, **options
    )


def test_regression_exits_with_1_and_appears_in_all_outputs(tmp_path, baseline, monkeypatch):
    summary, junit = tmp_path / "step.md", tmp_path / "reports" / "gate.xml"
    summary.write_text("Earlier step\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    process = run_pgt_bench("check", baseline, make_suite_run(tmp_path / "run", 60), "--junit", junit)
    assert process.returncode == 1
    assert "pgt_count: It dropped 20.0 points" in process.stdout
    assert summary.read_text().startswith("Earlier step\n\n## FAIL: pgt_count")
    cases = {case.get("name"): case.find("failure") is not None for case in ElementTree.parse(junit).iter("testcase")}
    assert cases == dict.fromkeys(PGT_TASKS, False) | {"pgt_count": True, "pgt": True}


@pytest.mark.parametrize(
    ("count", "options", "status"),
    [
        (80, "", 0),
        (100, "", 0),
        (77, "", 0),
        (60, "--tolerance 19", 1),
        (60, "--tolerance 20", 0),
        (80, "--floor 80%", 0),
        (80, "--floor 81%", 1),
        (80, "--floor 81", 1),
        (80, "--floor 0.81", 1),
        (80, "--floor 0.9%", 0),
        (77, "--floor 78%", 0),
        (77, "--floor 10% --floor pgt_count=78% --tolerance 50", 1),
        (80, "--floor 1", 2),
        (80, "--floor nan", 2),
        (80, "--floor high", 2),
        (80, "--floor pgt_cont=50%", 2),
        (80, "--tolerance -1", 2),
        (80, "--tolerance nan", 2),
    ],
)
def test_tolerance_and_floor_determine_exit_status(tmp_path, baseline, count, options, status):
    assert invoke_cli("check", baseline, make_suite_run(tmp_path / "run", count), *options.split())[0] == status


def test_small_drop_in_every_task_fails_group_mean(tmp_path, baseline):
    gate = check_run(baseline, make_suite_run(tmp_path / "run", 77, 77))
    assert [check.row.name for check in gate.checks if check.failed] == ["pgt"]


@pytest.mark.parametrize("tolerance", [0, 12])
def test_smallest_drop_is_failure_threshold(tmp_path, baseline, tolerance):
    def check_count_task(correct_count):
        return check_run(baseline, make_suite_run(tmp_path / str(correct_count), correct_count), tolerance).checks[
            PGT_TASKS.index("pgt_count")
        ]

    lost_count = round(100 * check_count_task(80).smallest_drop)
    assert check_count_task(80 - lost_count).failed
    assert not check_count_task(80 - lost_count + 1).failed


def test_small_run_reports_sensitivity_or_exits_with_2(tmp_path):
    twenty, four = (make_run(tmp_path / str(n), {"t": "1" * n}) for n in (20, 4))
    assert "gate detects on 20 items is 25.0 points" in invoke_cli("check", twenty, twenty)[1]
    assert invoke_cli("check", four, four)[0] == 2


@pytest.mark.parametrize(
    ("options", "status", "reason"),
    [
        ({"seed": 1}, 2, "--seed: 0, then 1"),
        ({"blind": True}, 2, "--blind"),
        ({"circular": True}, 2, "--circular"),
        ({"max_tokens": 5}, 2, "--max-tokens"),
        ({"summary": {"finished": False}}, 3, "stopped"),
        ({"metadata": {"pgt_nearest": {"errors": 3}}}, 3, "3 failed requests"),
        ({"summary": {"missing": {"whatsup_a": "Give --data."}}, "seed": 1}, 3, "Give --data."),
        ({"summary": {"format": 2}}, 2, "Upgrade"),
        ({"summary": {"tasks": {"pgt_count": None}}}, 2, "summary.json"),
    ],
)
def test_error_takes_precedence_over_regression_in_ci_outputs(tmp_path, baseline, options, status, reason):
    junit, summary = tmp_path / "gate.xml", tmp_path / "step.md"
    result = invoke_cli(
        "check", baseline, make_suite_run(tmp_path / "run", 0, **options), "--junit", junit, step_summary=str(summary)
    )
    assert result[0] == status
    assert reason in result[1]
    assert reason in ElementTree.parse(junit).find(".//error").get("message")
    assert reason in summary.read_text()


@pytest.mark.parametrize("option", ["backgrounds", "scenes"])
def test_item_mismatch_with_release_0_1_baseline_names_split_and_advises_new_baseline(tmp_path, option):
    path = tmp_path / "baseline.json"
    invoke_cli("baseline", make_suite_run(tmp_path / "before", **{option: "abc"}), "--output", path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"pgt_bench": "0.1.0"}))
    run = make_suite_run(tmp_path / "run", metadata={"pgt_count": {"version": 2}}, **{option: "abc"})
    status, output = invoke_cli("check", path, run)
    assert status == 2
    assert "other photos and scenes in the test split" in output
    assert "new baseline" in output
    assert "version" not in output
    assert "same options" not in output


def test_missing_task_is_rejected_and_extra_task_is_reported(tmp_path, baseline):
    one = make_run(tmp_path / "one", {"pgt_count": make_outcomes(80, 100)})
    status, output = invoke_cli("check", baseline, one)
    assert status == 2
    assert "lacks the baseline's pgt_analogy" in output
    status, output = invoke_cli("check", one, tmp_path / "before")
    assert status == 0
    assert "Not checked, because the baseline lacks them: pgt_relation" in output


def test_baseline_file_matches_run_directory_and_has_small_diffs(tmp_path, baseline):
    run = make_suite_run(tmp_path / "run", 70)
    assert invoke_cli("check", baseline, run) == invoke_cli("check", tmp_path / "before", run)
    invoke_cli("baseline", run, "--output", tmp_path / "new.json")
    old, new = (path.read_text().splitlines() for path in (baseline, tmp_path / "new.json"))
    assert (
        sum(first != second for first, second in zip(old, new, strict=True)) == 2
    )  # the accuracy, and one line of `right`
    assert baseline.stat().st_size < 15 * 500


def test_baseline_rejects_incomplete_run_and_reserved_file_name(tmp_path):
    stopped = make_suite_run(tmp_path / "stopped", summary={"finished": False})
    assert invoke_cli("baseline", stopped, "--output", tmp_path / "b.json")[0] == 3
    assert not (tmp_path / "b.json").exists()
    run = make_suite_run(tmp_path / "run")
    assert invoke_cli("baseline", run, "--output", run / "summary.json")[0] == 2


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"format": 9}, "Upgrade"),
        ({"tasks": {}}, "tasks"),
        ({"settings": {}}, "settings.seed"),
        ({"tasks": {"t": {"version": 1, "right": ["10"], "items": ["0123abcd"]}}}, "2 digits for 1 items"),
        ({"finished": True}, "Pass the run directory"),
    ],
)
def test_corrupt_baseline_exits_with_2(tmp_path, baseline, change, reason):
    baseline.write_text(json.dumps(json.loads(baseline.read_text()) | change))
    status, output = invoke_cli("check", baseline, tmp_path / "before")
    assert status == 2
    assert reason in output


def test_junit_escapes_task_names(tmp_path):
    before, after = (make_run(tmp_path / digit, {SPECIAL_CHARACTERS: digit * 20}) for digit in "10")
    assert invoke_cli("check", before, after, "--junit", tmp_path / "gate.xml")[0] == 1
    assert ElementTree.parse(tmp_path / "gate.xml").find(".//testcase").get("name").startswith("<b>a|b</b>")


def test_example_workflow_check_command_passes(tmp_path, baseline, monkeypatch):
    workflow = yaml.safe_load((Path(__file__).parents[2] / "docs" / "examples" / "gate.yml").read_text())
    script = "\n".join(step.get("run", "") for step in workflow["jobs"]["gate"]["steps"])
    monkeypatch.chdir(tmp_path)
    make_suite_run(Path(re.search(r"--output (\S+)", script)[1]))
    assert invoke_cli(*shlex.split(re.search(r"pgt-bench (check .*)", script)[1]))[0] == 0
