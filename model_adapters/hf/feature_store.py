"""Encoded images on disk, shared by every checkpoint that has the same vision tower, connector and processor."""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch
import transformers
import xxhash
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from pgt_bench.errors import InputError
from pgt_bench.file_modes import reset_file_modes
from pgt_bench.hashing import compute_digest
from pgt_bench.shared_cache import DiskCache

from ..common.chat import ChatFormat
from .trainable_modules import build_role_lookup

_MAX_BYTES = 20 * 2**30  # about 140,000 images for SmolVLM, 4,000 of the largest for Qwen2.5-VL-3B


class FeatureStore:
    """One safetensors file per image. An image that cannot be stored or read is encoded again."""

    def __init__(self, directory: Path, encoder_digest: str, device: torch.device) -> None:
        """`encoder_digest` covers everything except the image that determines the features."""
        self._directory, self._device = directory.expanduser() / encoder_digest, device
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot use {directory} as a feature cache: {error.strerror}.") from error
        used_bytes = sum(path.stat().st_size for path in self._directory.glob("*.safetensors"))
        disk_budget = shutil.disk_usage(self._directory).free // 2  # leaves space for checkpoints
        self._free_bytes = min(_MAX_BYTES - used_bytes, disk_budget)

    def get(self, key: str) -> dict[str, Tensor] | None:
        with suppress(OSError, SafetensorError):
            return load_file(self._directory / f"{key}.safetensors", str(self._device))
        return None

    def put(self, key: str, tensors: Mapping[str, Tensor]) -> None:
        self._free_bytes -= sum(tensor.nbytes for tensor in tensors.values())
        if self._free_bytes < 0:
            return
        temporary_path = self._directory / f".{uuid4().hex}.draft"  # several processes may share the directory
        with suppress(OSError, SafetensorError):
            save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, temporary_path)
            reset_file_modes(temporary_path)
            temporary_path.replace(self._directory / f"{key}.safetensors")
        temporary_path.unlink(missing_ok=True)


def compute_weights_digest(tensors: Iterable[Tensor]) -> str:
    hasher = xxhash.xxh3_128()
    for tensor in tensors:
        hasher.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return hasher.hexdigest()


def compute_encoder_digest(model: Any, chat: ChatFormat) -> str:
    """Hash everything that maps an image's pixels to its tokens and features."""
    get_part = build_role_lookup(model)
    weights = compute_weights_digest(
        weight for name, weight in model.named_parameters() if get_part(name) != "language"
    )
    config = {key: value for key, value in model.config.to_dict().items() if key.startswith(("vision", "image"))}
    scales = [
        layer.scaling
        for name, layer in model.named_modules()
        if hasattr(layer, "lora_A") and get_part(name) != "language"
    ]
    runtime = transformers.__version__, model.device.type
    settings = repr(_sort_nested([config, _get_processor_settings(chat)]))
    return compute_digest(weights, scales, settings, chat.tokenizer.get_added_vocab(), runtime)


def compute_processor_digest(chat: ChatFormat) -> str:
    """Hash everything that maps an image's pixels to the processor's output."""
    return compute_digest(repr(_sort_nested(_get_processor_settings(chat))), chat.tokenizer.get_added_vocab())


def share_batch_features(model: Any, chat: ChatFormat, features: DiskCache) -> None:
    """Make `generate` look up the vision encoder's output by its inputs. `model` must not be a user's object."""
    features.select_namespace(compute_encoder_digest(model, chat))
    encode_images = model.base_model.get_image_features

    @wraps(encode_images)  # `generate` reads the signature
    def get_image_features(*arguments: Any, **keywords: Any) -> Any:
        tensors = [value for value in (*arguments, *keywords.values()) if isinstance(value, Tensor)]
        key = compute_weights_digest(tensors), *(tensor.shape for tensor in tensors)
        if cached := features.get(key):
            output_type, pooled = cached
            return output_type(pooler_output=pooled)
        output = encode_images(*arguments, **keywords)
        pooled = output.pooler_output  # the parts of a tuple are views, each of which would pickle the whole batch
        features.put(key, (type(output), pooled if isinstance(pooled, Tensor) else tuple(map(torch.clone, pooled))))
        return output

    model.base_model.get_image_features = get_image_features


def _get_processor_settings(chat: ChatFormat) -> dict[str, Any]:
    settings: dict[str, Any] = chat.processor.to_dict()
    return settings | {"image_processor": chat.processor.image_processor.to_dict() | chat.settings}


def _sort_nested(value: Any) -> Any:
    if isinstance(value, Mapping):
        return sorted((str(key), _sort_nested(entry)) for key, entry in value.items())
    return [_sort_nested(entry) for entry in value] if isinstance(value, list | tuple) else value
