"""Runtimes are discovered by name, with the example of docs/extending.md as the outside package."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from pgt_bench import evaluate, load_run
from pgt_bench.adapter_registry import ModelSpec, find_backend, find_training_backend, load_runtimes, open_adapter
from pgt_bench.errors import InputError


@pytest.fixture
def install_entry_point(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/extending.md").read_text()
    (tmp_path / "my_adapter.py").write_text(re.search(r"## Adding a model.*?```python\n(.*?)```", manual, re.S)[1])
    metadata = tmp_path / "my_adapter-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: my_adapter\nVersion: 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    load_runtimes.cache_clear()
    yield lambda line: (metadata / "entry_points.txt").write_text(f"[pgt_bench.adapters]\n{line}\n")
    load_runtimes.cache_clear()


@pytest.mark.parametrize(("model", "backend"), [("mine:left", "auto"), ("left", "mine")])
def test_documented_adapter_runs_by_prefix_or_backend(install_entry_point, tmp_path, model, backend):
    install_entry_point("mine = my_adapter:RUNTIME")
    run = evaluate(model, "pgt", backend=backend, limit=2, output=tmp_path / "run", quiet=True)
    assert run.summary["model"] == {"name": model, "backend": "mine"}
    assert {sample.reply for samples in run.samples.values() for sample in samples} == {"left"}
    with pytest.raises(InputError, match="no weights to train"):
        find_training_backend("mine:left")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("hf = my_adapter:RUNTIME", "name of another backend"),
        ("mine = my_adapter:MISSING", "cannot be loaded"),
        ("mine = my_adapter:ConstantAdapter", r"is not a .*Runtime"),
    ],
)
def test_invalid_entry_point_is_named(install_entry_point, line, message):
    install_entry_point(line)
    with pytest.raises(InputError, match=f"'{line}' .*{message}"):
        load_runtimes()


@pytest.mark.parametrize(
    ("model", "backend", "base_url", "expected"),
    [
        ("baseline:yes", "openai", "http://127.0.0.1/v1", "baseline"),
        ("robin3d", "auto", "http://127.0.0.1/v1", "openai"),
        ("mine:7b", "auto", "http://127.0.0.1/v1", "openai"),
        ("robin3d", "mine", None, "mine"),
        ("robin3d:owner/name", "hf", None, "robin3d"),
        ("smolvlm", "vllm", None, "vllm"),
        ("smolvlm", "hf", None, "hf"),
    ],
)
def test_runtime_precedence(install_entry_point, model, backend, base_url, expected):
    install_entry_point("mine = my_adapter:RUNTIME")
    assert find_backend(ModelSpec(model, {}, backend, base_url)) == expected


@pytest.mark.parametrize(("backend", "message"), [("vlm", "Did you mean 'vllm'"), ("robin3d", "does not run")])
def test_unknown_or_unsuitable_backend_is_rejected(backend, message):
    with pytest.raises(InputError, match=message):
        open_adapter("smolvlm", backend, None, {})


@pytest.mark.parametrize("model", ["smolvlm", "robin3d", object()])
def test_missing_extra_is_reported_before_download(monkeypatch, model):
    monkeypatch.setattr("pgt_bench.extras.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '\.\[hf\]'"):
        open_adapter(model, "hf", None, {})
    with pytest.raises(InputError, match=r"pip install '\.\[train\]'"):
        find_training_backend("smolvlm")


def test_discovery_imports_no_heavy_library():
    script = "import sys, pgt_bench.adapter_registry as registry; registry.load_runtimes(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "transformers", "safetensors", "vllm", "openai"} & set(modules)


def test_summary_stores_capabilities_outside_identity(tmp_path):
    evaluate("baseline:yes", "pgt", limit=2, output=tmp_path, quiet=True)
    assert '"is_baseline"' in (tmp_path / "summary.json").read_text()
    summary = load_run(tmp_path).summary
    assert summary["capabilities"] == ["is_baseline"]
    assert summary["model"] == {"name": "baseline:yes", "backend": "baseline"}
