"""Users' files, published paths, ignored options, images, memory and exit statuses."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from PIL import Image

from pgt_bench import evaluate, load_run, rescore
from pgt_bench.adapter_registry import open_adapter
from pgt_bench.atomic_write import check_replaceable, write_text_atomically
from pgt_bench.errors import InputError
from pgt_bench.runs.redaction import redact_paths
from pgt_bench.types import Decoding, LoadedImage, Request
from tests.data_engine.test_rephrasing import CLASS_NAMES, build_grounding_row
from tests.support.chat_server import build_completion, serve_chat
from tests.support.fake_adapter import FakeAdapter, build_command, run_pgt_bench, write_color_items
from tests.support.scene_files import build_object_entries, write_json

pytestmark = pytest.mark.process


def score_model(run_directory, tasks="pgt_count", model="baseline:first", limit=2, **options):
    return evaluate(model, tasks, output=run_directory, limit=limit, quiet=True, **options)


def refuse_key(_request):
    raise InputError("refused the key")


@pytest.mark.parametrize("name", ["replies.jsonl", "samples.jsonl", "report.html", ".digests.jsonl", ".lock"])
@pytest.mark.parametrize("content", ['{"key": "q1", "text": "mine"}\n', "unterminated"])
def test_foreign_file_in_the_output_directory_is_refused(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=name):
        score_model(tmp_path, overwrite=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: content}


def test_failed_run_deletes_only_what_it_created(tmp_path):
    (tmp_path / "replies.jsonl").touch()
    with pytest.raises(InputError, match="refused the key"):
        score_model(tmp_path, model=FakeAdapter(refuse_key))
    assert [path.name for path in tmp_path.iterdir()] == ["replies.jsonl"]


def test_rescore_and_rephrase_keep_foreign_files(tmp_path):
    run_directory = score_model(tmp_path / "run").folder
    (run_directory / "report.html").write_text("mine")
    (run_directory / "replies.jsonl").unlink()
    with pytest.raises(InputError, match=r"report\.html"):
        rescore(run_directory)
    rows = write_json(tmp_path / "rows.json", [build_grounding_row(CLASS_NAMES[0])])
    result = run_pgt_bench("rephrase", rows, "--model", "baseline:first", "--output", run_directory)
    assert (result.returncode, "is not empty" in result.stderr) == (2, True)


def test_preview_replaces_only_a_contact_sheet(tmp_path):
    items = write_color_items(tmp_path, 2)
    photo = (tmp_path / "0.png").read_bytes()
    statuses = [
        run_pgt_bench("preview", "--tasks", items, "--output", tmp_path / name).returncode
        for name in ("sheet.jpg", "sheet.jpg", "0.png")
    ]
    assert (statuses, (tmp_path / "0.png").read_bytes()) == ([0, 0, 2], photo)


def test_write_follows_a_symlink_and_keeps_the_mode(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    check_replaceable(link, lambda _: False, "a baseline")
    write_text_atomically(link, ["new"])
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o600)
    with pytest.raises(InputError, match="is not a baseline"):
        check_replaceable(link, lambda path: json.loads(path.read_text()), "a baseline")


def test_write_to_redirected_stdout_keeps_the_order(tmp_path):
    statements = "print('a'); write_text_atomically(Path('/dev/stdout'), ['b']); print('c')"
    program = f"from pgt_bench.atomic_write import *; {statements}"
    with (tmp_path / "out").open("w") as file:
        subprocess.run([sys.executable, "-c", program], stdout=file, check=True)
    assert (tmp_path / "out").read_text() == "a\nbc\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("--data /home/alice/data --tasks=pgt,/home/alice/a.jsonl", "--data ~/data --tasks=pgt,~/a.jsonl"),
        ("--data ../../home/alice/data", "--data ~/data"),
        ("--model robin3d:/mnt/alice/model", "--model robin3d:.../model"),
        ("No such file: '/srv/alice/3.png'", "No such file: '.../3.png'"),
        ("--base-url http://localhost:8000/api/v1 --model Qwen/Qwen3", None),
    ],
)
def test_redact_paths(monkeypatch, text, expected):
    monkeypatch.setenv("HOME", "/home/alice")
    assert redact_paths(text) == (expected or text) == redact_paths(expected or text)


def test_published_files_hold_no_absolute_path(tmp_path):
    items = write_color_items(tmp_path, 4)
    (tmp_path / "3.png").write_bytes(b"broken")
    model = FakeAdapter(lambda _: "red", f"{tmp_path}/first/final")
    run = score_model(tmp_path / "run", [items], model, 4, command=f"pgt-bench --tasks {items}")
    assert run.summary["model"]["name"] == "final" and "3.png" in run.summary["tasks"]["colours"]["failures"][0]
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in run.folder.iterdir() if path.is_file())
    with pytest.raises(InputError, match="another model"):
        score_model(run.folder, [items], FakeAdapter(lambda _: "red", f"{tmp_path}/second/final"))
    score_model(run.folder, [items], model, 4)
    assert len(model.requests) == 3


def test_ignored_option_is_refused_or_named(tmp_path):
    scene = write_json(tmp_path / "room.json", {"objects": build_object_entries()})
    with pytest.raises(InputError, match="--scenes is not used by pgt_count"):
        score_model(tmp_path / "refused", scenes=scene)
    assert not (tmp_path / "refused").exists()
    run = score_model(tmp_path / "run", "pgt_count,hope", scenes=scene)
    assert run.tasks_by_remark["Ignores --scenes."] == ["pgt_count"]
    extended = score_model(run.folder, "pgt_relation", scenes=scene)
    assert extended.tasks_by_remark["Ignores --scenes."] == ["pgt_count", "pgt_relation"]


def test_stored_task_whose_data_is_gone_is_missing(tmp_path):
    (tmp_path / "vanishing_items.py").write_text(
        "from pgt_bench.errors import DataUnavailableError\n"
        "from pgt_bench.types import Answer, Item, ItemSet\n"
        "def items(context):\n"
        "    if not context.data:\n"
        "        raise DataUnavailableError('Give --data.')\n"
        "    return ItemSet(lambda n: [Item(str(n), (), f'{n}?', Answer('number', str(n)), str(n))])\n"
    )
    (task := tmp_path / "task.yaml").write_text("task: gone\nmetadata: {version: 1, items: vanishing_items.items}")
    score_model(tmp_path / "run", ["pgt_count", task], data=tmp_path)
    run = score_model(tmp_path / "run", ["pgt_count", task], limit=4)
    assert (run.summary["missing"], run.summary["tasks"]["gone"]["n"]) == ({"gone": "Give --data."}, 2)
    assert not score_model(tmp_path / "run", ["pgt_count", task], limit=4, data=tmp_path).gaps


@pytest.mark.parametrize("disable_images", [score_model, rescore])
def test_no_images_removes_saved_images_and_persists(tmp_path, disable_images):
    first = score_model(tmp_path)
    image_digest = first.samples["pgt_count"][0].pictures[0]
    (tmp_path / "compare.html").write_bytes((tmp_path / "report.html").read_bytes())
    (tmp_path / "notes.html").write_text('"/9j/')
    (tmp_path / "thumbnails" / "mine.jpg").touch()
    assert first.find_thumbnail(image_digest)
    disable_images(tmp_path, no_images=True)
    score_model(tmp_path, limit=4)
    assert load_run(tmp_path).find_thumbnail(image_digest) is None
    assert [path.name for path in tmp_path.glob("thumbnails/*")] == ["mine.jpg"]
    assert sorted(path.name for path in tmp_path.glob("*.html")) == ["notes.html", "report.html"]
    assert "/9j/" not in (tmp_path / "report.html").read_text()


def test_server_adapter_bounds_pixels_in_flight(monkeypatch):
    monkeypatch.setattr("pgt_bench.model_adapters.openai.adapter._MAX_PIXELS_IN_FLIGHT", 600)
    frames, slots, overflows = (LoadedImage(Image.new("RGB", (10, 10)), "black"),) * 3, threading.Semaphore(2), []

    def respond(_body):
        overflows.append(not slots.acquire(blocking=False))
        time.sleep(0.05)
        slots.release()
        return build_completion("red")

    with serve_chat(respond) as (url, _):
        requests = (Request(str(index), "?", frames, Decoding(8)) for index in range(8))
        assert len(list(open_adapter("m", "auto", url, {}).generate(requests))) == 8
    assert overflows == [False] * 8


@pytest.mark.parametrize(
    "arguments",
    [
        "--model baseline:first --tasks pgt --seed 1 --seed=2",
        "--model baseline:first --tasks pgt --tasks rooms",
        "--model m --tasks pgt --model-arg dtype=a --model-arg dtype=b",
        "preview --tasks pgt --limit 1 --limit 2",
    ],
)
def test_repeated_option_is_refused(tmp_path, arguments):
    result = run_pgt_bench(*arguments.split(), cwd=tmp_path)
    assert (result.returncode, " is given " in result.stderr, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.parametrize("statement", ["1 / 0", "raise SystemExit(1)", "raise KeyboardInterrupt", "raise EOFError"])
def test_crash_exits_with_3(tmp_path, statement):
    (tmp_path / "crashing.py").write_text(f"def items(context):\n    {statement}\n")
    (task := tmp_path / "task.yaml").write_text("task: crash\nmetadata: {version: 1, items: crashing.items}")
    assert run_pgt_bench("preview", "--tasks", task, cwd=tmp_path).returncode == 3


@pytest.mark.parametrize("module", ["typer", "numpy", "pydantic"])
def test_interrupt_during_imports_exits_with_3(tmp_path, module):
    with subprocess.Popen(
        build_command("--model", "baseline:first", "--tasks", "pgt"),
        cwd=tmp_path,
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if f" {module}." in line)
        process.send_signal(signal.SIGINT)
        errors = process.stderr.read()
    assert (process.returncode, "Traceback" in errors) == (3, False)
