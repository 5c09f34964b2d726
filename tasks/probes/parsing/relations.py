"""Reading a reply to a description whose relation may be false (PF-3DVG)."""

import re
from collections.abc import Iterator, Sequence

from pgt_bench.parsing.conclusion import CONTEXT_LENGTH, matches_before
from pgt_bench.scenes.labels import is_name_for
from pgt_bench.scenes.relations import find_phrases

from .claims import Claim, is_undecided, read_verdict, remove_questions
from .classes import find_classes
from .clauses import split_clauses
from .ids import find_asserted_ids, find_direct_ids, remove_inventory
from .presence import find_absences, has_full_absence, read_existence

NEGATED = "not"  # in `Claim.words`: the reply denies the stated relation and names no other
ALTERNATIVES = "or"  # in `Claim.words`: the relations are offered as alternatives

_TARGET = re.compile(r"if the room has no (.+?)(?: that fits)?, answer")
_DESCRIPTION = re.compile(r'"(.+)"')
_NO_OBJECT = re.compile(r"(?: (?:of|from|to))?(?: ?[^\w ]|\s*\Z| (?:top|away|it|them|and|or|not|instead)\b)")
_OBJECT_PREFIX = re.compile(r"(?: (?:of|from|to))?(?: (?!of\b)[a-z]+){0,3} ")
_NOT_SPATIAL = re.compile(r"\b(?:marked|mark|number|id|label|written) \Z")
_CLOSE = re.compile(r"\b(?:close|adjacent)\b(?! to)")
_FALSE_RELATION = re.compile(r"\b(?:relation\w*|description) is (?:false|wrong|incorrect|not)")
_CONTRAST = re.compile(r"\b(?:but|however|actually|instead|though)\b")
_EXISTENCE = re.compile(r"\b(?:there (?:is|are)|there's|exists?|is present|room has)\b")


def read_grounding(text: str, relation: str, question: str = "") -> Claim | None:
    """Return a yes with IDs, a no, or a correction of `relation`, which is a no with IDs and relation names."""
    targets, anchors = _parse_question(question.lower())
    verdict = read_verdict(text)
    text = _CLOSE.sub("close to", remove_inventory(remove_questions(text)))
    ids = frozenset(find_asserted_ids(text, targets))
    relations = list(_find_relations(text, anchors))
    affirmed = dict.fromkeys(name for name, is_negated in relations if not is_negated)
    corrections = tuple(name for name in affirmed if name != relation)
    is_denied = (relation, True) in relations or _FALSE_RELATION.search(text) is not None
    is_absent = has_full_absence(find_absences(text, targets))
    has_pronoun = re.search(r"\bit(?: i|')s\b", text) is not None
    is_relocated = corrections and is_denied and (find_direct_ids(text, targets) or (ids and has_pronoun))
    if is_absent and not verdict and not is_relocated:
        return Claim(False)
    if verdict is None and is_undecided(text):
        return None
    is_confirmed = relation in affirmed and (verdict is True or not _CONTRAST.search(text))
    is_confirmed = is_confirmed or (verdict is True and not (_CONTRAST.search(text) or _EXISTENCE.search(text)))
    if corrections and (is_denied or not is_confirmed) and (ids or has_pronoun):
        return Claim(False, ids, (*corrections, *[ALTERNATIVES] * (len(corrections) > 1 and " or " in text)))
    if is_denied and (ids or verdict):
        return Claim(False, ids, (NEGATED,))
    exists = read_existence(text, targets) if verdict is None else verdict
    if exists is None or (exists and not verdict and not ids and relation not in affirmed):
        return None  # "there is a hat" says nothing about the relation
    return Claim(exists, ids if exists else frozenset())


def _parse_question(question: str) -> tuple[list[str], list[str]]:
    """Return the label of the described object, and the names of the other object. Each may be unknown."""
    description = _DESCRIPTION.search(question.partition("\n")[0])
    targets = _TARGET.findall(question)
    if not description or not (phrases := find_phrases(description[1])):
        return targets, []
    tail = description[1][phrases[0][1].end() :].partition(" as you")[0].strip().removeprefix("the ")
    return targets, [tail, *(mention.name for mention in find_classes(tail))]


def _find_relations(text: str, anchors: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Yield each relation to the anchor, and whether it is negated. "On the floor" is no relation to the anchor."""
    for clause in dict.fromkeys(split_clauses(text)):
        text = clause.text
        for name, match in find_phrases(text):
            tail = text[match.end() : match.end() + CONTEXT_LENGTH]
            is_spatial = not matches_before(_NOT_SPATIAL, text, match.start())
            if is_spatial and (_NO_OBJECT.match(tail) or _starts_with_anchor(tail, anchors)):
                yield name, match.start() >= len(clause.affirmed)


def _starts_with_anchor(text: str, anchors: Sequence[str]) -> bool:
    return any(
        _OBJECT_PREFIX.fullmatch(text, 0, mention.start)
        and (not anchors or any(is_name_for(mention.name, anchor) for anchor in anchors))
        for mention in find_classes(text, anchors)[:1]
    )
