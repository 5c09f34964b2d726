"""The report's view of a task with levels: the fitted curve, and an item from each side of the threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from pgt_bench.grouping import group_by
from pgt_bench.prompts import get_target_text
from pgt_bench.reports.viewer import embed_thumbnails
from pgt_bench.runs.run_directory import Run
from pgt_bench.scoring.guessing import compute_sample_chance
from pgt_bench.scoring.thresholds import LEVEL_FACET, predict_accuracy
from pgt_bench.types.records import Estimate, Sample, Threshold

_CURVE_POINT_COUNT = 41


@dataclass(frozen=True)
class LevelExample:
    sample: Sample
    target: str
    thumbnails: Sequence[str]  # base64 JPEGs


@dataclass(frozen=True)
class LevelCurve:
    """Horizontal positions are fractions of the plot's width."""

    threshold: Threshold
    points: Sequence[tuple[str, float, Estimate]]  # each level's label, position and accuracy
    line: Sequence[tuple[float, float, float]]  # positions, each with the fitted accuracy and chance
    threshold_position: float | None  # None outside the tested levels
    interval_positions: tuple[float, float]
    examples: Sequence[LevelExample]


def build_level_curves(run: Run, samples: Mapping[str, Sequence[Sample]]) -> dict[str, LevelCurve]:
    return {
        name: _build_curve(run, task["threshold_level"], task["by_facet"][LEVEL_FACET], samples[name])
        for name, task in run.summary["tasks"].items()
        if "threshold_level" in task
    }


def _build_curve(
    run: Run, threshold: Threshold, accuracies: Mapping[str, Estimate], samples: Sequence[Sample]
) -> LevelCurve:
    by_level = dict(sorted(group_by(samples, lambda sample: int(sample.facets[LEVEL_FACET])).items()))
    first, last = min(by_level), max(by_level)

    def compute_position(level: float | str) -> float:
        return float(level.startswith("over")) if isinstance(level, str) else (level - first + 0.5) / (last - first + 1)

    levels = np.linspace(first - 0.5, last + 0.5, _CURVE_POINT_COUNT)
    chances = [fmean(compute_sample_chance(sample) for sample in group) for group in by_level.values()]
    chance = np.interp(levels, list(by_level), chances)
    accuracy = predict_accuracy(levels, chance, threshold["midpoint"], threshold["slope"])
    easier = [group for level, group in reversed(by_level.items()) if level <= threshold["midpoint"]]
    harder = [group for level, group in by_level.items() if level > threshold["midpoint"]]
    examples = _select_example(run, easier, correct=True), _select_example(run, harder, correct=False)
    return LevelCurve(
        threshold,
        [(label, compute_position(int(label)), estimate) for label, estimate in accuracies.items()],
        list(zip(map(compute_position, levels.tolist()), accuracy.tolist(), chance.tolist(), strict=True)),
        None if isinstance(threshold["value"], str) else compute_position(threshold["value"]),
        (compute_position(threshold["low"]), compute_position(threshold["high"])),
        list(filter(None, examples)),
    )


def _select_example(run: Run, levels: Sequence[Sequence[Sample]], correct: bool) -> LevelExample | None:
    """Return an item with this outcome from the first of `levels` that has one, with its images if any has them."""
    candidates = [sample for samples in levels for sample in samples if sample.correct == correct]
    if not candidates:
        return None
    illustrated = (sample for sample in candidates if sample.pictures and all(map(run.find_thumbnail, sample.pictures)))
    sample = next(illustrated, candidates[0])
    thumbnails = embed_thumbnails([sample.pictures], [run])
    return LevelExample(sample, get_target_text(sample.answer), list(thumbnails.values()))
