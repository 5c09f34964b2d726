"""Writes training data for other trainers, streaming one example at a time."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import batched, islice, starmap, tee
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from pgt_bench.atomic_write import replace_atomically
from pgt_bench.data_engine.sources import AnnotationRow
from pgt_bench.errors import InputError
from pgt_bench.extras import require_extra
from pgt_bench.inputs.records import write_records
from pgt_bench.prompts import get_leading_text
from pgt_bench.training.augmentation import RecordAugmenter
from pgt_bench.training.export_directory import SOURCE_LINK, encode_image, open_export, save_image
from pgt_bench.training.export_rows import ROW_BUILDERS, ExportedItem, ParquetFormat, RowContext
from pgt_bench.training.instructions import ChatInstructions, build_llava_turns
from pgt_bench.training.mixing import InstructionMix, MixingConfig
from pgt_bench.training.task_mixture import TaskMixture
from pgt_bench.types import Answer, Item, Split

_ROWS_PER_GROUP = 100
_IMAGE_CACHE_SIZE = 64  # enough for the views of the current scene of every task in a mix
_IMAGE_FEATURES = {"images": {"feature": {"_type": "Image"}, "_type": "List"}}
_PARQUET_METADATA = {"huggingface": json.dumps({"info": {"features": _IMAGE_FEATURES}})}  # `datasets` decodes these


def iterate_exported_items(task_mixture: TaskMixture) -> Iterator[ExportedItem]:
    return starmap(ExportedItem, task_mixture.iterate_items())


def convert_rows_to_items(rows: Iterable[AnnotationRow]) -> Iterator[ExportedItem]:
    """A row of an annotation file has no item, so its caption becomes a text answer."""
    for index, (row, pictures, origin) in enumerate(rows):
        answer = Answer("text", row.caption)
        yield origin or ExportedItem(row.task, Item(f"row-{index}", pictures, row.prompt, answer, row.scene_id))


def write_annotations(rows: Iterable[AnnotationRow], max_questions: int | None, output_directory: Path) -> Path:
    """Robin3D's loader requires an `obj_id` in each row, and a dummy 0 where there is no object."""
    records = (
        {"obj_id": next(iter(row.ids), 0), **row.record, **(origin.metadata if origin else {}), "task": row.task}
        for row, _, origin in islice(rows, max_questions)
    )
    with open_export(output_directory / "annotations.json") as path:
        return write_records(path, _track_progress(records, max_questions))


def write_llava(items: Iterable[ExportedItem], max_questions: int | None, output_directory: Path) -> Path:
    def build_record(exported: ExportedItem) -> dict[str, Any]:
        names = [save_image(picture, output_directory, "png") for picture in exported.item.pictures]
        turns = build_llava_turns(exported.conversation, len(names))
        return {**exported.metadata, "image": names[0] if len(names) == 1 else names, "conversations": turns}

    with open_export(output_directory / "data.json") as path:
        return write_records(path, _track_progress(map(build_record, islice(items, max_questions)), max_questions))


def write_parquet(
    items: Iterable[ExportedItem],
    max_questions: int | None,
    output_directory: Path,
    format: ParquetFormat = "parquet",
    split: Split = "train",
) -> Path:
    """Write an `images` column and those of `format`, to a file whose name tells `datasets` its split."""
    require_extra("datasets", f"--format {format}")
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    encode_cached = lru_cache(_IMAGE_CACHE_SIZE)(encode_image)
    # A file has one schema. TRL's contents are lists of parts if the first items place images inside their text.
    items, preview = tee(islice(items, max_questions))
    first_items = list(islice(preview, _ROWS_PER_GROUP))
    del preview
    is_trl_format = format != "verl"
    uses_parts = is_trl_format and any(map(_has_leading_text, first_items))

    def build_row(index: int, exported: ExportedItem) -> dict[str, Any]:
        if is_trl_format and not uses_parts and _has_leading_text(exported):
            raise InputError(
                f"{exported.task} item '{exported.item.id}' has <image> inside its question, and the first "
                f"{_ROWS_PER_GROUP} items do not. Move such an item to the start, or use --format llava."
            )
        images = [{"bytes": encode_cached(picture, "png"), "path": None} for picture in exported.item.pictures]
        return {"images": images, **ROW_BUILDERS[format](exported, RowContext(index, split, uses_parts))}

    with open_export(output_directory / f"{split}.parquet") as path:
        schema = _build_schema(build_row(0, first_items[0]), uses_parts)
        rows = _track_progress(starmap(build_row, enumerate(items)), max_questions)
        with replace_atomically(path) as temporary_path, ParquetWriter(temporary_path, schema) as writer:
            for row_group in batched(rows, _ROWS_PER_GROUP):
                writer.write_table(pa.Table.from_pylist(list(row_group), schema))
        return path


def write_augmented(
    instructions: ChatInstructions, task_mixture: TaskMixture, mixing: MixingConfig, output_directory: Path
) -> tuple[Path, Counter[str]]:
    """Write the mix in the input's schema, with paths relative to `output_directory`. Return the file and counts."""
    mix = InstructionMix(instructions, task_mixture, mixing)
    augmenter = RecordAugmenter(instructions, mix, output_directory)
    with open_export(output_directory / "data.json") as path:
        (output_directory / SOURCE_LINK).symlink_to(instructions.image_directory.resolve(), target_is_directory=True)
        return write_records(path, _track_progress(map(augmenter.build, range(len(mix))), len(mix))), augmenter.counts


def _track_progress(rows: Iterable[dict[str, Any]], total: int | None) -> Iterable[dict[str, Any]]:
    console = Console(stderr=True)
    return track(rows, "Writing", total, console=console, transient=True, disable=not console.is_terminal)


def _build_schema(row: Mapping[str, Any], uses_parts: bool) -> Any:
    """Return the schema of rows like `row`. Inference would give no type to a value that is None in the first rows."""
    import pyarrow as pa

    content = pa.list_(pa.struct({"type": pa.string(), "text": pa.string()})) if uses_parts else pa.string()
    messages = pa.list_(pa.struct({"role": pa.string(), "content": content}))
    images = pa.list_(pa.struct({"bytes": pa.binary(), "path": pa.string()}))
    types = {"images": images, "prompt": messages, "completion": messages, "index": pa.int64()}

    def list_fields(record: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: pa.struct(list_fields(value)) if isinstance(value, dict) else types.get(name, pa.string())
            for name, value in record.items()
        }

    return pa.schema(list_fields(row), _PARQUET_METADATA)


def _has_leading_text(exported: ExportedItem) -> bool:
    return bool(get_leading_text(exported.conversation[0].question, len(exported.item.pictures)))
