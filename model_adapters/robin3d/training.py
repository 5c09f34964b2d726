"""A Robin3D model that can be trained. Its `connector` is the projectors and the ID rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import parametrize
from transformers import AutoTokenizer

from pgt_bench.errors import InputError, RunStoppedError
from pgt_bench.file_modes import reset_file_modes
from pgt_bench.types.training import FineTuningConfig, LoadedExample

from ..common.chat import load_pretrained
from ..common.lora import apply_lora
from ..hf.devices import can_train_in_bfloat16, select_device
from ..hf.fused_lora import fuse_lora
from ..hf.loss_masks import LabeledSequence
from ..hf.trainable_modules import enable_gradient_checkpointing, prepare_for_training
from .alignment import align_projectors
from .coordinate_loss import CoordinateLoss
from .file_names import CONFIG_FILE, LANGUAGE_DIRECTORY, WEIGHTS_FILE
from .network import Robin3DNetwork, load_language_model
from .packing import Branch, PackedRow, pack_sequences
from .position_loss import PositionLoss
from .reference_loss import ReferenceLoss
from .settings import CheckpointConfig, resolve_model

_ROW_LENGTH = 192  # tokens; a longer row spends more on attention than it saves on reading the weights
# By the prefix of their probes in the saved weights. The setting PREFIX_weight enables one.
_AUXILIARY_LOSSES = {"placing": PositionLoss, "reference": ReferenceLoss, "coordinate": CoordinateLoss}


class _LearningRateScale(nn.Module):
    """Scales a weight's learning rate: Adam's step size ignores the gradient's scale, so the weight is rescaled."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale

    def forward(self, stored: Tensor) -> Tensor:
        return stored * self.scale

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight / self.scale


