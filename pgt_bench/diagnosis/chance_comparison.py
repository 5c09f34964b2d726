"""Whether each score of a run differs from chance, corrected for the number of scores."""

from collections.abc import Mapping
from statistics import fmean
from typing import Literal

from pgt_bench.diagnosis.findings import ALPHA
from pgt_bench.scoring.guessing import compute_chance_p_value
from pgt_bench.types.records import Summary

ChanceVerdict = Literal["above chance", "like a constant answer", "may be chance", "below chance"]


def classify_scores(summary: Summary, constant_scores: Mapping[str, float]) -> dict[str, ChanceVerdict]:
    """`constant_scores` has, for each scored task, the best accuracy of a constant answer."""
    scores = {name: (summary["tasks"][name]["metrics"], [name]) for name in constant_scores}
    scores |= {name: (group["metrics"], group["tasks"]) for name, group in summary["groups"].items()}
    verdicts: dict[str, ChanceVerdict] = {}
    for name, (metrics, task_names) in scores.items():
        accuracy, tasks = metrics["accuracy"], [summary["tasks"][task] for task in task_names]
        chance = fmean(task["chance"] for task in tasks)
        # The item count at which a plain mean is as precise as this unweighted mean of tasks.
        item_count = len(tasks) ** 2 / sum(1 / task["n"] for task in tasks)
        is_significant = compute_chance_p_value(accuracy["value"], chance, item_count) * len(scores) <= ALPHA
        if is_significant and accuracy["low"] > chance:
            beats_constant = accuracy["value"] > fmean(constant_scores[task] for task in task_names) + 1e-9
            verdicts[name] = "above chance" if beats_constant else "like a constant answer"
        # Chance is that of one request. A guesser scores less when every rotation must be correct.
        elif is_significant and accuracy["high"] < chance and not summary["settings"]["circular"]:
            verdicts[name] = "below chance"
        else:
            verdicts[name] = "may be chance"
    return verdicts
