"""The rows of Robin3D's and Chat-Scene's annotation files."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pgt_bench.data_engine.task_specs import infer_task_name
from pgt_bench.errors import InputError
from pgt_bench.inputs import validate_value
from pgt_bench.inputs.fields import Verbatim
from pgt_bench.inputs.records import Record, read_records

ID_TOKEN = re.compile(r"<OBJ(\d{3,})>")
_DETECTOR = re.compile("_mask3d|_pointgroup")


class Annotation(BaseModel, extra="allow", frozen=True):
    """A training row. Other keys pass through unread: `obj_id` has a different meaning in each task."""

    scene_id: Verbatim
    prompt: Verbatim
    caption: Verbatim
    task: Verbatim
    rephrased: bool = False
    detected: bool = False  # the IDs refer to a detector's proposals instead of the labeled objects

    @property
    def ids(self) -> list[int]:
        return [int(digits) for digits in ID_TOKEN.findall(f"{self.caption} {self.prompt}")]

    @property
    def record(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


def is_annotation(record: Record) -> bool:
    return "scene_id" in record and record.keys().isdisjoint(("conversations", "messages", "completion"))


def read_annotations(path: Path) -> Iterator[Annotation]:
    return (parse_annotation(record, path, index) for index, record in enumerate(read_records(path)))


def format_row_location(path: Path, index: int) -> str:
    return f"{path}, row {index + 1}"


def parse_annotation(record: Record, path: Path, index: int) -> Annotation:
    location = format_row_location(path, index)
    if "ref_captions" in record and "caption" not in record:
        raise InputError(f"{location}: a row with 'ref_captions' is for scoring, never for training. Use a train file.")
    return validate_value(
        Annotation, record if "task" in record else {**_infer_fields_from_name(path.stem), **record}, location
    )


@cache
def _infer_fields_from_name(name: str) -> Record:
    """Robin3D's rows have no task field, but its file names start with TASK_DETECTOR_SPLIT."""
    name = name.lower()
    return {"task": infer_task_name(name), "rephrased": "_rephrase" in name, "detected": bool(_DETECTOR.search(name))}
