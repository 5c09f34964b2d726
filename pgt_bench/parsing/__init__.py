"""Parses a model's reply by rules alone. An ambiguous reply or a refusal is left unparsed, never guessed.

The rules take some 50 ms to compile, so they are imported on first use.
"""

from collections.abc import Sequence
from dataclasses import replace

from pgt_bench.parsing.directions import asks_for
from pgt_bench.parsing.reasoning import strip_reasoning
from pgt_bench.types import Answer, Grade

__all__ = ["asks_for", "constant_answer_score", "grade", "strip_reasoning"]


def grade(text: str, answer: Answer, cut_off: bool = False, question: str = "") -> Grade:
    """Parse and grade a reply. With `cut_off`, it counts only if it starts with its answer.

    `question` is the prompt, with or without its option lines and instruction. Graders get it as `answer.question`.
    """
    from pgt_bench.parsing.kind_registry import get_answer_kind

    if question:
        answer = replace(answer, question=question)
    return get_answer_kind(answer.kind).grade(strip_reasoning(text) or "", answer, cut_off)


def constant_answer_score(answers: Sequence[Answer]) -> float:
    """Return the fraction of `answers` for which the best constant reply is correct."""
    from pgt_bench.parsing.chance import count_constant_hits

    return max(count_constant_hits(answers, answers).values(), default=0) / max(1, len(answers))
