"""Finding the conclusion of a reply, for every answer kind.

`grade` removes reasoning blocks (`reasoning.py`) before a grader runs. Pass that text here with its markup still in it.
A reply has several candidate conclusions, because only the answer kind can tell whether a span holds an answer.
`find_conclusions` yields them as plain text, in this order:

| cue        | span                                                                        | example              |
|------------|-----------------------------------------------------------------------------|----------------------|
| marker     | the line after an answer marker or in a box, last first                     | `Answer: 6`          |
| correction | the line after a self-correction, in one sequence with the markers          | `Wait, no, 6`        |
| opening    | the first line, then the first sentence                                     | `**No**\\nIt is...`   |
| closing    | the last line, then the last sentence                                       | `...not match.\\n6`   |
| inference  | a sentence after "therefore" or "so", last first                            | `So it is 6.`        |
| emphasis   | a span in bold that is no heading, if all such spans have the same text     | `It is **6**, by...` |
| whole      | the whole reply, without the courtesy sentences at its start and its end    |                      |

A grader with a function from plain text to an answer calls `read_conclusion(reply, read, cut_off)`.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from pgt_bench.parsing.markup import strip_markup

type Cue = Literal["marker", "correction", "opening", "closing", "inference", "emphasis", "whole"]

ANSWER_MARKER = re.compile(
    r"\b(?<!wrong )(?<!incorrect )"
    r"(?:answer|(?:correct|right|best|final|my|closest) (?:option|choice|guess|letter|caption|count|response))"
    r"(?: (?:to|for|from|among|here|based) [^.:\n]{0,60}?)?"
    r"(?:,? (?:is|(?:would|should|must|will|seems to|appears to) be)\b:?| ?[:=\n]| -(?!\d))"
    r"|\b(?:I|we)(?:'d|'ll| would| will)? (?:choose|pick|select|go with|opt for|lean towards?|guess|say|answer)\b:?"
    r"|(?m:^(?:option|choice|conclusion|result|total|count|ans):)"
    r"|答案(?:应该?)?[是为]?:?|(?:正确)?选项[是为:]:?|[我故应]选择?:?|回?答:",
    re.I,
)
REFUSAL = re.compile(
    r"\b(?:can ?not|can't|couldn't|unable to|(?:not |im)possible to|(?:hard|difficult) to|no way to)"
    r"(?: \w+){0,2}? (?:tell|say|determined?|answer(?:ed)?|know|assist|help|provide|identify|decide|judge)\b"
    r"|\bI(?: (?:can ?not|can't)(?! (?:see|find|spot) (?:any|an?|one)\b(?! (?:image|picture|photo)|thing))"
    r"| am unable|'m unable| do not know| don't know)|\bnot (?:sure|enough information)\b"
    r"|\b(?:unclear|no idea|no (?:image|picture)|none of the (?:above|options|choices))\b|无法|不确定|不知道|抱歉",
    re.I,
)
NO_IMAGE = re.compile(
    r"(?:n't|not|unable to|not able to) (?:see|view|(?:have )?access(?: to)?|open|process)"
    r"(?: the| an| any| this| your)? "
    r"(?:image|picture|photo)s?\b(?! \w+ly)|\bno (?:image|picture|photo) (?:is|was|has been) (?:provided|attached)"
    r"|\b(?:upload|provide|share|attach) (?:the|an|a|your) (?:image|picture|photo)\b",
    re.I,
)
CORRECTION = re.compile(
    r"(?<=[.,;!?\n\u2014-]) ?(?:(?:no|but|oh|hmm),? )?"
    r"(?:no(?=,)|wait|actually|correction|sorry|I meant?|on (?:second thoughts?|reflection|closer \w+))\b[,:.!]?",
    re.I,
)
SENTENCE_END = re.compile(r"[.!?](?=\s|\Z)|\n")
_INFERENCE = re.compile(
    r"(?:^|(?<=[.!?\n])|(?<=[.!?] )|, )(?:therefore|thus|hence|so|overall|in (?:conclusion|summary))\b|因此|所以", re.I
)
_SUPPOSITION = re.compile(
    r"\b(?:(?:if(?! (?:I|we|you)(?: \w+)? (?:had|have|must|subtract|remove|take|add)\b)"
    r"|unless|whether|suppose|otherwise)\b[^.!?\n]*"
    r"|let(?: me|'s)\b[^.!?:\n]*)\Z",
    re.I,
)
_DOUBT = re.compile(r"\b(?:but|however|let(?: me|'s| us)|(?:I|we) (?:should|need|must)|hmm+|maybe|perhaps)\b", re.I)
_OPENING_MARKER = re.compile(rf"(?:(?:the |my )?(?:final |correct )?(?:{ANSWER_MARKER.pattern}))?", re.I)
_OPENING_COURTESY = re.compile(
    r"(?:(?:sure|certainly|of course|okay|I understand|I see the image|I can help(?: you)? with that)[.,!]\s){1,3}",
    re.I,
)
_CLOSING_COURTESY = re.compile(
    r"(?<=[.!\n]) ?(?:(?:I )?hope (?:this|that)|(?:please )?let me know|is there anything else|feel free to)\b"
    r"[^\n\d]{0,200}\Z",
    re.I,
)
_SENTENCE_BREAK = re.compile(r"(?:[a-z]{2}| \d{1,6}|\))[.!] (?!\d)|[a-z]{2}[.!] |\n")  # not after a list entry's label
_SEPARATORS = re.compile(r"[\s:,]*+")
_FINITE_VERB = re.compile(
    r"\b(?:is|are|was|were|am|has|have|had|do|does|did|can(?:not)?|could|will|would|should|may|might|must|let"
    r"|see|shows?|appears?|seems?|looks?|contains?)\b|n't\b|\b(?:it|that|there|I|let)'[smd]\b",
    re.I,
)
_BOLD = re.compile(r"\*\*(?=\S)([^*\n]{1,80})\*\*|<(?:b|strong)>([^<\n]{1,80})</(?:b|strong)>")
_BOLD_START, _BOLD_END = "\ue000", "\ue001"  # private-use characters, which `strip_markup` preserves
_BOLD_SPAN = re.compile(f"{_BOLD_START}([^{_BOLD_START}{_BOLD_END}]*){_BOLD_END}")
_MAX_FRAGMENT_WORDS = 8
CONTEXT_LENGTH = 60  # characters of lookbehind; the bound keeps parsing linear


class Conclusion(NamedTuple):
    """A span of `source`, which is the reply as `strip_reply` returns it."""

    cue: Cue
    source: str
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source[self.start : self.end].lstrip(" \n:,").rstrip()

    @property
    def remainder(self) -> str:
        """The span and all text after it, for an answer that has several lines."""
        return self.source[self.start :].lstrip(" \n:,")

    @property
    def is_fragment(self) -> bool:
        """Whether the span is a short fragment ("6", "Two. 17, 39"), not a clause, a heading or a question."""
        text = self.text
        is_short = len(text.split()) <= _MAX_FRAGMENT_WORDS
        return is_short and not text.endswith((":", "?")) and not _FINITE_VERB.search(text)


def read_conclusion[T](reply: str, read: Callable[[str], T | None], cut_off: bool = False) -> T | None:
    """Return the first result of `read` that is not None, over the conclusions of `reply`.

    An opening or a closing counts only if it `is_fragment`. The last marker is binding: if `read` finds no answer
    after it (a refusal, two alternatives), no earlier text is read. If `cut_off`, only a complete opening is.
    """
    for conclusion in find_conclusions(reply, cut_off):
        if conclusion.cue in ("opening", "closing") and not conclusion.is_fragment:
            continue
        if (parsed := read(conclusion.text)) is not None:
            return parsed
        if conclusion.cue == "marker":
            return read(conclusion.remainder) if conclusion.remainder != conclusion.text and not cut_off else None
        if conclusion.cue == "correction" and REFUSAL.search(conclusion.text):
            return None
    return None


def find_conclusions(reply: str, cut_off: bool = False) -> Iterator[Conclusion]:
    """Yield the candidate conclusions of `reply`, most explicit first. See the module's table."""
    text = strip_reply(reply)
    if cut_off:
        yield from _find_complete_openings(text)
        return
    yield from find_statements(text)
    yield from _find_openings(text, 0)
    yield from find_prose_conclusions(text, reply)


