"""Handwritten recipes and task files: accepted spelling variants, and error messages."""

from dataclasses import replace

import pytest

from pgt_bench.errors import InputError
from pgt_bench.registry import find_task, first_items
from pgt_bench.training.recipe import find_recipe

RECIPE = """\
base: laptop
learning_rate: 0.0002
tuning:
  language: lora
  lora_layers: [q_proj, "0"]
rotate_options: false
stages:
  - &short
    examples: 100
  - <<: *short
    epochs: 2
"""
TASK = """\
task: "2027"
metadata:
  version: 1
  summary: "1.50"
  items: typed_task.items
  parameters:
    words: [left, "on", "no", "2027-01-04"]
    side: left
    shout: false
"""
MODULE = """\
from typing import Literal
from pgt_bench.types import Answer, Context, Item, ItemSet
def items(context: Context, *, words: list[str], side: Literal["left", "right"], shout: bool) -> ItemSet:
    return ItemSet(lambda n: [Item(str(n), (), f"{words} {side} {shout}", Answer("text", "x"), "")])
"""


def load_recipe_text(directory, text):
    (directory / "mine.yaml").write_bytes(text.encode())
    return find_recipe(str(directory / "mine.yaml"))


def load_task_text(directory, text):
    (directory / "typed_task.py").write_text(MODULE)
    (directory / "mine.YML").write_bytes(text.encode())
    return find_task(str(directory / "mine.YML"))


@pytest.mark.parametrize(
    ("original", "replacement"),
    [
        ("\n", "  \r\n\r\n"),
        ("base", "\ufeff---\n# mine\nbase"),
        ("laptop", "Laptop"),
        ("0.0002", "2e-4"),
        ("language: lora", "language: LoRA"),
        ('"0"', "0"),
        ("false", "No"),
        ("100", "'100'"),
    ],
)
def test_recipe_spelling_variants_are_equivalent(tmp_path, original, replacement):
    assert load_recipe_text(tmp_path, RECIPE.replace(original, replacement)) == load_recipe_text(tmp_path, RECIPE)


def test_task_file_scalars_are_read_as_text_for_text_fields(tmp_path):
    task = load_task_text(tmp_path, TASK.replace('"', "").replace("side: left", "side: LEFT").replace("false", "no"))
    assert (task.name, task.definition.summary) == ("2027", "1.50")
    assert next(first_items(task.open(), 1)).question == "['left', 'on', 'no', '2027-01-04'] left False"


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("laptop", "labtop", "1: Unknown recipe 'labtop'. Did you mean 'laptop'"),
        ("learning_rate", "learning-rate", "2: unknown key 'learning-rate'. Did you mean 'learning_rate'"),
        ("learning_rate", "lr", "2: unknown key 'lr'. The keys here are .*learning_rate"),
        ("0.0002", "0,0002", "2: 'learning_rate': Input should be a valid number"),
        ("0.0002", "yes", "2: 'learning_rate' must be a number"),
        ("  lora_layers", "lora_layers", "5: unknown key 'lora_layers'. It belongs under 'tuning'"),
        ("rotate_options", "  rotate_options", "6: .*It belongs at the top level"),
        ("language: lora", "language: qlora", "4: .*'lora', 'full' or 'frozen'"),
        ('[q_proj, "0"]', "q_proj, k_proj", "5: .*must be a list"),
        ("  language", "\tlanguage", r"4: this is not valid YAML .*in place of '\\t'"),
        ('"0"]', '"0"', "6: this is not valid YAML .* on line 5"),
        ("false", "fal\0se", "6: this is not valid YAML"),
        ("rotate_options: false", "learning_rate: 1", "6: the key 'learning_rate' is already given on line 2"),
        ("100", "0100", "9: YAML would misread 0100"),
        ("100", "2027-13-01", "9: this is not the date"),
        ("100", "-1", "9: 'stages.0.examples'"),
        ("epochs", "epoch", "11: unknown key 'stages.1.epoch'. Did you mean 'epochs'"),
        ("epochs: 2", "tasks: {pgt_cuont: 1}", "11: Unknown task 'pgt_cuont'. Did you mean 'pgt_count'"),
        ("*short", "*long", "10: .*undefined alias"),
        (RECIPE, "- paper", "1: the file must hold `key: value` lines"),
    ],
)
def test_recipe_error_reports_line(tmp_path, original, replacement, message):
    with pytest.raises(InputError, match=rf"mine\.yaml, line {message}"):
        load_recipe_text(tmp_path, RECIPE.replace(original, replacement))


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ('task: "2027"', "task:", "1: 'task'"),
        ("  summary", "  summery", "4: .*Did you mean 'summary'"),
        ("  version: 1\n", "", "2: 'metadata.version' is missing"),
        ("typed_task.items", "typed_task.item", "5: cannot import"),
        ("side: left", "sides: left", "8: unknown key 'sides'. Did you mean 'side'"),
        ("false", "perhaps", "9: 'shout'"),
    ],
)
def test_task_file_error_reports_line(tmp_path, original, replacement, message):
    with pytest.raises(InputError, match=rf"mine\.YML, line {message}"):
        load_task_text(tmp_path, TASK.replace(original, replacement)).open()


def test_overridden_parameter_error_does_not_cite_task_file(tmp_path):
    task = load_task_text(tmp_path, TASK)
    changed = replace(task.definition, parameters={**task.definition.parameters, "side": 3})
    with pytest.raises(InputError, match=r"^2027, parameters: 'side'"):
        replace(task, definition=changed).open()


def test_shadowed_task_module_is_rejected(tmp_path):
    task = load_task_text(tmp_path, TASK)
    task.open()
    (other := tmp_path / "other").mkdir()
    task = load_task_text(other, TASK)
    (other / "typed_task.py").write_text(MODULE.replace('"x"', '"y"'))
    with pytest.raises(InputError, match="another module is already named 'typed_task'"):
        task.open()


def test_yaml_constructs_no_python_object(tmp_path):
    with pytest.raises(InputError, match="line 1: this is not valid YAML"):
        load_recipe_text(tmp_path, f"base: !!python/object/apply:os.mkdir [{tmp_path / 'made'}]")
    assert not (tmp_path / "made").exists()
