"""A server's weights can change under one name, so its stored replies are verified, reused or overwritten."""

import shutil
from itertools import count
from pathlib import Path

import pytest

from pgt_bench import evaluate, load_run
from pgt_bench.errors import InputError, RunStoppedError
from pgt_bench.types import Reply
from tests.model_adapters.test_openai_adapter import respond_with_color
from tests.support.chat_server import build_completion, serve_chat
from tests.support.fake_adapter import FakeAdapter, get_color_name, read_rows, run_pgt_bench, write_color_items

pytestmark = pytest.mark.process


def answer_correctly(request):
    image = request.frames[0].image
    return get_color_name(image) if image.width < 99 else request.answer_choices[0]


def answer_red(_request):
    return "red"


def build_server(script=answer_correctly, name="served"):
    model = FakeAdapter(script, name)
    model.has_mutable_weights = True
    return model


def get_accuracy(run, task="colours"):
    return run.summary["tasks"][task]["metrics"]["accuracy"]["value"]


def read_results(run_directory):
    return [(run_directory / name).read_bytes() for name in ("replies.jsonl", "samples.jsonl", "summary.json")]


@pytest.fixture
def score(tmp_path):
    items = write_color_items(tmp_path, 24)
    return lambda model, tasks=(items,), **options: evaluate(
        model, tasks, output=tmp_path / "run", quiet=True, **options
    )


def test_repeated_command_needs_a_flag_and_keeps_the_results(score):
    first = score(build_server())
    stored, model = read_results(first.folder), build_server(answer_red)
    with pytest.raises(InputError, match=r"--overwrite.*--reuse-replies"):
        score(model)
    assert (model.requests, read_results(first.folder)) == ([], stored)
    with pytest.raises(InputError, match="earlier results, of served"):
        load_run(first.folder).check_last_command()
    reused = score(model, reuse_replies=True)
    reused.check_last_command()
    assert (model.requests, reused.summary) == ([], first.summary)
    assert (get_accuracy(score(model, overwrite=True)), len(model.requests)) == (0.25, 24)
    assert [row["text"] for row in read_rows(first.folder / "replies.jsonl")] == ["red"] * 24


@pytest.mark.parametrize("extension", [{"limit": 24}, {"tasks": "pgt_relation", "limit": 2}])
def test_extension_is_refused_when_the_model_changed(score, extension):
    run_directory = score(build_server(), limit=12).folder
    stored, model = read_results(run_directory), build_server(answer_red)
    with pytest.raises(InputError, match="has changed: 6 of 8"):
        score(model, **extension)
    assert (len(model.requests), read_results(run_directory)) == (8, stored)
    assert not score(build_server(), **extension).gaps


def test_rewording_and_one_flipped_answer_are_tolerated(score):
    score(build_server(), limit=12)
    calls = count()
    model = build_server(lambda request: f"It is {answer_correctly(request) if next(calls) else 'blue'}, I think.")
    assert (get_accuracy(score(model)), len(model.requests)) == (1, 8 + 12)


def test_unparsed_replies_do_not_hide_a_change(score):
    def build_script(first_word, filler):
        return lambda request: first_word if get_color_name(request.frames[0].image) == "red" else filler

    score(build_server(build_script("red", "Hmm.")), limit=12)
    with pytest.raises(InputError, match="2 of 2"):
        score(build_server(build_script("blue", "Well.")))


def test_stopped_task_is_verified_when_another_task_is_named(score):
    def interrupt_after_four(request):
        if len(model.requests) == 4:
            raise KeyboardInterrupt
        return answer_correctly(request)

    model = build_server(interrupt_after_four)
    with pytest.raises(KeyboardInterrupt):
        score(model)
    with pytest.raises(InputError, match="3 of 4"):
        score(build_server(answer_red), "pgt_relation", limit=2)