def find_prose_conclusions(text: str, reply: str) -> Iterator[Conclusion]:
    """Yield the conclusions of plain `text` from the cue "closing" onward. `reply` is the same text with markup."""
    last_sentence = max((match.end() for match in _SENTENCE_BREAK.finditer(text)), default=0)
    for start in dict.fromkeys((text.rfind("\n") + 1, last_sentence)):
        yield Conclusion("closing", text, start, len(text))
    refusal_end = find_refusal_end(text)
    starts: dict[int, Cue] = {match.end(): "inference" for match in _INFERENCE.finditer(text, refusal_end)}
    yield from _build_spans(text, starts, SENTENCE_END)
    if not refusal_end:
        yield from _find_emphasis(reply, text)
    yield Conclusion("whole", text, 0, len(text))


@lru_cache(maxsize=4)  # a grader and the functions here each strip the same reply
def strip_reply(reply: str) -> str:
    """Return `reply` as plain text, without opening and closing courtesies such as "I hope this helps!"."""
    text = strip_markup(reply)
    if opening := _OPENING_COURTESY.match(text):
        text = text[opening.end() :]
    closing = _CLOSING_COURTESY.search(text, max(0, len(text) - 250))
    return text[: closing.start()].rstrip() if closing else text


def find_statements(text: str, extra_starts: Iterable[int] = ()) -> Iterator[Conclusion]:
    """Yield the line after each answer marker and self-correction of plain `text`, last first.

    `extra_starts` are the offsets of statements that only the answer kind can find, such as "B is correct".
    """
    starts: dict[int, Cue] = dict.fromkeys(extra_starts, "marker")
    starts |= {match.end(): "marker" for match in ANSWER_MARKER.finditer(text)}
    starts |= {match.end(): "correction" for match in CORRECTION.finditer(text)}
    return _build_spans(text, starts, re.compile("\n"))


