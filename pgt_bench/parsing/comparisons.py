"""Reading "the lamp is closer" against the direction that the question asks for."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from pgt_bench.parsing.conclusion import matches_before
from pgt_bench.parsing.directions import DIRECTIONS, find_direction
from pgt_bench.parsing.questions import extract_question
from pgt_bench.parsing.statements import CLAIMED, NAMED, Mention
from pgt_bench.types import Answer

_IS = (
    r"(?: (?:box|circle|dot|ring|marker|object|one))?"  # the choice may be just the color of "the red box"
    r"(?: \([^()]{0,60}\)|,[^.,\n]{0,100},| (?:\w+ed|in|with)(?: \w+){1,5}?)?"  # an aside
    r" (?:is|are|has|appears?|seems?|looks?|lies|stands|sits)"
)
_IS_THE = r" is(?: \w+)?(?: the)? \Z"
_ADVERBS = r"(?: to be| \w+ly| \w+ed| the| much){0,3}"
_LIKELY_BEFORE = re.compile(r"\b(?:probably|most likely)(?: the)? \Z", re.I)
_COMPARATIVE_AFTER = re.compile(
    rf"(?:{_IS}| [a-z]+s){_ADVERBS} ((?:more|less)(?: (?!than)\w+)?|\w+(?=er\b))\w*(?: \w+){{0,6}}? than\b", re.I
)
# Without "than", a word in -er is taken for a comparative only if the question has one too.
_BARE_COMPARATIVE_AFTER = re.compile(
    rf"{_IS}(?: much| \w+ly)? ((?:more|less) (?!likely)\w+|\w{{3,}}(?=er\b))\w*(?:[.,;]|\Z)", re.I
)
_COMPARISON_QUESTION = re.compile(
    r"\b(?:is|are|looks?)(?: the)? (?:more|most|less|least|(?!under|over)\w{3,}e(?:r|st))\b"
)
_FIRST_WORD = re.compile(r"\w*")
_OPPOSITE_HINTS = {"closer": r"|far (?:from|away)\b", "farther": r"|(?:close|near|next to|beside)\b"}


class _Patterns(NamedTuple):
    """The `against` patterns are looser than the `claim` patterns, because they can only invalidate a mention."""

    claim_after: re.Pattern[str]
    claim_before: re.Pattern[str]
    against_after: re.Pattern[str]
    against_before: re.Pattern[str]


@cache
def _compile_patterns(direction: str) -> _Patterns:
    requested, opposite = DIRECTIONS[direction]
    other_word = rf" (?!{requested}|{opposite}|(?:and|but|so|while|whereas|because|since|as|than)\b)\w+"
    patterns = (
        rf"{_IS}{_ADVERBS} {requested}",
        rf"\b{requested}(?: \w+){{0,7}}{_IS_THE}",
        rf"{_IS}(?:{other_word}){{0,6}}? (?:{opposite}{_OPPOSITE_HINTS.get(direction, '')})",
        rf"\b{opposite}(?:(?! {requested}| {opposite}| answer) \w+){{0,7}}(?:{_IS_THE}|: (?:the )?\Z)",
    )
    return _Patterns(*(re.compile(pattern, re.I) for pattern in patterns))


def apply_direction(text: str, mentions: Sequence[Mention], answer: Answer) -> list[Mention]:
    """Promote each mention that `text` puts in the requested direction, and invalidate those in any other comparison.

    The direction comes from `answer.details["asks"]` or `answer.question`. With no question at all it is "closer".
    """
    if not mentions or mentions[0].end - mentions[0].start >= len(text) - len("."):
        return list(mentions)  # a bare choice compares nothing
    question = extract_question(answer.question)
    direction = answer.details.get("asks") or (find_direction(question, answer.choices) if question else "closer")
    patterns = _compile_patterns(direction) if direction else None
    return [_weigh_mention(text, mention, patterns, question.lower()) for mention in mentions]


def _weigh_mention(text: str, mention: Mention, patterns: _Patterns | None, question: str) -> Mention:
    start, end = mention.start, mention.end
    is_claimed = matches_before(_LIKELY_BEFORE, text, start)
    if patterns:
        if patterns.against_after.match(text, end) or matches_before(patterns.against_before, text, start):
            return mention._replace(value=None, weight=NAMED)
        # The claim may be part of the mention itself, as in the option "B is closer".
        first_word = _FIRST_WORD.match(text, start)
        ends = {end, first_word.end() if first_word else end}
        is_claimed |= any(patterns.claim_after.match(text, offset) for offset in ends)
        is_claimed |= matches_before(patterns.claim_before, text, start)
    comparative = _COMPARATIVE_AFTER.match(text, end)
    if not comparative and _COMPARISON_QUESTION.search(question):
        comparative = _BARE_COMPARATIVE_AFTER.match(text, end)
    if not is_claimed and not mention.marked and comparative:
        if comparative[1].lower() not in question:
            return mention._replace(value=None, weight=NAMED)
        is_claimed = True
    return mention._replace(weight=CLAIMED) if is_claimed and mention.weight == NAMED else mention
