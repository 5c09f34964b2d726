"""Selecting a reply's answer from the candidates that it mentions, by the same rules for every answer kind."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from pgt_bench.parsing.conclusion import (
    NO_IMAGE,
    REFUSAL,
    SENTENCE_END,
    Conclusion,
    find_opening_offset,
    find_prose_conclusions,
    find_refusal_end,
    find_statements,
    is_supposed,
    matches_before,
)

# How strongly a reply asserts a mention. In prose only the mentions of maximum weight count.
WEAK = 0  # a common word that may be meant otherwise, such as "on"
NAMED = 1
CLAIMED = 2  # "the lamp is closer", "left of", "there are 3"
SUMMED = 3  # "5 in total"


class Mention(NamedTuple):
    """A span in which a reply names a possible answer."""

    value: str | None  # None: it has the form of an answer, but is none of the choices or contradicts itself
    start: int
    end: int
    weight: int = NAMED
    marked: bool = False  # its form alone says that it is an answer, as with "(B)"


_LEAD_IN = re.compile(
    r"(?:[\s:,(\[-]|\ban? |\b(?:the|option|choice|letter|it's|it is|clearly|probably|likely|definitely)\b|选项)*+",
    re.I,
)
_CLAUSE_END = re.compile(  # an aside ("the lamp (red box) is", "the lamp, which") does not end the clause
    r"(?: ?\([^()]{0,80}\))? ?(?:[.;:!\n)\]\u2014]|,(?! (?:which|\w+ed)\b)|- |\Z|(?:because|since|as)\b)", re.I
)
_AFTER_OR = re.compile(r"\w or (?:the )?\Z", re.I)
_OR = re.compile(r"[ ,()]*(?:or|/|或者?|还是|(?:or )?(?:maybe|perhaps|possibly))(?:[ ,(]|the|to|on|option)*", re.I)
_AND = re.compile(r"[ ()]*(?:and|&|和)[ (]*", re.I)
_NEXT_IN_LIST = re.compile(r"[ ()]*(?:, and|[,~+\n-]|to)?[ (]*", re.I)
_DENIAL_BEFORE = re.compile(
    r"(?:\b(?:not|never|neither|nor|cannot|rather than|instead of|unlike|whether|except|(?:is|are|see) no)"
    r"|n't|不是|不在|不选)"
    r"(?: (?:be|to|on|in|at|the|an?|any|option|point|\w+ly|located|positioned|placed|appear|seem|think|it's|it is"
    r"|show|see|contain)){0,5}[ (]{0,2}\Z",
    re.I,
)
_DENIAL_AFTER = re.compile(
    r"\)?(?:\?| (?:(?:is|are|would be|seems) (?:incorrect|wrong|not)|isn't|aren't|(?:does|can) ?not|doesn't|can't)\b)",
    re.I,
)
ENDORSEMENT = re.compile(r"\)? is (?:the )?(?:correct|(?:right |best )?(?:answer|option|choice))\b", re.I)
_COMPARED_WITH = re.compile(r"\b(?:than|compared (?:to|with))(?: \w+){0,3} \(?(?:option )?\Z", re.I)
_LINE_START = re.compile(r"(?:\A|\n)(?:\w+ )?\Z")
_BUT = re.compile(r"\b(?:but|however)\b", re.I)
_UNFINISHED = re.compile(r"[AI]|[Oo]n|[\d.]*\d")
_REFUSAL_FOLLOWS = re.compile(
    r", (?:sorry, )?I(?: (?:can ?not|can't|do not|don't) (?:tell|say|determine|know)|(?: am|'m) not sure)[.!]?\Z"
)


def resolve_answer(text: str, mentions: Sequence[Mention], cut_off: bool = False, markup: str = "") -> str | None:
    """Return the answer that plain `text` states: its last explicit statement, else its opening, else its prose.

    `markup` is the reply from which `text` was stripped. Without it, bold text is not found.
    """
    if len(mentions) == 1 and not cut_off and mentions[0].end - mentions[0].start >= len(text.rstrip(".")):
        return mentions[0].value
    resolver = _MentionResolver(text, mentions, cut_off)
    selected = resolver.read_last_statement()
    if cut_off:
        start = find_opening_offset(text)
        opening = [] if start is None else resolver.read_opening(start, len(text))
        selected = opening + (selected or []) if opening and selected != [] else []
    elif selected is None:
        selected = resolver.read_opening(0, len(text)) or resolver.read_prose(markup)
        if selected and (NO_IMAGE.search(text) or _REFUSAL_FOLLOWS.match(text, selected[0].end)):
            return None  # the "No" of "No, I cannot see the image" is a refusal
    values = {mention.value for mention in selected}
    return values.pop() if len(values) == 1 and not values & resolver.withdrawn else None


def _is_denied(text: str, mention: Mention) -> bool:
    return matches_before(_DENIAL_BEFORE, text, mention.start) or _DENIAL_AFTER.match(text, mention.end) is not None


def _find_headings(text: str, mentions: Sequence[Mention]) -> set[Mention]:
    """Return the headings that enumerate the candidates ("Lamp: far away"), which select none."""
    before_colon = (mention for mention in mentions if text.startswith(":", mention.end))
    headings = {mention for mention in before_colon if matches_before(_LINE_START, text, mention.start)}
    return headings if len({heading.value for heading in headings}) > 1 else set()


def _find_echoes(text: str, mentions: Sequence[Mention]) -> Iterator[Mention]:
    """Yield the question's alternatives if they are repeated before the answer: "True or false: false"."""
    for first, second in pairwise(mentions):
        if text.startswith(":", second.end) and _OR.fullmatch(text, first.end, second.start):
            yield from (first, second)


