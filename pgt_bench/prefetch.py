"""Prefetches results in threads. Rendering, decoding and resizing release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

MAX_PREFETCH_PIXELS = 100_000_000  # per pipeline stage, at 4 bytes each: 380 generated images, or 4 phone photos
_MAX_THREADS = 8  # more would only contend for the GIL


def count_prefetch_threads() -> int:
    """Return one thread for each core other than the caller's."""
    return min(_MAX_THREADS, (os.process_cpu_count() or 1) - 1)


def map_in_background[Input, Output](
    function: Callable[[Input], Output],
    inputs: Iterable[Input],
    thread_count: int,
    get_prefetch_count: Callable[[], int],
) -> Generator[Output]:
    """Like `map`, with `get_prefetch_count()` results in progress. A thread reads `inputs`; errors keep their order."""
    if not thread_count:
        yield from map(function, inputs)
        return
    source = iter(inputs)
    reader, workers = ThreadPoolExecutor(1), ThreadPoolExecutor(thread_count)
    pending: deque[Future[list[Output]]] = deque()  # an empty list marks the end

    def submit_next() -> Future[list[Output]]:
        next_input = reader.submit(list[Input], islice(source, 1))
        return workers.submit(lambda: list(map(function, next_input.result())))

    try:
        while True:
            pending.extend(submit_next() for _ in range(1 + get_prefetch_count() - len(pending)))
            if not (result := pending.popleft().result()):
                return
            yield result.pop()
    finally:
        for executor in (reader, workers):
            executor.shutdown(cancel_futures=True)