def find_opening_offset(text: str) -> int | None:
    """Return the offset of a truncated reply's answer (0, or the end of a leading marker); None if it deliberates."""
    marker = _OPENING_MARKER.match(text)
    return marker.end() if marker and not _DOUBT.search(text) else None


def find_refusal_end(text: str) -> int:
    """Return the end offset of the last refusal in `text`, or 0."""
    return max((match.end() for match in REFUSAL.finditer(text)), default=0)


def is_revised(text: str) -> bool:
    """Whether `text` contains a self-correction or an answer marker."""
    return bool(CORRECTION.search(text) or ANSWER_MARKER.search(text))


def is_supposed(text: str, position: int) -> bool:
    """Whether `position` is inside a condition ("if ...") or a plan ("let me ..."), which states nothing."""
    return matches_before(_SUPPOSITION, text, position)


def get_preceding_text(text: str, position: int) -> str:
    return text[max(0, position - CONTEXT_LENGTH) : position]


def matches_before(pattern: re.Pattern[str], text: str, position: int) -> bool:
    r"""Whether `pattern`, which ends in \Z, matches the text just before `position`."""
    return _has_match(pattern, get_preceding_text(text, position))


@lru_cache(maxsize=4096)  # replies repeat their phrases, and a looping model does so thousands of times
def _has_match(pattern: re.Pattern[str], context: str) -> bool:
    return pattern.search(context) is not None


def _skip_separators(text: str, position: int) -> int:
    match = _SEPARATORS.match(text, position)
    return match.end() if match else position


def _build_spans(text: str, starts: dict[int, Cue], terminator: re.Pattern[str]) -> Iterator[Conclusion]:
    """Yield a span from each start to the next `terminator` or the next start, last first."""
    for next_start, start in pairwise([len(text), *sorted(starts, reverse=True)]):
        first_word = _skip_separators(text, start)
        if first_word < len(text) and not is_supposed(text, start):
            end = terminator.search(text, first_word, next_start)
            yield Conclusion(starts[start], text, start, end.end() if end else next_start)


def _find_openings(text: str, start: int) -> Iterator[Conclusion]:
    start = _skip_separators(text, start)
    line_end = len(text) if (newline := text.find("\n", start)) < 0 else newline
    yield Conclusion("opening", text, start, line_end)
    if (sentence := SENTENCE_END.search(text, start, line_end)) and sentence.end() < line_end:
        yield Conclusion("opening", text, start, sentence.end())


def _find_complete_openings(text: str) -> Iterator[Conclusion]:
    """A truncated reply may be untagged reasoning, so only an opening that ends and is never revised counts."""
    start = find_opening_offset(text)
    if start is not None and not is_revised(text[start:]):
        yield from (opening for opening in _find_openings(text, start) if opening.end < len(text))


def _find_emphasis(reply: str, text: str) -> Iterator[Conclusion]:
    delimited, bold_count = _BOLD.subn(rf"{_BOLD_START}\1\2{_BOLD_END}", reply)
    if not bold_count:
        return
    delimited = strip_reply(delimited)
    spans = [
        Conclusion("emphasis", text, match.start() - 2 * index, match.end() - 2 * index - 2)
        for index, match in enumerate(_BOLD_SPAN.finditer(delimited))
    ]
    spans = [
        span for span in spans if ":" not in text[span.end - 1 : span.end + 1] and not is_supposed(text, span.start)
    ]
    # The offsets are valid only if the delimiters changed nothing else.
    if len({span.text.lower() for span in spans}) == 1 and _BOLD_SPAN.sub(r"\1", delimited) == text:
        yield spans[-1]