class Robin3DTrainable:
    def __init__(self, name: str, arguments: Mapping[str, Any], tuning: FineTuningConfig) -> None:
        self._resolved = resolve_model(name, arguments)
        local, settings = self._resolved.language, self._resolved.settings
        if tuning.vision != "frozen" or tuning.connector == "lora":
            raise InputError(
                "Robin3D's encoders do not learn, and its projectors take no LoRA. In the recipe's `tuning`, set "
                "`vision: frozen` and `connector: full`."
            )
        if tuning.connector == "frozen" and not (self._resolved.weights or settings.alignment_rooms):
            raise InputError("This recipe would leave Robin3D's projectors untrained. Use --recipe robin3d.")
        self._trains_all_weights = tuning.language == "full"
        device = select_device(local.options.device)
        mixes_precision = can_train_in_bfloat16(device) and local.options.dtype != "float32"
        self._uses_autocast = mixes_precision and self._trains_all_weights  # updated weights need more than 16 bits
        dtype = "bfloat16" if mixes_precision and not self._trains_all_weights else "float32"
        # A later stage continues to train the previous stage's adapter.
        adapter = None if self._trains_all_weights else local.checkpoint.lora
        if adapter and local.checkpoint.extra_weights:
            raise InputError(
                f"Robin3D saves only the adapter, so {local.checkpoint.extra_weights[0]} would be lost. "
                "Merge the language model first, or set `language: full`."
            )
        base = replace(local, checkpoint=replace(local.checkpoint, lora=None)) if adapter else local
        language, chat = load_language_model(replace(self._resolved, language=base), device, dtype)
        self._language = language
        if tuning.gradient_checkpointing:
            self.enable_gradient_checkpointing()
        self._tuned = (
            _resume_lora(language, adapter, is_trainable=tuning.language == "lora")
            if adapter
            else prepare_for_training(language, tuning, local.checkpoint.revision)
        )
        self._network = network = Robin3DNetwork(self._resolved, language, chat)
        if settings.alignment_rooms and not self._resolved.weights:
            align_projectors(network, settings.alignment_rooms)
        for layer, weight in network.parts.list_sensitive_weights():
            parametrize.register_parametrization(layer, weight, _LearningRateScale(settings.projector_pace))
        network.parts.requires_grad_(tuning.connector == "full")
        self._auxiliary_losses = nn.ModuleDict(
            {name: build(network) for name, build in _AUXILIARY_LOSSES.items() if getattr(settings, f"{name}_weight")}
        )
        if self._resolved.weights:  # the previous stage may have had other losses
            self._auxiliary_losses.load_state_dict(load_file(self._resolved.weights), strict=False)
        self.module = nn.ModuleDict({"parts": network.parts, "language": self._tuned, **self._auxiliary_losses})

    def enable_gradient_checkpointing(self) -> bool:
        return enable_gradient_checkpointing(self._language)

    def compute_loss(self, examples: Sequence[LoadedExample]) -> Tensor:
        network = self._network
        objects, vectors = network.encode_scenes(example.scene for example in examples)
        sequences, owners = [], []  # each conversation's tokens, and its example
        for example in examples:
            weight = 1 / max(1, sum(map(len, example.conversations)))
            for conversation in example.conversations:
                sequence = network.tokenizer.label_conversation(conversation, objects[example.scene], weight)
                if example.scene and network.settings.reference_weight:
                    sequence = cast("ReferenceLoss", self.module["reference"]).order_ids(sequence, example.scene)
                sequences.append(sequence)
                owners.append(example)
        length = max(len(sequence.ids) for sequence in sequences)
        if length > getattr(network.language.config.get_text_config(), "max_position_embeddings", length):
            raise InputError(f"An example has {length:,} tokens with its objects: more than the language model takes.")
        # Nothing is predicted from a sequence's last token.
        row_length = _ROW_LENGTH if network.supports_tree_attention else 0
        rows = pack_sequences([sequence.ids[:-1] for sequence in sequences], row_length)
        losses = (self._compute_row_loss(row, sequences, owners, vectors) for row in rows)
        return sum(losses, torch.zeros((), device=network.device))

    def _compute_row_loss(
        self, row: PackedRow, sequences: Sequence[LabeledSequence], owners: Sequence[LoadedExample], vectors: Tensor
    ) -> Tensor:
        network, branches = self._network, []
        targets: list[tuple[int, int, float]] = []  # an index, the next token, and the weight of its loss
        for index, path in row.paths.items():
            sequence, example = sequences[index], owners[index]
            targets += [entry for entry in zip(path, sequence.ids[1:], sequence.weights[1:], strict=True) if entry[2]]
            if self._auxiliary_losses and example.scene and example.scene.objects:
                branches.append(Branch(sequence, path, example.scene, 1 / len(example.conversations)))
        if not targets:
            return torch.zeros((), device=network.device)
        indexes, tokens, weights = zip(*targets, strict=True)
        with torch.autocast(network.device.type, torch.bfloat16, enabled=self._uses_autocast):
            logits, layers = network.forward_row(row, vectors, indexes, with_hidden=bool(branches))
        losses = cross_entropy(logits.float(), torch.tensor(tokens, device=logits.device), reduction="none")
        loss = (losses * losses.new_tensor(weights)).sum().to(network.device)
        for name, auxiliary_loss in self._auxiliary_losses.items() if branches else ():
            loss = loss + getattr(network.settings, f"{name}_weight") * auxiliary_loss(layers, branches)
        return loss

    def save(self, directory: Path) -> None:
        network, checkpoint = self._network, self._resolved.language.checkpoint
        network.restore_vocabulary()
        for layer, weight in network.parts.list_sensitive_weights():
            parametrize.remove_parametrizations(layer, weight)
        has_lora = self._tuned is not network.language
        saves_language_model = has_lora or self._trains_all_weights
        features = self._resolved.feature_directory
        config = CheckpointConfig(
            language_model=None if saves_language_model else checkpoint.source,
            revision=None if saves_language_model else checkpoint.revision,
            settings=network.settings.model_copy(update={"features": str(features)} if features else {}),
        )
        try:
            directory.mkdir(parents=True, exist_ok=True)
            if self._trains_all_weights:
                self._tuned.save_pretrained(directory / LANGUAGE_DIRECTORY)
                load_pretrained(AutoTokenizer, self._resolved.language).save_pretrained(directory / LANGUAGE_DIRECTORY)
            elif has_lora:
                self._tuned.save_pretrained(directory / LANGUAGE_DIRECTORY, save_embedding_layers=False)
            save_file(network.parts.state_dict() | self._auxiliary_losses.state_dict(), directory / WEIGHTS_FILE)
            reset_file_modes(directory / WEIGHTS_FILE, *directory.glob(f"{LANGUAGE_DIRECTORY}/*.safetensors"))
            (directory / CONFIG_FILE).write_text(config.model_dump_json(indent=1) + "\n", encoding="utf-8")
        except (OSError, SafetensorError) as error:
            raise RunStoppedError(f"Cannot save the model in {directory}: {error}") from error


def _resume_lora(language: Any, adapter: Path, is_trainable: bool) -> Any:
    peft_model = apply_lora(language, adapter)
    for name, weight in peft_model.named_parameters():
        weight.requires_grad_(is_trainable and "lora_" in name)
    fuse_lora(peft_model)
    return peft_model
