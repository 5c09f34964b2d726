"""The verdict and score table that are printed after a run."""

from collections.abc import Iterator

from pgt_bench.comparison.formatting import Block, BulletList, Heading, Notice, TextTable, print_blocks
from pgt_bench.diagnosis.diagnose import diagnose
from pgt_bench.diagnosis.verdict import Verdict, build_verdict
from pgt_bench.parsing.kind_registry import get_metric
from pgt_bench.runs.dry_run import CHARACTERS_PER_TOKEN, MEASURED_REQUEST_COUNT, PATCH_SIDE, RequestCounts, TaskCounts
from pgt_bench.runs.protocol import SOURCE_KEY, PromptProtocol, format_labels, list_source_labels
from pgt_bench.runs.run_directory import REPORT_FILE, Run
from pgt_bench.scoring.likelihood import LIKELIHOOD_METRICS
from pgt_bench.scoring.official import is_fraction
from pgt_bench.scoring.warnings import is_essential_remark
from pgt_bench.types.records import UNREAD_STATUSES, Estimate, GroupSummary, TaskSummary

_TABLE_METRICS = ("accuracy", "twin_accuracy", *LIKELIHOOD_METRICS)
_RESUME_REMEDY = "Running those tasks again asks only for what is missing."
_IMPORT_REMEDY = (
    "Import again with further files that have those replies, with the --limit that the replies were made with, "
    "or with --allow-missing for a partial score."
)


def print_run(run: Run) -> None:
    print_blocks(_build_blocks(run))


def print_request_counts(counts: RequestCounts) -> None:
    def format_row(name: str, task: TaskCounts) -> list[str]:
        return [name, *(f"{count:,}" for count in vars(task).values())]

    headings = ["task", "items", "requests", "images", "input tokens", "output token limit"]
    rows = [format_row(name, task) for name, task in counts.tasks.items()]
    estimator = f"{CHARACTERS_PER_TOKEN} characters or {PATCH_SIDE}x{PATCH_SIDE} pixels a token, which is rough"
    method = "the model's processor" if counts.uses_tokenizer else estimator
    print_blocks(
        [
            TextTable(headings, rows, footer_rows=[format_row("total", counts.total)] * (len(rows) > 1)),
            f"Input tokens are extrapolated from {MEASURED_REQUEST_COUNT} requests of each task, by {method}.",
            "Without --max-tokens, a truncated reply is requested again with a higher limit.",
            *(Notice(f"{name}: Not counted. {remedy}") for name, remedy in counts.missing.items()),
            "Dry run: nothing was sent or written. Stored replies were not subtracted.",
        ]
    )


def _build_blocks(run: Run) -> Iterator[Block]:
    summary = run.summary
    controls = [name for name in ("blind", "circular") if summary["settings"].get(name)]
    source = list_source_labels(summary["model"]) or [summary["model"]["backend"]]
    labels = [*source, *controls, *PromptProtocol.from_settings(summary["settings"]).list_labels()]
    yield ""
    yield Heading(f"{summary['model']['name']}{format_labels(labels)}")
    yield from _build_verdict_blocks(build_verdict(summary, diagnose(run)))
    yield _build_score_table(run)
    if summary["settings"].get("likelihood"):
        yield _build_likelihood_table(run)
    for name, task in summary["tasks"].items():
        if other_scores := _format_other_scores(task):
            yield f"{name}: {other_scores}"
    remarks = {remark: names for remark, names in run.tasks_by_remark.items() if is_essential_remark(remark)}
    for name, remedy in summary["missing"].items():
        remarks.setdefault(f"Not run. {remedy}", []).append(name)
    for remark, names in remarks.items():
        yield from map(Notice, f"{', '.join(names)}: {remark}".split("\n"))
    yield from map(Notice, summary.get("adjustments", ()))
    if run.gaps:
        remedy = _IMPORT_REMEDY if SOURCE_KEY in summary["model"] else _RESUME_REMEDY
        yield Notice(f"The run is incomplete. {remedy}", "bold red")
    yield from ("", f"Report: {run.folder / REPORT_FILE}", f"Run directory: {run.folder}")


