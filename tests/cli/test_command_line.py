import json
import os
import re

import pytest
from PIL import Image

from pgt_bench.errors import InputError
from pgt_bench.registry import find_task, first_items, list_group_tasks, list_groups, list_task_summaries, tasks_folder
from tests.support.fake_adapter import run_pgt_bench, write_color_items

pytestmark = pytest.mark.process

HEAVY_MODULES = {"torch", "transformers", "lm_eval", "vllm", "numba", "openai"}


def run_with_import_trace(*arguments, **options):
    """Run the command, and return its result and the top-level modules that it imported."""
    result = run_pgt_bench(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, **options)
    return result, set(re.findall(r"^import time:.*\| +(\w+)$", result.stderr, re.MULTILINE))


def test_groups_match_documentation():
    assert list_group_tasks("generated") == [
        *("pgt_relation", "pgt_coordinates", "pgt_count", "pgt_nearest", "pgt_analogy"),
        *("room_relation", "room_count", "room_distance", "room_depth"),
        *("hope", "hroc", "pf3dvg", "3dfqa"),
    ]
    assert list_group_tasks("spatial") == [
        *list_group_tasks("generated"),
        *list_group_tasks("leveled"),
        *list_group_tasks("whatsup"),
        "cvbench_2d",
        "cvbench_3d",
    ]
    assert len(list_group_tasks("whatsup")) == 6


def test_listing_tasks_imports_nothing_heavy():
    result, imported = run_with_import_trace("tasks")
    assert all(name in result.stdout for name in [*list_task_summaries(), *list_groups()])
    assert "typer" in imported
    assert not imported & {*HEAVY_MODULES, "numpy"}
    assert run_pgt_bench("tasks", "--path").stdout == f"{tasks_folder()}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--model smolvlm --tasks pgt_relatoin", "Did you mean 'pgt_relation'"),
        ("--model smolvml --tasks pgt", "Did you mean 'smolvlm'"),
        ("--model baseline:randm --tasks pgt", "Did you mean 'baseline:random'"),
        ("--model ./absent --tasks pgt", "Unknown model"),
        ("--model smolvlm --tasks absent.jsonl", "no file"),
        ("--model smolvlm --tasks pgt --limit 0", "at least 1"),
        ("--model smolvlm --tasks pgt --data absent", "no directory"),
        ("--model smolvlm --tasks pgt --model-arg dtype", "KEY=VALUE"),
        ("--model smolvlm --tasks pgt --model-arg dtype=fp8", "float32"),
        ("--model m --tasks pgt --base-url localhost:8000", "must be a URL"),
        ("--model m --tasks pgt --base-url http://127.0.0.1:80x/v1", "must be a URL"),
        ("--limit 3 preview --tasks pgt", "after the command"),
        ("--model smolvlm", "--tasks"),
    ],
)
def test_invalid_arguments_exit_2_before_heavy_imports(arguments, message, tmp_path):
    result, imported = run_with_import_trace(*arguments.split(), cwd=tmp_path)
    assert result.returncode == 2
    assert message in result.stderr and "Traceback" not in result.stderr
    assert not imported & HEAVY_MODULES
    assert not list(tmp_path.iterdir())


def test_run_prints_table_and_directory(tmp_path):
    items = write_color_items(tmp_path, name="[bold]mine")
    result, imported = run_with_import_trace(
        "--model", "baseline:first", "--tasks", f"pgt,{items}", "--limit", 12, cwd=tmp_path
    )
    assert result.returncode == 0
    assert not imported & HEAVY_MODULES
    assert re.search(r"pgt_relation +12 +50.0% +\S+ to \S+ +50.0% +0.0% +0", result.stdout)
    assert re.search(r"\[bold\]mine +12 +25.0%", result.stdout)
    assert "72/72 items, accuracy" in result.stderr
    assert "\x1b" not in result.stdout + result.stderr
    [run_directory] = (tmp_path / "runs").iterdir()
    assert result.stdout.rstrip().endswith(f"runs/{run_directory.name}")


def test_group_with_missing_benchmark_exits_3(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "cache")}
    result = run_pgt_bench(
        "--model",
        "baseline:first",
        "--tasks",
        "pgt_count,cvbench",
        "--limit",
        2,
        "--output",
        tmp_path / "run",
        env=offline,
    )
    assert result.returncode == 3
    assert "--data" in result.stderr
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert (list(summary["tasks"]), summary["groups"]) == (["pgt_count"], {})


def test_preview_writes_contact_sheet(tmp_path):
    result = run_pgt_bench(
        "preview", "--tasks", f"pgt_count,{write_color_items(tmp_path, 2)}", "--limit", 4, cwd=tmp_path
    )
    assert result.stdout == "preview.png\n"
    sheet = Image.open(tmp_path / "preview.png")
    assert {(255, 0, 0), (0, 128, 0)} <= {color for _, color in sheet.getcolors(2**24)}


def test_user_task_file_imports_adjacent_module(tmp_path):
    (tmp_path / "users_own_task.py").write_text(
        "from pgt_bench.types import Answer, Context, Item, ItemSet\n"
        "def items(context: Context, *, start: int) -> ItemSet:\n"
        "    return ItemSet(lambda n: [Item(str(n), (), f'{start + n}?', Answer('number', str(start + n)), str(n))])\n"
    )
    path = tmp_path / "task.yaml"
    definition = (
        "\ufefftask: sums\r\nmetadata:\r\n  version: 1\r\n  items: users_own_task.items\r\n  parameters: {start: 5}\r\n"
    )
    path.write_text(definition, encoding="utf-8")
    assert [item.question for item in first_items(find_task(str(path)).open(), 2)] == ["5?", "6?"]
    for key, misspelled_key in (("start", "strat"), ("parameters", "paramters"), ("metadata", "metdata")):
        path.write_text(definition.replace(key, misspelled_key), encoding="utf-8")
        with pytest.raises(InputError, match=f"unknown key '(metadata.)?{misspelled_key}'. Did you mean '{key}'"):
            find_task(str(path)).open()
    for difficulty in ("{harder: up, phrase: x}", "{harder: lower, phrase: '{valu}'}"):
        path.write_text(f"{definition}  difficulty: {{gap: {difficulty}}}", encoding="utf-8")
        with pytest.raises(InputError, match=r"difficulty\.gap"):
            find_task(str(path))
