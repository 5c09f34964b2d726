"""Robin3D: a causal language model that reads a scene as a list of objects."""

from pathlib import Path
from typing import TYPE_CHECKING

from pgt_bench.adapter_registry import ModelSpec, Runtime
from pgt_bench.errors import InputError
from pgt_bench.extras import require_extra
from pgt_bench.types import ModelAdapter

from .file_names import CONFIG_FILE

if TYPE_CHECKING:
    from pgt_bench.types.training import FineTuningConfig, Trainable


def _accepts_model(spec: ModelSpec) -> bool:
    return spec.name.partition(":")[0] == "robin3d" or (Path(spec.name).expanduser() / CONFIG_FILE).is_file()


def _open_adapter(spec: ModelSpec) -> ModelAdapter:
    if spec.backend == "vllm":
        raise InputError(f"{spec.name} is a Robin3D model, which vLLM cannot run. Leave out --backend.")
    require_extra("hf", f"The local model {spec.name}")
    from .adapter import Robin3DAdapter

    return Robin3DAdapter(spec.name, spec.arguments)


def _open_trainable(spec: ModelSpec, tuning: FineTuningConfig) -> Trainable:
    from .training import Robin3DTrainable

    return Robin3DTrainable(spec.name, spec.arguments, tuning)


RUNTIME = Runtime(_open_adapter, _accepts_model, _open_trainable, priority=-10, uses_device=True)
