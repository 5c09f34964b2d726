"""The text that a model is shown for an item."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from string import ascii_uppercase as LETTERS

from pgt_bench.parsing.kind_registry import get_answer_kind
from pgt_bench.parsing.option_references import group_interchangeable_options
from pgt_bench.types import Answer, Item

IMAGE_PLACEHOLDER = "<image>"  # marks an image's position in a prompt
OPTION_INSTRUCTION = "Answer with the option's letter only."


def build_option_answer(options: Sequence[str], correct_index: int) -> Answer:
    """Return the answer to a question whose lettered `options` are shown in this order."""
    return Answer("option", LETTERS[correct_index], tuple(options))


def format_option_lines(options: Sequence[str]) -> list[str]:
    return [f"({letter}) {text}" for letter, text in zip(LETTERS, options, strict=False)]


def format_choices(choices: Sequence[str]) -> str:
    return f"{', '.join(choices[:-1])} or {choices[-1]}"


def get_options(answer: Answer) -> tuple[str, ...]:
    """Return the lettered options, which are empty for a kind that has none."""
    return answer.choices if get_answer_kind(answer.kind).has_options else ()


def get_target_text(answer: Answer) -> str:
    """Return the target, with an option's letter replaced by its text."""
    return answer.choices[LETTERS.index(answer.target)] if get_options(answer) else answer.target


def build_prompt(item: Item) -> str:
    lines = [item.question, *format_option_lines(get_options(item.answer)), item.instruction]
    return "\n".join(line for line in lines if line)


def has_image_positions(prompt: str, image_count: int) -> bool:
    """Placeholders are positions only if there is one for each image. Otherwise they are text."""
    return 0 < image_count == prompt.count(IMAGE_PLACEHOLDER)


def interleave_images[T](prompt: str, images: Sequence[T], wrap_text: Callable[[str], T]) -> list[T]:
    """Return the parts of a message: `images` at the placeholders of `prompt`, or else before its text."""
    if not has_image_positions(prompt, len(images)):
        return [*images, wrap_text(prompt)]
    *labels, last = prompt.split(IMAGE_PLACEHOLDER)
    if not "".join(labels).strip():  # LLaVA's "<image>\nQuestion" is the same request as "Question"
        return [*images, wrap_text(last.lstrip())]
    parts: list[T] = []
    for label, image in zip(labels, images, strict=True):
        parts += [wrap_text(label), image] if label.strip() else [image]  # some servers reject a blank text
    return [*parts, wrap_text(last)] if last.strip() else parts


def get_leading_text(prompt: str, image_count: int) -> str:
    """Return the part of `prompt` that precedes its last image, which is empty if the images come first."""
    text = prompt.rpartition(IMAGE_PLACEHOLDER)[0] if has_image_positions(prompt, image_count) else ""
    return text if text.replace(IMAGE_PLACEHOLDER, "").strip() else ""


def format_with_placeholders(prompt: str, image_count: int, placeholder: str = IMAGE_PLACEHOLDER) -> str:
    """Return `prompt` with exactly one `placeholder` for each image, for a format that has only text."""
    escaped = escape_control_token(IMAGE_PLACEHOLDER)
    parts = interleave_images(
        prompt, [placeholder] * image_count, lambda text: text.replace(IMAGE_PLACEHOLDER, escaped)
    )
    return "".join(parts)


def format_llava_question(prompt: str, image_count: int) -> str:
    """In LLaVA's format, an image that precedes the question has a line of its own."""
    if get_leading_text(prompt, image_count):
        return prompt
    return "".join(interleave_images(prompt, [f"{IMAGE_PLACEHOLDER}\n"] * image_count, str))


def build_request_prompt(item: Item, image_count: int) -> str:
    """Return the prompt for a request with `image_count` images. A blind request has no placeholders."""
    prompt = build_prompt(item)
    if not image_count and has_image_positions(prompt, len(item.pictures)):
        return "".join(interleave_images(prompt, [""] * len(item.pictures), str))
    return prompt


def escape_control_token(token: str) -> str:
    """Insert a zero-width space into a control token such as <image>, so that it is tokenized as ordinary text."""
    return f"{token[0]}\u200b{token[1:]}"


def list_rotations(item: Item) -> list[Item]:
    """Return `item` with its options in every rotation, the original order first, or alone if it has no options.

    An option that refers to others keeps its index, and those that it refers to rotate among themselves.
    """
    if not (options := get_options(item.answer)):
        return [item]
    groups, rotations = group_interchangeable_options(options), []
    for shift in range(max(map(len, groups), default=1)):
        sources = {
            index: group[(offset + shift) % len(group)] for group in groups for offset, index in enumerate(group)
        }
        order = [sources.get(index, index) for index in range(len(options))]
        target = LETTERS[order.index(LETTERS.index(item.answer.target))]
        answer = replace(item.answer, target=target, choices=tuple(options[index] for index in order))
        rotations.append(replace(item, answer=answer))
    return rotations


def list_allowed_answers(answer: Answer) -> tuple[str, ...]:
    """Return every possible answer in the form of the target, or none if they are not a finite set that includes it."""
    options = get_options(answer)
    allowed = LETTERS[: len(options)] if options else get_answer_kind(answer.kind).list_allowed_answers(answer)
    return tuple(dict.fromkeys(allowed)) if answer.target in allowed and len(allowed) > 1 else ()


def describe_open_answer(item: Item) -> str:
    """Return the error message for an item that has no `list_allowed_answers`."""
    return (
        f"item '{item.id}' has the {item.answer.kind} answer '{item.answer.target:.40}', which is not one of a finite "
        "set of options, words or counts from 0 to 20. Omit that task, or --likelihood."
    )


def list_baseline_replies(answer: Answer) -> tuple[str, ...]:
    """Return replies of the requested form that reveal nothing about the correct one."""
    return get_answer_kind(answer.kind).list_baseline_replies(answer)
