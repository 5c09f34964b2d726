"""A user's table as a training task."""

import pytest
from PIL import Image

from pgt_bench.errors import InputError
from pgt_bench.registry import find_task
from pgt_bench.runs.training_keys import check_not_trained_on, write_training_keys
from pgt_bench.training.manifest import build_manifest, claim_directory
from pgt_bench.training.overlap import check_overlap, collect_tables
from pgt_bench.training.recipe import Recipe, find_recipe
from pgt_bench.training.schedule import build_schedule
from pgt_bench.training.table_tasks import select_training_rows
from pgt_bench.training.task_mixture import TaskMixture
from tests.support.fake_adapter import read_rows, write_color_items, write_rows


def build_table_schedule(path, example_count=2):
    return build_schedule(Recipe(tasks={str(path): 1}, examples=example_count), 0)


def test_each_pass_has_every_row_once_in_shuffled_order(tmp_path):
    task_mixture = TaskMixture({str(write_color_items(tmp_path, 12)): 1})
    widths = [task_mixture.get_example(index).pictures[0].draw().width for index in range(24)]
    assert widths[:12] == widths[12:] != sorted(widths[:12]) == list(range(40, 52))


def test_images_of_a_table_may_be_under_the_data_directory(tmp_path):
    (data := tmp_path / "data").mkdir()
    Image.new("RGB", (8, 8), "red").save(data / "red.png")
    (path := tmp_path / "mine.csv").write_text("image,question,answer\nred.png,Is it red?,yes\n")
    [[turn]] = TaskMixture({str(path): 1}, paths={"data": data}).get_example(0).conversations
    assert (turn.question, turn.answer) == ("Is it red?\nAnswer yes or no.", "yes")


def test_evaluated_rows_and_images_are_refused_before_and_after_training(tmp_path):
    rows = read_rows(path := write_color_items(tmp_path, 12))
    schedule = build_table_schedule(training_path := write_rows(tmp_path / "training.jsonl", rows[:8]))

    def open_rows(selected):
        return {"held": find_task(str(write_rows(tmp_path / "held.jsonl", selected))).open()}

    with pytest.raises(InputError, match="in the recipe's `tasks` and in --eval-tasks"):
        check_overlap(schedule, None, None, {"training": find_task(str(training_path)).open()}, None)
    with pytest.raises(InputError, match=r"training\.jsonl item '8' is the image of held item '1'"):
        check_overlap(schedule, None, None, open_rows([rows[7] | {"question": "And now?"}, *rows[8:]]), None)
    write_training_keys(tmp_path / "model", check_overlap(schedule, None, None, open_rows(rows[8:]), None))
    check_not_trained_on(tmp_path / "model", open_rows(rows[8:]), None)
    with pytest.raises(InputError, match="was trained on"):
        check_not_trained_on(tmp_path / "model", {"all": find_task(str(path)).open()}, None)


@pytest.mark.parametrize("changed_part", ["answer", "image"])
def test_changed_table_does_not_resume(tmp_path, changed_part):
    path = write_color_items(tmp_path, 4)
    recipe = Recipe(tasks={str(path): 1}, examples=2)
    (output_directory := tmp_path / "tuned").mkdir()

    def start_run():
        tables = collect_tables(build_schedule(recipe, 0))
        claim_directory(output_directory, build_manifest({}, recipe, 0, {}, None, None, tables), recipe)

    start_run()
    start_run()
    assert find_recipe(str(output_directory / "training.json")) == recipe
    if changed_part == "answer":
        *rows, last = read_rows(path)
        write_rows(path, [*rows, last | {"answer": "red"}])
    else:
        Image.new("RGB", (90, 90), "yellow").save(tmp_path / "3.png")
    with pytest.raises(InputError, match=r"another training run \(tables:"):
        start_run()


@pytest.mark.parametrize(
    ("source", "expected"),
    [("hf:o/n", "hf:o/n::train"), ("hf:o/n@v1:big", "hf:o/n@v1:big:train"), ("hf:o/n/a.csv", "hf:o/n/a.csv")],
)
def test_hub_table_defaults_to_its_training_split(source, expected):
    assert select_training_rows(find_task(source)).definition.parameters["source"] == expected


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("hf:o/n::test", "evaluation split"),
        ("hf:o/n/data/validation-*.parquet", "evaluation split"),
        ("hf:nyu-visionx/cv-bench", "benchmark cvbench"),
        ("hf:MMVP/MMVP::train", "benchmark mmvp"),
    ],
)
def test_published_test_sets_on_the_hub_are_refused(source, message):
    with pytest.raises(InputError, match=message):
        select_training_rows(find_task(source))


def test_local_copy_of_a_benchmark_is_refused(tmp_path):
    with pytest.raises(InputError, match="benchmark cvbench_2d"):
        build_table_schedule(write_color_items(tmp_path, 4, "test_2d"))
    assert len(build_table_schedule(write_color_items(tmp_path, 4, "test"))) == 1
