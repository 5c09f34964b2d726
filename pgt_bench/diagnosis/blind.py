"""The contribution of the images: compares a run with a sibling run that differs only in --blind."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pgt_bench.diagnosis.findings import CheckResult, Finding
from pgt_bench.diagnosis.sample_columns import SampleColumns
from pgt_bench.errors import InputError
from pgt_bench.runs.run_directory import SUMMARY_FILE, Run, load_run
from pgt_bench.scoring.intervals import encode_labels
from pgt_bench.scoring.metrics import compute_accuracy_weights, estimate_accuracy, select_item_outcomes
from pgt_bench.types.records import Estimate, Sample


@dataclass(frozen=True)
class BlindContrast:
    counterpart: str  # the name of the other run's directory
    blind: Estimate
    sighted: Estimate
    gain: Estimate  # sighted minus blind, paired
    verdict: str  # corrected for the number of tasks
    blind_samples: Sequence[Sample]


def compute_blind_contrasts(run: Run, samples: Mapping[str, Sequence[Sample]]) -> dict[str, BlindContrast]:
    """Return a contrast for each task in `samples` that a sibling run has scored on the same items."""
    counterparts = _find_counterparts(run, samples)
    if not counterparts:
        return {}
    from pgt_bench.scoring import paired  # scipy.optimize is slow to import

    sides, tests = {}, []
    for task, other in counterparts.items():
        both = samples[task], other.samples[task]
        sides[task] = both if run.summary["settings"]["blind"] else both[::-1]
        blind, sighted = (sorted(select_item_outcomes(side), key=lambda item: item.id) for side in sides[task])
        before, after = (np.array([item.correct for item in items]) for items in (blind, sighted))
        clusters = encode_labels([item.cluster for item in blind])
        tests.append(paired.run_paired_test(paired.Pairs(before, after, compute_accuracy_weights(blind), clusters)))
    contrasts, p_values = {}, paired.adjust_p_values([p_value for _, p_value in tests])
    for (task, other), (gain, _), p_value in zip(counterparts.items(), tests, p_values, strict=True):
        direction = "the picture helps" if gain["value"] > 0 else "the picture hurts"
        verdict = "no clear gain" if p_value > paired.ALPHA else direction
        blind_score, sighted_score = (estimate_accuracy(select_item_outcomes(side)) for side in sides[task])
        contrasts[task] = BlindContrast(other.folder.name, blind_score, sighted_score, gain, verdict, sides[task][0])
    return contrasts


def _find_counterparts(run: Run, samples: Mapping[str, Sequence[Sample]]) -> dict[str, Run]:
    matches: dict[str, Run] = {}
    for other in _load_sibling_runs(run):
        for task, task_samples in samples.items():
            if _list_item_keys(other.samples.get(task, ())) == _list_item_keys(task_samples):
                matches.setdefault(task, other)
    return {task: matches[task] for task in samples if task in matches}


def _list_item_keys(samples: Sequence[Sample]) -> list[tuple[str, str]]:
    return sorted((sample.id, sample.digest) for sample in samples)


def _load_sibling_runs(run: Run) -> Iterator[Run]:
    """Yield the sibling runs with the same model and settings, and the opposite `blind`."""
    settings = run.summary["settings"]
    expected = run.summary["model"], {**settings, "blind": not settings["blind"]}
    for path in sorted(run.folder.resolve().parent.glob(f"*/{SUMMARY_FILE}")):
        with suppress(InputError):  # an unrelated summary.json or a corrupt run must not fail this run
            other = load_run(path.parent)
            if (other.summary["model"], other.summary["settings"]) == expected and other.samples:
                yield other


def check_blind(task: str, contrast: BlindContrast) -> CheckResult:
    """Test for accuracy without images, which indicates a shortcut in the prompt or training data contamination."""
    columns = SampleColumns(task, contrast.blind_samples)
    all_rows = np.ones_like(columns.correct)
    evidence = (
        f"{columns.correct.mean():.0%} right without the picture, where the best constant answer gets "
        f"{columns.compute_constant_score(all_rows):.0%}. The picture adds {100 * contrast.gain['value']:+.0f} points."
    )
    p_value = columns.compute_guessing_p_value(all_rows)
    return [Finding(task, "blind", "Beats guessing without the picture", evidence, p_value)]
