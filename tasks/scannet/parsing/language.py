"""Grading of short answers, captions, and yes or no. Corpus-level metrics are in `corpus_metrics.py`."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate

from pgt_bench.extras import require_extra
from pgt_bench.parsing.choices import read_yes_no
from pgt_bench.parsing.conclusion import find_statements, strip_reply
from pgt_bench.parsing.markup import strip_markup
from pgt_bench.scenes.labels import is_name_for
from pgt_bench.types import Answer, Grade, Tally

from ...probes.parsing.answer_spans import PRESENCE, read_formatted_answer
from ...probes.parsing.classes import find_classes
from ...probes.parsing.presence import NO_CLASS, read_existence
from ...probes.parsing.single_answers import find_class_names
from .grounding import MATCH_IOU, THRESHOLDS
from .short_answers import extract_short_answer
from .tokens import normalize_sqa3d, tokenize_ptb

_MIN_CAPTION_ROUGE_L = 0.5  # ROUGE-L
_ID_LIST = re.compile(r"\(?<OBJ\d+>(?:(?:,? and|,)? ?<OBJ\d+>)*\)?")
_PREAMBLE = re.compile(r"\A(?:[^\n]{0,200}:\n|(?:caption|description): )", re.I)
_QUESTION_CLASS = re.compile(r"\bany (.+?)(?: (?:in|present)\b|\?)")


def grade_scanqa(text: str, answer: Answer, cut_off: bool) -> Grade:
    parsed_answer = _read_short_answer(text, answer, cut_off)
    words, expected = tokenize_ptb(parsed_answer), tuple(map(tokenize_ptb, answer.details["references"]))
    return _grade_short(parsed_answer, words, answer, {"rouge_l": (_compute_rouge_l(words, expected), 1)})


def grade_sqa3d(text: str, answer: Answer, cut_off: bool) -> Grade:
    parsed_answer = _read_short_answer(text, answer, cut_off)
    return _grade_short(parsed_answer, normalize_sqa3d(parsed_answer), answer, {})


def _grade_short(parsed_answer: str, words: str, answer: Answer, extra_tallies: Mapping[str, Tally]) -> Grade:
    is_correct = words in list_correct_replies(answer)
    tallies = {
        "em": (int(is_correct), 1),
        "em_refined": _compute_refined_match(parsed_answer, answer.details["references"]),
        **extra_tallies,
    }
    return Grade(words or None, is_correct, tallies)


def list_correct_replies(answer: Answer) -> set[str]:
    """Return a short answer's normalized references, or the class that a caption must name."""
    if answer.kind == "scan2cap":
        return {answer.details["label"]} if answer.details["iou"] >= MATCH_IOU else set()
    return {normalize_reference(reference, answer.kind) for reference in answer.details["references"]} - {""}


def normalize_reference(reference: str, kind: str) -> str:
    return normalize_sqa3d(strip_markup(reference)) if kind == "sqa3d" else tokenize_ptb(strip_markup(reference))


def grade_caption(text: str, answer: Answer, cut_off: bool) -> Grade:
    """A truncated caption is scored as it is, as under the official length limit."""
    words = tokenize_ptb(_extract_caption(_ID_LIST.sub("", text)))
    tallies: dict[str, Tally] = {
        f"rouge_l@{threshold}": (_compute_rouge_l(*build_caption_texts(words, answer, threshold)), 1)
        for threshold in THRESHOLDS
    }
    return Grade(words or None, answer.details["iou"] >= MATCH_IOU and _is_correct_caption(words, answer), tallies)


def _extract_caption(reply: str) -> str:
    """Return what follows the last "Answer:", or else the reply without an introduction that ends in a colon."""
    text = strip_reply(reply)
    remainders = (
        span.remainder for span in find_statements(text) if span.cue == "marker" and text[span.start - 1] == ":"
    )
    return next(remainders, None) or _PREAMBLE.sub("", text)


