"""Selects and labels the metrics that papers print for a benchmark."""

from pgt_bench.parsing.kind_registry import get_metric
from pgt_bench.types.records import Estimate, TaskSummary


def get_official_metrics(task: TaskSummary) -> dict[str, Estimate]:
    """The result is empty where accuracy is the official score."""
    # Looking up a name imports every answer kind, which a task with accuracy alone does not need.
    metrics = task.get("metrics", {})
    return {name: score for name, score in metrics.items() if name != "accuracy" and get_official_name(name)}


def get_official_name(name: str) -> str:
    return get_metric(name).official_name


def is_fraction(name: str) -> bool:
    """A metric that can exceed 1 is also printed times 100, but without a percent sign."""
    return get_metric(name).maximum == 1
