"""A run's conclusion in plain sentences, with which both the report and the terminal output begin."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pgt_bench.diagnosis.chance_comparison import ChanceVerdict
from pgt_bench.diagnosis.diagnose import Diagnosis
from pgt_bench.diagnosis.findings import Finding
from pgt_bench.grouping import group_by
from pgt_bench.scoring.thresholds import LEVEL_FACET
from pgt_bench.scoring.warnings import is_often_unread
from pgt_bench.types.records import GroupSummary, Summary, TaskSummary, Threshold

_MAX_NAME_COUNT = 6  # task names in one sentence
_HABIT_TOPICS = ("confusion", "bias", "twins")  # how a model answers; the other topics say on which items it fails
_COMPARISONS: Mapping[ChanceVerdict, str] = {
    "above chance": "beats chance",
    "like a constant answer": "does no better than a constant answer",
    "may be chance": "does not clearly beat chance",
    "below chance": "scores below chance",
}


@dataclass(frozen=True)
class ErrorPattern:
    """The findings of one or more tasks that have the same headline."""

    headline: str
    findings: Sequence[Finding]  # the one that covers the largest fraction of its task first

    @property
    def example_count(self) -> int:
        return sum(len(finding.examples) for finding in self.findings)

    @property
    def label(self) -> str:
        return "Worst habit" if self.findings[0].topic in _HABIT_TOPICS else "Main weakness"

    @property
    def evidence(self) -> str:
        first = self.findings[0]
        scope = f"Found on {len(self.findings)} tasks, most on" if len(self.findings) > 1 else "On"
        return f"{scope} {first.task}: {first.evidence[:1].lower()}{first.evidence[1:]}"


@dataclass(frozen=True)
class Verdict:
    headline: str  # where the model beats chance
    details: Sequence[str]  # the overall score, and what qualifies the headline
    levels: Mapping[str, str]  # by task: its threshold level, or else the difficulty up to which it is reliable
    patterns: Sequence[ErrorPattern]  # by the errors that they cover, with tasks weighted equally

    @property
    def worst_pattern(self) -> ErrorPattern | None:
        return next((pattern for pattern in self.patterns if pattern.example_count), None)


def build_verdict(summary: Summary, diagnosis: Diagnosis) -> Verdict:
    if not diagnosis.tasks:
        return Verdict("No task has a score yet.", [], {}, [])
    return Verdict(
        _describe_chance(summary, diagnosis),
        list(_iterate_details(summary, diagnosis)),
        _describe_levels(summary, diagnosis),
        _rank_patterns(summary, diagnosis.findings),
    )


def _describe_chance(summary: Summary, diagnosis: Diagnosis) -> str:
    task_count, names = len(diagnosis.tasks), _select_tasks(diagnosis, "above chance")
    if task_count == 1:
        [name] = diagnosis.tasks
        comparison = _COMPARISONS[diagnosis.chance_verdicts[name]]
        return f"The model {comparison} on {_join_names(summary, [name])}: {_format_score(summary['tasks'][name])}."
    if not names:
        return f"The model does not clearly beat chance on any one of the {task_count} tasks."
    if len(names) == task_count:
        return f"The model beats chance on {'both' if task_count == 2 else f'all {task_count}'} tasks."
    return f"The model beats chance on {len(names)} of {task_count} tasks: {_join_names(summary, names)}."


def _format_score(scored: TaskSummary | GroupSummary) -> str:
    return f"{scored['metrics']['accuracy']['value']:.1%}, where chance is {scored['chance']:.1%}"


def _iterate_details(summary: Summary, diagnosis: Diagnosis) -> Iterator[str]:
    if summary["groups"]:
        name, group = max(summary["groups"].items(), key=lambda pair: len(pair[1]["tasks"]))
        scope = f"the {len(group['tasks'])} tasks of {name}" + " (partial)" * group["partial"]
        yield f"Averaged over {scope}, it {_COMPARISONS[diagnosis.chance_verdicts[name]]}: {_format_score(group)}."
    for chance_verdict in ("like a constant answer", "below chance"):
        if len(diagnosis.tasks) > 1 and (names := _select_tasks(diagnosis, chance_verdict)):
            yield f"It {_COMPARISONS[chance_verdict]} on {_join_names(summary, names)}."
    if names := [name for name in diagnosis.tasks if is_often_unread(summary["tasks"][name], diagnosis.tasks[name].n)]:
        yield f"Over a quarter of its replies could not be read on {_join_names(summary, names)}."
    if names := [name for name in [*summary["tasks"], *summary["missing"]] if name not in diagnosis.tasks]:
        yield f"There is no score yet for {_join_names(summary, list(dict.fromkeys(names)))}."


def _select_tasks(diagnosis: Diagnosis, chance_verdict: ChanceVerdict) -> list[str]:
    return [name for name in diagnosis.tasks if diagnosis.chance_verdicts[name] == chance_verdict]


def _join_names(summary: Summary, names: Sequence[str]) -> str:
    labels = [name + " (partial)" * (name in summary["tasks"] and summary["tasks"][name]["partial"]) for name in names]
    if len(labels) > _MAX_NAME_COUNT:
        labels[_MAX_NAME_COUNT - 1 :] = [f"{len(labels) - _MAX_NAME_COUNT + 1} more"]
    return " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))


def _describe_levels(summary: Summary, diagnosis: Diagnosis) -> dict[str, str]:
    limits = group_by((finding for finding in diagnosis.findings if finding.is_limit), lambda finding: finding.task)
    levels = {}
    for name, task in summary["tasks"].items():
        if threshold := task.get("threshold_level"):
            levels[name] = _describe_threshold(threshold, max(map(int, task["by_facet"][LEVEL_FACET])))
        elif name in limits:
            levels[name] = ". ".join(finding.headline for finding in limits[name])
    return levels


def _describe_threshold(threshold: Threshold, max_level: int) -> str:
    """Return text such as "Level 2.4 of 6 (1.6 to 3.1)" or "Under level 1 of 6"."""
    bound, _, level = str(threshold["value"]).rpartition(" ")
    interval = f" ({threshold['low']} to {threshold['high']})" * (threshold["low"] != threshold["high"])
    return f"{bound} level {level} of {max_level}{interval}".strip().capitalize()


def _rank_patterns(summary: Summary, findings: Sequence[Finding]) -> list[ErrorPattern]:
    def compute_coverage(finding: Finding) -> float:
        return len(finding.examples) / summary["tasks"][finding.task]["n"]

    by_headline = group_by(sorted(findings, key=compute_coverage, reverse=True), lambda finding: finding.headline)
    patterns = [ErrorPattern(headline, members) for headline, members in by_headline.items()]
    return sorted(patterns, key=lambda pattern: sum(map(compute_coverage, pattern.findings)), reverse=True)
