"""Baselines that need no weights."""

from pgt_bench.adapter_registry import Runtime

from .adapter import BASELINES, BaselineAdapter

RUNTIME = Runtime(BaselineAdapter, lambda spec: spec.name.startswith("baseline:"), model_names=BASELINES, priority=20)
