"""A block is one image with many questions, since encoding an image costs as much as ten of them."""

from pydantic import PositiveInt

from pgt_bench.errors import InputError
from pgt_bench.hashing import create_rng
from pgt_bench.types import Context, Item, ItemSet

from .facts import FACT_GENERATORS, Topic
from .images import generate_training_image
from .prompts import Format, build_question


def lesson_items(
    context: Context, *, per_picture: PositiveInt, topics: dict[Topic, PositiveInt], asked_as: dict[Format, PositiveInt]
) -> ItemSet:
    if not (topics and asked_as):
        raise InputError(f"Task {context.task}: 'topics' and 'asked_as' must each give at least one weight.")

    def build_block(index: int) -> list[Item]:
        image = generate_training_image(context, index)
        rng = create_rng(context.task, context.version, context.split, context.seed, index)
        facts = {topic: matches for topic in topics if (matches := list(FACT_GENERATORS[topic](image.objects, rng)))}
        # Count questions are most informative where a class occurs more than once.
        has_repeats = len({visible.label for visible in image.objects}) < len(image.objects)
        weights = [topics[topic] * ((3 if has_repeats else 0.4) if topic == "count" else 1) for topic in facts]
        key, items = f"{context.task}-{context.split}-{context.seed}-{index}", []
        for number in range(per_picture if facts else 0):
            (topic,) = rng.choices(list(facts), weights)
            (answer_format,) = rng.choices(list(asked_as), list(asked_as.values()))
            question, instruction, answer = build_question(rng.choice(facts[topic]), answer_format, rng)
            facets = {"topic": topic, "format": answer_format}
            items.append(Item(f"{key}.{number}", (image.picture,), question, answer, key, instruction, facets=facets))
        return items

    return ItemSet(build_block)
