"""Deciding which of the IDs in canonical text the reply gives as its answer."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from pgt_bench.parsing.conclusion import CONTEXT_LENGTH, matches_before
from pgt_bench.scenes.labels import is_name_for
from pgt_bench.scenes.relations import PHRASES

from .claims import ID, NEGATION
from .classes import ClassMention, find_classes
from .clauses import Clause, split_clauses, split_sentences

ID_LIST = re.compile(r"@\d+(?:(?:,? and|,| &)? ?@\d+)*+")
ID_ALTERNATIVE = re.compile(r"@\d+\)?,? ?\(?(?:(?:or|maybe|perhaps|possibly)\b[a-z ]{0,40}\(?|/ ?)@\d+")

_MIN_INVENTORY_CLASSES = 4  # a question and its answer involve at most 3
_PREPOSITIONS = "|".join(phrase for phrases in PHRASES.values() for phrase in phrases)
_LANDMARK_BEFORE = re.compile(
    rf"\b(?:{_PREPOSITIONS}|next to|beside|by|at|around|between|opposite|against|from|facing|faces|than"
    r"|(?:closest|nearest|adjacent) to|(?:left|right) of)(?: (?!(?:is|are|be|and|with|as)\b)[a-z]+){0,3} \(?\Z"
)
_CLASS_TO_ID = re.compile(r"[ :(=-]*(?:(?:is|are|marked|labell?ed|numbered|as|with|ids?|objects?)\b[ :(]*)*")
_ID_TO_CLASS = re.compile(r"\)?(?::| -| =| is| are)? \(?(?:(?:an?|the) (?:\w+ )?)?")
_SELECTION = re.compile(
    r"\b(?:fits?|match(?:es)?|the one|correct|best|described|target|is it|actually|the (?:object|id) is)\b|\bdoes\W*\Z"
)
_PREDICATION = re.compile(r"(?:\A|\b(?:is|be|as)|'s|:)(?: (?:an?|the|\w+ly)(?: \w+){0,3}?)? ?\(?\Z")
_SEGMENT = re.compile(r"[^,;.\n]+[,;.\n]*|[,;.\n]+")


class IdMention(NamedTuple):
    """One ID or a list of IDs, with its role in its clause."""

    ids: tuple[int, ...]
    label: str  # the class that the reply attaches to the IDs; empty if there is none
    is_denied: bool  # "not @6", "@6 does not match"
    is_incidental: bool  # "@6 is not large"
    is_landmark: bool  # "next to the desk (@6)"
    is_selected: bool  # "@6 fits"
    is_predicated: bool  # the subject or the complement of its clause

    def has_class(self, labels: Sequence[str]) -> bool:
        return any(is_name_for(self.label, label) for label in labels)


def find_id_mentions(text: str, labels: Sequence[str] = ()) -> list[IdMention]:
    """Return the ID mentions of `text`, without the IDs that are denied there or later."""
    mentions = list(_find_all_mentions(text, labels))
    is_denied = {object_id: mention.is_denied for mention in mentions for object_id in mention.ids}
    retained = (
        mention._replace(ids=tuple(object_id for object_id in mention.ids if not is_denied[object_id]))
        for mention in mentions
        if not mention.is_denied
    )
    return [mention for mention in retained if mention.ids]


def find_direct_ids(text: str, labels: Sequence[str] = ()) -> list[int]:
    """Return the IDs that are neither landmarks, incidental, nor attached to a class outside `labels`."""
    return _flatten_ids([mention for mention in find_id_mentions(text, labels) if _is_direct(mention, labels)])


def find_asserted_ids(text: str, labels: Sequence[str] = ()) -> list[int]:
    """Return the direct IDs, or if there are none, all that are not denied. Alternatives ("@1 or @2") yield none."""
    if ID_ALTERNATIVE.search(text):
        return []
    return find_direct_ids(text, labels) or _flatten_ids(find_id_mentions(text, labels))


def select_id(text: str, labels: Sequence[str] = ()) -> int | None:
    """Return the one ID that `text` gives for an object of a class in `labels`, or None if it is ambiguous."""
    mentions = find_id_mentions(ID_ALTERNATIVE.sub("", text), labels)
    if ID_ALTERNATIVE.search(text):
        mentions = [mention for mention in mentions if mention.is_selected and not mention.is_landmark]
    for preferred in (
        lambda mention: not mention.is_landmark,
        lambda mention: not mention.is_incidental,
        lambda mention: mention.is_selected,
        lambda mention: _is_direct(mention, labels),
        lambda mention: len(mention.ids) == 1,
        lambda mention: mention.is_predicated,
    ):
        mentions = list(filter(preferred, mentions)) or mentions
    ids = set(_flatten_ids(mentions))
    return ids.pop() if len(ids) == 1 else None


def remove_inventory(text: str) -> str:
    """Return `text` without any list of the scene's marked objects ("@4: lamp, @9: bed, ..."), which selects none."""
    seen_ids: set[str] = set()
    entries = []
    for segment in _SEGMENT.findall(text):
        ids = ID.findall(segment)
        is_entry = len(ids) == 1 and ids[0] not in seen_ids and not NEGATION.search(segment)
        classes = find_classes(segment) if is_entry else []
        entries.append((classes[0].name if classes else "", segment))
        seen_ids.update(ids if classes else ())
    groups = (list(group) for _, group in groupby(entries, key=lambda entry: bool(entry[0])))
    return "".join(
        "\n" if len({name for name, _ in group}) >= _MIN_INVENTORY_CLASSES else "".join(part for _, part in group)
        for group in groups
    )


