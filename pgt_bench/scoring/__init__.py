"""Computes scores, intervals and paired tests from graded replies."""
