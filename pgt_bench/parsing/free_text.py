"""Reading an open answer out of a phrase or a sentence.

A clause answers with what it adds to the question: without the question's words, "The mug is red" leaves "red".
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from pgt_bench.parsing.conclusion import NO_IMAGE, REFUSAL, Conclusion, find_conclusions, strip_reply
from pgt_bench.parsing.markup import strip_markup
from pgt_bench.parsing.questions import Question
from pgt_bench.parsing.subjects import GENERIC_NOUNS, is_same_noun
from pgt_bench.parsing.words import (
    COLOR,
    IMAGE_WORDS,
    PREPOSITIONS,
    build_word_set,
    get_stem,
    normalize_text,
    remove_articles,
    split_words,
)
from pgt_bench.scenes.labels import get_accepted_names, get_canonical_class


def _build_stem_set(text: str) -> frozenset[str]:
    return frozenset(map(get_stem, build_word_set(text)))


_DISPLAY_VERBS = _build_stem_set("shows displays indicates")
_COPULAS = _DISPLAY_VERBS | _build_stem_set(
    "is are was were it's that's there's he's she's they're appears seems looks says reads :"
)
# Words that introduce an answer and are no part of it.
_LEAD_IN_WORDS = (
    _COPULAS
    | GENERIC_NOUNS
    | frozenset(map(get_stem, IMAGE_WORDS))
    | _build_stem_set(
        "i i'd it its this that these they there here he she we you can could would might may be been being to like "
        "think believe say guess yes well so therefore thus probably likely most mostly mainly clearly definitely just "
        "simply about predominantly primarily currently made called named located placed painted colour coloured "
        "answer name word text person has have contains holds filled actually in of from some "
        "shaped analysis explanation reasoning description"
    )
)
_POSTURES = _build_stem_set("sit sitting stand standing lie lying rest resting hang hanging sleep sleeping parked")
_MODIFIERS = _build_stem_set(
    "bright dark light pale deep vivid vibrant solid plain shade very small little tiny large big tall old young "
    "wooden metal plastic single several many of navy sky cute fluffy beautiful empty round"
)
_PHRASE_ENDS = _POSTURES | PREPOSITIONS | _build_stem_set("that who down through toward onto past")
# The preposition of these phrases introduces the answer, not a location.
_LINKING_PHRASE = re.compile(
    r"\b(?:(?:filled|topped|covered|loaded) (?:with|in)|full of|taken (?:in|at)"
    r"|what (?:appears|seems|looks) (?:to be|like)) ",
    re.I,
)
_TRANSCRIPTION = re.compile(r"\b(?:words?|text|says?|reads?|written|printed|spell\w*|brand|title)\b", re.I)
# These are narrower than the class that the label table puts them in: "dog" is no answer for "bulldog".
_SUBCLASS_NAMES = _build_stem_set("puppy bulldog kitten loveseat painting drawer saucepan handrail toy")
_NEGATION = re.compile(
    r"\b(?:no|not|never|neither|nor|cannot|without|except|unlike|unlikely|doubt|hardly|far from|if|whether)\b|n't\b"
    r"|\A ?(?:rather than|instead of)\b",
    re.I,
)
_HEDGE = re.compile(r"\b(?:or|maybe|perhaps|possibly|either|also|alternatively|vs|versus)\b", re.I)
_INTERROGATIVE = re.compile(r" ?(?:what|which|who|where|how|is|are|does|do)\b", re.I)
_EXCLUSION = re.compile(r"\b(?:anything|everything) but\b", re.I)
_SENTENCE = re.compile(r"(?:[^.!?\n]|[.!?](?=\S))++[.!?]?")
_CLAUSE_BREAK = re.compile(
    r"[,;)\u2014](?!\d)|(?=\()| - |\b(?:but|because|since|while|whereas|although|though|which|so)\b"
    r"|\band(?= (?:it|there|has|have|is|are|the(?: \w+){1,3} (?:is|are))\b)|(?=\b(?:rather than|instead of)\b)",
    re.I,
)
_ASIDE = re.compile(r" ?(?:\(|\w{3,}(?:ly|ed|ing) \w)")  # "(beagle)", "specifically a beagle", "followed by a cat"
_PARTICIPLE = re.compile(r"\w{3,}ing|\w{4,}ed")
_VERB_SUFFIX = re.compile(r"(?<=\w{3})(?:ing|ed|e)$")
_COLOR_WORD = re.compile(
    rf"{COLOR}|(?:gold|silver|teal|turquoise|maroon|navy|tan|cream|crimson|burgundy|olive|lime|indigo|khaki)\b"
)
_WHERE = re.compile(r"\bwhere\b|\b(?:what|which) (?:side|part|corner)\b", re.I)
_DEFINITE_NOUN = re.compile(r"\b(?:the|this|that|these) (?!image|picture|photo)\w", re.I)
_MAX_PHRASE_WORDS = 4
_MAX_READ_LENGTH = 2000  # characters read from one conclusion; the rest is a description or a loop


class _Token(NamedTuple):
    key: str
    stem: str


class _Candidate(NamedTuple):
    """What one clause gives as its answer."""

    value: str | None  # None: the clause contains the target, but states something else
    is_fragment: bool
    is_color: bool


def read_text(reply: str, target: str, question: Question, cut_off: bool = False) -> str | None:
    """Return the normalized answer that `reply` states: `target` for any spelling of it, None if there is none."""
    reader = _build_reader(target, question)
    text = strip_reply(reply)
    if not cut_off and reader.is_target(_tokenize(text)):
        return reader.target
    is_mentioned = reader.is_mentioned(text)
    for conclusion in find_conclusions(reply, cut_off):
        if conclusion.cue == "marker":
            first_sentence, _, rest = conclusion.text.partition(". ")
            is_stated = reader.is_target(_tokenize(first_sentence)) and not _HEDGE.search(rest)
            return reader.target if is_stated else reader.read(conclusion.text)
        if conclusion.cue == "correction" and REFUSAL.search(conclusion.text):
            return None
        if not _is_answer_span(conclusion) or not (parsed := reader.read(conclusion.text)):
            continue
        is_replacement = reader.is_color or conclusion.is_fragment
        if parsed == reader.target or not is_mentioned or conclusion.cue == "whole":
            return parsed
        # Beside the target, other text may be a heading or a remark: "A cat. Actually, it looks sleepy."
        if conclusion.cue in ("correction", "inference"):
            return parsed if is_replacement else None
    return None


def _is_answer_span(conclusion: Conclusion) -> bool:
    """Bold text may be denied or describe another object, so it is read only as part of its sentence."""
    if conclusion.cue == "inference":
        tokens = _tokenize(conclusion.text)
        return len(tokens) == 1 or any(token.stem in _COPULAS for token in tokens)
    if conclusion.cue in ("opening", "closing"):
        return conclusion.is_fragment and not _is_list_entry(conclusion)
    return conclusion.cue != "emphasis"


def _is_list_entry(conclusion: Conclusion) -> bool:
    """Whether an opening or a closing is beside another candidate: "Red. Blue.", "Red. Or maybe blue."."""
    text = conclusion.source
    if conclusion.cue == "opening":
        neighbor = _SENTENCE.search(text, conclusion.end)
    else:
        *_, neighbor = None, *_SENTENCE.finditer(text, max(0, conclusion.start - 200), conclusion.start)
    if neighbor is None:
        return False
    span = Conclusion("opening", text, *neighbor.span())
    is_short = span.is_fragment and len(span.text.split()) <= 2
    is_other = is_short and normalize_text(span.text) != normalize_text(conclusion.text)
    return is_other or (conclusion.cue == "opening" and bool(_HEDGE.match(span.text) or NO_IMAGE.search(span.text)))


def _tokenize(text: str) -> list[_Token]:
    """Return the tokens without articles. A colon is a token, because "Color: red" has a subject and a predicate."""
    keys = []
    for word in split_words(text):
        keys += [word.key, ":"] if text.startswith(": ", word.end) else [word.key]
    return [_Token(key, get_stem(key)) for key in remove_articles(keys)]


def _join_stems(tokens: Sequence[_Token]) -> str:
    """Join the stems without spaces and accents, so that "tshirt" equals "T-shirt". Adjacent numbers stay apart."""
    joined = "".join(f"{token.stem} " if token.stem.isdigit() else token.stem for token in tokens)
    return re.sub("(?<=[a-z])[\u0300-\u036f]", "", unicodedata.normalize("NFD", joined))


def _find_synonyms(target: str, question: Question) -> list[str]:
    """Return the names of the object `target`; none if `question` asks for written text or uses one of them."""
    if _TRANSCRIPTION.search(question.text) or any(token.stem in _SUBCLASS_NAMES for token in _tokenize(target)):
        return []
    names = [name for name in get_accepted_names(target) if not name.startswith("toy ")]
    names = [name for name in names if get_canonical_class(name) == get_canonical_class(target)]
    return names if len(names) > 1 and question.stems.isdisjoint(names) else []


class _TextReader:
    def __init__(self, target: str, question: Question) -> None:
        text = strip_markup(target)
        self.target = normalize_text(text) or target.strip()
        self.tokens = _tokenize(text)
        self.spellings = {_join_stems(_tokenize(name)) for name in (text, *_find_synonyms(text, question))}
        self.question = question
        self.is_color = bool(self.tokens) and _COLOR_WORD.fullmatch(self.tokens[-1].key) is not None
        self.is_where_question = _WHERE.search(question.text) is not None
        # "Is it open or closed?" offers its answers, so a reply that repeats one of them is no echo.
        stems = [token.stem for token in _tokenize(question.text)]
        self.question_stems = frozenset(stems)
        self.is_location = self.is_where_question or (bool(self.tokens) and self.tokens[0].stem in PREPOSITIONS)
        self.alternatives = {stem for pair in pairwise(stems) if "or" in pair for stem in pair} - {"or"}
        self.known_stems = question.stems - self.alternatives
        self.known_roots = {_VERB_SUFFIX.sub("", stem) for stem in self.known_stems}
        self.names_subject = _DEFINITE_NOUN.search(question.text) is not None
        self.names_person = any(is_same_noun(stem, "person") for stem in question.stems)
        self.literal = re.compile(rf"(?<!\w){re.escape(text.rstrip('.'))}(?!\w)", re.I)

    def is_target(self, tokens: Sequence[_Token]) -> bool:
        return bool(tokens) and _join_stems(tokens) in self.spellings

    def is_mentioned(self, text: str) -> bool:
        tokens = _tokenize(text[:_MAX_READ_LENGTH])
        return any(self._match_target(tokens, index) for index in range(len(tokens)))

    def read(self, text: str) -> str | None:
        """Return the first candidate of `text`, unless another clause denies it or offers a second one."""
        if self.is_target(_tokenize(text)):
            return self.target
        candidates: list[_Candidate] = []
        competing_values: set[str | None] = set()
        for sentence in _SENTENCE.findall(text[:_MAX_READ_LENGTH]):
            if sentence.endswith("?") or _INTERROGATIVE.match(sentence) or self._is_question(sentence):
                continue
            if (refusal := REFUSAL.search(self._mask_target(sentence))) and " but the " in sentence[refusal.end() :]:
                sentence = sentence.rpartition(" but ")[2]  # "I am not sure of the rest, but the mug is red"
            elif refusal or _EXCLUSION.search(sentence):
                return None
            for index, clause in enumerate(self._split_clauses(sentence)):
                masked = self._mask_target(clause)
                if _NEGATION.search(masked):
                    if candidates and candidates[0].value == self.target and self._denies_target(clause):
                        return None
                    continue
                if hedge := _HEDGE.search(masked):
                    if self._is_alternative(clause, hedge, bool(candidates)):
                        return None
                    clause = clause[: hedge.start()] + clause[hedge.end() :]
                for candidate in self._read_clause(_tokenize(_LINKING_PHRASE.sub("", clause))):
                    if candidates and not _ASIDE.match(clause) and self._is_competing(candidates[-1], candidate, index):
                        competing_values.add(candidate.value)
                    candidates.append(candidate)
        if self.is_color:
            candidates = [candidate for candidate in candidates if candidate.is_color or candidate.is_fragment]
            candidates = [candidate for candidate in candidates if candidate.is_color] or candidates
        if not candidates or competing_values - {candidates[0].value}:
            return None
        first = candidates[0].value
        return first if first == self.target or all(c.value not in (self.target, None) for c in candidates) else None

    def _denies_target(self, clause: str) -> bool:
        affirmed = _tokenize(_NEGATION.sub("", clause))
        return any(candidate.value == self.target for candidate in self._read_clause(affirmed))

    def _is_question(self, sentence: str) -> bool:
        return sentence.strip(" .").lower() == self.question.text.rstrip("?").lower()

    def _is_alternative(self, clause: str, hedge: re.Match[str], follows_candidate: bool) -> bool:
        """Whether a hedge word offers a second answer, and is not part of a later description."""
        has_or = re.search(r"\b(?:or|vs|versus)\b", self._mask_target(clause), re.I)
        if not follows_candidate:
            return bool(has_or)
        if self.is_color:
            return bool(_COLOR_WORD.search(clause.lower())) and (not has_or or hedge.start() <= 1)
        return hedge.start() <= 1 or bool(re.search(r"\b(?:could|might|may)\b", clause))

    def _is_competing(self, previous: _Candidate, candidate: _Candidate, clause_index: int) -> bool:
        if self.is_color:
            return previous.is_color and candidate.is_color
        return candidate.is_fragment and (clause_index > 0 or previous.is_fragment)

    def _mask_target(self, text: str) -> str:
        """Hide the target, so that its own "no", "or" and commas are not read as the reply's."""
        return self.literal.sub(lambda match: "_" * len(match[0]), text)

    def _split_clauses(self, sentence: str) -> Iterator[str]:
        start = 0
        for separator in _CLAUSE_BREAK.finditer(self._mask_target(sentence)):
            yield sentence[start : separator.start()]
            start = separator.end()
        yield sentence[start:]

    def _match_target(self, tokens: Sequence[_Token], index: int) -> int:
        """Return the token count of the target at `index`; 0 if it is absent or in a phrase from the question."""
        for end in range(index + 1, min(len(tokens), index + len(self.tokens) + 1) + 1):
            if self.is_target(tokens[index:end]):
                edges = [tokens[max(0, index - 1) : index + 1], tokens[end - 1 : end + 1]]
                bigrams = {(edge[0].stem, edge[1].stem) for edge in edges if len(edge) == 2}
                is_echo = any(set(bigram) <= self.known_stems for bigram in bigrams & self.question.bigrams)
                return 0 if is_echo else end - index
        return 0

    def _is_known(self, token: _Token) -> bool:
        if token.stem in _LEAD_IN_WORDS or _VERB_SUFFIX.sub("", token.stem) in self.known_roots:
            return True
        return any(is_same_noun(token.stem, stem) for stem in self.known_stems)

    def _read_clause(self, tokens: list[_Token]) -> Iterator[_Candidate]:
        """The predicate answers if the subject is known, and the subject answers if the predicate is known."""
        stems = [token.stem for token in tokens]
        if "than" in stems and not any(token.stem == "than" for token in self.tokens):
            tokens = tokens[: stems.index("than")]
        copula = next((index for index, token in enumerate(tokens) if token.stem in _COPULAS), None)
        if copula is None or any(token.stem in _COPULAS for token in self.tokens):
            is_fragment = not tokens or not (tokens[0].stem in _LEAD_IN_WORDS or tokens[0].stem in PREPOSITIONS)
            if is_fragment or tokens[0].stem not in PREPOSITIONS or self.is_where_question or self.is_target(tokens):
                yield from self._read_phrase(tokens, is_fragment)
            return
        subject, predicate = tokens[:copula], tokens[copula + 1 :]
        if stems[0] in ("other", "another") and stems[0] not in self.question_stems:
            return  # "The other mug is red" describes another object
        head_end = next((i for i, token in enumerate(subject) if i and token.stem in _PHRASE_ENDS), len(subject))
        head = subject[head_end - 1] if subject else None
        if head is None or self._is_known(head) or (not self.names_person and is_same_noun(head.stem, "person")):
            is_answer_subject = head is not None and self.is_target([head]) and head.stem not in self.known_stems
            describes_subject = {"there", "there's", *_DISPLAY_VERBS}.isdisjoint(stems)
            yield from self._read_phrase(subject if is_answer_subject else predicate, False, describes_subject)
            return
        content = [token for token in predicate if token.stem not in _PHRASE_ENDS]
        topic = self.known_stems - _LEAD_IN_WORDS
        shared = topic.intersection(token.stem for token in content)
        relations = PREPOSITIONS.intersection(token.stem for token in predicate[:1]) - {"to"}
        if shared and relations <= self.question_stems and (shared == topic or all(map(self._is_known, content))):
            yield from self._read_phrase(subject, False)
        elif not self.names_subject:  # "What sport is this?" allows any subject: "The game is tennis"
            yield from self._read_phrase(predicate, False)

    def _read_phrase(self, tokens: list[_Token], is_fragment: bool, is_predicate: bool = False) -> Iterator[_Candidate]:
        """Yield the first noun phrase of `tokens` without the known words around it."""
        start = 0
        while start < len(tokens) and not self._match_target(tokens, start) and self._is_lead_in(tokens, start):
            start += 1
        if start < len(tokens) and tokens[start].stem in PREPOSITIONS and not self.is_location and not is_fragment:
            return  # "The mug is on the table" gives a location, which was not asked for
        first = start
        while first < len(tokens) and not self._match_target(tokens, first) and self._is_modifier(tokens[first]):
            first += 1
        target_length = self._match_target(tokens, first)
        end = first + target_length if target_length else start + 1
        while end < len(tokens) and not self._ends_phrase(tokens, end):
            end += 1
        while end > max(start + 1, first + target_length) and self._is_known(tokens[end - 1]):
            end -= 1
        phrase = tokens[start:end]
        rest = tokens[first + target_length : end]
        if target_length and (not rest or self._is_complement(rest, is_predicate and start == 0)):
            yield _Candidate(self.target, is_fragment, self.is_color)
        elif phrase and (is_fragment or not any(token.key == "by" for token in tokens[start + 1 : start + 2])):
            # The word before "by" is a passive verb ("is held by the girl"), not an answer.
            is_clean = len(phrase) <= _MAX_PHRASE_WORDS + len(self.tokens) - 1 and not any(
                self._match_target(phrase, index) or phrase[index].key == "and" for index in range(len(phrase))
            )
            value = " ".join(token.key for token in phrase) if is_clean else None
            yield _Candidate(value, is_fragment, _COLOR_WORD.fullmatch(phrase[-1].key) is not None)

    def _is_lead_in(self, tokens: Sequence[_Token], index: int) -> bool:
        token, has_next = tokens[index], index + 1 < len(tokens)
        if token.stem in _POSTURES:
            return has_next
        if token.stem not in PREPOSITIONS:
            is_participle = _PARTICIPLE.fullmatch(token.stem) and has_next and tokens[index + 1].stem in PREPOSITIONS
            return self._is_known(token) or bool(is_participle and self.is_location)
        if self.tokens and self.tokens[0].stem in PREPOSITIONS:
            return False  # the preposition is part of the answer
        is_requested = token.stem in self.question_stems or (self.is_where_question and token.stem in ("on", "at"))
        return is_requested or token.stem in _LEAD_IN_WORDS or (has_next and self._is_known(tokens[index + 1]))

    def _is_modifier(self, token: _Token) -> bool:
        if token.key.isdecimal():
            return not any(part.key[0].isdecimal() for part in self.tokens)
        return token.stem in _MODIFIERS or (not self.is_color and _COLOR_WORD.fullmatch(token.key) is not None)

    def _ends_phrase(self, tokens: Sequence[_Token], index: int) -> bool:
        stem = tokens[index].stem
        is_participle = _PARTICIPLE.fullmatch(stem) is not None and index + 1 < len(tokens)
        return is_participle or (stem in _PHRASE_ENDS and not (stem == "to" and tokens[index - 1].stem == "next"))

    def _is_complement(self, rest: Sequence[_Token], is_predicate: bool) -> bool:
        """Whether the words after the target leave it intact: "red and shiny", "is a red sedan", "reading a book"."""
        if self.is_color:
            has_color = any(_COLOR_WORD.fullmatch(token.key) for token in rest)
            return (is_predicate or rest[0].key == "and") and not has_color
        return "doing" in self.question_stems and all(token.key != "and" for token in rest)


_build_reader = lru_cache(maxsize=1024)(_TextReader)
