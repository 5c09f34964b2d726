import pytest
import torch
from torch import nn

from pgt_bench.training.optimizers import build_optimizer
from pgt_bench.training.recipe import Recipe

pytestmark = pytest.mark.model


def compute_updates(optimizer):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(10, 8), nn.Linear(8, 16), nn.Linear(16, 10))
    before = {name: weight.detach().clone() for name, weight in model.named_parameters()}
    for weight in model.parameters():
        weight.grad = torch.randn_like(weight) * torch.logspace(-1, 0, weight.shape[-1])
    build_optimizer(model, Recipe(tasks={"pgt": 1}, optimizer=optimizer, learning_rate=0.1)).step()
    return {name: weight.detach() - before[name] for name, weight in model.named_parameters()}


def test_muon_orthogonalizes_hidden_matrices_and_leaves_other_weights_to_adamw():
    muon, adamw = compute_updates("muon"), compute_updates("adamw")
    assert [name for name in muon if not torch.equal(muon[name], adamw[name])] == ["1.weight"]
    assert torch.linalg.svdvals(muon["1.weight"]) == pytest.approx([0.1 * 0.2 * 16**0.5] * 8, rel=0.35)
