"""The transformers runtime, which accepts every model that no other runtime does."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pgt_bench.adapter_registry import ModelSpec, Runtime
from pgt_bench.extras import require_extra
from pgt_bench.types import ModelAdapter

if TYPE_CHECKING:
    from pgt_bench.types.training import FineTuningConfig, Trainable


def _open_adapter(spec: ModelSpec) -> ModelAdapter:
    require_extra("hf", f"The local model {spec.name}")
    from ..common.local import resolve_local_model

    model = resolve_local_model(spec.name, spec.arguments)  # reports a wrong name before the slow import of torch
    from .adapter import open_checkpoint

    return open_checkpoint(model)


def _open_trainable(spec: ModelSpec, tuning: FineTuningConfig) -> Trainable:
    from .training import TransformersTrainable

    return TransformersTrainable(spec.name, spec.arguments, tuning)


def _wrap_object(model: Any, processor: Any, arguments: Mapping[str, Any]) -> ModelAdapter:
    require_extra("hf", "A model in memory")
    from .adapter import wrap_loaded_model

    return wrap_loaded_model(model, processor, arguments)


RUNTIME = Runtime(
    _open_adapter,
    lambda spec: spec.backend in ("auto", "hf"),
    _open_trainable,
    _wrap_object,
    priority=-30,
    uses_device=True,
)
