"""Accuracy against the items' facets: where it falls with difficulty, and which styles of item it depends on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pgt_bench.diagnosis.findings import ALPHA, MIN_EFFECT_SIZE, CheckResult, Finding, format_name, quote_text
from pgt_bench.diagnosis.sample_columns import SampleColumns
from pgt_bench.diagnosis.significance import Mask, compute_two_sample_p_value
from pgt_bench.types import Facet
from pgt_bench.types.records import Estimate

RELIABLE_ACCURACY = 0.8  # the accuracy at which a level counts as reliable
_MAX_LEVELS = 12  # a difficulty with more values is pooled into ranges
_POOLED_LEVELS = 6
_BOUND_SYMBOLS = {"higher": "≤", "lower": "≥"}  # by the direction in which items get harder
_MAX_VALUES = 24  # of a categorical facet; the most frequent are kept


@dataclass(frozen=True)
class FacetLevel:
    label: str
    value: Facet  # for a range, the hardest value
    rows: Mask
    accuracy: Estimate
    chance: float

    @property
    def n(self) -> int:
        return int(self.rows.sum())


@dataclass(frozen=True)
class FacetProfile:
    """A facet's levels. Those of a difficulty run from easy to hard."""

    facet: str
    levels: Sequence[FacetLevel]


def build_difficulty_profile(columns: SampleColumns, facet: str, harder: str) -> FacetProfile:
    raw_values = (sample.facets.get(facet) for sample in columns.samples)
    values = np.array([value if isinstance(value, int | float) else np.nan for value in raw_values], dtype=np.float64)
    distinct = np.unique(values[np.isfinite(values)])[:: 1 if harder == "higher" else -1]
    ranges = np.array_split(distinct, _POOLED_LEVELS) if len(distinct) > _MAX_LEVELS else distinct[:, None]
    levels = []
    for span in ranges:
        end = float(span[-1])
        label = f"{end:g}" if len(span) == 1 else f"{_BOUND_SYMBOLS[harder]}{end:.3g}"
        levels.append(_build_level(columns, label, int(end) if end.is_integer() else end, np.isin(values, span)))
    return FacetProfile(facet, levels)


def build_style_profile(columns: SampleColumns, facet: str) -> FacetProfile:
    indices: dict[Facet, list[int]] = {}
    for index, sample in enumerate(columns.samples):
        if facet in sample.facets:
            indices.setdefault(sample.facets[facet], []).append(index)
    most_common = sorted(indices, key=lambda value: -len(indices[value]))[:_MAX_VALUES]
    all_indices = np.arange(len(columns.samples))
    levels = [
        _build_level(columns, format_name(value), value, np.isin(all_indices, indices[value]))
        for value in sorted(most_common, key=lambda value: (isinstance(value, str), value))
    ]
    return FacetProfile(facet, levels)


def _build_level(columns: SampleColumns, label: str, value: Facet, rows: Mask) -> FacetLevel:
    return FacetLevel(label, value, rows, columns.compute_accuracy(rows), columns.compute_chance(rows))


def check_difficulty(columns: SampleColumns, profile: FacetProfile, difficulty: Mapping[str, str]) -> CheckResult:
    """Test each split into easy and hard levels. A split counts only if the easy levels beat guessing."""
    levels = profile.levels
    cumulative_rows = np.logical_or.accumulate([level.rows for level in levels])
    cuts = range(len(levels) - 1)
    drop_p_values = [_test_weaker(columns, cumulative_rows[-1] & ~easy, easy) for easy in cumulative_rows[:-1]]
    p_values = [max(drop_p_values[cut], columns.compute_guessing_p_value(cumulative_rows[cut])) for cut in cuts]
    p_value = min(p_values) * len(cuts)
    if p_value >= ALPHA:
        return []
    best_cut = min((cut for cut in cuts if p_values[cut] * len(cuts) < ALPHA), key=drop_p_values.__getitem__)
    reliable_cuts = [cut for cut in range(best_cut + 1) if _is_reliable(columns, levels[cut], cumulative_rows[cut])]
    cut = reliable_cuts[-1] if reliable_cuts else best_cut
    easy, hard = cumulative_rows[cut], cumulative_rows[-1] & ~cumulative_rows[cut]
    name, limit, harder = format_name(profile.facet), levels[cut].value, difficulty["harder"]
    phrase = difficulty["phrase"].format(value=limit)
    trend = f"Accuracy is lower at {harder} values of {quote_text(name)}"
    easy_score, hard_score = _format_accuracy(columns, easy), _format_accuracy(columns, hard)
    evidence = f"{easy_score} with {name} {_BOUND_SYMBOLS[harder]} {limit:g}, and {hard_score} beyond."
    headline = phrase[:1].upper() + phrase[1:] if reliable_cuts else trend
    examples, first_hard_label = columns.find_incorrect(hard), levels[cut + 1].label
    finding = Finding(
        columns.task, "difficulty", headline, evidence, p_value, examples, profile.facet, first_hard_label
    )
    return [replace(finding, is_limit=bool(reliable_cuts))]


def check_style(columns: SampleColumns, profile: FacetProfile) -> CheckResult:
    """Test each value of the facet against all its other values."""
    has_facet = np.logical_or.reduce([level.rows for level in profile.levels])
    findings = []
    for level in profile.levels:
        others = has_facet & ~level.rows
        p_value = _test_weaker(columns, level.rows, others) * len(profile.levels)
        if p_value < ALPHA:
            headline = f"Weaker when {_describe_condition(format_name(profile.facet), level.label)}"
            score, other_score = _format_accuracy(columns, level.rows), _format_accuracy(columns, others)
            evidence = f"{score} there, and {other_score} elsewhere."
            examples = columns.find_incorrect(level.rows)
            findings.append(
                Finding(columns.task, "sensitivity", headline, evidence, p_value, examples, profile.facet, level.label)
            )
    return findings


def _describe_condition(facet: str, value: str) -> str:
    is_cue = value in ("agrees", "disagrees")
    return f"the cue {quote_text(facet)} {value} with the truth" if is_cue else f"{facet} is {quote_text(value)}"


def _test_weaker(columns: SampleColumns, rows: Mask, others: Mask) -> float:
    """Return the p-value for lower accuracy on `rows` than on `others`, adjusted for their lower chance level."""
    chance = columns.compute_chance(rows)
    adjustment = max(0.0, (columns.compute_chance(others) - chance) / (1 - chance))
    score = columns.correct[rows].mean()
    if columns.correct[others].mean() - (score + adjustment * (1 - score)) < MIN_EFFECT_SIZE:
        return 1.0
    both = rows | others
    return compute_two_sample_p_value(columns.correct[both], rows[both], columns.clusters[both], adjustment)


def _is_reliable(columns: SampleColumns, last: FacetLevel, rows: Mask) -> bool:
    """Both `rows` and the level `last` reach RELIABLE_ACCURACY, with an interval above the best constant answer."""
    accuracy = columns.compute_accuracy(rows)
    high_enough = min(accuracy["value"], last.accuracy["value"]) >= RELIABLE_ACCURACY
    return high_enough and accuracy["low"] > max(0.5, columns.compute_constant_score(rows))


def _format_accuracy(columns: SampleColumns, rows: Mask) -> str:
    accuracy = columns.compute_accuracy(rows)
    interval = f"{100 * accuracy['low']:.0f} to {100 * accuracy['high']:.0f}"
    return f"{accuracy['value']:.0%} right ({interval}, n = {rows.sum():,})"
