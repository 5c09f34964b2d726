"""Sweeps that need no torch: naming, resuming, errors and the shared items."""

import shutil

import pytest

import pgt_bench
from pgt_bench.errors import InputError
from pgt_bench.pictures import loading
from pgt_bench.shared_cache import DiskCache
from pgt_bench.workflows.sweep import iterate_sweep
from pgt_bench.workflows.sweep_models import expand_models
from tests.support.fake_adapter import FakeAdapter, drop_timestamp, get_color_name, write_color_items
from tests.support.run_builders import invoke_cli


@pytest.fixture
def items(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_color_items(tmp_path, 4)


def build_color_adapter(name):
    return FakeAdapter(lambda request: get_color_name(request.frames[0].image), name)


def test_images_are_read_once_and_runs_equal_separate_runs(items, monkeypatch):
    separate = pgt_bench.evaluate(build_color_adapter("b"), items, output="separate/b")
    paths, read_image = [], loading.read_image
    monkeypatch.setattr(loading, "read_image", lambda path: paths.append(path) or read_image(path))
    runs = pgt_bench.run_sweep({name: build_color_adapter(name) for name in "ab"}, iter([items]), output="sweep")
    assert len(paths) == 4
    assert drop_timestamp(runs["b"].summary) == drop_timestamp(separate.summary)
    assert runs["b"].samples == separate.samples


def test_default_directory_resumes_with_more_models_and_not_with_other_settings(items, tmp_path):
    first, second = build_color_adapter("a"), build_color_adapter("b")
    directory = pgt_bench.run_sweep({"a": first}, items)["a"].folder
    assert pgt_bench.run_sweep({"a": first, "b": second}, items, seed=0, model_args={})["a"].folder == directory
    assert len(first.requests) == len(second.requests) == 4
    assert pgt_bench.run_sweep({"a": first}, items, seed=1)["a"].folder != directory


def test_invalid_model_does_not_stop_the_others(items, tmp_path):
    with pytest.raises(InputError, match="Not scored: baseline-frist"):
        pgt_bench.run_sweep(["baseline:frist", "baseline:first"], items, output="sweep")
    assert [path.name for path in (tmp_path / "sweep").iterdir()] == ["baseline-first"]


def test_invalid_arguments_are_named(items):
    pgt_bench.evaluate("baseline:first", items, output="run")
    for models, options, message in (
        ([], {}, "at least one model"),
        (["baseline:yes"], {"output": "run"}, "holds one run"),
        ({"../a": "baseline:yes"}, {}, "not a directory name"),
        ([build_color_adapter("a")], {}, "dict from directory names"),
        (["baseline:yes", "baseline:no"], {"limit": 0}, "^--limit must be at least 1, not 0.$"),
    ):
        with pytest.raises(InputError, match=message):
            pgt_bench.run_sweep(models, items, **options)


def test_directory_deleted_during_sweep_is_skipped(items, tmp_path):
    (tmp_path / "checkpoint-1").mkdir()
    results = iterate_sweep({"a": "baseline:first", "b": "checkpoint-1"}, items)
    next(results)
    shutil.rmtree(tmp_path / "checkpoint-1")
    assert list(results) == []


def test_directory_names_are_distinct_and_keep_the_step(tmp_path):
    paths = [tmp_path / name for name in ("a/out/checkpoint-2", "b/out/checkpoint-10", "c/checkpoint-2")]
    for path in paths:
        path.mkdir(parents=True)
    names = list(expand_models([*paths, paths[0], "x/Model", "y/model", "m:1", "m-1"], is_server=False))
    assert names[:5] == ["a-out-checkpoint-2", "b-out-checkpoint-10", "c-checkpoint-2", "x-Model", "y-model"]
    assert len(names) == 7


def test_command_line_repeats_model(items, tmp_path):
    arguments = ["--model", "baseline:first", "--model", "baseline:random", "--tasks", items, "--output", "sweep"]
    assert invoke_cli(*arguments, "--dry-run")[0] == 0 and not (tmp_path / "sweep").exists()
    status, output = invoke_cli(*arguments)
    assert status == 0 and "pgt-bench compare sweep" in output
    assert pgt_bench.load_run("sweep/baseline-random").summary["model"]["name"] == "baseline:random"


def test_disk_cache_keeps_first_values_within_budget_and_namespace():
    cache = DiskCache(max_bytes=150)
    for key in range(3):
        cache.put(key, str(key) * 100)
    assert [cache.get(key) for key in (1, 0, 2)] == ["1" * 100, "0" * 100, None]
    cache.select_namespace("other")
    assert cache.get_or_compute(0, lambda: "new") == cache.get(0) == "new"
