"""Resolves a model name to a checkpoint, and identifies it without loading the weights."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

from pgt_bench.adapter_registry import load_runtimes
from pgt_bench.errors import InputError, format_suggestion
from pgt_bench.hashing import compute_digest, compute_file_digest
from pgt_bench.inputs import read_json

from .extra_weights import PICKLE_PATTERNS, TRAINER_STATE_PATTERNS, find_extra_weights
from .presets import PRESETS
from .weight_files import LORA_CONFIG, MODEL_CONFIG, check_weight_files, list_model_files, read_config

type Location = tuple[str, str | None]  # a hub id and its commit, or a local directory and None

IMAGE_SETTINGS_FILE = "picture_config.json"  # what `pgt-train` gave the processor
PROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json")
VOCABULARY_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json")
# The files that decide a model's replies. A trainer's logs and optimizer state are not among them.
_CONFIG_PATTERNS = ("*config*.json", "token*", "*tokens*.json", "vocab*", "merges.txt", "chat_template*", "*.py")
_IDENTITY_PATTERNS = ("*.safetensors", *_CONFIG_PATTERNS)
_HUB_CACHE_PATH = re.compile(r"/models--(?P<owner>[^/]+?)--(?P<name>[^/]+)/snapshots/(?P<commit>[0-9a-f]{40})/?$")


@dataclass(frozen=True)
class Checkpoint:
    source: str  # a hub id, or a local directory
    revision: str | None  # the hub's commit; None for a local directory
    lora: Path | None = None
    extra_weights: tuple[Path, ...] = ()  # files in `lora` that replace weights of `source`
    fallback: Location | None = None  # supplies the processor files and the chat template that `source` lacks

    @cached_property
    def weights_revision(self) -> str:
        """Local files are identified by their content, so that overwriting a checkpoint cannot reuse old replies."""
        return self.revision or _compute_directory_digest(Path(self.source))

    @property
    def identity(self) -> dict[str, Any]:
        name = self.source if self.revision else Path(self.source).name
        weights = {"checkpoint": name, "revision": self.weights_revision}
        if self.extra_weights:  # a reply that was stored without them is another model's
            weights["extra_weights"] = ", ".join(path.name for path in self.extra_weights)
        if self.fallback:
            fallback, commit = self.fallback
            weights["processor_revision"] = commit or _compute_directory_digest(Path(fallback), _CONFIG_PATTERNS)
        return weights | ({"lora": _compute_directory_digest(self.lora)} if self.lora else {})

    @property
    def training_image_settings(self) -> dict[str, Any]:
        path = (self.lora or Path(self.source)) / IMAGE_SETTINGS_FILE
        return dict(read_json(path)) if path.is_file() else {}

    @property
    def locations(self) -> list[Location]:
        """Where the processor's files are searched, in order of precedence."""
        adapter = (str(self.lora), None) if self.lora else None
        return list(filter(None, [adapter, (self.source, self.revision), self.fallback]))

    @property
    def processor_source(self) -> Location:
        """A LoRA directory that was saved with its processor keeps the settings it was trained with."""
        return self.find_location(PROCESSOR_FILES)

    @property
    def lacks_processor(self) -> bool:
        return "vision_config" in self.read_model_config() and not find_file(self.processor_source, *PROCESSOR_FILES)

    @property
    def quantization_method(self) -> str | None:
        config = self.read_model_config()
        settings = config.get("quantization_config") or (config.get("text_config") or {}).get("quantization_config")
        if not settings:
            return None
        is_bitsandbytes = settings.get("load_in_4bit") or settings.get("load_in_8bit")
        return "bitsandbytes" if is_bitsandbytes else str(settings.get("quant_method", "an unnamed method"))

    def read_model_config(self) -> dict[str, Any]:
        path = find_file((self.source, self.revision), MODEL_CONFIG)
        return read_config(path) if path else {}

    def find_location(self, names: Sequence[str]) -> Location:
        """Return the first location that has one of the files `names`, or else the last location."""
        *locations, last = self.locations
        return next((location for location in locations if find_file(location, *names)), last)


def find_file(location: Location, *names: str) -> Path | None:
    """Return the first of the files `names` that exists at `location`. A file on the hub is downloaded."""
    source, commit = location
    paths = (_download_file(source, commit, name) if commit else Path(source, name) for name in names)
    return next((path for path in paths if path and path.is_file()), None)


def _download_file(repository: str, commit: str, name: str) -> Path | None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        return Path(hf_hub_download(repository, name, revision=commit))
    except EntryNotFoundError:
        return None


def find_checkpoint(name: str, revision: str | None = None, base_model: str | None = None) -> Checkpoint:
    """Resolve a hub id or a local directory, either of which may hold a LoRA adapter.

    `base_model` replaces the base model that an adapter names, or supplies the processor files of a whole model.
    """
    directory = Path(name).expanduser()
    if directory.is_dir():
        return _find_in_directory(directory.resolve(), base_model)
    if directory.exists():
        raise InputError(f"{name} is a file. Give --model the checkpoint's directory.")
    known_names = [*(preset.checkpoint for preset in PRESETS.values()), *PRESETS]
    known_names += [model_name for runtime in load_runtimes().values() for model_name in runtime.model_names]
    hint = "" if name in known_names else format_suggestion(name, known_names)
    if name.count("/") != 1 or name.startswith(("/", ".", "~")):
        raise InputError(
            f"Unknown model '{name}': not a preset, directory or hub id.{hint} Presets: {', '.join(PRESETS)}."
        )
    return _find_on_hub(name, revision, base_model, hint)


