"""The vLLM adapter's own logic, against a mock of vLLM 0.36's interface. `test_vllm_adapter.py` runs the real one."""

import sys
from dataclasses import make_dataclass, replace
from math import inf, nan
from types import SimpleNamespace

import pytest
import torch
from pgt_bench.model_adapters.common.local import resolve_local_model
from pgt_bench.model_adapters.vllm.adapter import VllmAdapter
from safetensors.torch import save_file
from transformers import AutoModelForImageTextToText, AutoProcessor

from pgt_bench.adapter_registry import open_adapter
from pgt_bench.errors import InputError
from pgt_bench.shared_cache import SharedCache
from tests.model_adapters.test_transformers_adapter import PROMPTS, build_requests, generate_sorted_replies, save_lora
from tests.support.tiny_models import save_tiny_model

pytestmark = pytest.mark.model


class VLLMError(Exception):
    pass


class VLLMClientError(VLLMError):
    pass


class MockLLM:
    """Serves as the `LLM` class, its instance, its engine and its renderer."""

    def __init__(self):
        self.llm_engine = self.renderer = self
        self.model_config = SimpleNamespace(
            dtype=torch.float16, logprobs_mode="raw_logprobs", try_get_generation_config=dict
        )
        self.logprobs, self.outputs, self.error = {}, [], None

    def __call__(self, **arguments):
        if self.error:
            raise self.error
        self.arguments = arguments
        return self

    def render_cmpl(self, prompts):
        return prompts

    def add_request(self, key, prompt, sampling, lora_request):
        logprob = None if getattr(sampling, "logprobs", None) is None else self.logprobs.get(key, -1.0)
        completion = SimpleNamespace(token_ids=[0] * 4, finish_reason="length", cumulative_logprob=logprob)
        self.outputs.append(
            SimpleNamespace(
                request_id=key, finished=True, outputs=[completion], prompt_token_ids=prompt["prompt_token_ids"]
            )
        )

    def step(self):
        return [self.outputs.pop()]

    def generate(self, prompts, sampling, lora_request, use_tqdm):
        logprobs = {0: SimpleNamespace(logprob=-1.0 if lora_request else -2.0)}
        return [SimpleNamespace(outputs=[SimpleNamespace(logprobs=[logprobs])])]


class ScoringLLM(MockLLM):
    """Computes `logprob_token_ids` with one plain forward pass of a transformers model for each request."""

    def load_checkpoint(self, directory):
        self.model = AutoModelForImageTextToText.from_pretrained(directory)
        self.processor = AutoProcessor.from_pretrained(directory)
        self.model_config.try_get_generation_config = self.model.generation_config.to_dict
        self.first_step_count, self.has_stepped = 0, False

    def render_cmpl(self, prompts):
        [prompt] = prompts
        if "multi_modal_data" not in prompt:
            return prompts
        text = self.processor.tokenizer.decode(prompt["prompt_token_ids"])
        images = prompt["multi_modal_data"]["image"]
        inputs = self.processor(text=[text], images=images, add_special_tokens=False, return_tensors="pt")
        return [{"prompt_token_ids": inputs["input_ids"][0].tolist(), "pixel_values": inputs["pixel_values"]}]

    def add_request(self, key, prompt, sampling, lora_request):
        assert (sampling.max_tokens, sampling.logprobs) == (1, None)
        self.first_step_count += not self.has_stepped
        ids = prompt["prompt_token_ids"]
        with torch.no_grad():
            logits = self.model(input_ids=torch.tensor([ids]), pixel_values=prompt.get("pixel_values")).logits
        values = logits[0, -1].log_softmax(-1)
        greedy = int(values.argmax())
        entries = {
            token: SimpleNamespace(logprob=float(values[token])) for token in (greedy, *sampling.logprob_token_ids)
        }
        completion = SimpleNamespace(
            token_ids=[greedy], finish_reason="length", cumulative_logprob=float(values[greedy]), logprobs=[entries]
        )
        self.outputs.append(SimpleNamespace(request_id=key, finished=True, outputs=[completion], prompt_token_ids=ids))

    def step(self):
        self.has_stepped = True
        return super().step()


@pytest.fixture
def llm(monkeypatch, request):
    llm = getattr(request, "param", MockLLM)()
    engine_arguments = make_dataclass(
        "EngineArgs", ["data_parallel_size", "mm_device_do_normalize", "mm_processor_kwargs"]
    )
    modules = {
        "vllm": {"LLM": llm, "EngineArgs": engine_arguments, "SamplingParams": SimpleNamespace},
        "vllm.exceptions": {"VLLMError": VLLMError, "VLLMClientError": VLLMClientError},
        "vllm.lora.request": {"LoRARequest": lambda *arguments: arguments},
        "vllm.sampling_params": {"RequestOutputKind": SimpleNamespace(FINAL_ONLY=2)},
        "vllm.v1.engine.exceptions": {"EngineDeadError": type("EngineDeadError", (VLLMError,), {})},
    }
    for name, members in modules.items():
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(**members))
    return llm


@pytest.fixture
def checkpoint(tmp_path):
    return save_tiny_model("qwen2_5_vl", tmp_path / "checkpoint")


