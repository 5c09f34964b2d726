"""The base install, in an empty environment."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from pgt_bench import load_run
from pgt_bench.registry import list_group_tasks
from tests.support.chat_server import build_completion, serve_chat
from tests.tasks.test_benchmarks import write_cvbench

REPOSITORY = Path(__file__).resolve().parents[1]
GIT_URL = f"git+{REPOSITORY.as_uri()}"
pytestmark = [
    pytest.mark.packaging,
    pytest.mark.skipif(not (REPOSITORY / ".git").exists(), reason="not a git checkout"),
]


def run_module(*arguments):
    subprocess.run([sys.executable, "-m", *map(str, arguments), "--quiet"], check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_module("pip", "wheel", GIT_URL, "--no-deps", "--wheel-dir", directory)
    [path] = directory.glob("*.whl")
    return path


@pytest.fixture(scope="module", params=["wheel", "git URL"])
def environment(request, wheel, tmp_path_factory):
    directory = tmp_path_factory.mktemp("environment")
    run_module("uv", "venv", "--python", sys.executable, directory)
    run_module("uv", "pip", "install", "--python", directory, wheel if request.param == "wheel" else GIT_URL)
    return directory


@pytest.fixture
def run_installed(environment, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def run_command(command, expected_status=0):
        program, *arguments = command.split()
        result = subprocess.run(
            [environment / "bin" / program, *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert result.returncode == expected_status, result.stderr
        return result

    return run_command


def test_wheel_has_one_top_level_package_with_its_data(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"pgt_bench"}
    assert {"pgt_bench/scenes/assets/CREDITS.md", "pgt_bench/model_adapters/presets.yaml"} <= set(names)
    assert {"pgt_bench/tasks/lessons/assets/CREDITS.md", "pgt_bench/tasks/lessons/assets/1f415.webp"} <= set(names)
    adapter_sizes = {
        Path(entry.filename).name: entry.file_size
        for entry in zipfile.ZipFile(wheel).infolist()
        if "/smolvlm-spatial/" in entry.filename
    }
    assert {"README.md", "adapter_config.json", "adapter_model.safetensors"} <= adapter_sizes.keys()
    assert sum(adapter_sizes.values()) < 12e6


def test_base_install_has_no_torch_and_is_under_700_mb(environment):
    assert not list(environment.glob("lib/*/site-packages/torch*"))
    files = (path for path in environment.rglob("*") if path.is_file() and not path.is_symlink())
    assert sum(path.stat().st_size for path in files if path.suffix != ".pyc") < 700e6


def test_base_install_runs_a_ci_job(run_installed, environment, tmp_path):
    assert Path(run_installed("pgt-bench tasks --path").stdout.strip()).is_relative_to(environment)
    run_installed("pgt-bench --model baseline:random --tasks generated --limit 1 --output runs/generated")
    assert list(load_run(tmp_path / "runs/generated").summary["tasks"]) == list_group_tasks("generated")
    write_cvbench(tmp_path / "data", "2d", ["ADE20K", "COCO"])
    options = "--tasks pgt_relation,cvbench_2d --data data --limit 48"
    run_installed(f"pgt-bench --model baseline:first {options} --output runs/first")
    with serve_chat(lambda body: build_completion("I cannot tell.")) as (base_url, _):
        run_installed(f"pgt-bench --model served --base-url {base_url} {options} --output runs/served")
    comparison = json.loads(run_installed("pgt-bench compare runs/first runs/served --format json").stdout)
    assert comparison["tasks"]["pgt_relation"]["verdict"] == "worse"
    run_installed("pgt-bench baseline runs/first")
    run_installed("pgt-bench check baseline.json runs/served", expected_status=1)
    assert "served" in run_installed("pgt-bench leaderboard runs").stdout
    run_installed("pgt-bench generate --tasks pgt --limit 4 --output items")
    assert len(json.loads((tmp_path / "items/data.json").read_text())) == 4


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("pgt-bench --model smolvlm --tasks pgt", "hf"),
        ("pgt-bench --model smolvlm --backend vllm --tasks pgt", "vllm"),
        ("pgt-bench --model smolvlm --ray local --tasks pgt", "ray"),
        ("pgt-bench lm-eval --help", "lm-eval"),
        ("pgt-bench generate --tasks pgt --format parquet --output table", "datasets"),
        ("pgt-train --model smolvlm --output tuned", "train"),
    ],
)
def test_missing_extra_is_named_with_its_install_command(run_installed, command, extra):
    assert f"pip install '.[{extra}]'" in run_installed(command, expected_status=2).stderr
