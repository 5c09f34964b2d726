"""Measure whether a vision-language model sees spatial relations or guesses them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pgt_bench.hub import clamp_hub_timeout

if TYPE_CHECKING:
    from pgt_bench.callback import EvalCallback
    from pgt_bench.comparison.ranking import rank_runs
    from pgt_bench.comparison.run_comparison import compare
    from pgt_bench.runs.run_directory import load_run
    from pgt_bench.scoring.rewards import compute_reward
    from pgt_bench.workflows.evaluation import evaluate
    from pgt_bench.workflows.rescoring import rescore
    from pgt_bench.workflows.sweep import run_sweep
    from pgt_bench.workflows.training import train

__all__ = [
    "EvalCallback",
    "compare",
    "compute_reward",
    "evaluate",
    "load_run",
    "rank_runs",
    "rescore",
    "run_sweep",
    "train",
]
_MODULES = {
    "EvalCallback": "callback",
    "compare": "comparison.run_comparison",
    "compute_reward": "scoring.rewards",
    "evaluate": "workflows.evaluation",
    "load_run": "runs.run_directory",
    "rank_runs": "comparison.ranking",
    "rescore": "workflows.rescoring",
    "run_sweep": "workflows.sweep",
    "train": "workflows.training",
}


clamp_hub_timeout()


def __getattr__(name: str) -> Any:
    """Import the public functions on first use, so that the command line starts quickly."""
    if name not in _MODULES:
        raise AttributeError(f"module 'pgt_bench' has no attribute '{name}'")
    return getattr(import_module(f"pgt_bench.{_MODULES[name]}"), name)