def _find_first_index(mentions: Sequence[Mention], position: int) -> int:
    return bisect_left(mentions, position, key=lambda mention: mention.start)


def _slice_mentions(mentions: Sequence[Mention], start: int, end: int) -> Sequence[Mention]:
    return mentions[_find_first_index(mentions, start) : _find_first_index(mentions, end)]


class _MentionResolver:
    """Each `read_` method returns the mentions that form the answer. If their values differ, the reply is ambiguous."""

    def __init__(self, text: str, mentions: Sequence[Mention], cut_off: bool) -> None:
        self.text = text
        self.cut_off = cut_off
        self.denied = [mention for mention in mentions if _is_denied(text, mention)]
        ignored = _find_headings(text, mentions).union(self.denied, _find_echoes(text, mentions))
        self.mentions = [mention for mention in mentions if mention not in ignored]
        if cut_off and self.mentions and _UNFINISHED.fullmatch(text, self.mentions[-1].start):
            self.mentions.pop()  # "1" may be half of "12", and "A" or "On" the start of a sentence
        self.withdrawn: set[str | None] = set()  # denied by a later statement: "Wait, A is wrong"

    def read_last_statement(self) -> list[Mention] | None:
        """Return the mentions after the last "Answer:" or "Actually,", or before "is correct"; None if none."""
        endorsements = [mention.start for mention in self.mentions if ENDORSEMENT.match(self.text, mention.end)]
        for statement in find_statements(self.text, endorsements):
            start, end = self._get_first_sentence(statement)
            if selected := self.read_opening(start, end):
                return selected
            if REFUSAL.search(self.text, start, end) or (self.cut_off and end == len(self.text)):
                return []
            selected = self.select_strongest(start, end)
            if statement.cue == "correction":  # "Actually, the lamp is far" is a remark, and no new answer
                selected = [m for m in selected if m.weight >= CLAIMED or self._is_standalone(m)]
            if selected:
                return selected
            self.withdrawn.update(mention.value for mention in _slice_mentions(self.denied, start, end))
        return None

    def read_opening(self, start: int, end: int) -> list[Mention]:
        """Return the standalone mention that starts the span, together with any alternative to it."""
        index = _find_first_index(self.mentions, start)
        if index == len(self.mentions) or (first := self.mentions[index]).start >= end:
            return []
        if not _LEAD_IN.fullmatch(self.text, start, first.start):
            return []
        for second in self.mentions[index + 1 : index + 2]:
            gap = self.text[first.end : second.start]
            is_list = _NEXT_IN_LIST.fullmatch(gap) and self._is_standalone(second)
            if is_list or _OR.fullmatch(gap) or _AND.fullmatch(gap):
                return [first, second]
        return [first] if self._is_standalone(first) else []

    def select_strongest(self, start: int, end: int) -> list[Mention]:
        """Return the span's mentions of maximum weight, except those after "than" or in a supposition."""
        candidates = [
            mention
            for mention in _slice_mentions(self.mentions, start, end)
            if not matches_before(_COMPARED_WITH, self.text, mention.start)
            and not is_supposed(self.text, mention.start)
        ]
        max_weight = max((mention.weight for mention in candidates), default=0)
        for first, second in pairwise(candidates):
            is_adjacent = _OR.fullmatch(self.text, first.end, second.start)
            is_alternative = is_adjacent or matches_before(_AFTER_OR, self.text, second.start)
            if is_alternative and first.value != second.value and max_weight in (first.weight, second.weight):
                return [first, second]
        return [mention for mention in candidates if mention.weight == max_weight]

    def read_prose(self, markup: str) -> list[Mention]:
        """Return a standalone final answer, else the last inference, else the strongest mentions overall."""
        for conclusion in find_prose_conclusions(self.text, markup):
            start, end = conclusion.start, conclusion.end
            if conclusion.cue == "closing":
                if (closing := self.read_opening(start, end)) and end - closing[-1].end <= len(")."):
                    return closing
            elif conclusion.cue == "inference":
                if candidates := self.select_strongest(start, end):
                    return candidates
            elif conclusion.cue == "emphasis" and (candidates := self._read_emphasis(start, end)):
                return candidates
        if not (refusal_end := find_refusal_end(self.text)):
            return self.select_strongest(0, len(self.text))
        contrast = _BUT.search(self.text, refusal_end)  # "It is hard to tell, but the lamp seems closer" does answer
        candidates = self.select_strongest(contrast.end(), len(self.text)) if contrast else []
        return [mention for mention in candidates if mention.weight >= CLAIMED]

    def _read_emphasis(self, start: int, end: int) -> list[Mention]:
        """Return the bold mentions, unless one is joined to another mention or a stronger claim exists."""
        candidates = [mention for mention in self.select_strongest(start, end) if mention.value]
        for first, second in pairwise(self.mentions):
            is_joined = any(link.fullmatch(self.text, first.end, second.start) for link in (_OR, _AND, _NEXT_IN_LIST))
            is_bold = first in candidates or second in candidates
            if is_joined and is_bold and self.text[first.end : second.start] != "\n":
                return []
        is_weaker = any(m.weight >= CLAIMED for m in self.mentions) and all(m.weight < CLAIMED for m in candidates)
        return [] if is_weaker else candidates

    def _get_first_sentence(self, statement: Conclusion) -> tuple[int, int]:
        lead_in = _LEAD_IN.match(self.text, statement.start, statement.end)
        sentence_end = SENTENCE_END.search(self.text, lead_in.end() if lead_in else statement.start, statement.end)
        return statement.start, sentence_end.end() if sentence_end else statement.end

    def _is_standalone(self, mention: Mention) -> bool:
        return mention.marked or any(cue.match(self.text, mention.end) for cue in (_CLAUSE_END, ENDORSEMENT))
