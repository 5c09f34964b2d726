"""Reading a short answer with IDs, or a refusal because an object is absent (3DFQA)."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from pgt_bench.parsing.conclusion import find_conclusions
from pgt_bench.parsing.words import COLOR, normalize_text
from pgt_bench.scenes.labels import find_mentioned_labels, is_name_for, normalize_words
from pgt_bench.scenes.relations import find_phrases

from .claims import NEGATION, Claim, find_ids, is_undecided, remove_questions
from .classes import find_classes, get_known_classes
from .clauses import remove_denials, split_sentences
from .ids import ID_ALTERNATIVE, ID_LIST, find_id_mentions, remove_inventory
from .presence import find_absences, has_full_absence

_COMPARISON = re.compile(
    r"\b(?:(?:tall|high|clos|near|soon)e(?:r|st)|more|(?P<reversed>(?:short|f[au]rth|low)e(?:r|st)))\b"
)
_ANSWER_WORD = re.compile(rf"\b(?:(?:yes|\d+|left|right)\b|{COLOR})")
_PREDICATE_ANSWER = re.compile(
    rf"(?:\A|\b(?:is|are|it s)(?: dark| light| on| to)? ){_ANSWER_WORD.pattern}(?! (?:image|view|picture))"
)
_BARE_NO = re.compile(r"(?:^|(?<=[.:] )|(?<=\bso )|(?<=\bso, ))(?:no|nope|none|n/a)(?![ \w]*[a-z])", re.M)
_ID_SENTENCE = re.compile(
    rf"(?:(?:the|their|relevant|object|involved|marked|ids?|numbers?|are|is)\b[ :]*)*[(\[]?{ID_LIST.pattern}[)\]]?\W*"
)
_ID_REFERENCE = re.compile(rf" ?[(\[]?(?:\bids?:? )?{ID_LIST.pattern}[)\]]?")
_VERB = re.compile(r"\b(?:is|are|was|has|have|see|shows?|compared|contains?|looked|mentions|\w+'s)\b")
_IDENTIFICATION = re.compile(r"(?<!there )(?:\b(?:is|are|be|has)|'s) (?:an? |the )?\Z")
_OPTION_ECHO = re.compile(r"\b(?:(?:of|between|comparing) [^,]{1,60} (?:and|with)|compared (?:to|with)) [^,]{1,40},")
_CONJUNCTION = re.compile(r"[ ,()]*(?:and|&|,)[ ,]*(?:an? |the )?")
_ALTERNATIVE = re.compile(r"\bor\b|/|, (?:maybe|perhaps|possibly)\b")
_SENTENCE_PAIR = re.compile(r"([a-z ]{1,40})(?:\. |\.?\n)([a-z ]{1,40})(?=[.\n]|\Z)")  # "Piano. Fan." is two guesses
_COUNT_LABEL = re.compile(r"(?:\w+ ){0,2}\d+(?: \w+){0,2}")  # "2 chairs:" answers, unlike other text before a colon
_VALUE_LIST = re.compile(rf"\b(?:{COLOR}|\d+)(?:(?:,? and|,) (?:{COLOR}|\d+))+")
_MAX_FRAGMENT_WORDS = 8


def read_answer(text: str, references: Sequence[str], distractors: Sequence[str], question: str = "") -> Claim | None:
    """Return the sentence that answers `question`, with the reply's IDs, or a no if the reply declines."""
    pair = _SENTENCE_PAIR.match(text)
    if pair and all(_is_fragment(part) and find_classes(part) and not NEGATION.search(part) for part in pair.groups()):
        text = " or ".join(pair.groups()) + text[pair.end() :]
    opening = ID_LIST.sub("", text).partition(".")[0]
    if find_ids(text) and normalize_answer(opening) in map(normalize_answer, references):  # a reference may be "no"
        return Claim(True, _read_ids(text, [*references, *distractors], question), (opening,))
    text, subjects = remove_inventory(remove_questions(text)), _find_subjects(question)
    is_declined = _BARE_NO.search(text) or has_full_absence(find_absences(text, subjects))
    if is_declined and not re.search(r"\byes\b", text):
        return Claim(False)
    if is_undecided(text) or text.endswith("?"):
        return None
    affirmed = remove_denials(text)
    sentence = _select_sentence(affirmed, [*references, *distractors], subjects)
    first_sentence = _ID_REFERENCE.sub("", affirmed.partition("\n")[0]).strip(" .:,")
    if sentence is None and find_ids(affirmed) and _is_fragment(first_sentence):  # a word that no table has
        sentence = first_sentence
    if sentence is None and not any(map(_ID_SENTENCE.fullmatch, split_sentences(affirmed))):
        return Claim(False) if find_absences(text, []) else None
    class_names = [mention.name for mention in find_classes(sentence or "", references)]
    return Claim(True, _read_ids(text, [*references, *distractors, *class_names[:1]], question), (sentence or "",))


