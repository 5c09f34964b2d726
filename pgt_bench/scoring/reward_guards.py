"""Replies that earn no reward although the grader reads an answer in them.

The grader takes one answer from a list or from a repeated question, which scores as a guess does. A policy would then
have no reason to stop producing them.
"""

import re

from pgt_bench.parsing import grade
from pgt_bench.prompts import format_option_lines, get_options, list_baseline_replies
from pgt_bench.types import Answer

_COORDINATES = r"[\[(][\d.]{1,20}(?:, ?[\d.]{1,20}){1,3}[\])]"
_ANSWER_MARKER = r"</?answer>|\\boxed|\b(?:(?:the )?(?:final |correct )?answer(?: is\b|:)|it (?:is|could be)\b)"
# A comma, period or slash inside a number separates nothing.
_PUNCTUATION = r"""[\n;|!?*"(){}\[\]]|-\s|(?<!\d)[,/]|[.,/](?!\d)"""
_SEPARATOR = re.compile(rf"({_COORDINATES})|{_ANSWER_MARKER}|\b(?:or|and)\b|{_PUNCTUATION}", re.I)
_LEAD_IN = re.compile(r"\A(?:[\s:]|(?:the|(?-i:an?)|option|maybe|either) (?=\S))+", re.I)  # "A" is a letter


def remove_prompt_echo(reply: str, answer: Answer) -> str:
    """Remove copies of the prompt and of its lines. An option's line stays, because it is an answer."""
    option_lines = format_option_lines(get_options(answer))
    for text in (answer.question, *answer.question.splitlines()):
        if text not in option_lines and text not in answer.target:
            reply = reply.replace(text, "")
    return reply.strip()


def is_answer_list(reply: str, answer: Answer) -> bool:
    """Return whether `reply` consists mostly of bare answers, and they conflict. Prose may mention any answer."""
    alternatives = {part.casefold() for text in list_baseline_replies(answer) for part in _split_segments(text)}
    known = alternatives | {part.casefold() for choice in answer.choices for part in _split_segments(choice)}
    known_pattern = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    known_answer = re.compile(rf"(?<!\S)(?:the )?({known_pattern})(?!\S)", re.I)
    bare_segments, prose_word_count = [], 0
    for segment in _split_segments(reply):
        words, matches = segment.split(), known_answer.findall(segment)
        is_phrase = 1 < len(matches) < min(3, len(alternatives))  # "on the right" has two choices, and is one answer
        if len(words) == 1 or re.fullmatch(_COORDINATES, segment):
            bare_segments.append(segment)
        elif not (is_phrase or known_answer.sub("", segment).strip()):
            bare_segments += matches
        else:
            prose_word_count += len(words)
    if len(bare_segments) < max(2, prose_word_count):
        return False
    if len(target_segments := _split_segments(answer.target)) > 1:
        # One part of a compound answer cannot be graded alone, so only giving every verdict counts as a conflict.
        in_reply, in_target = (set(map(str.casefold, parts)) for parts in (bare_segments, target_segments))
        return alternatives <= in_reply and not alternatives <= in_target
    grades = (grade(segment, answer) for segment in set(bare_segments))
    return any(result.parsed is not None and not result.correct for result in grades)


def _split_segments(text: str) -> list[str]:
    """Coordinates stay whole, because `split` returns what the separator's group captures."""
    segments = (_LEAD_IN.sub("", part.strip()) for part in _SEPARATOR.split(text) if part)
    return list(filter(None, segments))
