import csv
import re
import shutil

import pytest

from pgt_bench.comparison.leaderboard import build_leaderboard
from pgt_bench.runs.run_directory import load_run, write_summary
from tests.support.run_builders import PGT_TASKS, SPECIAL_CHARACTERS, invoke_cli, make_outcomes, make_run

FILES = ["leaderboard.md", "leaderboard.csv", "leaderboard.html"]


def list_ranks(table):
    return [(row.entry.label, row.rank_label) for row in table.rows]


def test_ranks_are_paired_and_fall_back_to_intervals_without_samples(tmp_path):
    for name, correct_count in (("best", 72), ("close", 62), ("closer", 60), ("poor", 20)):
        make_run(tmp_path / "deep" / name, {"t": make_outcomes(correct_count, 100)}, name)
    make_run(tmp_path / "blind", {"t": make_outcomes(99, 100)}, "best", blind=True)
    (table,) = build_leaderboard(tmp_path).tables
    ties = [("close", "2-3 (tie)"), ("closer", "2-3 (tie)")]
    assert list_ranks(table) == [("best", "1"), *ties, ("poor", "4"), ("best (blind)", "")]
    assert (table.verdict, table.notes) == ("better than 3 others", [])
    (tmp_path / "deep" / "poor" / "samples.jsonl").unlink()
    (table,) = build_leaderboard(tmp_path).tables
    assert [row.rank_label for row in table.rows] == ["1-3 (tie)"] * 3 + ["4", ""]
    assert table.verdict == "tied with close and closer"
    assert "intervals overlap" in table.notes[0]


def test_only_the_first_run_of_each_model_is_ranked(tmp_path):
    models = {
        "a": {"name": "small", "backend": "hf", "revision": "1", "dtype": "float32"},
        "b": {"name": "small", "backend": "hf", "revision": "1", "dtype": "bfloat16"},
        "c": {"name": "control-model", "backend": "hf"},
        "d": {"name": "baseline:first", "backend": "baseline"},
    }
    for index, (directory, model) in enumerate(models.items()):
        make_run(tmp_path / directory, {"t": make_outcomes(10 + index, 20)}, summary={"model": model})
    (table,) = build_leaderboard(tmp_path).tables
    assert [(row.entry.label, row.entry.directory, row.role, row.rank_label) for row in table.rows] == [
        ("small", "a", "model", "1"),
        ("control-model", "c", "control", ""),
        ("small", "b", "repeat", ""),
        ("baseline:first", "d", "baseline", ""),
    ]
    assert table.verdict == "not clearly above chance"


def test_partial_copy_is_never_ranked_against_a_whole_one(tmp_path):
    for name, partial in (("a", True), ("b", False)):
        make_run(tmp_path / name, {"pope": make_outcomes(10, 20)}, name, metadata={"pope": {"partial": partial}})
    tables = build_leaderboard(tmp_path).tables
    assert [(table.title, len(table.rows)) for table in tables] == [("pope", 1), ("pope (partial)", 1)]


INDEX = """
tasks:
  shelves: {photographs: true, summary: Shop shelves}
runs:
  small-*: {role: ablation, steps: {Prepare: make data}}
  small-b: {name: No replay, note: Trained briefly., steps: {Train: make model}}
"""


def test_sections_follow_the_tasks_and_the_index(tmp_path):
    make_run(tmp_path / "a", dict.fromkeys(["pgt_count", "mine", "shelves", "photo_count", "vsr"], "1110"))
    for name in ("small-a", "small-b"):
        make_run(tmp_path / name, {"vsr": "10"}, name)
    (tmp_path / "leaderboard.yaml").write_text(INDEX)
    leaderboard = build_leaderboard(tmp_path)
    assert [(section.name, [table.title for table in tables]) for section, tables in leaderboard.sections.items()] == [
        ("photographs", ["photo_count", "shelves", "vsr, 4 items"]),
        ("custom", ["mine"]),
        ("generated", ["pgt_count"]),
        ("ablations", ["vsr, 2 items"]),
    ]
    assert list_ranks(leaderboard.tables[-1]) == [("No replay", "1-2 (tie)"), ("small-a", "1-2 (tie)")]
    commands = [command for _, command in leaderboard.entries[-1].steps]
    assert commands == ["make data", "make model", "pgt-bench --model small-b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("runs:\n  smal: {role: control}", "line 2: no run directory matches 'smal'"),
        ("runs:\n  small: {role: best}", "runs.small.role"),
        ("runs:\n  small: {nmae: x}", "unknown key"),
        ("tasks:\n  u: {photographs: true}", "line 2: no run has the task 'u'"),
    ],
)
def test_invalid_index_is_refused(tmp_path, text, message):
    make_run(tmp_path / "small", {"t": "10"})
    (tmp_path / "leaderboard.yaml").write_text(text)
    status, output = invoke_cli("leaderboard", tmp_path)
    assert (status, message in output) == (2, True)


