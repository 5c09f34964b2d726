"""One table of a leaderboard: runs on the same items under the same protocol."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, get_args

from pgt_bench.comparison.leaderboard_entries import LeaderboardEntry, Role
from pgt_bench.comparison.shared_outcomes import rank_outcomes, select_shared_outcomes
from pgt_bench.errors import InputError
from pgt_bench.runs.run_directory import SAMPLES_FILE
from pgt_bench.scoring.official import get_official_metrics, get_official_name
from pgt_bench.scoring.ranking import Rank
from pgt_bench.types.records import Estimate, GroupSummary, Summary, TaskSummary, Threshold


@dataclass(frozen=True)
class LeaderboardColumn:
    name: str
    kind: Literal["task", "group"]
    n: int
    chance: float
    partial: bool

    @property
    def label(self) -> str:
        return self.name + " (partial)" * self.partial


@dataclass(frozen=True)
class LeaderboardRow:
    entry: LeaderboardEntry
    scores: Sequence[Estimate]  # one for each of the table's columns
    role: Role  # the entry's, or "repeat" if an earlier row has the same model
    rank: Rank | None = None  # None for a row that is shown only for reference

    @property
    def rank_label(self) -> str:
        return self.rank.label if self.rank else ""

    def get_threshold(self, column: LeaderboardColumn) -> Threshold | None:
        return self.entry.summary["tasks"][column.name].get("threshold_level") if column.kind == "task" else None


@dataclass(frozen=True)
class OfficialMetric:
    """A benchmark's own metric, shown beside the accuracy that runs are ranked by."""

    column: LeaderboardColumn  # its task
    name: str
    scores: Sequence[Estimate]  # one for each of the table's rows

    @property
    def label(self) -> str:
        return f"{self.column.label} {get_official_name(self.name)}"


@dataclass(frozen=True)
class LeaderboardTable:
    title: str  # unique in the leaderboard; it includes "(partial)"
    summary: str  # of the task or group; it may be empty
    protocol: Sequence[str]  # such as "240 items", "seed 0" and "circular"
    columns: Sequence[LeaderboardColumn]  # the first is ranked; the others are its groups and tasks
    rows: Sequence[LeaderboardRow]  # the ranked ones first, best first
    is_paired: bool  # False if the ranks come from the intervals alone

    @property
    def description(self) -> str:
        return f"{self.summary.removesuffix('.')}. " * bool(self.summary) + f"{', '.join(self.protocol)}."

    @property
    def ranked_rows(self) -> list[LeaderboardRow]:
        return [row for row in self.rows if row.rank]

    @property
    def reference_rows(self) -> list[LeaderboardRow]:
        return [row for row in self.rows if not row.rank]

    @property
    def model_count(self) -> int:
        return sum(row.role == "model" for row in self.rows)

    @property
    def level_columns(self) -> list[LeaderboardColumn]:
        return [column for column in self.columns if all(row.get_threshold(column) for row in self.rows)]

    @property
    def official(self) -> list[OfficialMetric]:
        metrics = []
        for column in (column for column in self.columns if column.kind == "task"):
            runs = [get_official_metrics(row.entry.summary["tasks"][column.name]) for row in self.rows]
            shared = (name for name in runs[0] if all(name in run for run in runs))
            metrics += [OfficialMetric(column, name, [run[name] for run in runs]) for name in shared]
        return metrics

    @property
    def verdict(self) -> str:
        """The standing of the first row. The table must have a ranked row."""
        best, *others = self.ranked_rows
        tied = [row.entry.label for row in others if row.rank and row.rank.best == 1]
        if all(row.scores[0]["low"] <= self.columns[0].chance for row in (best, *others)):
            return "not clearly above chance"
        if tied:
            return f"tied with {_format_names(tied)}"
        return f"better than {_format_names([row.entry.label for row in others])}" if others else "the only model"

    @property
    def notes(self) -> list[str]:
        credits = [f"{row.entry.label}: {row.entry.note}" for row in self.rows if row.entry.is_imported]
        fallback = f"A run has no readable {SAMPLES_FILE} to pair, so runs whose intervals overlap are tied."
        return credits + [fallback] * (not self.is_paired)


def _format_names(labels: Sequence[str]) -> str:
    return " and ".join(labels) if len(labels) <= 2 else f"{len(labels)} others"


def get_score_summary(summary: Summary, name: str, kind: str) -> TaskSummary | GroupSummary:
    return summary["tasks"][name] if kind == "task" else summary["groups"][name]


def build_rows(
    entries: Sequence[LeaderboardEntry], columns: Sequence[LeaderboardColumn], tasks: Sequence[str]
) -> tuple[list[LeaderboardRow], bool]:
    """Return the sorted rows, and whether their ranks are paired. Ablations are ranked only where no model is."""
    rows = sorted(
        _create_rows(entries, columns),
        key=lambda row: (get_args(Role).index(row.role), -row.scores[0]["value"], row.entry.label),
    )
    ranked = [row for row in rows if row.role == rows[0].role and row.role in ("model", "ablation")]
    paired_ranks = _compute_paired_ranks(ranked, tasks)
    ranks = _compute_interval_ranks(ranked) if paired_ranks is None else paired_ranks
    rows[: len(ranked)] = [replace(row, rank=rank) for row, rank in zip(ranked, ranks, strict=True)]
    return rows, paired_ranks is not None


def _create_rows(entries: Sequence[LeaderboardEntry], columns: Sequence[LeaderboardColumn]) -> Iterator[LeaderboardRow]:
    """Of several runs of one model, the first by directory is ranked. Choosing the best would favor that model."""
    seen = set()
    for entry in entries:
        key = entry.label, entry.role
        scores = [
            get_score_summary(entry.summary, column.name, column.kind)["metrics"]["accuracy"] for column in columns
        ]
        yield LeaderboardRow(entry, scores, "repeat" if key in seen else entry.role)
        seen.add(key)


def _compute_paired_ranks(rows: Sequence[LeaderboardRow], tasks: Sequence[str]) -> list[Rank] | None:
    """Return None if a run's samples cannot be read, as when only its summary was published."""
    if len(rows) < 2:
        return [Rank(1, 1)] * len(rows)
    with suppress(InputError):
        tests = rank_outcomes(select_shared_outcomes([row.entry.run for row in rows], tasks))
        return [tests.get_rank(index) for index in range(len(rows))]
    return None


def _compute_interval_ranks(rows: Sequence[LeaderboardRow]) -> list[Rank]:
    scores = [row.scores[0] for row in rows]
    return [
        Rank(
            1 + sum(other["low"] > score["high"] for other in scores),
            sum(other["high"] >= score["low"] for other in scores),
        )
        for score in scores
    ]
