"""Extracting the short answer from a reply to ScanQA or SQA3D. It never looks at the references."""

import re
from functools import partial

from pgt_bench.parsing.conclusion import REFUSAL, read_conclusion, strip_reply
from pgt_bench.parsing.words import parse_number
from pgt_bench.scenes.labels import normalize_words
from pgt_bench.scenes.relations import find_phrases

from ...probes.parsing.claims import read_verdict

_SENTENCE_END = re.compile(r"(?<=[.!?]) |\n")
_POLAR_QUESTION = re.compile(r"(?:\A|[.,] )(?:is|are|am|can|could|do|does|did|will|would|should|has|have)\b[^.]*\Z")
_LEAD_IN = re.compile(
    r"\A(?:(?:based on|looking at|judging|according to|from the(?:se)? \w+s(?=,))[^,]{0,60}(?:,|\Z)"
    r"|i (?:think|believe))",
    re.I,
)
_EXPLANATION = re.compile(r" \(| - |\u2014|;|: |, (?:because|since|as|like|which|not|it|but)\b| because\b", re.I)
_DIRECTION = re.compile(r"\A(?:to|on) (?:your|my|the) (left|right)(?: side)?\Z", re.I)
_VIEW = re.compile(r"\b(?:view|image|picture) \d", re.I)
_VERDICT = re.compile(r"(?:yes|no)(?=,| (?:it|you|there|i) )", re.I)
_COPULA = re.compile(r"(?: (?:is|are|(?:appears?|seems?|looks)(?: to be)?)|'s)(?: located| placed)? ", re.I)
_RELATIVE_PRONOUN = re.compile(r"\b(?:that|which)\b", re.I)
_NON_ANSWER = re.compile(r"\b(?:not|or)\b|n't\b", re.I)
_FUNCTION_WORDS = frozenset({"the", "a", "an", "it", "they", "there", "this", "of", "you", "your", "i", "me", "my"})


def extract_short_answer(reply: str, question: str, cut_off: bool) -> str:
    """Return the answer in `reply`, or "" for a refusal, a denial or two alternatives. A bare phrase is unchanged."""
    question = question.partition("\n")[0].lower()
    if not cut_off and _POLAR_QUESTION.search(question) and " or " not in question:
        verdict = read_verdict(strip_reply(reply).lower())
        if verdict is not None:
            return "yes" if verdict else "no"
    answer = read_conclusion(reply, partial(_read_phrase, question), cut_off)
    if answer is None:
        answer = "" if cut_off else strip_reply(reply)
    return "" if REFUSAL.search(answer) or _NON_ANSWER.search(answer) else answer


def _read_phrase(question: str, text: str) -> str | None:
    """Return the first sentence of `text` that is a phrase or that completes `question`, without its explanation."""
    question_words = _FUNCTION_WORDS.union(normalize_words(question).split())
    for sentence in _SENTENCE_END.split(text):
        label, _, value = sentence.partition(": ")
        if value and question_words.issuperset(normalize_words(label).split()):  # "Color: brown"
            sentence = value
        sentence = _EXPLANATION.split(_LEAD_IN.sub("", sentence.rstrip(".!")).strip(), maxsplit=1)[0].strip()
        if not re.search(r"\w", sentence) or sentence.endswith((":", "?")):
            continue
        if verdict := _VERDICT.match(sentence):
            return verdict[0]
        subject, *rest = _COPULA.split(sentence, maxsplit=1)
        if not rest and not re.match(r"(?:i|let)\b", sentence, re.I):
            return sentence
        if (
            "how many" in question
            and len(numbers := [word for word in _VIEW.sub("", sentence).split() if parse_number(word)]) == 1
        ):
            return numbers[0]
        if rest and question and not _RELATIVE_PRONOUN.search(subject):
            if subject.lower() == "there":  # "There is a bin behind you"
                return _remove_article(_remove_echoed_location(rest[0], question_words))
            for echo, phrase in ((subject, rest[0]), (rest[0], subject)):
                if question_words.issuperset(normalize_words(echo).split()):
                    return _remove_article(_DIRECTION.sub(r"\1", phrase))
    return None


def _remove_echoed_location(phrase: str, question_words: frozenset[str]) -> str:
    start = next((match.start() for _, match in find_phrases(phrase) if match.start()), len(phrase))
    return phrase[:start].rstrip() if question_words.issuperset(normalize_words(phrase[start:]).split()) else phrase


def _remove_article(phrase: str) -> str:
    return re.sub(r"(?i)\A(?:an?|the) ", "", phrase)