def test_every_row_links_to_its_labeled_commands(tmp_path):
    commands = ["pgt-train --model m", "pgt-train --model m --control", "pgt-bench --model m --tasks a,b"]
    for directory in ("a/b", "a-b", "A (b)"):
        make_run(tmp_path / directory, {"t": "10"}, summary={"commands": commands})
    assert invoke_cli("leaderboard", tmp_path)[0] == invoke_cli("leaderboard", tmp_path)[0] == 0
    for name, link_pattern in (("leaderboard.md", r"\(#(run-.*?)\)"), ("leaderboard.html", r'href="#(run-.*?)"')):
        text = (tmp_path / name).read_text()
        targets = set(re.findall(r'id="(run-.*?)"', text))
        assert len(targets) == 3
        assert set(re.findall(link_pattern, text)) == targets
    assert build_leaderboard(tmp_path).entries[0].steps == [
        ("Train the model, and score it", commands[1]),
        ("Score the model on a, b", commands[2]),
    ]


def test_threshold_levels_appear_in_every_file(tmp_path):
    threshold = {"value": 2.4, "low": "under 1", "high": 3.1, "midpoint": 2.4, "slope": 1.0}
    run = load_run(make_run(tmp_path / "a", {"leveled_count": "10"}))
    run.summary["tasks"]["leveled_count"]["threshold_level"] = threshold
    write_summary(run.folder, run.summary)
    invoke_cli("leaderboard", tmp_path)
    markdown, table, page = ((tmp_path / name).read_text() for name in FILES)
    assert "| leveled_count | 2.4 (under 1 to 3.1) |" in markdown
    assert table.endswith(",levels,2.4\n")
    assert '>2.4<span class="note">under 1 to 3.1<' in page


def test_object_input_model_is_labeled_and_shuffled_control_has_no_rank(tmp_path):
    for shuffled in (False, True):
        model = {"name": "robin", "backend": "robin3d", "shuffle_features": shuffled}
        make_run(tmp_path / str(shuffled), {"t": make_outcomes(50, 100)}, summary={"model": model})
    (table,) = build_leaderboard(tmp_path).tables
    assert list_ranks(table) == [("robin (given objects)", "1"), ("robin (shuffled objects)", "")]


def test_different_items_or_protocols_get_separate_tables(tmp_path):
    variants = [(20, {}), (30, {}), (20, {"seed": 1}), (20, {"circular": True}), (20, {"max_tokens": 4})]
    for index, (n, options) in enumerate([*variants, (20, {"metadata": {"t": {"version": 2}}})]):
        make_run(tmp_path / str(index), {"t": make_outcomes(10, n)}, f"m{index}", **options)
    tables = build_leaderboard(tmp_path).tables
    assert [len(table.rows) for table in tables] == [1] * 6
    assert len({table.title for table in tables}) == 6


def test_task_gets_table_only_when_it_has_more_runs_than_its_group(tmp_path):
    for name in "ab":
        make_run(tmp_path / name, {task: make_outcomes(10, 20) for task in [*PGT_TASKS, "mine"]}, name)
    make_run(tmp_path / "c", {"pgt_count": make_outcomes(20, 20)}, "c")
    tables = {table.title: table for table in build_leaderboard(tmp_path).tables}
    assert {title: len(table.rows) for title, table in tables.items()} == {"pgt": 2, "mine": 2, "pgt_count": 3}
    assert [column.name for column in tables["pgt"].columns] == ["pgt", *PGT_TASKS]


