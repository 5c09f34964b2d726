"""A model that runs in this process: its preset, its checkpoint and its options."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt, PositiveInt

from pgt_bench.errors import InputError
from pgt_bench.inputs import validate_value
from pgt_bench.prefetch import count_prefetch_threads

from .checkpoints import Checkpoint, find_checkpoint
from .cuda import find_driver_problem
from .presets import PRESETS, Preset

logger = logging.getLogger("pgt_bench")


class LocalOptions(BaseModel, extra="allow"):
    """The `--model-arg` keys of both runtimes. Any other goes to vLLM's engine or to the processor."""

    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    revision: str | None = None
    base_model: str | None = None  # replaces an adapter's base model, or supplies a whole model's processor files
    trust_remote_code: bool = False
    enable_thinking: bool | None = None  # for chat templates that have this switch
    device: str | None = None  # transformers only; "auto" spreads the model over all GPUs
    batch_size: PositiveInt | None = None
    batch_tokens: PositiveInt | None = None  # transformers only; in a batch's prompts, with their padding
    preprocess_threads: NonNegativeInt | None = None  # that prepare images while the model works
    reuse_pictures: bool = True  # transformers only
    feature_cache: Path | None = None  # transformers only; a directory that keeps encoded images between runs

    def count_threads(self, on_cpu: bool) -> int:
        """Return the number of preprocessing threads. The default is 0 on a CPU, where the model uses every core."""
        return (
            self.preprocess_threads
            if self.preprocess_threads is not None
            else 0
            if on_cpu
            else count_prefetch_threads()
        )

    @property
    def template_arguments(self) -> dict[str, Any]:
        return {} if self.enable_thinking is None else {"enable_thinking": self.enable_thinking}


@dataclass(frozen=True)
class LocalModel:
    name: str
    checkpoint: Checkpoint
    options: LocalOptions
    settings: Mapping[str, Any]  # the preset's processor settings, and the options that `LocalOptions` does not name

    def build_identity(self, backend: str, dtype: str, processor: Mapping[str, Any]) -> dict[str, Any]:
        runtime = {"dtype": dtype, "processor": dict(processor), **self.options.template_arguments}
        return {"name": self.name, "backend": backend, **self.checkpoint.identity, **runtime}


def resolve_local_model(name: str, arguments: Mapping[str, Any], logs_preset: bool = True) -> LocalModel:
    preset = PRESETS.get(name, Preset(name))
    if name in PRESETS and any(Path(name, file).is_file() for file in ("config.json", "adapter_config.json")):
        raise InputError(f"'{name}' is both a preset and a checkpoint here. Write ./{name} or {preset.source}.")
    options = validate_value(LocalOptions, dict(arguments), "--model-arg")
    checkpoint = find_checkpoint(preset.source, options.revision, options.base_model)
    overrides = options.model_extra or {}
    if (processor_source := checkpoint.processor_source) != checkpoint.locations[0]:
        # A checkpoint with no processor inherits its base model's preset, so their scores are comparable.
        preset = next(
            (candidate for candidate in PRESETS.values() if candidate.checkpoint == processor_source[0]), preset
        )
    overrides_preset = overrides.keys() & preset.processor.keys() or options.enable_thinking
    if logs_preset and preset.note and not overrides_preset:
        logger.info("%s: %s, with %s.", name, preset.checkpoint, preset.note)
    is_directory = name not in PRESETS and Path(name).expanduser().is_dir()
    display_name = Path(name).expanduser().resolve().name if is_directory else name
    settings = {**preset.processor, **checkpoint.training_image_settings, **overrides}
    enable_thinking = settings.pop("enable_thinking", preset.enable_thinking)  # `pgt-train` saves it with the settings
    if options.enable_thinking is None:
        options = options.model_copy(update={"enable_thinking": enable_thinking})
    return LocalModel(display_name, checkpoint, options, settings)


def has_gpu() -> bool:
    import torch

    # Unlike `is_available`, this leaves vLLM free to fork. But it also counts the GPUs of a driver that is too old.
    return torch.cuda.device_count() > 0 and not find_driver_problem()
