"""`compute_reward`: both call signatures, and replies that must earn nothing."""

import json
from functools import cache

import pytest

from pgt_bench import compute_reward
from pgt_bench.errors import InputError
from pgt_bench.grouping import group_by
from pgt_bench.prompts import build_prompt, format_option_lines, get_options, list_baseline_replies
from pgt_bench.registry import first_items, select_tasks
from pgt_bench.scoring.rewards import encode_ground_truth
from pgt_bench.types import Answer, Item

OPTION = Answer("option", "B", ("the cat", "the trash can", "the lamp"))
SIDE = Answer("word", "left", ("left", "right"))
COUNT = Answer("number", "3")
LIST_TEMPLATES = ("{}", "{}.", "- {}", "({})", "Answer: {}", "It is {}.", "<answer>{}</answer>", "\\boxed{{{}}}")


def encode_answer(answer, question="Which one?"):
    return encode_ground_truth(Item("0", (), question, answer, "0"))


def score_reply(reply, item):
    return compute_reward(solution_str=reply, ground_truth=encode_ground_truth(item))


@cache
def list_generated_items():
    tasks = select_tasks("pgt,hallucination,diverse,leveled_count,leveled_relation")
    return [(task.name, item) for task in tasks for item in first_items(task.open("train"), 8)]


def test_verl_signature_returns_a_float():
    arguments = {"data_source": "any", "ground_truth": encode_answer(SIDE), "extra_info": {"index": 0}}
    rewards = [compute_reward(solution_str=reply, **arguments) for reply in ("Left.", "right")]
    assert rewards == [1, 0] and {type(reward) for reward in rewards} == {float}
    assert compute_reward("any", "left", encode_answer(SIDE), None) == 1


def test_trl_signature_takes_text_and_messages_and_skips_other_datasets():
    completions = [
        "left",
        [{"role": "assistant", "content": "right"}, {"role": "assistant", "content": "left"}],
        [{"role": "assistant", "content": [{"type": "text", "text": "left"}]}],
        [{"role": "assistant", "reasoning_content": "left"}],
        [{"role": "assistant", "content": None}, {"role": "tool", "content": "left"}],
        "left",
    ]
    ground_truth = [encode_answer(SIDE)] * 5 + [None]
    rewards = compute_reward(prompts=[""] * 6, completions=completions, ground_truth=ground_truth, trainer_state=None)
    assert rewards == [1, 1, 1, 0, 0, None]


@pytest.mark.parametrize(
    "arguments",
    [
        {"completions": ["left"]},
        {"completions": ["left", "right"], "ground_truth": [encode_answer(SIDE)]},
        *({"solution_str": "left", "ground_truth": text} for text in ("left", "3", "{}", None)),
    ],
)
def test_missing_or_foreign_ground_truth_is_an_error(arguments):
    with pytest.raises(InputError, match="ground_truth"):
        compute_reward(**arguments)


@pytest.mark.parametrize(
    ("answer", "reply", "expected"),
    [
        (OPTION, "(B) the trash can", 1),
        (OPTION, "<think>A, B or C?</think><answer>B</answer>", 1),
        (OPTION, "A or C, then.</think>\\boxed{B}", 1),
        (OPTION, "Among A, B and C, the cat is far and the lamp is hidden. Answer: B", 1),
        (OPTION, "<think>B", 0),
        (OPTION, "<think>B</think>", 0),
        (OPTION, "the trash can, the cat, the lamp", 0),
        (OPTION, "the trash can the cat the lamp", 0),
        (OPTION, "B, or maybe A", 0),
        (Answer("word", "right", ("left", "right", "on", "under")), "On the right.", 1),
        (SIDE, "not left", 0),
        (SIDE, "It could be left, but it could also be right.", 0),
        (COUNT, "1. Find the red markers.\n2. Count them one by one.\nThere are 3.", 1),
        (COUNT, "3 or 4", 0),
        (COUNT, "1, 2, 3", 0),
        (Answer("number", "1000"), "1,000", 1),
        (Answer("text", "black and white"), "Black and white.", 1),
    ],
)
def test_reward_of_reply(answer, reply, expected):
    assert compute_reward(solution_str=reply, ground_truth=encode_answer(answer)) == expected


def test_repeated_statement_is_not_an_answer():
    question = "The circle is left of the cross. Is that true or false?"
    ground_truth = encode_answer(Answer("word", "true", ("true", "false")), question)
    assert compute_reward(completions=[question, f"{question} True"], ground_truth=[ground_truth] * 2) == [0, 1]


@pytest.mark.rendering
def test_generated_targets_earn_the_reward_and_empty_or_echoed_replies_do_not():
    for task, item in list_generated_items():
        target = item.answer.target
        assert score_reply(target, item) == score_reply(f"<think>Yes. No. A. 2</think>\n{target}", item) == 1, task
        for reply in ("", " \n", "I cannot tell.", f"<think>{target}", item.question, build_prompt(item)):
            assert score_reply(reply, item) == 0, (task, reply)


@pytest.mark.rendering
def test_listing_every_answer_earns_nothing():
    rewarded = []
    for task, item in list_generated_items()[::4]:
        answers, options = list_baseline_replies(item.answer)[:10], get_options(item.answer)
        entries = [[template.format(answer) for answer in answers] for template in LIST_TEMPLATES]
        for listed in (*entries, options, format_option_lines(options)):
            for reply in (" ".join(listed), "\n".join(listed), ", ".join(reversed(listed)), json.dumps(listed)):
                rewarded += [(task, reply)] * int(score_reply(reply, item))
    assert not rewarded


@pytest.mark.rendering
def test_no_constant_reply_earns_both_items_of_a_twin():
    twins = group_by(list_generated_items(), lambda entry: (entry[0], entry[1].sets.get("twin")))
    pairs = [[item for _, item in entries] for (_, twin), entries in twins.items() if twin]
    assert len(pairs) > 30
    for first, second in pairs:
        for reply in (first.answer.target, second.answer.target, *list_baseline_replies(first.answer)[:4]):
            assert score_reply(reply, first) + score_reply(reply, second) <= 1, (first.id, reply)
