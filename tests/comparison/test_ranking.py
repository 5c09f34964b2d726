import json
import runpy
from pathlib import Path

import pytest

from pgt_bench import compare, rank_runs
from pgt_bench.runs.run_directory import load_run, write_samples
from tests.support.run_builders import PGT_TASKS, SPECIAL_CHARACTERS, invoke_cli, make_outcomes, make_run


def make_sweep(directory, correct_counts, tasks=("t",), name="tuned"):
    return [
        make_run(directory / f"{name}-checkpoint-{step}", dict.fromkeys(tasks, make_outcomes(count, 100)), f"m{step}")
        for step, count in correct_counts.items()
    ]


def read_ranking_json(*arguments):
    return json.JSONDecoder().raw_decode(invoke_cli("compare", *arguments, "--format", "json")[1])[0]


def test_directory_and_list_give_the_same_ranking(tmp_path):
    runs = make_sweep(tmp_path, {10: 40, 200: 80, 1000: 78})
    result = read_ranking_json(tmp_path)
    assert result == read_ranking_json(*runs)
    assert [
        (row["model"], row["step"], row["rank"], row["worst_rank"], row["verdict"]) for row in result["ranking"]
    ] == [
        ("m200", 200, 1, 2, "best"),
        ("m1000", 1000, 1, 2, "tied with the best"),
        ("m10", 10, 3, 3, "worse"),
    ]
    assert result["ranking"][2]["difference"] == compare(runs[1], runs[0]).overall.difference
    for output_format in ("terminal", "markdown"):
        status, output = invoke_cli("compare", tmp_path, "--format", output_format)
        assert status == 0
        assert "m200 has the highest score on t, and is tied with m1000." in output


def test_correction_counts_all_pairs(tmp_path):
    runs = make_sweep(tmp_path, {0: 57, 1: 50, 2: 50, 3: 50, 4: 50})
    p_value = compare(runs[0], runs[1]).overall.p_value
    ranking = rank_runs(tmp_path)
    assert 4 * p_value < 0.05  # a correction over only the best run's pairs would separate it
    assert ranking.rows[1].corrected_p_value == pytest.approx(10 * p_value)
    assert ranking.conclusion.startswith("All 5 runs are tied")


def test_run_that_is_worse_than_any_other_is_not_tied_with_the_best(tmp_path):
    for name, outcomes in (("a", "0" * 39 + "1" * 61), ("b", make_outcomes(60, 100)), ("c", make_outcomes(50, 100))):
        make_run(tmp_path / name, {"t": outcomes}, name)
    ranking = rank_runs(tmp_path)
    assert list(map(ranking.get_verdict, ranking.rows)) == ["best", "tied with the best", "worse than b"]


def test_items_are_paired_by_content_and_reduced_to_the_shared_ones(tmp_path):
    make_run(tmp_path / "a", {"t": make_outcomes(20, 40), "u": "1"}, "a")
    make_run(tmp_path / "b", {"t": make_outcomes(20, 40) + "1" * 60}, "b")
    reordered = make_run(tmp_path / "c", {"t": make_outcomes(19, 40)}, "c")
    write_samples(reordered, reversed(load_run(reordered).samples["t"]))
    ranking = rank_runs(tmp_path)
    assert [row.accuracy["value"] for row in ranking.rows] == [0.5, 0.5, 0.475]
    assert ranking.rows[2].difference == compare(tmp_path / "a", reordered).overall.difference
    assert ranking.notes[0].endswith("only some runs have them: u.")
    assert ranking.notes[1].startswith("t is ranked on the 40 items of")


