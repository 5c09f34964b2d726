"""Grading of replies that select objects, by the IoU of the selected boxes with the true ones.

An answer's `overlaps` hold, for each true object, its IoU with every input box that overlaps it, by that box's ID.
"""

import re
from collections.abc import Mapping, Sequence

from pgt_bench.scenes.id_tokens import format_id
from pgt_bench.types import Answer, Grade, Tally

from ...probes.parsing.answer_spans import PRESENCE, read_formatted_answer
from ...probes.parsing.claims import read_verdict
from ...probes.parsing.clauses import remove_denials
from ...probes.parsing.grammar import format_presence
from ...probes.parsing.ids import ID_LIST, find_asserted_ids, find_direct_ids, remove_inventory
from ...probes.parsing.presence import read_existence
from ...probes.parsing.single_id import find_described_class, read_single_id

THRESHOLDS = (0.25, 0.5)  # of IoU, inclusive
MATCH_IOU = 0.5  # the threshold at which an item counts as correct
Overlaps = Sequence[Mapping[str, float]]
_MATCH_STATEMENT = re.compile(r"@\d+\)?(?: \w+)? (?:fits?|match(?:es)?)\b")


def format_box_reply(object_id: int) -> str:
    return f"{format_id(object_id)}."


def format_boxes_reply(ids: Sequence[int]) -> str:
    return f"{format_presence(ids)}."


def grade_object(text: str, answer: Answer, cut_off: bool) -> Grade:
    """Grade the ID that the reply concludes with. A reply without one is incorrect, and does not default to box 0."""
    scene_ids = {int(choice.strip("<OBJ>.")) for choice in answer.choices}
    selected_id = read_single_id(text, answer.question, cut_off, scene_ids)
    (overlaps,) = answer.details["overlaps"]
    iou = overlaps.get(str(selected_id), 0.0)
    scores = {f"acc@{threshold}": float(iou >= threshold) for threshold in THRESHOLDS}
    parsed = None if selected_id is None else format_box_reply(selected_id)
    return Grade(parsed, iou >= MATCH_IOU, _build_tallies(scores, answer) if answer.details["by_iou"] else {})


def grade_objects(text: str, answer: Answer, cut_off: bool) -> Grade:
    """Grade the reply's IDs by F1. If no object matches, the reply must say so: an unparsed one scores 0."""
    labels, overlaps = find_described_class(answer.question), answer.details["overlaps"]
    (selection,) = read_formatted_answer(text, lambda span: [_read_selection(span, labels)], PRESENCE, cut_off=cut_off)
    verdict, reply_ids = selection or (None, [])
    # A repeated ID stays repeated and lowers F1, as in the official scorer.
    box_ids = [object_id for object_id in reply_ids if object_id in answer.details["ids"]]
    if overlaps:
        matched = _match_overlaps(overlaps, box_ids)
        f1 = [2 * sum(iou >= threshold for iou in matched) / (len(box_ids) + len(overlaps)) for threshold in THRESHOLDS]
    else:
        f1 = [float(verdict is False)] * len(THRESHOLDS)
    scores = {f"f1@{threshold}": score for threshold, score in zip(THRESHOLDS, f1, strict=True)}
    parsed = None if verdict is None else "Yes." if verdict and not reply_ids else format_boxes_reply(reply_ids)
    return Grade(parsed, scores[f"f1@{MATCH_IOU}"] == 1, _build_tallies(scores, answer))


def _read_selection(text: str, labels: Sequence[str]) -> tuple[bool, list[int]] | None:
    """Return the verdict and its IDs. Prose may mention an ID again, so only one list can repeat it."""
    text = remove_inventory(text)
    exists = read_existence(text)
    if exists is False and read_verdict(text) is None and _MATCH_STATEMENT.search(remove_denials(text)):
        exists = bool(find_direct_ids(text, labels))  # "@1 fits, but @3 does not match"
    if not exists:
        return None if exists is None else (False, [])
    ids = find_asserted_ids(text, labels)
    return True, ids if len(ID_LIST.findall(text)) == 1 else list(dict.fromkeys(ids))


def _match_overlaps(overlaps: Overlaps, box_ids: Sequence[int]) -> list[float]:
    """Return the IoUs of the one-to-one assignment with the maximum sum."""
    from scipy.optimize import linear_sum_assignment

    table = [[row.get(str(object_id), 0.0) for object_id in box_ids] for row in overlaps]
    return [table[row][column] for row, column in zip(*linear_sum_assignment(table, maximize=True), strict=True)]


def _build_tallies(scores: Mapping[str, float], answer: Answer) -> dict[str, Tally]:
    """Return each score overall, and again for the official subset that the item is in."""
    prefixes = ["", f"{subset}_"] if (subset := answer.details.get("subset")) else [""]
    return {prefix + name: (score, 1) for prefix in prefixes for name, score in scores.items()}
