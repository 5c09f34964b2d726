"""Encoded images on disk, and the CPU's faster kernels: neither may change a reply."""

import pytest
import torch
from pgt_bench.model_adapters.hf import cpu_kernels

from pgt_bench.adapter_registry import open_adapter
from tests.model_adapters.test_transformers_adapter import WIDE, edit_weights, generate_sorted_replies
from tests.support.tiny_models import build_tiny_model, save_tiny_model

pytestmark = pytest.mark.model


def generate_replies(model, **arguments):
    return generate_sorted_replies(open_adapter(model, "hf", None, arguments))


def list_cached_files(cache):
    return {path: path.stat().st_mtime_ns for path in cache.glob("*/*.safetensors")}


@pytest.mark.parametrize("family", ["smolvlm", "qwen3_vl"])
def test_stored_features_return_same_replies(family, tmp_path):
    model, cache = save_tiny_model(family, tmp_path / "model"), tmp_path / "cache"
    expected = generate_replies(model)
    assert generate_replies(model, feature_cache=cache) == expected
    written = list_cached_files(cache)
    assert generate_replies(model, feature_cache=cache) == expected
    assert sum(written[path] != time for path, time in list_cached_files(cache).items()) <= 1 < len(written)
    for path in written:
        path.write_bytes(b"torn")
    assert generate_replies(model, feature_cache=cache) == expected


def test_only_checkpoints_with_same_vision_side_share_features(tmp_path):
    cache = tmp_path / "cache"
    model = save_tiny_model("llava", tmp_path / "model")
    generate_replies(model, feature_cache=cache)
    for part, directory_count in (("language_model", 1), ("projector", 2)):
        edit_weights(
            model / "model.safetensors",
            lambda weights, part=part: {name: value * (1 + (part in name)) for name, value in weights.items()},
        )
        assert generate_replies(model, feature_cache=cache) == generate_replies(model)
        assert len(list(cache.iterdir())) == directory_count


@pytest.mark.parametrize("family", ["smolvlm", "qwen2_5_vl", "qwen3_vl", "llava", "internvl"])
def test_onednn_logits_match_torch(family, monkeypatch):
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    monkeypatch.setattr(cpu_kernels, "has_avx512", lambda: True)
    model, processor = build_tiny_model(family)
    turn = {"role": "user", "content": [{"type": "image", "image": WIDE.image}, {"type": "text", "text": "Where?"}]}
    inputs = processor.apply_chat_template([turn], tokenize=True, return_dict=True, return_tensors="pt")
    with torch.no_grad():
        expected = model(**inputs).logits
        cpu_kernels.use_onednn(model)
        torch.testing.assert_close(model(**inputs).logits, expected, atol=1e-3, rtol=1e-3)


def test_matmul_attention_matches_sdpa():
    query, key, value = torch.randn(2, 6, 5, 8), torch.randn(2, 2, 5, 8), torch.randn(2, 2, 5, 8)
    visible = (torch.rand(2, 1, 5, 5) < 0.5) | torch.eye(5, dtype=torch.bool)
    expected = torch.nn.functional.scaled_dot_product_attention(query, key, value, visible, scale=1, enable_gqa=True)
    torch.testing.assert_close(cpu_kernels._compute_matmul_attention(query, key, value, visible), expected)
