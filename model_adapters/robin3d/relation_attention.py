"""Attention between a scene's objects by their relative position. It stands in for Mask3D's scene-level features.

The paper's projector sees one object at a time, so "near the bench" takes two lookups and a comparison of coordinates.
If each object's token also names its neighbors, it takes one lookup.
"""

import torch
from torch import Tensor, nn

# Each head's initial logit: a weight for each of `compute_pair_features`, in 1/meters, and then a bias.
_INITIAL_HEADS = (
    (-2.5, 0, 0, 0, 0, 2),  # adjacent objects
    (-1.3, 0, 0, 0, 0, 1),  # those in the same part of the room
    (0, -10, -10, 0, 0, 3),  # what the object rests on
    (0, -10, 0, -10, -10, -3),  # what is over it
)
_INITIAL_GAINS = (0.5, 0.1, 0.3, 0.3)  # of each head's output, relative to a name


class RelationAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        heads = torch.tensor(_INITIAL_HEADS)
        self.gate_weight, self.gate_bias = nn.Parameter(heads[:, :-1].clone()), nn.Parameter(heads[:, -1].clone())
        # The first head copies names unchanged, so that a name in the question matches them before any training.
        bases = [torch.eye(width), *(nn.init.orthogonal_(torch.empty(width, width)) for _ in heads[1:])]
        self.output = nn.Linear(len(heads) * width, width, bias=False)
        self.output.weight.data = torch.cat([gain * base for gain, base in zip(_INITIAL_GAINS, bases, strict=True)], 1)

    def forward(self, names: Tensor, boxes: Tensor) -> Tensor:
        """`names` is (objects, width) and `boxes` is (objects, 6), for one scene. Return (objects, width)."""
        gates = nn.functional.linear(compute_pair_features(boxes), self.gate_weight, self.gate_bias).sigmoid()
        gates = gates * (1 - torch.eye(len(boxes), device=boxes.device))[..., None]
        # Unlike a softmax, this lets an object have no neighbor.
        gates = gates * (1 + gates.square().sum(dim=1, keepdim=True)).rsqrt()
        context: Tensor = self.output(torch.einsum("ijh,jw->ihw", gates, names).flatten(1))
        return context


def compute_pair_features(boxes: Tensor) -> Tensor:
    """Return (objects, other objects, 5) in meters, from rows of a center and a size."""
    centers, sizes = boxes.chunk(2, dim=1)
    offsets, mean_sizes = centers[:, None] - centers, (sizes[:, None] + sizes) / 2
    gaps = offsets.abs() - mean_sizes  # along each axis; an overlap is negative
    features = (
        gaps.clamp(min=0).norm(dim=-1),
        gaps[..., :2].clamp(min=0).norm(dim=-1),  # on the floor plan
        (offsets - mean_sizes)[..., 2].abs(),  # from the object's base to the other's top
        offsets[..., 2],
        gaps[..., :2].amax(dim=-1).clamp(-1, 1),
    )
    return torch.stack(features, dim=-1)
