"""Formats a ranking as text blocks or JSON."""

import json
from collections.abc import Iterator, Sequence
from math import comb

from pgt_bench.comparison.comparison_formatting import format_difference_cells, format_p_value
from pgt_bench.comparison.formatting import Block, BulletList, Heading, TextTable, format_estimate, format_percent
from pgt_bench.comparison.ranking import RankedRun, Ranking
from pgt_bench.runs.redaction import redact_paths
from pgt_bench.types.records import FORMAT_VERSION


def describe_method(ranking: Ranking) -> str:
    item_count, pair_count = sum(task["n"] for task in ranking.tasks.values()), comb(len(ranking.rows), 2)
    return (
        f"Every pair of runs is tested on the same {item_count:,} items"
        + f", and p is corrected for the {pair_count:,} pairs (Holm)" * (pair_count > 1)
        + ". A run is tied with the best unless another run is significantly better. "
        "Differences from the best are in points, and their intervals are not corrected."
    )


def build_ranking_blocks(ranking: Ranking) -> Iterator[Block]:
    yield Heading(ranking.conclusion)
    yield TextTable(
        ["rank", "model", "accuracy", "difference", "95% interval", "p", "verdict"],
        [
            [
                *(row.rank.label, row.label, format_estimate(row.accuracy)),
                *(
                    [*format_difference_cells(row.difference), format_p_value(row.corrected_p_value)]
                    if index
                    else [""] * 3
                ),
                ranking.get_verdict(row),
            ]
            for index, row in enumerate(ranking.rows)
        ],
        text_columns=(0, 1, 6),
        optional_columns=("95% interval", "rank", "difference"),
    )
    yield describe_method(ranking)
    if len(ranking.tasks) > 1:
        yield _build_task_table(ranking)
    yield BulletList(ranking.notes)


def _build_task_table(ranking: Ranking) -> TextTable:
    """Return one column per run, in order of step. A narrow terminal drops the worst runs first."""
    headings = _format_run_headings(ranking.rows)
    runs = sorted(ranking.rows, key=lambda row: (row.series, row.step or 0))
    return TextTable(
        ["task", "chance", *(headings[row.label] for row in runs)],
        [
            [name, format_percent(task["chance"])]
            + [format_percent(row.tasks[name]["metrics"]["accuracy"]["value"]) for row in runs]
            for name, task in ranking.tasks.items()
        ],
        optional_columns=[headings[row.label] for row in reversed(ranking.rows[2:])],
    )


def _format_run_headings(rows: Sequence[RankedRun]) -> dict[str, str]:
    """The checkpoints of a single training run are headed by their step alone."""
    checkpoints = [row for row in rows if row.step is not None]
    is_single = len({row.series for row in checkpoints}) == 1 and len({row.step for row in checkpoints}) == len(
        checkpoints
    )
    return {row.label: f"step {row.step}" if is_single and row.step is not None else row.label for row in rows}


def format_ranking_json(ranking: Ranking) -> str:
    content = {
        "format": FORMAT_VERSION,
        "conclusion": ranking.conclusion,
        "notes": ranking.notes,
        "tasks": {name: {"n": task["n"], "chance": task["chance"]} for name, task in ranking.tasks.items()},
        "ranking": [
            {
                "model": row.model,
                "label": row.label,
                "folder": redact_paths(str(row.run.folder)),
                "step": row.step,
                "rank": row.rank.best,
                "worst_rank": row.rank.worst,
                "tied_with_best": row.tied_with_best,
                "verdict": ranking.get_verdict(row),
                "accuracy": row.accuracy,
                "difference": row.difference,
                "corrected_p_value": row.corrected_p_value,
                "worse_than": row.worse_than,
                "tasks": {name: task["metrics"]["accuracy"] for name, task in row.tasks.items()},
            }
            for row in ranking.rows
        ],
    }
    return json.dumps(content, indent=1)
