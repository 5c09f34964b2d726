"""Answer kinds are found by name: registered by a task, declared by a family or an entry point, or not installed."""

import re
import sys
from importlib.metadata import EntryPoint, EntryPoints
from pathlib import Path

import pytest

from pgt_bench import compare, evaluate, rescore, tasks
from pgt_bench.errors import InputError
from pgt_bench.parsing import kind_registry
from pgt_bench.parsing.answer_kinds import AnswerKind
from pgt_bench.parsing.generic_kinds import GENERIC_KINDS
from pgt_bench.parsing.kind_registry import UNKNOWN_KIND, get_answer_kind, get_metric, register_answer_kind
from pgt_bench.types import Grade
from tests.support.run_builders import invoke_cli

MANUAL_PAGE = Path(__file__).parents[2] / "docs/extending.md"


@pytest.fixture(autouse=True)
def isolated_registry(monkeypatch):
    monkeypatch.setattr(kind_registry, "_loaded_kinds", dict(GENERIC_KINDS))
    monkeypatch.setattr(sys, "path", [*sys.path])
    caches = (kind_registry.get_declared_metrics, kind_registry._load_family_kinds, kind_registry._find_entry_points)
    for cached_function in caches:
        cached_function.cache_clear()
    yield
    for module in ("dial", "pgt_bench.tasks.dials", "pgt_bench.tasks.dials.answer_kinds"):
        sys.modules.pop(module, None)
    for cached_function in caches:
        cached_function.cache_clear()


@pytest.fixture
def write_family_kinds(tmp_path, monkeypatch):
    (tmp_path / "dials").mkdir()
    monkeypatch.setattr(tasks, "__path__", [*tasks.__path__, str(tmp_path)])
    header = "from pgt_bench.parsing.answer_kinds import AnswerKind, Metric\n"
    header += "KIND = AnswerKind(print, metrics={'reversal_rate': Metric(is_main=True)})\n"
    return lambda declaration: (tmp_path / "dials" / "answer_kinds.py").write_text(header + declaration)


@pytest.fixture
def dial_task(tmp_path):
    for name, source in re.findall(r"^# (dial\.\w+)\n(.*?)^```", MANUAL_PAGE.read_text(), re.M | re.S):
        (tmp_path / name).write_text(source)
    return tmp_path / "dial.yaml"


def test_documented_task_registers_its_own_kind(dial_task, tmp_path):
    run = evaluate("baseline:random", dial_task, limit=48, output=tmp_path / "run", quiet=True)
    task = run.summary["tasks"]["dial"]
    assert (task["chance"], task["unparsed"]) == (1 / 8, 0)
    assert 1 / 8 <= task["best_constant"] < 0.3
    assert 0 < task["metrics"]["reversal_rate"]["value"] < 0.3
    assert list(compare(run, run).metrics) == ["dial.reversal_rate"]
    assert rescore(tmp_path / "run")[1] == 0


def test_documented_task_passes_validation(dial_task):
    status, output = invoke_cli("validate", "--tasks", dial_task)
    assert status == 0, output


def test_missing_kind_fails_only_regrading(dial_task, tmp_path):
    run = evaluate("baseline:random", dial_task, limit=8, output=tmp_path / "run", quiet=True)
    del kind_registry._loaded_kinds["angle"]
    kind_registry.get_declared_metrics.cache_clear()

    assert list(compare(tmp_path / "run", tmp_path / "run").tasks) == ["dial"]
    extended = evaluate("baseline:random", "pgt_count", limit=2, output=tmp_path / "run", quiet=True)
    assert extended.summary["tasks"]["dial"] == run.summary["tasks"]["dial"]
    with pytest.raises(InputError, match=r"unknown answer kind 'angle'.*Install the package"):
        rescore(tmp_path / "run")


def test_detail_types_are_checked_on_every_item(dial_task, tmp_path):
    module = dial_task.with_suffix(".py")
    module.write_text(module.read_text().replace('{"tolerance": 20}', '{"tolerance": "20"}'))
    with pytest.raises(InputError, match=r"details\['tolerance'\] must be of type int, not str"):
        evaluate("baseline:random", dial_task, limit=2, output=tmp_path / "run", quiet=True)


@pytest.mark.parametrize("name", ["option", "hope"])
def test_register_rejects_name_of_another_kind(name):
    with pytest.raises(InputError, match=f"already named '{name}'"):
        register_answer_kind(name, AnswerKind(lambda *_: Grade(None, False)))


def test_all_installed_kinds_load():
    kinds = [get_answer_kind(name) for name in kind_registry.list_kind_names()]
    assert len(kinds) >= 21
    assert UNKNOWN_KIND not in kinds


@pytest.mark.parametrize(("value", "message"), [("missing_module:KIND", "cannot be loaded"), ("math:pi", "is not a")])
def test_broken_entry_point_fails_only_its_own_kind(monkeypatch, value, message):
    entry_points = [*kind_registry._find_entry_points(), EntryPoint("broken", value, "pgt_bench.answer_kinds")]
    monkeypatch.setattr(kind_registry, "_find_entry_points", lambda: EntryPoints(entry_points))
    assert get_metric("miss_rate").is_main
    with pytest.raises(InputError, match=f"'broken = {value}' {message}"):
        get_answer_kind("broken")


def test_family_kind_is_found_in_its_directory(write_family_kinds):
    write_family_kinds("ANSWER_KINDS = {'angle': KIND}")
    assert get_metric("reversal_rate").is_main
    assert get_answer_kind("angle").grade is print


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("", "must define ANSWER_KINDS"),
        ("ANSWER_KINDS = {'angle': print}", "must define ANSWER_KINDS"),
        ("ANSWER_KINDS = {'hope': KIND}", "already named 'hope'"),
        ("ANSWER_KINDS = {'word': KIND}", "already named 'word'"),
    ],
)
def test_invalid_family_declaration_names_its_file(write_family_kinds, declaration, message):
    write_family_kinds(declaration)
    with pytest.raises(InputError, match=rf"dials.answer_kinds\.py.*{message}"):
        get_answer_kind("angle")


def test_entry_point_conflicts_with_family_kind_unless_stale(monkeypatch):
    values = {"hope": "pgt_bench.tasks.probes.answer_kinds:HOPE", "box": "acme:BOX"}
    installed = [EntryPoint(name, value, "pgt_bench.answer_kinds") for name, value in values.items()]
    monkeypatch.setattr(kind_registry, "entry_points", lambda group: installed)
    assert "miss_rate" in get_answer_kind("hope").metrics
    with pytest.raises(InputError, match="'box = acme:BOX' has the name of another answer kind"):
        get_answer_kind("box")
