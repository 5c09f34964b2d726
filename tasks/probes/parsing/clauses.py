"""The scope of a negation: what each clause of canonical text affirms, and what it denies."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_SENTENCE_END = re.compile(r"(?<=[.!?;]) |\n")
_CLAUSE_BOUNDARY = re.compile(
    # A comma separates clauses, except inside a list of IDs or a list that ends in "or".
    r"(?<=\d),(?! ?(?:and |or )?@\d++(?! (?:is|does|fits|matches)\b)| or\b)"
    r"|(?<!\d),(?!(?:[\w ]{1,25},){0,4}[\w ]{0,25}\bn?or\b)| - |\u2014"
    r"|: (?=no [a-z]|there )"
    r"|(?<!anything) (?=(?:but|(?:al)?though|however|while|whereas|because|since|so|yet)\b|\((?:not|no)\b)"
    r"| (?=(?:that|which) \w+(?: not|n't)\b|without )"
    r"|(?<!\d) and (?=(?:there|no|not|it|i)\b|(?:the \w+(?: \w+)?|@\d+)(?: \(@\d+\))? (?:is|are|does)\b)"
)
_NEGATOR = re.compile(
    r"\b(?:not|never|neither|nor|none|nothing|nowhere|cannot|unable|fail(?:s|ed)? to|\w+n't|no(?= [a-z])"
    r"|lacks?|absent|missing|n/a|wrong|incorrect|ruled? out|unlike|rather than|instead of"
    r"|except|other than|anything but|without(?= an? )|zero(?= [a-z]+s\b))\b"
)
# Matched at the negator. Only function words may separate the negator from the predicate.
_FILLER = (
    r"\w+(?:'t)?(?: (?:to|be|been|appears?|seems?|think|believe|able|that|even|quite|look|like|\w+ly"
    r"|(?:the|this) (?:room|scene))){0,8}"
)
_ABSENCE = re.compile(
    r"no |(?:none|nothing|nowhere|neither|lacks?|absent|missing|without|zero|n/a|fail\w*)\b"
    rf"|{_FILLER} (?:(?:see|find|spot|detect|observ|notic|contain|includ|featur)(?:e|s|es|n|t?ed|ing)?|found|locate"
    r"|located(?=\W*\Z| in (?:the|this) room)|identify an?y?"
    r"|have|has|shown?|exists?|present|visible|available|appear(?! to)|there|here|any|an?|marked|labell?ed|among"
    r"|depicted|pictured|one|part of|in (?:the|this|these|any)|match|fit)\b"
    r"(?! (?:the|an?|any) (?:image|picture)s?\b)"
)
_REJECTION = re.compile(
    rf"wrong|incorrect|ruled out|{_FILLER}(?:\W*\Z| (?:it|(?<!to )the|correct"
    r"|right|relevant|involved|nearby|asked|qualify)\b)"
)
_HEDGE = re.compile(r"\b(?:may|might|whether|if|sure|certain|tell|determine)\b")


class Clause(NamedTuple):
    affirmed: str  # the text before the first negator
    negated: str  # the text from that negator on; empty if there is none

    @property
    def text(self) -> str:
        return self.affirmed + self.negated

    @property
    def is_absence(self) -> bool:
        """Whether the clause says that something is not there: "I could not find a piano"."""
        return _ABSENCE.match(self.negated) is not None and not _HEDGE.search(self.text)

    @property
    def rejects_subject(self) -> bool:
        """True for "@6 does not match", and False for "@6 is not large"."""
        return bool(_ABSENCE.match(self.negated) or _REJECTION.match(self.negated))


def split_sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip(" .")]


def split_clauses(text: str) -> Iterator[Clause]:
    for sentence in split_sentences(text):
        for clause in filter(None, map(str.strip, _CLAUSE_BOUNDARY.split(sentence))):
            start = negator.start() if (negator := _NEGATOR.search(clause)) else len(clause)
            yield Clause(clause[:start], clause[start:])


def remove_denials(text: str) -> str:
    """Return `text` without its negated clauses. "A desk rather than a bed" keeps "a desk"."""
    sentences = (
        ", ".join(
            clause.affirmed.strip()
            for clause in split_clauses(sentence)
            if not clause.negated or (clause.affirmed and clause.negated.startswith(("rather", "instead")))
        )
        for sentence in split_sentences(text)
    )
    return "\n".join(filter(None, sentences))
