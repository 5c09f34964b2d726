"""A package outside the repository adds a task, an answer kind, a group and an adapter, by entry points alone."""

import json
import os

import pytest

from pgt_bench.errors import InputError
from pgt_bench.registry import get_catalog, select_tasks
from tests.support.fake_adapter import read_rows, run_pgt_bench

pytestmark = pytest.mark.process

ENTRY_POINTS = """
[pgt_bench.tasks]
acme = acme.tasks
[pgt_bench.answer_kinds]
gray_level = acme.kinds:GRAY_LEVEL
[pgt_bench.adapters]
meter = acme.adapter:RUNTIME
"""
TASK = """
task: acme_gray
class: !function pgt_bench.harness.task.HarnessTask
metadata: {version: 1, summary: Read a gray level, items: acme.items.build_items, parameters: {levels: [16, 128, 240]}}
"""
GROUP = """
group: acme
task: [acme_gray]
metadata: {summary: Acme's tasks}
"""
ITEMS = """
from PIL import Image
from pgt_bench.hashing import create_rng
from pgt_bench.types import Answer, Item, ItemSet, Picture

def build_items(context, *, levels: list[int]):
    def build_item(key, level):
        def draw():
            image = Image.frombytes("RGB", (4, 4), create_rng(key).randbytes(48))
            image.putpixel((0, 0), (level,) * 3)
            return image

        pictures, answer = (Picture(f"{key}-{level}", draw),), Answer("gray_level", f"#{level:02x}")
        return Item(f"{key}-{level}", pictures, "How bright is the first pixel?", answer, key, sets={"twin": key})

    def build_block(index):
        key = f"{context.split}-{context.seed}-{index}"
        return [build_item(key, level) for level in create_rng(key).sample(levels, 2)]

    return ItemSet(build_block)
"""
KINDS = """
import re
from pgt_bench.parsing.answer_kinds import AnswerKind
from pgt_bench.types import Grade

TOLERANCE = 4

def grade_level(text, answer, cut_off):
    if not (match := re.search("#([0-9a-f]{2})", text)):
        return Grade(None, False)
    return Grade(match[0], abs(int(match[1], 16) - int(answer.target[1:], 16)) <= TOLERANCE)

GRAY_LEVEL = AnswerKind(grade_level, list_baseline_replies=lambda answer: ("#10", "#80", "#f0"))
"""
ADAPTER = """
from pgt_bench.adapter_registry import Runtime
from pgt_bench.types import Reply

class Meter:
    def __init__(self, spec):
        self.offset = int(spec.name.removeprefix("meter:"))
        self.identity = {"name": spec.name, "backend": "meter"}

    def generate(self, requests):
        for request in requests:
            yield Reply(request.key, f"About #{request.frames[0].image.getpixel((0, 0))[0] + self.offset:02x}.")

RUNTIME = Runtime(Meter)
"""
FILES = {
    "acme-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n",
    "acme-1.0.dist-info/entry_points.txt": ENTRY_POINTS,
    "acme/__init__.py": "",
    "acme/items.py": ITEMS,
    "acme/kinds.py": KINDS,
    "acme/adapter.py": ADAPTER,
    "acme/tasks/gray.yaml": TASK,
    "acme/tasks/group.yaml": GROUP,
    "acme/tasks/settings.yaml": "unrelated: true",
}


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content)


@pytest.fixture
def site_directory(tmp_path):
    write_files(tmp_path / "site", FILES)
    return tmp_path / "site"


@pytest.fixture
def command_runner(site_directory, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(site_directory), "PYTHONDONTWRITEBYTECODE": "1"}

    def run_command(command, expected_status=0):
        result = run_pgt_bench(*command.split(), env=environment, cwd=tmp_path)
        assert result.returncode == expected_status, result.stderr
        return result

    return run_command


@pytest.fixture
def installed_directory(site_directory, monkeypatch):
    """The plugin's site directory, visible to this process."""
    monkeypatch.syspath_prepend(site_directory)
    get_catalog.cache_clear()
    yield site_directory
    get_catalog.cache_clear()


