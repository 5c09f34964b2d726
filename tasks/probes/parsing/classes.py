"""Finding the class names in a reply or a question."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from pgt_bench.parsing.words import COLOR
from pgt_bench.scenes.furniture import models
from pgt_bench.scenes.labels import KNOWN_NAMES, REPLY_NAMES, get_accepted_names, normalize_words, singularize

_FIXTURES = ("door", "window", "mirror", "keyboard")  # common in scans, and in no table of synonyms
_WORD = re.compile(r"[^\W_]+")
_IMAGE_REFERENCE = re.compile(r"\b(?:in|from|of|on) (?:the|this|these|all)(?: \w+)? (?=(?:picture|photo)s?\b)")
_COLOR_AFTER = re.compile(rf"[ -]{COLOR}")


class ClassMention(NamedTuple):
    name: str  # as `normalize_words` returns it
    start: int
    end: int


@cache
def get_known_classes() -> frozenset[str]:
    """Return the class names of the label tables and the built-in rooms."""
    return KNOWN_NAMES | {model.label for model in models("test")}


def find_classes(text: str, labels: Iterable[str] = ()) -> list[ClassMention]:
    """Return the mentions of `labels` and of the known classes in lower-case `text`, longest match first.

    Modifiers ("table lamp", "light brown") and references to the input ("in the picture") are not mentions.
    """
    labels = frozenset(labels)
    names, max_length = _build_vocabulary(labels)
    matches = list(_WORD.finditer(text))
    words = [singularize(match[0]) for match in matches]
    excluded = set() if labels & {"picture", "photo"} else {match.end() for match in _IMAGE_REFERENCE.finditer(text)}
    mentions: list[ClassMention] = []
    index = 0
    while index < len(words):
        lengths = range(min(max_length.get(words[index], 0), len(words) - index), 0, -1)
        length = next((length for length in lengths if " ".join(words[index : index + length]) in names), 0)
        start, end = matches[index].start(), matches[index + max(length, 1) - 1].end()
        if length and start not in excluded and not _COLOR_AFTER.match(text, end):
            if mentions and text[mentions[-1].end : start] == " ":
                mentions.pop()
            mentions.append(ClassMention(" ".join(words[index : index + length]), start, end))
        index += max(length, 1)
    return mentions


@lru_cache(maxsize=256)
def _build_vocabulary(labels: frozenset[str]) -> tuple[frozenset[str], dict[str, int]]:
    """Return all names, and for each first word the word count of the longest name that starts with it."""
    aliases = (name for label in labels for name in get_accepted_names(label))
    names = frozenset(map(normalize_words, (*get_known_classes(), *REPLY_NAMES, *_FIXTURES, *aliases))) - {""}
    return names, {words[0]: len(words) for words in sorted(map(str.split, names), key=len)}
