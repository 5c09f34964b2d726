"""Asks every twin of a `photos` task in every form and wording, each under another instruction."""

from dataclasses import replace
from itertools import product

from pgt_bench.tasks.lessons.open_questions import INSTRUCTIONS
from pgt_bench.tasks.photos.fairness import Filters
from pgt_bench.tasks.photos.items import build_items
from pgt_bench.tasks.photos.pairing import Skill
from pgt_bench.tasks.photos.questions import Form

from pgt_bench.prompts import build_option_answer
from pgt_bench.types import Answer, Context, Item, ItemSet

LLAVA_LETTER_INSTRUCTION = "Answer with the option's letter from the given choices directly."


def vary_instruction(item: Item, form: Form, variant_index: int) -> Item:
    """Variant 2 keeps the instruction of the `photos` task, which lists the allowed answers."""
    answer = item.answer
    match form, variant_index:
        case "open", 0 | 1:
            answer = Answer("number", answer.target) if answer.kind == "number" else answer
            return replace(item, instruction=INSTRUCTIONS[("llava", "default")[variant_index]], answer=answer)
        case "lettered", 0 | 1:
            return replace(item, instruction=(LLAVA_LETTER_INSTRUCTION, "Respond with A, B, C or D.")[variant_index])
        case "statement", 0:
            answer = Answer("word", "yes" if answer.target == "true" else "no", ("yes", "no"))
            question = f'Is this statement about the image true? "{item.question}"'
            return replace(item, question=question, instruction=INSTRUCTIONS["llava"], answer=answer)
        case "statement", 1:
            answer = build_option_answer(("True", "False"), int(answer.target == "false"))
            return replace(item, instruction=LLAVA_LETTER_INSTRUCTION, answer=answer)
    return item


def build_crossed_items(context: Context, *, skill: Skill, forms: list[Form], wordings: list[int]) -> ItemSet:
    photo_context, filters = replace(context, task=f"photo_{skill}"), Filters(min_area=0.01, max_count=4)
    item_sets = {
        (form, variant_index): build_items(
            photo_context, skill=skill, forms=[form], wordings=[wording], filters=filters
        )
        for form, (variant_index, wording) in product(forms, enumerate(wordings))
    }

    def build_block(index: int) -> list[Item]:
        return [
            replace(
                vary_instruction(item, form, variant_index % 3),
                id=f"{item.id}.{prompt}",
                sets={"twin": f"{item.sets['twin']}.{prompt}"},
                facets={"format": form, "prompt": prompt},
            )
            for (form, variant_index), item_set in item_sets.items()
            for prompt in [f"{form} {wordings[variant_index]}"]
            for item in item_set.block(index)
        ]

    twin_count = next(iter(item_sets.values())).blocks
    return ItemSet(build_block, twin_count, twin_count and 2 * twin_count * len(item_sets))
