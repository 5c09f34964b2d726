"""Paired differences between two runs, or a ranking of several."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from pgt_bench.errors import InputError, RunStoppedError

if TYPE_CHECKING:
    from pgt_bench.comparison.formatting import Block

_COMPARISON_FILE, _RANKING_FILE = "compare.html", "ranking.html"
_RUNS_HELP = (
    "BEFORE and AFTER, two run directories, of which BEFORE may be a baseline file. "
    "More runs, or a directory of runs, are ranked."
)
_OUTPUT_HELP = f"The HTML page. By default, {_COMPARISON_FILE} or {_RANKING_FILE} in the last directory."


class OutputFormat(StrEnum):
    terminal = "terminal"
    markdown = "markdown"
    json = "json"


@dataclass(frozen=True)
class _Output:
    blocks: Iterable[Block]
    format_json: Callable[[], str]
    render_page: Callable[[], str]
    page_path: Path
    page_description: str
    is_complete: bool


def run_compare_command(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help=_RUNS_HELP)],
    format: Annotated[OutputFormat, Option(help="How to print the result.")] = OutputFormat.terminal,
    output: Annotated[Path | None, Option(metavar="FILE", help=_OUTPUT_HELP)] = None,
) -> None:
    """Test whether a change is significant: paired differences between two runs, or a ranking of several.

    Exit status: 0 whatever the verdict; 2 the runs are not comparable; 3 one of them is incomplete.
    """
    from pgt_bench.atomic_write import check_replaceable, write_output
    from pgt_bench.comparison import formatting
    from pgt_bench.reports.comparison_page import is_comparison_page

    if output and output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--output names the HTML page, so {output} must end in .html. --format prints other forms.")
    runs = [path.expanduser() for path in runs]
    result = _compare_pair(*runs) if len(runs) == 2 and not any(map(_contains_runs, runs)) else _rank_runs(runs)
    if format is OutputFormat.json:
        print(result.format_json())
    elif format is OutputFormat.markdown:
        print(formatting.format_markdown(result.blocks), end="")
    else:
        formatting.print_blocks(result.blocks)
    page_path = output or result.page_path
    try:
        check_replaceable(page_path, is_comparison_page, "a page of `pgt-bench compare`")
        write_output(page_path, result.render_page())
    except InputError as error:
        if output:
            raise
        print(f"{error} The comparison is valid; --output FILE puts its page elsewhere.", file=sys.stderr)
    else:
        stream = sys.stdout if format is OutputFormat.terminal else sys.stderr
        print(f"\n{result.page_description}: {page_path}", file=stream)
    if not result.is_complete:
        raise Exit(RunStoppedError.exit_status)


def _contains_runs(path: Path) -> bool:
    from pgt_bench.runs.run_directory import SUMMARY_FILE, find_run_directories

    return not (path / SUMMARY_FILE).is_file() and bool(find_run_directories(path))


def _compare_pair(before: Path, after: Path) -> _Output:
    from pgt_bench.comparison.comparison_formatting import build_comparison_blocks, format_comparison_json
    from pgt_bench.comparison.run_comparison import compare
    from pgt_bench.reports.comparison_page import render_comparison_page

    comparison = compare(before, after)
    return _Output(
        build_comparison_blocks(comparison),
        partial(format_comparison_json, comparison),
        partial(render_comparison_page, comparison),
        after / _COMPARISON_FILE,
        "Plot and flipped items",
        not (comparison.before.gaps or comparison.after.gaps),
    )


def _rank_runs(paths: list[Path]) -> _Output:
    from pgt_bench.comparison.ranking import rank_runs
    from pgt_bench.comparison.ranking_formatting import build_ranking_blocks, format_ranking_json
    from pgt_bench.reports.ranking_page import render_ranking_page

    ranking = rank_runs(paths)
    return _Output(
        build_ranking_blocks(ranking),
        partial(format_ranking_json, ranking),
        partial(render_ranking_page, ranking),
        paths[-1] / _RANKING_FILE,
        "Ranking and plots",
        ranking.is_complete,
    )
