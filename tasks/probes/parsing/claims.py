"""Normalizing a reply's IDs, and reading its explicit yes or no."""

import re
from typing import NamedTuple

from pgt_bench.parsing.choices import read_yes_no
from pgt_bench.parsing.conclusion import ANSWER_MARKER, REFUSAL
from pgt_bench.parsing.markup import strip_markup
from pgt_bench.parsing.words import NUMBER_WORDS


class Claim(NamedTuple):
    """One part of a reply."""

    yes: bool
    ids: frozenset[int] = frozenset()
    words: tuple[str, ...] = ()  # a corrected class, corrected relations, or a short answer


ID = re.compile(r"@(\d{1,6})")  # how `canonicalize_text` writes every ID
NEGATION = re.compile(r"\b(?:no|not|none|neither|nor|never|cannot|absent|missing|without|lacks?|n/a)\b|n't\b")

_TAG = re.compile(r"<?\s{0,2}\bOBJ[_ ]?(\d{1,6})\b(?:\s{0,2}>)?", re.I)
_NAMED = re.compile(r"(?:\b(?:object|id|number|mark)(?: id| number)?:? ?#?|#) ?[(@]?(\d{1,6})\b")
_LIST_ENTRY = re.compile(r"(?:^|(?<=; ))\(?(\d{1,2})[.)] (?=[^\d\s])", re.M)
_VIEW_NUMBERS = re.compile(
    r"\b(?:image|view|((?:in|from) )(?:the )?(?:picture|photo))(s?) \d\b(?:(?:,| and|, and) \d\b){0,4}"
)
# A number before any other word counts or measures something: "2 chairs", "3 metres".
_BARE = re.compile(
    r"(?<![\w@])(?<!\d\.)(\d{1,4})(?!\w|\.\d|%)"
    r"(?! (?!(?:and|n?or|is|are|was|in(?! total)|on|at|as|to|by|near|next|under|behind|beside|which|that|yes|not?|but"
    r"|because|since|so|rather|instead|appears?|seems?|looks?|fits?|match(?:es)?|do|does|has|have|would|could|might"
    r"|sits|lies|stands|rests|also|best|both|\w+n't|\w+ly)\b)[a-z])"
)
_COUNTED_IDS = re.compile(r"@(\d{1,2})((?::| -) | \()(?:ids?:? |objects )?(@\d+(?:(?:,? and|,) @\d+){1,20})")
_EXPLICIT_COUNT = re.compile(
    rf"\b(?:{'|'.join(word for word in NUMBER_WORDS if word != 'one')})\b|(?:^|\b(?:is|only|just) )one\b", re.M
)
_QUESTION = re.compile(r"\b(?:is|are|does|do|which|what|could|can)\b[^.;:?\n]{0,120}\?")
_SUPPOSITION = re.compile(  # such as the instruction, repeated, or a plan
    r"(?:^|(?<=[.?] ))(?:(?:if|otherwise)\b[^.\n]*|(?:let(?: me|'s)|i(?: need to| will|'ll))\b[^.:\n]*)[.:]?", re.M
)
_ASIDE = re.compile(  # remarks that neither give nor withdraw an answer
    r"(?:\bthere (?:is|are) )?\b(?:no (?:others?|more|further|doubt)|nothing else)\b[^,.;@\n]*|not only"
    r"|(?:,? (?:but|(?:al)?though) i(?: can ?not| can't| am not|'m not) (?:be )?(?:\w+ly )?(?:sure|certain))(?=\W*$)"
    r"|\bi (?:can ?not|can't) (?:see|read|make out) (?:its|their|the) (?:id|number|mark)s?\b"
    r"|^(?:other|remaining) (?:mark|id|object|number)\w*:.*",
    re.M,
)
_SECOND_GUESS = re.compile(r"[.?]\s(?:or\b|alternatively,?|it (?:could|might|may) also be)", re.I)
_NOT_SEEN = re.compile(
    r"\b(?:can ?not|can't|couldn't|unable to) (?:see|find|spot|locate|detect|identify(?= an?y?\b))\b"
    r"(?! (?:the|an?|any) (?:image|picture))"
)
_DETERMINER_NO = re.compile(r"\bno(?= (?!(?:yes|no|or|and|it|there|the|this|that|i|you|they)\b)[a-z])")
_AGREEMENT = re.compile(r"\bi (dis)?agree\b")
_COMPLETE_SENTENCES = re.compile(r".*(?:[.!;](?!\S)|\n)", re.S)


