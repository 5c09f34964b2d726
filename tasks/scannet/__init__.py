"""The public benchmarks on ScanNet, read from a user's official files."""
