"""The HTML pages: a run's report, a comparison and the leaderboard. Each is one file that needs no network."""