def _is_correct_caption(words: str, answer: Answer) -> bool:
    """Scan2Cap has no binary score, but the gate needs one. The class is required, as stock phrases reach ROUGE-L."""
    label = answer.details["label"]
    references = tuple(normalize_reference(text, answer.kind) for text in answer.details["references"])
    if words in references:
        return True
    class_names = find_class_names(words, [label, *answer.details["classes"]])
    return (
        bool(class_names)
        and is_name_for(class_names[0], label)
        and _compute_rouge_l(words, references) >= _MIN_CAPTION_ROUGE_L
    )


def build_caption_texts(words: str, answer: Answer, threshold: float) -> tuple[str, tuple[str, ...]]:
    """Return the caption and references in "sos" and "eos", as Scan2Cap does. Below `threshold` the caption is ""."""
    caption = words if answer.details["iou"] >= threshold else ""
    return _add_sos_eos(caption), tuple(
        _add_sos_eos(tokenize_ptb(reference)) for reference in answer.details["references"]
    )


def grade_presence(text: str, answer: Answer, cut_off: bool) -> Grade:
    """3D-POPE's metrics are ratios of sums, with yes as the positive. An unparsed reply is incorrect, not a yes."""
    parsed = read_yes_no(strip_markup(text), cut_off) if cut_off else _read_presence(text, answer.question.lower())
    predicted, present = int(parsed == "yes"), int(answer.target == "yes")
    tallies: dict[str, Tally] = {
        "precision": (predicted * present, predicted),
        "recall": (predicted * present, present),
        "f1": (2 * predicted * present, predicted + present),
        "accuracy": (int(parsed == answer.target), 1),
        "yes_share": (predicted, 1),
    }
    subset_tallies = {f"{answer.details['subset']}_{name}": tally for name, tally in tallies.items()}
    return Grade(parsed, parsed == answer.target, subset_tallies)


def _read_presence(reply: str, question: str) -> str | None:
    """Return "yes" or "no", stated or implied by a sentence about the class in `question`."""
    labels = _QUESTION_CLASS.findall(question)[:1] or [mention.name for mention in find_classes(question)] or NO_CLASS
    (exists,) = read_formatted_answer(reply, lambda text: [read_existence(text, labels)], f"{PRESENCE}|yes")
    return None if exists is None else "yes" if exists else "no"


def _read_short_answer(text: str, answer: Answer, cut_off: bool) -> str:
    """Return the reply's answer without markup and IDs. A reference can be a sentence, and is then left whole."""
    text = _ID_LIST.sub("", text)
    if not cut_off and normalize_reference(text, answer.kind) in list_correct_replies(answer):
        return strip_markup(text)
    return extract_short_answer(text, answer.question, cut_off)


def _compute_refined_match(parsed_answer: str, references: Sequence[str]) -> Tally:
    """Score whether one text contains the other at word boundaries ("no" is not in "piano"), ignoring spaces."""
    words = _split_words(parsed_answer)
    return int(
        any(_contains_words(words, other) or _contains_words(other, words) for other in map(_split_words, references))
    ), 1


def _split_words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", normalize_sqa3d(text))


def _contains_words(words: Sequence[str], part: Sequence[str]) -> bool:
    joined, expected, boundaries = "".join(words), "".join(part), {0, *accumulate(map(len, words))}
    return bool(expected) and any(
        joined.startswith(expected, start) and start + len(expected) in boundaries for start in boundaries
    )


def _add_sos_eos(words: str) -> str:
    return " ".join(filter(None, ("sos", words, "eos")))


@lru_cache(maxsize=2)  # a caption is mostly the same at both thresholds
def _compute_rouge_l(words: str, references: tuple[str, ...]) -> float:
    require_extra("scannet", "ROUGE-L")
    from pycocoevalcap.rouge.rouge import Rouge

    return round(Rouge().calc_score([words], references), 12) if words else 0.0
