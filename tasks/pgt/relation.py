"""Whether a marker is left of, right of, above or below another. The twin swaps their colors."""

import random
from collections.abc import Sequence
from typing import Literal

from pgt_bench.pictures.layouts import Layout
from pgt_bench.pictures.markers import COLORS, PlainShape
from pgt_bench.prompts import OPTION_INSTRUCTION, build_option_answer
from pgt_bench.task_kit.balanced_sampling import BalancedSampler
from pgt_bench.task_kit.twins import Twin, TwinVariant
from pgt_bench.types import Answer, Context, ItemSet

from .placement import OccupancyMap
from .plain_markers import create_distractors, create_plain_marker
from .twins import Background, create_marker_item_set, require_positive

Format = Literal["word", "true_false", "letter"]

_AXES = (("left", "right"), ("above", "below"))  # the word for the lower coordinate comes first
_PHRASES = {"left": "to the left of", "right": "to the right of", "above": "above", "below": "below"}
_COMPARISONS = {"left": "farther left", "right": "farther right", "above": "higher up", "below": "lower down"}
_DIRECTIONS = {"left": "horizontal", "right": "horizontal", "above": "vertical", "below": "vertical"}

_WORD_QUESTIONS = (
    "Is the {subject} {phrase} or {other_phrase} the {anchor}?",
    "Where does the {subject} lie compared with the {anchor}: {word} or {other_word}?",
    "Find the {subject} and the {anchor}. Is the first one {phrase} the second, or {other_phrase} it?",
    "Which word gives the position of the {subject} against the {anchor}, {word} or {other_word}?",
    "Take the {anchor} as the reference. Does the {subject} sit {phrase} it or {other_phrase} it?",
)
_WORD_INSTRUCTIONS = ("Answer with one word.", "Reply with a single word.", "Give just the word.")
# A marker that is far above and a little to the left is hardly "to the left", so a statement names its axis.
_STATEMENTS = (
    "The {subject} is {comparison} than the {anchor}. Is that true or false?",
    "True or false: the {subject} lies {comparison} in the picture than the {anchor}.",
    "Going by {direction} position alone, the {subject} is {phrase} the {anchor}. True or false?",
    "Check this claim about {direction} position: the {subject} sits {phrase} the {anchor}.",
)
_STATEMENT_INSTRUCTIONS = ("Answer true or false.", "Reply with one word, true or false.")
_LETTER_QUESTIONS = (  # with the form of their options
    ("Where does the {subject} lie compared with the {anchor}?", "{word}"),
    ("Take the {anchor} as the reference. Where is the {subject}?", "{phrase} it"),
    ("Which statement fits the picture better?", "The {subject} is {phrase} the {anchor}."),
    ("Complete the sentence: the {subject} is ...", "{comparison} than the {anchor}"),
)


def relation_items(
    context: Context,
    *,
    formats: list[Format],
    markers: list[PlainShape],
    backgrounds: list[Background],
    gaps: list[float],
    offsets: list[float],
    sizes: list[float],
    distractors: list[int],
) -> ItemSet:
    require_positive(context, gaps=gaps, sizes=sizes)

    def build_twin(sampler: BalancedSampler, rng: random.Random) -> Twin[Layout]:
        answer_format, format_sampler = sampler.branch("format", formats)
        words = format_sampler.sample_level("axis", _AXES)
        shape, size = sampler.sample_level("marker", markers), sampler.sample_level("size", sizes)
        gap, offset = sampler.sample_level("gap", gaps), sampler.sample_level("offset", offsets)
        distractor_count = sampler.sample_level("distractors", distractors)

        occupancy = OccupancyMap(rng, size, size / 2)
        steps = (size + gap, rng.choice((-offset, offset)))
        pair = occupancy.reserve_pair(*(steps if words == _AXES[0] else steps[::-1]))
        colors = rng.sample(list(COLORS), 2)
        points = [occupancy.reserve_point() for _ in range(distractor_count)]
        distractor_markers = create_distractors(rng, shape, colors, points, size)
        first, second = (
            create_plain_marker(rng, shape, color, point, size) for color, point in zip(colors, pair, strict=True)
        )
        swapped = first._replace(color=second.color), second._replace(color=first.color)

        offered_words = rng.sample(words, 2)
        question, instruction, answers = _build_question(
            rng, answer_format, offered_words, *(f"{color} {shape}" for color in colors)
        )
        variants = [
            TwinVariant(Layout((*named, *distractor_markers)), answers[offered_words.index(word)], {"relation": word})
            for word, named in zip(words, ((first, second), swapped), strict=True)
        ]
        facets = {"gap": gap, "offset": offset, "size": size, "distractors": distractor_count}
        return Twin(question, instruction, variants, {"format": answer_format, "marker": shape, **facets})

    return create_marker_item_set(context, backgrounds, build_twin)


def _build_question(
    rng: random.Random, answer_format: Format, offered_words: Sequence[str], subject: str, anchor: str
) -> tuple[str, str, list[Answer]]:
    """Return the question, the instruction, and for each of `offered_words` the answer if that relation is true."""

    def fill_template(template: str, word: str, other_word: str) -> str:
        terms = {"phrase": _PHRASES[word], "comparison": _COMPARISONS[word], "direction": _DIRECTIONS[word]}
        other = {"other_word": other_word, "other_phrase": _PHRASES[other_word]}
        return template.format(subject=subject, anchor=anchor, word=word, **terms, **other)

    if answer_format == "letter":
        question, option = rng.choice(_LETTER_QUESTIONS)
        options = [fill_template(option, *offered_words), fill_template(option, *offered_words[::-1])]
        answers = [build_option_answer(options, correct_index) for correct_index in (0, 1)]
        return fill_template(question, *offered_words), OPTION_INSTRUCTION, answers
    if answer_format == "word":
        question, instruction = rng.choice(_WORD_QUESTIONS), rng.choice(_WORD_INSTRUCTIONS)
        choices = tuple(offered_words)
    else:
        question, instruction, choices = rng.choice(_STATEMENTS), rng.choice(_STATEMENT_INSTRUCTIONS), ("true", "false")
    return fill_template(question, *offered_words), instruction, [Answer("word", choice, choices) for choice in choices]
