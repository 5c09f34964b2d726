"""The answer kinds of the hallucination probes."""

import re
from collections.abc import Sequence
from functools import partial
from statistics import fmean

from pgt_bench.parsing import grade
from pgt_bench.parsing.answer_kinds import AnswerKind, Metric, import_on_call
from pgt_bench.types import Answer

_defer = partial(import_on_call, f"{__package__}.parsing.grading")
_ERROR_RATE = Metric(is_main=True, higher_is_better=False)


def _list_verdict_replies(answer: Answer) -> tuple[str, ...]:
    """Return the replies that say yes, and no, to every part of a question."""
    from .parsing.grammar import join_parts  # it imports numpy, which is slow to load

    part_count = len(answer.details["ids"]) if answer.kind in ("hope", "hroc") else 1
    return tuple(join_parts([verdict] * part_count) for verdict in ("Yes", "No"))


def _is_verdict_correct(verdict_index: int, answer: Answer) -> bool:
    return grade(_list_verdict_replies(answer)[verdict_index], answer).correct


def _correct_articles(text: str) -> str:
    """A stored target always says "is a", and cannot change, because it is part of its item's digest."""
    from pgt_bench.scenes.labels import add_article

    return re.sub(r"(?<= is )a ([^;.]+)", lambda match: add_article(match[1]), text)


_build_kind = partial(
    AnswerKind,
    list_baseline_replies=_list_verdict_replies,
    compute_chance=lambda answer: fmean(_is_verdict_correct(index, answer) for index in (0, 1)),
    # A verdict counts as one constant reply, although its text depends on the number of parts.
    propose_constant_replies=lambda _: {index: partial(_is_verdict_correct, index) for index in (0, 1)},
    metrics={"hallucination_rate": _ERROR_RATE, "miss_rate": _ERROR_RATE, "yes_share": Metric(higher_is_better=None)},
)
HOPE = _build_kind(_defer("grade_hope"), detail_types=dict.fromkeys(("ids", "labels"), Sequence))
HROC = _build_kind(
    _defer("grade_hroc"),
    detail_types=dict.fromkeys(("ids", "claims", "labels"), Sequence),
    format_answer=_correct_articles,
)
PF3DVG = _build_kind(_defer("grade_pf3dvg"), detail_types={"stated": str, "ids": Sequence, "corrections": Sequence})
FQA = _build_kind(_defer("grade_fqa"), detail_types=dict.fromkeys(("ids", "references", "rivals"), Sequence))

ANSWER_KINDS = {"hope": HOPE, "hroc": HROC, "pf3dvg": PF3DVG, "3dfqa": FQA}
