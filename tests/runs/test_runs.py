import json
import resource
import shutil
import signal
import subprocess
import time
import weakref

import pytest
from PIL import Image

from pgt_bench import evaluate, load_run, rescore
from pgt_bench.errors import InputError
from pgt_bench.runs.ownership import lock_directory
from pgt_bench.types import Reply
from tests.support.fake_adapter import (
    COLORS,
    FakeAdapter,
    build_command,
    drop_timestamp,
    get_color_name,
    read_rows,
    run_pgt_bench,
    write_color_items,
    write_rows,
)

pytestmark = pytest.mark.process


def build_color_adapter():
    return FakeAdapter(lambda request: get_color_name(request.frames[0].image) if request.frames else "red")


@pytest.fixture
def run(tmp_path):
    """Score a model on twelve solid images, always into the same directory."""
    items = write_color_items(tmp_path)
    return lambda model, tasks=(items,), **options: evaluate(
        model, tasks, output=tmp_path / "run", quiet=True, **options
    )


def get_color_summary(run):
    return run.summary["tasks"]["colours"]


def test_run_directory_has_documented_files(run):
    run_directory = run(build_color_adapter()).folder
    summary = json.loads((run_directory / "summary.json").read_text())
    task = summary["tasks"]["colours"]
    assert (summary["format"], summary["model"]["name"]) == (1, "scripted")
    assert (task["n"], task["unparsed"], task["errors"], task["chance"]) == (12, 0, 0, 0.25)
    assert task["metrics"]["accuracy"] == pytest.approx({"value": 1, "low": 0.7575, "high": 1}, abs=1e-4)
    row = read_rows(run_directory / "samples.jsonl")[1]
    expected = {
        "task": "colours",
        "id": "2",
        "options": COLORS,
        "target": "B",
        "reply": "green",
        "parsed": "B",
        "correct": True,
    }
    assert {key: row[key] for key in expected} == expected
    assert row["prompt"].startswith("Which colour is this?\n(A) red\n(B) green")
    assert row["pictures"][0].endswith("-41x30")
    assert (run_directory / "report.html").is_file()


def test_stopped_run_resumes_after_partial_log_line(run, tmp_path):
    def stop_after_seven(request):
        if len(interrupted.requests) == 7:
            raise KeyboardInterrupt
        return get_color_name(request.frames[0].image)

    interrupted = FakeAdapter(stop_after_seven)
    with pytest.raises(KeyboardInterrupt):
        run(interrupted)
    assert load_run(tmp_path / "run").gaps
    with (tmp_path / "run" / "replies.jsonl").open("a") as log:
        log.write('{"key": "half a li')
    model = build_color_adapter()
    resumed = run(model)
    assert len(model.requests) == 5
    assert not resumed.gaps
    uninterrupted = evaluate(
        build_color_adapter(), [tmp_path / "colours.jsonl"], output=tmp_path / "unbroken", quiet=True
    )
    assert (drop_timestamp(resumed.summary), resumed.samples) == (
        drop_timestamp(uninterrupted.summary),
        uninterrupted.samples,
    )
    assert len(read_rows(resumed.folder / "replies.jsonl")) == 12


def test_finished_run_does_not_call_model(run):
    first = run(build_color_adapter())
    unused_model = build_color_adapter()
    unused_model.generate = None
    assert run(unused_model).summary == first.summary


def test_run_grows_and_never_shrinks(run, tmp_path):
    run(build_color_adapter(), limit=4)
    model = build_color_adapter()
    assert get_color_summary(run(model, limit=10))["n"] == 10
    assert len(model.requests) == 6
    assert get_color_summary(run(build_color_adapter(), limit=2))["n"] == 10
    both = run(build_color_adapter(), [write_color_items(tmp_path, 3, "more")])
    assert {name: len(samples) for name, samples in both.samples.items()} == {"colours": 10, "more": 3}


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"blind": True}, {"circular": True}, {"max_tokens": 5}, {"name": "other"}]
)
def test_evaluate_rejects_changed_model_or_settings(run, change):
    run_directory = run(build_color_adapter()).folder
    before = {path: path.read_bytes() for path in run_directory.glob("*.json*")}
    options = dict(change)
    with pytest.raises(InputError, match=next(iter(change))):
        run(FakeAdapter(lambda _: "A", options.pop("name", "scripted")), **options)
    assert {path: path.read_bytes() for path in run_directory.glob("*.json*")} == before


