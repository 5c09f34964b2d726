"""`pgt-bench` or `pgt-train`, with a timer around the work that follows loading the model."""

import sys
import time

from shared import record_measurements


def time_scoring(kernels):
    from pgt_bench.workflows import evaluation

    if kernels == "stock":
        from pgt_bench.model_adapters.hf import loading

        loading.use_onednn = lambda model: None
    open_adapter, start_times = evaluation.open_adapter, []

    def open_timed_adapter(*arguments):
        adapter = open_adapter(*arguments)
        generate = adapter.generate

        def call_timed(requests):
            getattr(adapter, "_llm" if adapter.identity["backend"] == "vllm" else "_decoder")  # loads the weights
            start_times.append(time.perf_counter())
            yield from generate(requests)
            seconds = time.perf_counter() - start_times[0]  # in a sweep, this includes loading the later models
            record_measurements(working=round(seconds, 2), backend=adapter.identity["backend"])

        adapter.generate = call_timed
        return adapter

    evaluation.open_adapter = open_timed_adapter


def time_training():
    from pgt_bench.training import loop

    fit = loop.fit_model

    def call_timed(model, *arguments, **options):
        weights = list(model.module.parameters())
        start_time = time.perf_counter()
        losses = fit(model, *arguments, **options)
        record_measurements(
            working=round(time.perf_counter() - start_time, 2),
            dtype=str(weights[0].dtype).removeprefix("torch."),
            trained_weights=sum(weight.numel() for weight in weights if weight.requires_grad),
        )
        return losses

    loop.fit_model = call_timed


if __name__ == "__main__":  # vLLM's engine process imports this file again
    if sys.argv.pop(1) == "score":
        from pgt_bench.cli.main import main

        time_scoring(sys.argv.pop(1))
    else:
        from pgt_bench.cli.train import main

        time_training()
    main()
