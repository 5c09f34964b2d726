"""Kills, full disks and locks in `pgt-train`, with a tiny model and a control."""

import json
import shutil
from random import Random

import pytest
import torch
from pgt_bench.model_adapters.hf.image_features import ImageEncoder
from PIL import Image
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pgt_bench
from pgt_bench.adapter_registry import open_trainable
from pgt_bench.errors import InputError
from pgt_bench.pictures.loading import build_loaded_image
from pgt_bench.runs.ownership import lock_directory
from pgt_bench.training import loop
from pgt_bench.training.gradients import GradientAccumulator
from pgt_bench.training.recipe import find_recipe
from pgt_bench.types.training import FineTuningConfig
from tests.support.fake_adapter import write_color_items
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
from tests.support.tiny_models import save_tiny_model

pytestmark = pytest.mark.model

RECIPE = {
    "tasks": {"pgt_relation": 1},
    "parameters": {"backgrounds": ["grey"]},
    "examples": 2,
    "batch": 2,
    "epochs": 3,
    "learning_rate": 0.01,
    "checkpoint_minutes": 0,
    "tuning": {"lora_dropout": 0.1, "lora_layers": ["q_proj"]},
    "model_args": {"do_image_splitting": False, "dtype": "float32"},
}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A base model and a recipe, and the experiment in `warm`, after which a fork has nothing to import."""
    workspace = tmp_path_factory.mktemp("experiment")
    save_tiny_model("smolvlm", workspace / "base")
    (workspace / "recipe.yaml").write_text(json.dumps(RECIPE | {"eval_tasks": [str(write_color_items(workspace, 2))]}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pgt_bench.runs.runner.TOKEN_LIMITS", (3,))  # a random model never ends a reply
        patch.setattr("pgt_bench.runs.runner.get_next_token_limit", lambda *_: None)
        train(workspace, "warm", control=False)
        yield workspace


def train(workspace, output="tuned", recipe="recipe.yaml", control=True):
    pgt_bench.train(
        str(workspace / "base"), workspace / output, recipe=str(workspace / recipe), control=control, quiet=True
    )


def read_result(directory):
    curves = [
        EventAccumulator(str(events)).Reload().Scalars("loss") for events in sorted(directory.rglob("tensorboard"))
    ]
    losses = [[(point.step, point.value) for point in curve] for curve in curves]
    return read_files(directory, excluded_names=["tensorboard", ".digests.jsonl", "usage.jsonl"]) | {"losses": losses}


@pytest.fixture(scope="module")
def reference_run(workspace):
    """The file changes of an uninterrupted experiment, and its result. Each training step adds one change."""
    gradients, directory = GradientAccumulator.accumulate_gradients, workspace / "tuned"

    def step(*arguments, **keywords):
        (directory / "training" / "step").unlink(missing_ok=True)
        return gradients(*arguments, **keywords)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GradientAccumulator, "accumulate_gradients", step)
        yield list_file_changes(lambda: train(workspace), directory), read_result(directory)


def get_phase(name):
    top, _, rest = name.partition("/")
    if top == "training":
        return "checkpoint" if "checkpoint" in rest else "training"
    if top == "control-model":
        return "the control's training" if rest.startswith("training") else "saving the control"
    return top if rest else "curve" if "loss.png" in top else "pages" if "compare" in top else "plan, model and card"


def test_resume_after_kill_in_any_phase_matches_uninterrupted_run(workspace, reference_run):
    changes, expected = reference_run
    kill_points = sample_kill_points(changes, get_phase, Random(0))
    assert len({get_phase(changes[change]) for change, _ in kill_points}) == 10
    for change, calls in kill_points:
        shutil.rmtree(workspace / "tuned")
        assert (
            run_in_fork(lambda: train(workspace), inject_sigkill(workspace / "tuned", change, calls))[0]
            == KILLED_STATUS
        )
        assert run_in_fork(lambda: train(workspace)) == (0, None)
        assert read_result(workspace / "tuned") == expected, (changes[change], calls)


def test_full_disk_in_any_phase_is_reported_and_resumable(workspace, reference_run):
    """One experiment is resumed repeatedly, and each time the disk fills at a later file."""
    directory = workspace / "tuned"
    shutil.rmtree(directory)
    for name in (
        *(".training.json.draft", "before/replies.jsonl", "training/step", "training/checkpoint.safetensors"),
        *("chat_template.jinja", "picture_config.json", "adapter_config.json", ".loss.png.draft"),
        *("after/replies.jsonl", ".compare.html.draft", ".README.md.draft"),
    ):
        status, message = run_in_fork(lambda: train(workspace), inject_full_disk(directory, name))
        assert status == 3 and message.startswith("Cannot write"), (name, message)
        if name.startswith(("picture", "adapter")):
            with pytest.raises(InputError):  # half a model is never scored
                pgt_bench.evaluate(directory, "pgt_relation", limit=2, output=workspace / "half")
    assert run_in_fork(lambda: train(workspace)) == (0, None)
    assert read_result(directory) == reference_run[1]


def test_stale_checkpoint_files_are_removed(workspace):
    directory = workspace / "warm"
    (directory / "training" / loop.CHECKPOINT_FILE).touch()
    train(workspace, directory, control=False)
    assert not (directory / "training" / loop.CHECKPOINT_FILE).exists()
    (directory / "loss.png").unlink()
    (directory / "training" / ".tmpAb12Cd").touch()
    train(workspace, directory, control=False)
    assert [path.name for path in (directory / "training").iterdir()] == ["tensorboard"]


def test_directory_is_unchanged_when_locked_read_only_or_base_model_changed(workspace, tmp_path):
    for name in ("base", "warm"):
        shutil.copytree(workspace / name, tmp_path / name)
    rerun = lambda: train(tmp_path, "warm", workspace / "recipe.yaml", control=False)  # noqa: E731
    stored = read_files(tmp_path / "warm")
    with lock_directory(tmp_path / "warm"):
        status, message = run_in_fork(rerun)
    assert status == 2 and "Another process" in message
    weights = tmp_path / "base" / "model.safetensors"
    save_file({name: tensor * 2 for name, tensor in load_file(weights).items()}, weights)
    with pytest.raises(InputError, match=r"another training run \(model:"):
        rerun()
    for path in (tmp_path / "warm", *(tmp_path / "warm").iterdir()):
        path.chmod(0o555)
    status, message = run_in_fork(rerun, drop_capabilities)
    assert status == 2 and "Permission denied" in message
    assert read_files(tmp_path / "warm") == stored


def test_manifest_stores_complete_recipe(workspace):
    assert find_recipe(str(workspace / "warm" / "training.json")) == find_recipe(str(workspace / "recipe.yaml"))
    stored = read_files(workspace / "warm")
    train(workspace, "warm", "warm/training.json", control=False)
    assert read_files(workspace / "warm") == stored


def test_mixed_precision_features_are_not_reused_for_evaluation(workspace, tmp_path):
    model = open_trainable(str(workspace / "base"), {"dtype": "float32"}, FineTuningConfig())
    frames = [build_loaded_image(Image.new("RGB", (32, 32), color)) for color in ("red", "blue")]

    @torch.no_grad()
    def read_features(cache):
        return ImageEncoder(model._model, model._chat, cache).encode(frames)[frames[1].digest].features

    with torch.autocast("cpu", torch.bfloat16):
        read_features(tmp_path)
    torch.testing.assert_close(read_features(tmp_path), read_features(None), rtol=0, atol=0)
