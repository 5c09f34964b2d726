"""Runs a model on tasks, and records the results in a run directory."""
