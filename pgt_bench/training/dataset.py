"""Mixing as a `Dataset` of both torch and `datasets`, for users' own training loops and for TRL."""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pgt_bench.extras import require_extra
from pgt_bench.inputs import validate_value
from pgt_bench.training.export_rows import build_trl_columns
from pgt_bench.training.instructions import ChatInstructions, RecordSequence, build_llava_turns
from pgt_bench.training.mixing import InstructionMix, MixingConfig
from pgt_bench.training.task_mixture import TaskMixture

try:
    import datasets
    import pyarrow as pa
    from torch.utils.data import Dataset
except ImportError:  # only these are needed here, so the extra is not required up front
    require_extra("train", "MixedDataset")
    raise

_COLUMNS = ("images", "conversations", "loss_weights", "prompt", "completion")


class MixedDataset(datasets.Dataset, Dataset[dict[str, Any]]):  # type: ignore[misc]
    """Wraps LLaVA-style records, or a `datasets` dataset.

    A row has `images` (a list of PIL images), `conversations` (in LLaVA's format), `loss_weights` (one for each
    answer: `weight` for generated ones, 1 for the others), and the same turns as TRL's `prompt` and `completion`.
    Each row is a pure function of its index and the seed, and is built when it is read.
    """

    def __init__(
        self,
        records: RecordSequence,
        pictures: Path | str = ".",
        *,
        mode: str = "replace",
        share: float = 0.3,
        tasks: Sequence[str] = ("pgt",),
        weight: float = 1.0,
        seed: int = 0,
    ) -> None:
        mixing = validate_value(MixingConfig, {"mode": mode, "share": share}, "MixedDataset")
        task_mixture = TaskMixture(dict.fromkeys([tasks] if isinstance(tasks, str) else tasks, 1), seed, weight=weight)
        mix = InstructionMix(ChatInstructions(records, Path(pictures)), task_mixture, mixing)
        # Every cell stores its row's index, so that selecting rows or columns needs no image.
        super().__init__(pa.table(dict.fromkeys(_COLUMNS, pa.array(range(len(mix)), pa.int64()))))
        self.set_transform(_RowLoader(mix))


@dataclass(frozen=True)
class _RowLoader:
    mix: InstructionMix

    def __call__(self, batch: Mapping[str, Sequence[int]]) -> dict[str, list[Any]]:
        rows = list(map(self._load_row, next(iter(batch.values()))))
        return {column: [row[column] for row in rows] for column in batch}

    def _load_row(self, index: int) -> dict[str, Any]:
        example = self.mix.get_example(index)
        conversation, image_count = example.conversations[0], len(example.pictures)
        return {
            "images": [picture.draw() for picture in example.pictures],
            "conversations": build_llava_turns(conversation, image_count),
            "loss_weights": [turn.weight for turn in conversation],
            **build_trl_columns(conversation, image_count),
        }

    def __deepcopy__(self, memo: object) -> Self:
        """`datasets` copies a dataset's transform in most methods, which would copy all the records."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """`datasets` hashes the transform with dill, which traverses records far more slowly than `pickle` does."""
        return _restore_row_loader, (pickle.dumps(self.mix),)


def _restore_row_loader(pickled_mix: bytes) -> _RowLoader:
    return _RowLoader(pickle.loads(pickled_mix))
