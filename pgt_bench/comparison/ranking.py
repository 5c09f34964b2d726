"""Ranks any number of runs on the items that they share."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from pgt_bench.comparison.differences import ALL_TASKS
from pgt_bench.comparison.outcomes import NotComparableError
from pgt_bench.comparison.shared_outcomes import SharedOutcomes, rank_outcomes, select_clusters, select_shared_outcomes
from pgt_bench.errors import InputError, RunStoppedError
from pgt_bench.runs.protocol import PROTOCOL_SETTINGS, SOURCE_KEY, format_labels, list_run_labels
from pgt_bench.runs.redaction import redact_identity, redact_paths
from pgt_bench.runs.run_directory import SUMMARY_FILE, Run, require_run_directories
from pgt_bench.runs.source_options import format_flag
from pgt_bench.runs.upgrade import load_current_run
from pgt_bench.scoring.paired import Pairs, run_paired_test
from pgt_bench.scoring.ranking import Rank
from pgt_bench.scoring.warnings import MIN_CLUSTER_COUNT
from pgt_bench.types import PathLike
from pgt_bench.types.records import Estimate, TaskSummary

_CHECKPOINT = re.compile(r"(?P<prefix>.*?)[\W_]*checkpoint-(?P<step>[0-9]{1,18})/?")
_MAX_LISTED_TIES = 4


@dataclass(frozen=True)
class RankedRun:
    run: Run
    model: str
    label: str  # unique in the ranking
    step: int | None  # the N of a trailing `checkpoint-N` in the name of the model or of the run directory
    series: str  # equal for the checkpoints of one training run
    rank: Rank
    accuracy: Estimate  # the mean over the shared tasks
    tasks: Mapping[str, TaskSummary]  # scored on the shared items
    difference: Estimate  # this run minus the best, with its paired 95% interval, which is not corrected
    corrected_p_value: float  # of `difference`, by Holm's method over all pairs of runs
    worse_than: Sequence[str]  # the labels of the significantly better runs, best first

    @property
    def tied_with_best(self) -> bool:
        """No run is significantly better. This is true of the best run itself."""
        return not self.worse_than


@dataclass(frozen=True)
class Ranking:
    rows: Sequence[RankedRun]  # best first
    subject: str  # what is ranked, such as "pgt_count" or "the mean of leveled"
    notes: Sequence[str]
    is_complete: bool  # False if any of the requested runs is incomplete

    @property
    def tasks(self) -> Mapping[str, TaskSummary]:
        """The best run's tasks. Their `n` and `chance` are those of every run."""
        return self.rows[0].tasks

    @property
    def chance(self) -> float:
        return fmean(task["chance"] for task in self.tasks.values())

    @property
    def conclusion(self) -> str:
        best, *tied = (row.label for row in self.rows if row.tied_with_best)
        if not tied:
            return f"{best} is the best of {len(self.rows)} runs on {self.subject}."
        if len(tied) == len(self.rows) - 1:
            return f"All {len(self.rows)} runs are tied on {self.subject}. {best} has the highest score."
        names = ", ".join(tied) if len(tied) <= _MAX_LISTED_TIES else f"{len(tied)} other runs"
        return f"{best} has the highest score on {self.subject}, and is tied with {names}."

    def get_verdict(self, row: RankedRun) -> str:
        """A run can be tied with the best run, and still be worse than one whose answers are closer to its own."""
        if row.tied_with_best:
            return "best" if row is self.rows[0] else "tied with the best"
        return "worse" if row.worse_than[0] == self.rows[0].label else f"worse than {row.worse_than[0]}"


def rank_runs(runs: Iterable[Run | PathLike] | PathLike) -> Ranking:
    """Rank runs by mean accuracy on the tasks and items that all of them have. A directory stands for its runs.

    Raises `NotComparableError`, an `InputError`, on the same conditions as `compare`.
    """
    requested = _load_runs([runs] if isinstance(runs, str | os.PathLike | Run) else runs)
    tasks = _select_tasks(requested)
    ranked = [run for run in requested if set(tasks) <= set(_list_scored_tasks(run))]
    outcomes = select_shared_outcomes(ranked, tasks)
    tests, clusters, paths = rank_outcomes(outcomes), select_clusters(outcomes), _get_relative_paths(ranked)
    best, labels = tests.order[0], _format_labels(ranked, paths)
    rows = [
        RankedRun(
            ranked[index],
            _get_model_name(ranked[index]),
            labels[index],
            *_parse_checkpoint(ranked[index], paths[index]),
            tests.get_rank(index),
            outcomes[index].accuracy,
            {task: outcomes[index].summary["tasks"][task] for task in tasks},
            run_paired_test(Pairs(outcomes[best].correct, outcomes[index].correct, outcomes[0].weights, clusters))[0],
            float(tests.corrected_p_values[best, index]),
            [labels[other] for other in tests.list_better_runs(index)],
        )
        for index in tests.order
    ]
    notes = [*_describe_incomplete_runs(requested, ranked), *_describe_differences(ranked, outcomes, tasks)]
    return Ranking(rows, _format_subject(ranked, tasks), notes, not any(run.gaps for run in requested))


def _load_runs(sources: Iterable[Run | PathLike]) -> list[Run]:
    runs: dict[Path, Run] = {}
    for source in sources:
        for run in map(load_current_run, [source] if isinstance(source, Run) else _expand_directory(Path(source))):
            runs.setdefault(run.folder.resolve(), run)
    if len(runs) < 2:
        found = "".join(f", {run.folder}" for run in runs.values())
        raise InputError(f"At least 2 different runs are required, and there is {len(runs)}{found}.")
    return list(runs.values())


