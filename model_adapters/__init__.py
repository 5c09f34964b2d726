"""One directory for each runtime, whose `RUNTIME` declares it. Installed as `pgt_bench.model_adapters`."""
