"""What Robin3D adds to a language model: the projectors, and a row of input and of output for each ID token."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

_GELU_RMS = 0.65  # root mean square of GELU on a standard normal


class Projectors(nn.Module):
    """The Relation-Augmented Projector and the 2D projector, with the paper's formulas and parameter names."""

    def __init__(
        self, widths: Mapping[str, int], words: Tensor, position_path: bool, position_scale: float = 1.5
    ) -> None:
        """`words` is a sample of the language model's embeddings, which the first outputs resemble in mean and size."""
        super().__init__()
        mean, std = words.mean(dim=0), float(words.std(dim=0).mean())
        self.object_proj = _build_mlp(widths["segment"] + widths["semantic"], mean, std)
        self.object_img_proj = _build_mlp(widths["image"], mean, std)
        position_std = position_scale * std  # with too little, attention does not propagate positions
        self.object_pos_proj = _build_linear_mlp(widths["position"], len(mean), position_std) if position_path else None

    def forward(self, features: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Return each object's 3D token and 2D token."""
        inputs_3d, inputs_2d, position = build_projector_inputs(features)
        position_term = 0 if self.object_pos_proj is None else self.object_pos_proj(position)
        return self.object_proj(inputs_3d) + position_term, self.object_img_proj(inputs_2d)


def build_projector_inputs(features: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    unit = {name: normalize(values, dim=-1) for name, values in features.items()}
    return torch.cat([unit["segment"], unit["semantic"]], dim=-1), unit["image"], unit["position"]


def _build_mlp(input_width: int, mean: Tensor, std: float) -> nn.Sequential:
    first, last = nn.Linear(input_width, len(mean)), nn.Linear(len(mean), len(mean))
    nn.init.normal_(first.weight)  # the inputs have unit length
    nn.init.normal_(last.weight, std=std / _GELU_RMS / len(mean) ** 0.5)
    last.bias = nn.Parameter(mean.clone())
    return nn.Sequential(first, nn.GELU(), last)


def _build_linear_mlp(input_width: int, width: int, std: float) -> nn.Sequential:
    """It starts as a linear map, since GELU(x) - GELU(-x) = x. Positions then take up few of a token's directions."""
    mlp = _build_mlp(input_width, torch.zeros(width), std * _GELU_RMS * 2**0.5)
    first, last, half = mlp.get_parameter("0.weight").data, mlp.get_parameter("2.weight").data, width // 2
    first[-half:], last[:, -half:] = -first[:half], -last[:, :half]
    nn.init.zeros_(mlp.get_parameter("0.bias"))
    return mlp


class IdEmbeddings(nn.Module):
    """A row for each ID, and an offset that all of them share, so that one example teaches what an ID is to all."""

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        self.rows = nn.Parameter(rows.float().clone())
        self.offset = nn.Parameter(torch.zeros_like(self.rows[0]))

    def forward(self) -> Tensor:
        return self.rows + self.offset


class EmbeddingWithIds(nn.Module):
    """ID tokens are numbered from `first`, the tokenizer's own size, which may be less than the model's."""

    def __init__(self, words: nn.Module, ids: IdEmbeddings, first: int) -> None:
        super().__init__()
        self.words, self.ids, self.first = words, ids, first

    def forward(self, tokens: Tensor) -> Tensor:
        words = self.words(tokens.clamp(max=self.first - 1))
        ids = self.ids()[(tokens - self.first).clamp(min=0)].to(words)
        return torch.where((tokens >= self.first)[..., None], ids, words)


class HeadWithIds(nn.Module):
    def __init__(self, words: nn.Module, ids: IdEmbeddings, first: int) -> None:
        super().__init__()
        self.words, self.ids, self.first = words, ids, first

    def forward(self, hidden: Tensor) -> Tensor:
        return torch.cat([self.words(hidden)[..., : self.first], linear(hidden, self.ids().to(hidden))], dim=-1)


def build_object_tokens(id_tokens: Sequence[int], first_vector: int, bonding: bool) -> list[int]:
    """For each object: its ID, its 3D token, its 2D token and, with bonding, its ID again.

    A projected vector is not in the vocabulary, so the n-th of a batch is written as ~n, a negative number.
    """
    tokens = []
    for index, id_token in enumerate(id_tokens):
        vector = first_vector + 2 * index
        tokens += [id_token, ~vector, ~(vector + 1), *[id_token] * bonding]
    return tokens
