"""Finds the runtime that accepts a model, among those of `model_adapters/` and of installed packages."""

import pkgutil
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from pgt_bench.errors import InputError, format_suggestion
from pgt_bench.extras import require_extra
from pgt_bench.types import ModelAdapter

if TYPE_CHECKING:
    from pgt_bench.types.training import FineTuningConfig, Trainable

_BUILT_IN_PACKAGE = "pgt_bench.model_adapters"
_ENTRY_POINT_GROUP = "pgt_bench.adapters"
_SECRET_KEY = re.compile(r"(^|[_-]|api)(key|token|secret|password|authorization)$", re.IGNORECASE)


@dataclass(frozen=True)
class ModelSpec:
    """A model as the user specified it: `--model`, `--model-arg`, `--backend` and `--base-url`."""

    name: str
    arguments: Mapping[str, Any]
    backend: str = "auto"
    base_url: str | None = None
    is_training: bool = False


@dataclass(frozen=True)
class Runtime:
    """The declaration of a runtime. It is imported for every model, so its functions import heavy libraries lazily.

    With `open_trainable`, `accepts` must also recognize the directory that the `Trainable` saves. Only the runtime with
    the highest `priority` that has `wrap_object` receives a model in memory.
    """

    open_adapter: Callable[[ModelSpec], ModelAdapter]
    accepts: Callable[[ModelSpec], bool] | None = None  # by default, `--backend NAME` or `--model NAME:...`
    open_trainable: Callable[[ModelSpec, FineTuningConfig], Trainable] | None = None
    wrap_object: Callable[[Any, Any, Mapping[str, Any]], ModelAdapter] | None = None  # model, processor, arguments
    model_names: Collection[str] = ()  # suggested when a name is misspelled
    priority: int = 0  # of the runtimes that accept a model, the highest opens it
    is_server: bool = False  # it takes `--base-url`, and cannot run under Ray
    uses_device: bool = False  # it takes lm-eval's `--device` and `--batch_size` as arguments


@dataclass(frozen=True)
class Capabilities:
    """The optional attributes of a model adapter, with their defaults. They are not part of its `identity`.

    An adapter may also have a method `count_tokens(request)` for `--dry-run`, and an attribute `shared_cache`, which a
    sweep sets to a `SharedCache` so that consecutive adapters can share a loaded model.

    With `scores_continuations`, a log-probability is that of the reply being the continuation in any surface form.
    Negative infinity is allowed, but NaN or negative infinity for all continuations is a failed request.
    `ContinuationTokenizer` in model_adapters/common/continuations.py supplies the token sequences.
    """

    reads_scenes: bool = False  # it takes an item's scene instead of its images
    shuffles_objects: bool = False  # it is a control that sees a scene's objects with shuffled features
    is_baseline: bool = False  # it has no weights and reads no image
    has_mutable_weights: bool = False  # the weights can change while `identity` does not
    scores_continuations: bool = False  # it answers `Request.continuations` with `Reply.log_probabilities`
    adjustments: Sequence[
        str
    ] = ()  # how it has changed its requests to suit the model, so far; the summary stores them
    replays_replies: bool = False  # its replies were made elsewhere, so requests have no image and are keyed by item
    gpu_batch_size: int = 64  # requests that one Ray worker with a GPU receives at a time
    pipeline_tag: str | None = None  # for the model card of a fine-tuned model
    model_details: Mapping[str, Any] | None = None  # stored over `identity` in the summary, and part of no key

    def list_stored_flags(self) -> list[str]:
        """Return the flags that a run's summary stores, because the leaderboard has no adapter to query."""
        return [name for name in ("reads_scenes", "shuffles_objects", "is_baseline") if getattr(self, name)]


def get_capabilities(adapter: ModelAdapter) -> Capabilities:
    return Capabilities(**{name: getattr(adapter, name, default) for name, default in vars(Capabilities()).items()})


