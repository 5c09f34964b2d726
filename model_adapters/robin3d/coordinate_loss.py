"""An auxiliary training loss for "which is nearer to A, B or C": the hidden states must give floor coordinates.

The nearer option has the larger a·b - |b|²/2, which is one attention logit. So the name of each option must hold b and
|b|²/2, and a layer later the prompt's last token must hold a. The answer alone then teaches the comparison.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm

from pgt_bench.types.scene import SceneObject

from .network import Robin3DNetwork, select_layer
from .packing import Branch
from .references import Reference, ReferenceResolver, find_answer_start

_NAME_DEPTH, _ANCHOR_DEPTH = 0.5, 0.75  # fractions of the layers
_ORIGIN = 2.7  # meters along X and Y: the middle of a typical built-in room, which keeps the targets small
_SQUARE_SCALE = 0.4  # of |b|²/2, so that its error is about that of a coordinate
_CONJUNCTIONS = ("or", "and")

type _Target = tuple[int, SceneObject, float]  # a row index, the object whose coordinates it gives, and a weight


class CoordinateLoss(nn.Module):
    """Linear probes of the hidden states. Scoring does not use them."""

    def __init__(self, network: Robin3DNetwork) -> None:
        super().__init__()
        self._resolver = ReferenceResolver(network.tokenizer, network.settings)
        self._conjunctions = {network.tokenizer.tokenize_name(word)[-1] for word in _CONJUNCTIONS}
        width = network.language.config.get_text_config().hidden_size
        self.named, self.anchor = (nn.Linear(width, size, device=network.device) for size in (3, 2))

    def forward(self, layers: Sequence[Tensor], branches: Sequence[Branch]) -> Tensor:
        """Return the weighted sum of squared errors. `layers` are a row's hidden states, each (1, tokens, width)."""
        names: list[_Target] = []
        anchors: list[_Target] = []
        for branch in branches:
            references = self._resolver.resolve_question(branch.sequence, branch.scene)
            unique = [reference for reference in references if len(reference.named) == 1]
            names += [(branch.path[position], named[0], branch.weight) for position, named, _ in unique]
            if len(references) == len(unique) == 3:
                anchors += self._find_anchor(branch, unique)
        loss = _compute_error(self.named, select_layer(layers, _NAME_DEPTH), names)
        return loss + _compute_error(self.anchor, select_layer(layers, _ANCHOR_DEPTH), anchors)

    def _find_anchor(self, branch: Branch, names: Sequence[Reference]) -> Iterator[_Target]:
        """If the answer names an object, the question's three names are the anchor and two adjacent options."""
        ids, start = branch.sequence.ids, find_answer_start(branch.sequence)
        if next(self._resolver.resolve_references(branch.scene, ids[start : start + 4]), None):
            first, second, third = names
            anchor = third if self._conjunctions.isdisjoint(ids[second.position : third.position]) else first
            yield branch.path[start - 1], anchor.named[0], branch.weight


def _compute_error(probe: nn.Linear, layer: Tensor, targets: Sequence[_Target]) -> Tensor:
    """The probe's outputs are x, y and, if it has a third, the scaled |(x, y)|²/2."""
    if not targets:
        return probe.weight.new_zeros(())
    indexes, scene_objects, weights = zip(*targets, strict=True)
    states = layer[0, list(indexes)].to(probe.weight)
    coordinates = states.new_tensor([scene_object.center[:2] for scene_object in scene_objects]) - _ORIGIN
    expected = torch.cat([coordinates, _SQUARE_SCALE * (coordinates.square().sum(dim=1, keepdim=True) / 2 - 2)], dim=1)
    errors: Tensor = probe(rms_norm(states, states.shape[-1:])) - expected[:, : probe.out_features]
    return errors.square().sum(dim=1) @ states.new_tensor(weights)
