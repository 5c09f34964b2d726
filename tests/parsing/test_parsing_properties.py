"""Properties of grading for any reply and answer, the best constant answer, and agreement on real replies."""

import importlib.util
import math
import random
import subprocess
import sys
from pathlib import Path
from string import ascii_uppercase as LETTERS

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pgt_bench.tasks.probes.parsing.grammar import build_hope_answer

from pgt_bench.inputs import read_json_lines
from pgt_bench.parsing import constant_answer_score, grade
from pgt_bench.prompts import build_option_answer
from pgt_bench.types import Answer, Grade

pytestmark = pytest.mark.simulation

deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=200)

AMBIGUOUS_TEXTS = [
    "A",
    "B",
    "b",
    "I",
    "1",
    "2",
    "two",
    "yes",
    "no",
    "left",
    "left of",
    "a",
    "the",
    "A is closer",
    "左",
    "?",
]
FRAGMENTS = [
    *AMBIGUOUS_TEXTS,
    *" \n.,:()[]{}*-%",
    "Answer:",
    " or ",
    "not ",
    "0.5",
    "<think>",
    "</think>",
    r"\boxed",
    "x=",
    "Wait,",
]
texts = st.one_of(st.sampled_from(AMBIGUOUS_TEXTS), st.text(min_size=1, max_size=12))
replies = st.one_of(st.text(), st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join))
fractions = st.integers(0, 100).map(lambda hundredths: hundredths / 100)


def build_point_answer(x, y, tolerance=0.1):
    return Answer("point", f"[{x}, {y}]", details={"tolerance": tolerance, "size": [640, 480]})


@st.composite
def option_answers(draw):
    options = draw(st.lists(texts, min_size=1, max_size=26))
    return build_option_answer(options, draw(st.integers(0, len(options) - 1)))


@st.composite
def choice_answers(draw, kind, choices):
    allowed = draw(st.lists(choices, min_size=1, max_size=6, unique=True))
    return Answer(kind, draw(st.sampled_from(allowed)), tuple(allowed))


labels = choice_answers("label", st.sampled_from(LETTERS)) | choice_answers("label", st.integers(0, 99).map(str))
numbers = st.integers(0, 10**6).map(lambda number: Answer("number", str(number)))
points = st.builds(build_point_answer, fractions, fractions)
answers = st.one_of(
    option_answers(), choice_answers("word", texts), labels, numbers, points, st.builds(Answer, st.just("text"), texts)
)
WRAPPERS = [
    "{}.",
    " Answer: {}",
    "**{}**",
    "The answer is {}.",
    "<answer>{}</answer>",
    "I first thought of Q, 77 or (0.9, 0.9). Answer: {}",
    r"$\boxed{{{}}}$",
    '{{"answer": "{}"}}',
    "答案是{}。",
    "<think>Is it C, 7 or (0.9, 0.9)?</think>\n{}<|im_end|>",
    "Let me look at the picture first.\n\n**Final answer:**\n{}\n\nI hope that helps.",
]


@deterministic
@given(answers)
def test_target_is_always_correct(answer):
    assert grade(answer.target, answer).correct


@deterministic
@given(option_answers() | labels | numbers | points)
def test_markup_does_not_change_grade(answer):
    bare = grade(answer.target, answer)
    assert {wrapper: grade(wrapper.format(answer.target), answer) for wrapper in WRAPPERS} == dict.fromkeys(
        WRAPPERS, bare
    )


@deterministic
@given(replies, answers, st.booleans())
def test_any_reply_is_unparsed_or_canonical(reply, answer, cut_off):
    result = grade(reply, answer, cut_off)
    if result.parsed is None:
        assert not result.correct
    elif answer.kind == "option":
        assert result.parsed in tuple(LETTERS[: len(answer.choices)])
    elif answer.kind != "text":
        assert grade(result.parsed, answer) == result


@deterministic
@given(replies, option_answers())
def test_parsed_answer_does_not_depend_on_target(reply, answer):
    assert grade(reply, answer).parsed == grade(reply, build_option_answer(answer.choices, 0)).parsed


@deterministic
@given(st.text().filter(lambda text: "<" not in text), answers)
def test_unclosed_reasoning_is_unparsed(reasoning, answer):
    assert grade(f"<think>{reasoning} Answer: {answer.target}", answer) == Grade(None, False)


@pytest.mark.parametrize("unit", ["A or ", "(", " ", "1", "answer is ", r"\boxed{", "not left ", "<think>", "x=0.1 "])
def test_answer_after_long_repetition_is_parsed(unit):
    for answer in (build_option_answer(["left", "right"], 1), Answer("number", "7"), build_point_answer(0.3, 0.6)):
        reply = f"{unit * (50_000 // len(unit))}.{'</think>' if 'think' in unit else ''}\nAnswer: {answer.target}"
        assert grade(reply, answer).correct


def test_parsing_import_loads_no_rules_or_numpy():
    code = "import sys, pgt_bench.parsing; print(sorted({'numpy', 'pgt_bench.parsing.choices'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        ([], 0),
        ([Answer("number", digit) for digit in "1223"], 0.5),
        ([Answer("text", text) for text in ("The cat", "cat.", "dog", "bird")], 0.5),
        ([Answer("word", "yes", ("yes", "no")), Answer("word", "true", ("true", "false"))], 1),
        ([build_option_answer(["cup", "mug"], 0), build_option_answer(["pot", "pan"], 1)], 0.5),
        ([build_option_answer(["cup", "mug"], 0), build_option_answer(["mug", "cup"], 1)], 1),  # by always saying "cup"
        (
            [
                build_point_answer(0.4, 0.5),
                build_point_answer(0.6, 0.5),
                build_point_answer(0.9, 0.9),
                Answer("number", "1"),
            ],
            0.5,
        ),  # midway between two
    ],
)
def test_constant_answer_score_finds_best_reply(targets, expected):
    assert constant_answer_score(targets) == expected


def test_best_constant_point_matches_exhaustive_search():
    generator = random.Random(0)
    targets = [(generator.randint(0, 100), generator.randint(0, 100)) for _ in range(60)]
    max_hits = max(sum(math.dist((x, y), target) <= 10 for target in targets) for x in range(101) for y in range(101))
    assert constant_answer_score([build_point_answer(x / 100, y / 100) for x, y in targets]) == max_hits / len(targets)


def test_parser_agrees_with_references_on_real_replies(shared_data):
    spec = importlib.util.spec_from_file_location("measure", Path(__file__).parents[2] / "scripts/measure_parser.py")
    measure = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(measure)
    cvbench, blink = (
        [row for _, row in read_json_lines(shared_data / "replies" / name)]
        for name in ("cvbench_gpt-4.1.jsonl", "blink.jsonl")
    )
    assert measure.measure_cvbench(cvbench)["agrees"] >= 0.97
    figures = measure.measure_blink(blink)
    assert figures["agrees"] >= 0.95
    assert figures["other letter"] + figures["only we read it"] < 0.01
    prose = [row for _, row in read_json_lines(shared_data / "replies/prose_counts.jsonl")]
    figures = measure.measure_prose_counts(prose)
    assert figures["agrees"] >= 0.93
    assert figures["contradicts"] < 0.03


def test_all_no_is_one_constant_answer_for_any_part_count():
    answers = [
        build_hope_answer(["bed"], [[]]),
        build_hope_answer(["bed", "sofa"], [[], []]),
        build_hope_answer(["bed"], [[3]]),
    ]
    assert constant_answer_score(answers) == 2 / 3