def _is_direct(mention: IdMention, labels: Sequence[str]) -> bool:
    has_other_class = labels and mention.label and not mention.has_class(labels)
    return not (mention.is_landmark or mention.is_incidental or has_other_class)


def _flatten_ids(mentions: Sequence[IdMention]) -> list[int]:
    return [object_id for mention in mentions for object_id in mention.ids]


def _find_all_mentions(text: str, labels: Sequence[str]) -> Iterator[IdMention]:
    for sentence in filter(ID.search, split_sentences(text)):
        clauses = list(split_clauses(sentence))
        for clause, following in zip(clauses, [*clauses[1:], Clause("", "")], strict=False):
            # In "@0 is near, but does not match", the second clause has the subject of the first.
            is_continued = re.fullmatch(r"(?:but|which|that|so)(?: it)?(?: does| do| is)? ", following.affirmed)
            is_rejected = bool(is_continued and following.rejects_subject and not ID.search(following.negated))
            yield from _find_clause_mentions(clause, is_rejected and not _is_about_visibility(following), labels)


def _is_about_visibility(clause: Clause) -> bool:
    return re.search(r"\b(?:fully|clearly|entirely|completely|easily|view|angle)\b", clause.negated) is not None


def _find_clause_mentions(clause: Clause, is_rejected: bool, labels: Sequence[str]) -> Iterator[IdMention]:
    text = clause.text
    matches = list(ID_LIST.finditer(text))
    classes = find_classes(text, labels) if matches else []
    is_rejected = is_rejected or (clause.rejects_subject and not _is_about_visibility(clause))
    is_contrast = clause.negated.startswith(("rather", "instead"))
    is_selected = _SELECTION.search(clause.affirmed) is not None
    class_index = 0
    for match in matches:
        while class_index < len(classes) and classes[class_index].end <= match.start():
            class_index += 1
        is_landmark = matches_before(_LANDMARK_BEFORE, text, match.start())
        is_negated = match.start() >= len(clause.affirmed)
        yield IdMention(
            ids=tuple(map(int, ID.findall(match[0]))),
            label=_find_attached_class(text, match, classes[max(0, class_index - 1) : class_index + 1]),
            is_denied=is_rejected or (is_negated and not is_landmark),
            is_incidental=bool(clause.negated) and not is_contrast,
            is_landmark=is_landmark,
            is_selected=is_selected,
            is_predicated=matches_before(_PREDICATION, text, match.start()),
        )


def _find_attached_class(text: str, match: re.Match[str], adjacent_classes: Sequence[ClassMention]) -> str:
    for mention in adjacent_classes:
        if 0 <= match.start() - mention.end <= CONTEXT_LENGTH:
            gap = _CLASS_TO_ID.fullmatch(text, mention.end, match.start())
            # In "the chair next to the desk is @6", the ID is the chair's.
            if gap and not (
                re.search(r"\b(?:is|are)\b", gap[0]) and matches_before(_LANDMARK_BEFORE, text, mention.start)
            ):
                return mention.name
        elif _ID_TO_CLASS.fullmatch(text, match.end(), mention.start):
            return mention.name
    return ""
