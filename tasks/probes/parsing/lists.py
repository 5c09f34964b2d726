"""Reading a reply to several questions at once (HOPE and HROC), in their order or by what each part names."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

from pgt_bench.scenes.labels import get_accepted_names, is_name_for, normalize_words

from .claims import ID, NEGATION, Claim, find_ids, is_undecided, read_verdict, remove_questions
from .classes import find_classes
from .clauses import remove_denials, split_sentences
from .ids import find_asserted_ids
from .presence import NO_CLASS, read_existence

type Span = tuple[int, int, int]  # the index of a part, and the start and end of its class or ID in a text
type SubjectFinder = Callable[[str], list[Span]]

_BEFORE_VERDICT = re.compile(r"(?:(?<=[.,!\d])|(?<=yes)|(?<=\bno)) ?(?:and )?\b(?=yes\b|no\b(?! (?!yes|no\b)[a-z]))")
_OPENING_VERDICT = re.compile(r" ?(?:yes|no)\b(?! (?!it\b)[a-z])")
_ID_LINE = re.compile(r" ?(?:ids?:? )?@[\d@,. and]*")
_CLAUSE_END = re.compile(
    r"[;\n]|(?<!yes)(?<!\bno)[.!] |,? \b(?:but|however|while|whereas)\b"
    r"|(?<!yes)(?<!\bno)(?<!\d)(?:,| and|, and) (?=@\d+(?: is|:))|(?:,| and|, and) (?=there (?:is|are)\b|no [a-z])"
    r"|(?:(?<=yes)|(?<=\bno))[.,] (?=[@\w ]{1,30}:)"
)
_ALTERNATIVE = re.compile(r"\bn?or (?:an? |the |any )?")
_PREDICATE = re.compile(rf"@|\b(?:yes|present|visible|found)\b|{NEGATION.pattern}")
_MAX_AFFIX_LENGTH = 100  # characters copied to each entry of a list; the bound keeps parsing linear
_NOUN_PHRASE = (
    r"(?!not\b|(?:in)?correct|true|false|wrong)(?:(?:an?|the)\b ?)?+(\w[\w '/-]{0,60}(?:, or [\w '-]{1,60})?)"
)
_CORRECTION = re.compile(
    r"(?<!image )(?<!picture )(?<!room )(?<!there )"
    r"(?:\bis|'s|\bare|\bbe|\blike|\bbut(?! it\b)"
    r"|\b(?:no|false|incorrect)(?:[,.:;]| -)? \(?(?=an? |[a-z]+ ?[a-z]*\W*\Z))"
    rf" ?(?:actually |really |rather |instead )?(?<![a-z]){_NOUN_PHRASE}"
)
_PHRASE_END = re.compile(
    r" (?:not|and|but|on|in|at|with|near|next|under|that|which|rather|instead|because"
    r"|(?:lean|stand|sitt|ly|rest)ing|placed|located)\b.*"
)


def read_presence(text: str, labels: Sequence[str]) -> list[Claim | None]:
    """Return, for each class, whether the reply says that it is present, and which IDs it gives."""
    parts = _split_parts(text, len(labels), _build_class_finder(labels))
    if not any(parts) and _read_overall_verdict(text) is not None:
        parts = [text] * len(labels)
    verdicts = (read_existence(part, [label]) for part, label in zip(parts, labels, strict=True))
    return [
        None if verdict is None else Claim(verdict, frozenset(find_asserted_ids(part, [label]) if verdict else ()))
        for part, label, verdict in zip(parts, labels, verdicts, strict=True)
    ]


def read_pairings(text: str, ids: Sequence[int], claims: Sequence[str], labels: Sequence[str]) -> list[Claim | None]:
    """Return, for each ID, whether the reply agrees with the claimed class, and if not, the class that it names."""
    parts = _split_parts(text, len(ids), _build_id_finder(ids))
    if not any(parts) and _read_overall_verdict(text):  # a lone "no" does not say which is wrong
        parts = ["yes"] * len(ids)
    return [_read_pairing(*arguments, labels) for arguments in zip(parts, ids, claims, strict=True)]


def _read_overall_verdict(text: str) -> bool | None:
    """Return the single yes or no that applies to all parts, if there is one."""
    is_itemized = ID.search(text) or len(re.findall(r"\b(?:yes|no)\b|;", text)) > 1
    return None if is_itemized else read_existence(text, NO_CLASS)


def _read_pairing(text: str, object_id: int, claim: str, labels: Sequence[str]) -> Claim | None:
    """Sentences about other IDs are not read, unless they hold the verdict."""
    text = " ".join(
        sentence if sentence.endswith((".", ";", ":", "!")) else f"{sentence}."
        for sentence in split_sentences(remove_questions(text))
        if object_id in (ids := find_ids(sentence)) or not ids or _OPENING_VERDICT.match(sentence)
    )
    affirmed = re.sub(r"(?<=no)[.;]\n", ", ", remove_denials(text))
    phrases = [_PHRASE_END.sub("", f" {match[1]}").strip() for match in _CORRECTION.finditer(affirmed)]
    class_phrases = [phrase for phrase in phrases if find_classes(phrase, [claim, *labels])]
    verdict = read_verdict(text)
    if not class_phrases and (verdict is False or re.search(r"(?:\bit|\d)(?: is|'s) an? ", text)):
        class_phrases = list(filter(None, phrases))  # a class that no label table has
    others = tuple(name for name in class_phrases if not is_name_for(name, claim))
    if verdict is None and not is_undecided(text) and not any(" or " in name for name in class_phrases):
        verdict = False if others else True if class_phrases else read_existence(ID.sub("", text), [claim])
    return None if verdict is None else Claim(verdict, words=() if verdict else others[:1])


def _build_class_finder(labels: Sequence[str]) -> SubjectFinder:
    index_of = {name: index for index, label in enumerate(labels) for name in get_accepted_names(label)}
    index_of |= {normalize_words(label): index for index, label in enumerate(labels)}

    def find_subjects(text: str) -> list[Span]:
        return [
            (index, mention.start, mention.end)
            for mention in find_classes(text, labels)
            for index in _match_labels(mention.name, labels, index_of)[:1]
        ]

    return find_subjects


def _match_labels(name: str, labels: Sequence[str], index_of: Mapping[str, int]) -> list[int]:
    if name in index_of:
        return [index_of[name]]
    return [index for index, label in enumerate(labels) if is_name_for(name, label)]


def _build_id_finder(ids: Sequence[int]) -> SubjectFinder:
    return lambda text: [
        (ids.index(int(match[1])), *match.span()) for match in ID.finditer(text) if int(match[1]) in ids
    ]


def _split_parts(text: str, part_count: int, find_spans: SubjectFinder) -> list[str]:
    """Return the span of `text` that answers each part; empty if there is none."""
    if part_count == 1:
        verdicts = {read_verdict(segment) for segment in text.split(";")}
        return ["" if verdicts >= {True, False} else text]
    summary = text.rpartition("\n")[2].rstrip(";").split(";")
    are_verdicts = (re.match(r" ?(?:yes|no)\b", segment) and not find_spans(segment) for segment in summary)
    if len(summary) == part_count and all(are_verdicts):
        return summary  # the reply ends in the requested format, after its explanation
    lines = re.split(r"[;\n]", text)
    verdict_lines = list(filter(_OPENING_VERDICT.match, lines)) if "\n" in text else []
    if any(map(_ID_LINE.fullmatch, lines)):  # the IDs are on lines of their own
        verdict_lines = []
    for segments in (lines, verdict_lines, text.split(";"), _BEFORE_VERDICT.split(text), re.split(r";(?! ?@)", text)):
        parts = [part.strip() for part in segments if re.search(r"\w", part) and not part.rstrip().endswith(":")]
        is_ordered = (span[0] == index for index, part in enumerate(parts) for span in find_spans(part))
        if len(parts) == part_count and all(is_ordered):
            return parts
    return _split_by_subject(text, part_count, find_spans)


def _split_by_subject(text: str, part_count: int, find_spans: SubjectFinder) -> list[str]:
    parts: list[list[str]] = [[] for _ in range(part_count)]
    current: list[int] = []
    for clause in filter(None, map(str.strip, _CLAUSE_END.split(text))):
        spans = find_spans(clause)
        if len({index for index, _, _ in spans}) > 1:
            for part_index, segment in _split_shared_clause(clause, spans):
                parts[part_index].append(f"{segment}. ")
            current = []
            continue
        current = [spans[0][0]] if spans else current
        for part_index in current:
            parts[part_index].append(f"{clause}. ")
    return ["".join(clauses) for clauses in parts]


def _split_shared_clause(clause: str, spans: list[Span]) -> list[tuple[int, str]]:
    """Split "there is no piano or sink" or "a bed @3 and a sink @4": the prefix and suffix apply to every entry."""
    prefix, suffix = clause[: spans[0][1]][-_MAX_AFFIX_LENGTH:], clause[spans[-1][2] :][:_MAX_AFFIX_LENGTH]
    starts = [*(start for _, start, _ in spans), len(clause)]
    # In "no piano or sink is present" the negation extends to the end of the list.
    alternatives = _ALTERNATIVE.finditer(clause) if NEGATION.search(prefix) else ()
    negation_end = max((match.end() for match in alternatives), default=0)
    suffix = suffix if NEGATION.search(suffix) or not ID.search(suffix) else ""
    segments = []
    for (index, _, name_end), (start, end) in zip(spans, pairwise(starts), strict=True):
        entry = clause[start:end]
        if negation_end and start <= negation_end:
            entry = f"{prefix}{entry}"
        elif not _PREDICATE.search(clause, name_end, end):
            entry = f"{prefix}{clause[start:name_end]}{suffix}"
        segments.append((index, entry))
    return segments
