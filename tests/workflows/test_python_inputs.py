"""`evaluate` with a function as the model, rows in memory as the task, and `<image>` positions."""

from functools import partial

import pytest
from pgt_bench.model_adapters.openai.request_body import build_chat_body
from PIL import Image

from pgt_bench import evaluate
from pgt_bench.errors import InputError
from pgt_bench.prompts import interleave_images
from pgt_bench.training.export_rows import ExportedItem
from pgt_bench.training.instructions import build_llava_turns
from pgt_bench.types import Answer, Item, Picture
from pgt_bench.types.training import Turn
from pgt_bench.workflows.export import write_parquet
from tests.support.fake_adapter import FakeAdapter

RED, BLUE = (Image.new("RGB", (8, 8), color) for color in ("red", "blue"))
ROWS = [
    {"image": RED, "question": "Is it red?", "answer": "yes", "category": "warm", "reply": "a note"},
    {"image": BLUE, "question": "Is it red?", "answer": "no", "category": "cold", "reply": "a note"},
]
CAMERAS = "Left: <image> Right: <image> Same?"


def answer_color(image, prompt):
    return "yes" if image.getpixel((0, 0))[0] and prompt.startswith("Is it red?") else "no"


def get_accuracy(run, task="items"):
    return run.summary["tasks"][task]["metrics"]["accuracy"]["value"]


@pytest.mark.parametrize(
    "function",
    [
        answer_color,
        lambda question, images: answer_color(images[0], question),
        lambda first, second, unused=1: answer_color(first[0], second),
        lambda request: answer_color(request.frames[0].image, request.prompt),
    ],
)
def test_function_gets_arguments_by_name_or_position(tmp_path, function):
    assert get_accuracy(evaluate(function, ROWS, output=tmp_path)) == 1


def test_changed_function_never_gets_stored_replies(tmp_path):
    state = {"reply": "yes"}

    def answer(prompt):
        return state["reply"]

    evaluate(answer, ROWS, output=tmp_path, limit=1)
    state["reply"] = "no"
    with pytest.raises(InputError, match="has changed"):
        evaluate(answer, ROWS, output=tmp_path)
    with pytest.raises(InputError, match="overwrite"):
        evaluate(answer, ROWS, output=tmp_path, limit=1)
    assert [sample.reply for sample in evaluate(answer, ROWS, output=tmp_path, overwrite=True).samples["items"]] == [
        "no"
    ] * 2


def build_closure(model_name):
    call_count = 0

    def answer(prompt):
        nonlocal call_count
        call_count += 1
        return "yes" if model_name else "no"

    return answer


@pytest.mark.parametrize("bind", [build_closure, lambda name: partial(lambda prompt, model: "yes", model=name)])
def test_bound_model_name_is_part_of_the_identity(tmp_path, bind):
    evaluate(function := bind("small"), ROWS, output=tmp_path, limit=1)
    with pytest.raises(InputError, match="another model"):
        evaluate(bind("large"), ROWS, output=tmp_path)
    assert not evaluate(function, ROWS, output=tmp_path).gaps


def test_exception_is_a_failed_request(tmp_path):
    run = evaluate(lambda image: str(1 / image.getpixel((0, 0))[0]), ROWS, output=tmp_path)
    assert (run.summary["tasks"]["items"]["errors"], "metrics" in run.summary["tasks"]["items"]) == (1, False)


def test_dataframe_round_trip(tmp_path):
    import pandas as pd

    frame = pd.DataFrame(ROWS).assign(id=[7, None], cluster=pd.NA)
    result = evaluate(answer_color, {"colors": frame}, output=tmp_path).to_dataframe()
    assert result[["task", "id", "reply", "correct", "category", "column.reply"]].values.tolist() == [
        ["colors", "7", "yes", True, "warm", "a note"],
        ["colors", "2", "no", True, "cold", "a note"],
    ]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        (CAMERAS, ["Left: ", 0, " Right: ", 1, " Same?"]),
        ("Same?", [0, 1, "Same?"]),
        ("<image>\n<image>\nSame?", [0, 1, "Same?"]),
        ("Same? <image> <image>", ["Same? ", 0, 1]),
        ("Is <image> a tag?", [0, 1, "Is <image> a tag?"]),
    ],
)
def test_images_go_to_placeholders(prompt, expected):
    assert interleave_images(prompt, [0, 1], str) == expected


@pytest.mark.parametrize(("blind", "expected"), [(False, "text image_url text image_url text"), (True, "text")])
def test_server_request_has_images_at_placeholders(tmp_path, blind, expected):
    model = FakeAdapter(lambda _: "no")
    evaluate(model, [{"images": [RED, BLUE], "question": CAMERAS, "answer": "no"}], output=tmp_path, blind=blind)
    parts = build_chat_body("any", model.requests[0])["messages"][0]["content"]
    assert [part["type"] for part in parts] == expected.split() and "<image>" not in str(parts)


def test_exports_keep_positions(tmp_path):
    from pyarrow.parquet import read_table

    turns = (Turn(CAMERAS, "no"),)
    assert build_llava_turns(turns, 2)[0]["value"] == CAMERAS
    item = Item("0", (Picture("red", lambda: RED), Picture("blue", lambda: BLUE)), CAMERAS, Answer("text", "no"), "0")
    [row] = read_table(write_parquet([ExportedItem("cameras", item)], None, tmp_path / "export")).to_pylist()
    assert [part["text"] for part in row["prompt"][0]["content"]] == ["Left: ", None, " Right: ", None, " Same?"]
