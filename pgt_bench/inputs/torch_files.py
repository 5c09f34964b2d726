"""A reader for `torch.save` files that executes no pickled code."""

from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from pgt_bench.errors import InputError
from pgt_bench.extras import require_extra


def read_tensors(path: Path) -> Any:
    require_extra("hf", f"Reading {path}")
    import torch

    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (UnpicklingError, RuntimeError, EOFError, OSError, LookupError) as error:
        raise InputError(
            f"{path} is damaged, or holds more than tensors, numbers and text. Other objects are never loaded, "
            "since they could run code."
        ) from error
