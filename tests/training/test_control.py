from collections import Counter

from pgt_bench.prompts import get_target_text
from pgt_bench.registry import find_task, first_items
from pgt_bench.training.control import build_control_item


def test_control_states_most_answers_and_guesses_the_others():
    outcomes = Counter()
    for item in first_items(find_task("pgt_relation").open("train"), 600):
        control = build_control_item(item)
        assert (control.instruction, control.answer.choices) == (item.instruction, item.answer.choices)
        if control.question == item.question:
            outcomes["correct guess" if control.answer == item.answer else "incorrect guess"] += 1
        else:
            assert control.answer == item.answer and f'"{get_target_text(item.answer)}"' in control.question
            outcomes["stated"] += 1
    assert outcomes["stated"] > 400
    assert 40 < outcomes["correct guess"] < 100 and 40 < outcomes["incorrect guess"] < 110
