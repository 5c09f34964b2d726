"""Data-parallel training across the processes that `accelerate launch` or `torchrun` started."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from accelerate import PartialState
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from pgt_bench.types.training import LoadedExample, Trainable

type LossFunction = Callable[[Sequence[LoadedExample]], Tensor]

_BARRIER_TIMEOUT = timedelta(days=7)  # other ranks block while rank 0 evaluates


@dataclass(frozen=True)
class DistributedContext:
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        """Only rank 0 evaluates and writes files."""
        return self.rank == 0

    def wait_for_all_ranks(self) -> None:
        if self.world_size > 1:
            distributed.barrier()

    def compute_sum(self, value: float) -> float:
        if self.world_size == 1:
            return value
        summed = torch.tensor(value, dtype=torch.float64, device=PartialState().device)
        distributed.all_reduce(summed)
        return summed.item()


def get_distributed_context() -> DistributedContext:
    """Join the process group, if there is one. With GPUs, this also sets the current CUDA device."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return DistributedContext()
    state = PartialState(cpu=not torch.cuda.is_available(), timeout=_BARRIER_TIMEOUT)
    return DistributedContext(state.process_index, state.num_processes)


class _LossModule(nn.Module):
    def __init__(self, model: Trainable, device: torch.device) -> None:
        super().__init__()
        self.module, self._compute_loss = model.module, model.compute_loss
        self.trigger = nn.Parameter(torch.zeros((), device=device))  # a reduction starts only when a gradient arrives

    def forward(self, examples: Sequence[LoadedExample]) -> Tensor:
        return self._compute_loss(examples) if examples else self.trigger * 0


def distribute_loss(model: Trainable, device: torch.device) -> LossFunction:
    """Return the model's loss function. Call it inside `average_gradients`."""
    if get_distributed_context().world_size == 1:
        return model.compute_loss
    # Every rank builds the same weights from the same seed. A weight that no rank's loss reaches keeps no gradient.
    module = DistributedDataParallel(_LossModule(model, device), init_sync=False, find_unused_parameters=True)
    module.broadcast_buffers = False  # a collective in `forward` would deadlock when a rank has no example
    return module


@contextmanager
def average_gradients(compute_loss: LossFunction) -> Iterator[None]:
    """Reduce once on exit, in a pass without examples, because ranks can make different numbers of passes."""
    if not isinstance(compute_loss, DistributedDataParallel):
        yield
        return
    with compute_loss.no_sync():
        yield
    compute_loss(()).backward()
