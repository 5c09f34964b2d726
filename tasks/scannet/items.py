"""Conversion of a benchmark's rows to items: filtering, ordering and attaching images."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from itertools import batched
from pathlib import Path
from typing import Annotated

from pydantic import Field

from pgt_bench.errors import DataUnavailableError
from pgt_bench.hashing import create_rng
from pgt_bench.inputs import LazyLocation
from pgt_bench.scenes.splits import split_scenes
from pgt_bench.task_kit.ordering import partition_by, shuffle_stratified
from pgt_bench.types import Answer, Context, Facet, Item, ItemSet

from .images import build_scan_images, get_scan_views
from .parsing.grounding import MATCH_IOU
from .scans import SCAN_LOCATION_HINT, Scan, find_scans

logger = logging.getLogger("pgt_bench")
_BLOCK_SIZE = 8  # questions about one scan: enough to share its views, and few enough that a short run meets many scans


@dataclass(frozen=True)
class BenchmarkConfig:
    """The YAML parameters that all these benchmarks have."""

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    official_size: int
    views: bool  # if false, items have a scene and no images
    perspectives: Annotated[int, Field(ge=1, le=8)]  # views in addition to the top view


@dataclass(frozen=True)
class BenchmarkQuestion:
    text: str
    instruction: str
    answer: Answer
    boxes: Sequence[int] = ()  # the input IDs that the question or its answer names


@dataclass(frozen=True)
class AnnotationRow:
    """An annotation. Its question is built lazily, because that may read a scan's mesh."""

    id: str
    scan: str
    location: LazyLocation
    build_question: Callable[[Scan, Sequence[int]], BenchmarkQuestion]  # takes the true IDs of `objects`
    objects: Sequence[int] = ()  # that the question or its answer names, by their IDs in the annotation
    facets: Mapping[str, Facet] = field(default_factory=dict)
    stratum: str = ""

    def resolve_ids(self, scan: Scan) -> list[int]:
        return list(dict.fromkeys(scan.resolve_id(object_id, self.location) for object_id in self.objects))


def build_benchmark_items(context: Context, config: BenchmarkConfig, rows: Iterable[AnnotationRow]) -> ItemSet:
    training = context.split == "train"
    usable = list(_make_ids_unique(rows))
    scans = find_scans(context)
    if training:
        usable = _filter_training_rows(context, usable, scans)
    usable = _filter_usable_rows(context, config, usable, scans)
    for row in usable:
        row.resolve_ids(scans[row.scan])  # raises for an invalid ID before the run starts
    if training and not (usable := [row for row in usable if _has_boxes(row, scans[row.scan])]):
        raise DataUnavailableError("The detector's boxes fit none of the objects that the training rows are about.")
    blocks = _split_blocks(context, usable)

    def build_block(index: int) -> list[Item]:
        return [_build_item(context, config, row, scans[row.scan]) for row in blocks[index]]

    return ItemSet(build_block, len(blocks), len(usable), config.official_size if context.split == "test" else None)


def _make_ids_unique(rows: Iterable[AnnotationRow]) -> Iterator[AnnotationRow]:
    id_counts: Counter[str] = Counter()
    for row in rows:
        id_counts[row.id] += 1
        yield row if id_counts[row.id] == 1 else replace(row, id=f"{row.id}#{id_counts[row.id]}")


def _filter_training_rows(
    context: Context, rows: Sequence[AnnotationRow], scans: Mapping[str, Scan]
) -> list[AnnotationRow]:
    """Remove the rows about val and test rooms, which a training file may contain despite its name."""
    truth = {name: scan.truth for name, scan in scans.items()}
    split = split_scenes(truth.values(), context.scenes or context.data or Path(), context.data)
    retained = [row for row in rows if not split.is_reserved(row.scan, truth.get(row.scan))]
    if not retained:
        raise DataUnavailableError(
            f"There is no training row: a row about a val or test room is never trained on. {split.format_reason()}"
        )
    _warn_skipped_rows(context, rows, retained, "their rooms are in a val or test set")
    return retained


def _filter_usable_rows(
    context: Context, config: BenchmarkConfig, rows: Sequence[AnnotationRow], scans: Mapping[str, Scan]
) -> list[AnnotationRow]:
    """If any scan has geometry, keep only those scans' rows for every model, so that all runs have the same items."""
    with_boxes = [row for row in rows if row.scan in scans]
    if not with_boxes:
        raise DataUnavailableError(f"None of the scans that the rows are about was found. {SCAN_LOCATION_HINT}")
    with_geometry = [row for row in with_boxes if not config.views or scans[row.scan].model_input.has_geometry]
    if not with_geometry and context.pictures:
        raise DataUnavailableError(
            "The scans have boxes but no mesh or points to show, which suits only --blind, a baseline, or a model "
            f"that takes objects. {SCAN_LOCATION_HINT}"
        )
    _warn_skipped_rows(context, rows, with_boxes, "their scans were not found")
    _warn_skipped_rows(context, with_boxes, with_geometry or with_boxes, "their scans have no mesh or points to show")
    return with_geometry or with_boxes


def _warn_skipped_rows(context: Context, rows: Sized, retained: Sized, reason: str) -> None:
    if len(retained) < len(rows):
        logger.warning(f"{context.task}: {len(rows) - len(retained):,} of {len(rows):,} rows are left out: {reason}.")


def _has_boxes(row: AnnotationRow, scan: Scan) -> bool:
    """Whether each object in `row` is matched by a distinct input box. Always true for true boxes."""
    if not scan.model_input.detected:
        return True
    best = {true_id: scan.find_best_box(true_id) for true_id in row.resolve_ids(scan)}
    is_matched = all(scan.get_overlaps(true_id).get(box, 0) >= MATCH_IOU for true_id, box in best.items())
    return is_matched and len(set(best.values())) == len(best)


def _split_blocks(context: Context, rows: Sequence[AnnotationRow]) -> list[Sequence[AnnotationRow]]:
    """Stratify each scan's rows by stratum and facets, split them into blocks, and shuffle all blocks."""
    rng = create_rng(context.task, context.split, context.seed)
    blocks: list[Sequence[AnnotationRow]] = []
    for scan_rows in partition_by(sorted(rows, key=lambda row: row.id), lambda row: row.scan):
        ordered = shuffle_stratified(scan_rows, [lambda row: row.stratum, lambda row: str(row.facets)], rng)
        blocks += batched(ordered, _BLOCK_SIZE)
    return rng.sample(blocks, len(blocks))


def _build_item(context: Context, config: BenchmarkConfig, row: AnnotationRow, scan: Scan) -> Item:
    question = row.build_question(scan, row.resolve_ids(scan))
    has_views = config.views and scan.model_input.has_geometry
    images = build_scan_images(scan.scene, config.perspectives) if has_views else ()
    facets = {**row.facets, "boxes": "detected" if scan.model_input.detected else "true"}
    if scan.model_input.detected and row.objects:
        facets["detector"] = "found" if _has_boxes(row, scan) else "missed"
    if images and question.boxes and context.pictures:
        marked = get_scan_views(scan.scene, config.perspectives).marked
        facets["views"] = "marked" if marked >= set(question.boxes) else "unmarked"
    return Item(
        row.id,
        images,
        question.text,
        # An item's digest covers its details, so runs on different boxes have different items.
        replace(question.answer, details={**question.answer.details, "scene": scan.scene.spec}),
        scan.truth.room,
        question.instruction,
        stratum=row.stratum,
        facets=facets,
        scene=scan.scene,
    )
