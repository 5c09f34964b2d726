"""ReferIt3D's two benchmarks: Nr3D (human-written) and Sr3D (template-generated)."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import MISSING, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Literal

from pgt_bench.errors import DataUnavailableError
from pgt_bench.inputs import read_rows, validate_value
from pgt_bench.scenes.file_scene import get_room_name
from pgt_bench.scenes.metadata_files import VAL_LIST, read_room_names
from pgt_bench.types import Context, Facet, ItemSet

from .files import NonEmptyText, ObjectId, ScanName, build_missing_file_error, find_files, find_split_files
from .grounding import build_single_object_question
from .items import AnnotationRow, BenchmarkConfig, build_benchmark_items

_VIEW_WORDS = {"front", "behind", "back", "right", "left", "facing", "leftmost", "rightmost", "looking", "across"}
_MAX_EASY_INSTANCES = 2  # objects of the target's class, at most
_MAX_TOKENS = 24  # the official loader drops longer utterances
_STIMULUS = re.compile(r".+?-(?P<instances>\d+)-\d+(?:-\d+)*-?")  # scan and class, their count, target, distractors
_SR3D_PLUS = re.compile(r"sr3d[ _-]?(?:\+|plus)")  # another data set, whose file's name starts in the same way
_LITERAL = re.compile(r"""(['"])(.*?)\1(?=\s*[,\]])""")  # in a list that Python or JSON wrote


@dataclass(frozen=True)
class _Utterance:
    scan_id: ScanName
    target_id: ObjectId
    utterance: NonEmptyText
    stimulus_id: str
    tokens: str
    mentions_target_class: bool
    is_train: bool | None = None  # some copies add it

    def __post_init__(self) -> None:
        if not _STIMULUS.fullmatch(self.stimulus_id):
            raise ValueError(f"stimulus_id must read SCAN-CLASS-COUNT-TARGET and so on, not '{self.stimulus_id}'")
        if not self.words:
            raise ValueError("tokens must be a list such as ['the', 'chair']")

    @property
    def words(self) -> list[str]:
        return [word.lower() for _, word in _LITERAL.findall(self.tokens)]


def referit3d_items(context: Context, *, dataset: Literal["nr3d", "sr3d"], amounts: BenchmarkConfig) -> ItemSet:
    files = [file for file in find_split_files(context, f"{dataset}*.csv") if not _SR3D_PLUS.match(file.name)]
    if not files:
        raise build_missing_file_error(f"{dataset}.csv", "https://referit3d.github.io")
    # A copy may come in several files that overlap. Within one file, equal rows are separate items.
    rows: dict[tuple[str, str, int], AnnotationRow] = {}
    for file in files:
        occurrences: Counter[tuple[str, str]] = Counter()
        for location, row in _read_split_rows(context, file):
            key = row.stimulus_id, row.utterance
            occurrences[key] += 1
            rows.setdefault((*key, occurrences[key]), _build_row(location, row))
    if not rows:
        raise DataUnavailableError(f"{', '.join(map(str, files))}: no row belongs to the {context.split} split.")
    return build_benchmark_items(context, amounts, (rows[key] for key in sorted(rows)))


def _read_split_rows(context: Context, file: Path) -> Iterator[tuple[str, _Utterance]]:
    """The official protocol tests on ScanNet's val scans, and keeps short rows that name their target's class."""
    val_rooms = read_room_names(find_files(context, VAL_LIST))
    for line, cells in read_rows(file, [field.name for field in fields(_Utterance) if field.default is MISSING]):
        location = f"{file}, line {line}"
        row = validate_value(_Utterance, cells, location)
        if not val_rooms and row.is_train is None:
            raise build_missing_file_error(VAL_LIST, "https://github.com/ScanNet/ScanNet (Tasks/Benchmark)")
        training = get_room_name(row.scan_id) not in val_rooms and row.is_train is not False
        if training == (context.split == "train") and row.mentions_target_class and len(row.words) <= _MAX_TOKENS:
            yield location, row


def _build_row(location: str, row: _Utterance) -> AnnotationRow:
    instances = int(_STIMULUS.findall(row.stimulus_id)[0])
    facets: dict[str, Facet] = {
        "distractors": "easy" if instances <= _MAX_EASY_INSTANCES else "hard",
        "viewpoint": "independent" if _VIEW_WORDS.isdisjoint(row.words) else "dependent",
    }
    build_question = partial(build_single_object_question, row.utterance, by_id=True)
    return AnnotationRow(row.stimulus_id, row.scan_id, lambda: location, build_question, [row.target_id], facets)
