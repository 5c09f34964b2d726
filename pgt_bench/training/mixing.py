"""Mixes generated questions into instruction data. The trainer, `augment` and `MixedDataset` all use this."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from pgt_bench.errors import InputError
from pgt_bench.hashing import create_rng
from pgt_bench.pictures.layouts import layout_of
from pgt_bench.training.instructions import InstructionData
from pgt_bench.training.task_mixture import TaskMixture
from pgt_bench.types.training import Example

UnitFraction = Annotated[float, Field(ge=0, le=1)]


class MixingConfig(BaseModel, extra="forbid", frozen=True):
    """overlay: draw a task on an image and append its question. replace: swap the record. add: append records."""

    mode: Literal["overlay", "replace", "add"] = "replace"
    share: UnitFraction = 0.3  # of the records with an image; for `add`, of all records


@dataclass(frozen=True)
class InstructionMix:
    instructions: InstructionData
    task_mixture: TaskMixture
    mixing: MixingConfig

    def __post_init__(self) -> None:
        items = self.task_mixture.validate_tasks()
        try:
            for item in items if self.mixing.mode == "overlay" else ():
                layout_of(item.pictures[0])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError("Only the tasks of the `pgt` group can be overlaid on a picture.") from error

    def __len__(self) -> int:
        record_count = len(self.instructions)
        return record_count + (round(record_count * self.mixing.share) if self.mixing.mode == "add" else 0)

    def get_example(self, index: int) -> Example:
        return self.get_example_and_change(index)[0]

    def get_example_and_change(self, index: int) -> tuple[Example, Literal["kept", "overlaid", "generated"]]:
        if not 0 <= index < len(self):
            raise IndexError(index)
        if index >= len(self.instructions):
            return self.task_mixture.get_example(index - len(self.instructions)), "generated"
        original = self.instructions.get_example(index)
        is_selected = create_rng("mix", self.task_mixture.seed, index).random() < self.mixing.share
        if not is_selected or not original.pictures or self.mixing.mode == "add":
            return original, "kept"
        if self.mixing.mode == "replace":
            return self.task_mixture.get_example(index), "generated"
        # With several images, the question would be ambiguous.
        return (self._overlay_task(original, index), "overlaid") if len(original.pictures) == 1 else (original, "kept")

    def _overlay_task(self, original: Example, index: int) -> Example:
        generated = self.task_mixture.get_example(index)
        picture = layout_of(generated.pictures[0]).build_picture(original.pictures[0])
        conversation = original.conversations[0] + generated.conversations[0]
        return replace(original, pictures=(picture,), conversations=(conversation,))
