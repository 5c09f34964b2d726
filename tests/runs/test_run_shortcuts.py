"""Caching and prefetching must not change a run's samples."""

import threading
from itertools import count

import pytest
from pgt_bench.tasks.pgt import twins

from pgt_bench import evaluate
from pgt_bench.pictures import loading
from pgt_bench.pictures.layouts import Layout
from pgt_bench.prefetch import map_in_background
from pgt_bench.runs import digest_cache, runner
from pgt_bench.types.records import intern_sample
from tests.support.fake_adapter import (
    COLORS,
    FakeAdapter,
    drop_timestamp,
    get_color_name,
    read_rows,
    write_color_items,
    write_rows,
)


@pytest.fixture
def run(tmp_path):
    return lambda tasks, model="baseline:random", directory_name="run", **options: evaluate(
        model, tasks, output=tmp_path / directory_name, quiet=True, **options
    )


@pytest.fixture
def calls(monkeypatch):
    """Patch a function, and return a list that receives the arguments of each call."""

    def record_calls(owner, name):
        recorded_calls, function = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: recorded_calls.append(arguments) or function(*arguments))
        return recorded_calls

    return record_calls


def test_threaded_and_serial_rendering_give_same_samples(run, monkeypatch):
    runs = []
    for thread_count in (0, 4):
        monkeypatch.setattr(runner, "count_prefetch_threads", lambda thread_count=thread_count: thread_count)
        runs.append(run("pgt,room_relation", directory_name=str(thread_count), limit=6, circular=True))
    assert drop_timestamp(runs[0].summary) == drop_timestamp(runs[1].summary)
    assert runs[0].samples == runs[1].samples


def test_resumed_run_renders_only_new_images(run, calls):
    run("pgt_count", limit=10)
    render_calls = calls(Layout, "drawn_on")
    extended = run("pgt_count", limit=14)
    assert len(render_calls) == 4
    assert extended.samples == run("pgt_count", directory_name="uninterrupted", limit=14).samples


def test_finished_task_is_not_rebuilt(run, calls):
    first = run("pgt_count", limit=9)
    samples, build_calls = first.samples, calls(twins, "retry_placement")
    repeated = run("pgt_count", limit=9)
    assert len(build_calls) == 1  # opening the task checks its parameters on one block
    assert (repeated.summary, repeated.samples) == (first.summary, samples)


def test_code_change_invalidates_digest_cache(run, monkeypatch):
    run("pgt_count", FakeAdapter(lambda _: "1"), limit=4)
    drawn_on = Layout.drawn_on
    monkeypatch.setattr(Layout, "drawn_on", lambda *arguments: drawn_on(*arguments).rotate(180))
    monkeypatch.setattr(digest_cache, "compute_code_digest", lambda: "another release")
    assert {sample.reply for sample in run("pgt_count", FakeAdapter(lambda _: "2"), limit=4).samples["pgt_count"]} == {
        "2"
    }


def test_run_without_reply_log_resends_requests(run):
    (run("pgt_count", FakeAdapter(lambda _: "1"), limit=4).folder / "replies.jsonl").unlink()
    assert run("pgt_count", FakeAdapter(lambda _: "2"), limit=4).samples["pgt_count"][0].reply == "2"


def test_damaged_digest_cache_and_missing_thumbnails_are_rebuilt(run, tmp_path):
    items = [write_color_items(tmp_path)]
    first = run(items)
    samples, thumbnails = first.samples, sorted((first.folder / "thumbnails").iterdir())
    thumbnails[0].unlink()
    with (first.folder / ".digests.jsonl").open("a") as file:
        file.write('7\n[[], 1]\nnot json\n["torn')
    assert run(items).samples == samples
    assert sorted((first.folder / "thumbnails").iterdir()) == thumbnails


def test_user_rendering_code_always_runs_in_calling_thread(run, tmp_path):
    (tmp_path / "own_drawing.py").write_text(
        "import threading\nfrom PIL import Image\nfrom pgt_bench.types import *\nthreads = []\n"
        "def draw():\n    threads.append(threading.current_thread())\n    return Image.new('RGB', (4, 4))\n"
        "def items(context):\n"
        "    return ItemSet(lambda n: [Item(str(n), (Picture(str(n), draw),), '?', Answer('number', '1'), str(n))])\n"
    )
    (tmp_path / "task.yaml").write_text("task: own\nmetadata: {version: 1, items: own_drawing.items}")
    for _ in range(2):
        run([tmp_path / "task.yaml"], limit=3)
    assert __import__("own_drawing").threads == [threading.current_thread()] * 6


def test_questions_are_grouped_by_image_and_samples_keep_file_order(run, tmp_path, calls):
    rows = read_rows(write_color_items(tmp_path, 4))
    rows = [row | {"question": question} for question in ("Colour?", "Which colour?", "Its colour?") for row in rows]
    load_calls, model = (
        calls(loading, "read_image"),
        FakeAdapter(lambda request: get_color_name(request.frames[0].image)),
    )
    samples = run([write_rows(tmp_path / "mixed.jsonl", rows)], model).samples["mixed"]
    assert len(load_calls) == 4
    assert [get_color_name(request.frames[0].image) for request in model.requests[::3]] == COLORS
    assert [(sample.id, sample.reply) for sample in samples] == [(str(n + 1), COLORS[n % 4]) for n in range(12)]


def test_adjacent_rows_of_large_table_decode_their_image_once(run, tmp_path, calls, monkeypatch):
    monkeypatch.setattr("pgt_bench.task_kit.user_items._MAX_EAGER_ROW_COUNT", 2)
    rows = read_rows(write_color_items(tmp_path, 6))
    rows = [row | {"question": question} for row in rows for question in ("Colour?", "Which colour?", "Its colour?")]
    load_calls = calls(loading, "read_image")
    model = FakeAdapter(lambda request: get_color_name(request.frames[0].image))
    samples = run([write_rows(tmp_path / "large.jsonl", rows)], model).samples["large"]
    assert len(load_calls) == 6
    assert [sample.correct for sample in samples] == [True] * 18


def test_intern_sample_shares_equal_values_of_same_type(run):
    first, second, third = run("pgt_count", limit=4).samples["pgt_count"][:3]
    first.facets, second.facets, third.facets = {"size": 1}, {"size": 1}, {"size": 1.0}
    assert intern_sample(first).facets is intern_sample(second).facets
    assert isinstance(intern_sample(third).facets["size"], float)


def test_map_in_background_keeps_order_bound_and_errors():
    source = count()
    results = map_in_background(lambda number: 10 // (5 - number), source, 3, lambda: 2)
    assert [next(results) for _ in range(5)] == [2, 2, 3, 5, 10]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert next(source) <= 8
