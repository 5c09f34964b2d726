"""Whether a model still describes photographs, and answers plain questions without an image."""

import re
from dataclasses import replace

from pgt_bench.parsing.answer_kinds import AnswerKind
from pgt_bench.parsing.kind_registry import register_answer_kind
from pgt_bench.registry import find_task
from pgt_bench.types import Answer, Context, Grade, Item, ItemSet

KNOWLEDGE = {
    "What is the capital of France?": "paris",
    "What is the capital of Japan?": "tokyo",
    "What is the capital of Italy?": "rome",
    "What colour is a ripe banana?": "yellow",
    "What colour is grass?": "green",
    "How many legs does a dog have?": "4|four",
    "How many days are in a week?": "7|seven",
    "What is two plus three?": "5|five",
    "Which animal says moo?": "cow",
    "What do bees make?": "honey",
    "Which planet do we live on?": "earth",
    "What is frozen water called?": "ice",
    "Which day comes after Monday?": "tuesday",
    "Which month comes first in the year?": "january",
    "What is the opposite of hot?": "cold",
    "Which language is spoken in Germany?": "german",
    "Who wrote Hamlet?": "shakespeare",
    "Which is the largest ocean?": "pacific",
    "What is a baby cat called?": "kitten",
    "Which season is the coldest?": "winter",
}


def grade_mention(text: str, answer: Answer, cut_off: bool) -> Grade:
    """A reply is correct if it has one of the words in the target, which are separated by "|"."""
    match = re.search(rf"\b({answer.target})", text, re.IGNORECASE)
    return Grade(match[0] if match else "not mentioned", bool(match))


register_answer_kind("mention", AnswerKind(grade_mention, list_baseline_replies=lambda _: ("A photo.",)))


def build_description_items(context: Context) -> ItemSet:
    """The ID of a What'sUp A photograph names its small object first."""
    item_set = find_task("whatsup_a").open("test", context.seed, data=context.data)

    def convert_item(item: Item) -> Item:
        noun = item.id.partition("_")[0].rpartition("-")[2].rstrip("s")
        return replace(item, question="Describe this photo.", instruction="", answer=Answer("mention", noun), sets={})

    return ItemSet(lambda index: list(map(convert_item, item_set.block(index))), item_set.blocks)


def build_knowledge_items(context: Context) -> ItemSet:
    items = [Item(question, (), question, Answer("mention", words), question) for question, words in KNOWLEDGE.items()]
    return ItemSet(lambda index: [items[index]], len(items))