def _expand_directory(path: Path) -> list[Path]:
    if (path := path.expanduser()).is_file():
        raise InputError(f"{path} is a file, not a run directory. A baseline file is compared with exactly one run.")
    return [path] if (path / SUMMARY_FILE).is_file() else require_run_directories(path)


def _list_scored_tasks(run: Run) -> list[str]:
    return [name for name, task in run.summary["tasks"].items() if not task["errors"]]


def _select_tasks(runs: Sequence[Run]) -> list[str]:
    """Only the complete runs select the tasks, if there are two, so that a sweep can be ranked while it runs."""
    complete = [run for run in runs if not run.gaps]
    selecting = complete if len(complete) > 1 else list(filter(_list_scored_tasks, runs))
    counts = Counter(task for run in selecting for task in _list_scored_tasks(run))
    if len(selecting) > 1 and (tasks := [task for task, count in counts.items() if count == len(selecting)]):
        return tasks
    task_lists = "; ".join(f"{run.folder} has {', '.join(_list_scored_tasks(run)) or 'none'}" for run in runs)
    error_type = NotComparableError if len(complete) > 1 else RunStoppedError
    raise error_type(f"The runs have no scored task in common: {task_lists}.")


def _get_model_name(run: Run) -> str:
    return str(redact_identity(run.summary["model"])["name"])


def _get_relative_paths(runs: Sequence[Run]) -> list[str]:
    paths = [os.path.abspath(run.folder) for run in runs]  # noqa: PTH100 (a symbolic link's name may hold the step)
    root = os.path.commonpath(paths)
    return [Path(path).relative_to(root).as_posix() for path in paths]


def _format_labels(runs: Sequence[Run], paths: Sequence[str]) -> list[str]:
    """Show the options in which the runs differ, and the directory of those that still have the same label."""
    options = [
        ["imported"] * (SOURCE_KEY in run.summary["model"])
        + ["blind"] * run.summary["settings"]["blind"]
        + list_run_labels({}, run.summary["settings"])
        for run in runs
    ]
    labels = [
        _get_model_name(run) + format_labels([label for label in own if not all(label in other for other in options)])
        for run, own in zip(runs, options, strict=True)
    ]
    counts = Counter(labels)
    return [label if counts[label] == 1 else f"{label} [{path}]" for label, path in zip(labels, paths, strict=True)]


def _parse_checkpoint(run: Run, relative_path: str) -> tuple[int | None, str]:
    """Return the step, and the series: what precedes `checkpoint-N` in the directory and in the model's name."""
    matches = list(filter(None, map(_CHECKPOINT.fullmatch, (relative_path, _get_model_name(run)))))
    if not matches:
        return None, ""
    series = ", ".join(dict.fromkeys(match["prefix"] for match in matches if match["prefix"]))
    return int(matches[-1]["step"]), series + format_labels(["blind"] * run.summary["settings"]["blind"])


def _format_subject(runs: Sequence[Run], tasks: Sequence[str]) -> str:
    groups = [name for name, group in runs[0].summary["groups"].items() if set(group["tasks"]) == set(tasks)]
    name = tasks[0] if len(tasks) == 1 else f"the mean of {groups[0] if groups else ALL_TASKS}"
    return name + " (partial)" * any(run.summary["tasks"][task]["partial"] for run in runs for task in tasks)


def _describe_incomplete_runs(requested: Sequence[Run], ranked: Sequence[Run]) -> Iterator[str]:
    for run in (run for run in requested if run.gaps or run not in ranked):
        state = "incomplete" if run in ranked else "incomplete, and not ranked"
        yield redact_paths(" ".join([f"{run.folder} is {state}.", *run.gaps]))


def _describe_differences(
    runs: Sequence[Run], outcomes: Sequence[SharedOutcomes], tasks: Sequence[str]
) -> Iterator[str]:
    """Yield what was left out, and what can change a score apart from the weights."""
    if names := dict.fromkeys(name for run in runs for name in run.summary["tasks"] if name not in tasks):
        yield f"Not ranked, because only some runs have them: {', '.join(names)}."
    for task in tasks:
        counts = [run.summary["tasks"][task]["n"] for run in runs]
        if min(counts) < max(counts):
            smallest = redact_paths(str(runs[counts.index(min(counts))].folder))
            yield f"{task} is ranked on the {min(counts):,} items of {smallest}. Other runs have up to {max(counts):,}."
    for name in ("blind", "likelihood", "max_tokens", *PROTOCOL_SETTINGS):
        if len({run.summary["settings"].get(name) for run in runs}) > 1:
            yield f"The runs differ in {format_flag(name)}, which can change a score by itself."
    for run in runs:
        if source := run.summary["model"].get(SOURCE_KEY):
            yield f"{_get_model_name(run)} is imported from {source}, so its prompts and images may have differed."
    if names := dict.fromkeys(task for run in outcomes for task in run.changed_images):
        yield f"The images differ between runs, so a difference may not be the model's: {', '.join(names)}."
    if partial := [task for task in tasks if any(run.summary["tasks"][task]["partial"] for run in runs)]:
        yield f"Partial copies, whose scores are not the official ones: {', '.join(partial)}."
    if select_clusters(outcomes).max() + 1 < MIN_CLUSTER_COUNT:
        yield f"Under {MIN_CLUSTER_COUNT} independent clusters of items, so only large differences show."
