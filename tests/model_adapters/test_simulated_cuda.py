"""Scoring, likelihoods and training keep every tensor on the model's device."""

from dataclasses import replace

import pytest
import torch
from pgt_bench.model_adapters.hf import prefix_decoding

from pgt_bench.adapter_registry import open_adapter, open_trainable
from pgt_bench.training import loop
from pgt_bench.training.batches import Batch
from pgt_bench.training.recipe import Recipe
from pgt_bench.types import Decoding
from pgt_bench.types.training import FineTuningConfig, LoadedExample, Turn
from tests.model_adapters import test_robin3d as robin3d
from tests.model_adapters.test_transformers_adapter import TALL, WIDE, build_requests
from tests.support.robin3d_files import save_image_encoder, save_language_model
from tests.support.simulated_cuda import DeviceMismatchError, simulate_cuda
from tests.support.tiny_models import FAMILIES, PLAIN_FAMILIES, save_tiny_model

pytestmark = pytest.mark.model

FLOAT32 = {"dtype": "float32"}
DECODED = build_requests([("Where?", (WIDE,)), ("And?", (WIDE, TALL)), ("Hi", ())], Decoding(2))
REQUESTS = [
    *DECODED,
    replace(DECODED[0], key="sampled", decoding=Decoding(2, temperature=1.0)),
    replace(DECODED[0], key="scored", continuations=("ab", "c"), is_verbatim=True),
]
EXAMPLES = [
    LoadedExample((WIDE, TALL), ((Turn("Where?", "left"),), (Turn("Is it?", "no"),))),
    LoadedExample((), ((Turn("Hi", "Hello"),),)),
]


class FixedSchedule(list):
    seed, reset_steps = 0, ()

    def select_shard(self, rank, world_size):
        return self


def generate_replies(model, arguments, requests):
    replies = {reply.key: reply for reply in open_adapter(str(model), "hf", None, arguments).generate(requests)}
    assert len(replies) == len(requests) and not any(reply.error for reply in replies.values())
    return replies


def fit_steps(model, arguments, tuning, examples, directory, step_count=1):
    """Train on the default device, resuming from any checkpoint in `directory`, and save the model there."""
    torch.manual_seed(0)
    trainable = open_trainable(str(model), arguments, tuning)
    assert all(weight.is_cuda for weight in trainable.module.parameters())
    schedule = FixedSchedule([(Batch(examples, []), 1e-3)] * step_count)
    losses = loop.fit_model(trainable, schedule, Recipe(tasks={"pgt": 1}), directory / "training", quiet=True)
    trainable.save(directory)
    return losses


@pytest.mark.parametrize("family", [*FAMILIES, *PLAIN_FAMILIES])
def test_family_is_trained_and_scored(family, tmp_path):
    base = save_tiny_model(family, tmp_path / "base")
    with simulate_cuda():
        fit_steps(base, FLOAT32, FineTuningConfig(lora_layers=("q_proj",)), EXAMPLES, tmp_path / "tuned")
        generate_replies(tmp_path / "tuned", FLOAT32, REQUESTS)


def test_resumed_training_and_feature_cache_give_results_of_cpu(tmp_path):
    base, tuned = save_tiny_model("qwen2_5_vl", tmp_path / "base"), tmp_path / "tuned"
    requests = [*REQUESTS, replace(DECODED[0], key="likelihood", continuations=("A", "B"))]
    with simulate_cuda():
        for step_count in (1, 2):
            losses = fit_steps(base, FLOAT32, FineTuningConfig(connector="full"), EXAMPLES, tuned, step_count)
        cached = FLOAT32 | {"feature_cache": tmp_path / "features"}
        first, second = (generate_replies(tuned, cached, requests) for _ in range(2))
    assert losses[1] < losses[0]
    for key, expected in generate_replies(tuned, FLOAT32, requests).items():
        assert first[key].text == second[key].text == expected.text
        assert second[key].log_probabilities == pytest.approx(expected.log_probabilities, abs=1e-3)


def test_robin3d_is_trained_and_scored(tmp_path, monkeypatch):
    monkeypatch.setattr("pgt_bench.model_adapters.robin3d.alignment._STEP_COUNT", 1)
    monkeypatch.setattr("pgt_bench.model_adapters.robin3d.alignment.twin_rooms", lambda *_: robin3d.ROOMS)
    model = f"robin3d:{save_language_model('llama', tmp_path / 'base')}"
    arguments = {"image_encoder": str(save_image_encoder(tmp_path / "encoder")), "view_size": 28, "template": "plain"}
    arguments |= {"alignment_rooms": 1, "placing_weight": 1, "feature_cache": tmp_path / "features", **FLOAT32}
    labels = " and ".join(scene_object.label for scene_object in robin3d.ROOMS[0].objects)
    examples = [*robin3d.EXAMPLES, LoadedExample((), ((Turn(f"Are there {labels}?", "Yes."),),), robin3d.ROOMS[0])]
    requests = [replace(request, decoding=Decoding(2)) for request in robin3d.REQUESTS]
    with simulate_cuda():
        fit_steps(model, arguments, robin3d.TUNING, examples, tmp_path / "tuned")
        for reuse in (True, False):
            generate_replies(tmp_path / "tuned", {"reuse_pictures": reuse, **FLOAT32}, requests)


def test_planted_fault_is_caught_only_in_simulation(tmp_path, monkeypatch):
    build_mask = prefix_decoding.build_packed_mask
    monkeypatch.setattr(prefix_decoding, "build_packed_mask", lambda *arguments: build_mask(*arguments).cpu())
    base = save_tiny_model("llava", tmp_path)
    generate_replies(base, FLOAT32, REQUESTS[-1:])
    with simulate_cuda(), pytest.raises(DeviceMismatchError, match="scaled_dot_product_attention"):
        generate_replies(base, FLOAT32, REQUESTS[-1:])


def test_simulation_follows_rules_of_cuda():
    with simulate_cuda():
        on_cpu, on_cuda = torch.arange(3), torch.arange(3).to("cuda")
        assert (on_cuda[on_cpu] * on_cpu[2]).cpu().numpy().tolist() == [0, 2, 4]
        assert on_cuda.new_ones(1).is_cuda and not on_cpu.is_cuda
        for operation in (lambda: on_cuda + on_cpu, lambda: on_cpu[on_cuda], on_cuda.numpy):
            with pytest.raises(DeviceMismatchError):
                operation()
