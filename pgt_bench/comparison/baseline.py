"""The baseline file: a run's outcomes in a format that is small enough to commit, and readable in a diff."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from pgt_bench.atomic_write import check_replaceable, write_output
from pgt_bench.comparison.outcomes import FINGERPRINT_DIGITS, NO_IMAGE, Outcomes, TaskOutcomes, extract_outcomes
from pgt_bench.errors import InputError, RunStoppedError
from pgt_bench.inputs import read_json, validate_value
from pgt_bench.runs.redaction import redact_identity
from pgt_bench.runs.run_directory import LOG_FILE, SAMPLES_FILE, SUMMARY_FILE, Run, check_format
from pgt_bench.runs.upgrade import load_current_run
from pgt_bench.scoring.main_metrics import TALLY_DECIMALS
from pgt_bench.types import Tally
from pgt_bench.types.records import FORMAT_VERSION, Estimate, ModelIdentity, Settings

_OUTCOMES_PER_LINE = 50
_FINGERPRINTS_PER_LINE = 10
_TALLIES_PER_LINE = 25
_Fingerprints = list[Annotated[str, Field(pattern=f"^([0-9a-f]{{{FINGERPRINT_DIGITS}}} ?)+$")]]
_TALLY = r"[0-9]{1,9}(\.[0-9]+)?/[0-9]{1,9}"


@dataclass
class _StoredMetric:
    tallies: list[Annotated[str, Field(pattern=f"^{_TALLY}( {_TALLY})*$")]]

    def parse_tallies(self) -> list[Tally]:
        fractions = (text.split("/") for text in " ".join(self.tallies).split())
        return [(float(hits), float(trials)) for hits, trials in fractions]


@dataclass
class _StoredTask:
    version: int
    right: Annotated[list[Annotated[str, Field(pattern="^[01]+$")]], Field(min_length=1)]
    items: _Fingerprints
    images: _Fingerprints | None = None
    metrics: dict[str, _StoredMetric] | None = None

    def __post_init__(self) -> None:
        outcomes = self.to_outcomes()
        item_count = len(outcomes.fingerprints)
        if len(outcomes.correct) != item_count:
            raise ValueError(f"'right' has {len(outcomes.correct)} digits for {item_count} items")
        for name, entries in {"images": outcomes.images, **(outcomes.tallies or {})}.items():
            if entries is not None and len(entries) != item_count:
                raise ValueError(f"'{name}' has {len(entries)} entries for {item_count} items")

    def to_outcomes(self) -> TaskOutcomes:
        return TaskOutcomes(
            self.version,
            " ".join(self.items).split(),
            [digit == "1" for digit in "".join(self.right)],
            " ".join(self.images).split() if self.images else None,
            None if self.metrics is None else {name: metric.parse_tallies() for name, metric in self.metrics.items()},
        )


@dataclass
class _StoredBaseline:
    pgt_bench: str
    model: ModelIdentity
    settings: Settings
    tasks: Annotated[dict[str, _StoredTask], Field(min_length=1)]
    finished_at: str | None = None


def load_complete_run(run: Run | Path | str) -> Run:
    run = load_current_run(run)
    if run.gaps:
        raise RunStoppedError(" ".join([f"{run.folder} is incomplete.", *run.gaps, "The same command resumes it."]))
    return run


def save_baseline(source: Run | Path, path: Path) -> None:
    """Write a baseline. It has no question, image or reply, so it can be committed even if the items are private."""
    if path.name in (SUMMARY_FILE, SAMPLES_FILE, LOG_FILE):
        raise InputError(f"--output: {path.name} is reserved for a file of a run directory. Choose another name.")
    check_replaceable(path, _is_baseline_file, "a baseline")
    run = load_complete_run(source)
    outcomes = read_baseline(run)
    content = {
        "format": FORMAT_VERSION,
        "pgt_bench": outcomes.pgt_bench,
        "model": redact_identity(outcomes.model),
        "settings": outcomes.settings,
        "finished_at": outcomes.finished_at,
        "tasks": {
            name: _serialize_task(task, run.summary["tasks"][name]["metrics"])
            for name, task in sorted(outcomes.tasks.items())
        },
    }
    write_output(path, json.dumps(content, indent=1) + "\n")


def _is_baseline_file(path: Path) -> bool:
    content = read_json(path)
    return isinstance(content, dict) and {"format", "pgt_bench", "tasks"} <= set(content) and "finished" not in content


def _serialize_task(task: TaskOutcomes, scores: Mapping[str, Estimate]) -> dict[str, Any]:
    """`accuracy` and each metric's `value` are for the reader of a diff, and are not read back."""
    has_images = set(task.images or ()) - {NO_IMAGE}
    return {
        "version": task.version,
        "accuracy": round(scores["accuracy"]["value"], 4),
        "right": _join_in_lines([str(int(is_correct)) for is_correct in task.correct], _OUTCOMES_PER_LINE, ""),
        "metrics": {
            name: {
                "value": round(scores[name]["value"], 4),
                "tallies": _join_in_lines([_format_tally(*tally) for tally in tallies], _TALLIES_PER_LINE, " "),
            }
            for name, tallies in (task.tallies or {}).items()
        },
        "items": _join_in_lines(task.fingerprints, _FINGERPRINTS_PER_LINE, " "),
        "images": _join_in_lines(task.images or (), _FINGERPRINTS_PER_LINE, " ") if has_images else [],
    }


def _format_tally(hits: float, trials: float) -> str:
    return f"{hits:.{TALLY_DECIMALS}f}".rstrip("0").rstrip(".") + f"/{trials:.0f}"


def _join_in_lines(words: Sequence[str], per_line: int, separator: str) -> list[str]:
    return [separator.join(line) for line in batched(words, per_line)]


def read_baseline(path: Run | Path) -> Outcomes:
    """Read a baseline file, or extract the outcomes of a run."""
    if isinstance(path, Run) or path.is_dir():
        run = load_complete_run(path)
        outcomes = extract_outcomes(run)
        if not outcomes.tasks:
            raise InputError(f"{run.folder} has no tasks to check against.")
        return outcomes
    if not path.exists():
        raise InputError(f"There is no baseline {path}. Make one with: pgt-bench baseline RUN --output {path}")
    content = read_json(path)
    check_format(content, path)
    if "finished" in content:
        raise InputError(f"{path} is a run's {SUMMARY_FILE}, which has no item outcomes. Pass the run directory.")
    stored = validate_value(_StoredBaseline, content, str(path))
    tasks = {name: task.to_outcomes() for name, task in stored.tasks.items()}
    return Outcomes(stored.pgt_bench, content["model"], content["settings"], tasks, stored.finished_at)
