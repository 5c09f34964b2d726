"""Pretrains the projectors to predict object labels, before the language model is trained.

An object's 3D token learns the embedding of its label's first token, and its 2D token that of the last. A scene then
reads like a list, "<OBJ007> toy car <OBJ007>", in which a pretrained model can already look things up. This takes
seconds, where learning the same through the language model would take most of a short run. A painted object's 3D token
also learns the name of its color.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from pgt_bench.scenes.built_in import generate_hard_twins, twin_rooms
from pgt_bench.scenes.built_in.hard_twins import PAINTS
from pgt_bench.types.scene import Rgb

from .features import FEATURE_NAMES
from .network import Robin3DNetwork
from .projectors import build_projector_inputs

_STEP_COUNT, _BATCH_SIZE, _LEARNING_RATE = 500, 128, 4e-3


def align_projectors(network: Robin3DNetwork, room_count: int) -> None:
    objects, features = _collect_distinct_objects(network, room_count)
    label_tokens = (network.tokenizer.tokenize_name(label) for label, _ in objects)
    with torch.no_grad():
        embeddings = network.embed_tokens(torch.tensor([[tokens[0], tokens[-1]] for tokens in label_tokens])).float()
        for name, paint in PAINTS.items():
            word = network.embed_tokens(torch.tensor(network.tokenizer.tokenize_name(name)[-1]))
            embeddings[[color == paint for _, color in objects], 0] += word
    inputs_3d, inputs_2d, _ = build_projector_inputs(
        {name: values.to(embeddings.device) for name, values in features.items()}
    )
    projectors = network.parts.projectors
    with torch.random.fork_rng():
        torch.manual_seed(network.settings.seed)
        _fit_mlp(projectors.object_proj, inputs_3d, embeddings[:, 0])
        _fit_mlp(projectors.object_img_proj, inputs_2d, embeddings[:, 1])


def _collect_distinct_objects(
    network: Robin3DNetwork, room_count: int
) -> tuple[list[tuple[str, Rgb]], dict[str, Tensor]]:
    """Return each mesh of the training rooms once, so that rare classes weigh as much as common ones."""
    rows, generate_twins = {}, generate_hard_twins if network.settings.alignment_colors else twin_rooms
    for scene in (
        twin for index in range(room_count) for twin in generate_twins("train", network.settings.seed, index)
    ):
        if any((scene_object.label, scene_object.color) not in rows for scene_object in scene.objects):
            objects = network.source.load_features(scene)
            for scene_object in scene.objects:
                index = objects.ids.index(scene_object.id)
                row = {name: objects.features[name][index] for name in FEATURE_NAMES}
                rows[scene_object.label, scene_object.color] = row
    features = {name: torch.stack([row[name] for row in rows.values()]) for name in FEATURE_NAMES}
    return list(rows), features


def _fit_mlp(mlp: nn.Sequential, inputs: Tensor, targets: Tensor) -> None:
    """Fit on standardized inputs and targets, then fold both scales into the weights, so that the formula is kept."""
    first, last = (layer for layer in mlp if isinstance(layer, nn.Linear))
    (inputs, input_mean, input_scale), (targets, target_mean, target_scale) = map(_standardize, (inputs, targets))
    first.reset_parameters()
    last.reset_parameters()
    optimizer = torch.optim.AdamW(mlp.parameters(), _LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LEARNING_RATE, total_steps=_STEP_COUNT, pct_start=0.1)
    for _ in range(_STEP_COUNT):
        indexes = torch.randint(len(inputs), (_BATCH_SIZE,))
        torch.autograd.backward(mse_loss(mlp(_perturb_inputs(inputs, indexes)), targets[indexes]))
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    with torch.no_grad():
        first.bias.sub_(first.weight.div_(input_scale) @ input_mean)
        last.weight.mul_(target_scale)
        last.bias.mul_(target_scale).add_(target_mean)


def _standardize(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    mean = rows.mean(dim=0)
    scale = (rows - mean).square().mean().sqrt().clamp(min=1e-6)
    return (rows - mean) / scale, mean, scale


def _perturb_inputs(inputs: Tensor, indexes: Tensor) -> Tensor:
    """Simulate unseen meshes: scale each input, and add a fraction of another input and Gaussian noise."""
    selected = inputs[indexes]
    signal_scale, distractor_scale, noise_scale = torch.rand(3, len(selected), 1, device=selected.device)
    blend = selected + 0.9 * distractor_scale * inputs[torch.randint(len(inputs), (len(selected),))]
    return torch.add((0.3 + 0.7 * signal_scale) * blend, noise_scale * torch.randn_like(selected))