def _find_in_directory(directory: Path, base_model: str | None) -> Checkpoint:
    check_weight_files(directory)
    if (directory / LORA_CONFIG).is_file():
        return _find_adapter(directory, base_model)
    checkpoint = Checkpoint(str(directory), None, fallback=_find_fallback(base_model))
    # Trainer saves only the tokenizer in `checkpoint-N`. The script saves the processor beside those when it ends.
    if checkpoint.lacks_processor and not base_model and find_file((str(directory.parent), None), *PROCESSOR_FILES):
        return replace(checkpoint, fallback=(str(directory.parent), None))
    return checkpoint


def _find_adapter(directory: Path, base_model: str | None) -> Checkpoint:
    config = read_config(directory / LORA_CONFIG)
    name = base_model or str(config.get("base_model_name_or_path") or "")
    if name and Path(name).expanduser().resolve() == directory:
        return Checkpoint(str(directory), None, directory, find_extra_weights(directory, contains_base_model=True))
    contains_model = bool(list_model_files(directory))
    if contains_model and not base_model:
        raise InputError(
            f"{directory} holds both an adapter and a whole model, which may already include the adapter. Move "
            f"{LORA_CONFIG} away to score the whole model, or name the adapter's base in --model-arg base_model=."
        )
    extra_weights = find_extra_weights(directory, contains_model)
    base = _find_named_base(base_model) if base_model else _find_saved_base(directory, name, config.get("revision"))
    if base.lora:
        raise InputError(f"The base model of {directory} is itself a LoRA adapter. Merge that one first.")
    return replace(base, lora=directory, extra_weights=extra_weights)


def _find_saved_base(directory: Path, name: str, revision: str | None) -> Checkpoint:
    """`name` is often a path on the training machine. Only a path in the hub's cache identifies the weights."""
    if (match := _HUB_CACHE_PATH.search(name)) and not Path(name).is_dir():
        name, revision = f"{match['owner']}/{match['name']}", match["commit"]
    last_component = PureWindowsPath(name).name.replace("___", ".")  # ModelScope's cache writes a dot as `___`
    hub_ids = {PureWindowsPath(preset.checkpoint).name: preset.checkpoint for preset in PRESETS.values()}
    remedy = f"Name it in --model-arg base_model={hub_ids.get(last_component, 'PATH_OR_HUB_ID')}."
    if not name:
        raise InputError(f"{directory / LORA_CONFIG} does not name its base model. {remedy}")
    try:
        return find_checkpoint(name, revision)
    except InputError as error:
        cause = f" {error}" if error.__cause__ or Path(name).expanduser().exists() else ""
        raise InputError(
            f"Cannot find the base model that {directory / LORA_CONFIG} names, {name}.{cause} {remedy}"
        ) from error


def _find_named_base(base_model: str) -> Checkpoint:
    try:
        return find_checkpoint(PRESETS[base_model].source if base_model in PRESETS else base_model)
    except InputError as error:
        raise InputError(f"--model-arg base_model: {error}") from error


def _find_fallback(base_model: str | None) -> Location | None:
    if not base_model:
        return None
    if (directory := Path(base_model).expanduser()).is_dir():  # it needs no weights
        return str(directory.resolve()), None
    return _find_named_base(base_model).processor_source


def _find_on_hub(repository: str, revision: str | None, base_model: str | None, hint: str) -> Checkpoint:
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        try:
            # The cache keeps a file in a directory named after its commit, so this works offline too.
            commit = Path(hf_hub_download(repository, MODEL_CONFIG, revision=revision)).parent.name
            if not find_file((repository, commit), LORA_CONFIG):  # some trainers save both
                return Checkpoint(repository, commit, fallback=_find_fallback(base_model))
        except EntryNotFoundError:
            commit = Path(hf_hub_download(repository, LORA_CONFIG, revision=revision)).parent.name
        # Pickled weights beside the adapter are downloaded too, so that they are refused and not overlooked.
        snapshot = snapshot_download(
            repository,
            revision=commit,
            allow_patterns=[*_IDENTITY_PATTERNS, *PICKLE_PATTERNS, "*.index.json"],
            ignore_patterns=[
                "*/*",
                "model-*-of-*.safetensors",  # their index is enough to detect a whole model
                *(name + suffix for name in TRAINER_STATE_PATTERNS for suffix in ("bin", "pt", "pth")),
            ],
        )
        return _find_in_directory(Path(snapshot), base_model)
    except InputError:
        raise
    except Exception as error:  # the hub's errors, and those of its HTTP client, share no other base
        raise InputError(
            f"Cannot get the model '{repository}': it is not a local directory, and the hub did not give it "
            f"({type(error).__name__}).{hint} Check the name, the network and, for a gated model, `hf auth login`."
        ) from error


def _compute_directory_digest(directory: Path, patterns: Sequence[str] = _IDENTITY_PATTERNS) -> str:
    files = sorted({path for pattern in patterns for path in directory.glob(pattern) if path.is_file()})
    return compute_digest([(path.name, compute_file_digest(path)) for path in files])
