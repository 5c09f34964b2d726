"""Resolves a Robin3D model: its language model, its settings and, after training, its weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from pgt_bench.errors import InputError
from pgt_bench.hashing import compute_file_digest
from pgt_bench.inputs import read_json, validate_value

from ..common.checkpoints import Checkpoint, find_checkpoint
from ..common.local import LocalModel, LocalOptions, resolve_local_model
from .file_names import CONFIG_FILE, LANGUAGE_DIRECTORY, WEIGHTS_FILE
from .small_model import prepare_small_model

DEFAULT_LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BUILT_IN_FEATURES = "built-in"
# A run records these only if they are set, so that the identity of a model without them stays the same.
_OPTIONAL_SETTINGS = (
    "shuffle_positions",
    "relation_attention",
    "alignment_colors",
    "position_scale",
    "reference_weight",
    "coordinate_weight",
)


class Robin3DSettings(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    """The `--model-arg` keys that are saved with a checkpoint. The defaults are the paper's, but for the features."""

    position_path: bool = True
    bonding: bool = True
    post_vision: bool = True
    shuffle_features: bool = False
    shuffle_positions: bool = False
    relation_attention: bool = False
    features: str = BUILT_IN_FEATURES  # or the directory of Robin3D's feature files
    image_encoder: str = "facebook/dinov2-small"
    view_size: Annotated[int, Field(ge=28)] = 224  # pixels
    ids: Annotated[int, Field(ge=1, le=1000)] = 150
    template: Literal["own", "vicuna", "plain"] = "own"  # a language model that has none of its own gets Vicuna's
    instruction_words: NonNegativeInt | None = None  # None keeps the whole instruction
    seed: int = 0  # of the untrained weights, and of the shuffle
    alignment_rooms: NonNegativeInt = 0  # twins whose objects the projectors learn to name before training
    alignment_colors: bool = False  # those twins are the hard ones, whose painted objects also learn their color
    position_scale: PositiveFloat = 1.5  # the position term's initial size, relative to word embeddings
    projector_pace: PositiveFloat = 1.0  # fraction of the learning rate for the projectors' last layers and the ID rows
    placing_weight: NonNegativeFloat = 0.0  # of the loss on where each named object is, beside 1 for the answers
    reference_weight: NonNegativeFloat = 0.0  # of the loss on which object each phrase of a question refers to
    coordinate_weight: NonNegativeFloat = 0.0  # of the loss on the coordinates of the objects that a question compares
    reply_tokens: PositiveInt = 64
    beams: PositiveInt = 1
    repetition_penalty: PositiveFloat = 1.0

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.alignment_rooms and self.features != BUILT_IN_FEATURES:
            raise ValueError("alignment_rooms needs the built-in features; set it to 0 for feature files")
        if self.coordinate_weight and self.post_vision:
            raise ValueError("coordinate_weight needs post_vision=false, so that the question can see the objects")
        return self


class CheckpointConfig(BaseModel, extra="forbid"):
    """A trained directory's own file."""

    language_model: str | None  # None: it is in the directory
    revision: str | None = None
    settings: Robin3DSettings


@dataclass(frozen=True)
class ResolvedModel:
    name: str
    language: LocalModel
    settings: Robin3DSettings
    weights: Path | None  # None: untrained

    @property
    def encoder(self) -> Checkpoint:
        return find_checkpoint(self.settings.image_encoder)

    @property
    def feature_directory(self) -> Path | None:
        features = self.settings.features
        return None if features == BUILT_IN_FEATURES else Path(features).expanduser().resolve()

    def build_identity(self, dtype: str) -> dict[str, Any]:
        """Return the identity, in which files are identified by content and not by path."""
        from .feature_files import compute_files_digest

        directory = self.feature_directory
        return {
            "name": self.name,
            "backend": "robin3d",
            **self.language.checkpoint.identity,
            "weights": self.weights and compute_file_digest(self.weights),
            "dtype": dtype,
            **self.language.options.template_arguments,
            **self.settings.model_dump(exclude=set(_OPTIONAL_SETTINGS)),
            **self.settings.model_dump(include=set(_OPTIONAL_SETTINGS), exclude_defaults=True),
            "features": compute_files_digest(directory) if directory else BUILT_IN_FEATURES,
            "image_encoder": None if directory else self.encoder.identity,
        }


def resolve_model(name: str, arguments: Mapping[str, Any]) -> ResolvedModel:
    """Resolve `robin3d`, `robin3d:LANGUAGE_MODEL` or a trained directory. `arguments` override saved settings."""
    local_arguments = {key: value for key, value in arguments.items() if key in LocalOptions.model_fields}
    overrides = {key: value for key, value in arguments.items() if key not in local_arguments}
    directory = Path(name).expanduser().resolve()
    if not (directory / CONFIG_FILE).is_file():
        source = name.partition(":")[2] or DEFAULT_LANGUAGE_MODEL
        if source == "small" and not Path(source, "config.json").is_file():
            source = str(prepare_small_model())
        language = resolve_local_model(source, local_arguments)
        return ResolvedModel(name, language, validate_value(Robin3DSettings, overrides, "--model-arg"), None)
    if name == "robin3d":
        raise InputError(
            f"'robin3d' is both the untrained model and a checkpoint here. Write ./robin3d or "
            f"robin3d:{DEFAULT_LANGUAGE_MODEL}."
        )
    if not (directory / WEIGHTS_FILE).is_file():
        raise InputError(f"{directory} has no {WEIGHTS_FILE}. Copy the whole directory that pgt-train wrote.")
    config = validate_value(CheckpointConfig, read_json(directory / CONFIG_FILE), str(directory / CONFIG_FILE))
    if config.language_model is None and not (directory / LANGUAGE_DIRECTORY).is_dir():
        raise InputError(f"{directory} has no {LANGUAGE_DIRECTORY}/. Copy the whole directory that pgt-train wrote.")
    source = config.language_model or str(directory / LANGUAGE_DIRECTORY)
    language = resolve_local_model(source, local_arguments | {"revision": config.revision})
    settings = validate_value(Robin3DSettings, config.settings.model_dump() | overrides, "--model-arg")
    return ResolvedModel(directory.name, language, settings, directory / WEIGHTS_FILE)
