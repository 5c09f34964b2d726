"""A LoRA layer's training pass with one output-sized tensor, where peft's makes four."""

from functools import partial
from typing import Any

import torch
from torch import Tensor


def fuse_lora(model: torch.nn.Module) -> None:
    """The weights stay peft's, so saving and merging are unchanged."""
    from peft.tuners.lora import Linear

    for layer in model.modules():
        if isinstance(layer, Linear):
            layer.forward = partial(_forward, layer)


def _forward(layer: Any, inputs: Tensor) -> Tensor:
    (adapter,) = layer.active_adapters
    rows = inputs.flatten(0, -2)
    outputs: Tensor = layer.base_layer(rows)
    down, up = (matrices[adapter].weight.to(outputs.dtype) for matrices in (layer.lora_A, layer.lora_B))
    low_rank = torch.nn.functional.linear(layer.lora_dropout[adapter](rows), down) * layer.scaling[adapter]
    return outputs.addmm_(low_rank, up.T).view(*inputs.shape[:-1], -1)
