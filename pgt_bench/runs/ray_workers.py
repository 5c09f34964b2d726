"""One copy of a model on each worker of a Ray cluster, behind the interface of one model adapter.

Workers return only replies, so there is one log. If a worker dies, its requests are sent to another.
"""

import logging
import os
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import groupby
from math import ceil, prod
from pathlib import Path
from typing import Any
from unittest.mock import patch

from pgt_bench.adapter_registry import Capabilities, get_capabilities, open_adapter
from pgt_bench.errors import InputError, PgtBenchError, RunStoppedError
from pgt_bench.extras import require_extra
from pgt_bench.prefetch import MAX_PREFETCH_PIXELS
from pgt_bench.runs.resume import list_differences
from pgt_bench.types import Reply, Request

logger = logging.getLogger("pgt_bench")
_MAX_BATCHES_PER_WORKER = 2  # one running and one queued
_STARTUP_TIMEOUT_SECONDS = 120
_PARALLELISM_ARGUMENTS = ("tensor_parallel_size", "pipeline_parallel_size")


class _Worker:
    """A Ray actor. It returns each PgtBenchError, since Ray would wrap a raised one in a traceback."""

    def open_model(
        self, working_directory: Path, model: str, backend: str, arguments: Mapping[str, Any]
    ) -> tuple[Any, ...] | PgtBenchError:
        with suppress(OSError):  # on a shared file system, relative paths then resolve as they do for the user
            os.chdir(working_directory)
        try:
            self._adapter = open_adapter(model, backend, None, arguments)
        except PgtBenchError as error:
            return error
        return dict(self._adapter.identity), get_capabilities(self._adapter)

    def confirm_startup(self) -> None:
        """Return once the cluster has scheduled the actor."""

    def generate_replies(self, requests: Sequence[Request]) -> tuple[list[Reply], PgtBenchError | None]:
        replies: list[Reply] = []
        try:
            replies.extend(self._adapter.generate(requests))
        except PgtBenchError as error:
            return replies, error
        return replies, None


class RayAdapter:
    def __init__(
        self, workers: Sequence[Any], identity: Mapping[str, Any], capabilities: Capabilities, batch_size: int
    ) -> None:
        self.identity, self.reads_scenes = identity, capabilities.reads_scenes
        vars(self).update(vars(capabilities))  # those of the workers' adapters
        self._workers, self._batch_size = list(workers), batch_size

    def generate(self, requests: Iterable[Request]) -> Generator[Reply]:
        import ray

        # A scene is large, and only a model that reads it needs it.
        sent = requests if self.reads_scenes else (replace(request, scene=None) for request in requests)
        new_batches = batch_requests(sent, self._batch_size)
        retry_batches: deque[list[Request]] = deque()
        running: dict[Any, tuple[Any, list[Request]]] = {}  # object reference -> (worker, batch)
        while True:
            batch_counts = Counter(id(worker) for worker, _ in running.values())
            worker = min(self._workers, key=lambda candidate: batch_counts[id(candidate)])
            has_capacity = batch_counts[id(worker)] < _MAX_BATCHES_PER_WORKER
            batch = (retry_batches.popleft() if retry_batches else next(new_batches, None)) if has_capacity else None
            if batch:
                running[worker.generate_replies.remote(batch)] = worker, batch
            elif not running:
                return
            for finished in ray.wait(list(running), timeout=0 if batch else None)[0]:
                worker, batch = running.pop(finished)
                try:
                    replies, error = ray.get(finished)
                except ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError, ray.exceptions.ObjectLostError:
                    retry_batches.append(batch)
                    self._remove_worker(worker)
                    continue
                yield from replies
                if error:
                    raise error

    def _remove_worker(self, worker: Any) -> None:
        if all(candidate is not worker for candidate in self._workers):
            return
        self._workers = [candidate for candidate in self._workers if candidate is not worker]
        if not self._workers:
            raise RunStoppedError("Every Ray worker has died. Ray's own messages are above, and in its logs.")
        logger.warning("A Ray worker died. Its requests go to the %d that remain.", len(self._workers))


def batch_requests(requests: Iterable[Request], batch_size: int) -> Iterator[list[Request]]:
    """Yield about `batch_size` requests at a time. Those that share images stay together, up to 8 times that size."""
    batch: list[Request] = []
    pixel_count = 0
    for _, group in groupby(requests, _get_input_key):
        for index, request in enumerate(group):
            is_full = len(batch) >= batch_size or pixel_count >= MAX_PREFETCH_PIXELS
            if (is_full and index == 0) or len(batch) >= 8 * batch_size:
                yield batch
                batch, pixel_count = [], 0
            batch.append(request)
            pixel_count += 0 if index else sum(frame.image.width * frame.image.height for frame in request.frames)
    if batch:
        yield batch


def _get_input_key(request: Request) -> object:
    return [frame.digest for frame in request.frames] or (request.scene.spec if request.scene else request.key)


