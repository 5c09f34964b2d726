"""The leaderboard as Markdown and CSV."""

import csv
import io
from collections.abc import Iterator, Sequence

from pgt_bench.comparison.formatting import (
    Block,
    BulletList,
    CodeBlock,
    Heading,
    Link,
    TextTable,
    escape_unprintable,
    format_estimate,
    format_markdown,
    format_percent,
)
from pgt_bench.comparison.leaderboard import Leaderboard
from pgt_bench.comparison.leaderboard_tables import LeaderboardColumn, LeaderboardRow, LeaderboardTable
from pgt_bench.scoring.thresholds import format_threshold
from pgt_bench.types.records import Estimate

METHOD_TEXT = (
    "Scores are accuracy in percent, with a 95% interval. A table has only runs on the same items, so scores in "
    "different tables are not comparable. Models are tied unless a paired test, corrected for the number of pairs, "
    "separates them. Each model's name links to the commands that make its run."
)
ROLES_TEXT = (
    "Rows without a rank are for reference. A blind run saw no images, a baseline has no weights, a control lacks "
    "what an experiment tests, an ablation varies one part of a method, and a repeat is another run of a ranked model."
)
LEVELS_TEXT = "The threshold level of a skill is the difficulty at which accuracy is halfway from chance to perfect."
COMMANDS_TEXT = 'Run the steps of a run in order. For a stored run, "pgt-bench rescore DIRECTORY" writes its report.'
_CSV_HEADINGS = (
    *("table", "rank", "worst_rank", "tied", "model", "kind", "scope", "name"),
    *("n", "accuracy", "low", "high", "chance", "partial", "folder", "command", "section", "threshold_level"),
)


def build_overview_table(leaderboard: Leaderboard) -> TextTable:
    """Return the model with the highest score in each table."""
    return TextTable(
        ["section", "task", "chance", "highest score", "model", "result"],
        [
            [
                *(section.title, table.title, format_percent(table.columns[0].chance)),
                *(format_estimate(table.rows[0].scores[0]), _link_commands(table.rows[0]), table.verdict),
            ]
            for section, tables in leaderboard.model_sections.items()
            for table in tables
        ],
        text_columns=(0, 1, 4, 5),
        optional_columns=("section", "chance"),
    )


def format_leaderboard_markdown(leaderboard: Leaderboard) -> str:
    return format_markdown(_build_blocks(leaderboard))


def _build_blocks(leaderboard: Leaderboard) -> Iterator[Block]:
    yield Heading("Leaderboard", level=1)
    if leaderboard.model_sections:
        yield build_overview_table(leaderboard)
    if leaderboard.tables:
        yield from (METHOD_TEXT, ROLES_TEXT)
    for section, tables in leaderboard.sections.items():
        yield from (Heading(section.title), section.description)
        for table in tables:
            yield from _build_table_blocks(table)
    if leaderboard.unranked:
        yield from (Heading("Not ranked"), list_unranked_runs(leaderboard))
    if leaderboard.entries:
        yield from (Heading("Commands"), COMMANDS_TEXT, leaderboard.note)
    for entry in leaderboard.entries:
        yield Heading(entry.label, level=3, anchor=entry.anchor)
        yield f"Directory: {entry.directory}. {entry.note or 'Made from Python.' * (not entry.steps)}".strip()
        yield CodeBlock([line for title, command in entry.steps for line in (f"# {title}", *command.splitlines())])


def list_unranked_runs(leaderboard: Leaderboard) -> BulletList:
    return BulletList([f"{run.directory}: {run.reason}" for run in leaderboard.unranked])


def _link_commands(row: LeaderboardRow) -> Link:
    return Link(row.entry.label, row.entry.anchor)


def _build_table_blocks(table: LeaderboardTable) -> Iterator[Block]:
    ranked, *parts = table.columns
    yield from (Heading(table.title, level=3), table.description)
    if table.ranked_rows:
        rows = [[row.rank_label, _link_commands(row), format_estimate(row.scores[0])] for row in table.ranked_rows]
        chance_row = ["", "chance", format_percent(ranked.chance)]
        yield TextTable(["rank", "model", "accuracy"], [*rows, chance_row], text_columns=(0, 1))
    if rows := [[row.role, _link_commands(row), format_estimate(row.scores[0])] for row in table.reference_rows]:
        yield TextTable(["not ranked", "run", "accuracy"], rows, text_columns=(0, 1))
    yield BulletList(table.notes)
    # A group can have twenty tasks, so these tables have a row for each task, and a column for each ranked run.
    shown = table.ranked_rows or table.rows
    labels = [row.entry.label for row in shown]
    if columns := table.level_columns:
        yield LEVELS_TEXT
        levels = [[column.label, *(_format_level(row, column) for row in shown)] for column in columns]
        yield TextTable(["threshold level", *labels], levels)
    if parts:
        yield TextTable(
            ["task", "n", "chance", *labels],
            [
                [
                    part.label,
                    str(part.n),
                    format_percent(part.chance),
                    *(format_estimate(row.scores[index]) for row in shown),
                ]
                for index, part in enumerate(parts, 1)
            ],
        )
    if official := [[metric.label, *map(format_estimate, metric.scores[: len(shown)])] for metric in table.official]:
        yield TextTable(["official metric, times 100", *labels], official)


def _format_level(row: LeaderboardRow, column: LeaderboardColumn) -> str:
    return format_threshold(threshold) if (threshold := row.get_threshold(column)) else ""


def format_leaderboard_csv(leaderboard: Leaderboard) -> str:
    """Return one line for each score. Scores are fractions."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_CSV_HEADINGS)
    for section, tables in leaderboard.sections.items():
        for table in tables:
            writer.writerows(
                [_escape_formula(str(cell)) for cell in line] for line in _build_csv_rows(section.name, table)
            )
    return text.getvalue()


def _build_csv_rows(section: str, table: LeaderboardTable) -> Iterator[Sequence[object]]:
    def build_row(
        row: LeaderboardRow, scope: str, name: str, column: LeaderboardColumn, score: Estimate
    ) -> list[object]:
        is_metric, rank = scope == "metric", row.rank
        is_ranked = column is table.columns[0] and not is_metric
        ranks = [rank.best, rank.worst, str(rank.best != rank.worst).lower()] if rank and is_ranked else [""] * 3
        values = [f"{value:.4f}" for value in (score["value"], score["low"], score["high"])]
        threshold = None if is_metric else row.get_threshold(column)
        return [
            *(table.title, *ranks, row.entry.label, row.role, scope, name, column.n, *values),
            *("" if is_metric else f"{column.chance:.4f}", str(column.partial).lower(), row.entry.directory),
            *(" && ".join(command for _, command in row.entry.steps), section, threshold["value"] if threshold else ""),
        ]

    official = table.official
    for index, row in enumerate(table.rows):
        for column, score in zip(table.columns, row.scores, strict=True):
            yield build_row(row, column.kind, column.name, column, score)
        for metric in official:
            yield build_row(row, "metric", f"{metric.column.name} {metric.name}", metric.column, metric.scores[index])


def _escape_formula(cell: str) -> str:
    """A spreadsheet evaluates a cell that begins like a formula, unless an apostrophe comes first."""
    cell = escape_unprintable(cell)
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
