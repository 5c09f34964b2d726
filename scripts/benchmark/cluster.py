"""A Ray cluster of two nodes on the loopback address, one of whose workers is killed in the middle of a run."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from shutil import rmtree

import psutil

from pgt_bench import load_run
from pgt_bench.runs.ray_workers import restrict_ray_to_loopback
from pgt_bench.runs.run_directory import LOG_FILE

from .context import BenchmarkCase, BenchmarkContext, Measurements, get_executable, read_json_file


@contextmanager
def _start_two_nodes() -> Iterator[str]:
    with restrict_ray_to_loopback():
        from ray.cluster_utils import Cluster

        cluster = Cluster(
            initialize_head=True, head_node_args={"num_cpus": 0, "num_gpus": 0, "include_dashboard": False}
        )
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, num_gpus=0)
            yield cluster.address
        finally:
            cluster.shutdown()


def measure_worker_kill(context: BenchmarkContext, limit: int) -> Measurements:
    command = [get_executable("pgt-bench"), "--model", context.checkpoint, "--tasks", "pgt_relation,hope"]
    command += ["--limit", limit, "--model-arg", "device=cpu", "--model-arg", "batch_size=2", "--output"]
    context.time_command(f"one-process-{limit}", [*command, "run"])
    single_process_run = load_run(context.get_work_directory(f"one-process-{limit}") / "run")
    run_directory = context.get_work_directory(f"cluster-{limit}")
    rmtree(run_directory, ignore_errors=True)
    log = run_directory / LOG_FILE
    with (
        _start_two_nodes() as address,
        subprocess.Popen(list(map(str, [*command, run_directory, "--ray", address]))) as run,
    ):
        while run.poll() is None and not (log.exists() and log.read_text().count("\n") >= 4):
            time.sleep(0.05)
        children = psutil.Process(os.getpid()).children(recursive=True)
        workers = [process for process in children if " ".join(process.cmdline()).startswith("ray::_Worker")]
        reply_count_before_kill = log.read_text().count("\n")
        workers[0].kill()
    cluster_run, keys = load_run(run_directory), [row["key"] for row in read_json_file(log)]
    measurement = {
        "exit_status": run.returncode,
        "workers": len(workers),
        "replies_before_the_kill": reply_count_before_kill,
        "replies": len(keys),
        "distinct_replies": len(set(keys)),
        "same_samples": cluster_run.samples == single_process_run.samples,
        "same_scores": cluster_run.summary["tasks"] == single_process_run.summary["tasks"],
    }
    yield "two nodes, one worker killed", measurement


CASES: dict[str, BenchmarkCase] = {"cluster": (measure_worker_kill, 8, 8)}
