"""An auxiliary training loss: where a question names an object, the hidden state must give that object's ID.

A yes or no is correct half of the time whatever the model attends to, so it gives almost no gradient until the whole
lookup works. A choice among the IDs rewards each part of it: the class, then the color or the relation.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, rms_norm

from pgt_bench.types.scene import Scene

from ..hf.loss_masks import LabeledSequence
from .network import Robin3DNetwork, select_layer
from .packing import Branch
from .references import ReferenceResolver, find_answer_start

# For the ID of the named object and for that of the whole phrase's referent: a fraction of the layers, and a weight.
_PROBE_DEPTHS, _PROBE_WEIGHTS = (0.5, 0.75), (0.1, 1.0)
_INITIAL_NONE_LOGIT = 2.0


class ReferenceLoss(nn.Module):
    """Linear probes of the hidden states, whose last output is the logit of "no object". Scoring does not use them."""

    def __init__(self, network: Robin3DNetwork) -> None:
        super().__init__()
        self._network, self._resolver = network, ReferenceResolver(network.tokenizer, network.settings)
        width = network.language.config.get_text_config().hidden_size
        self.probes = nn.ModuleList(nn.Linear(width, width + 1, device=network.device) for _ in _PROBE_DEPTHS)
        for name, weight in self.named_parameters():
            nn.init.eye_(weight) if name.endswith("weight") else nn.init.zeros_(weight)

    def order_ids(self, sequence: LabeledSequence, scene: Scene) -> LabeledSequence:
        """Reorder each list of IDs in an answer as the question names the objects, so that none has to be sorted."""
        ids, first_id = list(sequence.ids), self._network.tokenizer.first_id
        references = self._resolver.resolve_question(sequence, scene)
        ranks = {first_id + named.id: entry.position for entry in reversed(references) for named in entry.named}
        separators = self._network.tokenizer.list_separators
        answer = (index for index, weight in enumerate(sequence.weights) if weight)
        for _, run in groupby(answer, lambda index: ids[index] >= first_id or ids[index] in separators):
            indexes = [index for index in run if ids[index] >= first_id]
            ordered = sorted((ids[index] for index in indexes), key=lambda token: ranks.get(token, len(ids)))
            for index, token in zip(indexes, ordered, strict=True):
                ids[index] = token
        return replace(sequence, ids=ids)

    def forward(self, layers: Sequence[Tensor], branches: Sequence[Branch]) -> Tensor:
        """Return the weighted sum over a row's references. `layers` are its hidden states, each (1, tokens, width)."""
        rows = self._network.parts.id_inputs().detach()
        directions = normalize(rows - rows.mean(dim=0), dim=-1)
        loss: Tensor = rows.new_zeros(())
        targets = self._collect_targets(branches, none_class=len(rows))
        for probe, depth, scale, weights in zip(self.probes, _PROBE_DEPTHS, _PROBE_WEIGHTS, targets, strict=True):
            if weights:
                indexes, classes = torch.tensor(list(weights), device=rows.device).T
                states = select_layer(layers, depth)[0, indexes].to(rows)
                outputs = probe(rms_norm(states, states.shape[-1:]))
                logits = torch.cat([outputs[:, :-1] @ directions.T, outputs[:, -1:] + _INITIAL_NONE_LOGIT], dim=1)
                losses = cross_entropy(logits, classes, reduction="none")
                loss = loss + scale * losses @ losses.new_tensor(list(weights.values()))
        return loss

    def _collect_targets(self, branches: Sequence[Branch], none_class: int) -> list[dict[tuple[int, int], float]]:
        """For each probe, the weight of each row index and class. A phrase that fits several objects has none."""
        targets: list[dict[tuple[int, int], float]] = [defaultdict(float) for _ in self.probes]
        for sequence, path, scene, weight in branches:
            references = self._resolver.resolve_question(sequence, scene)
            if self._network.settings.post_vision:  # the question cannot see the objects, but the last token can
                references = [last._replace(position=find_answer_start(sequence) - 1) for last in references[-1:]]
            for index, *selections in references:
                for weights, selection in zip(targets, selections, strict=True):
                    if selection is not None and len(selection) <= 1:
                        weights[path[index], selection[0].id if selection else none_class] += weight
        return targets
