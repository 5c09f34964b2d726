"""The page that `pgt-bench compare` writes."""

from collections import Counter
from pathlib import Path

from pgt_bench.comparison.run_comparison import Comparison
from pgt_bench.reports.pages import render_viewer_page
from pgt_bench.reports.viewer import ViewerEntry, build_viewer_data


def is_comparison_page(path: Path) -> bool:
    text = path.read_text(encoding="utf-8")
    links = '<a href="#items">Flipped items</a>', '<a href="#ranking">Ranking</a>'  # of a pair, and of a ranking
    return "· pgt-bench</title>" in text and any(link in text for link in links)


def render_comparison_page(comparison: Comparison) -> str:
    entries = [
        ViewerEntry([flip.before, flip.after], ["gained" if flip.gained else "lost"], is_priority=not flip.gained)
        for flip in comparison.flips
    ]
    counts = Counter(entry.tags[0] for entry in entries)
    runs = {"Before": comparison.before, "After": comparison.after}
    page = render_viewer_page(
        "comparison.html",
        build_viewer_data(entries, runs),
        comparison=comparison,
        runs=runs,
        outcomes={tag: counts[tag] for tag in ("lost", "gained")},
    )
    return "".join(page)
