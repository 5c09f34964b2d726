"""The page of a ranking, with a plot of each task's accuracy against training step."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor

from pgt_bench.comparison.ranking import Ranking
from pgt_bench.comparison.ranking_formatting import describe_method
from pgt_bench.grouping import group_by
from pgt_bench.reports.pages import render_page
from pgt_bench.types.records import Estimate

_MIN_TICK_DISTANCE = 0.17  # of the width of the narrowest plot, which holds a label of six digits


@dataclass(frozen=True)
class StepPlot:
    title: str
    chance: float
    scores: dict[str, Estimate]  # by the label of each run

    @property
    def limits(self) -> tuple[int, int]:
        """The range of the vertical axis in percent, which holds chance and every interval."""
        low = 10 * floor(10 * min(self.chance, *(score["low"] for score in self.scores.values())))
        return low, max(low + 10, 10 * ceil(10 * max(self.chance, *(score["high"] for score in self.scores.values()))))

    def compute_y(self, fraction: float) -> float:
        """The plot's area runs from y = 8 at the top to y = 128."""
        low, high = self.limits
        return round(128 - 120 * (100 * fraction - low) / (high - low), 1)


def render_ranking_page(ranking: Ranking) -> str:
    checkpoints = sorted((row for row in ranking.rows if row.step is not None), key=lambda row: row.step or 0)
    steps = sorted({row.step or 0 for row in checkpoints})
    # Positions are fractions of the plot's width, with a margin for the first and the last label.
    positions = {step: 0.06 + 0.88 * (step - steps[0]) / max(1, steps[-1] - steps[0]) for step in steps}
    return render_page(
        "ranking.html",
        "sorting.js",
        ranking=ranking,
        method=describe_method(ranking),
        plots=_build_plots(ranking) if len(steps) > 1 else [],
        series=dict(sorted(group_by(checkpoints, lambda row: row.series).items())),
        references=[row for row in ranking.rows if row.step is None],
        positions=positions,
        ticks=_select_ticks(steps, positions),
    )


def _build_plots(ranking: Ranking) -> list[StepPlot]:
    rows = ranking.rows
    plots = [
        StepPlot(name, task["chance"], {row.label: row.tasks[name]["metrics"]["accuracy"] for row in rows})
        for name, task in ranking.tasks.items()
    ]
    mean = StepPlot(ranking.subject, ranking.chance, {row.label: row.accuracy for row in rows})
    return [mean, *plots] if len(plots) > 1 else plots


def _select_ticks(steps: Sequence[int], positions: dict[int, float]) -> list[int]:
    """Select steps whose labels do not overlap, starting from the last."""
    ticks: list[int] = []
    for step in reversed(steps):
        if not ticks or positions[ticks[-1]] - positions[step] >= _MIN_TICK_DISTANCE:
            ticks.append(step)
    return ticks
