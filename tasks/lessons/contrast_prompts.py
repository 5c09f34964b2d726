"""Asks both facts of a contrast in one wording, with the same candidates in the same order."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import yaml

from pgt_bench.prompts import OPTION_INSTRUCTION, build_option_answer, format_choices
from pgt_bench.scenes.labels import add_article, pluralize_noun
from pgt_bench.types import Answer

from .facts import Fact
from .prompts import RELATION_PHRASES, Asked

Form = Literal["open", "either", "statement", "letter", "caption", "told"]
_VERDICTS = (["yes", "no"], ["true", "false"])
_TOPICS_WITHOUT = {
    "open": ("extreme",),
    "statement": ("extreme", "count"),
    "caption": ("extreme", "count", "presence"),
}


@dataclass(frozen=True)
class Style:
    form: Form
    is_terse: bool  # a minimal wording with no instruction, which has a third of the tokens
    is_sorted: bool  # the candidates are in alphabetical order, and a statement claims the first of them


class _Template(NamedTuple):
    text: str
    takes_phrases: bool  # "to the left of" instead of "left"


def supports_form(topic: str, form: Form) -> bool:
    return topic not in _TOPICS_WITHOUT.get(form, ())


def ask_contrast(facts: tuple[Fact, Fact], style: Style, rng: random.Random) -> Iterator[Asked]:
    """A fact without a contrast is asked again with the opposite claim, or with its options rotated."""
    is_binary = style.form in ("either", "statement") and facts[0].topic != "count"
    candidate_count = 2 if is_binary else rng.choice((2, 2, 3, 4, 4, 5))
    seed = rng.getrandbits(64)
    values = sorted({value for fact in facts for value in (fact.correct, *fact.incorrect)})
    ranks = {value: index if style.is_sorted else rng.random() for index, value in enumerate(values)}
    for index, fact in enumerate(facts):
        candidates = sorted([fact.correct, *fact.incorrect][:candidate_count], key=ranks.__getitem__)
        claims = [value for value in candidates if value in (fact.correct, fact.incorrect[0])]
        if index == 1 and fact == facts[0]:
            if style.form in ("open", "either"):
                return
            candidates, claims = candidates[1:] + candidates[:1], claims[::-1]
        yield _PromptBuilder(fact, candidates, claims[0], style.is_terse, random.Random(seed)).build_prompt(style.form)


@cache
def _load_wordings(is_terse: bool) -> dict[str, list[str]]:
    path = Path(__file__).with_name("terse_wordings.yaml" if is_terse else "wordings.yaml")
    wordings: dict[str, list[str]] = yaml.safe_load(path.read_bytes())
    return wordings


class _PromptBuilder:
    def __init__(self, fact: Fact, candidates: list[str], claim: str, is_terse: bool, rng: random.Random) -> None:
        self._fact, self._candidates, self._claim, self._is_terse, self._rng = fact, candidates, claim, is_terse, rng
        self._wordings = _load_wordings(is_terse)
        self._phrase_index = rng.randrange(1 if is_terse else 3)  # one for all candidates, so that none stands out

    def build_prompt(self, form: Form) -> Asked:
        fact, rng, options = self._fact, self._rng, self._candidates
        if form == "statement":
            return self._build_verification()
        if form in ("open", "either"):
            is_named = form == "either" and f"{fact.topic}_either" in self._wordings and rng.random() < 0.85
            has_list = form == "either" and (not is_named or rng.random() < 0.3)
            question = self._fill_template(self._select_template("either" if is_named else "open"))
            instruction = self._sample_instruction(sorted(options) if fact.topic == "count" else options, has_list)
            is_count = fact.topic == "count"
            return (
                question,
                instruction,
                Answer("number", fact.correct) if is_count else Answer("word", fact.correct, tuple(options)),
            )
        if form == "caption":
            question, template = self._sample_template("selection"), self._select_template("statement")
            options = [self._fill_template(template, value) for value in options]
        elif form == "told":  # teaches what a letter means, apart from seeing the answer
            question = f"It is {fact.correct}."
        else:
            question = self._fill_template(
                self._select_template("either" if len(options) == 2 and rng.random() < 0.6 else "open")
            )
        return (
            question,
            self._sample_letter_instruction(),
            build_option_answer(options, self._candidates.index(fact.correct)),
        )

    def _build_verification(self) -> Asked:
        rng, claim = self._rng, "yes" if self._fact.topic == "presence" else self._claim
        verdict_index = int(claim != self._fact.correct)
        if self._fact.topic in ("side", "relation") and not self._is_terse and rng.random() < 0.3:
            verdicts, question = _VERDICTS[0], self._fill_template(self._select_template("polar"), claim)
            return (
                question,
                self._sample_instruction(verdicts, rng.random() < 0.3),
                Answer("word", verdicts[verdict_index], ("yes", "no")),
            )
        question = self._sample_template("verification").format(
            statement=self._fill_template(self._select_template("statement"), claim)
        )
        verdicts = rng.choice(_VERDICTS[: 1 if self._is_terse else 2])
        if not self._is_terse and rng.random() < 0.2:
            options = [verdict.capitalize() for verdict in (verdicts if rng.random() < 0.75 else verdicts[::-1])]
            answer = build_option_answer(options, options.index(verdicts[verdict_index].capitalize()))
            return question, self._sample_letter_instruction(), answer
        return (
            question,
            self._sample_instruction(verdicts, True),
            Answer("word", verdicts[verdict_index], tuple(verdicts)),
        )

    def _sample_template(self, key: str) -> str:
        return self._rng.choice(self._wordings.get(key, [""]))

    def _sample_letter_instruction(self) -> str:
        is_default = not self._is_terse and self._rng.random() < 0.2
        return OPTION_INSTRUCTION if is_default else self._sample_template("letter_instruction")

    def _sample_instruction(self, choices: list[str], has_list: bool) -> str:
        """Return an instruction that lists the choices, or else a generic one or none."""
        if has_list:
            return self._sample_template("choice_instruction").format(choices=format_choices(choices))
        return self._sample_template("short_instruction") if self._rng.random() < 0.7 else ""

    def _select_template(self, kind: Literal["open", "either", "statement", "polar"]) -> _Template:
        """A side is also a relation. A topic that has no template of `kind` has one kind of question only."""
        fact = self._fact
        topic = "relation" if fact.topic == "side" and (kind == "polar" or self._rng.random() < 0.35) else fact.topic
        keys = (f"{topic}_{suffix}" for suffix in (kind, "open", "either", "polar"))
        return _Template(self._sample_template(next(key for key in keys if key in self._wordings)), topic == "relation")

    def _fill_template(self, template: _Template, value: str = "") -> str:
        fact = self._fact
        value, first, second = (
            RELATION_PHRASES[text][self._phrase_index] if text and template.takes_phrases else text
            for text in (value, *self._candidates[:2])
        )
        text = template.text.format(
            subject=fact.subject,
            a_subject=fact.subject and add_article(fact.subject),
            subjects=pluralize_noun(fact.subject),
            anchor=fact.anchor,
            a_anchor=fact.anchor and add_article(fact.anchor),
            relation=fact.relation,
            value=value,
            first=first,
            second=second,
        )
        return text if template.text.startswith("{subject") else text[0].upper() + text[1:]
