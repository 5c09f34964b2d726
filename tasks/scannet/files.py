"""Finding a benchmark's official files, and reading their rows."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from pgt_bench.errors import DataUnavailableError, InputError
from pgt_bench.inputs.fields import CASE_INSENSITIVE, Text
from pgt_bench.scenes.metadata_files import find_metadata_files
from pgt_bench.types import Context

_EVALUATION_SPLIT = re.compile(r"val|test", re.IGNORECASE)


def _require_words(text: str) -> str:
    if not re.search(r"[^\W_]", text):
        raise ValueError("it has no words")
    return text


NonEmptyText = Annotated[Text, AfterValidator(_require_words)]
ScanName = Annotated[NonEmptyText, CASE_INSENSITIVE]
ObjectId = Annotated[int, Field(ge=0)]


def get_official_split(context: Context, test_split: str = "val") -> str:
    """Return the benchmark's name for `context.split`. Most withhold their test answers, so papers report val."""
    return {"train": "train", "validation": "val", "test": test_split}[context.split]


def find_files(context: Context, pattern: str) -> list[Path]:
    root = context.scenes or context.data
    return find_metadata_files(root, context.data, pattern) if root else []


def find_split_files(context: Context, pattern: str) -> list[Path]:
    """For training, skip files whose name contains "val" or "test", such as one that ends in _trainval."""
    files = find_files(context, pattern)
    return [file for file in files if context.split != "train" or not _EVALUATION_SPLIT.search(file.name)]


def find_official_file(context: Context, name: str, source: str) -> Path:
    """Return the file `name`, or else one whose stem has a suffix, such as a sample or a second download."""
    files = find_split_files(context, name) or find_split_files(context, f"{Path(name).stem}*{Path(name).suffix}")
    if not files:
        raise build_missing_file_error(name, source)
    if len(files) > 1:
        raise InputError(f"{files[0]} and {files[1]} could both be {name}. Give that name to the one to use.")
    return files[0]


def build_missing_file_error(name: str, source: str) -> DataUnavailableError:
    return DataUnavailableError(f"Put {name}, from {source}, in the --data directory or up to two levels below it.")
