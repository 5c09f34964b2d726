"""Formats a fact as a question. Templates are short, since every token costs training time, and none is a
benchmark's."""

import random
from typing import Literal

from pgt_bench.prompts import OPTION_INSTRUCTION, build_option_answer, format_choices
from pgt_bench.scenes.labels import add_article, pluralize
from pgt_bench.types import Answer

from .facts import Fact, FactTopic

Format = Literal["word", "letter", "yes_no", "told"]
Asked = tuple[str, str, Answer]  # question, instruction, answer

RELATION_PHRASES = {
    "left": ("left of", "to the left of", "on the left of"),
    "right": ("right of", "to the right of", "on the right of"),
    "on": ("on", "on", "on top of"),
    "under": ("under", "under", "beneath"),
    "in front": ("in front of",) * 3,
    "behind": ("behind",) * 3,
    "above": ("above", "above", "higher than"),
    "below": ("below", "below", "lower than"),
}
_QUESTIONS: dict[FactTopic, tuple[str, ...]] = {
    "relation": (
        "Where is the {subject}, going by the {anchor}?",
        "Where is the {subject} relative to the {anchor}?",
        "How is the {subject} placed against the {anchor}?",
        "Compared with the {anchor}, where is the {subject}?",
        "Position of {subject} versus {anchor}?",
    ),
    "place": ("Where in the picture is the {subject}?", "Which side has the {subject}?", "Locate the {subject}."),
    "which": ("What is {relation} the {anchor}?", "Name the thing {relation} the {anchor}."),
    "nearer": ("Which is nearer to the camera?", "Which one is closer to you?"),
    "count": ("How many {subjects} can you see?", "Count the {subjects}.", "What is the number of {subjects} here?"),
}
_STATEMENTS: dict[FactTopic, tuple[str, ...]] = {
    "relation": (
        "the {subject} is {value} the {anchor}",
        "there is {a_subject} {value} the {anchor}",
        "{subject} {value} {anchor}",
        "the {subject} sits {value} the {anchor}",
    ),
    "place": ("the {subject} is at the {value}", "{subject} towards the {value}", "we see {a_subject} on the {value}"),
    "which": ("the {value} is {relation} the {anchor}",),
    "nearer": ("the {value} is the nearer of the {pair}",),
    "count": ("the number of {subjects} is {value}",),
}
_PICK_ONE = ("Which is true?", "Which fits the photo?", "Pick the right description.", "What does the image show?")
_LETTER_INSTRUCTIONS = (OPTION_INSTRUCTION, OPTION_INSTRUCTION, "Give the letter.", "Letter only.")
_WORD_INSTRUCTIONS = ("{choices}?", "Say {choices}.", "Choose {choices}.", "Reply with {choices}.")


def build_question(fact: Fact, answer_format: Format, rng: random.Random) -> Asked:
    values = rng.sample([fact.correct, *fact.incorrect], 1 + len(fact.incorrect))
    style = rng.randrange(3)  # one for all the options, so that none stands out
    names = {
        "subject": fact.subject,
        "a_subject": add_article(fact.subject),
        "subjects": pluralize(fact.subject),
        "anchor": fact.anchor,
        "relation": RELATION_PHRASES[fact.relation][style] if fact.relation else "",
        "pair": " and the ".join(values),
    }
    phrases = {value: RELATION_PHRASES[value][style] if fact.topic == "relation" else value for value in values}
    question, statement = rng.choice(_QUESTIONS[fact.topic]).format(**names), rng.choice(_STATEMENTS[fact.topic])

    def format_statement(value: str, template: str = statement) -> str:
        text = template.format(value=phrases[value], **names)
        return text[0].upper() + text[1:]

    if answer_format == "yes_no":
        claimed = rng.choice((fact.correct, rng.choice(fact.incorrect)))
        yes, no = rng.choice((("yes", "no"), ("true", "false")))
        answer = Answer("word", yes if claimed == fact.correct else no, (yes, no))
        return f"{format_statement(claimed)}.", f"{yes.capitalize()} or {no}?", answer
    if answer_format == "word" and fact.topic == "count":
        return question, rng.choice(("Number only.", "Give a number.")), Answer("number", fact.correct)
    if answer_format == "word":
        instruction = rng.choice(_WORD_INSTRUCTIONS).format(choices=format_choices(values))
        return question, instruction, Answer("word", fact.correct, tuple(values))
    options = values
    if fact.topic in ("relation", "place") and rng.random() < 0.65:
        question, options = rng.choice(_PICK_ONE), [format_statement(value) for value in values]
    if answer_format == "told":
        question = f"{format_statement(fact.correct, rng.choice(_STATEMENTS[fact.topic]))}. {question}"
    return question, rng.choice(_LETTER_INSTRUCTIONS), build_option_answer(options, values.index(fact.correct))
