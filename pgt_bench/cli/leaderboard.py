"""Regenerates a directory's leaderboard."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

_STALE_EXIT_STATUS = 1
# By suffix: text that every generated file has, and that a user's own file of the same name does not.
_SIGNATURES = {
    ".md": r"\A# Leaderboard\n(?s:.*)\n## (Runs\n\nFolder |Commands\n\nRun the steps |Not ranked\n)",
    ".csv": r"\Atable,rank,worst_rank,",
    ".html": r"<title>Leaderboard · pgt-bench</title>",
}


def run_leaderboard_command(
    directory: Annotated[
        Path, Argument(metavar="DIR", help="A directory with run directories under it, at any depth.")
    ],
    check: Annotated[bool, Option("--check", help="Write nothing, and exit with 1 if the files are stale.")] = False,
) -> None:
    """Regenerate DIR/leaderboard.md, .csv and .html from the runs under DIR."""
    from pgt_bench.atomic_write import check_replaceable, write_output
    from pgt_bench.comparison.formatting import Block, print_blocks
    from pgt_bench.comparison.leaderboard import build_leaderboard
    from pgt_bench.comparison.leaderboard_formatting import (
        build_overview_table,
        format_leaderboard_csv,
        format_leaderboard_markdown,
        list_unranked_runs,
    )
    from pgt_bench.reports.leaderboard_page import render_leaderboard_page

    result = build_leaderboard(directory)
    files = {
        directory / "leaderboard.md": format_leaderboard_markdown(result),
        directory / "leaderboard.csv": format_leaderboard_csv(result),
        directory / "leaderboard.html": render_leaderboard_page(result),
    }
    if check:
        if stale := [str(path) for path, text in files.items() if not _has_content(path, text)]:
            print(f"Out of date: {', '.join(stale)}. Run: pgt-bench leaderboard {directory}")
            raise Exit(_STALE_EXIT_STATUS)
        print(f"The leaderboard agrees with the runs under {directory}.")
        return
    for path in files:
        check_replaceable(path, _is_leaderboard_file, "a file of `pgt-bench leaderboard`")
    for path, text in files.items():
        write_output(path, text)
    blocks: list[Block] = [build_overview_table(result)] if result.model_sections else []
    if result.unranked:
        blocks += ["Not ranked:", list_unranked_runs(result)]
    print_blocks([*blocks, f"Wrote {', '.join(map(str, files))}"])


def _is_leaderboard_file(path: Path) -> bool:
    return bool(re.search(_SIGNATURES[path.suffix], path.read_text(encoding="utf-8")))


def _has_content(path: Path, text: str) -> bool:
    """Line endings are ignored, since git may have converted them."""
    expected = text.encode(errors="backslashreplace")
    return path.is_file() and path.read_bytes().splitlines() == expected.splitlines()
