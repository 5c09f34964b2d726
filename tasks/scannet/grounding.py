"""The questions that ask for the object, or the objects, that a description fits."""

import re
from collections.abc import Sequence

from pgt_bench.types import Answer

from .items import BenchmarkQuestion
from .parsing.grounding import format_box_reply, format_boxes_reply
from .scans import Scan

_SINGLE_INSTRUCTION = "Answer with the ID number marked on that object."
_MULTIPLE_INSTRUCTION = 'If none does, answer "No." Otherwise answer "Yes." and the ID numbers marked on all that do.'


def build_single_object_question(
    description: str, scan: Scan, targets: Sequence[int], subset: str | None = None, by_id: bool = False
) -> BenchmarkQuestion:
    """With `by_id`, only the target itself is correct among true boxes, whatever its IoU with the others."""
    (target,) = targets
    by_iou = scan.model_input.detected or not by_id
    overlaps = scan.get_overlaps(target) if by_iou else {target: 1.0}
    details = {"overlaps": [_stringify_keys(overlaps)], "by_iou": by_iou, "subset": subset}
    best = scan.find_best_box(target)
    answer = Answer("box", format_box_reply(best), tuple(map(format_box_reply, scan.ids)), details)
    text = f"Which object fits the description {_quote_description(description)}?"
    return BenchmarkQuestion(text, _SINGLE_INSTRUCTION, answer, [best])


def build_multi_object_question(description: str, scan: Scan, targets: Sequence[int], subset: str) -> BenchmarkQuestion:
    best = sorted({scan.find_best_box(target) for target in targets})
    overlaps = [_stringify_keys(scan.get_overlaps(target)) for target in targets]
    details = {"overlaps": overlaps, "ids": scan.ids, "subset": subset}
    answer = Answer("boxes", format_boxes_reply(best), details=details)
    text = f"Does any object fit the description {_quote_description(description)}?"
    return BenchmarkQuestion(text, _MULTIPLE_INSTRUCTION, answer, best)


def _stringify_keys(overlaps: dict[int, float]) -> dict[str, float]:
    """JSON object keys must be strings."""
    return {str(box): iou for box, iou in overlaps.items()}


def _quote_description(description: str) -> str:
    return '"{}"'.format(re.sub(r" ?[.,;:!?]\Z", "", " ".join(description.split())))
