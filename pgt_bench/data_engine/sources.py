"""The sources of the mix's rows: a task's training split, or an annotation file."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

import xxhash

from pgt_bench.data_engine.annotations import Annotation, format_row_location, parse_annotation
from pgt_bench.data_engine.id_mapping import ProposalMapper, map_to_file_ids, remap_ids
from pgt_bench.data_engine.scenes import TrainingScenes, attach_views
from pgt_bench.data_engine.task_specs import TASK_SPECS, MixPart, get_mix_part
from pgt_bench.errors import DataUnavailableError, InputError
from pgt_bench.hashing import create_rng
from pgt_bench.inputs.records import Record, open_records
from pgt_bench.prompts import build_prompt
from pgt_bench.registry import Task, find_task
from pgt_bench.scenes.built_in import get_room_split
from pgt_bench.training.export_rows import ExportedItem
from pgt_bench.types import ItemSet, Picture, Split

_MIN_NEW_FRACTION = 0.05  # a task ends after a pass over stored scenes with this fraction of new rows or less
_BLOOM_FILTER_BITS = 2**26  # after a million rows, 1.5% of new rows are false positives, and are skipped


class AnnotationRow(NamedTuple):
    annotation: Annotation
    pictures: tuple[Picture, ...] = ()
    origin: ExportedItem | None = None  # None for a row of an annotation file; its object IDs are never remapped


class RowSource(NamedTuple):
    part: MixPart
    rows: Iterator[AnnotationRow]


@dataclass(frozen=True)
class SourceFactory:
    scenes: TrainingScenes
    seed: int
    views: bool  # rows come with images, and have the IDs that are marked in them
    proposals: ProposalMapper | None
    split: Split = "train"
    _bloom_filter: bytearray = field(default_factory=lambda: bytearray(_BLOOM_FILTER_BITS // 8))

    def open_task(self, task: Task) -> RowSource:
        """Raise DataUnavailableError now if the task has no training data."""
        if self.scenes.scenes and any(scene.detected for scene in self.scenes.stored.values()):
            raise InputError("Give a detector's boxes with --proposals, and the true scans or boxes with --scenes.")
        spec_name, parameters = _get_spec_name(task), dict(task.definition.parameters)
        if "amounts" in parameters:
            parameters["amounts"] = {**parameters["amounts"], "views": self.views}
        else:
            parameters["views"] = self.views
        task = replace(task, definition=replace(task.definition, parameters=parameters))
        items = self._open_items(task, self.seed)
        return RowSource(get_mix_part(spec_name), self._iterate_task_rows(task, spec_name, items))

    def open_file(self, path: Path) -> list[RowSource]:
        """Return a source for each part in the file. Rows are shuffled, because files are sorted by scene."""
        by_part: dict[MixPart, array[int]] = defaultdict(lambda: array("I"))

        def check_record(record: Record, index: int) -> None:
            row, location = parse_annotation(record, path, index), format_row_location(path, index)
            self.scenes.reject_test_scene(row.scene_id, location)
            by_part[get_mix_part(row.task, row.rephrased)].append(index)

        def iterate_rows(indices: array[int]) -> Iterator[AnnotationRow]:
            create_rng("annotations", self.seed).shuffle(indices)
            for index in indices:
                row, location = parse_annotation(records[index], path, index), format_row_location(path, index)
                if self.views:
                    pictures, visible_rows = attach_views(self.scenes.load_row_scene(row, location), [row])
                    yield from (AnnotationRow(row, pictures) for row in visible_rows)
                elif row.detected or not self.proposals:
                    yield AnnotationRow(row)
                else:
                    self.scenes.check_row(row, location)
                    yield from self._remap_to_proposals(row)

        records = open_records(path, check_record)
        return [RowSource(part, iterate_rows(indices)) for part, indices in by_part.items()]

    def _open_items(self, task: Task, seed: int) -> ItemSet:
        return task.open(self.split, seed, self.scenes.data, scenes=self.scenes.scenes)

    def _iterate_task_rows(self, task: Task, spec_name: str, items: ItemSet) -> Iterator[AnnotationRow]:
        """Built-in rooms are infinite, and a benchmark has one pass. Stored scenes have a pass for each new seed."""
        if items.blocks is None or items.size is not None:
            yield from self._iterate_item_rows(task, spec_name, items)
            return
        for pass_index in count(1):
            row_count = new_count = 0
            for row in self._iterate_item_rows(task, spec_name, items):
                row_count += 1
                if self._is_new(row):
                    new_count += 1
                    yield row
            if new_count <= _MIN_NEW_FRACTION * row_count:
                return
            try:
                items = self._open_items(task, create_rng("pass", self.seed, pass_index).getrandbits(31))
            except DataUnavailableError:  # in a sparse scene, this seed found no unambiguous question
                return

    def _iterate_item_rows(self, task: Task, spec_name: str, items: ItemSet) -> Iterator[AnnotationRow]:
        """Yield a row for each item, except for items that name an object without a visible ID."""
        for item in chain.from_iterable(map(items.block, count() if items.blocks is None else range(items.blocks))):
            if item.scene is None or item.facets.get("views") == "unmarked":
                continue
            scene_id, origin = item.scene.name, ExportedItem(task.name, item)
            row = Annotation(scene_id=scene_id, prompt=build_prompt(item), caption=item.answer.target, task=spec_name)
            if self.views or (get_room_split(scene_id) and not self.proposals):
                yield AnnotationRow(row, item.pictures, origin)
            elif remapped := remap_ids(row, map_to_file_ids(item.scene, self.scenes.stored[scene_id])):
                if self.proposals:
                    yield from self._remap_to_proposals(remapped, origin)
                else:
                    yield AnnotationRow(remapped, (), origin)

    def _remap_to_proposals(self, row: Annotation, origin: ExportedItem | None = None) -> Iterator[AnnotationRow]:
        truth = self.scenes.stored.get(row.scene_id)
        if self.proposals and truth and (remapped := self.proposals.remap_row(row, truth)):
            yield AnnotationRow(remapped, (), origin)

    def _is_new(self, row: AnnotationRow) -> bool:
        """This uses a Bloom filter with one hash, because a set would grow with the output."""
        key = "\n".join([row.annotation.scene_id, row.annotation.prompt, *(picture.spec for picture in row.pictures)])
        byte, bit = divmod(xxhash.xxh3_64_intdigest(key.encode(errors="replace")) % _BLOOM_FILTER_BITS, 8)
        is_duplicate = self._bloom_filter[byte] >> bit & 1
        self._bloom_filter[byte] |= 1 << bit
        return not is_duplicate


def _get_spec_name(task: Task) -> str:
    """A user's copy of a task file counts as the task that it was copied from."""
    sources = ((name, source) for name, spec in TASK_SPECS.items() for source in (name, *spec.variants))
    copied = (name for name, source in sources if find_task(source).definition.items == task.definition.items)
    if spec_name := task.name if task.name in TASK_SPECS else next(copied, None):
        return spec_name
    raise InputError(f"{task.name} is not among the tasks of Robin3D's mix, which are {', '.join(TASK_SPECS)}.")