def normalize_reply(reply: str) -> str:
    """Rewrite `reply` before its conclusion is searched for.

    ID tags become "<OBJ7>", because `strip_markup` removes "<obj_7>" as a special token. A second guess
    ("6. Or 0.") joins the sentence of the first, so that neither is read alone.
    """
    return _SECOND_GUESS.sub(" or", _TAG.sub(lambda match: f" <OBJ{int(match[1])}>", reply))


def canonicalize_text(reply: str, cut_off: bool = False, is_count: bool = False) -> str:
    """Return the canonical text of `reply`: plain, in lower case, and with every spelling of an ID as "@7".

    With `is_count`, the answer itself is a number. Unless the reply spells it out or attaches it to a noun, the first
    number that stands alone is that answer.
    """
    text, tag_count = _TAG.subn(lambda match: f" @{int(match[1])} ", reply.replace("@", " "))
    text = re.sub(r"(?m)^\| ?| ?\|$", "", strip_markup(text).lower()).replace(" |", ":")  # Markdown table cells
    text = re.sub(r" (?=[.,;:)])|(?<=\() ", "", text)
    if cut_off:
        text = complete[0] if (complete := _COMPLETE_SENTENCES.match(text)) else ""
    text = _remove_list_numbers(_SUPPOSITION.sub("", ANSWER_MARKER.sub("", text)), is_count)
    text = _NAMED.sub(
        lambda match: "(" * ("(" in match[0]) + f"@{int(match[1])}", _VIEW_NUMBERS.sub(r"\1one view\2", text)
    )
    if not tag_count:
        text = _tag_bare_numbers(text, is_count)
    text = _COUNTED_IDS.sub(lambda match: match[0][1:] if int(match[1]) == match[3].count("@") else match[0], text)
    return re.sub(r"(?m)^ +", "", _ASIDE.sub("", text)).strip()


def _remove_list_numbers(text: str, is_count: bool) -> str:
    numbers = [int(number) for number in _LIST_ENTRY.findall(text)]
    is_list = all(number in (1, previous + 1) for previous, number in zip([0, *numbers], numbers, strict=False))
    return _LIST_ENTRY.sub("", text) if is_list and not (is_count and len(numbers) == 1) else text


def _tag_bare_numbers(text: str, is_count: bool) -> str:
    tagged = _BARE.sub(lambda match: f"@{int(match[1])}", text)
    if not is_count or _EXPLICIT_COUNT.search(text) or re.search(r"(?<![@\d])\d", tagged):
        return tagged
    start = first.end() if (first := re.search(r"(?<![@\d])\d+", text)) else 0
    return text[:start] + _BARE.sub(lambda match: f"@{int(match[1])}", text[start:])


def find_ids(text: str) -> frozenset[int]:
    return frozenset(map(int, ID.findall(text)))


def remove_questions(text: str) -> str:
    """A reply may repeat the question, which claims nothing."""
    return _QUESTION.sub("", text).strip()


def read_verdict(text: str) -> bool | None:
    """Return the explicit yes or no of `text`. The determiner in "no piano" is not one."""
    text = _AGREEMENT.sub(lambda match: "no" if match[1] else "yes", remove_questions(text))
    word = read_yes_no(ID.sub("it", _DETERMINER_NO.sub("zero", text)))
    return None if word is None or re.search(r"\bno,? or\b", text) else word == "yes"


def is_undecided(text: str) -> bool:
    """Whether `text` refuses, hedges, or contains both yes and no."""
    both = re.search(r"\byes\b", text) and re.search(r"\bno\b", _DETERMINER_NO.sub("", text))
    hedge = re.search(r"\bmay or may not\b|\bno,? or\b|\btoo (?:blurry|small|dark)\b.{0,30} to\b", text)
    return bool(both or hedge or (REFUSAL.search(text) and not _NOT_SEEN.search(text)))
