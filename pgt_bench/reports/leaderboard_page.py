"""The page that `pgt-bench leaderboard` writes. It holds no date or local path, so it never varies."""

from pgt_bench.comparison import leaderboard_formatting
from pgt_bench.comparison.leaderboard import Leaderboard
from pgt_bench.reports.pages import render_page


def render_leaderboard_page(leaderboard: Leaderboard) -> str:
    return render_page("leaderboard.html", "sorting.js", leaderboard=leaderboard, text=leaderboard_formatting)