def test_plugin_runs_rescores_and_validates_by_name(command_runner, site_directory, tmp_path):
    def read_accuracy():
        summary = json.loads((tmp_path / "run" / "summary.json").read_text())
        return summary["groups"]["acme"]["metrics"]["accuracy"]["value"]

    command_runner("--model meter:3 --tasks acme --limit 6 --output run")
    assert read_accuracy() == 1
    assert {row["kind"] for row in read_rows(tmp_path / "run" / "samples.jsonl")} == {"gray_level"}

    write_files(site_directory, {"acme/kinds.py": KINDS.replace("TOLERANCE = 4", "TOLERANCE = 2")})
    command_runner("rescore run")
    assert read_accuracy() == 0

    assert command_runner("validate --tasks acme --limit 40").stdout.count("passed") == 6


def test_resumed_run_detects_changed_plugin_items(command_runner, site_directory, tmp_path):
    command_runner("--model meter:0 --tasks acme_gray --limit 2 --output run")
    write_files(site_directory, {"acme/tasks/gray.yaml": TASK.replace("16, 128, 240", "32, 64")})
    command_runner("--model meter:0 --tasks acme_gray --limit 2 --output run")
    assert {row["target"] for row in read_rows(tmp_path / "run" / "samples.jsonl")} == {"#20", "#40"}


def test_listing_imports_no_plugin_code_and_reports_conflicts(command_runner, site_directory):
    write_files(site_directory, {"acme/__init__.py": "raise SystemExit(9)"})
    listing = command_runner("tasks").stdout
    assert "Read a gray level" in listing and "= acme_gray" in listing
    write_files(site_directory, {"acme/tasks/copy.yaml": TASK})
    assert "define the task or group 'acme_gray'" in command_runner("tasks", expected_status=2).stderr


def test_plugin_runs_under_lm_eval(command_runner, tmp_path):
    command_runner("lm-eval --model pgt-bench --model_args model=meter:0 --tasks acme --limit 4 --output_path out")
    [path] = (tmp_path / "out").rglob("results*.json")
    assert json.loads(path.read_text())["results"]["acme_gray"]["accuracy,none"] == 1


@pytest.mark.parametrize(
    ("content", "name"),
    [(TASK.replace("acme_gray", "pgt_count"), "pgt_count"), (GROUP.replace("group: acme", "group: rooms"), "rooms")],
)
def test_name_conflict_fails_only_that_name(installed_directory, content, name):
    write_files(installed_directory, {"acme/tasks/conflict.yaml": content})
    with pytest.raises(InputError, match=rf"conflict\.yaml define the task or group '{name}'"):
        select_tasks(name)
    assert len(select_tasks("acme,pgt_relation")) == 2


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"acme-1.0.dist-info/entry_points.txt": "[pgt_bench.tasks]\nacme = absent"}, "'absent' is not an installed"),
        ({"acme-1.0.dist-info/entry_points.txt": "[pgt_bench.tasks]\nacme = absent:PATH"}, "ModuleNotFoundError"),
        ({"acme/tasks/gray.yaml": "task: ["}, "gray.yaml, line"),
        ({"acme/tasks/gray.yaml": "a: 1", "acme/tasks/group.yaml": "a: 1"}, "no task or group file"),
        ({"acme/tasks/group.yaml": "group: acme\ntask: acme_gray"}, "must list the names"),
        ({"acme/tasks/group.yaml": "group: acme\ntask: [acme]"}, "contains itself: acme > acme"),
    ],
)
def test_broken_plugin_is_named_and_built_in_tasks_still_load(installed_directory, files, message):
    write_files(installed_directory, files)
    with pytest.raises(InputError, match=f"of the package acme: .*{message}"):
        select_tasks("acme_gray")
    assert len(select_tasks("pgt")) == 5


def test_entry_point_can_name_path_attribute(installed_directory):
    files = {
        "acme-1.0.dist-info/entry_points.txt": "[pgt_bench.tasks]\nacme = acme_paths:TASKS",
        "acme_paths.py": f"TASKS = {str(installed_directory / 'acme' / 'tasks')!r}",
    }
    write_files(installed_directory, files)
    assert [task.name for task in select_tasks("acme")] == ["acme_gray"]