@pytest.mark.parametrize("name", ["summary.json", "samples.jsonl", "report.html"])
def test_user_file_is_not_overwritten(run, tmp_path, name):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / name).write_text("{}")
    with pytest.raises(InputError):
        run(build_color_adapter())
    assert (tmp_path / "run" / name).read_text() == "{}"


def test_evaluate_rejects_locked_directory(run, tmp_path):
    with lock_directory(tmp_path / "run"), pytest.raises(InputError, match="Another process"):
        run(build_color_adapter())


def test_model_error_before_first_reply_restores_directory(run, tmp_path):
    def raise_input_error(_):
        raise InputError("cannot load")

    with pytest.raises(InputError):
        run(FakeAdapter(raise_input_error))
    assert not (tmp_path / "run").exists()
    finished = run(build_color_adapter(), limit=2)
    with pytest.raises(InputError):
        run(FakeAdapter(raise_input_error))
    assert load_run(tmp_path / "run") == finished


def test_replies_are_keyed_by_pixels_and_shape(run, tmp_path):
    sizes = {"a": (20, 60), "same": (20, 60), "turned": (60, 20), "dotted": (20, 60)}
    for name, size in sizes.items():
        image = Image.new("RGB", size, "grey")
        image.putpixel((5, 5), (129, 128, 128) if name == "dotted" else (128, 128, 128))
        image.save(tmp_path / f"{name}.png", compress_level=len(name))
    items = write_rows(
        tmp_path / "grey.jsonl", [{"image": f"{name}.png", "question": "Grey?", "answer": "yes"} for name in sizes]
    )
    model = FakeAdapter(lambda _: "Yes")
    assert len(run(model, [items]).samples["grey"]) == 4
    assert len(model.requests) == 3


def test_edited_image_is_requested_again(run, tmp_path):
    before = run(build_color_adapter())
    Image.new("RGB", (9, 9), "blue").save(tmp_path / "0.png")
    model = build_color_adapter()
    after = run(model)
    assert len(model.requests) == 1
    assert get_color_summary(after)["metrics"]["accuracy"]["value"] == pytest.approx(11 / 12)
    assert get_color_summary(after)["digest"] != get_color_summary(before)["digest"]


def test_failed_request_is_not_graded(run):
    def fail_on_blue(request):
        color = get_color_name(request.frames[0].image)
        return Reply(request.key, error="HTTP 500") if color == "blue" else color

    failed = run(FakeAdapter(fail_on_blue))
    assert (get_color_summary(failed)["errors"], get_color_summary(failed)["n"], len(failed.samples["colours"])) == (
        3,
        12,
        9,
    )
    assert "metrics" not in get_color_summary(failed)
    assert failed.gaps
    model = build_color_adapter()
    assert get_color_summary(run(model))["metrics"]["accuracy"]["value"] == 1
    assert len(model.requests) == 3


def test_unreadable_image_fails_only_its_item(run, tmp_path):
    (tmp_path / "3.png").write_bytes(b"not a picture")
    task = get_color_summary(run(build_color_adapter()))
    assert task["errors"] == 1
    assert "3.png" in task["failures"][0]


def test_unparsed_and_truncated_replies_are_counted_separately(run):
    def reply_to_request(request):
        color = get_color_name(request.frames[0].image)
        return {"red": "I cannot tell.", "green": Reply(request.key, "<think>it may be B", cut_off=True)}.get(
            color, color
        )

    task = get_color_summary(run(FakeAdapter(reply_to_request), max_tokens=8))
    assert (task["unparsed"], task["truncated"], task["errors"], task["metrics"]["accuracy"]["value"]) == (3, 3, 0, 0.5)


