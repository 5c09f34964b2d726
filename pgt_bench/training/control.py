"""The control: the same images, options and instructions, with nothing spatial to learn.

Most questions state their answer and ask to repeat it, which teaches the answer formats and how to find the letter of
an option. Trained on those alone, a model copies a word from any question, and a gain beyond it would only show that
its replies are unreadable. So the other questions are unchanged, and have a random answer of the right form.
"""

from dataclasses import replace

from pgt_bench.hashing import create_rng
from pgt_bench.prompts import get_options, get_target_text, list_baseline_replies
from pgt_bench.types import Item

_GUESSED_FRACTION = 0.25


def build_control_item(item: Item) -> Item:
    rng, guesses = create_rng("control", item.id), list_baseline_replies(item.answer)
    if guesses and rng.random() < _GUESSED_FRACTION:
        return replace(item, answer=replace(item.answer, target=rng.choice(guesses)))
    verb = "Find" if get_options(item.answer) else "Repeat"
    return replace(item, question=f'{verb} "{get_target_text(item.answer)}".')
