"""Trains one model and saves it to a directory. Every rank runs this, and only rank 0 writes."""

import gc
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from pgt_bench.adapter_registry import find_training_backend, open_adapter, open_trainable
from pgt_bench.atomic_write import convert_write_errors
from pgt_bench.training import loop
from pgt_bench.training.distributed import get_distributed_context
from pgt_bench.training.loss_logging import plot_losses
from pgt_bench.training.recipe import Recipe
from pgt_bench.training.replay import read_replay_buffer, record_replay_buffer
from pgt_bench.training.schedule import TrainingSchedule

logger = logging.getLogger("pgt_bench")
_PARTIAL_TENSOR_GLOB = ".tmp??????"  # temporary files that safetensors leaves if the process is killed


@dataclass(frozen=True)
class Trainer:
    model: str
    arguments: Mapping[str, Any]
    recipe: Recipe
    replay_path: Path  # the tuned model and its control share it
    quiet: bool

    def train_into(self, directory: Path, schedule: TrainingSchedule) -> None:
        """Train and save the model, unless `directory` already holds a complete one."""
        schedule, context = self._attach_replay_buffer(schedule), get_distributed_context()
        state_directory = directory / "training"
        plot_path = directory / "loss.png"  # written last, so it marks a completely saved model
        if not context.compute_sum(plot_path.exists()):
            gc.collect()  # releases the model that was just evaluated
            logger.info("Training %s for %d steps.", directory, len(schedule))
            with convert_write_errors(directory):
                state_directory.mkdir(parents=True, exist_ok=True)
                for path in (*directory.glob(_PARTIAL_TENSOR_GLOB), *state_directory.glob(_PARTIAL_TENSOR_GLOB)):
                    path.unlink(missing_ok=True)
            torch.manual_seed(schedule.seed)  # for LoRA's initial weights
            trainable = open_trainable(self.model, self.arguments, self.recipe.tuning)
            losses = loop.fit_model(trainable, schedule, self.recipe, state_directory, self.quiet)
            context.wait_for_all_ranks()  # if no step was left, another rank may still be reading the checkpoint
            if context.is_main_process:
                with convert_write_errors(directory):
                    trainable.save(directory)
                plot_losses(losses, plot_path)
            del trainable
            gc.collect()  # the model has reference cycles, and evaluation loads a second copy next
        if context.is_main_process:
            (state_directory / loop.CHECKPOINT_FILE).unlink(missing_ok=True)

    def _attach_replay_buffer(self, schedule: TrainingSchedule) -> TrainingSchedule:
        source, context = schedule.replay_source, get_distributed_context()
        if source and context.is_main_process and not self.replay_path.exists():
            logger.info("Recording the untrained model's replies to generic questions.")
            adapter = open_adapter(self.model, find_training_backend(self.model), None, self.arguments)
            record_replay_buffer(adapter, source, self.replay_path, self.quiet)
        context.wait_for_all_ranks()  # rank 0 claims the directory, evaluates and records first
        if not source:
            return schedule
        return schedule.attach_replay_buffer(read_replay_buffer(source, self.replay_path, self.recipe.rehearsal_weight))