@pytest.mark.parametrize(
    ("unfinished", "required_tokens", "limits"),
    [
        ("Let me look. It could be red, or", 300, [96, 512]),
        ("Let me look. It could be red, or", 3000, [96, 512, 4096]),
        ("<think>It could be red, or", 300, [96, 4096]),
        ("<think>It could be red, or", 5000, [96, 4096]),
        ("and so on " * 40, 5000, [96]),
        ("".join(f"Dot {index}, " for index in range(40)), 5000, [96, 512]),
    ],
)
def test_token_limit_grows_for_reasoning_but_not_for_repetition(run, unfinished, required_tokens, limits):
    def reply_to_request(request):
        has_enough_tokens = request.decoding.max_tokens >= required_tokens
        return f"{unfinished} not.</think>red" if has_enough_tokens else Reply(request.key, unfinished, cut_off=True)

    model = FakeAdapter(reply_to_request)
    task = get_color_summary(run(model, limit=1))
    assert [request.decoding.max_tokens for request in model.requests] == limits
    assert (task["truncated"], task["metrics"]["accuracy"]["value"]) == ((0, 1) if required_tokens < 4096 else (1, 0))


def test_blind_run_sends_no_image(run):
    model = build_color_adapter()
    task = get_color_summary(run(model, blind=True))
    assert [request.frames for request in model.requests] == [()]
    assert task["metrics"]["accuracy"]["value"] == 0.25
    assert any('one answer: "A" to 12 of 12' in remark for remark in task["remarks"])


@pytest.mark.parametrize(
    ("model", "accuracy", "per_rotation"), [(build_color_adapter(), 1, 1), ("baseline:first", 0, 0.25)]
)
def test_circular_accuracy_requires_every_rotation_correct(run, model, accuracy, per_rotation):
    result = run(model, circular=True)
    metrics = get_color_summary(result)["metrics"]
    assert (get_color_summary(result)["n"], len(result.samples["colours"])) == (12, 48)
    assert (metrics["accuracy"]["value"], metrics["rotation_accuracy"]["value"]) == (accuracy, per_rotation)
    assert [sample.target for sample in result.samples["colours"][:4]] == ["A", "D", "C", "B"]


def test_score_far_below_chance_gets_warning(run, tmp_path):
    wrong_model = FakeAdapter(lambda request: COLORS[COLORS.index(get_color_name(request.frames[0].image)) - 1])
    task = get_color_summary(run(wrong_model, [write_color_items(tmp_path, 40)]))
    assert any("under chance" in remark for remark in task["remarks"])


def test_images_are_released_after_reply(run):
    alive = weakref.WeakValueDictionary()
    max_alive_count = 0

    def reply_to_request(request):
        nonlocal max_alive_count
        alive[request.key] = request.frames[0].image
        max_alive_count = max(max_alive_count, len(alive))
        model.requests.clear()
        return "A"

    model = FakeAdapter(reply_to_request)
    assert run(model, "pgt_relation", limit=60).summary["tasks"]["pgt_relation"]["n"] == 60
    assert max_alive_count <= 4


def test_limit_is_rounded_up_to_complete_twins(run):
    assert run("baseline:random", "pgt_count", limit=3).summary["tasks"]["pgt_count"]["n"] == 4


def test_rescore_regrades_stored_replies(run):
    original = run(build_color_adapter())
    path = original.folder / "samples.jsonl"
    write_rows(path, [{**row, "parsed": None, "correct": False} for row in read_rows(path)])
    (original.folder / "replies.jsonl").unlink()
    rescored, changed_count = rescore(original.folder)
    assert changed_count == 12
    assert rescored.summary == original.summary


def test_newer_format_is_rejected(run):
    path = run(build_color_adapter()).folder / "summary.json"
    path.write_text(json.dumps({"format": 2}))
    result = run_pgt_bench("rescore", path.parent)
    assert result.returncode == 2
    assert "format 2" in result.stderr


LONG_RUN = ("--model", "baseline:random", "--tasks", "pgt_nearest", "--limit", 600, "--output")