@contextmanager
def open_ray_adapter(
    model: object, backend: str, arguments: Mapping[str, Any], address: str, worker_count: int | None
) -> Iterator[RayAdapter]:
    """Start the workers. Each resolves `model` on its own node, and loads it with its first request."""
    if not isinstance(model, str | Path):
        raise InputError("--ray needs a model's name or path, which each worker loads for itself.")
    require_extra("ray", "--ray")
    with connect_ray(address) as ray, ExitStack() as stack:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        worker_count, resources = plan_workers(nodes, arguments, worker_count)
        workers = [ray.remote(_Worker).options(**resources).remote() for _ in range(worker_count)]
        for worker in workers:
            stack.callback(ray.kill, worker)
        try:
            ray.get([worker.confirm_startup.remote() for worker in workers], timeout=_STARTUP_TIMEOUT_SECONDS)
            results = ray.get(
                [worker.open_model.remote(Path.cwd(), str(model), backend, dict(arguments)) for worker in workers]
            )
        except ray.exceptions.GetTimeoutError:
            raise RunStoppedError(f"The cluster cannot schedule {worker_count} workers now. Lower --workers.") from None
        except ray.exceptions.RayActorError as error:
            raise RunStoppedError(f"A Ray worker did not start. Is pgt-bench on every node? {error}") from None
        for result in results:
            if isinstance(result, PgtBenchError):
                raise result
            if changes := list_differences(results[0][0], result[0]):
                raise InputError(f"The workers do not have the same model ({'; '.join(changes)}).")
        identity, capabilities = results[0]
        logger.info("%d Ray workers, each with %s.", worker_count, _format_resources(resources))
        default_batch_size = capabilities.gpu_batch_size if resources["num_gpus"] else 8
        yield RayAdapter(workers, identity, capabilities, arguments.get("batch_size") or default_batch_size)


def plan_workers(
    nodes: Sequence[Mapping[str, float]], arguments: Mapping[str, Any], requested_count: int | None
) -> tuple[int, dict[str, Any]]:
    """Return the worker count and each worker's resources: its GPUs, or else a node, with a fraction of the cores."""
    parallel_sizes = [arguments.get(name, 1) for name in _PARALLELISM_ARGUMENTS]
    if not all(isinstance(parallel_size, int) and parallel_size > 0 for parallel_size in parallel_sizes):
        raise InputError(f"--model-arg: {' and '.join(_PARALLELISM_ARGUMENTS)} must be positive integers.")
    uses_gpus = any(node.get("GPU") for node in nodes) and arguments.get("device") != "cpu"
    gpu_count = prod(parallel_sizes) if uses_gpus else 0
    usable_nodes = [node for node in nodes if node.get("CPU", 0) >= 1 and node.get("GPU", 0) >= gpu_count]
    if not usable_nodes:
        raise InputError(f"No node of the cluster has {f'{gpu_count} GPUs' if gpu_count else 'a core'} for a worker.")
    workers_per_node = ceil((requested_count or 1) / len(usable_nodes))
    slot_counts = [int(node["GPU"] // gpu_count) if gpu_count else workers_per_node for node in usable_nodes]
    if requested_count and requested_count > sum(slot_counts):
        raise InputError(f"--workers {requested_count}: the cluster has GPUs for {sum(slot_counts)}.")
    core_count = min(node["CPU"] / slot_count for node, slot_count in zip(usable_nodes, slot_counts, strict=True))
    cpu_count = int(core_count) or int(100 * core_count) / 100  # Ray also sets a worker's thread count from this
    return requested_count or sum(slot_counts), {"num_gpus": gpu_count, "num_cpus": cpu_count}


def _format_resources(resources: Mapping[str, float]) -> str:
    amounts = {"GPU": resources["num_gpus"], "core": resources["num_cpus"]}
    return " and ".join(f"{amount:g} {name}{'s' * (amount != 1)}" for name, amount in amounts.items() if amount)


@contextmanager
def connect_ray(address: str) -> Iterator[Any]:
    """Yield the connected `ray` module. An existing connection is reused, and left open."""
    with restrict_ray_to_loopback() if address == "local" else nullcontext():
        import ray

        if ray.is_initialized():
            yield ray
            return
        try:
            _connect_cluster(ray, address)
            yield ray
        finally:
            ray.shutdown()


@contextmanager
def restrict_ray_to_loopback() -> Iterator[None]:
    """A Ray instance that is started here listens on the loopback address only, and contacts nothing else."""
    with (
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),  # in case Ray was imported before
        # Even with the dashboard and usage statistics off, Ray's API server asks three clouds' metadata addresses
        # where it is running. Nothing here needs that server, and Ray has no option to leave it out.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


def _connect_cluster(ray: Any, address: str) -> None:
    try:
        ray.init(address, include_dashboard=False, logging_level=logging.WARNING)
    except Exception as error:  # Ray reports a startup timeout as a bare Exception
        raise InputError(
            f"--ray: cannot join a cluster at '{address}': {str(error)[:300]} Give local, auto or HOST:PORT."
        ) from error
