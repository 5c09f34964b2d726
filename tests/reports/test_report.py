import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from pgt_bench import rescore
from pgt_bench.comparison.leaderboard import build_leaderboard
from pgt_bench.comparison.run_comparison import compare
from pgt_bench.reports.comparison_page import render_comparison_page
from pgt_bench.reports.leaderboard_page import render_leaderboard_page
from pgt_bench.reports.run_page import render_run_page
from pgt_bench.reports.viewer import ViewerEntry, build_viewer_data
from pgt_bench.runs.thumbnails import MAX_THUMBNAILS
from pgt_bench.types import Reply
from tests.support.fake_adapter import FakeAdapter, read_rows, write_color_items, write_rows
from tests.support.report_runs import (
    INJECTION_TEXT,
    evaluate_items,
    inject_markup,
    make_color_model,
    parse_viewer_data,
    read_report,
)

BLIND_HEADING = "Sighted against blind"


@pytest.fixture
def items(tmp_path):
    return write_color_items(tmp_path, 48)


def list_tags(data):
    return [data["texts"][row[6][-1]] for row in data["rows"]]


def test_report_shows_scores_findings_and_command(items, tmp_path):
    page = read_report(
        evaluate_items(make_color_model({"red": "blue"}), items, tmp_path / "run", command="pgt-bench --model seeing")
    )
    for text in ("75.0%", "25.0%", "above chance", "Says “blue” for “red”", "pgt-bench --model seeing"):
        assert text in page
    assert list_tags(parse_viewer_data(page)) == ["wrong"] * 12 + ["right"] * 36


def test_report_has_no_external_reference(items, tmp_path):
    page = read_report(evaluate_items(make_color_model(), items, tmp_path / "run"))
    assert "default-src 'none'" in page
    assert "unsafe-" not in page
    assert not re.search(r"https?://|@import|url\(|\ssrc=", page)
    assert str(tmp_path) not in page
    assert "No wrong answer" in page


def test_rescore_writes_identical_report(items, tmp_path):
    run = evaluate_items(make_color_model({"red": "blue"}), items, tmp_path / "run", circular=True)
    first = read_report(run)
    (run.folder / "report.html").unlink()
    rescore(run.folder)
    assert read_report(run) == first


def test_report_keeps_lone_surrogates_and_clips_long_replies(items, tmp_path):
    model = FakeAdapter(lambda request: f"\ud800{request.key}{'so ' * 30_000}the end", name="odd\udfff")
    run = evaluate_items(model, items, tmp_path / "run", limit=2)
    page = "".join(render_run_page(run, run.samples))
    assert len(page.encode()) < 200_000
    data = parse_viewer_data(page)
    reply = data["texts"][data["rows"][0][7][0][0]]
    assert reply.startswith("\ud800")
    assert reply.endswith("the end")
    assert "more characters in samples.jsonl" in reply


def test_injected_markup_is_escaped_on_every_page(items, tmp_path):
    inject_markup(items)
    before = evaluate_items(
        make_color_model({"red": INJECTION_TEXT}, INJECTION_TEXT),
        items,
        tmp_path / "runs" / "a",
        command=INJECTION_TEXT,
    )
    after = evaluate_items(make_color_model(), items, tmp_path / "runs" / "b")
    leaderboard_html = render_leaderboard_page(build_leaderboard(tmp_path / "runs"))
    for page in (read_report(before), render_comparison_page(compare(before, after)), leaderboard_html):
        assert "<script>window" not in page
        assert "<img src=x" not in page
        assert "<!--" not in page
        assert "{{ 7*7 }}" in page


@pytest.mark.parametrize("failing", [lambda request: True, lambda request: request.frames[0].image.width == 41])
def test_report_shows_failed_requests_without_score(failing, items, tmp_path):
    model = FakeAdapter(lambda request: Reply(request.key, error="overloaded") if failing(request) else "A")
    page = read_report(evaluate_items(model, items, tmp_path / "run"))
    for text in ("This run is incomplete", "No score", "overloaded", "No task has a score yet"):
        assert text in page


def test_partial_copy_is_labeled_at_every_score(items, tmp_path):
    run = evaluate_items(make_color_model(), items, tmp_path / "run")
    run.summary["tasks"]["colours"]["partial"] = True
    page = "".join(render_run_page(run, run.samples))
    assert "colours (partial)" in page
    assert page.count(">partial</span>") == 3


def test_shared_image_is_embedded_once(items, tmp_path):
    first = read_rows(items)[0]
    write_rows(items, [{**first, "question": f"Colour {index}?"} for index in range(20)])
    data = parse_viewer_data(read_report(evaluate_items(make_color_model(), items, tmp_path / "run")))
    assert len(data["thumbnails"]) == 1
    assert [row[4] for row in data["rows"]] == [[0]] * 20


def test_thumbnail_limit_prioritizes_incorrect_answers(items, tmp_path):
    run = evaluate_items(make_color_model(), items, tmp_path / "run", limit=1)
    model = run.samples["colours"][0]
    samples = [replace(model, id=str(n), cluster=str(n), correct=n < 400, pictures=[f"p{n}"]) for n in range(1000)]
    for sample in samples:
        shutil.copy(run.find_thumbnail(model.pictures[0]), run.folder / "thumbnails" / f"{sample.pictures[0]}.jpg")
    data = parse_viewer_data("".join(render_run_page(run, {"colours": samples})))
    assert len(data["thumbnails"]) == MAX_THUMBNAILS
    assert [row[4] != [-1] for row in data["rows"]] == [True] * MAX_THUMBNAILS + [False] * (1000 - MAX_THUMBNAILS)
    assert list_tags(data)[:600] == ["wrong"] * 600


