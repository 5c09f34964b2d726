"""Builds a recipe's optimizer."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from pgt_bench.grouping import group_by
from pgt_bench.training.recipe import Recipe

_MOMENTUM = 0.9
_NEWTON_SCHULZ_COEFFICIENTS, _NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 5
_ADAMW_UPDATE_RMS = 0.2  # as a fraction of the learning rate, so that one rate suits both kinds of update


def build_optimizer(module: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    options = {"lr": recipe.learning_rate, "weight_decay": recipe.weight_decay, "fused": True}
    if recipe.optimizer == "muon":
        return Muon(weights, _list_hidden_matrices(module), **options)
    return torch.optim.AdamW(weights, **options)  # type: ignore[arg-type]


class Muon(torch.optim.AdamW):
    """Orthogonalized momentum for `matrices`, and AdamW for the other weights.

    `torch.optim.Muon` always computes in bfloat16, which is fifty times slower on a CPU that has to emulate it.
    """

    def __init__(self, weights: Iterable[Tensor], matrices: Iterable[Tensor], **options: Any) -> None:
        super().__init__(weights, **options)
        self._matrices = list(matrices)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        learning_rate, weight_decay = (self.param_groups[0][key] for key in ("lr", "weight_decay"))
        with_gradient = (matrix for matrix in self._matrices if matrix.grad is not None)
        for shape, matrices in group_by(with_gradient, lambda matrix: matrix.shape).items():
            updates = _orthogonalize(torch.stack([self._advance_momentum(matrix) for matrix in matrices]))
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - learning_rate * weight_decay)
                matrix.sub_(update, alpha=learning_rate * _ADAMW_UPDATE_RMS * max(shape) ** 0.5)
                matrix.grad = None  # so that AdamW skips it
        super().step()

    def _advance_momentum(self, matrix: Any) -> Tensor:
        """Return the Nesterov direction. AdamW's `load_state_dict` requires a `step` in every weight's state."""
        if not (state := self.state[matrix]):
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))
        direction: Tensor = matrix.grad + _MOMENTUM * state["momentum"].mul_(_MOMENTUM).add_(matrix.grad)
        return direction


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Move every singular value of each of (count, rows, columns) close to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize(matrices.mT).mT
    matrices = nn.functional.normalize(matrices, dim=(1, 2))
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear)
    return matrices


def _list_hidden_matrices(module: nn.Module) -> list[Tensor]:
    """Return the trained weights of the linear layers, except those that have an output for each token."""
    vocabulary_sizes = {layer.num_embeddings for layer in module.modules() if isinstance(layer, nn.Embedding)}
    return [
        layer.weight
        for layer in module.modules()
        if type(layer) is nn.Linear and layer.weight.requires_grad and layer.out_features not in vocabulary_sizes
    ]
