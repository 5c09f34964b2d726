"""Tiny language models, a tiny image encoder, and feature files in Robin3D's layout."""

import torch
import transformers as hf
from pgt_bench.model_adapters.robin3d.feature_files import FEATURE_FILES

from tests.support.tiny_models import build_text_config, build_tokenizer

PAPER_WIDTHS = {"segment": 128, "semantic": 1024, "position": 128, "image": 1536}
SCAN, PROPOSALS, GROUND_TRUTH = "scene0011_00", "scannet_mask3d_train_attributes.pt", "scannet_train_attributes.pt"


def save_language_model(family, directory):
    """Like Vicuna's, its tokenizer has no chat template. As in Qwen, the model has rows that the tokenizer lacks."""
    tokenizer = build_tokenizer([], adds_bos=True)
    sizes = build_text_config(tokenizer, vocab_size=len(tokenizer) + 5, initializer_range=0.2)
    common_sizes = {
        key: value for key, value in sizes.items() if key not in ("intermediate_size", "num_key_value_heads")
    }
    config = {
        "llama": lambda: hf.LlamaConfig(**sizes),
        "mistral": lambda: hf.MistralConfig(**sizes, sliding_window=64),
        "gpt2": lambda: hf.GPT2Config(**common_sizes),
        "bloom": lambda: hf.BloomConfig(**common_sizes),
    }[family]()
    torch.manual_seed(0)
    hf.AutoModelForCausalLM.from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


def save_image_encoder(directory):
    torch.manual_seed(0)
    config = hf.Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=28)
    hf.Dinov2Model(config).save_pretrained(directory)
    hf.BitImageProcessor().save_pretrained(directory)
    return directory


def get_proposal_box(index):
    """The last two are empty."""
    return (index % 12, index // 12, 0.4, 0.8, 0.8, 0.8) if index < 148 else (0,) * 6


def write_feature_files(directory, proposal_count=150):
    """Proposal 8 has no features. The one true object fits proposal 17."""
    torch.manual_seed(0)
    for feature_name, name in FEATURE_FILES.items():
        dtype = torch.float16 if feature_name == "image" else torch.float32
        keys = [f"{SCAN}_{index:02d}" for index in range(proposal_count) if index != 8]
        torch.save({key: torch.randn(PAPER_WIDTHS[feature_name]).to(dtype) for key in keys}, directory / name)
    for name, indices in ((PROPOSALS, range(proposal_count)), (GROUND_TRUTH, [17])):
        boxes = torch.tensor([get_proposal_box(index) for index in indices])
        torch.save({SCAN: {"objects": ["chair"] * len(boxes), "locs": boxes}}, directory / name)
    return directory
