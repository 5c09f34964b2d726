"""An auxiliary training loss: the hidden states must encode the objects' positions.

A question about a relation teaches one bit, and only to a model that can already look two objects up and compare them.
A short run never gets that far. So each step on the way has a target of its own, at a later layer than the step before,
and costs no token:

1. In the list of objects, an object's last token gives its position. That is the token which a lookup attends to.
2. Where the text names an object, that name's last token gives the position.
3. It then gives the positions of the objects that were named before,
4. and last its distance and relations to those, and the ID of the nearest object.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize

from pgt_bench.scenes.relations import PHRASES, compute_box_distance, evaluate_relation
from pgt_bench.types.scene import Scene, SceneObject

from .network import Robin3DNetwork, select_layer
from .packing import Branch

_DEPTHS = (0.3, 0.7, 0.8, 0.9)  # of the four steps, as fractions of the layers. SmolLM2 looks words up at about 0.65
_LISTED_WEIGHT = 2  # of the whole list, beside 1 for a name
_PREVIOUS_NAME_COUNT = 2  # names that a name is compared with
_MAX_DISTANCE = 3.0  # meters; a longer distance counts as this
_POSITION_WEIGHT, _NEAREST_WEIGHT, _RELATION_WEIGHT = 10, 0.5, 0.5  # beside 1 for a distance's squared error in meters


@dataclass
class Mention:
    scene: Scene
    scene_object: SceneObject
    previous: tuple[SceneObject, ...] = ()  # other objects that the text has named, the latest first
    weight: float = 0  # of its loss: the sum over the sequences that share it, so that packing changes nothing


@dataclass
class Mentions:
    """The mentions in one row of tokens, by index."""

    listed: dict[int, Mention] = field(default_factory=dict)
    named: dict[int, Mention] = field(default_factory=dict)

    def add_sequence(
        self, network: Robin3DNetwork, scene: Scene, tokens: Sequence[int], indexes: Sequence[int], weight: float
    ) -> None:
        """Add one sequence's mentions. A label counts once, after the object list, and only if it is unique."""
        ends = [index + network.settings.bonding for index, token in enumerate(tokens) if token < 0][1::2]
        scene_objects = sorted(scene.objects, key=attrgetter("id"))
        for end, scene_object in zip(ends, scene_objects, strict=True):
            mention = self.listed.setdefault(indexes[end], Mention(scene, scene_object))
            mention.weight += weight * _LISTED_WEIGHT / len(scene_objects)
        counts = Counter(scene_object.label for scene_object in scene_objects)
        by_name = {network.tokenizer.tokenize_name(scene_object.label): scene_object for scene_object in scene_objects}
        lengths = sorted(set(map(len, by_name)), reverse=True)  # "coffee table" before "table"
        start = ends[-1] if ends else len(indexes)
        previous: tuple[SceneObject, ...] = ()
        while start < len(indexes):
            spans = (tuple(tokens[start : min(start + length, len(indexes))]) for length in lengths)
            name = next((span for span in spans if span in by_name), ())
            start += len(name) or 1
            if name and counts[by_name[name].label] == 1 and by_name[name] not in previous:
                mention = Mention(scene, by_name[name], previous[:_PREVIOUS_NAME_COUNT])
                self.named.setdefault(indexes[start - 1], mention).weight += weight
                previous = (by_name[name], *previous)


