"""The wordings and answer forms of the questions."""

import random
from collections.abc import Mapping
from typing import Literal, NamedTuple

from pgt_bench.prompts import OPTION_INSTRUCTION, build_option_answer, format_choices
from pgt_bench.scenes.labels import add_article, is_plural, pluralize_noun
from pgt_bench.task_kit.twins import Twin, TwinVariant
from pgt_bench.types import Answer

from .pairing import Skill, TwinSpec, Variant

type Form = Literal["open", "lettered", "statement"]

TRAINING_WORDING_COUNT = 3  # the wordings after these are never trained on


class Wording(NamedTuple):
    question: str
    statement: str


# Fields: {label} "dog", {a_label} "a dog", {labels} "dogs", {be} "is", {other} "cat", {answer} "left" or "2".
WORDINGS: Mapping[Skill, tuple[Wording, ...]] = {
    "relation": (
        Wording(
            "{be} the {label} to the left or to the right of the {other} in the image?",
            "In the image, the {label} {be} to the {answer} of the {other}.",
        ),
        Wording(
            "In this picture, on which side of the {other} {be} the {label}, left or right?",
            "In this picture, the {label} {be} on the {answer} side of the {other}.",
        ),
        Wording(
            "From the camera's viewpoint, {be} the {label} right or left of the {other}?",
            "From the camera's viewpoint, the {label} {be} {answer} of the {other}.",
        ),
        Wording(
            "Where {be} the {label} in the photo, relative to the {other}: on the left or on the right?",
            "Relative to the {other}, the {label} {be} on the {answer} in the photo.",
        ),
        Wording(
            "Find the {other}. As you see it, do you have to look right or left from there to find the {label}?",
            "As you see it, you have to look {answer} from the {other} to find the {label}.",
        ),
        Wording(
            "Compared with the {other}, {be} the {label} nearer to the left edge or the right edge of the frame?",
            "The {label} {be} nearer to the {answer} edge of the frame than the {other}.",
        ),
        Wording(
            "As you look at this photo, {be} the {label} to the left or to the right of the {other}?",
            "As you look at this photo, the {label} {be} to the {answer} of the {other}.",
        ),
        Wording(
            "Find the {other} first. On which side of it, from the viewer's perspective, do you see the {label}: "
            "left or right?",
            "Taking the {other} as the reference, the viewer sees the {label} on the {answer} side.",
        ),
        Wording(
            "Which word, left or right, describes the position of the {label} relative to the {other} "
            "in the camera's view?",
            "The position of the {label} in the camera's view is {answer} of the {other}.",
        ),
    ),
    "count": (
        Wording("How many {labels} are in the image?", "The number of {labels} in the image is {answer}."),
        Wording("Count the {labels} in this picture.", "Counting the {labels} in this picture gives {answer}."),
        Wording("How many {labels} can you see?", "The count of visible {labels} is exactly {answer}."),
        Wording("What is the total number of {labels} in the photo?", "The photo's total of {labels} is {answer}."),
        Wording("Tell me how many {labels} this scene shows.", "A tally of this scene's {labels} comes to {answer}."),
        Wording("I am listing the {labels} here. What quantity should I record?", "Quantity of {labels}: {answer}."),
        Wording(
            "How many {labels} can you spot in this shot?",
            "The number of {labels} you can spot in this shot is {answer}.",
        ),
        Wording(
            "Please count the {labels} in the picture and tell me the total.",
            "Counting the {labels} in the picture gives a total of {answer}.",
        ),
        Wording(
            "I need a tally of the {labels} shown here. What does it come to?",
            "A tally of the {labels} shown here comes to {answer}.",
        ),
    ),
    "presence": (
        Wording("{be} there {a_label} in the image?", "There {be} {a_label} in the image."),
        Wording("Does this picture contain {a_label}?", "This picture contains {a_label}."),
        Wording("Can you see {a_label}?", "You can see {a_label} here."),
        Wording("Does the photo show any {labels}?", "The photo shows {a_label}."),
        Wording("{be} {a_label} present anywhere in this scene?", "{a_label} {be} present in this scene."),
        Wording("I am looking for {a_label}. Would I find that here?", "A search here would find {a_label}."),
        Wording("Can you spot {a_label} anywhere in this shot?", "You can spot {a_label} somewhere in this shot."),
        Wording(
            "I'm looking for photos that show {a_label}. Is this one of them?", "This is a photo that shows {a_label}."
        ),
        Wording(
            "Yes or no: do the things pictured here include {a_label}?", "The things pictured here include {a_label}."
        ),
    ),
}


def build_twin(skill: Skill, spec: TwinSpec, form: Form, wording_number: int, rng: random.Random) -> Twin[Variant]:
    wording, label = WORDINGS[skill][wording_number - 1], spec.labels[0]
    # A presence statement always claims "yes". Any claim is true of exactly one variant.
    claim = "yes" if skill == "presence" else rng.choice(spec.variants).answer
    options = rng.sample(spec.choices, len(spec.choices))
    text = (wording.statement if form == "statement" else wording.question).format(
        label=label,
        a_label=add_article(label),
        labels=pluralize_noun(label),
        be="are" if is_plural(label) else "is",
        other=spec.labels[-1],
        answer=claim,
    )

    def build_answer(target: str) -> Answer:
        if form == "lettered":
            return build_option_answer(options, options.index(target))
        if form == "statement":
            return Answer("word", "true" if target == claim else "false", ("true", "false"))
        return Answer("number" if skill == "count" else "word", target, spec.choices)

    variants = [
        TwinVariant(variant, build_answer(variant.answer), {"count": int(variant.answer)} if skill == "count" else {})
        for variant in rng.sample(spec.variants, 2)
    ]
    choices = variants[0].answer.choices
    instruction = OPTION_INSTRUCTION if form == "lettered" else f"Answer with {format_choices(choices)}."
    facets = {"format": form, "wording": str(wording_number), "class": label}
    return Twin(text[0].upper() + text[1:], instruction, variants, facets)
