"""Robin3D's and Chat-Scene's annotation files as instruction data."""

from array import array
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pgt_bench.data_engine.annotations import format_row_location, is_annotation, parse_annotation
from pgt_bench.data_engine.scenes import TrainingScenes, attach_views
from pgt_bench.errors import InputError
from pgt_bench.inputs.records import Record, RecordFile, open_records, read_records
from pgt_bench.types.training import Example, Turn

_MAX_FALLBACK_EXAMPLES = 100


@dataclass(frozen=True, eq=False)
class AnnotatedScenes:
    """An example is a few rows about one scene. They share its encoding, and do not attend to each other."""

    file: RecordFile
    rows: NDArray[np.intp]  # indices into `file`, ordered by example
    starts: NDArray[np.intp]  # the offset of each example in `rows`, followed by `len(rows)`
    scenes: TrainingScenes
    views: bool

    def __len__(self) -> int:
        return len(self.starts) - 1

    def get_scene_keys(self) -> set[str]:
        return self.scenes.get_checked_keys()

    def get_example(self, index: int) -> Example:
        """Views leave many objects of a real scan unmarked. If no row remains, return the next example instead."""
        for offset in range(_MAX_FALLBACK_EXAMPLES):
            if (example := self._build_example((index + offset) % len(self))).conversations:
                return example
        location = format_row_location(self.file.path, self.rows[self.starts[index]])
        raise InputError(f"{location}: too many consecutive rows name objects that no view shows clearly.")

    def _build_example(self, index: int) -> Example:
        row_indices = self.rows[self.starts[index] : self.starts[index + 1]].tolist()
        rows = [parse_annotation(self.file[row_index], self.file.path, row_index) for row_index in row_indices]
        locations = (format_row_location(self.file.path, row_index) for row_index in row_indices)
        [scene] = set(map(self.scenes.load_row_scene, rows, locations, strict=True))
        pictures, rows = attach_views(scene, rows) if self.views else ((), rows)
        return Example(str(index), pictures, tuple((Turn(row.prompt, row.caption),) for row in rows), scene)


def open_annotations(
    path: Path, scenes: TrainingScenes, views: bool = True, rows_per_example: int = 1
) -> AnnotatedScenes | None:
    """Return None if `path` is not an annotation file. Every row is validated against its scene before training."""
    if not is_annotation(next(read_records(path))):
        return None
    names: dict[str, int] = {}
    scene_indices = array("I")

    def check_record(record: Record, index: int) -> None:
        row = parse_annotation(record, path, index)
        scenes.check_row(row, format_row_location(path, index))
        scene_indices.append(names.setdefault(row.scene_id, len(names)))

    file = open_records(path, check_record)
    by_name = np.argsort(np.argsort(list(names)))[np.asarray(scene_indices)]  # twin rooms become adjacent
    rows = np.argsort(by_name, kind="stable")
    scene = by_name[rows]
    index_in_scene = (np.arange(len(rows)) - np.searchsorted(scene, scene)) // rows_per_example  # of each row's example
    order = np.argsort(index_in_scene, kind="stable")
    starts = np.flatnonzero(np.diff(index_in_scene[order] * len(names) + scene[order], prepend=-1))
    if views:  # raises now if the scenes have no geometry
        attach_views(scenes.load_row_scene(parse_annotation(file[0], path, 0), str(path)), ())
    return AnnotatedScenes(file, rows[order], np.append(starts, len(rows)), scenes, views)