def is_correct_answer(sentence: str, references: Sequence[str], distractors: Sequence[str], question: str = "") -> bool:
    """Whether `sentence` gives a reference, in whole words, and offers no other answer beside it.

    In "of the lamp and the sofa, the sofa is taller", what counts is the name just before the comparison.
    """
    if normalize_answer(sentence) in map(normalize_answer, references):
        return True
    sentence = _OPTION_ECHO.sub("", sentence)
    is_class = normalize_words(references[0]) in get_known_classes() or bool(distractors)
    if not is_class:
        words = f" {normalize_answer(sentence)} "
        listed_values = set(re.findall(r"\w+", " ".join(_VALUE_LIST.findall(sentence)))) - {"and"}
        return not _ALTERNATIVE.search(sentence) and any(
            f" {reference} " in words and listed_values.issubset(reference.split())
            for reference in map(normalize_answer, references)
        )
    exact = {normalize_words(name): name in references for name in (*distractors, *references)}
    subjects = [name for name in _find_subjects(question) if name not in exact]
    mentions = [
        (mention, exact.get(mention.name, is_name_for(mention.name, references[0])))
        for mention in find_classes(sentence, [*references, *distractors])
        if mention.name in exact or not any(is_name_for(mention.name, subject) for subject in subjects)
    ]
    if not question and _VERB.search(sentence):  # any other class may be the question's subject
        mentions = [(mention, is_correct) for mention, is_correct in mentions if is_correct or mention.name in exact]
    if not mentions:
        return False
    gaps = [sentence[first.end : second.start] for (first, _), (second, _) in pairwise(mentions[:2])]
    if _ALTERNATIVE.search(sentence) or any(map(_CONJUNCTION.fullmatch, gaps)):
        return all(is_correct for _, is_correct in mentions) and len(mentions) > 1
    comparison = _COMPARISON.search(sentence)
    compared = [is_correct for mention, is_correct in mentions if comparison and mention.end < comparison.start()]
    if comparison and compared:
        return bool(distractors) and not compared[-1] if comparison["reversed"] else compared[-1]
    return mentions[0][1]


def _find_subjects(question: str) -> list[str]:
    return [mention.name for mention in find_classes(question.partition("\n")[0].lower())]


def _read_ids(text: str, labels: Sequence[str], question: str) -> frozenset[int]:
    """Return the IDs that stand alone, or else those of objects in the question or the answer."""
    if ID_ALTERNATIVE.search(text):
        return frozenset()
    sentences = split_sentences(text)
    standalone_ids = find_ids(" ".join(filter(_ID_SENTENCE.fullmatch, sentences)))
    labels = [*labels, *_find_subjects(question)]
    return standalone_ids | frozenset(
        object_id
        for mention in find_id_mentions(text, labels)
        if mention.has_class(labels) or not (len(standalone_ids) > 1 or (question and mention.label))
        for object_id in mention.ids
    )


def _select_sentence(text: str, labels: Sequence[str], subjects: Sequence[str]) -> str | None:
    """Return, without IDs, the sentence that answers: an inference, a fragment, a comparison or another statement."""
    text = _ID_REFERENCE.sub("", text)
    sentences = [
        sentence.strip(" .:,")
        for sentence in dict.fromkeys(split_sentences(text))
        if not sentence.endswith((":", "?"))
        or (sentence.endswith(":") and _COUNT_LABEL.fullmatch(normalize_answer(sentence)))
    ]
    answers = [sentence for sentence in sentences if _is_answer(sentence, labels, subjects)]
    inferences = (candidate.text.strip(" .") for candidate in find_conclusions(text) if candidate.cue == "inference")
    comparisons = (answer for answer in answers if (match := _COMPARISON.search(answer)) and not match["reversed"])
    return (
        next((candidate for candidate in inferences if _is_answer(candidate, labels, subjects)), None)
        or next(filter(_is_fragment, answers[:1]), None)
        or next(comparisons, None)
        or next(iter(answers), None)
    )


def _is_fragment(sentence: str) -> bool:
    return len(sentence.split()) <= _MAX_FRAGMENT_WORDS and not _VERB.search(sentence)


def _is_answer(sentence: str, labels: Sequence[str], subjects: Sequence[str]) -> bool:
    """False for a sentence that only mentions objects: "I see a bed", "The question is about the dog"."""
    classes = find_classes(sentence, labels)
    if _is_fragment(sentence):
        has_word = _ANSWER_WORD.search(normalize_answer(sentence)) or find_phrases(sentence)
        return bool(has_word or classes or find_mentioned_labels(sentence, labels))
    if _PREDICATE_ANSWER.search(normalize_answer(sentence)) or (
        sentence.endswith(" is") and (classes or _COMPARISON.search(sentence))
    ):
        return True
    is_related = bool(_COMPARISON.search(sentence) or find_phrases(sentence))
    is_identified = any(_IDENTIFICATION.search(sentence[max(0, start - 20) : start]) for _, start, _ in classes)
    has_reference = any(label not in subjects for label in find_mentioned_labels(sentence, labels))
    return (bool(classes) and is_related) or is_identified or has_reference


def find_class_names(text: str, labels: Iterable[str] = ()) -> list[str]:
    """Return the `labels` and known classes that `text` names, in order. "Coffee table" does not match "table"."""
    names = {normalize_words(name) for name in find_mentioned_labels(text, [*labels, *get_known_classes()])} - {""}
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.findall(rf"(?<!\S)(?:{longest_first})(?!\S)", normalize_words(text)) if names else []


def normalize_answer(text: str) -> str:
    """Return `text` without case, articles and plurals, and with numbers in digits."""
    return normalize_words(normalize_text(text))
