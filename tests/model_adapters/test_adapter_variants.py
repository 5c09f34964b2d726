"""A peft directory is scored as the model that was trained, or refused by name."""

import json
import shutil
import sys
from types import SimpleNamespace

import huggingface_hub
import pytest
import torch
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.utils import filter_repo_objects
from peft import LoraConfig, PromptTuningConfig, get_peft_model
from pgt_bench.model_adapters.common import local
from pgt_bench.model_adapters.common.lora import find_part_ignored_by_vllm
from safetensors.torch import save_file

from pgt_bench.adapter_registry import open_adapter, open_trainable
from pgt_bench.errors import InputError
from pgt_bench.inputs import read_json
from pgt_bench.types.training import FineTuningConfig
from tests.model_adapters.test_transformers_adapter import generate_sorted_replies, open_in_memory, save_lora
from tests.support.tiny_models import build_tiny_model, save_tiny_model

pytestmark = pytest.mark.model

CPU = {"device": "cpu"}


def open_directory(directory, **arguments):
    return open_adapter(directory, "hf", None, CPU | arguments)


def train_vision_weights(model):
    weights = {
        name: weight.data.neg_()
        for name, weight in model.named_parameters()
        if any(part in name for part in ("visual", "vision", "projector")) and "lora_" not in name
    }
    assert weights
    return weights


def edit_config(directory, **settings):
    path = directory / "adapter_config.json"
    path.write_text(json.dumps(read_json(path) | settings))


@pytest.mark.parametrize(
    ("family", "targets", "rename"),
    [
        ("qwen2_5_vl", ["q_proj"], lambda name: name),
        ("qwen2_5_vl", ["q_proj", "qkv"], lambda name: name),
        ("qwen2_5_vl", ["q_proj"], lambda name: name.replace("model.model.visual", "model.visual")),
        ("llava", ["q_proj"], lambda name: name.removeprefix("base_model.model.")),
        (
            "llava",
            ["q_proj"],
            lambda name: name.replace("model.model.", "model.").replace("vision_tower.", "vision_tower.vision_model."),
        ),
    ],
    ids=["ms-swift", "under a LoRA layer", "Qwen in transformers 4", "no peft prefix", "LLaVA in transformers 4"],
)
def test_extra_safetensors_are_loaded(family, targets, rename, tmp_path):
    tuned, processor = save_lora(tmp_path, family, targets)
    adapter_only = generate_sorted_replies(open_directory(tmp_path / "lora"))
    weights = {rename(name): weight for name, weight in train_vision_weights(tuned).items()}
    save_file(weights, tmp_path / "lora" / "vit.safetensors")
    adapter = open_directory(tmp_path / "lora")
    assert generate_sorted_replies(adapter) == generate_sorted_replies(open_in_memory(tuned, processor)) != adapter_only
    assert adapter.identity["extra_weights"] == "vit.safetensors"


def test_training_keeps_extra_weights(tmp_path):
    tuned, processor = save_lora(tmp_path)
    save_file(train_vision_weights(tuned), tmp_path / "lora" / "vit.safetensors")
    open_trainable(str(tmp_path / "lora"), CPU | {"dtype": "float32"}, FineTuningConfig()).save(tmp_path / "saved")
    assert generate_sorted_replies(open_directory(tmp_path / "saved")) == generate_sorted_replies(
        open_in_memory(tuned, processor)
    )


@pytest.mark.parametrize("name", ["base_model.model.model.mm_projector.0.weight", "lm_head.weight"])
def test_extra_weights_that_do_not_fit_are_rejected(name, tmp_path):
    save_lora(tmp_path)
    save_file({name: torch.ones(2, 2)}, tmp_path / "lora" / "projector.safetensors")
    with pytest.raises(InputError, match=rf"projector\.safetensors.*{name} matches no weight"):
        generate_sorted_replies(open_directory(tmp_path / "lora"))


def test_conflicting_extra_weights_are_rejected(tmp_path):
    tuned, _ = save_lora(tmp_path)
    for name in ("first", "second"):
        save_file(train_vision_weights(tuned), tmp_path / "lora" / f"{name}.safetensors")
    with pytest.raises(InputError, match=r"second\.safetensors.*conflicts"):
        generate_sorted_replies(open_directory(tmp_path / "lora"))


@pytest.mark.parametrize("name", ["non_lora_state_dict.bin", "non_lora_trainables.bin", "mm_projector.bin", "vit.pt"])
def test_pickled_weights_are_rejected_until_they_are_converted(name, tmp_path):
    tuned, processor = save_lora(tmp_path)
    weights, path = train_vision_weights(tuned), tmp_path / "lora" / name
    torch.save(weights, path)
    with pytest.raises(InputError, match=name):
        open_directory(path.parent)
    save_file(weights, path.with_suffix(".safetensors"))
    assert generate_sorted_replies(open_directory(path.parent)) == generate_sorted_replies(
        open_in_memory(tuned, processor)
    )


def test_trainer_state_and_empty_files_do_not_change_identity(tmp_path):
    save_lora(tmp_path)
    expected = open_directory(tmp_path / "lora").identity
    for name in ("optimizer.pt", "scheduler.pt", "rng_state_0.pth", "training_args.bin", "adapter_model.bin"):
        torch.save({"state": torch.ones(1)}, tmp_path / "lora" / name)
    torch.save({}, tmp_path / "lora" / "non_lora_state_dict.bin")
    assert open_directory(tmp_path / "lora").identity == expected
    assert "extra_weights" not in expected


