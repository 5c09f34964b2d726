"""Finds the complete `checkpoint-N` directories that a trainer has written."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path

from pgt_bench.errors import InputError
from pgt_bench.extras import require_extra

logger = logging.getLogger("pgt_bench")
_CHECKPOINT_NAME = re.compile(r"checkpoint-(\d+)")
_TRAINER_STATE = "trainer_state.json"  # the last file that transformers' Trainer writes


def get_step(directory: Path) -> int | None:
    match = _CHECKPOINT_NAME.fullmatch(directory.name)
    return int(match[1]) if match else None


def has_own_weights(directory: Path) -> bool:
    return any(directory.glob("*.safetensors"))


def list_checkpoints(directory: Path) -> list[Path]:
    return [path for path in directory.glob("checkpoint-*") if get_step(path) is not None and path.is_dir()]


def select_complete_checkpoints(directories: Iterable[Path]) -> list[Path]:
    """Return those that can be loaded, in order of step, and log why each other one is skipped."""
    require_extra("hf", "A local checkpoint")
    from .weight_files import check_weight_files

    complete = []
    for directory in sorted(directories, key=lambda path: (path.parent, get_step(path) or 0, path.name)):
        try:
            check_weight_files(directory)
            _check_trainer_state(directory)
            complete.append(directory)
        except InputError as error:
            logger.warning("Skipping %s. %s", directory, error)
    return complete


def _check_trainer_state(directory: Path) -> None:
    """The weights are written before the processor's files, so they alone do not show that a save has ended."""
    step = get_step(directory)
    saved_steps = [
        get_step(path) or 0 for path in list_checkpoints(directory.parent) if (path / _TRAINER_STATE).exists()
    ]
    if step is not None and saved_steps and step > max(saved_steps):
        raise InputError(f"It has no {_TRAINER_STATE}, unlike the earlier checkpoints, so it is still being written.")
