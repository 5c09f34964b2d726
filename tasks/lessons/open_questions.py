"""Open questions in prompts that no built-in recipe trains on. They show whether training broke ordinary questions."""

from collections import Counter
from itertools import permutations

from pgt_bench.hashing import create_rng
from pgt_bench.scenes.labels import pluralize
from pgt_bench.types import Answer, Context, Item, ItemSet, Picture

from .facts import classify_relation, list_unambiguous
from .images import generate_training_image

INSTRUCTIONS = {
    "default": "Answer with a single word, number or short phrase.",  # what a user's own items get
    "llava": "Answer the question using a single word or phrase.",
    "terse": "State the result alone, as tersely as possible.",
    "none": "",
}
SIDES = ("left", "right")
type Question = tuple[str, str, Answer]  # topic, text, answer


def build_side_question(subject: str, anchor: str, side: str) -> Question:
    return "side", f"Is the {subject} to the left or to the right of the {anchor}?", Answer("word", side, SIDES)


def build_count_question(plural_label: str, count: int) -> Question:
    return "count", f"How many {plural_label} are there in the image?", Answer("number", str(count))


def build_items(key: str, picture: Picture, question: Question) -> list[Item]:
    """Ask the question under each instruction. `key` names the image, which is the items' cluster."""
    topic, text, answer = question
    return [
        Item(f"{key}.{topic}.{name}", (picture,), text, answer, key, instruction, facets=facets)
        for name, instruction in INSTRUCTIONS.items()
        for facets in [{"topic": topic, "instruction": name}]
    ]


def build_open_questions(context: Context) -> ItemSet:
    def build_block(index: int) -> list[Item]:
        image = generate_training_image(context, index)
        rng = create_rng(context.task, context.version, context.split, context.seed, index)
        counts = Counter(visible.label for visible in image.objects)
        unclear_labels = {visible.label for visible in image.objects if not visible.is_clear}
        countable = [label for label in counts if label not in unclear_labels]
        side = SIDES[(index + index // 4) % 2]  # the arrangements repeat every four images
        pairs = [
            (subject.label, anchor.label)
            for subject, anchor in permutations(list_unambiguous(image.objects), 2)
            if classify_relation(subject, anchor, image.objects[0], SIDES) == side
        ]
        if (label := max(countable, key=counts.__getitem__, default=None)) and counts[label] > 1:
            question = build_count_question(pluralize(label), counts[label])
        elif pairs:
            question = build_side_question(*rng.choice(pairs), side)
        else:
            return []
        return build_items(f"{context.task}-{context.split}-{context.seed}-{index}", image.picture, question)

    return ItemSet(build_block)