def test_twin_of_incorrect_answer_gets_thumbnail_before_other_incorrect_answers(items, tmp_path):
    run = evaluate_items(make_color_model(), items, tmp_path / "run", limit=1)
    model = run.samples["colours"][0]
    samples = [
        replace(model, id=str(n), correct=n % 2 == 0, pictures=[f"p{n}"], sets={"twin": str(n // 2)})
        for n in range(MAX_THUMBNAILS + 20)
    ]
    for sample in samples:
        (run.folder / "thumbnails" / f"{sample.pictures[0]}.jpg").touch()
    data = parse_viewer_data("".join(render_run_page(run, {"colours": samples})))
    assert len(data["thumbnails"]) == MAX_THUMBNAILS
    for row, twin_index in zip(data["rows"], data["twins"], strict=True):
        twin = data["rows"][twin_index]
        assert int(twin[1]) == int(row[1]) ^ 1
        assert (twin[4] == [-1]) == (row[4] == [-1])


def test_answer_kind_formats_target_and_parsed_reply(items, tmp_path):
    run = evaluate_items(make_color_model(), items, tmp_path / "run", limit=1)
    text = "No, <OBJ065> is a exercise bike; No, <OBJ001> is a lamp."
    sample = replace(run.samples["colours"][0], kind="hroc", options=None, target=text, parsed=text)
    data = build_viewer_data([ViewerEntry((sample,), (), is_priority=True)], {"Reply": run})
    [row] = data["rows"]
    assert list(data["texts"])[row[3]] == text.replace("a exercise", "an exercise")
    assert text not in data["texts"]


@pytest.mark.parametrize("blind_first", [True, False])
def test_blind_contrast_appears_in_second_report_and_in_first_after_rescore(blind_first, items, tmp_path):
    first = evaluate_items(make_color_model(), items, tmp_path / "runs" / "one", blind=blind_first)
    modification_times = {path: path.stat().st_mtime_ns for path in first.folder.rglob("*")}
    second = evaluate_items(make_color_model(), items, tmp_path / "runs" / "two", blind=not blind_first)
    assert {path: path.stat().st_mtime_ns for path in first.folder.rglob("*")} == modification_times
    assert BLIND_HEADING not in read_report(first)
    rescore(first.folder)
    for run in (first, second):
        assert all(text in read_report(run) for text in (BLIND_HEADING, "+75.0", "the picture helps"))
        assert "Beats guessing" not in read_report(run)


@pytest.mark.parametrize("other", [{"name": "another"}, {"limit": 24}, {"circular": True}, {"max_tokens": 5}])
def test_blind_contrast_requires_same_model_and_settings(other, items, tmp_path):
    options = {"name": "seeing", **other}
    evaluate_items(
        make_color_model(name=options.pop("name")), items, tmp_path / "runs" / "blind", blind=True, **options
    )
    assert BLIND_HEADING not in read_report(evaluate_items(make_color_model(), items, tmp_path / "runs" / "sighted"))


def test_corrupt_and_unrelated_sibling_runs_are_skipped(items, tmp_path):
    blind = evaluate_items(make_color_model(), items, tmp_path / "runs" / "blind", blind=True)
    (blind.folder / "samples.jsonl").write_text("{")
    for name, content in {"a": "[]", "b": "{", "c": '{"format": 1}', "d": '{"format": 99}'}.items():
        (tmp_path / "runs" / name).mkdir()
        (tmp_path / "runs" / name / "summary.json").write_text(content)
    assert BLIND_HEADING not in read_report(evaluate_items(make_color_model(), items, tmp_path / "runs" / "sighted"))


def test_answer_leak_in_prompt_produces_finding(items, tmp_path):
    write_rows(items, [{**row, "question": f"{row['answer']} is the colour?"} for row in read_rows(items)])
    reader = FakeAdapter(lambda request: request.prompt.split()[0])
    evaluate_items(reader, items, tmp_path / "runs" / "blind", blind=True)
    page = read_report(evaluate_items(reader, items, tmp_path / "runs" / "sighted"))
    assert "Beats guessing without the picture" in page
    assert "no clear gain" in page


def test_comparison_page_lists_lost_items_first_with_thumbnails_from_either_run(items, tmp_path):
    before = evaluate_items(make_color_model(), items, tmp_path / "before", blind=True)
    after = evaluate_items(make_color_model({"red": "blue"}), items, tmp_path / "after")
    for pair, expected in (((before, after), (12, 36)), ((after, before), (36, 12))):
        comparison = compare(*pair)
        page = render_comparison_page(comparison)
        assert comparison.conclusion in page
        assert list_tags(parse_viewer_data(page)) == ["lost"] * expected[0] + ["gained"] * expected[1]
        assert len(parse_viewer_data(page)["thumbnails"]) == 48


def test_leaderboard_page_is_path_independent_and_imports_no_heavy_library(items, tmp_path):
    evaluate_items(make_color_model(), items, tmp_path / "here" / "good")
    evaluate_items("baseline:first", items, tmp_path / "here" / "first")
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    script = (
        "import sys; from pgt_bench.comparison.leaderboard import build_leaderboard;"
        "from pgt_bench.reports.leaderboard_page import render_leaderboard_page;"
        "sys.stdout.buffer.write(render_leaderboard_page(build_leaderboard(sys.argv[1])).encode());"
        "sys.exit(bool({'pandas', 'transformers', 'torch'} & sys.modules.keys()))"
    )
    there = subprocess.run([sys.executable, "-c", script, tmp_path / "there"], capture_output=True, check=True)
    assert there.stdout == render_leaderboard_page(build_leaderboard(tmp_path / "here")).encode()
