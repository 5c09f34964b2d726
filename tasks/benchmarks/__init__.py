"""Public benchmarks of real photographs."""
