"""`AnswerKind`: everything that the core needs to know about one form of answer."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from pgt_bench.types import Answer, Grade
from pgt_bench.types.records import Sample, TaskSummary

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

type Grader = Callable[[str, Answer, bool], Grade]  # arguments: the reply without its reasoning, answer, cut_off
# From each reply's (plain text, answer details, cut_off) to additional details for the grader and a warning.
type Calibrator = Callable[[Sequence[tuple[str, Mapping[str, Any], bool]]], tuple[dict[str, str], str]]
# By an identifier of a constant reply, a predicate: whether that reply is correct for an answer.
type ConstantReplies = Mapping[Hashable, Callable[[Answer], bool]]


def import_on_call(module_name: str, function_name: str) -> Callable[..., Any]:
    """Defer importing a grader, because commands that never grade still import every kind to read its `metrics`."""
    return lambda *arguments: getattr(import_module(module_name), function_name)(*arguments)


def _compute_ratio(sums: NDArray[np.float64]) -> float:
    hits, trials = sums
    return float(hits / trials) if trials else 0.0


@dataclass(frozen=True, kw_only=True)
class Metric:
    """The properties of a metric other than accuracy. A tally with these defaults needs no declaration."""

    official_name: str = ""  # as papers print it; empty unless it is an official metric of a benchmark
    is_main: bool = False  # `compare` and `check` test it, so it must be a weighted mean over items
    higher_is_better: bool | None = True  # False for an error rate, in which a correct item has no hit
    maximum: float = 1.0
    # For a metric that needs all of a task's samples at once: their terms, of shape (samples, k), replace the tallies.
    compute_terms: Callable[[Sequence[Sample]], NDArray[np.float64]] | None = None
    compute_value: Callable[[NDArray[np.float64]], float] = _compute_ratio  # from the k sums of the terms


@dataclass(frozen=True)
class AnswerKind:
    """How a reply is parsed and graded. Only `grade` is required, and docs/extending.md has an example.

    Kind names and metric names are global. Where a member is None:

    - `compute_chance` is the probability of drawing the target from the baseline replies;
    - `list_correct_replies` is the target alone, and `list_target_boxes` a ring of `details["tolerance"]`;
    - `parse_point` draws nothing. Otherwise the report draws its result if `details` has the image's `size`.

    `find_answer_error` returns a message if no reply could match an answer. `list_allowed_answers` returns answers in
    the form of the target, and must not depend on it. `propose_constant_replies` pairs each reply with a predicate that
    tells whether it is correct for an answer. `calibrate` infers a convention, such as the scale of points, from all of
    a task's replies before grading. `find_warnings` returns sentences to show beside the score.
    """

    grade: Grader
    has_options: bool = False  # `choices` are lettered options in the prompt, and the target is a letter
    detail_types: Mapping[str, type] = field(default_factory=dict)  # the required keys of `Answer.details`
    find_answer_error: Callable[[Answer], str | None] | None = None
    list_baseline_replies: Callable[[Answer], tuple[str, ...]] = attrgetter("choices")
    list_allowed_answers: Callable[[Answer], tuple[str, ...]] = attrgetter("choices")  # those that --likelihood scores
    compute_chance: Callable[[Answer], float] | None = None
    list_correct_replies: Callable[[Answer], Iterable[str]] | None = None  # normalized, so that equal replies match
    propose_constant_replies: Callable[[Sequence[Answer]], ConstantReplies] | None = None  # beside the correct ones
    normalize_target: Callable[[Answer], str] = attrgetter("target")  # into the form of `Grade.parsed`
    format_answer: Callable[[str], str] = str  # a target or parsed reply as the report shows it
    parse_point: Callable[[str], Sequence[float]] | None = None  # a target or parsed reply as a point or a box
    list_target_boxes: Callable[[Answer], Sequence[Sequence[float]]] | None = (
        None  # for the report, as `parse_point` is
    )
    calibrate: Calibrator | None = None  # never receives a target, so it cannot select what scores best
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    find_warnings: Callable[[TaskSummary, Sequence[Sample]], Iterable[str]] | None = None