def test_ambiguous_labels_get_directory_suffix(tmp_path):
    def list_labels():
        return [entry.label for entry in build_leaderboard(tmp_path).entries]

    make_run(tmp_path / "a", {"t": "11"})
    make_run(tmp_path / "b", {"u": "10"})
    assert list_labels() == ["model", "model"]
    make_run(tmp_path / "c", {"t": "00"})
    assert list_labels() == ["model [a]", "model [b]", "model [c]"]
    (tmp_path / "leaderboard.yaml").write_text("runs: {c: {name: model}}")
    assert list_labels() == ["model"] * 3


def add_invalid_runs(directory):
    make_run(directory / "stopped", {"t": "11"}, summary={"finished": False})
    make_run(directory / "failed", {"t": "11", "u": "1"}, metadata={"u": {"errors": 1}})
    make_run(directory / "newer", {"t": "11"}, summary={"format": 2})
    make_run(directory / "hollow", {"t": "11"}, summary={"tasks": {"t": {"n": 2}}})
    (make_run(directory / "cut", {"t": "11"}) / "summary.json").write_text('{"format": 1,')


def test_invalid_runs_are_listed_without_rank(tmp_path):
    add_invalid_runs(tmp_path)
    leaderboard = build_leaderboard(tmp_path)
    assert not leaderboard.tables
    assert [run.directory for run in leaderboard.unranked] == ["cut", "failed", "hollow", "newer", "stopped"]
    assert "newer: Unreadable. summary.json has format 2" in invoke_cli("leaderboard", tmp_path)[1]


def test_leaderboard_files_depend_only_on_the_runs(tmp_path):
    first, second = tmp_path / "first", tmp_path / "elsewhere" / "second"
    add_invalid_runs(first)
    for name in "abc":
        make_run(first / name, {task: make_outcomes(9, 20) for task in PGT_TASKS}, name)
    for run in sorted(first.iterdir(), reverse=True):
        shutil.copytree(run, second / run.name)
    assert invoke_cli("leaderboard", first)[0] == invoke_cli("leaderboard", second)[0] == 0
    assert [(first / name).read_bytes() for name in FILES] == [(second / name).read_bytes() for name in FILES]


def test_check_finds_stale_files_and_writes_nothing(tmp_path):
    assert invoke_cli("leaderboard", tmp_path)[0] == invoke_cli("leaderboard", tmp_path / "absent")[0] == 2
    make_run(tmp_path / "a", {"t": "10"})
    assert invoke_cli("leaderboard", tmp_path, "--check")[0] == 1
    assert not any((tmp_path / name).exists() for name in FILES)
    invoke_cli("leaderboard", tmp_path)
    assert invoke_cli("leaderboard", tmp_path, "--check")[0] == 0
    make_run(tmp_path / "a", {"t": "11"})
    assert invoke_cli("leaderboard", tmp_path, "--check")[0] == 1


def test_outputs_show_partial_flag_and_commands_and_escape_names(tmp_path):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", 'a,"b"', SPECIAL_CHARACTERS]
    for index, name in enumerate(names):
        make_run(tmp_path / str(index), {"t": make_outcomes(10 - index, 20)}, name, metadata={"t": {"partial": True}})
    invoke_cli("leaderboard", tmp_path)
    rows = list(csv.DictReader((tmp_path / "leaderboard.csv").read_text().splitlines()))
    assert [row["model"] for row in rows[:6]] == ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1", 'a,"b"']
    assert (rows[0]["accuracy"], rows[0]["partial"], rows[0]["tied"]) == ("0.5000", "true", "true")
    markdown = (tmp_path / "leaderboard.md").read_text()
    assert "| t (partial) | 50.0 | 50.0 (29.9-70.1) | [=1+1](#run-0) |" in markdown
    assert "\n    pgt-bench --model =1+1\n" in markdown
    assert not any("<b>" in line for line in markdown.splitlines() if not line.startswith("    "))
