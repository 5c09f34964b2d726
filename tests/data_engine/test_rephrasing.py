"""The rephrasing protocol, the validation of rewrites, and resuming."""

import json
import re

import pytest

from pgt_bench.data_engine.annotations import Annotation
from pgt_bench.data_engine.rephrase_prompts import _EXAMPLES, find_passage
from pgt_bench.data_engine.rephrasing import RephrasingJob
from pgt_bench.data_engine.rewrite_validation import find_rejection_reason
from pgt_bench.errors import InputError
from pgt_bench.types import Reply
from tests.support.chat_server import build_completion, serve_chat
from tests.support.fake_adapter import FakeAdapter, run_pgt_bench
from tests.support.scene_files import write_json

ON_DESCRIPTION = "the lamp that is on the desk"
NEARER_QUESTION = "Which is nearer to the bed, the lamp or the desk?"
CLASS_NAMES = ("lamp", "armchair", "guitar", "toilet", "sink", "piano", "sofa", "oven", "backpack", "ladder")


def build_grounding_row(class_name, scene="a"):
    prompt = f'Find "the {class_name} that is under the desk".\nAnswer "No." if there is none.'
    return {"scene_id": scene, "obj_id": 4, "prompt": prompt, "caption": 'It is "near". <OBJ004>.', "task": "pf3dvg"}


def build_rewrite_reply(prompt):
    return "rephrase=" + re.sub("^the (.*) that is under", r"a \1 standing below", prompt.rpartition("sentence=")[2])


def build_faithful_adapter():
    return FakeAdapter(lambda request: build_rewrite_reply(request.prompt))


def read_rows(directory):
    return json.loads((directory / "rephrased.json").read_text())


@pytest.fixture
def source(tmp_path):
    """Each description is asked in two twin rooms."""
    hope = {"scene_id": "a", "prompt": "Look for: bed?\nAnswer.", "caption": "No.", "task": "hope"}
    return write_json(
        tmp_path / "rows.json",
        [hope, *(build_grounding_row(class_name, twin) for class_name in CLASS_NAMES for twin in "ab")],
    )


@pytest.mark.parametrize(
    ("sentence", "rewrite"),
    [
        (ON_DESCRIPTION, "a lamp sitting on top of the desk"),
        ("the sofa that is near the refrigerator", "the couch next to the fridge"),
        ("The vase is near the piano.", "Next to the piano is the vase."),
        (NEARER_QUESTION, "Of the desk and the lamp, which one is closer to the bed?"),
        ("there are 2 gray chairs", "you can see two grey chairs"),
        ("the chair (<OBJ003>) is not near a bed", "the chair (<OBJ003>) isn't close to a bed"),
        *sorted({example for examples in _EXAMPLES.values() for example in examples}),
    ],
)
def test_faithful_rewrite_is_accepted(sentence, rewrite):
    assert find_rejection_reason(sentence, rewrite) is None


@pytest.mark.parametrize(
    ("sentence", "rewrite", "reason"),
    [
        (ON_DESCRIPTION, "...", "empty"),
        (ON_DESCRIPTION, "The lamp that is on the desk!", "unchanged"),
        ("<OBJ003> is near the bed", "<OBJ030> stands near the bed", "ID"),
        ("<OBJ003> is near the bed", "OBJ003 stands near the bed", "ID"),
        ("the bed (<OBJ001>) and the desk (<OBJ002>)", "a bed (<OBJ002>) and a desk (<OBJ001>)", "ID"),
        (ON_DESCRIPTION, "the lamp placed on the table", "class"),
        (ON_DESCRIPTION, "the desk lamp", "class|relation"),
        ("the stapler on the desk", "the punch placed on the desk", "class"),
        (NEARER_QUESTION, "Which is closer to the bed?", "class"),
        ("two chairs near the desk", "three chairs next to the desk", "number"),
        ("two chairs and three tables", "there are two tables and three chairs", "number"),
        ("the second chair", "a chair", "number"),
        (ON_DESCRIPTION, "the lamp that is not on the desk", "negation"),
        ("a desk with no lamp", "a desk that has a lamp", "negation"),
        ("the bed that is on the lamp", "the bed that is near the lamp", "relation"),  # a deliberate error, repaired
        ("the desk that is on the lamp", "the lamp placed on the desk", "relation"),
        ("the chair to the left of the bed", "the chair on the right side of the bed", "relation"),
        ("the fan left of the sofa as you face it", "the fan left of the sofa, facing it", "relation"),
        ("the chair near the bed", "the chair nearest to the bed", "relation"),
        ("The lamp is near the bed and the desk.", "The desk stands near the bed and the lamp.", "relation"),
        (NEARER_QUESTION, "Which is closer to the lamp, the bed or the desk?", "relation"),
        ("Which is taller, the lamp or the desk?", "Which is shorter, the lamp or the desk?", "relation"),
        ("a red chair near a blue table", "a blue chair next to a red table", "colour"),
        ("the table is round", "this table is square", "shape"),
        ("What is on the desk?", "Is it on the desk?", "kind of sentence"),
        ("Which is taller, the lamp or the desk?", "The lamp is taller than the desk.", "relation|kind of sentence"),
        (ON_DESCRIPTION, "the lamp exploding on the desk", "other words"),
        (ON_DESCRIPTION, 'a lamp on the desk", <image>', "other words"),
    ],
)
def test_rewrite_with_changed_meaning_is_rejected(sentence, rewrite, reason):
    assert re.search(reason, find_rejection_reason(sentence, rewrite) or "")