class PositionLoss(nn.Module):
    """Linear probes of the hidden states. Scoring does not use them."""

    def __init__(self, network: Robin3DNetwork) -> None:
        super().__init__()
        self._network = network
        width, position = network.language.config.get_text_config().hidden_size, network.source.widths["position"]
        create_probe = partial(nn.Linear, width, device=network.device)
        self.position, self.nearest = create_probe(position), create_probe(width)
        self.earlier_positions = nn.ModuleList(create_probe(position) for _ in range(_PREVIOUS_NAME_COUNT))
        self.comparisons = nn.ModuleList(create_probe(1 + len(PHRASES)) for _ in range(_PREVIOUS_NAME_COUNT))
        for weight in self.parameters():  # not zero, so that the model has a direction to write in from the start
            nn.init.normal_(weight, std=0.1 if weight.dim() == 2 else 0)

    def forward(self, layers: Sequence[Tensor], branches: Sequence[Branch]) -> Tensor:
        """Return the weighted sum over a row's mentions. `layers` are its hidden states, each (1, tokens, width)."""
        mentions = Mentions()
        for sequence, path, scene, weight in branches:
            mentions.add_sequence(self._network, scene, sequence.ids, path, weight)

        def get_states(step: int, indexes: Iterable[int]) -> Tensor:
            layer = select_layer(layers, _DEPTHS[step])
            return 2 * normalize(layer[0, list(indexes)].to(self.position.weight), dim=-1)

        def sum_weighted(losses: Tensor, selected: Iterable[Mention]) -> Tensor:
            return losses @ losses.new_tensor([mention.weight for mention in selected])

        listed, named = list(mentions.listed.values()), list(mentions.named.values())
        predicted = self.position(torch.cat([get_states(0, mentions.listed), get_states(1, mentions.named)]))
        targets = [(mention.scene, mention.scene_object) for mention in listed + named]
        loss = sum_weighted(self._compute_position_losses(predicted, targets), listed + named)
        if named:
            predicted = self.nearest(get_states(3, mentions.named))
            loss = loss + sum_weighted(self._compute_nearest_losses(predicted, named), named)
        for offset in range(_PREVIOUS_NAME_COUNT):
            if paired := {index: mention for index, mention in mentions.named.items() if mention.previous[offset:]}:
                targets = [(mention.scene, mention.previous[offset]) for mention in paired.values()]
                pairs = [(mention.previous[offset], mention.scene_object) for mention in paired.values()]
                losses = self._compute_position_losses(self.earlier_positions[offset](get_states(2, paired)), targets)
                losses = losses + _compute_comparison_losses(self.comparisons[offset](get_states(3, paired)), pairs)
                loss = loss + sum_weighted(losses, paired.values())
        return loss

    def _compute_position_losses(self, predictions: Tensor, targets: Sequence[tuple[Scene, SceneObject]]) -> Tensor:
        entries = [(self._network.load_features(scene), scene_object.id) for scene, scene_object in targets]
        positions = torch.stack(
            [objects.features["position"][objects.ids.index(object_id)] for objects, object_id in entries]
        )
        return _POSITION_WEIGHT * (predictions / 4 - normalize(positions, dim=-1).to(predictions)).square().sum(dim=-1)

    def _compute_nearest_losses(self, predictions: Tensor, selected: Sequence[Mention]) -> Tensor:
        rows = self._network.parts.id_inputs().detach()
        logits = 4 * predictions @ normalize(rows - rows.mean(dim=0), dim=-1).T
        is_missing = torch.ones_like(logits, dtype=torch.bool)
        for index, mention in enumerate(selected):
            is_missing[index, [scene_object.id for scene_object in mention.scene.objects]] = False
        targets = torch.tensor([_find_nearest(mention).id for mention in selected], device=logits.device)
        return _NEAREST_WEIGHT * cross_entropy(logits.masked_fill(is_missing, -torch.inf), targets, reduction="none")


def _find_nearest(mention: Mention) -> SceneObject:
    others = (scene_object for scene_object in mention.scene.objects if scene_object is not mention.scene_object)
    return min(others, key=partial(compute_box_distance, mention.scene_object), default=mention.scene_object)


def _compute_comparison_losses(predictions: Tensor, pairs: Sequence[tuple[SceneObject, SceneObject]]) -> Tensor:
    """`predictions` is (pairs, the distance and then each relation). An undecided relation has no loss."""
    # Subtracting 1 centers the targets on a typical distance.
    distances = predictions.new_tensor([min(compute_box_distance(*pair), _MAX_DISTANCE) - 1 for pair in pairs])
    truth_values = [[evaluate_relation(relation, *pair) for relation in PHRASES] for pair in pairs]
    targets = predictions.new_tensor([[value is True for value in row] for row in truth_values])
    is_decided = predictions.new_tensor([[value is not None for value in row] for row in truth_values])
    relations = binary_cross_entropy_with_logits(3 * predictions[:, 1:], targets, is_decided, reduction="none")
    return (predictions[:, 0] - distances).square() + _RELATION_WEIGHT * relations.sum(dim=-1)
