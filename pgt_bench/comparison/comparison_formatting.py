"""Formats a comparison as text blocks or JSON."""

import json
from collections.abc import Iterator
from dataclasses import asdict, fields
from typing import Any

from pgt_bench.comparison.differences import Difference
from pgt_bench.comparison.formatting import Block, BulletList, Heading, TextTable
from pgt_bench.comparison.metric_differences import MetricChange
from pgt_bench.comparison.run_comparison import Comparison
from pgt_bench.runs.protocol import format_labels, list_run_labels
from pgt_bench.runs.redaction import redact_identity, redact_paths
from pgt_bench.runs.run_directory import Run
from pgt_bench.scoring.official import is_fraction
from pgt_bench.types.records import FORMAT_VERSION, Estimate

CHANGE_HEADINGS = ("task", "n", "before", "after", "change", "95% interval", "gained", "lost", "p")


def format_change_cells(row: Difference) -> list[str]:
    return [
        row.label,
        str(row.n),
        format_score(row.before["value"], row.metric),
        format_score(row.after["value"], row.metric),
        *format_difference_cells(row.difference),
        str(row.gained),
        str(row.lost),
        format_p_value(row.corrected_p_value),
    ]


def format_p_value(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def format_score(value: float, metric: str) -> str:
    return f"{100 * value:.1f}{'%' * is_fraction(metric)}"


def format_difference_cells(change: Estimate) -> list[str]:
    return [_format_points(change["value"]), f"{_format_points(change['low'])} to {_format_points(change['high'])}"]


def _format_points(fraction: float) -> str:
    return f"{100 * fraction:+.1f}" if fraction else "0.0"


def describe_units(row_count: int) -> str:
    return "Changes are in points." + f" p is corrected for the {row_count} scores (Holm)." * (row_count > 1)


def build_comparison_blocks(comparison: Comparison) -> Iterator[Block]:
    rows = comparison.rows
    yield Heading(comparison.conclusion)
    yield BulletList([f"Before: {_describe_run(comparison.before)}", f"After: {_describe_run(comparison.after)}"])
    cells = [[*format_change_cells(row), row.verdict] for row in rows]
    yield TextTable(
        [*CHANGE_HEADINGS, "verdict"], cells, text_columns=(0, len(CHANGE_HEADINGS)), optional_columns=("n", "before")
    )
    yield describe_units(len(rows))
    if any(row.verdict.startswith("leans") for row in rows):
        yield f'"Leans": clear if taken alone, but one of {len(rows)} scores can move that far by luck.'
    if comparison.official:
        headings = ["official metric", "before", "after", "change", "95% interval"]
        yield TextTable(headings, [_format_official_cells(change) for change in comparison.official])
        yield "Official metrics are times 100. Their intervals are paired, and not corrected for their number."
    yield BulletList(comparison.notes)


def _format_official_cells(change: MetricChange) -> list[str]:
    scores = (f"{100 * score['value']:.1f}" for score in (change.before, change.after))
    return [change.label, *scores, *format_difference_cells(change.difference)]


def _describe_run(run: Run) -> str:
    name, directory = redact_identity(run.summary["model"])["name"], redact_paths(str(run.folder))
    settings = run.summary["settings"]
    labels = ["blind"] * settings["blind"] + list_run_labels(run.summary["model"], settings)
    return f"{name}{format_labels(labels)}, in {directory}"


def format_comparison_json(comparison: Comparison) -> str:
    flipped: dict[str, dict[str, list[str]]] = {name: {"gained_ids": [], "lost_ids": []} for name in comparison.tasks}
    for flip in comparison.flips:
        flipped[flip.after.task]["gained_ids" if flip.gained else "lost_ids"].append(flip.after.id)
    content = {
        "format": FORMAT_VERSION,
        "before": _serialize_run(comparison.before),
        "after": _serialize_run(comparison.after),
        "conclusion": comparison.conclusion,
        "notes": comparison.notes,
        "tasks": {name: _serialize_row(row) | flipped[name] for name, row in comparison.tasks.items()},
        "groups": {name: _serialize_row(row) | {"tasks": row.tasks} for name, row in comparison.groups.items()},
        "metrics": {name: _serialize_row(row) for name, row in comparison.metrics.items()},
        "official_metrics": [asdict(change) for change in comparison.official],
    }
    return json.dumps(content, indent=1)


def _serialize_run(run: Run) -> dict[str, Any]:
    model = redact_identity(run.summary["model"])
    return {"folder": redact_paths(str(run.folder)), "model": model, "settings": run.summary["settings"]}


def _serialize_row(row: Difference) -> dict[str, Any]:
    names = [field.name for field in fields(row) if field.name not in ("name", "kind", "tasks", "pairs")]
    return {name: getattr(row, name) for name in (*names, "verdict")}