@pytest.mark.parametrize(
    ("task", "prompt", "passage"),
    [
        ("scanrefer", 'Given "a brown chair. it is old," name its ID.', "a brown chair. it is old"),
        ("scanrefer", 'Find "the "exit" sign".', None),
        ("scanqa", "What is on the bed? Use one word, will you?", "What is on the bed?"),
        ("sqa3d", "I sit down. The bed is on my _\r\nAnswer briefly.", "I sit down. The bed is on my _"),
        ("object_description", "Where is <OBJ001>?", "The answer."),
        ("hroc", 'Is "this" right?', None),
    ],
)
def test_only_the_description_or_question_is_rewritten(task, prompt, passage):
    actual = find_passage(Annotation(scene_id="a", prompt=prompt, caption="The answer.", task=task))
    assert (actual and actual.sentence.text) == passage


def test_rephrasing_follows_protocol_and_reports_acceptance_rate(source, tmp_path):
    invalid_replies = {"toilet": "rephrase=the toilet near the desk", "sink": "the sink below the desk"}

    def reply(request):
        class_name = request.prompt.split()[-6]
        return (
            Reply(request.key, "rephrase=the oven", True)
            if class_name == "oven"
            else invalid_replies.get(class_name) or build_rewrite_reply(request.prompt)
        )

    model, before = FakeAdapter(reply), source.read_bytes()
    result = RephrasingJob(source, model).run(tmp_path / "out")
    assert len(model.requests) == 10 and all(request.system and not request.frames for request in model.requests)
    assert {request.decoding.temperature for request in model.requests} == {1.1, 1.2, 1.3}
    assert result.rejected == {"changed a relation": 1, "no rephrase= marker": 1, "cut off": 1}
    assert json.loads((tmp_path / "out" / "rephrasing.json").read_text())["acceptance_rate"] == 0.7
    rows = read_rows(tmp_path / "out")
    prompt = 'Find "a lamp standing below the desk".\nAnswer "No." if there is none.'
    assert rows[:2] == [build_grounding_row("lamp", twin) | {"prompt": prompt, "rephrased": True} for twin in "ab"]
    assert (len(rows), source.read_bytes()) == (14, before)
    for originals, count in (("keep", 35), ("replace", 21)):
        RephrasingJob(source, model).run(tmp_path / "out", originals)
        assert len(read_rows(tmp_path / "out")) == count
    assert len(model.requests) == 10
    RephrasingJob(source, model, max_tokens=200).run(tmp_path / "out")
    assert len(model.requests) == 11  # only what was cut off


def test_interrupted_run_resumes_and_failed_requests_are_not_rejections(source, tmp_path):
    def reply_until_interrupt(request):
        if len(first.requests) == 4:
            raise KeyboardInterrupt
        return build_rewrite_reply(request.prompt)

    first = FakeAdapter(reply_until_interrupt)
    with pytest.raises(KeyboardInterrupt):
        RephrasingJob(source, first).run(tmp_path / "broken")
    result = RephrasingJob(source, FakeAdapter(lambda request: Reply(request.key, error="down"))).run(
        tmp_path / "broken"
    )
    assert (result.failed, result.acceptance_rate, result.first_error) == (6, 1, "down")
    RephrasingJob(source, last := build_faithful_adapter()).run(tmp_path / "broken")
    RephrasingJob(source, build_faithful_adapter()).run(tmp_path / "whole")
    assert len(last.requests) == 6 and read_rows(tmp_path / "broken") == read_rows(tmp_path / "whole")


def test_rephrasing_never_overwrites_other_output(source, tmp_path):
    RephrasingJob(source, build_faithful_adapter(), limit=2).run(tmp_path / "out")
    for job, directory in (
        (RephrasingJob(source, FakeAdapter(str, "another")), tmp_path / "out"),
        (RephrasingJob(source, build_faithful_adapter(), seed=1), tmp_path / "out"),
        (RephrasingJob(source, build_faithful_adapter()), tmp_path),
        (RephrasingJob(source, build_faithful_adapter()), write_json(tmp_path / "mine" / "rephrased.json", []).parent),
    ):
        with pytest.raises(InputError, match="Choose another --output"):
            job.run(directory)
    assert len(read_rows(tmp_path / "out")) == 4


def test_sentences_of_one_template_reuse_rewrite_with_their_classes(source, tmp_path):
    result = RephrasingJob(source, model := build_faithful_adapter(), per_template=1).run(tmp_path / "out")
    assert (len(model.requests), result.answered.total(), result.rows.total()) == (1, 1, 20)
    descriptions = [row["prompt"].split('"')[1] for row in read_rows(tmp_path / "out")[::2]]
    assert descriptions[:3] == [f"{name} standing below the desk" for name in ("a lamp", "an armchair", "a guitar")]


def test_rephrase_command_uses_server(source, tmp_path):
    def respond(body):
        content = body["messages"][-1]["content"]
        return build_completion(build_rewrite_reply(content if isinstance(content, str) else content[-1]["text"]))

    with serve_chat(respond) as (url, received):
        options = ("--model", "served-model", "--base-url", url, "--output", tmp_path / "out")
        result = run_pgt_bench("rephrase", source, *options, "--limit", 4, "--temperatures", "0.5")
    assert "Accepted 4 of 4 rewrites (100.0%)." in result.stdout, result.stderr
    assert {(body["messages"][0]["role"], body["temperature"]) for _, body in received} == {("system", 0.5)}
