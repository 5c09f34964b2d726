"""The answer formats that the tasks have in common."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pgt_bench.prompts import OPTION_INSTRUCTION, build_option_answer
from pgt_bench.types import Answer

_CLAIMS = ("True or false: {}.", "Is this statement true or false? {}.", "Check this claim against the picture: {}.")
_CLAIM_INSTRUCTIONS = ("Answer true or false.", "Reply with one word, true or false.")
_COMPARISONS = (("nearer to", "farther from"), ("closer to", "farther away from"))
_FARTHER_FRACTION = 0.25  # of the comparisons ask for the farther one


class Prompt(NamedTuple):
    question: str
    instruction: str
    answers: Sequence[Answer]  # one for each alternative, in the order given


def build_option_prompt(rng: random.Random, question: str, options: Sequence[str]) -> Prompt:
    shuffled = rng.sample(options, len(options))
    return Prompt(
        question, OPTION_INSTRUCTION, [build_option_answer(shuffled, shuffled.index(option)) for option in options]
    )


def build_claim_prompt(rng: random.Random, claims: Sequence[str]) -> Prompt:
    """Ask whether a random claim is true. Exactly one of `claims` is true in each image."""
    selected, template = rng.choice(claims), rng.choice(_CLAIMS)
    question = template.format(selected[0].upper() + selected[1:] if "? {}" in template else selected)
    answers = [Answer("word", str(claim == selected).lower(), ("true", "false")) for claim in claims]
    return Prompt(question, rng.choice(_CLAIM_INSTRUCTIONS), answers)


def build_name_prompt(rng: random.Random, question: str, kind: str, names: Sequence[str], noun: str) -> Prompt:
    """Ask for one of the names, which are of the answer kind "word" or "label". `noun` says what such a name is."""
    instruction = rng.choice(("Answer with the {} only.", "Reply with just the {}.", "Give only the {}.")).format(noun)
    return Prompt(question, instruction, [Answer(kind, name, tuple(sorted(names))) for name in names])


class ComparisonTemplates(NamedTuple):
    """Templates for "which of {one} and {other} is {comparison} {reference}"."""

    questions: Sequence[str]
    claims: Sequence[str]

    def build_prompt(
        self, rng: random.Random, answer_format: str, phrases: Mapping[str, str], reference: str, noun: str
    ) -> Prompt:
        """`phrases` says how a sentence refers to each of two names. The answers are for each being the nearer."""
        farther = rng.random() < _FARTHER_FRACTION
        terms = {"comparison": rng.choice(_COMPARISONS)[farther], "reference": reference}
        names = list(phrases)[:: -1 if farther else 1]
        pair = [phrases[name] for name in names]
        if answer_format == "true_false":
            claim = rng.choice(self.claims)
            return build_claim_prompt(
                rng, [claim.format(one=one, other=other, **terms) for one, other in (pair, pair[::-1])]
            )
        one, other = rng.sample(pair, 2)
        question = rng.choice(self.questions).format(one=one, other=other, **terms)
        prompt = (
            build_option_prompt(rng, question, pair)
            if answer_format == "letter"
            else build_name_prompt(rng, question, answer_format, names, noun)
        )
        details = {"asks": "farther" if farther else "closer"}
        return prompt._replace(answers=[replace(answer, details=details) for answer in prompt.answers])
