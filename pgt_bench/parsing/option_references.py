"""Finds options that refer to other options, such as "Both A and B", so that a rotation keeps their meaning."""

import re
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS

_REFERS_TO_PRECEDING = re.compile(
    r"\b(?:the|all|options?|answers?|choices?) (?:listed |mentioned )?(?:above|preceding|previous|foregoing)"
    r"(?: (?:two|three|options?|answers?|choices?|statements?))*(?:\W*$| (?:is|are|appl\w+)\b)"
    r"|^\W*(?:all|both|neither|either|(?:all|none|both|neither|either|any) of (?:these|those|them|the two))"
    r"(?: (?:one|options?|answers?|choices?|is|are|correct|true))*\W*$"
    r"|以上(?:都|皆|均|全|选项|答案)|上述",
    re.I,
)
_TOKEN = re.compile(r"[a-z]+|[^\W_]", re.I)
_COMMUTATIVE_WORDS = {
    *("and", "or", "nor", "both", "either", "neither", "only", "all", "none", "of", "option", "options", "choice"),
    *("choices", "answer", "answers", "statement", "statements", "is", "are", "correct", "true"),
    *("和", "与", "或", "都", "对"),
}
_ORDERED_WORDS = {"but", "not", "except", "then", "same", "as", "the", "to", "through", "incorrect", "false", "wrong"}
_NAMED_OPTION = re.compile(r"\b(?i:option|choice|answer) \(?([A-Z])\b")


def group_interchangeable_options(options: Sequence[str]) -> list[list[int]]:
    """Group the option indexes that can trade positions without changing the meaning of any option.

    An option that refers to others is in no group. No text is rewritten, because in ("A", "B", "Both A and B") the
    letters may be labels in the image.
    """
    references = {index: sets for index, option in enumerate(options) if (sets := _find_letter_references(option))}
    referenced = {index: set().union(*sets) for index, sets in references.items()}
    if any(index in indexes or max(indexes) >= len(options) for index, indexes in referenced.items()):
        references = {}  # the letters are labels in the image, as in ("A and B", "A and C", "B and C")
    for index, option in enumerate(options):
        if index and _REFERS_TO_PRECEDING.search(option):
            references[index] = [set(range(index))]
    groups: dict[tuple[bool, ...], list[int]] = {}
    for index in range(len(options)):
        if index not in references:
            membership = tuple(index in indexes for sets in references.values() for indexes in sets)
            groups.setdefault(membership, []).append(index)
    return list(groups.values())


def _find_letter_references(option: str) -> list[set[int]]:
    """Return the option indexes that `option` names by letter, in sets whose order has no meaning."""
    tokens = _TOKEN.findall(option.upper())
    indexes = [LETTERS.index(token) for token in tokens if len(token) == 1 and token in LETTERS]
    words = {token.lower() for token in tokens if len(token) > 1 or token not in LETTERS}
    if not indexes or (len(indexes) == 1 and not words):
        return []
    if words <= _COMMUTATIVE_WORDS and "-" not in option:
        return [set(indexes)]
    if words <= _COMMUTATIVE_WORDS | _ORDERED_WORDS:
        return [{index} for index in range(min(indexes), max(indexes) + 1)]  # the range covers "A to C"
    return [{LETTERS.index(letter)} for letter in _NAMED_OPTION.findall(option)]