@pytest.fixture(scope="module")
def uninterrupted_samples(tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("unbroken")
    assert run_pgt_bench(*LONG_RUN, run_directory).returncode == 0
    return (run_directory / "samples.jsonl").read_text()


@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGINT, 3), (signal.SIGKILL, -signal.SIGKILL)])
def test_signal_loses_no_logged_reply(tmp_path, uninterrupted_samples, signal_number, status):
    log = tmp_path / "replies.jsonl"
    restore_sigint = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731 (a background shell ignores them)
    with subprocess.Popen(build_command(*LONG_RUN, tmp_path), preexec_fn=restore_sigint) as process:
        while process.poll() is None and not (log.exists() and log.stat().st_size > 2000):
            time.sleep(0.01)
        process.send_signal(signal_number)
    assert process.returncode == status
    logged_text = log.read_text()
    assert run_pgt_bench(*LONG_RUN, tmp_path).returncode == 0
    assert log.read_text().startswith(logged_text)
    assert len(read_rows(log)) == 600
    assert (tmp_path / "samples.jsonl").read_text() == uninterrupted_samples


def test_run_stops_on_full_disk_and_resumes(tmp_path, uninterrupted_samples):
    full = run_pgt_bench(
        *LONG_RUN, tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
    )
    assert full.returncode == 3
    assert "Cannot write" in full.stderr and "Traceback" not in full.stderr
    assert run_pgt_bench(*LONG_RUN, tmp_path).returncode == 0
    assert (tmp_path / "samples.jsonl").read_text() == uninterrupted_samples


def test_truncated_guess_is_retried_and_reasoning_model_starts_at_highest_limit(run, tmp_path):
    def reply_to_request(request):
        guess = "At first I think the answer is A. But I should look again, because"
        if request.decoding.max_tokens < 300:
            return Reply(request.key, guess, cut_off=True)
        return f"{guess} of the light.</think>{get_color_name(request.frames[0].image)}"

    model, items = FakeAdapter(reply_to_request), [write_color_items(tmp_path, 40)]
    first = run(model, items)
    assert get_color_summary(first)["metrics"]["accuracy"]["value"] == 1
    assert len(model.requests) == 40 + 9
    model.generate = None
    assert run(model, items).samples == first.samples


def test_evaluate_accepts_new_model_when_reply_log_is_empty(run):
    assert run(FakeAdapter(lambda request: Reply(request.key, error="HTTP 400"), "wrong")).gaps
    assert not run(build_color_adapter()).gaps


def test_other_file_with_same_name_does_not_replace_task_scores(run, tmp_path):
    run(build_color_adapter())
    (tmp_path / "other").mkdir()
    with pytest.raises(InputError, match="another file named 'colours'"):
        run(build_color_adapter(), write_color_items(tmp_path / "other", 8))


def test_run_copied_to_another_depth_resumes_and_extends(tmp_path):
    items = write_color_items(tmp_path)
    first = evaluate(build_color_adapter(), [items], limit=8, output=tmp_path / "run", quiet=True)
    copy = shutil.copytree(first.folder, tmp_path / "archive" / "2026" / "run")
    assert evaluate(FakeAdapter(None), [items], limit=8, output=copy, quiet=True).samples == first.samples
    write_rows(items, read_rows(items)[1:])  # the new path was recorded, so this is an edit and not another file
    model = build_color_adapter()
    assert len(evaluate(model, [items], output=copy, quiet=True).samples["colours"]) == 11
    assert len(model.requests) == 4


def test_damaged_stored_samples_are_rejected_early_and_can_be_rebuilt(run):
    path = run(build_color_adapter()).folder / "samples.jsonl"
    write_rows(path, read_rows(path)[:1])
    with pytest.raises(InputError, match="has 1 items of colours"):
        run(FakeAdapter(None), "pgt_count")
    assert len(run(FakeAdapter(None)).samples["colours"]) == 12


def test_exit_status_covers_only_requested_tasks(tmp_path):
    items = write_color_items(tmp_path)
    (tmp_path / "3.png").write_bytes(b"")
    statuses = [
        run_pgt_bench("--model", "baseline:first", "--tasks", tasks, "--limit", 4, cwd=tmp_path).returncode
        for tasks in (items, "pgt_count")
    ]
    assert statuses == [3, 0]


def test_skewed_target_letter_gets_warning(run, tmp_path):
    rows = [row | {"answer": "red"} for row in read_rows(tmp_path / "colours.jsonl")]
    rows[1]["answer"] = "green"
    assert any(
        "would get 11 of 12" in remark
        for remark in get_color_summary(run("baseline:first", write_rows(tmp_path / "colours.jsonl", rows)))["remarks"]
    )
