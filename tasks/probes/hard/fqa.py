"""3DFQA where every object named exists: the spatial premise may be false, or the answer depends on distances."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Annotated, Literal

from pydantic import Field

from pgt_bench.scenes.relations import PHRASES
from pgt_bench.types import Context, ItemSet
from pgt_bench.types.scene import SceneObject

from ..blocks import BlockConfig, ProbeQuestion, QuestionPair, Sampler, build_hard_items
from ..fqa import TEMPLATES, Fact, find_nearer_facts, find_taller_facts
from ..parsing.grammar import build_fqa_answer
from ..rooms import Room
from .contrasts import COLOR_NAMES, find_contrasts, sample_contrast

_COLOR_TEMPLATES = ("What color is the {}?", "Which color does the {} have?", "What is the color of the {}?")
_INSTRUCTION = (
    'If the question assumes a position that is false, answer "No." Otherwise give a short answer, then the ID numbers '
    "marked on all objects in the question and the answer."
)


def build_items(
    context: Context,
    *,
    amounts: BlockConfig,
    questions: Annotated[list[Literal["nearer", "color", "taller"]], Field(min_length=1)],
) -> ItemSet:
    return build_hard_items(context, amounts, partial(_sample_pair, questions))


def _sample_pair(kinds: Sequence[str], sampler: Sampler, first: Room, second: Room) -> QuestionPair | None:
    if (kind := kinds[sampler.pair_index % len(kinds)]) == "nearer":
        return _sample_nearer_pair(sampler, first, second)
    positive, negative = sampler.rng.sample((first, second), 2)
    pair = _sample_premise_pair(kind, sampler, positive, negative)
    return pair if pair is None or positive is first else pair[::-1]


def _list_shared_objects(room: Room, twin: Room) -> list[SceneObject]:
    return [scene_object for label, scene_object in room.unique_objects.items() if label in twin.unique_objects]


@lru_cache(maxsize=2)
def _index_nearer_facts(room: Room, twin: Room) -> dict[tuple[str, ...], Fact]:
    """Return the facts by the labels of the subject, the nearer option and the farther one."""
    shared = _list_shared_objects(room, twin)
    return {
        (subject.label, *(option.label for option in fact.options)): fact
        for subject in shared
        for fact in find_nearer_facts(room, subject, [other for other in shared if other != subject])
    }


def _sample_nearer_pair(sampler: Sampler, first: Room, second: Room) -> QuestionPair | None:
    """Each option is the nearer one in one twin."""
    facts, twin_facts = _index_nearer_facts(first, second), _index_nearer_facts(second, first)
    pairs = [
        (fact, twin_fact)
        for (subject, near, far), fact in facts.items()
        if (twin_fact := twin_facts.get((subject, far, near)))
    ]
    if not pairs:
        return None
    fact, twin_fact = sampler.choose(pairs, lambda pair: pair[0].subject.label)
    template, facets = sampler.choose_template(TEMPLATES["nearer"])
    text, subjects = fact.format_question(sampler.rng, template, fact.subject.label), [fact.subject.label]
    facets |= {"question": "nearer", "answerable": "yes"}
    return (
        ProbeQuestion(text, _INSTRUCTION, fact.answer, facets, subjects),
        ProbeQuestion(text, _INSTRUCTION, twin_fact.answer, facets, subjects),
    )


def _sample_premise_pair(kind: str, sampler: Sampler, positive: Room, negative: Room) -> QuestionPair | None:
    """The premise fits one object of `positive`, and none of `negative`."""
    contrasts = [
        entry for entry in find_contrasts(positive, negative) if kind != "color" or entry.target.color in COLOR_NAMES
    ]
    if not contrasts:
        return None
    description, target, anchor = sample_contrast(sampler, contrasts)
    template, facets = sampler.choose_template(_COLOR_TEMPLATES if kind == "color" else TEMPLATES[kind])
    if kind == "color":
        text, answer = (
            template.format(target.label),
            build_fqa_answer([COLOR_NAMES[target.color]], [target.id, anchor.id]),
        )
    else:
        others = [other for other in _list_shared_objects(positive, negative) if other not in (target, anchor)]
        if not (facts := list(find_taller_facts(positive, target, others))):
            return None
        fact = sampler.rng.choice(facts)
        text, details = fact.format_question(sampler.rng, template, target.label), fact.answer.details
        answer = build_fqa_answer(details["references"], [*details["ids"], anchor.id], details["rivals"])
    text = f"Consider {description.format_text(sampler.rng)}. {text}"
    facets |= {"question": kind, "relation": PHRASES[description.relation][0]}
    subjects = [target.label, answer.target]  # the target keeps two declined questions from counting as duplicates
    return (
        ProbeQuestion(text, _INSTRUCTION, answer, facets | {"answerable": "yes"}, subjects),
        ProbeQuestion(text, _INSTRUCTION, build_fqa_answer(), facets | {"answerable": "no"}, subjects),
    )