def test_unverifiable_extension_is_refused(score, tmp_path):
    score(build_server())
    (tmp_path / "colours.jsonl").unlink()
    for options, message in (({}, "cannot be rebuilt"), ({"overwrite": True}, "cannot be opened")):
        with pytest.raises(InputError, match=message):
            score(build_server(), "pgt_relation", limit=2, **options)
    assert len(score(build_server(), "pgt_relation", limit=2, reuse_replies=True).summary["tasks"]) == 2


def test_failed_verification_sends_no_new_request(score):
    score(build_server(), limit=12)
    model = build_server(lambda request: Reply(request.key, error="HTTP 500"))
    with pytest.raises(RunStoppedError, match=r"Cannot verify.*HTTP 500"):
        score(model)
    assert len(model.requests) == 8


def refuse_key(_request):
    raise InputError("refused the key")


@pytest.mark.parametrize("name", ["served", "other"])
@pytest.mark.parametrize("script", [refuse_key, lambda request: Reply(request.key, error="HTTP 500")])
def test_overwrite_that_fails_at_once_loses_nothing(score, script, name):
    run_directory = score(build_server()).folder
    stored = read_results(run_directory)
    with pytest.raises((InputError, RunStoppedError)):
        score(build_server(script, name), overwrite=True)
    assert read_results(run_directory) == stored and not list(run_directory.glob(".overwrite*"))
    with pytest.raises(InputError, match="earlier results"):
        load_run(run_directory).check_last_command()


def test_interrupted_overwrite_keeps_the_old_log_and_resumes(score):
    def interrupt_after_five(_request):
        if len(model.requests) == 5:
            raise KeyboardInterrupt
        return "red"

    run_directory, model = score(build_server()).folder, build_server(interrupt_after_five)
    old_log = (run_directory / "replies.jsonl").read_bytes()
    with pytest.raises(KeyboardInterrupt):
        score(model, overwrite=True)
    assert (run_directory / "replies.jsonl").read_bytes() == old_log and load_run(run_directory).gaps
    model = build_server(answer_red)
    assert (get_accuracy(score(model)), len(model.requests)) == (0.25, 5 + 19)


@pytest.mark.parametrize("name", ["scripted", "other"])
def test_overwrite_resends_every_task_of_any_model(score, tmp_path, name):
    score(FakeAdapter(answer_correctly), [tmp_path / "colours.jsonl", "pgt_relation"], limit=4)
    model = FakeAdapter(answer_red, name)
    run = score(model, "pgt_relation", limit=4, overwrite=True)
    assert (len(model.requests), get_accuracy(run), run.summary["model"]["name"]) == (8, 0.25, name)


def test_command_line_refuses_stale_replies(tmp_path):
    with serve_chat(respond_with_color) as (url, received):
        arguments = ("--model", "m", "--base-url", url, "--tasks", write_color_items(tmp_path, 4))
        flags = ([], [], ["--reuse-replies"], ["--overwrite", "--reuse-replies"], ["--overwrite"])
        statuses = [run_pgt_bench(*arguments, *flag, cwd=tmp_path).returncode for flag in flags]
    assert (statuses, len(received)) == ([0, 2, 0, 2, 0], 8)


def test_extended_release_run_has_one_grader(tmp_path):
    stored = shutil.copytree(Path(__file__).parents[1] / "released" / "0.1.0", tmp_path / "stored")
    samples_path = stored / "finished" / "samples.jsonl"
    samples_path.write_text(samples_path.read_text().replace('"correct": true', '"correct": false'))
    run = evaluate(FakeAdapter(lambda _: "1"), "pgt_count", limit=2, output=stored / "finished", quiet=True)
    assert ({task["version"] for task in run.summary["tasks"].values()}, get_accuracy(run)) == ({2}, 1)


@pytest.mark.parametrize("key", ["messages", "system_prompt", "System-Prompt", "model", "stream", "dtype"])
def test_argument_that_a_server_cannot_honor_is_refused(tmp_path, key):
    with serve_chat(lambda _: build_completion("red")) as (url, received), pytest.raises(InputError, match=key):
        evaluate("m", "pgt_count", base_url=url, model_args={key: "x"}, output=tmp_path / "run")
    assert not received
