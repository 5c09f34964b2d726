"""Reading whether canonical text says that an object is in the scene."""

import re
from collections.abc import Sequence

from pgt_bench.scenes.labels import is_name_for

from .claims import ID, is_undecided, read_verdict, remove_questions
from .classes import find_classes
from .clauses import Clause, split_clauses
from .ids import find_direct_ids, find_id_mentions

NO_CLASS = ("object",)  # as `labels`, it admits only the clauses that name no class

_AFFIRMATION = re.compile(
    r"\b(?:there(?: is| are|'s| (?:appears?|seems?) to be)|present|visible|exists?|contains?|has|see|found|correct)\b"
)
_PARTIAL_VISIBILITY = re.compile(
    r"\b(?:fully|clearly|entirely|completely|easily|immediately|at first|(?:one|first|second|third|top|plan) view)\b"
)
# A clause of only these words has no subject of its own, so it is about the object in the question.
_GENERIC_CLAUSE = re.compile(
    r"(?:[\W\d]|\b(?:it|they|their|its|there|is|are|isn't|aren't|s|does|doesn't|do|don't|i|see|find|can't|cannot|could"
    r"|couldn't|not|no|none|nothing|n|a|the|any|one|all|both|of|these|them|those|such|in|this|room|scene|present|absent"
    r"|missing|found|visible|exists?|contains?|and|but|so|which|true|correct|statements?|objects?|items?|ids?|numbers?"
    r"|marked|as|with|here|like|seem|appear|to|be|have|lacks|an|named|match(?:es|ing)?|fits?|that|description)\b)*+"
)


def is_about(text: str, labels: Sequence[str]) -> bool:
    """Whether `text` names a class in `labels`, or has no subject of its own. True if `labels` is empty."""
    return not labels or has_class_mention(text, labels) or _GENERIC_CLAUSE.fullmatch(text) is not None


def has_class_mention(text: str, labels: Sequence[str]) -> bool:
    return any(is_name_for(mention.name, label) for mention in find_classes(text, labels) for label in labels)


def find_absences(text: str, labels: Sequence[str]) -> list[Clause]:
    """Return the clauses which say that an object of a class in `labels` is not there."""
    clauses = dict.fromkeys(split_clauses(text))
    return [clause for clause in clauses if clause.is_absence and is_about(clause.text, labels)]


def has_full_absence(absences: Sequence[Clause]) -> bool:
    """Whether any of `absences` is not limited to one view or one degree of visibility."""
    return any(not _PARTIAL_VISIBILITY.search(absence.text) for absence in absences)


def read_existence(text: str, labels: Sequence[str] = ()) -> bool | None:
    """Return whether `text` says, explicitly or not, that an object of a class in `labels` is there."""
    if (verdict := read_verdict(text)) is not None:
        return verdict
    text = remove_questions(text)
    if is_undecided(text):
        return None
    absences = find_absences(text, labels)
    is_denied = has_full_absence(absences)
    if any(mention.has_class(labels) and not mention.is_incidental for mention in find_id_mentions(text, labels)):
        return not is_denied or not any(has_class_mention(absence.text, labels) for absence in absences)
    if is_denied:
        return False
    affirmed = [clause.text for clause in dict.fromkeys(split_clauses(text)) if not clause.negated]
    if (find_direct_ids(text, labels) and is_about(text, labels)) or any(
        _AFFIRMATION.search(clause) and is_about(clause if has_class_mention(clause, labels) else text, labels)
        for clause in affirmed
        if not labels or has_class_mention(clause, labels) or (len(affirmed) == 1 and not ID.search(clause))
    ):
        return True
    return False if absences else None
