"""Loads a base model once for successive LoRA adapters. Each gets its own modules, over the same weights."""

from copy import deepcopy
from functools import partial
from typing import Any

import torch

from pgt_bench.shared_cache import SharedCache

from ..common.local import LocalModel
from ..common.lora import preserves_base_weights
from .loading import apply_adapter, can_merge_adapter, load_base_weights

_MAX_MERGED_BYTES = 4 * 2**30  # merging copies the adapted weights, so a larger base is loaded again instead


def load_shared_weights(cache: SharedCache, local: LocalModel, device: str, dtype: str, text_only: bool) -> Any:
    """Return the model that `load_weights` would, and keep its base in `cache` unless the adapter modifies it."""
    checkpoint = local.checkpoint
    key = checkpoint.source, checkpoint.weights_revision, device, dtype, text_only
    base = cache.load_model(key, partial(load_base_weights, local, device, dtype, text_only))
    if not _can_share_base(base, local):
        cache.release_model()
        return apply_adapter(base, local)
    # `deepcopy` takes the objects in its memo as already copied.
    memo = {id(weight): torch.nn.Parameter(weight.detach(), weight.requires_grad) for weight in base.parameters()}
    return apply_adapter(deepcopy(base, memo), local)


def _can_share_base(base: Any, local: LocalModel) -> bool:
    if any(weight.is_meta or type(weight) is not torch.nn.Parameter for weight in base.parameters()):
        return False  # offloaded or quantized
    if getattr(base, "is_quantized", False) or local.checkpoint.extra_weights:
        return False
    if not local.checkpoint.lora:
        return True
    is_too_large = can_merge_adapter(base) and base.get_memory_footprint() > _MAX_MERGED_BYTES
    return not is_too_large and preserves_base_weights(local.checkpoint.lora)
