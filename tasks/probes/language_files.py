"""Sr3D+'s descriptions and ScanQA's questions, where the user has them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pgt_bench.errors import InputError
from pgt_bench.grouping import group_by
from pgt_bench.inputs import read_json, read_rows, validate_json
from pgt_bench.inputs.fields import Text
from pgt_bench.scenes.labels import clean_label
from pgt_bench.scenes.metadata_files import find_metadata_files
from pgt_bench.scenes.relations import PHRASES, find_phrases
from pgt_bench.scenes.sources import find_labeled_scenes
from pgt_bench.types import Context

_SR3D_COLUMNS = ("scan_id", "target_id", "distractor_ids", "utterance", "reference_type", "instance_type", "anchor_ids")


@dataclass(frozen=True)
class Utterance:
    scene_id: str
    target: int
    anchor: int
    label: str  # the target's
    relation: str
    before: str  # the words before the relation's phrase
    after: str


@dataclass(frozen=True)
class ScanQuestion:
    scene_id: str
    question: str
    answers: Sequence[Text] = ()  # the test files have no answers, IDs or names
    object_ids: Sequence[int] = ()
    object_names: Sequence[str] = ()


class RowIndex[Row: (Utterance, ScanQuestion)]:
    def __init__(self, rows: Iterable[Row]) -> None:
        self.all: list[Row] = list(rows)
        self._by_scan: dict[str, list[Row]] = group_by(self.all, lambda row: row.scene_id)

    def get_scan_rows(self, scan: str) -> Sequence[Row]:
        return self._by_scan.get(scan, ())


def load_sr3d_utterances(context: Context) -> RowIndex[Utterance]:
    """Load the rows whose target has no distractor. Only Sr3D+ has such rows, and plain Sr3D has none."""
    return _index_split_rows(context, dict.fromkeys(_read_utterances(context)))


def load_scanqa_questions(context: Context) -> RowIndex[ScanQuestion]:
    files = find_metadata_files(context.scenes, context.data, "ScanQA_v1.0_*.json") if context.scenes else []
    rows = (row for file in files for row in validate_json(list[ScanQuestion], read_json(file), file))
    return _index_split_rows(context, (row for row in rows if row.answers and row.object_ids))


def _index_split_rows[Row: (Utterance, ScanQuestion)](context: Context, rows: Iterable[Row]) -> RowIndex[Row]:
    """Negative questions are sampled from other scans, so training keeps only the rows of training scans."""
    if context.split != "train" or not context.scenes:
        return RowIndex(rows)
    scenes = find_labeled_scenes(context.scenes, "train", context.data, with_geometry=False)
    training_scans = {scene.name for scene in scenes}
    return RowIndex(row for row in rows if row.scene_id in training_scans)


def _read_utterances(context: Context) -> Iterator[Utterance]:
    for file in find_metadata_files(context.scenes, context.data, "sr3d*.csv") if context.scenes else []:
        for line, row in read_rows(file, _SR3D_COLUMNS):
            relation, text = row["reference_type"], re.sub(r"[.,!?]\Z", "", row["utterance"].strip())
            if relation not in PHRASES or re.search(r"\d", row["distractor_ids"]):
                continue
            try:
                target, anchor = int(row["target_id"]), int(row["anchor_ids"].strip("[] "))
            except ValueError as error:
                raise InputError(f"{file}, line {line}: target_id and anchor_ids must each hold one number.") from error
            if phrases := [match for name, match in find_phrases(text) if name == relation]:
                before, after = text[: phrases[0].start()], text[phrases[0].end() :]
                yield Utterance(
                    row["scan_id"], target, anchor, clean_label(row["instance_type"]), relation, before, after
                )
