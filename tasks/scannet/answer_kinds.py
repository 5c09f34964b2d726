"""The answer kinds of the ScanNet benchmarks."""

from collections.abc import Iterator, Sequence
from functools import partial
from numbers import Real

from pgt_bench.parsing.answer_kinds import AnswerKind, Metric, import_on_call
from pgt_bench.types.records import Sample, TaskSummary

from .corpus_metrics import build_corpus_metrics

POPE_SUBSETS = ("random", "popular", "adversarial")  # how the absent classes were sampled
# Acc@0.5 and EM are not main metrics, because they equal accuracy.
_EXACT_MATCH = {"em": Metric(official_name="EM")}
_defer_grounding = partial(import_on_call, f"{__package__}.parsing.grounding")
_defer_language = partial(import_on_call, f"{__package__}.parsing.language")


def _find_protocol_warnings(task: TaskSummary, samples: Sequence[Sample]) -> Iterator[str]:
    if samples[0].facets.get("boxes") == "true" and any("@" in name for name in task["metrics"]):
        yield "The model chose among true boxes. Published scores mostly use a detector's, which is harder."
    if missed := sum(sample.facets.get("detector") == "missed" for sample in samples):
        yield f"{missed} of {len(samples)} questions are about an object that no box of the detector fits (IoU 0.5)."
    if unmarked := sum(sample.facets.get("views") == "unmarked" for sample in samples):
        yield f"{unmarked} of {len(samples)} questions are about an object that has no mark in the views."
    if any(name.startswith("cider") for name in task["metrics"]) and task["n"] < (task["official_size"] or 0):
        yield "CIDEr weighs words by how rare they are in the items scored, so it compares only on the same items."


def _get_answer_texts(sample: Sample) -> tuple[str, tuple[str, ...]]:
    from .parsing.tokens import tokenize_ptb

    return sample.parsed or "", tuple(map(tokenize_ptb, sample.details["references"]))


def _get_caption_texts(threshold: float, sample: Sample) -> tuple[str, tuple[str, ...]]:
    from .parsing.language import build_caption_texts

    return build_caption_texts(sample.parsed or "", sample.answer, threshold)


_build_kind = partial(AnswerKind, find_warnings=_find_protocol_warnings)
_build_text_kind = partial(
    _build_kind,
    detail_types={"references": Sequence},
    list_correct_replies=lambda answer: sorted(_defer_language("list_correct_replies")(answer)),
    normalize_target=lambda answer: _defer_language("normalize_reference")(answer.target, answer.kind),
)
BOX = _build_kind(
    _defer_grounding("grade_object"),
    detail_types={"overlaps": Sequence, "by_iou": bool},
    metrics={"acc@0.25": Metric(official_name="Acc@0.25", is_main=True), "acc@0.5": Metric(official_name="Acc@0.5")},
)
BOXES = _build_kind(
    _defer_grounding("grade_objects"),
    detail_types={"overlaps": Sequence, "ids": Sequence},
    metrics={f"f1@{iou}": Metric(official_name=f"F1@{iou}", is_main=True) for iou in (0.25, 0.5)},
)
SCAN2CAP = _build_text_kind(
    _defer_language("grade_caption"),
    detail_types={"references": Sequence, "label": str, "classes": Sequence, "iou": Real},
    metrics=build_corpus_metrics(partial(_get_caption_texts, 0.25), "@0.25", is_main=False)
    | build_corpus_metrics(partial(_get_caption_texts, 0.5), "@0.5", is_main=True),
)
SCANQA = _build_text_kind(
    _defer_language("grade_scanqa"), metrics=_EXACT_MATCH | build_corpus_metrics(_get_answer_texts, is_main=True)
)
SQA3D = _build_text_kind(_defer_language("grade_sqa3d"), metrics=_EXACT_MATCH)
POPE_3D = _build_kind(
    _defer_language("grade_presence"),
    detail_types={"subset": str},
    metrics={f"{subset}_f1": Metric(official_name=f"{subset} F1") for subset in POPE_SUBSETS}
    | {f"{subset}_yes_share": Metric(higher_is_better=None) for subset in POPE_SUBSETS},
)

ANSWER_KINDS = {"box": BOX, "boxes": BOXES, "scan2cap": SCAN2CAP, "scanqa": SCANQA, "sqa3d": SQA3D, "pope_3d": POPE_3D}
