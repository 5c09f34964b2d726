"""A user's task is loaded whatever its annotations, and its items are checked as they are produced."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from pgt_bench.errors import InputError
from pgt_bench.registry import find_task, first_items
from pgt_bench.task_kit.item_validation import add_item_validation
from pgt_bench.types import Answer, Item, ItemSet, Picture
from tests.support.fake_adapter import run_pgt_bench


def build_picture(spec, color="red"):
    return Picture(spec, lambda: Image.new("RGB", (4, 4), color))


FIRST = Item("first", (build_picture("1"),), "Where?", Answer("word", "left", ("left", "right")), "c", facets={"n": 1})
SECOND = replace(FIRST, id="second", pictures=(build_picture("2"),))


def validate_blocks(*blocks, official_size=None):
    item_set = ItemSet(blocks.__getitem__, len(blocks), official_size=official_size)
    options = {"numeric_facets": ["gap"], "sorted_facets": ["n"], "compare_pixels": True}
    return add_item_validation("mine", item_set, **options)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"pictures": FIRST.pictures, "answer": replace(FIRST.answer, target="right")},
            "Picture.spec` of item 'first'",
        ),
        ({"pictures": (build_picture("1", "blue"),), "question": "Which?"}, "pixels differ"),
        ({"pictures": FIRST.pictures[0]}, "tuple of Picture"),
        ({"pictures": (Picture("2", Image.new("RGB", (4, 4))),)}, "function `draw`"),
        ({"answer": "left"}, "must be an Answer"),
        ({"answer": Answer("opton", "A", ("x", "y"))}, "Did you mean 'option'"),
        ({"answer": Answer("option", "C", ("x", "y"))}, "A to B"),
        ({"answer": Answer("option", "x", ("x", "y"))}, "letter of an option"),
        ({"answer": Answer("option", "A", ("x", "x"))}, "listed twice"),
        ({"answer": Answer("option", "A", (1, 2))}, "tuple of str"),
        ({"answer": Answer("word", "up", ("left", "right"))}, "'up' is not in"),
        ({"answer": Answer("number", 3)}, "must be a str, not int"),
        ({"answer": Answer("number", "many")}, "not a number"),
        ({"answer": Answer("point", "[30, 40]", details={"tolerance": 0.1})}, "fractions"),
        ({"answer": Answer("point", "[0.3, 0.4]")}, "tolerance"),
        ({"answer": Answer("text", " ")}, "empty"),
        ({"answer": Answer("text", "x", details={"ids": [np.int64(1)]})}, r"details\['ids'\].*int64"),
        ({"facets": {"n": np.int64(1)}}, r"facets\['n'\].*numpy.int64"),
        ({"facets": {"n": float("nan")}}, "finite"),
        ({"facets": {"n": "many"}}, "str in some items"),
        ({"facets": {"gap": "wide"}}, "must be a number"),
        ({"sets": "twin"}, "must be a dict"),
        ({"cluster": None}, "`cluster`"),
    ],
)
def test_invalid_item_is_named(changes, message):
    with pytest.raises(InputError, match=f"mine, item 'second' .*{message}"):
        validate_blocks([FIRST, replace(SECOND, **changes)]).block(0)


@pytest.mark.parametrize("blocks", [[[FIRST, FIRST]], [[FIRST], [SECOND], [FIRST]]])
def test_repeated_id_is_refused(blocks):
    with pytest.raises(InputError, match=r"item 'first'.*same `id`"):
        list(first_items(validate_blocks(*blocks), None))


def test_block_can_be_read_twice():
    item_set = validate_blocks([FIRST, replace(SECOND, pictures=(build_picture("1"),), question="Which?")])
    assert item_set.block(0) == item_set.block(0)


def test_published_dataset_keeps_contradictory_annotations():
    block = [FIRST, replace(FIRST, id="second", answer=replace(FIRST.answer, target="right"))]
    assert validate_blocks(block, official_size=2).block(0) == block


def test_wrong_return_types_are_refused():
    with pytest.raises(InputError, match="must return an ItemSet, not list"):
        add_item_validation("mine", [FIRST])
    with pytest.raises(InputError, match=r"block\(0\) must return a list"):
        validate_blocks(FIRST).block(0)


def write_task(directory, module_name, source, parameters="{}"):
    (directory / f"{module_name}.py").write_text(source)
    path = directory / "task.yaml"
    path.write_text(f"task: mine\nmetadata: {{version: 1, items: {module_name}.build_items, parameters: {parameters}}}")
    return path


def test_command_exits_with_2_for_invalid_item(tmp_path):
    source = (
        "from pgt_bench.types import Answer, Item, ItemSet\n"
        "def build_items(context):\n"
        "    return ItemSet(lambda index: [Item(str(index % 5), (), f'{index}?', Answer('number', '1'), 'c')])\n"
    )
    path = write_task(tmp_path, "repeated_ids", source)
    result = run_pgt_bench("--model", "baseline:first", "--tasks", path, "--output", tmp_path / "run")
    assert (result.returncode, "item '0' (block 5)" in result.stderr) == (2, True)


ANNOTATED_SOURCE = """
from typing import TYPE_CHECKING
from pgt_bench import types
if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path
    from elsewhere import Color
    from pgt_bench.types import Context, ItemSet
def build_items(context: Context, *, sizes: Sequence[int], path: Path | None, colors: list[Color], n: int) -> ItemSet:
    question = repr((sizes, path.is_absolute(), colors, n))
    return types.ItemSet(lambda index: [types.Item(str(index), (), question, types.Answer("text", "x"), "c")])
"""


@pytest.mark.parametrize(
    ("module_name", "header"), [("deferred", ""), ("quoted", "from __future__ import annotations")]
)
def test_type_checking_imports_load(tmp_path, module_name, header):
    parameters = "{sizes: [1, 2], path: rows.csv, colors: [red], n: 3}"
    path = write_task(tmp_path, f"{module_name}_annotations", header + ANNOTATED_SOURCE, parameters)
    assert next(first_items(find_task(str(path)).open(), 1)).question == "([1, 2], True, ['red'], 3)"
    path.write_text(path.read_text().replace("n: 3", "n: many"))
    with pytest.raises(InputError, match="valid integer"):
        find_task(str(path)).open()
