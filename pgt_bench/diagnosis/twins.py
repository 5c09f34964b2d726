"""Tests whether the answer changes when only the image does."""

from dataclasses import dataclass

import numpy as np

from pgt_bench.diagnosis.findings import MIN_EFFECT_SIZE, CheckResult, Finding
from pgt_bench.diagnosis.sample_columns import SampleColumns
from pgt_bench.diagnosis.significance import Codes, Mask, compute_one_sample_p_value


@dataclass(frozen=True)
class TwinOutcomes:
    rows: Codes  # (twins, 2)
    both_correct: Mask
    same_answer: Mask  # so at least one of the two is incorrect

    @property
    def fractions(self) -> dict[str, float]:
        correct, same = float(self.both_correct.mean()), float(self.same_answer.mean())
        return {"both right": correct, "same answer to both": same, "other errors": max(0.0, 1 - correct - same)}


def collect_twin_outcomes(columns: SampleColumns) -> TwinOutcomes | None:
    indices: dict[tuple[str, int], list[int]] = {}
    for index, sample in enumerate(columns.samples):
        if "twin" in sample.sets:
            indices.setdefault((sample.sets["twin"], sample.rotation), []).append(index)
    rows = np.array([pair for pair in indices.values() if len(pair) == 2], dtype=np.intp)
    if not len(rows):
        return None
    first, second = rows.T
    both_correct = columns.correct[first] & columns.correct[second]
    is_repeated = columns.is_parsed[first] & (columns.predictions[first] == columns.predictions[second])
    return TwinOutcomes(rows, both_correct, is_repeated & ~both_correct)


def check_twins(columns: SampleColumns, twins: TwinOutcomes) -> CheckResult:
    """With k choices, independent errors repeat an answer in at most one twin in k, whatever the accuracy."""
    first = twins.rows[:, 0]
    same, expected = float(twins.same_answer.mean()), float(np.mean(1 / columns.choice_counts[first]))
    if same - expected < MIN_EFFECT_SIZE:
        return []
    p_value = compute_one_sample_p_value(twins.same_answer, expected, columns.clusters[first])
    evidence = (
        f"The same answer to both pictures in {same:.0%} of {len(first):,} twins, although their right answers differ. "
        f"Guessing would repeat about {expected:.0%}."
    )
    examples = columns.find_incorrect(np.isin(np.arange(len(columns.samples)), twins.rows[twins.same_answer]))
    return [Finding(columns.task, "twins", "Keeps its answer when the picture changes", evidence, p_value, examples)]
