"""The runtime for OpenAI-compatible servers."""

from pgt_bench.adapter_registry import ModelSpec, Runtime
from pgt_bench.types import ModelAdapter


def _accepts_model(spec: ModelSpec) -> bool:
    return spec.backend == "openai" or (spec.backend == "auto" and bool(spec.base_url))


def _open_adapter(spec: ModelSpec) -> ModelAdapter:
    from .adapter import OpenAIAdapter

    return OpenAIAdapter(spec.name, spec.base_url, spec.arguments)


RUNTIME = Runtime(_open_adapter, _accepts_model, priority=10, is_server=True)
