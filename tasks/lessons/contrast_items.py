"""A block is one image, and optionally its mirror image, with several contrasts: two questions in one wording."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from pgt_bench.errors import InputError
from pgt_bench.hashing import create_rng
from pgt_bench.types import Context, Item, ItemSet

from .augmentation import TrainingImage
from .contrast_facts import ContrastTopic, list_facts, sample_contrast
from .contrast_prompts import Form, Style, ask_contrast, supports_form
from .images import generate_collage, generate_training_image
from .prompts import Asked

Share = Annotated[float, Field(ge=0, le=1)]


def build_contrast_items(
    context: Context,
    *,
    scene: Literal["room", "collage"],
    contrasts: PositiveInt,
    topics: dict[ContrastTopic, PositiveInt],
    forms: dict[Form, PositiveInt],
    terse_share: Share,
    sorted_share: Share,
    mirrored: bool,
) -> ItemSet:
    pairs = [(topic, form) for topic in topics for form in forms if supports_form(topic, form)]
    if not pairs:
        raise InputError(f"Task {context.task}: none of the `topics` can be asked in one of the `forms`.")
    generate_image = generate_collage if scene == "collage" else generate_training_image
    stream = context.task, context.version, context.split, context.seed

    def generate_questions(image: TrainingImage, index: int) -> Iterator[tuple[Asked, dict[str, str]]]:
        # Stages of a recipe that differ in a parameter ask new questions about the same images.
        rng = create_rng(*stream, index, contrasts, topics, forms, terse_share, sorted_share)
        facts = {topic: list_facts(image, topic, rng) for topic in topics}
        available = [(topic, form) for topic, form in pairs if facts[topic]]
        weights = [topics[topic] * forms[form] for topic, form in available]
        for topic, form in rng.choices(available, weights, k=contrasts) if available else ():
            style = Style(form, rng.random() < terse_share, rng.random() < sorted_share)
            for asked in ask_contrast(sample_contrast(facts[topic], rng), style, rng):
                yield asked, {"topic": topic, "format": form}

    def build_block(index: int) -> list[Item]:
        original, key = generate_image(context, index), f"{context.task}-{context.split}-{context.seed}-{index}"
        items: list[Item] = []
        for image in [original, original.mirror_horizontally()] if mirrored else [original]:
            for (question, instruction, answer), facets in generate_questions(image, index):
                items.append(
                    Item(f"{key}.{len(items)}", (image.picture,), question, answer, key, instruction, facets=facets)
                )
        return items

    return ItemSet(build_block)