def _build_verdict_blocks(verdict: Verdict) -> Iterator[Block]:
    yield from (verdict.headline, *verdict.details)
    if verdict.levels:
        width = max(map(len, verdict.levels))
        yield "Level in each skill:"
        yield BulletList([f"{name:{width}}  {level}" for name, level in verdict.levels.items()])
    if pattern := verdict.worst_pattern:
        yield from (f"{pattern.label}: {pattern.headline}.", BulletList([pattern.evidence]))


def _build_score_table(run: Run) -> TextTable:
    tasks, groups = run.summary["tasks"], run.summary["groups"]
    counts = [
        key
        for key in (*UNREAD_STATUSES, "errors")
        if key == "unparsed" or any(task.get(key) for task in tasks.values())
    ]
    has_constant = any("best_constant" in task for task in tasks.values())
    headings = ["task", "n", "score", "95% interval", "chance", *["best constant"] * has_constant, "twins", *counts]
    task_rows = []
    for name, task in tasks.items():
        twins = _format_percent(task.get("metrics", {}).get("twin_accuracy"))
        task_rows.append([*_format_cells(name, task, has_constant), twins, *(str(task.get(key, 0)) for key in counts)])
    blank_cells = [""] * (1 + len(counts))
    group_rows = [_format_cells(name, group, has_constant) + blank_cells for name, group in groups.items()]
    return TextTable(headings, task_rows, stacked_headings=["best constant"], footer_rows=group_rows)


def _build_likelihood_table(run: Run) -> TextTable:
    def format_row(name: str, scored: TaskSummary | GroupSummary) -> list[str]:
        probability, contrast, mass = map(scored.get("metrics", {}).get, LIKELIHOOD_METRICS)
        cells = (_format_percent(probability), _format_interval(probability), _format_percent(contrast))
        return [name, *cells, _format_interval(contrast), _format_percent(mass)]

    headings = ["task", "target probability", "95% interval", "twin contrast", "95% interval", "answer mass"]
    task_rows = [format_row(name, task) for name, task in run.summary["tasks"].items()]
    group_rows = [format_row(name, group) for name, group in run.summary["groups"].items()]
    return TextTable(headings, task_rows, stacked_headings=headings[1::2], footer_rows=group_rows)


def _format_cells(name: str, scored: TaskSummary | GroupSummary, has_constant: bool) -> list[str]:
    accuracy = scored.get("metrics", {}).get("accuracy")
    references = [scored.get("chance"), *[scored.get("best_constant")] * has_constant]
    return [
        name + " (partial)" * scored["partial"],
        str(scored["n"]),
        _format_percent(accuracy),
        _format_interval(accuracy),
        *(f"{score:.1%}" if accuracy and score is not None else "-" for score in references),
    ]


def _format_percent(estimate: Estimate | None) -> str:
    return f"{estimate['value']:.1%}" if estimate else "-"


def _format_interval(estimate: Estimate | None) -> str:
    return f"{100 * estimate['low']:.1f} to {100 * estimate['high']:.1f}" if estimate else "-"


def _format_other_scores(task: TaskSummary) -> str:
    """Format the task's main and official metrics, or all its further metrics if it has neither."""
    metrics = {name: value for name, value in task.get("metrics", {}).items() if name not in _TABLE_METRICS}
    names = [name for name in metrics if get_metric(name).is_main or get_metric(name).official_name] or metrics
    scores = {name.replace("_", " "): metrics[name] for name in names}
    # A benchmark's own sub-tasks are part of its result; the other facets are in the report.
    scores |= task.get("by_facet", {}).get("task", {})
    return ", ".join(f"{name} {100 * value['value']:.1f}{'%' * is_fraction(name)}" for name, value in scores.items())
