"""Rotation keeps the meaning of options that refer to other options."""

import pytest

from pgt_bench.prompts import build_option_answer, list_rotations
from pgt_bench.types import Item


def rotate_options(options, target_index=0):
    rotated = list_rotations(Item("1", (), "Which?", build_option_answer(options, target_index), "1"))
    assert {item.answer.choices["ABCDE".index(item.answer.target)] for item in rotated} == {options[target_index]}
    return [list(item.answer.choices) for item in rotated]


@pytest.mark.parametrize(
    "reference",
    [
        *("Both A and B", "(A) and (B)", "A & B", "both (a) and (b)", "Options A and B are correct", "Neither A nor B"),
        *("All of the above", "None of the above.", "All of the above are true", "None of the options above"),
        *("Neither", "Both", "Neither of them", "None of these", "Both are correct", "以上都不是", "A和B"),
    ],
)
@pytest.mark.parametrize("target_index", [0, 2])
def test_referring_option_keeps_its_index(reference, target_index):
    assert rotate_options(["cup", "pen", reference], target_index) == [
        ["cup", "pen", reference],
        ["pen", "cup", reference],
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["cup", "pen", "key", "(A) and (C)"], [["key", "pen", "cup", "(A) and (C)"]]),
        (["cup", "pen", "Both A and B", "None of the above"], [["pen", "cup", "Both A and B", "None of the above"]]),
        (["cup", "pen", "All of the above", "key"], [["pen", "cup", "All of the above", "key"]]),
        (["cup", "pen", "key", "Only A"], [["cup", "key", "pen", "Only A"]]),
        (["cup", "pen", "key", "As large as option A"], [["cup", "key", "pen", "As large as option A"]]),
        (["cup", "pen", "A but not B"], []),
        (["A", "B", "Both A and B"], [["B", "A", "Both A and B"]]),
    ],
)
def test_options_rotate_only_within_referenced_set(options, expected):
    assert rotate_options(options) == [options, *expected]


@pytest.mark.parametrize(
    "options",
    [
        ["below", "above", "beside"],
        ["below the table", "above the table", "the shelf above"],
        ["C", "A", "B"],
        ["point B", "point C", "point A"],
        ["A and B", "A and C", "B and C"],
        ["a cup and a pen", "A cup", "vitamin A"],
        ["one", "none", "both cups"],
    ],
)
def test_independent_options_get_every_rotation(options):
    assert rotate_options(options) == [options[shift:] + options[:shift] for shift in range(3)]