def test_pickled_weights_in_hub_repository_are_rejected(tmp_path, monkeypatch):
    tuned, _ = save_lora(tmp_path)
    torch.save(train_vision_weights(tuned), tmp_path / "lora" / "non_lora_trainables.bin")
    torch.save({"state": torch.ones(1)}, tmp_path / "lora" / "optimizer.pt")
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()

    def download_file(repository, name, revision):
        if name == "config.json":
            raise EntryNotFoundError(name)
        return snapshot / name

    def download_snapshot(repository, revision, **patterns):
        for name in filter_repo_objects([path.name for path in (tmp_path / "lora").iterdir()], **patterns):
            shutil.copy(tmp_path / "lora" / name, snapshot)
        return snapshot

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_file)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download_snapshot)
    with pytest.raises(InputError, match=r"non_lora_trainables\.bin"):
        open_directory("owner/adapter")
    assert not (snapshot / "optimizer.pt").exists()


@pytest.fixture
def select_backend(monkeypatch):
    """Return the backend that `auto` selects on a machine with vLLM and a GPU."""
    for module in ("model_adapters.vllm", "extras"):
        monkeypatch.setattr(f"pgt_bench.{module}.find_spec", lambda name: True)
    monkeypatch.setattr(local, "has_gpu", lambda: True)
    engine = SimpleNamespace(VllmAdapter=lambda model: SimpleNamespace(identity={"name": "mock", "backend": "vllm"}))
    monkeypatch.setitem(sys.modules, "pgt_bench.model_adapters.vllm.adapter", engine)
    return lambda directory: open_adapter(directory, "auto", None, {}).identity["backend"]


def test_auto_sends_vllm_only_plain_lora(select_backend, tmp_path):
    tuned, _ = save_lora(tmp_path)
    directory = tmp_path / "lora"
    original = read_json(directory / "adapter_config.json")
    for initialization in (True, False, "gaussian", "eva", "orthogonal"):
        edit_config(directory, init_lora_weights=initialization)
        assert select_backend(directory) == "vllm"
    for key, value in [
        *(("init_lora_weights", name) for name in ("pissa", "pissa_niter_4", "olora", "corda", "loftq", "astra")),
        ("alora_invocation_tokens", [1]),
        ("layer_replication", [[0, 2], [1, 2]]),
        ("use_bdlora", {"nblocks": 2}),
        ("use_qalora", True),
        ("bias", "all"),
    ]:
        edit_config(directory, **original | {key: value})
        assert select_backend(directory) == "hf"
        assert key in find_part_ignored_by_vllm(directory)
    edit_config(directory, **original)
    save_file(train_vision_weights(tuned), directory / "vit.safetensors")
    assert select_backend(directory) == "hf"


@pytest.mark.parametrize(
    "settings",
    [
        {"init_lora_weights": "pissa"},
        {"init_lora_weights": "olora"},
        {"use_qalora": True},
        {"use_bdlora": {"target_modules_bd_a": ["q_proj"], "target_modules_bd_b": ["v_proj"], "nblocks": 2}},
    ],
    ids=str,
)
def test_transformers_returns_replies_of_trained_variant(settings, tmp_path):
    model, processor = build_tiny_model("qwen2_5_vl")
    model.name_or_path = str(save_tiny_model("qwen2_5_vl", tmp_path / "base"))
    tuned = get_peft_model(model, LoraConfig(r=4, target_modules=["q_proj", "v_proj"], **settings))
    for name, weight in tuned.named_parameters():
        if "lora_" in name:
            weight.data += torch.randn_like(weight) / 5
    tuned.save_pretrained(tmp_path / "lora")
    expected = generate_sorted_replies(open_in_memory(tuned, processor))
    assert (
        generate_sorted_replies(open_directory(tmp_path / "lora"))
        == expected
        != generate_sorted_replies(open_directory(tmp_path / "base"))
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"init_lora_weights": "corda"}, "corda"),
        ({"init_lora_weights": "pissa_niter_4"}, "pissa_niter_4"),
        ({"init_lora_weights": "loftq"}, "loftq"),
        ({"alora_invocation_tokens": [1], "task_type": "CAUSAL_LM"}, "aLoRA"),
        ({"layer_replication": [[0, 2], [1, 2]]}, "layer_replication"),
    ],
)
def test_variant_that_transformers_cannot_run_is_rejected_by_name(settings, name, dtype, tmp_path):
    save_lora(tmp_path)
    edit_config(tmp_path / "lora", **settings)
    with pytest.raises(InputError, match=name):
        generate_sorted_replies(open_directory(tmp_path / "lora", dtype=dtype))


def test_prompt_tuning_is_rejected_on_disk_and_in_memory(tmp_path):
    model, processor = build_tiny_model("llava")
    model.name_or_path = str(save_tiny_model("llava", tmp_path / "base"))
    tuned = get_peft_model(model, PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))
    tuned.save_pretrained(tmp_path / "prompt")
    with pytest.raises(InputError, match="PROMPT_TUNING"):
        open_in_memory(tuned, processor)
    with pytest.raises(InputError, match="PROMPT_TUNING"):
        generate_sorted_replies(open_directory(tmp_path / "prompt", dtype="bfloat16"))
