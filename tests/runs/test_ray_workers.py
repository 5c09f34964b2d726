"""--ray: a real Ray instance on the loopback address, and how its workers are planned."""

from dataclasses import replace

import pytest
from PIL import Image

from pgt_bench import evaluate
from pgt_bench.errors import InputError, RunStoppedError
from pgt_bench.pictures.loading import build_loaded_image
from pgt_bench.runs.ray_workers import batch_requests, connect_ray, open_ray_adapter, plan_workers
from pgt_bench.types import Decoding, Request
from tests.support.fake_adapter import FakeAdapter, read_rows

pytestmark = pytest.mark.ray

RUN_OPTIONS = {"tasks": "pgt_count", "limit": 80, "quiet": True}


@pytest.fixture(scope="module")
def ray():
    with connect_ray("local") as ray:
        yield ray


def test_worker_death_loses_and_duplicates_no_reply(ray, tmp_path):
    local_run = evaluate("baseline:random", output=tmp_path / "plain", **RUN_OPTIONS)
    with open_ray_adapter("baseline:random", "auto", {}, "local", 2) as adapter:
        first, second = adapter._workers
        generate = adapter.generate

        def kill_first_worker(requests):
            for index, request in enumerate(requests):
                if index == 30:
                    ray.kill(first)
                yield request

        adapter.generate = lambda requests: generate(kill_first_worker(requests))
        ray_run = evaluate(adapter, output=tmp_path / "spread", **RUN_OPTIONS)
        timestamp = {"finished_at": None}
        assert (ray_run.summary | timestamp, ray_run.samples) == (local_run.summary | timestamp, local_run.samples)
        assert len(read_rows(ray_run.folder / "replies.jsonl")) == 80
        assert adapter._workers == [second]
        ray.kill(second)
        with pytest.raises(RunStoppedError, match="Every Ray worker"):
            evaluate(adapter, output=ray_run.folder, **RUN_OPTIONS | {"limit": 200})
    assert not evaluate("baseline:random", output=ray_run.folder, **RUN_OPTIONS | {"limit": 200}).gaps


def test_worker_input_error_reaches_caller(ray, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'baseline:random'"):
        evaluate("baseline:randm", output=tmp_path, ray="local", **RUN_OPTIONS)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (FakeAdapter(None), {}, "name or path"),
        ("m", {"base_url": "http://127.0.0.1:1/v1"}, "concurrency"),
        ("smolvlm", {"workers": 0}, "at least 1"),
        ("smolvlm", {"model_args": {"batch_size": 0}}, "batch_size"),
    ],
)
def test_ray_rejects_unsupported_model_or_options(ray, model, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        evaluate(model, output=tmp_path, ray="local", **options, **RUN_OPTIONS)


HEAD_NODE, SMALL_NODE, LARGE_NODE = {"memory": 1}, {"CPU": 8, "GPU": 1}, {"CPU": 48, "GPU": 4}


@pytest.mark.parametrize(
    ("nodes", "arguments", "requested_count", "expected"),
    [
        ([HEAD_NODE, SMALL_NODE, LARGE_NODE], {}, None, (5, 1, 8)),
        ([HEAD_NODE, SMALL_NODE, LARGE_NODE], {"tensor_parallel_size": 2}, None, (2, 2, 24)),
        ([LARGE_NODE], {}, 3, (3, 1, 12)),
        ([LARGE_NODE], {"device": "cpu"}, None, (1, 0, 48)),
        ([HEAD_NODE, {"CPU": 4}, {"CPU": 6}], {}, None, (2, 0, 4)),
        ([{"CPU": 2}], {}, 3, (3, 0, 0.66)),
    ],
)
def test_plan_assigns_each_worker_gpus_or_node(nodes, arguments, requested_count, expected):
    count, resources = plan_workers(nodes, arguments, requested_count)
    assert (count, resources["num_gpus"], resources["num_cpus"]) == expected


def test_plan_rejects_more_workers_than_gpus():
    with pytest.raises(InputError, match="has GPUs for 4"):
        plan_workers([LARGE_NODE], {}, 5)


def test_requests_that_share_images_are_batched_together():
    def build_requests(shade, request_count):
        request = Request("", "?", (build_loaded_image(Image.new("RGB", (2, 2), shade)),), Decoding(1))
        return [replace(request, key=f"{shade}-{index}") for index in range(request_count)]

    requests = [
        *build_requests(0, 3),
        *build_requests(1, 6),
        *build_requests(2, 1),
        *build_requests(3, 3),
        *build_requests(4, 40),
    ]
    assert [len(batch) for batch in batch_requests(requests, 4)] == [9, 4, 32, 8]
