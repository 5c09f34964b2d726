"""ScanRefer, and the two benchmarks that were made from it: Multi3DRefer and Scan2Cap."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from pgt_bench.extras import require_extra
from pgt_bench.inputs import LazyLocation, read_json_rows
from pgt_bench.inputs.fields import CASE_INSENSITIVE
from pgt_bench.scenes.id_tokens import format_id
from pgt_bench.scenes.labels import clean_label, is_nameable
from pgt_bench.scenes.scannet import read_coarse_classes
from pgt_bench.types import Answer, Context, ItemSet

from .files import NonEmptyText, ObjectId, ScanName, find_files, find_official_file, get_official_split
from .grounding import build_multi_object_question, build_single_object_question
from .items import AnnotationRow, BenchmarkConfig, BenchmarkQuestion, build_benchmark_items
from .scans import Scan


@dataclass(frozen=True)
class _Description:
    scene_id: ScanName
    object_id: ObjectId  # a string in the official files
    object_name: NonEmptyText
    ann_id: int
    description: NonEmptyText

    @property
    def id(self) -> str:
        return f"{self.scene_id}-{self.object_id}-{self.ann_id}"


@dataclass(frozen=True)
class _MultiDescription:
    scene_id: ScanName
    object_ids: list[ObjectId]
    ann_id: int
    description: NonEmptyText
    eval_type: Annotated[Literal["zt_wo_d", "zt_w_d", "st_wo_d", "st_w_d", "mt"], CASE_INSENSITIVE]

    def __post_init__(self) -> None:
        if self.eval_type.startswith("zt") == bool(self.object_ids):
            raise ValueError(f"a row of the type {self.eval_type} cannot have the object_ids {self.object_ids}")


def scanrefer_items(context: Context, *, amounts: BenchmarkConfig) -> ItemSet:
    descriptions = _read_descriptions(context)
    subsets = _assign_subsets(context, [row for _, row in descriptions])
    rows = []
    for location, row in descriptions:
        subset = subsets.get((row.scene_id, row.object_id))
        build_question = partial(build_single_object_question, row.description, subset=subset)
        facets = {"subset": subset} if subset else {}
        rows.append(AnnotationRow(row.id, row.scene_id, location, build_question, [row.object_id], facets))
    return build_benchmark_items(context, amounts, rows)


def multi3drefer_items(context: Context, *, amounts: BenchmarkConfig) -> ItemSet:
    name = f"multi3drefer_{get_official_split(context)}.json"
    path = find_official_file(context, name, "https://github.com/3dlg-hcvc/M3DRef-CLIP")
    rows = (
        AnnotationRow(
            f"{row.scene_id}-{row.ann_id}",
            row.scene_id,
            location,
            partial(build_multi_object_question, row.description, subset=row.eval_type),
            row.object_ids,
            {"subset": row.eval_type},
        )
        for location, row in read_json_rows(path, _MultiDescription)
    )
    return build_benchmark_items(context, amounts, rows)


def scan2cap_items(context: Context, *, amounts: BenchmarkConfig) -> ItemSet:
    rows = _build_caption_rows(_read_descriptions(context), context.split == "train")
    if context.split != "train":
        require_extra("scannet", "Scoring Scan2Cap")
    return build_benchmark_items(context, amounts, rows)


def _read_descriptions(context: Context) -> list[tuple[LazyLocation, _Description]]:
    name = f"ScanRefer_filtered_{get_official_split(context)}.json"
    path = find_official_file(context, name, "https://github.com/daveredrum/ScanRefer")
    return list(read_json_rows(path, _Description))


def _assign_subsets(context: Context, rows: Sequence[_Description]) -> dict[tuple[str, int], str]:
    """An object is "unique" if no other described object in its scan has its coarse class; {} without the table."""
    tables = find_files(context, "scannetv2-labels.combined.tsv")
    if not tables:
        return {}
    coarse = read_coarse_classes(tables[0])
    classes = {(row.scene_id, row.object_id): coarse.get(clean_label(row.object_name), "others") for row in rows}
    counts = Counter((scan, name) for (scan, _), name in classes.items())
    return {key: "unique" if counts[key[0], name] == 1 else "multiple" for key, name in classes.items()}


def _build_caption_rows(
    descriptions: Sequence[tuple[LazyLocation, _Description]], training: bool
) -> Iterator[AnnotationRow]:
    """Yield a row for each object, with all its descriptions as references; for training, one for each description."""
    captions: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for location, row in descriptions:
        object_captions = captions[row.scene_id][row.object_id]
        object_captions.append(row.description)
        label = clean_label(row.object_name)
        if training:
            row_id, build_question = row.id, partial(_build_caption_question, label, [row.description], ())
        elif len(object_captions) == 1:  # both collections are complete by the time the question is built
            row_id = f"{row.scene_id}-{row.object_id}"
            build_question = partial(_build_caption_question, label, object_captions, captions[row.scene_id].keys())
        else:
            continue
        yield AnnotationRow(row_id, row.scene_id, location, build_question, [row.object_id])


def _build_caption_question(
    label: str, references: Sequence[str], described: Collection[int], scan: Scan, targets: Sequence[int]
) -> BenchmarkQuestion:
    (target,) = targets
    box, iou = _find_captioned_box(scan, target, described) if scan.model_input.detected else (target, 1.0)
    text = re.sub(r"(?:^|(?<=[.!?] ))[a-z]", lambda letter: letter[0].upper(), " ".join(references[0].split()))
    classes = sorted(filter(is_nameable, scan.truth.labels))  # to detect a caption of another object
    details = {"label": label, "classes": classes, "references": list(references), "iou": iou}
    answer = Answer("scan2cap", text, details=details)
    question = f"Describe {format_id(box)}: what it looks like, then where it is in the room."
    return BenchmarkQuestion(
        question, "The ID is the number marked on the object. Use one or two short sentences.", answer, [box]
    )


def _find_captioned_box(scan: Scan, target: int, described: Collection[int]) -> tuple[int, float]:
    """Assign each box to the described object that it overlaps most, and return the target's best box and its IoU.

    A target with no assigned box gets its best-overlapping box and an IoU of 0, so the reply scores nothing.
    """
    candidates = sorted({target, *(scan.truth.duplicate_ids.get(object_id, object_id) for object_id in described)})
    assigned = {
        box: iou
        for box, iou in scan.get_overlaps(target).items()
        if max(candidates, key=lambda candidate: scan.get_overlaps(candidate).get(box, 0.0)) == target
    }
    return max(assigned.items(), key=lambda entry: entry[1], default=(scan.find_best_box(target), 0.0))
