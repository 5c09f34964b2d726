"""Checks that a rewrite preserves the meaning. Doubtful cases are rejected, because that loses only one row."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import takewhile

from pgt_bench.data_engine.annotations import ID_TOKEN
from pgt_bench.parsing.words import COLOR, split_words
from pgt_bench.scenes.labels import get_canonical_class, normalize_words
from pgt_bench.scenes.relations import find_phrases
from pgt_bench.tasks.probes.parsing.claims import NEGATION
from pgt_bench.tasks.probes.parsing.single_answers import find_class_names


def _extract_vocabulary(text: str) -> frozenset[str]:
    return frozenset(normalize_words(text).split())


# Words that a rewrite may use or drop freely, because they say nothing about the room.
_FILLERS = _extract_vocabulary("""
    a an the this that these those it its they them their there here you your i me my we s t re ll one ones which what
    whose who where when while as if whether so and or but of to in at by for from with among than is are am be been
    being was were has have having do does did can could will would should may please just also both either each
    object item thing piece furniture room scene area space side spot place position location kind type sort name
    find found locate located look looking see seen tell say identify select choose pick point show called known
    placed positioned situated set put sit sitting sat stand standing rest resting lie lying lay appear seem
    directly quite rather compared comparing out know
""")
# Words that `find_phrases` omits, or maps to a simpler relation. The words of one pattern are synonyms.
_CONTRASTS = (
    *("(?:near|clos)e(?:r|st)|sooner", "f[au]rthe(?:r|st)", "(?:tall|high)e(?:r|st)", "(?:short|low)e(?:r|st)"),
    *("left(?:most)?", "(?<!all )right(?! (?:next|by|beside|near))|rightmost", "fac(?:e|es|ing)", "up|upper", "down"),
    *("between|middle|cent(?:re|er)", "inside|within|into", "outside", "opposite|across", "corner", "against"),
    r"(?:^|(?:you|i|when|while)(?:'re|'m| are| am)? )fac(?:e|ing)",  # it is the viewer who faces, not the object
)
_APPEARANCES = (
    *("(?:larg|bigg?)(?:e|er|est)?|huge", "small(?:er|est)?|little|tiny", "tall", "short", "long", "wide", "narrow"),
    *("round|circular", "square", "rectang(?:le|ular)", "oval", "dark(?:er)?", "open", "closed|shut", "empty", "full"),
    *("wood(?:en)?", "metal(?:lic)?", "plastic", "leather", "silver", "gold(?:en)?", "tan"),
)
_QUANTITIES = re.compile(
    r"\b(?:first|second|third|last|only|all|every|several|many|some|single|pair|c?m|met(?:re|er)s?)\b"
)
_CHECKED_WORDS = re.compile(rf"\b(?:{'|'.join((*_CONTRASTS, *_APPEARANCES))})\b|\b{COLOR}|{NEGATION.pattern}")
_COUNTING_ONE = re.compile(r"\b(?:the|which|this|that|(?:the|which) \w+) one\b")
_NOUN_PHRASE = re.compile(r"\b(?:the|an?|this|these|those|my|your) (?=([a-z' -]+))")
_OPEN_QUESTION = re.compile(r"\b(?:what|which|where|how|who|or)\b")
_CLAUSE_END = re.compile(r"[,.?] |\b(?:when|while|if|as)\b")
_UNEXPECTED_CHARACTERS = re.compile(r"[^\w\s.,:?'-]|_")
_WORDS_PER_CHANGE = 12  # of a sentence, for each unchecked word that its rewrite may bring in, and each it may drop


def find_rejection_reason(sentence: str, rewrite: str) -> str | None:
    """Return the first reason to reject a rewrite, or None when it passes."""
    if not normalize_words(rewrite):
        return "empty"
    if re.findall(r"\w+", rewrite.lower()) == re.findall(r"\w+", sentence.lower()):
        return "unchanged"
    if _extract_ids(sentence) != _extract_ids(rewrite):
        return "changed an ID"
    before, after = (
        ID_TOKEN.sub("it", text).lower().replace("\u2019", "'").replace("gray", "grey") for text in (sentence, rewrite)
    )
    return next((reason for reason, differs in _CHECKS.items() if differs(before, after)), None)


def _extract_ids(text: str) -> Counter[tuple[str, str]]:
    """Return each ID, in any spelling, with the class named last before it."""
    chunks = re.split(r"(<?\s?OBJ_?\d+\s?>?)", text, flags=re.I)
    return Counter(
        (token.strip(), "".join(_extract_classes(prefix)[-1:]))
        for prefix, token in zip(chunks[::2], chunks[1::2], strict=False)
    )


_find_class_names = lru_cache(maxsize=256)(find_class_names)


def _extract_classes(text: str) -> list[str]:
    return [get_canonical_class(name) for name in _find_class_names(text)]


def _find_next_class(text: str, match: re.Match[str]) -> str:
    """Within the clause: in "on the left when you face the window", the window is not what it is left of."""
    return "".join(_extract_classes(_CLAUSE_END.split(text[match.end() :])[0])[:1])


def _extract_unchecked_words(text: str) -> set[str]:
    """Return the words that are not fillers, classes, relations, colors, appearances or numbers."""
    known = _FILLERS.union(*(name.split() for name in _find_class_names(text)))
    for _, match in reversed(find_phrases(text)):
        text = f"{text[: match.start()]} {text[match.end() :]}"
    return {word for word in _extract_vocabulary(_CHECKED_WORDS.sub(" ", text)) - known if not _extract_numbers(word)}


def _iterate_noun_words(text: str) -> Iterator[str]:
    """Yield the words after an article. They approximate the classes that no table lists, such as "soap dispenser"."""
    unchecked = _extract_unchecked_words(text)
    name_words = unchecked.union(*(name.split() for name in _find_class_names(text)))
    for phrase in _NOUN_PHRASE.findall(text):
        prefix = takewhile(
            lambda word: word in name_words or _CHECKED_WORDS.match(word), normalize_words(phrase).split()
        )
        yield from (
            word
            for index, word in enumerate(prefix)
            if word in unchecked and not (index and word.endswith(("ed", "ing")))
        )


def _has_class_change(before: str, after: str) -> bool:
    nouns, shared = (
        {*_iterate_noun_words(before), *_iterate_noun_words(after)},
        _extract_vocabulary(before) & _extract_vocabulary(after),
    )
    return set(_extract_classes(before)) != set(_extract_classes(after)) or not nouns <= shared


def _extract_numbers(text: str) -> list[str]:
    counts = (word.key for word in split_words(_COUNTING_ONE.sub("it", text)) if word.key[-1].isdigit())
    return [*counts, *_QUANTITIES.findall(text)]


def _extract_colors(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(rf"\b{COLOR}", text)))


def _build_modifier_check(extract: Callable[[str], list[str]]) -> Callable[[str, str], bool]:
    """Modifiers must keep their order, and none may move to another class: two chairs are not two tables."""

    def map_to_classes(text: str) -> dict[str, set[str]]:
        chunks = text.split()
        classes_by_modifier: dict[str, set[str]] = {}
        for index, chunk in enumerate(chunks):
            for modifier in extract(chunk):
                classes_by_modifier.setdefault(modifier, set()).update(
                    _extract_classes(" ".join(chunks[index + 1 : index + 3]))[:1]
                )
        return classes_by_modifier

    def has_change(before: str, after: str) -> bool:
        original, rewritten = map_to_classes(before), map_to_classes(after)
        moved = (classes and rewritten.get(key) and classes != rewritten[key] for key, classes in original.items())
        return extract(before) != extract(after) or any(moved)

    return has_change


def _extract_relations(text: str) -> tuple[set[tuple[str, str]], list[bool], list[str]]:
    """Return each relation with the next class, so that "the desk on the lamp" is not "the lamp on the desk"."""
    normalized = re.sub(r"\b(?:near|clos)e(?:r|st)(?: (?:object|item|thing|one))?(?: to)?\b", "near", text)
    pairs = {(relation, _find_next_class(normalized, match)) for relation, match in find_phrases(normalized)}
    anchors = {anchor for _, anchor in pairs} | {
        _find_next_class(text, match) for match in re.finditer(r"\bfac[ei]", text)
    }
    subject = [] if "?" in text else [name for name in _extract_classes(text) if name not in anchors][:1]
    return pairs, _match_patterns(_CONTRASTS, text), subject


def _match_patterns(patterns: tuple[str, ...], text: str) -> list[bool]:
    return [bool(re.search(rf"\b(?:{pattern})\b", text)) for pattern in patterns]


def _extract_negations(text: str) -> list[str]:
    return sorted(_find_next_class(text, match) for match in NEGATION.finditer(text))


def _extract_sentence_form(text: str) -> tuple[int, bool, list[str]]:
    """Return the question count, whether the questions are open-ended, and the words that determine the answer."""
    question_count = text.count("?")
    keywords = sorted(set(re.findall(r"\b(?:where|who|how|colou?r)\b" if question_count else r"\b(?:or|if)\b", text)))
    return question_count, bool(question_count and _OPEN_QUESTION.search(text)), keywords


def _has_other_word_changes(before: str, after: str) -> bool:
    added, removed = (
        _extract_unchecked_words(after) - _extract_vocabulary(before),
        _extract_unchecked_words(before) - _extract_vocabulary(after),
    )
    new_characters = set(_UNEXPECTED_CHARACTERS.findall(after)) - set(before)
    return max(len(added), len(removed)) > len(before.split()) // _WORDS_PER_CHANGE or bool(new_characters)


def _build_equality_check(extract: Callable[[str], object]) -> Callable[[str, str], bool]:
    return lambda before, after: extract(before) != extract(after)


_CHECKS: dict[str, Callable[[str, str], bool]] = {
    "changed a class": _has_class_change,
    "changed a number": _build_modifier_check(_extract_numbers),
    "changed a negation": _build_equality_check(_extract_negations),
    "changed a relation": _build_equality_check(_extract_relations),
    "changed a colour": _build_modifier_check(_extract_colors),
    "changed a size, shape or material": _build_equality_check(lambda text: _match_patterns(_APPEARANCES, text)),
    "changed the kind of sentence": _build_equality_check(_extract_sentence_form),
    "added or dropped other words": _has_other_word_changes,
}
