"""Extracting from a question what it counts or asks for."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import NamedTuple

from pgt_bench.parsing.markup import strip_markup
from pgt_bench.parsing.words import FUNCTION_WORDS, IMAGE_WORDS, get_stem, is_plural, split_words

# Option lines, and instructions on the form of the reply. The first line is always part of the question.
_NOT_QUESTION = re.compile(r"\n(?:\([A-Z]\) |(?:answer|reply|respond|give (?:just|only|a|the count))\b).*", re.I)
_COUNTS = re.compile(r"\b(?:how many|(?<!largest )(?<!smallest )number of|count)(?: of)?(?: the| these| all)* ", re.I)
_LOCATION = re.compile(r"\b(?:in|on|at) (?:the|this|an?)(?: \w+){1,2}", re.I)
_CLAUSE_END = re.compile(r"[.?!:(\n]|\Z")


class Question(NamedTuple):
    text: str = ""  # plain text, without the option lines and the instruction
    stems: frozenset[str] = frozenset()  # of its content words
    bigrams: frozenset[tuple[str, str]] = frozenset()  # of the stems of all its words
    counted_noun: str = ""  # the stem "arrow" for "How many red arrows point up?"; empty if nothing is counted
    restrictions: frozenset[str] = frozenset()  # the stems that narrow the counted noun: "red", "point"


def extract_question(prompt: str) -> str:
    """Return `prompt` without its option lines and its instruction."""
    return _NOT_QUESTION.sub("", prompt)


@lru_cache(maxsize=1024)
def parse_question(prompt: str) -> Question:
    """Parse `prompt`, which may include option lines and an instruction."""
    text = strip_markup(extract_question(prompt))
    keys = [word.key for word in split_words(text)]
    question = Question(text, _get_content_stems(keys), frozenset(pairwise(map(get_stem, keys))))
    *_, counting = None, *_COUNTS.finditer(text)
    if counting is None or not (end := _CLAUSE_END.search(text, counting.end())):
        return question
    clause = text[counting.end() : end.start()]
    phrase = list(takewhile(lambda key: key not in FUNCTION_WORDS, (word.key for word in split_words(clause))))
    if not phrase:
        return question
    noun = get_stem(next(filter(is_plural, phrase), phrase[-1]))
    restrictions = _get_content_stems(word.key for word in split_words(_LOCATION.sub("", clause))) - {noun}
    return question._replace(counted_noun=noun, restrictions=restrictions)


def _get_content_stems(keys: Iterable[str]) -> frozenset[str]:
    return frozenset(get_stem(key) for key in keys if key not in FUNCTION_WORDS and key not in IMAGE_WORDS)
