"""Kills, full disks and locks in evaluation, `generate`, `augment` and `rephrase`."""

import shutil
from itertools import count
from random import Random

import pytest
import trimesh
from PIL import Image

from pgt_bench import compare, evaluate, load_run, rescore
from pgt_bench.data_engine.rephrasing import RephrasingJob
from pgt_bench.errors import InputError
from pgt_bench.hashing import compute_digest
from pgt_bench.runs.ownership import lock_directory
from pgt_bench.training.instructions import open_llava
from pgt_bench.training.mixing import MixingConfig
from pgt_bench.training.task_mixture import TaskMixture
from pgt_bench.types import Reply
from pgt_bench.workflows import export
from tests.data_engine.test_rephrasing import CLASS_NAMES, build_grounding_row, build_rewrite_reply
from tests.support.fake_adapter import FakeAdapter, get_color_name, read_rows, write_color_items
from tests.support.scene_files import build_furniture_mesh, build_object_entries, write_json
from tests.support.subprocess_faults import (
    KILLED_STATUS,
    drop_capabilities,
    inject_full_disk,
    inject_sigkill,
    list_file_changes,
    read_files,
    run_in_fork,
    sample_kill_points,
)

pytestmark = pytest.mark.process


def answer_by_digest(request):
    """Return a reply that depends on the whole request. A third of the replies are truncated at the first limit."""
    digest = int(compute_digest(request.prompt, [frame.digest for frame in request.frames]), 16)
    if digest % 3 == 0 and request.decoding.max_tokens == 96:
        return Reply(request.key, "Let me look at the picture first, and then", cut_off=True)
    return request.answer_choices[digest % len(request.answer_choices)]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """Each command that writes a directory, as a function of that directory."""
    inputs = tmp_path_factory.mktemp("inputs")
    tasks, generated = [write_color_items(inputs, 6), "pgt_relation"], TaskMixture({"pgt_relation": 1})
    turns = [{"from": "human", "value": "<image>\nWhat is it?"}, {"from": "gpt", "value": "A wall."}]
    Image.new("RGB", (320, 240), "grey").save(inputs / "wall.png")
    llava = write_json(inputs / "llava.json", [{"image": "wall.png", "conversations": turns}] * 3)
    rows = write_json(inputs / "rows.json", [build_grounding_row(name) for name in CLASS_NAMES])
    sampling = FakeAdapter(lambda request: f"{build_rewrite_reply(request.prompt)} {request.decoding.seed}")
    return {
        "evaluate": lambda directory: (
            evaluate(FakeAdapter(answer_by_digest), tasks, output=directory, limit=6, quiet=True).gaps
        ),
        "generate": lambda directory: export.write_llava(export.iterate_exported_items(generated), 3, directory),
        "parquet": lambda directory: export.write_parquet(export.iterate_exported_items(generated), 3, directory),
        "augment": lambda directory: export.write_augmented(
            open_llava(llava), generated, MixingConfig(mode="overlay", share=1), directory
        ),
        "rephrase": lambda directory: RephrasingJob(rows, sampling).run(directory, quiet=True),
    }


@pytest.fixture
def job(jobs, name, tmp_path):
    """The job, its directory, the file changes of an uninterrupted run, and an assertion that the results match."""
    directory = tmp_path / "out"
    jobs[name](tmp_path / "warm")  # the forks then find everything imported
    changes = list_file_changes(lambda: jobs[name](directory), directory)

    def read_result():
        files = read_files(directory, excluded_names=[".digests.jsonl", "usage.jsonl"])  # latencies differ
        return files | {
            "replies.jsonl": sorted(files.get("replies.jsonl", b"").splitlines())
        }  # each request is sent once

    def assert_same_result():
        assert read_result() == expected
        shutil.rmtree(directory)

    expected = read_result()
    shutil.rmtree(directory)
    return lambda: jobs[name](directory), directory, changes, assert_same_result


parametrize_jobs = pytest.mark.parametrize("name", ["evaluate", "generate", "parquet", "augment", "rephrase"])


@parametrize_jobs
def test_rerun_after_sigkill_matches_uninterrupted_result(name, job):
    run, directory, changes, assert_same_result = job
    get_file_group = lambda path: path.partition("/")[0]  # noqa: E731
    resumes = name in ("evaluate", "rephrase")
    for kill_point in sample_kill_points(changes, get_file_group, Random(name), 20 if name == "evaluate" else 5):
        assert run_in_fork(run, inject_sigkill(directory, *kill_point))[0] == KILLED_STATUS, kill_point
        if resumes or not (directory / changes[-1]).exists():  # an export is finished once its last file exists
            run()
        assert_same_result()


