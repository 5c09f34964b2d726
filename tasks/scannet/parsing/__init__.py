"""Grading of replies to the ScanNet benchmarks by their official rules."""
