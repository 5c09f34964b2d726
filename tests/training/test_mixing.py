"""Generated training data, alone and mixed into instruction data."""

import json
from collections import Counter

import datasets
import numpy as np
import pytest
from PIL import Image

from pgt_bench.errors import InputError
from pgt_bench.registry import find_task, first_items
from pgt_bench.training.dataset import MixedDataset
from pgt_bench.training.example_loading import load_example
from pgt_bench.training.instructions import open_instructions
from pgt_bench.training.task_mixture import TaskMixture
from tests.support.fake_adapter import run_pgt_bench

pytestmark = pytest.mark.model

SIZE = (400, 300)
TEXT_ONLY = {
    "id": "t",
    "model": "",
    "conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}],
}


def write_llava_file(directory, count):
    """Records with LLaVA-v1.5's quirks: ids that repeat, a placeholder at either end, a GIF named .jpg, no image."""
    Image.new("RGB", SIZE, "grey").save(directory / "photo.jpg", "GIF")
    records = [
        {
            "id": 7 if index % 2 else "7",
            "image": "photo.jpg",
            "conversations": [
                {"from": "human", "value": "What is it?\n<image>" if index % 2 else "<image>\nWhat is it?"},
                {"from": "gpt", "value": f"Wall {index}."},
            ],
        }
        for index in range(count - 1)
    ]
    (directory / "mix.json").write_text(json.dumps([*records, TEXT_ONLY]))
    return directory / "mix.json"


def load_mixed_rows(tmp_path, count, **options):
    return list(MixedDataset(json.loads(write_llava_file(tmp_path, count).read_text()), tmp_path, **options))


def test_task_mixture_follows_weights_and_keeps_twins_adjacent():
    task_mixture = TaskMixture({"pgt_relation": 3, "pgt_count": 1}, seed=2)
    examples = [task_mixture.get_example(index) for index in range(16)]
    for task, count in (("pgt_relation", 12), ("pgt_count", 4)):
        expected = {item.pictures for item in first_items(find_task(task).open("train", 2), count)}
        assert sum(example.pictures in expected for example in examples) == count
    for first, second in zip(examples[::2], examples[1::2], strict=True):
        [[one]], [[other]] = first.conversations, second.conversations
        assert one.question == other.question and one.answer != other.answer


def test_control_keeps_answers_and_options_and_states_the_answer():
    options = {"tasks": {"pgt": 1, "hope": 1}, "rotate_options": True}
    spatial, control = (
        [TaskMixture(**options, control=flag).get_example(index) for index in range(12)] for flag in (False, True)
    )
    for spatial_example, control_example in zip(spatial, control, strict=True):
        for [turn], [other] in zip(spatial_example.conversations, control_example.conversations, strict=True):
            assert turn.question.splitlines()[1:] == other.question.splitlines()[1:]
            if turn.question == other.question:  # its answer is random
                continue
            assert turn.answer == other.answer
            stated_answer = other.question.splitlines()[0].split('"')[1]
            assert stated_answer == turn.answer or f"({turn.answer}) {stated_answer}\n" in turn.question
        assert control_example.pictures == spatial_example.pictures


def test_overlay_draws_on_image_and_appends_question(tmp_path):
    *image_rows, text_only = load_mixed_rows(tmp_path, 11, mode="overlay", share=1, weight=0.5)
    expected = {"images": [], "conversations": TEXT_ONLY["conversations"], "loss_weights": [1]}
    assert {key: text_only[key] for key in expected} == expected
    for index, row in enumerate(image_rows):
        assert [turn["value"] for turn in row["conversations"][:2]] == ["<image>\nWhat is it?", f"Wall {index}."]
        assert (row["loss_weights"], row["images"][0].size) == ([1, 0.5], SIZE)
        assert "<image>" not in row["conversations"][2]["value"]
        assert len(row["images"][0].getcolors(2**24)) > 3


def test_overlay_answer_matches_pixels(tmp_path):
    for row in load_mixed_rows(tmp_path, 9, mode="overlay", share=1, tasks=["pgt_coordinates"])[:-1]:
        x, y = json.loads(row["conversations"][3]["value"])
        pixels = np.asarray(row["images"][0]).astype(int)
        colored_rows, columns = np.nonzero(np.ptp(pixels, axis=2) > 80)
        assert np.hypot(columns - x * SIZE[0], colored_rows - y * SIZE[1]).min() < 25


def test_replace_and_add_apply_to_configured_fraction(tmp_path):
    replaced = load_mixed_rows(tmp_path, 200)
    assert len(replaced) == 200
    assert 45 <= sum(not row["conversations"][1]["value"].startswith(("Wall", "Hello")) for row in replaced) <= 75
    added = load_mixed_rows(tmp_path, 20, mode="add", share=0.5)
    assert Counter(row["conversations"][1]["value"].startswith(("Wall", "Hello")) for row in added) == {
        True: 20,
        False: 10,
    }


def test_overlay_rejects_room_tasks(tmp_path):
    with pytest.raises(InputError, match="`pgt` group"):
        load_mixed_rows(tmp_path, 2, mode="overlay", tasks=["room_count"])


def test_invalid_record_error_has_record_number(tmp_path):
    (tmp_path / "bad.json").write_text(json.dumps([TEXT_ONLY, {"conversations": TEXT_ONLY["conversations"][:1] * 2}]))
    with pytest.raises(InputError, match=r"bad\.json, record 2"):
        open_instructions(tmp_path / "bad.json")


def test_augment_preserves_input_and_writes_valid_image_paths(tmp_path):
    source = write_llava_file(tmp_path, 6)
    records = json.loads(source.read_text())
    records[0]["image"] = "dead-link.jpg"
    source.write_text(json.dumps(records))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run_pgt_bench("augment", source, "--output", tmp_path / "out", "--share", 1)
    assert "4 overlaid, 1 kept because the picture is unreadable, 1 kept" in result.stdout, result.stderr
    assert {path: path.read_bytes() for path in before} == before
    unreadable, *overlaid, text_only = json.loads((tmp_path / "out" / "data.json").read_text())
    assert (unreadable["conversations"], text_only) == (records[0]["conversations"], TEXT_ONLY)
    assert [record["id"] for record in overlaid] == [7, "7", 7, "7"]
    assert {
        (len(record["conversations"]), Image.open(tmp_path / "out" / record["image"]).size) for record in overlaid
    } == {(4, SIZE)}
    assert (tmp_path / "out" / unreadable["image"]).with_name("photo.jpg").is_file()
    assert run_pgt_bench("augment", source, "--output", tmp_path / "out").returncode == 2


def test_generate_writes_the_same_questions_as_llava_json_and_as_parquet(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    for format_name in ("llava", "parquet"):
        result = run_pgt_bench("generate", "--output", tmp_path / format_name, "--format", format_name, "--limit", 5)
        assert result.returncode == 0, result.stderr
    table = datasets.load_dataset(str(tmp_path / "parquet"), split="train")
    assert (len(table), table.column_names, table[0]["images"][0].size) == (
        5,
        ["images", "prompt", "completion", "id", "task", "twin", "facets"],
        (512, 512),
    )
    for source in (tmp_path / "llava" / "data.json", tmp_path / "parquet"):
        examples = [load_example(open_instructions(source).get_example(index)) for index in range(5)]
        expected = [load_example(TaskMixture({"pgt": 1}).get_example(index)) for index in range(5)]
        assert [example.conversations for example in examples] == [example.conversations for example in expected]
        assert [example.frames[0].digest for example in examples] == [example.frames[0].digest for example in expected]
