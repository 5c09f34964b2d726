"""Comparison of run directories: paired tests, the regression gate and the leaderboard."""
