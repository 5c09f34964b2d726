"""Non-finite logits are a failed request that names the dtype, and never a reply."""

from math import inf, nan

import pytest
import torch

from pgt_bench.types import Decoding
from tests.model_adapters.test_transformers_adapter import PROMPTS, generate_sorted_replies, open_in_memory
from tests.support.tiny_models import build_tiny_model

pytestmark = pytest.mark.model


@pytest.mark.parametrize(("family", "reuse"), [("qwen2_5_vl", True), ("qwen2_5_vl", False), ("gemma3", True)])
def test_float16_overflow_fails_and_bfloat16_does_not(family, reuse):
    for dtype in (torch.float16, torch.bfloat16):
        model, processor = build_tiny_model(family)
        model.get_decoder().layers[0].mlp.down_proj.weight.data *= 2e4
        model.generation_config.remove_invalid_values = True
        for reply in generate_sorted_replies(
            open_in_memory(model.to(dtype), processor, reuse_pictures=reuse), PROMPTS[:3]
        ):
            assert "dtype=float16" in reply.error if dtype == torch.float16 else reply.error is None


@pytest.mark.parametrize("reuse", [True, False])
@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize("value", [nan, inf])
def test_one_non_finite_logit_fails_request(reuse, temperature, value):
    model, processor = build_tiny_model("llava")
    model.lm_head.register_forward_hook(lambda _, __, logits: logits.index_fill(-1, torch.tensor(7), value))
    [reply] = generate_sorted_replies(
        open_in_memory(model, processor, reuse_pictures=reuse), PROMPTS[:1], Decoding(4, temperature)
    )
    assert "dtype=float32" in reply.error and not reply.text


@pytest.mark.parametrize("reuse", [True, False])
def test_other_requests_of_batch_are_answered(reuse):
    model, processor = build_tiny_model("llava")
    prompts = [PROMPTS[0], ("Where~", PROMPTS[0][1]), PROMPTS[2]]
    expected = generate_sorted_replies(open_in_memory(model, processor), prompts)
    model.get_input_embeddings().weight.data[processor.tokenizer.convert_tokens_to_ids("~")] = nan
    first, failed, last = generate_sorted_replies(open_in_memory(model, processor, reuse_pictures=reuse), prompts)
    assert [first, last] == expected[::2]
    assert "not a number" in failed.error
