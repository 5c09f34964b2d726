"""Deciding whether a number in a reply counts what the question counts."""

import re
from functools import lru_cache
from itertools import takewhile
from typing import Literal

from pgt_bench.parsing.conclusion import get_preceding_text
from pgt_bench.parsing.quantities import find_requested_unit, match_unit
from pgt_bench.parsing.questions import Question
from pgt_bench.parsing.statements import Mention
from pgt_bench.parsing.words import COLOR, FUNCTION_WORDS, IMAGE_WORDS, build_word_set, get_stem, is_plural, split_words
from pgt_bench.scenes.labels import KNOWN_NAMES, is_name_for

type Subject = Literal["counted", "other", "generic", "unknown"]

GENERIC_NOUNS = build_word_set("object thing item one shape marker mark animal vehicle fruit food piece kind type")
# Each noun denotes the same object as any of its variants. Two variants ("man", "woman") may differ.
_NOUN_VARIANTS = {
    noun: build_word_set(variants)
    for noun, variants in {
        "person": "man woman child kid boy girl adult human individual player pedestrian",
        "child": "kid boy girl",
        "circle": "dot ring",
        "dot": "point spot",
        "box": "square rectangle",
        "cube": "block",
        "ball": "sphere",
        "cup": "mug",
    }.items()
}
COLOR_AFTER = re.compile(rf"(?: of (?:them|these|those|which))?(?: are| is)? ({COLOR})", re.I)
_COLOR_WORD = re.compile(COLOR)
_PHRASE_AFTER = re.compile(r"(?:[ -][^\W\d]+){1,5}")
_PHRASE_BEFORE = re.compile(r"(?:\bnumber of ([a-z ]+?)(?: is|:)|(?:\A|\n)([a-z ]+s):) \Z", re.I)
_CLAUSE = re.compile(r"[^.,;:\n]{0,100}?(?=[.,;:\n]| and | but |\Z)")
_PREDICATE = re.compile(r"(?: of (?:them|these|those|which))? (?:are|is|have|has) ")
_PREDICATE_NOUN = re.compile(r"(?: of (?:them|these|those|which))? (?:are|is an?) (\w+)(?=[.,;\n]| and |\Z)")
_OBJECT_LABEL = re.compile(r"(?:[a-z]+ )?([a-z]+)[,:] ", re.I)  # "conference table, 2"
_CLOCK_SUFFIX = re.compile(r" ?(?:[ap]\.?m|o'clock)\b", re.I)
_MAX_FRAGMENT_LENGTH = 20  # characters after the number in a reply such as "3 kids"


def classify_subject(text: str, number: Mention, question: Question) -> Subject:
    """Classify what `number` counts: the question's noun, another noun or color, "objects", or unknown."""
    if not question.counted_noun:
        return "unknown"
    color = COLOR_AFTER.match(text, number.end)
    is_other_color = color and get_stem(color[1].lower()) not in question.stems
    if is_other_color and any(map(_COLOR_WORD.match, question.restrictions)):
        return "other"
    phrase = _get_noun_phrase(text, number)
    label = _OBJECT_LABEL.fullmatch(text, 0, number.start)
    predicate = _PREDICATE_NOUN.match(text, number.end)
    names = [*phrase, *(match[1].lower() for match in (label, predicate) if match)]
    if any(is_same_noun(get_stem(name), question.counted_noun) for name in names):
        return "counted"
    is_measurement = match_unit(text, number.end)[0] and not find_requested_unit(question.text)
    is_object_label = label and get_stem(label[1].lower()) in KNOWN_NAMES - IMAGE_WORDS
    if is_measurement or is_object_label or _CLOCK_SUFFIX.match(text, number.end):
        return "other"
    nouns = phrase if number.value == "1" else list(filter(is_plural, phrase))
    stems = {get_stem(noun) for noun in nouns if not _COLOR_WORD.match(noun) and not noun.endswith(("ing", "ed"))}
    is_fragment = number.start == 0 and len(text) - number.end <= _MAX_FRAGMENT_LENGTH and text.count(" ") <= 1
    if not stems or is_fragment or question.counted_noun in GENERIC_NOUNS or stems & question.stems:
        return "unknown"
    if stems & GENERIC_NOUNS:
        return "generic"
    return "other"


def is_restricted(text: str, number: Mention, subject: Subject, question: Question) -> bool:
    """Whether the clause of `number` repeats at least half of the question's restrictions."""
    clause = _CLAUSE.match(text, number.end)
    if not clause or not (subject == "counted" or _PREDICATE.match(clause[0]) or COLOR_AFTER.match(clause[0])):
        return False
    stems = map(get_stem, [*(word.key for word in split_words(clause[0])), *_get_noun_phrase(text, number)])
    return 2 * len(question.restrictions.intersection(stems)) >= max(1, len(question.restrictions))


@lru_cache(maxsize=4096)
def is_same_noun(stem: str, other_stem: str) -> bool:
    if stem == other_stem or stem in _NOUN_VARIANTS.get(other_stem, ()) or other_stem in _NOUN_VARIANTS.get(stem, ()):
        return True
    return is_name_for(stem, other_stem) or is_name_for(other_stem, stem)


def _get_noun_phrase(text: str, number: Mention) -> list[str]:
    """Return the words that `number` counts: "3 red stars", "Red stars: 3" or "the number of red stars is 3"."""
    after = _PHRASE_AFTER.match(text, number.end)
    label = None if after else _PHRASE_BEFORE.search(get_preceding_text(text, number.start))
    phrase_text = after[0] if after else (label[1] or label[2]) if label else ""
    keys = takewhile(lambda key: key not in FUNCTION_WORDS, phrase_text.lower().replace("-", " ").split())
    return [key for key in keys if key not in IMAGE_WORDS]
