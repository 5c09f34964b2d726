"""Patterns in incorrect answers: bias toward one answer, and confusion between two."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pgt_bench.diagnosis.findings import ALPHA, MIN_EFFECT_SIZE, CheckResult, Finding, quote_text
from pgt_bench.diagnosis.sample_columns import SampleColumns
from pgt_bench.diagnosis.significance import Mask

_MAX_ANSWERS = 12  # the most frequent ones are tested and plotted
_MAX_EXTRA_COLUMNS = 3  # for the most frequent predictions that have no row
_MAX_FINDINGS = 2  # per check; further findings are usually redundant
_MIN_MEAN_COUNT = 4  # occurrences per answer that make a confusion matrix informative


@dataclass(frozen=True)
class ConfusionMatrix:
    """Counts by target (row) and prediction (column). The last two columns are other answers and unparsed replies."""

    answers: Sequence[str]  # of the rows, and of the first columns
    extra_answers: Sequence[str]  # of the next columns: frequent predictions that have no row
    counts: Sequence[Sequence[int]]


def build_confusion_matrix(columns: SampleColumns) -> ConfusionMatrix | None:
    """Return None if the targets rarely repeat, as with coordinates."""
    common = Counter(columns.targets).most_common(_MAX_ANSWERS)
    covered = sum(count for _, count in common)
    if len(common) < 2 or covered < max(_MIN_MEAN_COUNT * len(common), len(columns.targets) / 2):
        return None
    # Keep the two options of a binary question adjacent, and sort numbers by value.
    rows = zip(columns.targets, columns.offered, strict=True)
    binary = {target: sorted(offered) for target, offered in rows if len(offered) == 2}
    answers = sorted(
        (answer for answer, _ in common),
        key=lambda answer: ([], len(answer), answer) if answer.isdecimal() else (binary.get(answer, []), 99, answer),
    )
    pairs = Counter(zip(columns.targets, columns.predictions, strict=True))
    others = Counter(
        predicted
        for target, predicted in zip(columns.targets, columns.predictions, strict=True)
        if target in answers and predicted is not None and predicted not in answers
    )
    extra_answers = [answer for answer, count in others.most_common(_MAX_EXTRA_COLUMNS) if count > 1]
    counts = []
    for target in answers:
        row, unparsed = [pairs[target, predicted] for predicted in (*answers, *extra_answers)], pairs[target, None]
        counts.append([*row, dict(common)[target] - sum(row) - unparsed, unparsed])
    return ConfusionMatrix(answers, extra_answers, counts)


def check_position_bias(columns: SampleColumns) -> CheckResult:
    has_options = columns.is_parsed & np.array([bool(sample.options) for sample in columns.samples])
    predictions = np.array([sample.parsed for sample in columns.samples], dtype=object)
    targets = np.array([sample.target for sample in columns.samples], dtype=object)
    findings = []
    for letter in sorted(set(predictions[has_options])):
        rows = has_options & (columns.choice_counts > ord(letter[0]) - ord("A"))
        test_count = int(columns.choice_counts[has_options].max())
        findings += _test_bias(columns, f"option {letter}", rows, predictions == letter, targets == letter, test_count)
    return _select_most_significant(findings)


def check_answer_bias(columns: SampleColumns) -> CheckResult:
    answer_counts = Counter(columns.predictions[columns.is_parsed])
    test_count = len(answer_counts.keys() | set(columns.targets))
    findings = []
    for answer, _ in answer_counts.most_common(_MAX_ANSWERS):
        is_predicted = columns.predictions == answer
        rows = columns.is_parsed & _mask_allowing(columns, answer, is_predicted)
        findings += _test_bias(columns, quote_text(answer), rows, is_predicted, columns.targets == answer, test_count)
    return _select_most_significant(findings)


def _test_bias(
    columns: SampleColumns, name: str, rows: Mask, is_predicted: Mask, is_target: Mask, test_count: int
) -> CheckResult:
    """Test whether an answer is predicted more often than both its target rate and uniform guessing explain."""
    if not rows.any():
        return []
    predicted_rate, target_rate = float(is_predicted[rows].mean()), float(is_target[rows].mean())
    expected_rate = max(target_rate, float(np.mean(1 / columns.choice_counts[rows])))
    if predicted_rate - expected_rate < MIN_EFFECT_SIZE:
        return []
    # For an accurate model, a test on the errors has more power: a bias gives more false positives than negatives.
    errors = rows & (is_predicted != is_target)
    expected_false_positives = float(np.sum(1 / (columns.choice_counts[rows & ~is_target] - 1)))
    error_rate = max(0.5, expected_false_positives / (expected_false_positives + is_target[rows].sum()))
    error_p_value = columns.compute_rate_p_value(is_predicted, error_rate, errors)
    p_value = 2 * test_count * min(error_p_value, columns.compute_rate_p_value(is_predicted, expected_rate, rows))
    evidence = f"Given to {predicted_rate:.0%} of the {rows.sum():,} questions that allow it, "
    evidence += f"and right for {target_rate:.0%}."
    examples = columns.find_incorrect(rows & is_predicted)
    return [Finding(columns.task, "bias", f"Favours {name}", evidence, p_value, examples)]


def check_confusions(columns: SampleColumns) -> CheckResult:
    """Test whether one incorrect answer dominates a target's errors or, with two choices, all its replies."""
    # Where a detector missed the object, even a reply equal to the target is incorrect. Exclude those.
    errors = columns.is_parsed & ~columns.correct & (columns.predictions != columns.targets)
    pairs = Counter(zip(columns.targets[errors], columns.predictions[errors], strict=True))
    test_count = sum(dict(zip(columns.targets, columns.choice_counts - 1, strict=True)).values())
    findings: dict[str, Finding] = {}
    for (target, answer), count in pairs.most_common(_MAX_ANSWERS):
        is_predicted = columns.predictions == answer
        allowed = columns.is_parsed & _mask_allowing(columns, answer, is_predicted)
        has_target = allowed & (columns.targets == target)
        other_targets = allowed & ~has_target & (columns.targets != answer)
        if count / has_target.sum() - is_predicted[other_targets].sum() / max(1, other_targets.sum()) < MIN_EFFECT_SIZE:
            continue  # it is rare, or as common for other targets, which is a bias
        rows = has_target & (errors | (columns.choice_counts == 2))
        expected = float(np.mean(1 / np.maximum(2, columns.choice_counts[rows] - 1)))
        p_value = max(test_count, len(pairs)) * columns.compute_rate_p_value(is_predicted, expected, rows)
        if p_value < ALPHA and answer not in findings:
            headline = f"Says {quote_text(answer)} for {quote_text(target)}"
            evidence = f"In {count:,} of the {has_target.sum():,} questions whose answer is {quote_text(target)}."
            examples = columns.find_incorrect(has_target & is_predicted)
            findings[answer] = Finding(columns.task, "confusion", headline, evidence, p_value, examples)
    return _select_most_significant(list(findings.values()))


def _mask_allowing(columns: SampleColumns, answer: str, is_predicted: Mask) -> Mask:
    """Mask the rows that offer `answer` as a choice, and the open-ended rows of a format where it was predicted."""
    is_open = np.array([not offered for offered in columns.offered])
    is_offered = np.array([answer in offered for offered in columns.offered])
    has_same_format = np.isin(columns.answer_formats, columns.answer_formats[is_predicted & is_open])
    return np.asarray(is_predicted | is_offered | (is_open & has_same_format))


def _select_most_significant(findings: CheckResult) -> CheckResult:
    return sorted(findings, key=lambda finding: finding.p_value)[:_MAX_FINDINGS]
