"""Loads a checkpoint's weights onto a device."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from pgt_bench.errors import InputError

from ..common.chat import load_pretrained
from ..common.extra_weights import load_extra_weights
from ..common.local import LocalModel
from ..common.lora import apply_lora
from ..common.weight_files import list_model_files
from ..common.weight_names import WRAPPER_PATTERNS, has_wrapper, read_weight_shapes
from .cpu_kernels import use_onednn


def load_weights(local: LocalModel, device: str, dtype: str, text_only: bool = False) -> Any:
    return apply_adapter(load_base_weights(local, device, dtype, text_only), local)


def load_base_weights(local: LocalModel, device: str, dtype: str, text_only: bool) -> Any:
    import transformers

    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    auto_class = transformers.AutoModelForCausalLM if text_only else transformers.AutoModelForImageTextToText
    options = {"dtype": getattr(torch, dtype), "device_map": device, "use_safetensors": True}
    options["use_kernels"] = False  # by default transformers downloads GPU kernels from the hub, and runs their code
    _check_quantization(local, device)
    key_mapping = _build_key_mapping(local)
    model, report = load_pretrained(auto_class, local, output_loading_info=True, key_mapping=key_mapping, **options)
    _check_loaded_weights(local, model, report)
    if key_mapping:  # `save_pretrained` would otherwise restore the wrappers
        model._weight_conversions = [rule for rule in model._weight_conversions if any(rule.target_patterns)]
    model.generation_config.use_cache = True  # trainers turn it off for gradient checkpointing, and save that
    use_onednn(model)
    return model


def apply_adapter(model: Any, local: LocalModel) -> Any:
    """Return `model` with the checkpoint's LoRA adapter and extra weights, if it has any."""
    if not local.checkpoint.lora:
        return model
    peft_model = apply_lora(model, local.checkpoint.lora)
    if local.checkpoint.extra_weights:
        load_extra_weights(model, local.checkpoint.extra_weights)
    if not can_merge_adapter(model):
        return peft_model.get_base_model()
    # peft merges in place, and a sweep's other models share the storage of these weights.
    for layer in (module.base_layer for module in model.modules() if hasattr(module, "base_layer")):
        for weight in layer.parameters():
            weight.data = weight.data.clone()
    return peft_model.merge_and_unload()


def can_merge_adapter(model: Any) -> bool:
    """Merging is faster, but 16-bit or quantized weights would round away part of the LoRA update."""
    return model.dtype == torch.float32 and not getattr(model, "is_quantized", False)


def _check_quantization(local: LocalModel, device: str) -> None:
    """transformers only warns of a method that it does not know, and then loads the weights without their scales."""
    if not (method := local.checkpoint.quantization_method):
        return
    from transformers import AutoConfig
    from transformers.quantizers.auto import get_hf_quantizer

    config = load_pretrained(AutoConfig, local)
    try:
        if not get_hf_quantizer(config, None, {"": device}, True, {})[0]:
            raise ValueError("transformers does not support that method.")
    except (ImportError, RuntimeError, TypeError, ValueError) as error:
        hint = " To use an unquantized base model, name it in --model-arg base_model=." * bool(local.checkpoint.lora)
        raise InputError(
            f"{local.checkpoint.source} is quantized with {method}: {' '.join(str(error).split()).rstrip('.')}.{hint}"
        ) from error


def _build_key_mapping(local: LocalModel) -> dict[str, str] | None:
    """Return the renamings that remove wrappers such as `_orig_mod.`, if a local checkpoint has any."""
    paths = list_model_files(Path(local.checkpoint.source)) if local.checkpoint.revision is None else []
    has_wrappers = any(has_wrapper(name) for path in paths for name in read_weight_shapes(path))
    return dict.fromkeys(WRAPPER_PATTERNS, "") if has_wrappers else None


def _check_loaded_weights(local: LocalModel, model: Any, report: Mapping[str, Any]) -> None:
    """An unused head is harmless, but an unused weight of a linear layer is a LoRA matrix or a quantization scale."""
    layers = tuple(f"{name}." for name, module in model.named_modules() if isinstance(module, torch.nn.Linear))
    if keys := sorted(key for key in report["unexpected_keys"] if key.startswith(layers) and not key.endswith(".bias")):
        raise InputError(
            f"{local.name} has {len(keys)} weights that would be ignored, such as {keys[0]}. If they belong to a LoRA "
            "adapter, merge it. If they are quantization scales, config.json needs its quantization_config."
        )
    if keys := sorted(report["missing_keys"]):
        raise InputError(f"{local.name} lacks {len(keys)} weights, such as {keys[0]}; they would be left random.")
