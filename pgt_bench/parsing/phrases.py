"""Phrase matching: the spans of a reply that name a word or an option's text."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from pgt_bench.parsing.conclusion import matches_before
from pgt_bench.parsing.markup import strip_markup
from pgt_bench.parsing.statements import CLAIMED, NAMED, WEAK, Mention
from pgt_bench.parsing.words import ARTICLES, SYNONYMS, Word, parse_number, split_words

Phrase = tuple[str, ...]

# "The mug is on the table" and "A mug on a table" are the same phrase.
_IGNORED_WORDS = ARTICLES | {"is", "are"}
VERB_OR_LINK = (
    r"(?:is|was|has|and|or|but|because|since|as|than|to|in|at|with|for|from|given|based|due|here|which|would|should"
    r"|must|might|could|does|isn't|appears|seems|looks|lies|sits|fits|matches|describes|best)\b"
)
_NO_NOUN = r"(?i:(?:left|right|above|below|on|under|behind|yes|no|true|false)\b(?! [a-z])|(?:the|an|it|this|there)\b)"
ARTICLE = re.compile(rf"A (?!{VERB_OR_LINK}|{_NO_NOUN}|\w+:)(?:[a-z]|[A-Z][\w-]|\d+[A-Za-z-])")
_SENTENCE_BREAK = re.compile(r"[.!?] |\n")
_SENTENCE_START = re.compile(r"(?:\A|[.:!?)\n] ?)\Z")

_LOCATION_NOUNS = r"left|right|side|top|bottom|other|floor|ground|image|picture|photo|closer|second"
# For each word, the preceding and the following context in which it is an idiom and not an answer.
_IDIOMS = {
    word: idiom
    for spellings, preceding, following in (
        ("on", r"\b(?:based|depends|depending|focus|focusing|so) ", rf" (?:\w+ ){{0,2}}(?:{_LOCATION_NOUNS})\b"),
        (
            "right",
            r"\b(?:that's|that is|you're|you are|all) ",
            r" (?:answer|option|choice|now|here|there|next|beside|on|under\w*|behind|below|beneath|above|in front)\b"
            r"|, (?:so|then|now|okay|ok|let)\b",
        ),
        (
            "one",
            r"\b(?:the|this|that|which|each|every|no|any)(?: \w+)? ",
            r" (?:of|another|can|could|might|would|by|\w+ each)\b",
        ),
        ("no", "(?!)", r"[ -](?!(?:I|it|there|they|the|this|that|because|since|as|or|and|is|no|yes)\b)[a-z]"),
        ("correct incorrect", r"(?<!answer) is |[^s\W] ", r" \w"),
        ("一", "[这那每唯同]", "[些下起样般共]"),
        ("是 不 对 正确 没有", r"[^\W是为]", r"\w"),
    )
    for idiom in [(re.compile(rf"(?:{preceding})\Z", re.I), re.compile(following, re.I))]
    for word in spellings.split()
}
BOUND_BEFORE = re.compile(
    r"\b(?:at (?:least|most)|(?:more|fewer|less|\w+er) than|up to|almost|over|under|above|below|exceed(?:s|ing)?) \Z"
    r"|(?<!\S)[<>≤≥]=? ?\Z",
    re.I,
)
_BOUND_AFTER = re.compile(r"\+(?! ?\d)| or (?:more|fewer|less)\b", re.I)
# Interchangeable prefixes of a longer phrase: "upper left", "over 5".
_PREFIX_SYNONYMS = (
    (("top",), ("upper",)),
    (("bottom",), ("lower",)),
    (("more", "than"), ("greater", "than"), ("over",), ("above",)),
    (("less", "than"), ("fewer", "than"), ("under",), ("below",)),
)
_WEAK_WORDS = frozenset({"on", "over", "top", "bottom", "lower", "front"})
_OF_THE_IMAGE = re.compile(
    r"(?:[ -]\w+){0,2}? ?of the (?:image|picture|photo|frame)|(?<=of) the (?:image|picture)", re.I
)


def is_article(text: str, position: int) -> bool:
    """Whether the "A" at `position` is a sentence-initial article."""
    return ARTICLE.match(text, position) is not None and matches_before(_SENTENCE_START, text, position)


def is_numeric_bound(text: str, start: int, end: int) -> bool:
    """Whether the number from `start` to `end` is a bound, not a value: "over 5", ">5", "5+"."""
    return matches_before(BOUND_BEFORE, text, start) or _BOUND_AFTER.match(text, end) is not None


def find_content_words(text: str) -> list[Word]:
    """Return the words of `text` without articles and copulas, with "." between sentences so no phrase spans two."""
    tokens: list[Word] = []
    for word in split_words(text):
        if word.key not in _IGNORED_WORDS or (text[word.start : word.end] == "A" and not is_article(text, word.start)):
            if tokens and (gap := _SENTENCE_BREAK.search(text, tokens[-1].end, word.start)):
                tokens.append(Word(".", *gap.span()))
            tokens.append(word)
    return tokens


@lru_cache(maxsize=4096)
def parse_phrase(text: str) -> Phrase:
    return tuple(word.key for word in find_content_words(strip_markup(text)))


class Vocabulary:
    """The phrases that name each value. A phrase that two values share names neither."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        """`texts` maps each value to its text."""
        self.values: dict[Phrase, str | None] = {}
        phrases = {value: parse_phrase(text) for value, text in texts.items()}
        start = _count_common_prefix(list(phrases.values()))
        suffix_length = _count_common_prefix([name[start:][::-1] for name in phrases.values()])
        # Without the common prefix and suffix, "mug under table" reduces to "under".
        trimmed = {value: name[start : len(name) - suffix_length] for value, name in phrases.items()}
        synonyms = _build_synonym_table()
        for names in (phrases, trimmed) if start + suffix_length and all(trimmed.values()) else (phrases,):
            self._add_phrases(names.items())
            self._add_phrases((value, synonym) for value, name in names.items() for synonym in synonyms.get(name, ()))
        for find_forms in (_inflect_last_word, _find_prefix_variants):
            self._add_phrases((value, form) for value, name in phrases.items() for form in find_forms(name))
        self.prefixes = {name[:length] for name in self.values for length in range(1, len(name) + 1)}
        self.numeric = all(len(name) == 1 and parse_number(name[0]) for name in phrases.values())
        self.nouns = next(((name[start - 1], name[-1]) for name in phrases.values() if start and suffix_length), None)

    def _add_phrases(self, names: Iterable[tuple[str, Phrase]]) -> None:
        """Add the phrases in `names`. Existing phrases keep their values."""
        new: dict[Phrase, str | None] = {}
        for value, name in names:
            new[name] = value if new.get(name, value) == value else None
        self.values = new | self.values

    def find_mentions(self, text: str) -> Iterator[Mention]:
        """Yield the longest match at each offset. If `numeric`, a number outside the choices has the value None."""
        tokens, index = find_content_words(text), 0
        while index < len(tokens):
            name = self._find_longest_phrase(tokens, index)
            first, following = tokens[index], index + max(len(name), 1)
            end = tokens[following - 1].end
            if (name or (self.numeric and parse_number(first.key))) and not _is_idiom(text, first.start, end):
                value = self.get_value(name or (first.key,))
                swapped = self._is_swapped(tokens[max(0, index - 1) : index], tokens[following : following + 4])
                is_bound = first.key.isdigit() and not self.numeric and is_numeric_bound(text, first.start, end)
                weight = _compute_weight(text, first, end)
                yield Mention(None if swapped or is_bound else value, first.start, end, weight)
            index = following

    def get_value(self, name: Phrase) -> str | None:
        """Return the value that `name` denotes. An empty vocabulary accepts every number."""
        return self.values.get(name) if self.values else name[0]

    def _is_swapped(self, preceding: Sequence[Word], following: Sequence[Word]) -> bool:
        """Whether "table left of mug" was written where the options speak of "mug ... table"."""
        if self.nouns is None or self.nouns[0] == self.nouns[1]:
            return False
        subject, reference = self.nouns
        return any(word.key == reference for word in preceding) and any(word.key == subject for word in following)

    def _find_longest_phrase(self, tokens: Sequence[Word], index: int) -> Phrase:
        longest: Phrase = ()
        name: Phrase = ()
        for end_index in range(index, len(tokens)):
            name = (*name, tokens[end_index].key)
            if name not in self.prefixes:
                break
            if name in self.values:
                longest = name
        return longest


def _compute_weight(text: str, first: Word, end: int) -> int:
    span_text = text[first.start : end].lower()
    if span_text in _WEAK_WORDS or _OF_THE_IMAGE.match(text, end):
        return WEAK
    return CLAIMED if span_text.endswith(" of") else NAMED


def _is_idiom(text: str, start: int, end: int) -> bool:
    idiom = _IDIOMS.get(text[start:end].lower())
    return idiom is not None and (matches_before(idiom[0], text, start) or idiom[1].match(text, end) is not None)


def _count_common_prefix(names: Sequence[Phrase]) -> int:
    columns = list(zip(*names, strict=False))
    return next((index for index, column in enumerate(columns) if len(set(column)) > 1), len(columns))


def _inflect_last_word(name: Phrase) -> list[Phrase]:
    if not name or len(noun := name[-1]) < len("box"):
        return []
    return [(*name[:-1], form) for form in (noun.removesuffix("s"), f"{noun}s", f"{noun}es")]


def _find_prefix_variants(name: Phrase) -> list[Phrase]:
    is_corner = len(name) == 2 and name[0] in ("top", "bottom") and name[1] in ("left", "right")
    return [name[::-1]] * is_corner + [
        (*synonym, *name[len(prefix) :])
        for row in _PREFIX_SYNONYMS
        for prefix in row
        if len(name) > len(prefix) and name[: len(prefix)] == prefix
        for synonym in row
    ]


@lru_cache(maxsize=1)
def _build_synonym_table() -> dict[Phrase, list[Phrase]]:
    rows = [[parse_phrase(word) for word in row] for row in reversed(SYNONYMS)]
    return {name: row for row in rows for name in row}
