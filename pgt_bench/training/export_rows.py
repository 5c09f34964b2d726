"""The row that each export format has for an item."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from pgt_bench.prompts import build_prompt, format_with_placeholders, interleave_images
from pgt_bench.scoring.rewards import encode_ground_truth
from pgt_bench.types import Item, Split
from pgt_bench.types.training import Conversation, Turn

ParquetFormat = Literal["parquet", "grpo", "verl"]


@dataclass(frozen=True)
class ExportedItem:
    task: str
    item: Item

    @property
    def conversation(self) -> Conversation:
        return (Turn(build_prompt(self.item), self.item.answer.target),)

    @property
    def metadata(self) -> dict[str, Any]:
        twin = self.item.sets.get("twin")
        return {
            "id": self._qualify_key(self.item.id),
            "task": self.task,
            "twin": twin and self._qualify_key(twin),
            "facets": dict(self.item.facets),
        }

    def _qualify_key(self, key: str) -> str:
        """A key is unique only within its task, and an export may have several tasks."""
        return key if key.startswith(f"{self.task}-") else f"{self.task}-{key}"


@dataclass(frozen=True)
class RowContext:
    index: int
    split: Split
    uses_parts: bool  # a message's content is a list of parts instead of text


def build_trl_columns(conversation: Conversation, image_count: int, uses_parts: bool = True) -> dict[str, Any]:
    """Return the first question as `prompt`, on which TRL computes no loss, and the other turns as `completion`."""

    def build_message(role: str, text: str, count: int = 0) -> dict[str, Any]:
        if not uses_parts:  # TRL puts the images before such a text
            return {"role": role, "content": "".join(interleave_images(text, [""] * count, str))}
        images = [{"type": "image"} for _ in range(count)]
        return {"role": role, "content": interleave_images(text, images, lambda part: {"type": "text", "text": part})}

    first, *rest = [pair for turn in conversation for pair in (("user", turn.question), ("assistant", turn.answer))]
    return {"prompt": [build_message(*first, image_count)], "completion": [build_message(*pair) for pair in rest]}


def _build_metadata_columns(exported: ExportedItem) -> dict[str, Any]:
    """Each task has its own facets, and a column has one type, so they are JSON text."""
    return exported.metadata | {"facets": json.dumps(dict(exported.item.facets))}


def _build_sft_row(exported: ExportedItem, context: RowContext) -> dict[str, Any]:
    turns = build_trl_columns(exported.conversation, len(exported.item.pictures), context.uses_parts)
    return turns | _build_metadata_columns(exported)


def _build_grpo_row(exported: ExportedItem, context: RowContext) -> dict[str, Any]:
    row = {key: value for key, value in _build_sft_row(exported, context).items() if key != "completion"}
    return row | {"answer": exported.item.answer.target, "ground_truth": encode_ground_truth(exported.item)}


def _build_verl_row(exported: ExportedItem, context: RowContext) -> dict[str, Any]:
    item = exported.item
    details = {"split": context.split, "index": context.index, "answer": item.answer.target}
    return {
        "data_source": exported.task,  # verl reports validation scores for each value
        "prompt": [{"role": "user", "content": format_with_placeholders(build_prompt(item), len(item.pictures))}],
        "ability": "spatial",
        "reward_model": {"style": "rule", "ground_truth": encode_ground_truth(item)},
        "extra_info": details | _build_metadata_columns(exported),
    }


# Each returns every column but `images`.
ROW_BUILDERS: dict[ParquetFormat, Callable[[ExportedItem, RowContext], dict[str, Any]]] = {
    "parquet": _build_sft_row,
    "grpo": _build_grpo_row,
    "verl": _build_verl_row,
}
