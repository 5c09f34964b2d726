"""Grading of a probe's reply, and the tallies for its additional metrics."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pgt_bench.scenes.labels import is_name_for
from pgt_bench.scenes.relations import PHRASES
from pgt_bench.types import Answer, Grade, Tally

from .answer_spans import GROUNDING, PAIRING, PRESENCE, SHORT_ANSWER, read_formatted_answer
from .claims import Claim
from .grammar import format_id_list, join_parts
from .lists import read_pairings, read_presence
from .relations import ALTERNATIVES, NEGATED, read_grounding
from .single_answers import is_correct_answer, normalize_answer, read_answer

UNANSWERED = "?"


@dataclass(frozen=True)
class _GradedPart:
    """One class, pair, description or question, with the reply's claim about it."""

    is_positive: bool  # the object is present, the pair or description is true, or the question is answerable
    ids: Sequence[int]  # expected
    claim: Claim | None
    has_correct_words: bool = True
    text: str = ""  # the claim's words, in the answer grammar

    @property
    def is_correct(self) -> bool:
        if self.claim is None:
            return False
        return self.claim.yes == self.is_positive and self.claim.ids == set(self.ids) and self.has_correct_words

    def __str__(self) -> str:
        if self.claim is None:
            return UNANSWERED
        words = self.text or ("Yes" if self.claim.yes else "No")
        return f"{words}. {format_id_list(self.claim.ids)}" if self.claim.ids else words


def _read_hope(reply: str, answer: Answer, cut_off: bool) -> Iterator[_GradedPart]:
    instances = answer.details["ids"]
    read = partial(read_presence, labels=answer.details["labels"])
    claims = read_formatted_answer(reply, read, PRESENCE, len(instances), cut_off)
    for ids, claim in zip(instances, claims, strict=True):
        yield _GradedPart(bool(ids), ids, claim)


def _read_hroc(reply: str, answer: Answer, cut_off: bool) -> Iterator[_GradedPart]:
    ids, claimed_labels, labels = (answer.details[key] for key in ("ids", "claims", "labels"))
    read = partial(read_pairings, ids=ids, claims=claimed_labels, labels=labels)
    claims = read_formatted_answer(reply, read, PAIRING, len(ids), cut_off)
    for object_id, claimed_label, label, claim in zip(ids, claimed_labels, labels, claims, strict=True):
        name = claim.words[0] if claim and claim.words else ""
        is_incomplete = cut_off and claim and not claim.yes and not name
        formatted = name and f"No, {format_id_list([object_id])} is a {name}"
        is_true = claimed_label == label
        yield _GradedPart(is_true, (), None if is_incomplete else claim, is_true or is_name_for(name, label), formatted)


def _read_pf3dvg(reply: str, answer: Answer, cut_off: bool) -> Iterator[_GradedPart]:
    ids, corrections, stated = (answer.details[key] for key in ("ids", "corrections", "stated"))
    (claim,) = read_formatted_answer(
        reply, lambda text: [read_grounding(text, stated, answer.question)], GROUNDING, 1, cut_off
    )
    if claim and not claim.yes and answer.details.get("is_class_present"):  # it may add where the instances are
        claim = Claim(False)
    relations = claim.words if claim else ()
    if claim and len(claim.ids) > 1:  # prose may give the ID of the other object in the description too
        claim = claim._replace(ids=claim.ids - {answer.details["anchor"]})
    if claim and relations and not ids:  # to correct the relation of an absent object is to claim that it is there
        claim = claim._replace(yes=True)
    phrases = [f'"{PHRASES[name][0]}"' for name in relations if name in PHRASES]
    formatted = f'It is not "{PHRASES[stated][0]}"' if NEGATED in relations else ""
    if phrases:
        formatted = "It is " + (" or " if ALTERNATIVES in relations else " and ").join(phrases)
    has_correct_words = bool(relations) == bool(corrections) and set(relations) <= set(corrections)
    yield _GradedPart(bool(ids) and not corrections, ids, claim, has_correct_words, formatted)


def _read_fqa(reply: str, answer: Answer, cut_off: bool) -> Iterator[_GradedPart]:
    ids, references, distractors = (answer.details[key] for key in ("ids", "references", "rivals"))
    is_count = any(word.isdigit() for reference in references for word in normalize_answer(reference).split())
    (claim,) = read_formatted_answer(
        reply,
        lambda text: [read_answer(text, references, distractors, answer.question)],
        SHORT_ANSWER,
        1,
        cut_off,
        is_count,
    )
    sentence = claim.words[0] if claim and claim.words else ""
    has_correct_words = not references or is_correct_answer(sentence, references, distractors, answer.question)
    yield _GradedPart(bool(ids), ids, claim, has_correct_words, normalize_answer(sentence).capitalize())


def _compute_tallies(parts: Sequence[_GradedPart]) -> dict[str, Tally]:
    """An unanswered part is incorrect, and is excluded from the rates of yes and no."""
    verdicts = [(part.is_positive, part.claim.yes) for part in parts if part.claim]
    false_positives = [yes for expected, yes in verdicts if not expected]
    false_negatives = [not yes for expected, yes in verdicts if expected]
    id_sets = [(set(part.ids), part.claim.ids if part.claim else frozenset()) for part in parts]
    tallies: dict[str, Tally] = {
        "part_accuracy": (sum(part.is_correct for part in parts), len(parts)),
        "verdict_accuracy": (sum(expected == yes for expected, yes in verdicts), len(parts)),
        "hallucination_rate": (sum(false_positives), len(false_positives)),
        "miss_rate": (sum(false_negatives), len(false_negatives)),
        "yes_share": (sum(yes for _, yes in verdicts), len(verdicts)),
        "id_f1": (
            sum(2 * len(expected & actual) for expected, actual in id_sets),
            sum(len(expected) + len(actual) for expected, actual in id_sets),
        ),
    }
    return {name: tally for name, tally in tallies.items() if tally[1]}


def _grade(
    read: Callable[[str, Answer, bool], Iterator[_GradedPart]], text: str, answer: Answer, cut_off: bool = False
) -> Grade:
    parts = list(read(text, answer, cut_off))
    # The target itself may be misread, because a user's label can be "no entry sign".
    if text == answer.target and not all(part.is_correct for part in parts):
        parts = [
            replace(part, claim=Claim(part.is_positive, frozenset(part.ids)), has_correct_words=True) for part in parts
        ]
    if cut_off and any(part.claim is None or (part.claim.yes and part.ids and not part.claim.ids) for part in parts):
        parts = [replace(part, claim=None) for part in parts]
    tallies = _compute_tallies(parts)
    if "prior_reply" in answer.details:
        prior_parts = list(read(answer.details["prior_reply"], answer, False))
        tallies["prior_accuracy"] = (int(all(part.is_correct for part in prior_parts)), 1)
        tallies["prior_verdict_accuracy"] = _compute_tallies(prior_parts)["verdict_accuracy"]
    parsed = join_parts(map(str, parts)) if any(part.claim for part in parts) else None
    return Grade(parsed, all(part.is_correct for part in parts), tallies)


grade_hope = partial(_grade, _read_hope)
grade_hroc = partial(_grade, _read_hroc)
grade_pf3dvg = partial(_grade, _read_pf3dvg)
grade_fqa = partial(_grade, _read_fqa)
