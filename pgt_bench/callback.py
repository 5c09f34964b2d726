"""A callback for transformers' `Trainer` and TRL's trainers, which scores the model in memory."""

import inspect
import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from pathlib import Path
from statistics import fmean
from typing import Any

from pgt_bench.adapter_registry import open_adapter
from pgt_bench.errors import InputError, RunStoppedError
from pgt_bench.extras import require_extra
from pgt_bench.runs.run_directory import Run
from pgt_bench.shared_cache import SharedCache
from pgt_bench.types import PathLike
from pgt_bench.workflows.evaluation import evaluate

require_extra("hf", "EvalCallback")

import numpy as np  # noqa: E402
import torch  # noqa: E402
from accelerate.utils import broadcast_object_list  # noqa: E402
from transformers import Trainer, TrainerCallback  # noqa: E402

logger = logging.getLogger("pgt_bench")
MEAN_METRIC = "eval_pgt_bench_accuracy"
_DEFAULT_DIRECTORY = "_pgt_bench"  # `push_to_hub` skips names with a leading underscore, so no thumbnail is uploaded
_UNSUPPORTED_OPTIONS = {"backend", "base_url", "cache", "dry_run", "overwrite", "ray", "reuse_replies", "workers"}


class EvalCallback(TrainerCallback):  # type: ignore[misc]  # transformers is untyped here
    """Score `tasks` at each evaluation, or at each save and at the end if the trainer has no `eval_strategy`.

    `options` are keywords of `pgt_bench.evaluate`. `processor` is by default the trainer's `processing_class`.
    Each run is saved as `checkpoint-STEP` under `output`, which is by default `_pgt_bench` in the trainer's
    `output_dir`, and appended to `runs`.
    """

    def __init__(self, tasks: Any, *, processor: Any = None, output: PathLike | None = None, **options: Any) -> None:
        for name in sorted(options.keys() - (inspect.signature(evaluate).parameters.keys() - _UNSUPPORTED_OPTIONS)):
            raise InputError(f"EvalCallback has no option `{name}`.")
        self.runs: list[Run] = []
        self._tasks = list(tasks) if isinstance(tasks, Iterator) else tasks
        self._processor, self._output, self._options = processor, output, {"quiet": True, **options}
        self._cache = SharedCache()
        self._has_ended = False
        self._last_evaluation: object = None  # the directory and the identity of `runs[-1]`
        self._last_logged: object = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Report invalid tasks and options now, and not after the first steps."""
        self._has_ended, trainer = False, _find_trainer()
        # The callbacks that read the metrics, such as `EarlyStoppingCallback`, must be called after this one.
        handler = trainer.callback_handler
        handler.callbacks = sorted(handler.callbacks, key=lambda callback: not isinstance(callback, EvalCallback))
        _check_not_sharded(trainer)
        if state.is_world_process_zero:
            with _preserve_random_state(args.device):
                adapter = self._open_adapter(trainer)
                evaluate(adapter, self._tasks, dry_run=True, cache=self._cache, **self._options)

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: dict[str, float], **_: Any) -> None:
        metrics.update(self._score_and_log(_find_trainer()))

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if args.eval_strategy == "no":
            self._score_and_log(_find_trainer())

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if args.eval_strategy == "no":
            self._score_and_log(_find_trainer())
        self._has_ended = True

    def _score_and_log(self, trainer: Any) -> dict[str, float]:
        _check_not_sharded(trainer)
        state = trainer.state
        metrics: dict[str, float] = {}
        if state.is_world_process_zero:
            try:
                with _preserve_random_state(trainer.args.device):
                    metrics = _collect_metrics(self._score_model(trainer))
            except RunStoppedError as error:  # such as too little memory; the training steps are worth more
                logger.error("Step %d was not scored: %s", state.global_step, error)
        [metrics] = broadcast_object_list([metrics])  # every process must choose the same best checkpoint
        if metrics and self._last_logged != (state.global_step, metrics):
            self._last_logged = state.global_step, metrics
            # `Trainer.log` is not called, because TRL's also flushes its own running means.
            logs = metrics | ({} if state.epoch is None else {"epoch": state.epoch})
            state.log_history.append({**logs, "step": state.global_step})
            trainer.callback_handler.on_log(trainer.args, state, copy(trainer.control), logs)
        return metrics

    def _score_model(self, trainer: Any) -> Run:
        """A trainer with several evaluation sets calls this for each, so unchanged weights are scored once."""
        # After training, the model may be an earlier checkpoint that `load_best_model_at_end` has restored.
        name = "final" if self._has_ended else f"checkpoint-{trainer.state.global_step}"
        directory = Path(self._output or Path(trainer.args.output_dir, _DEFAULT_DIRECTORY), name)
        adapter = self._open_adapter(trainer)
        adapter.identity = {**adapter.identity, "name": f"{adapter.identity['name']}-{name}"}
        if self._last_evaluation != (directory, adapter.identity):
            # A resumed training repeats steps, and replaces their checkpoints too.
            options = {"output": directory, "overwrite": True, "cache": self._cache, **self._options}
            self.runs.append(evaluate(adapter, self._tasks, **options))
            self._last_evaluation = directory, adapter.identity
            for gap in self.runs[-1].gaps:
                logger.warning("%s: %s", directory, gap)
        return self.runs[-1]

    def _open_adapter(self, trainer: Any) -> Any:
        model = trainer.accelerator.unwrap_model(trainer.model, keep_torch_compile=False)
        processor = trainer.processing_class if self._processor is None else self._processor
        lacks_image_processor = hasattr(model.config, "vision_config") and not hasattr(processor, "image_processor")
        if processor is None or lacks_image_processor:
            raise InputError("EvalCallback needs the model's processor, as `processor=` or as `processing_class`.")
        # Scoring may set the processor's chat template and padding, which the trainer's collator reads.
        return open_adapter(model, "hf", None, self._options.get("model_args") or {}, deepcopy(processor))


def _collect_metrics(run: Run) -> dict[str, float]:
    """Name each metric as `Trainer` does for several evaluation sets. A task with a failed request has none."""
    tasks = run.summary["tasks"]
    metrics = {
        f"eval_{name}_{metric}": estimate["value"]
        for scores in (tasks, run.summary["groups"])
        for name, scored in scores.items()
        for metric, estimate in scored.get("metrics", {}).items()
    }
    if all("metrics" in task for task in tasks.values()):
        metrics[MEAN_METRIC] = fmean(task["metrics"]["accuracy"]["value"] for task in tasks.values())
    return metrics


def _find_trainer() -> Any:
    """Return the calling trainer. It passes a callback neither itself nor any other way to reach its loggers."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), Trainer):
        frame = frame.f_back
    if frame is None:
        raise InputError("EvalCallback works only among the `callbacks` of a transformers.Trainer.")
    return frame.f_locals["self"]


def _check_not_sharded(trainer: Any) -> None:
    zero_stage = getattr(getattr(trainer.accelerator.state, "deepspeed_plugin", None), "zero_stage", None)
    if trainer.is_fsdp_enabled or zero_stage == 3:
        raise InputError(
            "EvalCallback cannot score weights that FSDP or DeepSpeed ZeRO-3 has sharded. "
            f"Score the saved checkpoints instead: pgt-bench --model {trainer.args.output_dir}"
        )


@contextmanager
def _preserve_random_state(device: torch.device) -> Iterator[None]:
    """A user's task may draw from the global generators, which also drive dropout and shuffling."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
