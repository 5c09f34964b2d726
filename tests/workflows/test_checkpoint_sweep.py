"""Sweeps over checkpoints of tiny models."""

import shutil
from collections import Counter

import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model
from pgt_bench.model_adapters.hf import shared_base
from pgt_bench.model_adapters.hf.image_features import ImageEncoder

import pgt_bench
from pgt_bench.errors import InputError
from pgt_bench.workflows.sweep_models import expand_models
from tests.support.fake_adapter import drop_timestamp, write_color_items
from tests.support.run_builders import invoke_cli
from tests.support.tiny_models import build_tiny_model, save_tiny_model

pytestmark = pytest.mark.model

LANGUAGE_LAYERS = r".*(language|text)_model.*\.(up|down)_proj"
ITEM_COUNT = 3


@pytest.fixture
def items(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_color_items(tmp_path, ITEM_COUNT)


@pytest.fixture
def count_calls(monkeypatch):
    """Return a function that counts the calls of `owner.name` in one shared Counter, which it returns."""
    counts = Counter()

    def patch(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **kwargs: counts.update([name]) or original(*args, **kwargs))
        return counts

    return patch


def save_checkpoint(root, step, family="smolvlm", targets=LANGUAGE_LAYERS, **settings):
    model, _ = build_tiny_model(family)
    model.name_or_path = str(root / "base" if (root / "base").exists() else save_tiny_model(family, root / "base"))
    tuned = get_peft_model(model, LoraConfig(r=2, target_modules=targets, **settings))
    torch.manual_seed(step)
    for weight in tuned.parameters():
        if weight.requires_grad:
            weight.data += 0.2 * torch.randn_like(weight)
    tuned.save_pretrained(directory := root / "out" / f"checkpoint-{step}")
    (directory / "trainer_state.json").write_text("{}")
    return directory


def assert_equal_to_separate_runs(runs, models, items, **options):
    for (name, run), model in zip(runs.items(), models, strict=True):
        separate = pgt_bench.evaluate(model, items, output=f"separate/{name}", **options)
        assert drop_timestamp(run.summary) == drop_timestamp(separate.summary)
        for file_name in ("samples.jsonl", "replies.jsonl"):
            assert (run.folder / file_name).read_text() == (separate.folder / file_name).read_text()
    assert len({(run.folder / "samples.jsonl").read_text() for run in runs.values()}) == len(models)


@pytest.mark.parametrize(
    ("family", "encoder", "options"),
    [
        ("smolvlm", "SmolVLMVisionTransformer", {"likelihood": True}),
        ("qwen3_vl", "Qwen3VLVisionModel", {"likelihood": True, "model_args": {"dtype": "bfloat16"}}),
        ("gemma3", "SiglipVisionModel", {"max_tokens": 4}),
        ("qwen3_5", "Qwen3_5VisionModel", {"max_tokens": 4}),
    ],
)
def test_adapters_share_base_and_features(family, encoder, options, items, tmp_path, count_calls):
    checkpoints = [save_checkpoint(tmp_path, step, family) for step in (9, 10)]
    count_calls(shared_base, "load_base_weights")
    counts = count_calls(getattr(transformers, encoder), "forward")
    runs = pgt_bench.run_sweep(["out", "base"], items, output="sweep", **options)
    assert list(runs) == ["out-checkpoint-9", "out-checkpoint-10", "base"]
    assert counts["load_base_weights"] == 1
    sweep_count = counts.pop("forward")
    assert_equal_to_separate_runs(runs, [*checkpoints, "base"], items, **options)
    assert counts["forward"] == 3 * sweep_count


def test_no_adapter_changes_a_later_model(items, tmp_path, count_calls):
    settings = [
        {"use_dora": True, "modules_to_save": ["lm_head"]},
        {"targets": ["q_proj"]},  # in the vision tower too
        {"modules_to_save": ["connector"]},
        {"targets": ["q_proj"], "bias": "all"},  # saved over the base model's own biases
    ]
    checkpoints = [save_checkpoint(tmp_path, step, **entry) for step, entry in enumerate(settings)]
    count_calls(shared_base, "load_base_weights")
    counts = count_calls(ImageEncoder, "_call_processor")
    runs = pgt_bench.run_sweep(["out", "base"], items, output="sweep", likelihood=True)
    assert counts == {"load_base_weights": 2, "_call_processor": ITEM_COUNT}
    assert_equal_to_separate_runs(runs, [*checkpoints, "base"], items, likelihood=True)


def test_sweep_resumes_with_new_checkpoints_and_the_final_model(items, tmp_path, count_calls):
    arguments = ["--model", "out", "--tasks", items, "--max-tokens", "2", "--output", "sweep"]
    save_checkpoint(tmp_path, 1)
    counts = count_calls(shared_base, "apply_adapter")
    assert invoke_cli(*arguments)[0] == 0
    last = save_checkpoint(tmp_path, 2)
    assert invoke_cli(*arguments)[0] == 0
    assert counts["apply_adapter"] == 2
    shutil.copytree(last, tmp_path / "out", dirs_exist_ok=True)
    assert invoke_cli(*arguments)[0] == 0
    assert {path.name for path in (tmp_path / "sweep").iterdir()} == {"out", "out-checkpoint-1", "out-checkpoint-2"}
    assert invoke_cli(*arguments[:-1], "run")[0] == 0
    assert pgt_bench.load_run("run").summary["model"]["name"] == "out"
    assert list(expand_models(["out/checkpoint-*"], is_server=False)) == ["out-checkpoint-1", "out-checkpoint-2"]


def test_half_written_checkpoints_are_skipped(tmp_path):
    complete = save_checkpoint(tmp_path, 1)
    truncated, unfinished = (shutil.copytree(complete, complete.with_name(f"checkpoint-{step}")) for step in (2, 3))
    weights = truncated / "adapter_model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-8])
    (unfinished / "trainer_state.json").unlink()
    complete.with_name("checkpoint-4").mkdir()
    assert expand_models([complete.parent], is_server=False) == {"out-checkpoint-1": str(complete)}
    shutil.rmtree(complete)
    with pytest.raises(InputError, match="no complete checkpoint"):
        expand_models([complete.parent], is_server=False)
