"""Reduces several runs to their outcomes on the items that all of them have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pgt_bench.comparison.outcomes import (
    NotComparableError,
    Outcomes,
    extract_outcomes,
    find_changed_images,
    get_scored_items,
    match_items,
    select_shared_items,
)
from pgt_bench.runs.run_directory import Run
from pgt_bench.scoring.intervals import Floats, encode_labels
from pgt_bench.scoring.metrics import compute_accuracy_weights, estimate_accuracy
from pgt_bench.scoring.ranking import PairwiseTests, run_pairwise_tests
from pgt_bench.types.records import Estimate, Summary


@dataclass(frozen=True)
class SharedOutcomes:
    """One run on the shared items. The arrays have one entry per item, in the same order for every run."""

    summary: Summary  # its tasks are scored on the shared items
    accuracy: Estimate  # the mean over the tasks
    correct: NDArray[np.bool_]
    weights: Floats
    clusters: NDArray[np.intp]
    changed_images: Sequence[str]  # tasks whose pixels differ from those of the run with the fewest items


def select_shared_outcomes(runs: Sequence[Run], tasks: Sequence[str]) -> list[SharedOutcomes]:
    """Every run must have a score on `tasks`. Raise NotComparableError if a run lacks an item of a smaller run."""
    smallest = {task: min(runs, key=lambda run: run.summary["tasks"][task]["n"]) for task in tasks}
    references = {run.folder: extract_outcomes(run) for run in {run.folder: run for run in smallest.values()}.values()}
    task_outcomes = {task: references[run.folder].tasks[task] for task, run in smallest.items()}
    reference_run = smallest[tasks[0]]
    reference = replace(references[reference_run.folder], tasks=task_outcomes)
    outcomes = []
    for run in runs:
        try:
            # A copy caches the samples, so those of all the runs are never in memory together.
            outcomes.append(_align_run(reference, run if run is reference_run else replace(run)))
        except NotComparableError as error:
            directories = ", ".join(str(directory) for directory in references if directory != run.folder)
            raise NotComparableError(f"{directories}, then {run.folder}: {error}") from error
    return outcomes


def _align_run(reference: Outcomes, run: Run) -> SharedOutcomes:
    shared = select_shared_items(reference, run, required_settings=["circular", "repeats"])
    items = get_scored_items(shared)
    ordered = [
        items[task][index]
        for task, outcomes in reference.tasks.items()
        for index in np.argsort(match_items(outcomes, items[task])).tolist()
    ]
    return SharedOutcomes(
        shared.summary,
        estimate_accuracy(ordered),
        np.array([item.correct for item in ordered], dtype=bool),
        compute_accuracy_weights(ordered),
        encode_labels([item.cluster for item in ordered]),
        list(find_changed_images(reference, items)),
    )


def select_clusters(outcomes: Sequence[SharedOutcomes]) -> NDArray[np.intp]:
    """Return the coarsest clusters, since a run without images cannot tell which items share one."""
    return min((run.clusters for run in outcomes), key=lambda clusters: int(clusters.max()))


def rank_outcomes(outcomes: Sequence[SharedOutcomes]) -> PairwiseTests:
    return run_pairwise_tests([run.correct for run in outcomes], outcomes[0].weights, select_clusters(outcomes))
