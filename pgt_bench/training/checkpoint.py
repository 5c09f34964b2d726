"""A training checkpoint: the trainable weights, the optimizer state and the losses, in one safetensors file."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from pgt_bench.atomic_write import replace_atomically
from pgt_bench.errors import InputError
from pgt_bench.file_modes import reset_file_modes


def save_checkpoint(
    path: Path, weights: Mapping[str, torch.Tensor], optimizer: torch.optim.Optimizer, losses: Sequence[float]
) -> None:
    tensors = {f"weight/{name}": weight.detach() for name, weight in weights.items()}
    for index, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": value for name, value in moments.items()}
    with replace_atomically(path) as temporary_path:
        save_file({**tensors, "losses": torch.tensor(losses, dtype=torch.float64)}, temporary_path)
        reset_file_modes(temporary_path)


def load_checkpoint(path: Path, weights: Mapping[str, torch.Tensor], optimizer: torch.optim.Optimizer) -> list[float]:
    """Restore the weights and the optimizer state, and return the loss of each completed step."""
    try:
        tensors = load_file(path)
        with torch.no_grad():
            for name, weight in weights.items():
                weight.copy_(tensors[f"weight/{name}"])
    except (OSError, SafetensorError, KeyError) as error:
        raise InputError(f"Cannot resume from {path}: {error}. Delete it to train from the start.") from error
    moments: dict[int, dict[str, torch.Tensor]] = {}
    for key, value in tensors.items():
        if key.startswith("optimiser/"):
            _, index, name = key.split("/")
            moments.setdefault(int(index), {})[name] = value
    optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
    return list(tensors["losses"].tolist())