@cache
def load_runtimes() -> dict[str, Runtime]:
    """Return the runtimes by name, in descending priority."""
    modules = pkgutil.iter_modules(import_module(_BUILT_IN_PACKAGE).__path__)
    packages = {module.name: import_module(f"{_BUILT_IN_PACKAGE}.{module.name}") for module in modules}
    runtimes = {name: package.RUNTIME for name, package in packages.items() if hasattr(package, "RUNTIME")}
    for entry_point in entry_points(group=_ENTRY_POINT_GROUP):
        label = f"The {_ENTRY_POINT_GROUP} entry point '{entry_point.name} = {entry_point.value}'"
        if entry_point.name in ("auto", *runtimes):
            raise InputError(f"{label} has the name of another backend. Rename it, or uninstall its package.")
        try:
            runtimes[entry_point.name] = entry_point.load()
        except Exception as error:  # importing another package can raise anything
            raise InputError(f"{label} cannot be loaded: {error!r}") from error
        if not isinstance(runtimes[entry_point.name], Runtime):
            raise InputError(f"{label} is not a pgt_bench.adapter_registry.Runtime.")
    return dict(sorted(runtimes.items(), key=lambda item: (-item[1].priority, item[0])))


def is_server_backend(backend: str) -> bool:
    """Return whether `backend` sends requests to a server. Raise InputError if it is unknown."""
    runtimes = load_runtimes()
    if backend != "auto" and backend not in runtimes:
        raise InputError(f"Unknown backend '{backend}'.{format_suggestion(backend, ['auto', *runtimes])}")
    return backend != "auto" and runtimes[backend].is_server


def find_backend(spec: ModelSpec) -> str:
    """Return the name of the runtime that opens `spec`."""
    for name, runtime in load_runtimes().items():
        is_named = spec.backend == name or (spec.backend == "auto" and spec.name.startswith(f"{name}:"))
        if runtime.accepts(spec) if runtime.accepts else is_named:
            return name
    is_server_backend(spec.backend)  # an unknown backend has its own message
    raise InputError(f"--backend {spec.backend} does not run the model '{spec.name}'. Omit --backend.")


def open_adapter(
    model: object, backend: str, base_url: str | None, arguments: Mapping[str, Any], processor: object = None
) -> ModelAdapter:
    """Validate the model's name and arguments, and return its adapter. No weights are loaded yet."""
    if not is_server_backend(backend) and base_url and backend != "auto":
        raise InputError(f"--base-url names a server, but --backend {backend} runs the model in this process.")
    reject_secrets(arguments)
    if isinstance(model, str | Path):
        spec = ModelSpec(str(model), arguments, backend, base_url)
        adapter = load_runtimes()[find_backend(spec)].open_adapter(spec)
    elif hasattr(model, "identity"):
        adapter = cast(ModelAdapter, model)
    else:
        wrap_object = next(runtime.wrap_object for runtime in load_runtimes().values() if runtime.wrap_object)
        adapter = wrap_object(model, processor, arguments)
    if not {"name", "backend"} <= getattr(adapter, "identity", {}).keys():
        raise InputError("A model adapter's `identity` needs a 'name' and a 'backend'.")
    return adapter


def find_training_backend(model: str) -> str:
    """Return the backend that trains `model`. It also scores it, so that before and after are comparable."""
    backend = find_backend(ModelSpec(model, {}, is_training=True))
    if not load_runtimes()[backend].open_trainable:
        raise InputError(f"{model} has no weights to train.")
    require_extra("train", "Training")
    return backend


def open_trainable(model: str, arguments: Mapping[str, Any], tuning: FineTuningConfig) -> Trainable:
    """Load a model, with the parts that `tuning` names ready to be trained."""
    backend = find_training_backend(model)
    open_model = load_runtimes()[backend].open_trainable
    assert open_model
    return open_model(ModelSpec(model, arguments, backend, is_training=True), tuning)


def reject_secrets(arguments: Mapping[str, Any]) -> None:
    for key, value in arguments.items():
        if _SECRET_KEY.search(str(key)):
            raise InputError(
                f"Arguments are recorded in the run directory, so '{key}' cannot be one. "
                "Set OPENAI_API_KEY or HF_TOKEN."
            )
        if isinstance(value, Mapping):
            reject_secrets(value)
