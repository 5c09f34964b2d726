"""Statistically significant weaknesses in a run's replies."""