def test_sigkill_never_marks_incomplete_run_finished(jobs, tmp_path):
    """Here a finished run is being extended, so the directory has an earlier summary and earlier samples."""
    first, directory = tmp_path / "first", tmp_path / "run"
    extend = lambda: jobs["evaluate"](directory)  # noqa: E731
    evaluate(FakeAdapter(answer_by_digest), "pgt_relation", output=first, limit=2, quiet=True)
    shutil.copytree(first, directory)
    changes = list_file_changes(extend, directory)
    expected = (directory / "samples.jsonl").read_text()
    for change_index in range(len(changes) - 8, len(changes)):
        shutil.rmtree(directory)
        shutil.copytree(first, directory)
        assert run_in_fork(extend, inject_sigkill(directory, change_index, 0))[0] == KILLED_STATUS
        assert load_run(directory).gaps or (directory / "samples.jsonl").read_text() == expected
        assert (extend(), (directory / "samples.jsonl").read_text()) == ([], expected)


@parametrize_jobs
def test_full_disk_at_any_file_is_reported_and_rerun_finishes(job):
    run, directory, changes, assert_same_result = job
    written = [name for name in changes if name.endswith(("draft", "jsonl", "png", "jpg"))]
    for name in {name.partition("/")[0]: name for name in written}.values():
        status, message = run_in_fork(run, inject_full_disk(directory, name))
        assert status == 3 and message.startswith("Cannot write"), (name, message)
        assert not list(directory.glob(".*.draft"))
        run()
        assert_same_result()


@parametrize_jobs
def test_read_only_or_locked_directory_is_unchanged(name, jobs, tmp_path):
    run = lambda: jobs[name](tmp_path / "out")  # noqa: E731
    with lock_directory(tmp_path / "out"):
        status, message = run_in_fork(run)
    assert status == 2 and "Another process" in message
    (tmp_path / "out" / ".lock").unlink(missing_ok=True)
    (tmp_path / "out").chmod(0o555)
    assert run_in_fork(run, drop_capabilities) == (2, f"Cannot write to {tmp_path / 'out'}: Permission denied.")
    assert not read_files(tmp_path / "out")


def test_read_only_run_is_readable_and_unchanged(jobs, tmp_path):
    jobs["evaluate"](directory := tmp_path / "run")
    stored = read_files(directory)
    for path in (directory, *directory.iterdir()):
        path.chmod(0o555)
    for write_job in (jobs["evaluate"], rescore):
        status, message = run_in_fork(lambda write_job=write_job: write_job(directory), drop_capabilities)
        assert status == 2 and "Permission denied" in message
    assert run_in_fork(lambda: compare(directory, directory).after.gaps, drop_capabilities) == (0, [])
    assert read_files(directory) == stored


@pytest.mark.parametrize("name", ["evaluate", "rephrase"])
def test_partial_last_line_resends_one_request(job):
    run, directory, _, assert_same_result = job
    run()
    for path in directory.glob("*.jsonl"):  # the log, and for a run the samples and the digest cache
        path.write_bytes(path.read_bytes()[:-9])
    run()
    assert_same_result()


def test_export_does_not_delete_user_files(jobs, tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "images" / "mine.png").touch()
    with pytest.raises(InputError, match="not an empty directory"):
        jobs["generate"](tmp_path)
    assert list(read_files(tmp_path)) == ["images/mine.png"]


def test_images_swapped_during_run_do_not_corrupt_digest_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("pgt_bench.runs.runner.count_prefetch_threads", lambda: 0)
    tasks, calls = [write_color_items(tmp_path, 4)], count()

    def swap_images():
        for old, new in (("2", "x"), ("3", "2"), ("x", "3")):
            (tmp_path / f"{old}.png").rename(tmp_path / f"{new}.png")

    def answer_color(request):
        if not next(calls):
            swap_images()
        return get_color_name(request.frames[0].image)

    task = evaluate(FakeAdapter(answer_color), tasks, output=tmp_path / "run", quiet=True).summary["tasks"]["colours"]
    assert task["errors"] == 2 and "changed while it was in use" in task["failures"][0]
    swap_images()
    evaluate(FakeAdapter(answer_color), tasks, output=tmp_path / "run", quiet=True)
    assert all(row["correct"] for row in read_rows(tmp_path / "run" / "samples.jsonl"))


@pytest.mark.parametrize("reads_scenes", [False, True])
def test_scene_with_edited_texture_is_requested_again(tmp_path, reads_scenes):
    mesh, _ = build_furniture_mesh()
    material = trimesh.visual.material.SimpleMaterial(Image.new("RGB", (4, 4), "white"), diffuse=(255,) * 4)
    mesh.visual = trimesh.visual.TextureVisuals(uv=[(0.5, 0.5)] * len(mesh.vertices), material=material)
    scene = write_json(tmp_path / "scenes" / "room.json", {"geometry": "room.obj", "objects": build_object_entries()})
    mesh.export(scene.with_suffix(".obj"))
    model = FakeAdapter(lambda _: "Yes")
    model.reads_scenes = reads_scenes

    def iterate_requests():
        evaluate(model, "hope", scenes=scene, limit=2, output=tmp_path / "run", quiet=True)
        return len(model.requests)

    _, first = run_in_fork(iterate_requests)  # a process keeps the scenes that it has read
    [texture] = scene.parent.glob("*.png")
    Image.new("RGB", (4, 4), "navy").save(texture)
    assert first > 0 and run_in_fork(iterate_requests) == (0, first)