def test_incomplete_run_is_named_and_removes_no_task(tmp_path):
    make_sweep(tmp_path, {1: 40, 2: 80}, tasks=("t", "u"))
    make_run(tmp_path / "running", {"t": make_outcomes(99, 100)}, summary={"finished": False})
    status, output = invoke_cli("compare", tmp_path)
    assert status == 3
    assert "m2 is the best of 2 runs on the mean of all tasks." in output
    assert "running is incomplete, and not ranked." in output


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"tasks": {"t": make_outcomes(5, 100)}, "seed": 1}, "--seed"),
        ({"tasks": {"t": make_outcomes(5, 100)}, "circular": True}, "--circular"),
        ({"tasks": {"u": "1"}}, "no scored task in common"),
    ],
)
def test_incomparable_run_is_refused_by_name(tmp_path, other, message):
    runs = make_sweep(tmp_path, {1: 40, 2: 80})
    status, output = invoke_cli("compare", *runs, make_run(tmp_path / "other", **other))
    assert status == 2
    assert message in output
    assert str(tmp_path / "other") in output


def test_invalid_arguments_are_refused(tmp_path):
    (run,) = make_sweep(tmp_path, {1: 40})
    for arguments, message in (
        ([run], "At least 2 different runs"),
        ([tmp_path, run], "At least 2 different runs"),
        ([tmp_path / "absent"], "There is no directory"),
        ([run / "summary.json", run, run], "is a file"),
    ):
        status, output = invoke_cli("compare", *arguments)
        assert (status, message in output) == (2, True)


def test_page_plots_each_task_and_series_by_step(tmp_path):
    make_sweep(tmp_path / "sweep", {1000: 80, 200: 60}, PGT_TASKS)
    make_sweep(tmp_path / "sweep", {200: 50, 1000: 55}, PGT_TASKS, name="other")
    base = make_run(tmp_path / "base", dict.fromkeys(PGT_TASKS, make_outcomes(30, 100)), SPECIAL_CHARACTERS)
    rows = rank_runs([base, tmp_path / "sweep"]).rows
    assert [(row.series, row.step) for row in rows] == [
        *(("sweep/tuned", 1000), ("sweep/tuned", 200), ("sweep/other", 1000), ("sweep/other", 200), ("", None))
    ]
    assert len({row.label for row in rows}) == 5
    for _ in range(2):  # the second command replaces the page
        assert "Ranking and plots" in invoke_cli("compare", base, tmp_path / "sweep")[1]
    page = (tmp_path / "sweep" / "ranking.html").read_text()
    assert page.count('class="step-plot"') == 1 + len(PGT_TASKS)
    assert page.count('<line class="trend"') == 2 * (1 + len(PGT_TASKS))
    assert "<b>a|b</b>" not in page


def test_imported_and_blind_runs_are_labeled(tmp_path):
    model = {"name": "m", "backend": "import", "imported_from": "LLaVA: a.jsonl"}
    make_run(tmp_path / "a", {"t": "11"}, summary={"model": model})
    make_run(tmp_path / "b", {"t": "10"}, "m", blind=True)
    ranking = rank_runs(tmp_path)
    assert [row.label for row in ranking.rows] == ["m (imported)", "m (blind)"]
    assert ranking.notes[0].startswith("The runs differ in --blind")
    assert ranking.notes[1].startswith("m is imported from LLaVA: a.jsonl")


def test_step_is_read_from_the_model_name(tmp_path):
    for name, step in (("a", 30), ("b", 4)):
        make_run(tmp_path / name / "scores", {"t": make_outcomes(step, 50)}, f"tuned/checkpoint-{step}")
    assert [(row.series, row.step) for row in rank_runs(tmp_path).rows] == [("tuned", 30), ("tuned", 4)]


@pytest.mark.simulation
def test_selecting_the_best_keeps_the_error_rate():
    simulation = runpy.run_path(Path(__file__).parents[2] / "scripts" / "simulate_statistics.py")
    design = simulation["DESIGNS"]["48 in twins, 0.8"]
    corrected, uncorrected = simulation["measure_ranking_error_rates"](design, run_count=8, trials=200)
    assert corrected <= 0.05
    assert uncorrected > 0.15
