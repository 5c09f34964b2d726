import pytest

from pgt_bench import load_run
from pgt_bench.cli.table import print_run
from pgt_bench.diagnosis.diagnose import diagnose
from pgt_bench.diagnosis.verdict import build_verdict
from pgt_bench.reports.run_page import render_run_page
from tests.support.run_builders import PGT_TASKS, make_run


def build_binary_fields(predict):
    """Return `fields` for `make_run`: targets alternate between A and B, and `predict(index, target)` replies."""

    def build_fields(index):
        target = "AB"[index % 2]
        reply = predict(index, target)
        return {"target": target, "reply": reply, "parsed": reply, "correct": reply == target}

    return build_fields


def flip_answer(target):
    return "B" if target == "A" else "A"


def compute_verdict(run):
    return build_verdict(run.summary, diagnose(run))


@pytest.mark.parametrize(
    ("predict", "expected"),
    [
        (lambda index, target: target, "beats chance on t: 100.0%"),
        (lambda index, target: "A", "does not clearly beat chance on t: 50.0%"),
        (lambda index, target: flip_answer(target), "scores below chance on t: 0.0%"),
    ],
)
def test_single_task_is_compared_with_chance(predict, expected, tmp_path):
    run = load_run(make_run(tmp_path, {"t": "1" * 60}, fields=build_binary_fields(predict)))
    assert compute_verdict(run).headline == f"The model {expected}, where chance is 50.0%."


def test_constant_answer_on_skewed_task_does_not_beat_chance(tmp_path):
    verdict = compute_verdict(load_run(make_run(tmp_path, {"t": "1" * 60, "u": "0" * 60})))
    assert verdict.headline == "The model does not clearly beat chance on any one of the 2 tasks."
    assert verdict.details == ["It does no better than a constant answer on t.", "It scores below chance on u."]


def test_headline_names_tasks_above_chance_and_details_name_unscored_tasks(tmp_path):
    tasks = {"long": "1" * 60, "short": "1" * 4, "failed": ""}
    metadata = {"long": {"partial": True}, "failed": {"errors": 2}}
    run = load_run(make_run(tmp_path, tasks, metadata=metadata, fields=build_binary_fields(lambda _, target: target)))
    verdict = compute_verdict(run)
    assert verdict.headline == "The model beats chance on 1 of 2 tasks: long (partial)."
    assert verdict.details == ["There is no score yet for failed."]
    assert verdict.worst_pattern is None


def test_terminal_and_report_begin_with_the_same_verdict(tmp_path, capsys):
    fields = build_binary_fields(lambda index, target: "A")
    run = load_run(make_run(tmp_path, dict.fromkeys(PGT_TASKS, "1" * 60), fields=fields))
    verdict = compute_verdict(run)
    assert (len(verdict.worst_pattern.findings), verdict.worst_pattern.example_count) == (5, 150)
    print_run(run)
    output, page = capsys.readouterr().out, "".join(render_run_page(run, run.samples))
    for sentence in (verdict.headline, *verdict.details, f"Worst habit: {verdict.worst_pattern.headline}"):
        assert sentence in output.partition("95% interval")[0]
        assert sentence in page.partition('<section id="scores">')[0]
    assert "Mostly gives one answer" in page
    assert "Mostly gives one answer" not in output
    assert "Count the markers of one color among distractors" in page


def test_terminal_keeps_remark_that_invalidates_the_score(tmp_path, capsys):
    print_run(load_run(make_run(tmp_path, {"t": "1" * 8})))
    assert "All 8 items have one answer" in capsys.readouterr().out
