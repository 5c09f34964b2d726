"""Distinguishing the requested number from the other numbers in a reply."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from pgt_bench.parsing.conclusion import get_preceding_text, matches_before
from pgt_bench.parsing.phrases import BOUND_BEFORE, Vocabulary, is_numeric_bound
from pgt_bench.parsing.quantities import Unit, convert_number, format_number, match_unit
from pgt_bench.parsing.questions import Question
from pgt_bench.parsing.statements import CLAIMED, NAMED, SUMMED, WEAK, Mention
from pgt_bench.parsing.subjects import COLOR_AFTER, Subject, classify_subject, is_restricted
from pgt_bench.parsing.words import COLOR, get_stem, split_words

_LIST_NUMBER = re.compile(r"^(?:step )?(\d{1,2})[.):] (?=\S)", re.I | re.M)
_COORDINATES = re.compile(r"[(\[][\d.]{1,20}(?:, ?[\d.]{1,20}){1,3}[)\]]|<points? [^<>]*+>|\b\d\d?x\d\d?(?= grid)")
_OBSERVATION_VERBS = (
    r"\bthere (?:are|is|appears? to be)|\bthere's|\b(?:see|find|found|count|counted|shows|contains|has)"
)
_NONE = re.compile(
    r"\b(?:no(?= (?!way|doubt|other|more|idea|image|picture)[a-z])|none\b(?! of)"
    r"|(?:not|cannot|\w{2,6}n't)(?: \w+){0,3} (?:any|a single)\b(?! (?:other|more|image|picture)))",
    re.I,
)
_BEFORE_NONE = re.compile(rf"(?:(?:{_OBSERVATION_VERBS}) |\A|\n)\Z", re.I)
_IMPLIED_NUMBER = re.compile(
    r"\b(?:(?P<one>an? (?:single|lone|solitary))|(?P<two>a pair of)|(?P<half>(?<!a )(?<!one )half))\b"
    r"|(?<![\d/.])(?:(?P<whole>\d{1,6}) )?(?P<numerator>-?\d{1,6})/(?P<denominator>[1-9]\d{0,5})(?![\d/])",
    re.I,
)
_IMPLIED_VALUES = {"one": "1", "two": "2", "half": "0.5"}
_BEFORE_COUNT = re.compile(rf"(?:(?:{_OBSERVATION_VERBS}|(?:answer|count)(?::| is))(?: \w+ly)? |\A)\Z", re.I)
_AFTER_COUNT = re.compile(r"[.:;(\n]|, (?:with|including|of which)\b")
_COPULA_BEFORE = re.compile(r"([^.,\n]*) is(?: about| around| \w+ly)? \Z")
_SUM_BEFORE = re.compile(r"(?:\btotal(?: \w+){0,7} (?:is|of)|\btotal(?:ling|ing|:)?|=|共有?) ?\Z", re.I)
_SUM_AFTER = re.compile(r"(?: [a-z]+){0,3} (?:in total|in all|altogether)\b", re.I)
_OPERAND = re.compile(r"\)?(?: [a-z]+){0,2} ?(?:[-+x\u00d7\u00f7/][^=\n:]{1,60})?= ?-?\d", re.I)
_ADJECTIVE_SUFFIX = re.compile(r"-(?:[a-z]+ed|[a-z]+(?= [a-z]+s\b))\b")  # "five-pointed", "two-door cars"
_MULTIPLIER = re.compile(
    r" (?:hundred|thousand|[mb]illion|dozen|and \w+ (?:quarter|third)s?(?! \w))\b|[kx]\b|x\d|[百千万]", re.I
)
_SUPERSET_BEFORE = re.compile(
    r"\b(?:out of(?: a total of| the| all)?|(?<!each )(?<!all )of (?:the|these|all)|among(?: the| these| all)?"
    r"|(?:row|column|group|set)s of) \Z",
    re.I,
)
_IDENTIFIER_BEFORE = re.compile(
    r"(?:[a-z,] [A-Z][a-z]+|(?i:(?<!the )(?<!this )\b(?:row|column|figure|image|step|group|route)"
    r"|(?<!total )\bnumber(?:ed)?)) #?\Z"
)
_INCREMENT = re.compile(r" (?:more|extra|additional)\b(?! time| than)", re.I)
_REGION_AFTER = re.compile(
    r"(?: [a-z]+){0,3}? (?:(?:on|at|in|to) the (?:left|right|top|bottom|middle|front|back)|above|below)\b(?! ?\d|\w*:)"
)
_RATE_AFTER = re.compile(r"(?: [a-z]+){0,2} (?:per|(?:in|on) each)\b(?! cent)", re.I)  # "4 stars in each row"
_BELOW_ZERO = re.compile(r" below zero\b", re.I)
_COLOR_BEFORE = re.compile(rf"\b{COLOR} \w+(?: is|:) \Z", re.I)
_MAX_PART_COUNT = 6  # numbers after a count that are checked for adding up to it
_SHAPES = re.compile(
    r"(?: total)? (?:shape|marker|mark|dot|circle|ring|arrow|square|box|triangle|diamond|star|cross)e?s\b", re.I
)


def find_counts(text: str, vocabulary: Vocabulary, cut_off: bool, question: Question) -> list[Mention]:
    """Return the numbers in `text` that could answer `question`, each with its weight."""
    zeros = list(_find_zeros(text, vocabulary, question))
    zero_offsets = {offset for zero in zeros for offset in range(zero.start, zero.end)}
    numbers = [number for number in _find_numbers(text, vocabulary, cut_off) if number.start not in zero_offsets]
    subjects = {number.start: classify_subject(text, number, question) for number in numbers}
    numbers = [n for n in numbers if subjects[n.start] == "counted" or not _is_reference(text, n, question)]
    distractors = [number for number in numbers if subjects[number.start] == "other"]
    numbers = [number for number in numbers if subjects[number.start] != "other"]
    numbers = list(_weigh_numbers(text, numbers, subjects, question))
    numbers = _demote_parts(text, _invalidate_increments(text, numbers))
    if question.counted_noun:
        numbers = _demote_supersets(text, numbers, distractors, subjects, question)
    else:
        numbers = _weigh_color_counts(text, numbers)
    # After a count, "none" and "no" refer to something else.
    zeros = [zero._replace(weight=WEAK) if numbers and numbers[0].start < zero.start else zero for zero in zeros]
    return sorted(numbers + zeros, key=lambda mention: mention.start)


def convert_units(text: str, numbers: Sequence[Mention], unit: Unit | None) -> list[Mention]:
    """Extend each number over its unit, and convert it to `unit`. One in parentheses restates the previous number."""
    converted: list[Mention] = []
    for number in numbers:
        if converted and number.start < converted[-1].end:
            continue
        written_unit, end = match_unit(text, number.end)
        value = number.value
        if value and written_unit and unit:
            value = convert_number(value, written_unit, unit)
        if value and (below_zero := _BELOW_ZERO.match(text, end)):
            value, end = f"-{value.lstrip('-')}", below_zero.end()
        if not (written_unit and converted and text.startswith(")", end)):
            converted.append(number._replace(value=value, end=end))
    return converted


def _find_numbers(text: str, vocabulary: Vocabulary, cut_off: bool) -> list[Mention]:
    """Return the numbers in any spelling, except list labels, coordinates, adjectives and equation operands."""
    skipped = {offset for match in _COORDINATES.finditer(text) for offset in range(*match.span())}
    numbering = list(_LIST_NUMBER.finditer(text))
    if numbering and numbering[0][1] == "1" and (cut_off or len(numbering) > 1):
        skipped.update(match.start(1) for match in numbering)
    implied = [
        Mention(vocabulary.get_value((_get_implied_value(match),)), *match.span())
        for match in _IMPLIED_NUMBER.finditer(text)
        if match.start() not in skipped
    ]
    skipped.update(offset for number in implied for offset in range(number.start, number.end))
    numbers = implied + [number for number in vocabulary.find_mentions(text) if number.start not in skipped]
    numbers = [n for n in numbers if not (_OPERAND.match(text, n.end) or _ADJECTIVE_SUFFIX.match(text, n.end))]
    return sorted(numbers, key=lambda number: number.start)


def _get_implied_value(match: re.Match[str]) -> str:
    if not match["numerator"]:
        return _IMPLIED_VALUES[match.lastgroup or ""]
    return format_number(Decimal(match["whole"] or 0) + Decimal(match["numerator"]) / Decimal(match["denominator"]))


def _find_zeros(text: str, vocabulary: Vocabulary, question: Question) -> Iterator[Mention]:
    for match in _NONE.finditer(text):
        zero = Mention(vocabulary.get_value(("0",)), *match.span(), CLAIMED)
        subject = classify_subject(text, zero, question)
        is_statement = match[0].lower() != "no" or matches_before(_BEFORE_NONE, text, zero.start)
        if subject == "counted" or (subject == "unknown" and is_statement):
            yield zero


def _is_reference(text: str, number: Mention, question: Question) -> bool:
    """Whether `number` is part of a name ("Route 66") or repeats the question ("over 40")."""
    if question.counted_noun and matches_before(_IDENTIFIER_BEFORE, text, number.start):
        return True
    if number.value not in question.stems:
        return False
    preceding = [get_stem(word.key) for word in split_words(text[max(0, number.start - 20) : number.start])][-1:]
    is_echo = any((stem, number.value) in question.bigrams for stem in preceding if stem not in ("is", "are"))
    return is_echo or matches_before(BOUND_BEFORE, text, number.start)


def _invalidate_increments(text: str, numbers: list[Mention]) -> list[Mention]:
    """In "I see 4, and one more" neither number is the count."""
    increment_indexes = {
        index
        for index, number in enumerate(numbers)
        if _INCREMENT.match(text, number.end) or text.endswith("another ", 0, number.start)
    }
    return [
        number._replace(value=None, weight=NAMED) if increment_indexes & {index, index + 1} else number
        for index, number in enumerate(numbers)
    ]


def _demote_parts(text: str, numbers: list[Mention]) -> list[Mention]:
    """Counts of two or more regions ("2 on the left. 3 on the right") are parts, and none is the total."""
    parts = {number for number in numbers if number.weight < SUMMED and _REGION_AFTER.match(text, number.end)}
    return [n._replace(value=None, weight=NAMED) if len(parts) > 1 and n in parts else n for n in numbers]


def _demote_supersets(
    text: str, numbers: list[Mention], distractors: list[Mention], subjects: dict[int, Subject], question: Question
) -> list[Mention]:
    """Demote a count without the question's restriction beside one with it, and a total that includes distractors."""
    restricted = {n for n in numbers if n.value and is_restricted(text, n, subjects[n.start], question)}
    parts = [number for number in numbers if number.weight < SUMMED]
    part_sum, overall_sum = _sum_values(parts), _sum_values(parts + distractors)
    has_counted = "counted" in subjects.values()

    def is_superset(number: Mention) -> bool:
        if number in restricted or number.value is None:
            return False
        if number.weight == SUMMED and len(parts) > 1 and number.value == part_sum:
            return False
        if number.weight == SUMMED and parts and part_sum != number.value == overall_sum:
            return True
        if subjects[number.start] == "generic":
            return has_counted
        return bool(restricted) and subjects[number.start] == "counted"

    supersets = set(filter(is_superset, numbers))
    if supersets and len(restricted) == 1:  # it takes the role of the count that it was a part of
        numbers = [n._replace(weight=max(n.weight, CLAIMED)) if n in restricted else n for n in numbers]
    return [number._replace(value=None, weight=WEAK) if number in supersets else number for number in numbers]


