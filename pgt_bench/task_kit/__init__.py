"""Building blocks for task families: twins, balanced sampling, table loaders and item validation."""