def generate_replies(directory, **arguments):
    return generate_sorted_replies(VllmAdapter(resolve_local_model(str(directory), arguments)), PROMPTS[:3])


def test_non_finite_logits_fail_only_their_request(llm, checkpoint):
    llm.logprobs = {"0": nan, "2": -inf}
    first, second, third = generate_replies(checkpoint)
    assert (first.text, second.text, third.text) == ("", "!!!!", "")
    assert "dtype=float16" in first.error and "dtype=float16" in third.error and second.error is None


@pytest.mark.parametrize(
    "settings",
    [{"image_mean": [0, 0, 0]}, {"image_std": [1, 1, 1]}, {"do_normalize": False}, {"rescale_factor": 0.01}],
    ids=str,
)
def test_normalization_settings_turn_off_normalization_on_device(llm, checkpoint, settings):
    for arguments in (settings, {"mm_processor_kwargs": settings}):
        generate_replies(checkpoint, **arguments)
        assert llm.arguments["mm_device_do_normalize"] is False
        assert llm.arguments["mm_processor_kwargs"] == settings
    with pytest.raises(InputError, match=f"would ignore {next(iter(settings))}"):
        generate_replies(checkpoint, mm_device_do_normalize=True, **settings)


@pytest.mark.parametrize("llm", [ScoringLLM], indirect=True)
@pytest.mark.parametrize(("is_verbatim", "thread_count"), [(False, 2), (True, 0)])
def test_likelihoods_equal_those_of_transformers(llm, tmp_path, is_verbatim, thread_count):
    directory = save_tiny_model("llava", tmp_path / "checkpoint")
    llm.load_checkpoint(directory)
    requests = [
        replace(request, continuations=("1", "10"), is_verbatim=is_verbatim) for request in build_requests(PROMPTS[:2])
    ]
    adapter = VllmAdapter(resolve_local_model(str(directory), {"preprocess_threads": thread_count}))
    actual = {reply.key: reply for reply in adapter.generate(requests)}
    expected = list(open_adapter(directory, "hf", None, {"dtype": "float32"}).generate(requests))
    assert len(actual) == len(expected) == llm.first_step_count == 2  # only the roots precede the first step
    for reply in expected:
        assert len(reply.log_probabilities) == 2
        assert actual[reply.key].log_probabilities == pytest.approx(reply.log_probabilities, abs=1e-3)
        assert actual[reply.key].is_greedy == reply.is_greedy


def test_likelihoods_need_raw_logprobs(llm, checkpoint):
    llm.model_config.logprobs_mode = "raw_logits"
    requests = [replace(request, continuations=("A", "B")) for request in build_requests(PROMPTS[:1])]
    with pytest.raises(InputError, match="not raw_logits"):
        list(VllmAdapter(resolve_local_model(str(checkpoint), {})).generate(requests))


def test_normalization_saved_with_lora_applies(llm, tmp_path):
    _, processor = save_lora(tmp_path, "qwen2_5_vl")
    processor.save_pretrained(tmp_path / "lora")
    generate_replies(tmp_path / "lora")
    assert "mm_device_do_normalize" not in llm.arguments
    processor.image_processor.image_mean = [0.1, 0.2, 0.3]
    processor.save_pretrained(tmp_path / "lora")
    generate_replies(tmp_path / "lora")
    assert llm.arguments["mm_device_do_normalize"] is False
    assert list(llm.arguments["mm_processor_kwargs"]["image_mean"]) == [0.1, 0.2, 0.3]


def test_mm_processor_kwargs_do_not_discard_recorded_settings(llm, checkpoint):
    generate_replies(checkpoint, max_pixels=512, mm_processor_kwargs={"resample": 2})
    assert llm.arguments["mm_processor_kwargs"] == {"size": {"shortest_edge": 256, "longest_edge": 512}, "resample": 2}


@pytest.mark.parametrize("error_type", [VLLMClientError, ValueError, AssertionError, TypeError])
def test_rejected_engine_argument_is_one_line_input_error(llm, checkpoint, error_type):
    llm.error = error_type("data_parallel_size=2\n  is not supported")
    with pytest.raises(InputError, match=r"^Cannot load checkpoint: data_parallel_size=2 is not supported$"):
        generate_replies(checkpoint, data_parallel_size=2)


def test_extra_weights_are_rejected_by_name(llm, tmp_path):
    save_lora(tmp_path, "qwen2_5_vl")
    save_file({"visual.merger.ln_q.weight": torch.ones(16)}, tmp_path / "lora" / "vit.safetensors")
    with pytest.raises(InputError, match=r"vit\.safetensors"):
        generate_replies(tmp_path / "lora")


def test_adapters_of_a_sweep_share_one_engine(llm, tmp_path):
    save_lora(tmp_path, "qwen2_5_vl")
    cache, lora_requests = SharedCache(), []
    for _ in range(2):
        adapter = VllmAdapter(resolve_local_model(str(tmp_path / "lora"), {}))
        adapter.shared_cache = cache
        generate_sorted_replies(adapter, PROMPTS[:1])
        lora_requests.append(adapter._lora)
        llm.error = VLLMError("a second engine was started")
    cache.release_model()
    (first_name, first_id, _), (second_name, second_id, _) = lora_requests
    assert first_name != second_name and first_id != second_id
