"""What'sUp (Kamath, Hessel and Chang): which caption fits, when the captions differ only in a preposition."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

from pgt_bench.errors import InputError
from pgt_bench.hashing import create_rng
from pgt_bench.prompts import OPTION_INSTRUCTION, build_option_answer, format_choices
from pgt_bench.task_kit.ordering import create_item_set, partition_by, shuffle_stratified
from pgt_bench.types import Answer, Context, Item, ItemSet

from .whatsup_files import Photo, SplitName, load_photos

_QUESTION = "Which caption describes the picture?"
_PHRASES = {
    "to the left of": "left",
    "to the right of": "right",
    "in front of": "in front",
    "behind": "behind",
    "under": "under",
    "on": "on",
}
_CAPTION = re.compile(rf"An? (?P<subject>.+?) (?P<phrase>{'|'.join(_PHRASES)}) (?:an? |the )?(?P<anchor>.+)", re.I)
_OPEN_RELATION = re.compile(r"\b(left|right|top|bottom|above|below|front|behind)\b")


@dataclass(frozen=True)
class _Statement:
    subject: str
    relation: str
    anchor: str


def controlled_items(
    context: Context,
    *,
    split: SplitName,
    official_size: int,
    relations: tuple[str, str, str, str],
    protocol: Literal["captions", "short"],
) -> ItemSet:
    """Subsets A and B: sets of four photographs of the same two objects. `relations` lists a set's two pairs."""
    sets = _group_into_sets(load_photos(split, context))
    # Seeded by the split, not the task, so that both protocols take the same photographs in the same order.
    rng = create_rng(split, context.seed)
    build_item = _build_caption_item if protocol == "captions" else _build_short_item
    blocks = []
    order = list(relations)
    for index, name in enumerate(rng.sample(sorted(sets), len(sets))):
        # A set shows one order of options, so its answers are one of each letter. Every four sets, each relation
        # has been at each index.
        order = rng.sample(order, len(order)) if index % len(order) == 0 else order[1:] + order[:1]
        members = sets[name]
        if unknown := sorted(members.keys() - relations):
            raise InputError(f"{members[unknown[0]].location()}: '{unknown[0]}' is not a relation of {split}.")
        block = []
        for relation in (relation for relation in relations if relation in members):
            item = build_item(members[relation], order)
            pair = relations[:2] if relation in relations[:2] else relations[2:]
            set_keys = {"pair": f"{name}/{pair[0]}"} if members.keys() >= set(pair) else {}
            set_keys |= {"set": name} if len(members) == len(relations) else {}
            item = replace(item, id=f"{name}/{relation}", cluster=f"{split}/{name}")
            block.append((members[relation], replace(item, sets=set_keys, facets={"relation": relation})))
        blocks.append(block)
    return create_item_set(blocks, Photo.build_pictures, official_size)


def _group_into_sets(photos: list[Photo]) -> dict[str, dict[str, Photo]]:
    """Group by the correct caption's two nouns: the hub's copy has no file names, and one wrong caption has a typo."""
    sets: dict[str, dict[str, Photo]] = {}
    occurrences: Counter[_Statement] = Counter()
    for photo in photos:
        statement = _parse_caption(photo.captions[0], photo)
        occurrences[statement] += 1
        repeat = f"-{occurrences[statement]}" if occurrences[statement] > 1 else ""
        name = f"{statement.subject}_{statement.anchor}{repeat}".replace(" ", "-")
        sets.setdefault(name, {})[statement.relation] = photo
    return sets


def _parse_caption(caption: str, photo: Photo) -> _Statement:
    match = _CAPTION.fullmatch(" ".join(caption.split()))
    if not match:
        raise InputError(f"{photo.location()}: the caption '{caption}' is not of the form 'A mug on a table'.")
    return _Statement(match["subject"].lower(), _PHRASES[match["phrase"].lower()], match["anchor"].lower())


def _build_caption_item(photo: Photo, order: list[str]) -> Item:
    indexes = {relation: index for index, relation in enumerate(order)}
    options = sorted(
        photo.captions, key=lambda caption: indexes.get(_parse_caption(caption, photo).relation, len(order))
    )
    answer = build_option_answer(options, options.index(photo.captions[0]))
    return Item("", (), _QUESTION, answer, "", OPTION_INSTRUCTION)


def _build_short_item(photo: Photo, order: list[str]) -> Item:
    statement = _parse_caption(photo.captions[0], photo)
    question = f"Where is the {statement.subject} in relation to the {statement.anchor}?"
    instruction = f"Answer with {format_choices(order)}."
    return Item("", (), question, Answer("word", statement.relation, tuple(order)), "", instruction)


def open_world_items(context: Context, *, split: SplitName, official_size: int) -> ItemSet:
    """The COCO and Visual Genome splits: one photograph, with a correct and a wrong caption."""
    rng = create_rng(split, context.seed)
    indexed_photos = list(enumerate(load_photos(split, context)))
    correct_indexes: dict[int, int] = {}
    for group in partition_by(indexed_photos, lambda entry: _find_relation(entry[1])):
        for start in range(0, len(group), 2):  # A and B equally often, for each relation
            correct_indexes.update(
                zip((index for index, _ in group[start : start + 2]), rng.sample((0, 1), 2), strict=False)
            )
    items = []
    for index, photo in indexed_photos:
        options = photo.captions[1:]
        options.insert(correct_indexes[index], photo.captions[0])
        answer = build_option_answer(options, correct_indexes[index])
        facets = {"relation": _find_relation(photo)}
        items.append(Item(str(index), (), _QUESTION, answer, "", OPTION_INSTRUCTION, facets=facets))
    keys = [lambda item: item.answer.target, lambda item: item.facets["relation"]]
    blocks = [[(indexed_photos[int(item.id)][1], item)] for item in shuffle_stratified(items, keys, rng)]
    return create_item_set(blocks, Photo.build_pictures, official_size)


def _find_relation(photo: Photo) -> str:
    """Return the relation word that only the correct caption has."""
    correct_words, wrong_words = (_OPEN_RELATION.findall(caption.lower()) for caption in photo.captions[:2])
    return next(iter(Counter(correct_words) - Counter(wrong_words)), "other")
