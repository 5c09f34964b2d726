"""`generate`: formats, splits and the metadata of each row."""

import json
from random import Random

import pytest
from PIL import Image

from pgt_bench import compute_reward
from pgt_bench.cli.export import run_generate_command
from pgt_bench.errors import InputError
from pgt_bench.registry import find_task
from tests.support.fake_adapter import write_color_items, write_rows

pytestmark = pytest.mark.rendering


def generate_rows(output_directory, **options):
    run_generate_command(output_directory, **options)
    if paths := list(output_directory.glob("*.json")):
        return json.loads(paths[0].read_text())
    from pyarrow.parquet import read_table

    return read_table(output_directory / f"{options.get('split', 'train')}.parquet").to_pylist()


@pytest.mark.parametrize("split", ["train", "validation"])
@pytest.mark.parametrize("format_name", ["llava", "parquet", "grpo", "verl"])
def test_rows_identify_their_items(tmp_path, format_name, split):
    rows = generate_rows(tmp_path, tasks="pgt_count,pgt_relation", limit=4, format=format_name, split=split)
    items = [(name, item) for name in ("pgt_count", "pgt_relation") for item in find_task(name).open(split).block(0)]
    for row, (name, item) in zip(rows, items, strict=True):
        metadata = row.get("extra_info", row)
        facets = metadata["facets"] if format_name == "llava" else json.loads(metadata["facets"])
        assert (metadata["task"], metadata["id"], metadata["twin"]) == (name, item.id, item.sets["twin"])
        assert facets == item.facets


def test_verl_rows_have_a_placeholder_for_each_image_and_can_be_graded(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "0.png")
    questions = ["Are they equal?", "Is <image> equal to <image>?"]
    table = [{"images": ["0.png"] * 2, "question": question, "answer": "yes"} for question in questions]
    rows = generate_rows(tmp_path / "out", tasks=str(write_rows(tmp_path / "mine.jsonl", table)), format="verl")
    assert [(row["data_source"], row["extra_info"]["index"]) for row in rows] == [("mine", 0), ("mine", 1)]
    for row in rows:
        assert row["prompt"][0]["content"].count("<image>") == len(row["images"]) == 2
        rewards = [compute_reward("mine", reply, row["reward_model"]["ground_truth"]) for reply in ("Yes", "No")]
        assert rewards == [1, 0]


def test_table_is_exported_once_and_other_tasks_continue(tmp_path, capsys):
    path = write_color_items(tmp_path, 3)
    assert [row["id"] for row in generate_rows(tmp_path / "alone", tasks=str(path))] == [
        f"colours-{number}" for number in (1, 2, 3)
    ]
    assert capsys.readouterr().out.startswith("3 questions")
    rows = generate_rows(tmp_path / "mixed", tasks=f"{path},pgt_count", limit=9, data=tmp_path)
    assert [row["task"] for row in rows].count("colours") == 3 and len({row["id"] for row in rows}) == 9


def test_scene_mix_has_a_validation_split_with_twins(tmp_path):
    rows = generate_rows(tmp_path, tasks="hope,hroc", limit=8, format="robin3d", split="validation")
    assert all("-validation-" in row["scene_id"] and row["twin"].startswith(row["task"]) for row in rows)
    assert len({row["id"] for row in rows}) == 8


def test_validation_split_is_refused_where_it_would_hold_test_or_training_items(tmp_path):
    path = write_color_items(tmp_path, 1)
    (tmp_path / "photos").mkdir()
    Image.frombytes("RGB", (8, 6), Random(0).randbytes(144)).resize((160, 120)).save(tmp_path / "photos" / "0.png")
    for options, message in (
        ({"tasks": str(path)}, "no validation split"),
        ({"tasks": "hope", "scenes": tmp_path}, "only the built-in rooms"),
        ({"tasks": "pgt_count", "backgrounds": tmp_path / "photos"}, "Add photos"),
    ):
        with pytest.raises(InputError, match=message):
            run_generate_command(tmp_path / "out", split="validation", **options)


def test_annotation_files_are_refused_for_reinforcement_learning(tmp_path):
    with pytest.raises(InputError, match="answers that can be graded"):
        run_generate_command(tmp_path, format="grpo", annotations=[tmp_path / "rows.json"])
