"""The training loop."""

import math
from collections.abc import Generator
from contextlib import closing, nullcontext
from pathlib import Path
from time import monotonic
from typing import Any

import torch

from pgt_bench.errors import RunStoppedError
from pgt_bench.hashing import create_rng
from pgt_bench.prefetch import count_prefetch_threads, map_in_background
from pgt_bench.training.batches import Batch
from pgt_bench.training.checkpoint import load_checkpoint, save_checkpoint
from pgt_bench.training.distributed import distribute_loss, get_distributed_context
from pgt_bench.training.gradients import GradientAccumulator
from pgt_bench.training.loss_logging import open_loss_log
from pgt_bench.training.optimizers import build_optimizer
from pgt_bench.training.recipe import Recipe
from pgt_bench.training.schedule import TrainingSchedule
from pgt_bench.types.training import Trainable

CHECKPOINT_FILE = "checkpoint.safetensors"


def fit_model(
    model: Trainable, schedule: TrainingSchedule, recipe: Recipe, directory: Path, quiet: bool = False
) -> list[float]:
    """Train, resuming from the checkpoint in `directory` if there is one. Return the loss of each step."""
    context = get_distributed_context()
    weights = {name: weight for name, weight in model.module.named_parameters() if weight.requires_grad}
    device = next(iter(weights.values())).device
    optimizer = build_optimizer(model.module, recipe)
    # One example saturates a CPU, and a second would only add padding.
    micro_batch = recipe.micro_batch or (1 if device.type == "cpu" else 8)
    path = directory / CHECKPOINT_FILE
    losses = load_checkpoint(path, weights, optimizer) if path.exists() else []
    shard = schedule.select_shard(context.rank, context.world_size)
    local_batches = _prefetch_batches(shard, len(losses), device, context.world_size)
    accumulator = GradientAccumulator(model, distribute_loss(model, device), micro_batch, context)
    saved_at = monotonic()
    model.module.train()
    log = open_loss_log(directory, len(schedule), losses, quiet) if context.is_main_process else nullcontext()
    with closing(local_batches), log as log_step:
        for step, (batch, learning_rate) in enumerate(local_batches, len(losses)):
            seed = create_rng("dropout", schedule.seed, step).getrandbits(63) + context.rank
            loss = accumulator.accumulate_gradients(batch, seed)
            norm = float(torch.nn.utils.clip_grad_norm_(weights.values(), recipe.max_gradient_norm))
            if not (math.isfinite(loss) and math.isfinite(norm)):
                status = f"The last good checkpoint is {path}." if path.exists() else "No checkpoint was written yet."
                raise RunStoppedError(
                    f"The loss is not finite at step {step + 1}. {status} Try a lower learning_rate, in a new --output."
                )
            if step in schedule.reset_steps:
                optimizer.state.clear()
            optimizer.param_groups[0]["lr"] = learning_rate
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss)
            if log_step:
                log_step(learning_rate)
                if len(losses) == len(schedule) or monotonic() - saved_at >= 60 * recipe.checkpoint_minutes:
                    save_checkpoint(path, weights, optimizer, losses)
                    saved_at = monotonic()
    return losses


def _prefetch_batches(
    schedule: Any, first_step: int, device: torch.device, world_size: int = 1
) -> Generator[tuple[Batch, float]]:
    """Prefetch in threads: a worker process would import the caller's `__main__` module, and so run it again."""
    # On a CPU the model already uses every core.
    thread_count = 0 if device.type == "cpu" else max(1, count_prefetch_threads() // world_size)
    return map_in_background(schedule.__getitem__, range(first_step, len(schedule)), thread_count, lambda: thread_count)
