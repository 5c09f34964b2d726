"""Grading of replies that name, find or describe an object. Only their facts are checked, not their phrasing."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import islice
from typing import Any

from pgt_bench.parsing.conclusion import find_statements, read_conclusion, strip_reply
from pgt_bench.parsing.words import COLOR
from pgt_bench.scenes.labels import is_name_for
from pgt_bench.scenes.relations import find_phrases
from pgt_bench.types import Answer, Grade

from ..probes.parsing.claims import ID, canonicalize_text, find_ids, is_undecided, normalize_reply, remove_questions
from ..probes.parsing.classes import find_classes
from ..probes.parsing.clauses import remove_denials, split_sentences
from ..probes.parsing.grammar import format_id_list
from ..probes.parsing.ids import find_id_mentions
from ..probes.parsing.single_id import read_single_id

Details = Mapping[str, Any]
HEIGHT_TOLERANCE = 0.25  # of the true height

_LENGTH = re.compile(r"(\d*\.?\d+) ?(cm|centimet(?:re|er)s?|m|met(?:re|er)s?)\b(?! (?:wide|long|deep))")
_ID_TAG = re.compile(r"<OBJ(\d+)>")
_DETERMINER = re.compile(r"(?: of)? (?:(?:an?|the|another) )?")
_ALTERNATIVE = re.compile(r",? ?\(?(?:or|/|maybe|perhaps|possibly)(?: [a-z]+){0,3} ?")
_APPEARANCE_ALTERNATIVE = re.compile(rf"(?:{COLOR}|\d ?c?m|\d) or (?:{COLOR}|\d)")
_IMAGE_REGION = re.compile(r"\b(?:on|to|at) the (?:left|right)(?: side)? of the (?:picture|image|view|room)\b")
_OBJECT_END = re.compile(r"[.\n]|\b(?:is|are|stands|sits)\b")
_UNPARSED = Grade(None, False)


def _find_subject(text: str, labels: Iterable[str]) -> str | None:
    """Return the first class in `text` that is no landmark ("next to the bed"), or None if it has an alternative."""
    landmarks = {match.end() for _, match in find_phrases(text)}
    landmarks = {match.end() for start in landmarks if (match := _DETERMINER.match(text, start))}
    mentions = [mention for mention in find_classes(text, labels) if mention.start not in landmarks]
    if not mentions:
        return None
    first, *rest = mentions
    if rest and _ALTERNATIVE.fullmatch(text, first.end, rest[0].start) and not is_name_for(rest[0].name, first.name):
        return None
    return first.name


def _grade_class(reply: str, answer: Answer, cut_off: bool) -> Grade:
    label, question_ids = answer.details["label"], set(map(int, _ID_TAG.findall(answer.question)))

    def read_class(text: str) -> str | None:
        text = remove_questions(canonicalize_text(text))
        sentences = split_sentences(remove_denials(text))
        if question_ids:
            sentences = [sentence for sentence in sentences if not (ids := find_ids(sentence)) or ids & question_ids]
        return None if is_undecided(text) else _find_subject("\n".join(sentences), [label])

    reply = normalize_reply(reply)
    if cut_off:
        name = read_class(canonicalize_text(reply, cut_off).replace("@", "#"))
    else:
        name = read_conclusion(reply, read_class)
    return Grade(name, name is not None and is_name_for(name, label))


def _grade_id(reply: str, answer: Answer, cut_off: bool) -> Grade:
    object_id = read_single_id(reply, answer.question, cut_off)
    return _UNPARSED if object_id is None else Grade(format_id_list([object_id]), object_id == answer.details["id"])


def _grade_location_facts(text: str, details: Details) -> Grade:
    """A correct reply has the class, a clearly true relation, and no false relation or absent object."""
    labels = [details["label"], *details["true"], *details["undecided"]]
    subject = _find_subject(text, labels)
    text = _IMAGE_REGION.sub("", text)
    phrases = find_phrases(text)
    ends = [*(match.start() for _, match in phrases), len(text)]
    claims = [
        (relation, anchor.name)
        for (relation, match), end in zip(phrases, ends[1:], strict=True)
        for anchor in find_classes(_OBJECT_END.split(text[match.end() : end], maxsplit=1)[0], labels)
    ]
    if not (subject and claims) or re.search(r"\bor\b", text):
        return _UNPARSED
    allowed = [_is_listed(details["true"], *claim) or _is_listed(details["undecided"], *claim) for claim in claims]
    has_true_claim = any(_is_listed(details["true"], *claim) for claim in claims)
    has_class = is_name_for(subject, details["label"])
    tallies = {"class_accuracy": (has_class, 1), "relation_accuracy": (sum(allowed), len(allowed))}
    parsed = "; ".join([subject, *(f"{relation} {anchor}" for relation, anchor in claims)])
    return _build_grade(parsed, has_class and has_true_claim and all(allowed), tallies)


def _is_listed(relations: Mapping[str, Iterable[str]], relation: str, anchor: str) -> bool:
    return any(relation in names and is_name_for(anchor, label) for label, names in relations.items())


def _grade_appearance_facts(text: str, details: Details) -> Grade:
    names = list(filter(None, [_find_subject(text, [details["label"]])]))
    colors = [word.replace("gray", "grey") for word in re.findall(rf"\b{COLOR}", text)]
    heights = [float(number) / (100 if unit[0] == "c" else 1) for number, unit in _LENGTH.findall(text)]
    if not (names or colors or heights) or _APPEARANCE_ALTERNATIVE.search(text):
        return _UNPARSED
    facts = {
        "class_accuracy": bool(names) and is_name_for(names[0], details["label"]),
        "height_accuracy": bool(heights) and abs(heights[0] / details["height"] - 1) <= HEIGHT_TOLERANCE,
    }
    if details["colours"]:
        facts["colour_accuracy"] = bool(colors) and colors[0] in details["colours"]
    parsed = "; ".join([*names[:1], *colors[:1], *(f"{height:g} m" for height in heights[:1])])
    return _build_grade(parsed, all(facts.values()), {name: (is_correct, 1) for name, is_correct in facts.items()})


def _grade_region_facts(text: str, details: Details) -> Grade:
    """A correct reply has every expected ID with its class. It may also name the other objects in `labels`."""
    labels, expected_ids = details["labels"], set(details["ids"])
    actual_ids = find_ids(text)
    if not actual_ids:
        return _UNPARSED
    segments = ID.split(text)  # words, ID, words, ID, ...
    preceding = {
        int(object_id): mention.name
        for words, object_id in zip(segments[::2], segments[1::2], strict=False)
        for mention in find_classes(words, labels.values())[-1:]
    }
    mentions = find_id_mentions(text, [*labels.values()])
    attached = {object_id: mention.label for mention in mentions for object_id in mention.ids}
    names = preceding | {object_id: name for object_id, name in attached.items() if name}
    correct_ids = {key for key, name in names.items() if str(key) in labels and is_name_for(name, labels[str(key)])}
    matched_ids, incorrect_ids = correct_ids & expected_ids, actual_ids - correct_ids
    tallies = {"id_f1": (2 * len(matched_ids), len(expected_ids) + len(matched_ids) + len(incorrect_ids))}
    return _build_grade(format_id_list(actual_ids), matched_ids == expected_ids and not incorrect_ids, tallies)


def _build_grade(parsed: str, correct: bool, tallies: Mapping[str, tuple[int, int]]) -> Grade:
    return Grade(parsed, correct, {name: (int(hits), trials) for name, (hits, trials) in tallies.items()})


def _grade_facts(read: Callable[[str, Details], Grade], reply: str, answer: Answer, cut_off: bool) -> Grade:
    """Apply `read` to what the reply affirms after its last answer marker or correction, or else to all of it."""
    text = strip_reply(normalize_reply(reply))
    restatements = [] if cut_off else [statement.remainder for statement in islice(find_statements(text), 1)]
    for span in (*(restatement for restatement in restatements if find_classes(restatement.lower())), text):
        span = remove_questions(canonicalize_text(span, cut_off))
        result = _UNPARSED if is_undecided(span) else read(remove_denials(span), answer.details)
        if result.parsed is not None:
            break
    return result


def _grade(grade_reply: Callable[[str, Answer, bool], Grade], reply: str, answer: Answer, cut_off: bool) -> Grade:
    result = grade_reply(reply, answer, cut_off)
    if reply == answer.target and not (cut_off or result.correct):  # a user's label may read like "no entry sign"
        return Grade(reply, True, {name: (trials, trials) for name, (_, trials) in result.tallies.items()})
    return result


grade_class = partial(_grade, _grade_class)
grade_id = partial(_grade, _grade_id)
grade_location = partial(_grade, partial(_grade_facts, _grade_location_facts))
grade_appearance = partial(_grade, partial(_grade_facts, _grade_appearance_facts))
grade_region = partial(_grade, partial(_grade_facts, _grade_region_facts))
