"""The five question kinds of the PGT paper (arXiv:2605.23883): colored markers on a 2D image."""
