import os
import threading
import time
from itertools import count

import pytest

from pgt_bench import evaluate
from pgt_bench.errors import InputError, RunStoppedError
from tests.support.chat_server import build_completion, decode_images, serve_chat
from tests.support.fake_adapter import get_color_name, run_pgt_bench, write_color_items

pytestmark = pytest.mark.process


def respond_with_color(body):
    return build_completion(get_color_name(decode_images(body)[0]))


def script_responses(*responses):
    calls = count()
    return lambda body: responses[call] if (call := next(calls)) < len(responses) else respond_with_color(body)


@pytest.fixture
def score(tmp_path):
    def score_server(url, item_count=12, **arguments):
        tasks = [write_color_items(tmp_path, item_count)]
        return evaluate("served-modle", tasks, base_url=url, model_args=arguments, output=tmp_path / "run").summary[
            "tasks"
        ]["colours"]

    return score_server


def test_requests_are_concurrent_lossless_and_greedy(score):
    barrier = threading.Barrier(4, timeout=30)

    def respond(body):
        barrier.wait()
        return respond_with_color(body)

    with serve_chat(respond) as (url, received):
        assert score(url, concurrency=4)["metrics"]["accuracy"]["value"] == 1
    body = received[0][1]
    assert (body["model"], body["temperature"], body["max_tokens"], decode_images(body)[0].format) == (
        "served-modle",
        0,
        96,
        "PNG",
    )


def test_other_arguments_go_into_request(score):
    with serve_chat(respond_with_color) as (url, received):
        score(url, 1, temperature=None, reasoning_effort="low")
    assert "temperature" not in received[0][1]
    assert received[0][1]["reasoning_effort"] == "low"


def test_rate_limit_is_retried_and_scored_once(score):
    with serve_chat(script_responses((429, {}), (503, {}))) as (url, received):
        task = score(url)
    assert (task["n"], task["errors"], task["metrics"]["accuracy"]["value"], len(received)) == (12, 0, 1, 14)


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (build_completion(None), "no content"),
        ((413, {}), "too large"),
        ((200, {}), "not a chat completion"),
        ((400, {"error": "no"}), "400"),
    ],
)
def test_bad_response_fails_one_item_and_is_not_kept(score, response, message):
    with serve_chat(script_responses(response)) as (url, received):
        task = score(url)
        assert task["errors"] == 1 and message in task["failures"][0] and "metrics" not in task
        assert score(url)["metrics"]["accuracy"]["value"] == 1
    assert len(received) == 13 + 8  # 8 stored requests verify the model


def test_server_that_hides_its_reasoning_is_given_more_tokens(score):
    with serve_chat(
        lambda body: build_completion(None, "length") if body["max_tokens"] < 1000 else respond_with_color(body)
    ) as (
        url,
        _,
    ):
        assert score(url)["metrics"]["accuracy"]["value"] == 1


def test_timeout_is_for_each_request_not_for_queue(score):
    with serve_chat(lambda body: time.sleep(0.2) or respond_with_color(body)) as (url, _):
        assert score(url, 24, concurrency=2, timeout=2, max_retries=0)["errors"] == 0


def test_server_that_hangs_stops_run(score):
    release = threading.Event()
    with serve_chat(lambda body: release.wait(30) and respond_with_color(body)) as (url, received):
        with pytest.raises(RunStoppedError, match="not answering"):
            score(url, 100, timeout=0.1, max_retries=0)
        release.set()
    assert len(received) < 100


@pytest.mark.parametrize(("status", "message"), [(401, "OPENAI_API_KEY"), (404, "Did you mean 'served-model'")])
def test_invalid_key_or_model_stops_run_immediately(score, status, message):
    with serve_chat(lambda _: (status, {})) as (url, received), pytest.raises(InputError, match=message):
        score(url, concurrency=2)
    assert len(received) <= 2


def test_api_key_is_sent_and_never_stored(tmp_path):
    key = "sk-not-a-real-key-0123456789"
    with serve_chat(lambda _: (500, {"error": f"bad header: Bearer {key}"})) as (url, received):
        arguments = [
            "--model",
            "m",
            "--base-url",
            f"{url}?sig={key}",
            "--tasks",
            write_color_items(tmp_path, 2),
            "--output",
            tmp_path / "run",
        ]
        result = run_pgt_bench(*arguments, "--model-arg", "max_retries=1", env=os.environ | {"OPENAI_API_KEY": key})
        refused = run_pgt_bench(*arguments, "--model-arg", f"api_key={key}")
    assert (result.returncode, refused.returncode, len(received)) == (3, 2, 4)
    assert received[0][0]["Authorization"] == f"Bearer {key}"
    stored = b"".join(path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file())
    assert "bad header: Bearer [hidden]" in result.stdout
    assert key not in result.stdout + result.stderr + refused.stderr + stored.decode(errors="ignore")


@pytest.mark.parametrize(
    "arguments", [{"hf_token": "x"}, {"extra_headers": {"Authorization": "x"}}, {"X-Api-Key": "x"}]
)
def test_secret_is_never_argument(score, arguments):
    with pytest.raises(InputError, match="recorded in the run directory"):
        score("http://127.0.0.1:1/v1", **arguments)


def test_limit_beyond_servers_context_is_left_to_server(score):
    def respond(body):
        if "max_tokens" not in body:
            return respond_with_color(body)
        return (
            build_completion("<think>", "length")
            if body["max_tokens"] < 1000
            else (400, {"error": "maximum context length is 2048"})
        )

    with serve_chat(respond) as (url, _):
        assert score(url)["metrics"]["accuracy"]["value"] == 1


def test_one_rejected_input_does_not_stop_run_and_content_may_come_in_parts(score):
    with serve_chat(
        script_responses(build_completion([{"type": "text", "text": "red"}]), (403, {"error": "moderated"}))
    ) as (
        url,
        received,
    ):
        task = score(url, concurrency=1)
    assert (task["errors"], "moderated" in task["failures"][0], len(received)) == (1, True, 12)
