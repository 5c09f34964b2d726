"""Task families. Each task is a YAML file and the function that it names. Installed as `pgt_bench.tasks`."""
