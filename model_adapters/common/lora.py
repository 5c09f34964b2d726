"""LoRA adapters. One that would be applied only in part is refused, because its score would be another model's."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pgt_bench.errors import InputError

from .weight_files import LORA_CONFIG, LORA_WEIGHTS, read_config
from .weight_names import PEFT_PREFIX, build_name_converter, has_wrapper, read_weight_shapes, strip_wrappers

_VISION_MODULE_NAMES = ("vision", "visual", "connector", "projector", "merger", "mlp1")
_SETTINGS_UNSUPPORTED_BY_VLLM = (
    "alora_invocation_tokens",
    "alpha_pattern",
    "arrow_config",
    "kasa_config",
    "layer_replication",
    "lora_bias",
    "modules_to_save",
    "rank_pattern",
    "trainable_token_indices",
    "use_bdlora",
    "use_dora",
    "use_qalora",
)
_BASE_PRESERVING_SETTINGS = {"alpha_pattern", "modules_to_save", "rank_pattern", "use_dora"}
# Values of `init_lora_weights` that vLLM accepts. PiSSA, OLoRA, CorDA and LoftQ also change the base model's weights.
_VLLM_INITIALIZATIONS = ("true", "false", "none", "gaussian", "eva", "orthogonal", "mica", "lora_ga")


def check_adapter_config(config: Any, name: object) -> None:
    """Refuse the peft methods that act in `PeftModel.forward`: decoding calls the model inside it."""
    if config.is_prompt_learning or config.peft_type in ("XLORA", "POLY"):
        raise InputError(f"The adapter in {name} has peft_type={config.peft_type.value}, which is not supported.")
    if getattr(config, "alora_invocation_tokens", None):
        raise InputError(f"The adapter in {name} is an aLoRA (alora_invocation_tokens), which is not supported.")


def apply_lora(model: Any, directory: Path) -> Any:
    """Load the adapter onto `model`. Raise InputError if any weight is unexpected or missing."""
    from peft import PeftConfig, PeftModel
    from safetensors.torch import load_file, save_file

    saved_weights, convert_name = load_file(directory / LORA_WEIGHTS), build_name_converter(model)
    # A state dict that was saved without peft has the adapter's name, `default`, in each key.
    weights = {
        PEFT_PREFIX + re.sub(r"\.default(?=\.weight$)", "", convert_name(name)): value
        for name, value in saved_weights.items()
    }
    settings = ", ".join(_list_special_settings(directory))
    try:
        config = PeftConfig.from_pretrained(directory)
        check_adapter_config(config, directory)
        if "pissa_niter" in settings:
            raise ValueError(
                "its randomized SVD changed the base weights differently from any later one. Save it again with "
                "peft's path_initial_model_for_weight_conversion, or merge it."
            )
        config.inference_mode = True
        if config.peft_type == "LORA":
            _convert_module_names(config, saved_weights, convert_name)
        _resize_vocabulary(model, weights)
        peft_model = PeftModel(model, config)
        with TemporaryDirectory() as converted:  # `load_adapter` also handles offloaded layers, but reads only files
            save_file(weights if config.peft_type == "LORA" else saved_weights, Path(converted, LORA_WEIGHTS))
            result = peft_model.load_adapter(converted, "default", torch_device="cpu", strict_adapter_check="ignore")
    except (ValueError, RuntimeError, ImportError, KeyError, TypeError) as error:
        problem = f"({settings}) cannot be loaded on" if settings else "does not fit"
        reason = " ".join(str(error).split())[:400]
        raise InputError(f"The adapter in {directory} {problem} its base model: {reason}") from error
    if keys := result.unexpected_keys:
        raise InputError(f"{len(keys)} weights of the adapter in {directory} match no layer, such as {keys[0]}.")
    if keys := result.missing_keys:
        raise InputError(f"The adapter in {directory} lacks {len(keys)} weights of its config, such as {keys[0]}.")
    return peft_model


def _convert_module_names(config: Any, saved_names: Iterable[str], convert_name: Callable[[str], str]) -> None:
    """If modules have been renamed, replace the patterns in `config`, which match old names, by exact new names."""
    from peft.utils.other import get_pattern_key

    config.modules_to_save = config.modules_to_save and list(map(convert_name, config.modules_to_save))
    old_names = {strip_wrappers(name.partition(".lora_")[0]) for name in saved_names if ".lora_" in name}
    new_names = {name: convert_name(name) for name in old_names}
    if config.target_parameters or all(old == new for old, new in new_names.items()):
        return
    config.target_modules = set(new_names.values())
    config.exclude_modules = config.layers_to_transform = config.layers_pattern = None
    for pattern in (config.rank_pattern, config.alpha_pattern):
        values = {new: pattern.get(get_pattern_key(pattern, old)) for old, new in new_names.items()}
        pattern.clear()
        pattern.update({name: value for name, value in values.items() if value is not None})


def _resize_vocabulary(model: Any, weights: Mapping[str, Any]) -> None:
    """A trainer that adds tokens saves both embedding matrices whole, so no new row is left random."""
    embeddings = (model.get_input_embeddings(), model.get_output_embeddings())
    names = [PEFT_PREFIX + name for name, module in model.named_modules() if module in embeddings]
    saved = [weights.get(f"{name}.weight", weights.get(f"{name}.base_layer.weight")) for name in names]
    if all(weight is not None for weight in saved) and len(saved[0]) != len(embeddings[0].weight):
        model.resize_token_embeddings(len(saved[0]), mean_resizing=False)


def _list_special_settings(directory: Path) -> list[str]:
    """Return the settings in which the adapter differs from a standard LoRA."""
    config = read_config(directory / LORA_CONFIG)
    settings = [setting for setting in _SETTINGS_UNSUPPORTED_BY_VLLM if config.get(setting)]
    for key, supported_values in (
        ("init_lora_weights", _VLLM_INITIALIZATIONS),
        ("bias", ["none"]),
        ("peft_type", ["lora"]),
    ):
        if key in config and str(config[key]).lower() not in supported_values:
            settings.append(f"{key}={config[key]}")
    return settings


def preserves_base_weights(directory: Path) -> bool:
    """Whether loading the adapter writes only to its own matrices, and to peft's copies of `modules_to_save`."""
    copied_modules = read_config(directory / LORA_CONFIG).get("modules_to_save") or ()
    parts = [".lora_", *(f".{module}." for module in copied_modules)]
    return set(_list_special_settings(directory)) <= _BASE_PRESERVING_SETTINGS and all(
        any(part in name for part in parts) and not re.search(r"\.(base_layer|original_module)\.", name)
        for name in read_weight_shapes(directory / LORA_WEIGHTS)
    )


def find_part_ignored_by_vllm(directory: Path, extra_weights: Sequence[Path] = ()) -> str | None:
    """Return the first part that vLLM would skip: it applies only standard LoRA, to language model layers."""
    weights = [
        name
        for name in read_weight_shapes(directory / LORA_WEIGHTS)
        if any(part in name for part in _VISION_MODULE_NAMES)
        or has_wrapper(name)
        or ".layers." not in name
        or not name.endswith(("lora_A.weight", "lora_B.weight"))
    ]
    return next(iter([*(path.name for path in extra_weights), *_list_special_settings(directory), *weights]), None)