def _sum_values(numbers: Sequence[Mention]) -> str:
    return str(sum(int(n.value) for n in numbers if n.value and n.value.isdecimal() and len(n.value) < 10))


def _weigh_color_counts(text: str, numbers: list[Mention]) -> list[Mention]:
    """Without a question, a total beside a count of one color may include the distractors.

    Shapes are counted by color, so "12 arrows, of which 5 are purple" is 5. In any other case either may be meant.
    """
    parts = {n for n in numbers if COLOR_AFTER.match(text, n.end) or matches_before(_COLOR_BEFORE, text, n.start)}
    counted = {part.value for part in parts}
    others = [n for n in numbers if n.value and n.value not in counted]
    totals = [n for n in others if n.weight == SUMMED or (n.weight == CLAIMED and _SHAPES.match(text, n.end))]
    if not parts or not totals:
        return numbers
    if len(numbers) == 2 and _SHAPES.match(text, totals[0].end):
        return list(parts)
    max_weight = max(total.weight for total in totals)
    return [n._replace(weight=max(n.weight, max_weight)) if n in parts else n for n in numbers]


def _weigh_numbers(
    text: str, numbers: Sequence[Mention], subjects: dict[int, Subject], question: Question
) -> Iterator[Mention]:
    has_count = False  # after a count of the noun, "One cat is asleep" describes a part of it
    for index, number in enumerate(numbers):
        following = numbers[index + 1 : index + 1 + _MAX_PART_COUNT]
        gap_end = following[0].start if following else len(text)
        gap = text[number.end : gap_end] if following else "."
        is_counted = subjects[number.start] == "counted"
        is_addend = (
            index and subjects[numbers[index - 1].start] != "generic" and text.endswith(" and ", 0, number.start)
        )
        # In "there are 2 here and 1 there" the first number is only a part, so a count must be alone in its clause.
        is_alone = _AFTER_COUNT.search(gap) or ("," in gap and following[1:] and _sum_values(following) == number.value)
        if is_numeric_bound(text, number.start, number.end) or _MULTIPLIER.match(text, number.end):
            yield number._replace(value=None)
        elif matches_before(_SUPERSET_BEFORE, text, number.start) or _is_rate(text, number, question):
            yield number._replace(value=None, weight=WEAK)
        elif matches_before(_SUM_BEFORE, text, number.start) or _SUM_AFTER.match(text, number.end, gap_end):
            has_count |= is_counted
            yield number._replace(weight=SUMMED)
        elif not is_alone:
            yield number._replace(value=None) if is_counted and gap.endswith(" and ") else number
        elif (
            (is_counted and not has_count and not is_addend)
            or matches_before(_BEFORE_COUNT, text, number.start)
            or _is_predicate(text, number, question)
        ):
            has_count |= is_counted
            yield number._replace(weight=CLAIMED)
        else:
            yield number


def _is_rate(text: str, number: Mention, question: Question) -> bool:
    """Whether `number` is a count per group, where `question` asks for the total."""
    requests_total = question.counted_noun and not re.search(r"\b(?:each|every|per)\b", question.text, re.I)
    return bool(requests_total and _RATE_AFTER.match(text, number.end))


def _is_predicate(text: str, number: Mention, question: Question) -> bool:
    """Whether `number` follows a subject from the question: "The median is 5"."""
    if not question.stems or not matches_before(_COPULA_BEFORE, text, number.start):  # cached, unlike the search
        return False
    clause = _COPULA_BEFORE.search(get_preceding_text(text, number.start))
    return clause is not None and any(get_stem(word.key) in question.stems for word in split_words(clause[1]))
