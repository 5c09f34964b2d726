"""Loads a public suite whose YAML file maps the columns of its tables to items."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

from pgt_bench.errors import InputError
from pgt_bench.grouping import group_by
from pgt_bench.hashing import create_rng
from pgt_bench.prompts import list_rotations
from pgt_bench.task_kit.ordering import create_item_set, partition_by, shuffle_stratified
from pgt_bench.task_kit.table_layout import fill_template
from pgt_bench.types import Context, Item, ItemSet

from .suite_copies import SuiteLocator
from .suite_pictures import PictureBuilder
from .suite_questions import build_question, select_instruction
from .suite_rows import SuiteRow
from .suite_schema import Source

_ID_COLUMNS = ("id", "idx", "index", "Index", "qid", "question_id")  # kept, to match other tools' replies
type _Block = list[tuple[SuiteRow, Item]]  # the items have no pictures yet


def load_suite(
    context: Context,
    *,
    official_size: int,
    sources: list[Source],
    path_pattern: re.Pattern[str],
    excluded_path_pattern: re.Pattern[str] | None = None,
    kind: str | None = None,
    choices: tuple[str, ...] = (),
    facets: Mapping[str, str] = {},
    sets: Mapping[str, str] = {},
    details: Mapping[str, str] = {},
    balance: tuple[str, ...] = ("answer",),
    rotates_options: bool = False,
    frame_count: int = 32,
) -> ItemSet:
    """Return the items of a published suite. No image is read until its block is requested.

    Args:
        official_size: The item count with rotations. A copy with fewer is partial, and one with more is an error.
        sources: The published layouts. The first one with `hub` is fetched if there is no local copy.
        path_pattern: Matches the lowercase paths that name this suite.
        excluded_path_pattern: Matches the paths of another split of it.
        kind: The answer kind, which by default follows from the row.
        choices: The allowed answers of a question without options.
        facets: Templates by name. A template is text with {column} placeholders.
        sets: Templates by name. Each gives the metric NAME_accuracy, which needs all items of a set to be correct.
        details: Templates for `Answer.details`.
        balance: The facets, or "answer", by which the order is stratified, outermost first.
        rotates_options: Whether each rotation of the options is an item.
        frame_count: The number of frames to take from a video.
    """
    if unknown := set(balance) - {"answer", *facets}:
        raise InputError(f"{context.task}: `balance` lists '{min(unknown)}', which is neither `answer` nor a facet.")
    templates = [*facets.values(), *sets.values(), *details.values()]
    copy = SuiteLocator(sources, templates, path_pattern, excluded_path_pattern).select_copy(context)

    def build_items(row: SuiteRow) -> list[Item]:
        question, answer = build_question(row, kind, choices, _format_templates(row.cells, details))
        item = Item(
            id=row.id,
            pictures=(),
            question=question,
            answer=answer,
            cluster=row.get_text("cluster") or ("" if copy.media_row_count else f"row {row.cells['_row']}"),
            instruction=row.get_text("instruction") or select_instruction(answer),
            stratum=row.get_text("stratum"),
            facets=_format_templates(row.cells, facets),
            columns={"row": row.cells["_row"]} | {name: row.cells[name] for name in _ID_COLUMNS if name in row.cells},
        )
        rotations = list_rotations(item) if rotates_options else [item]
        return [
            replace(
                rotation,
                id=f"{row.id}-{index}" if index else row.id,
                sets=_format_templates({**row.cells, "_rotation": index}, sets),
            )
            for index, rotation in enumerate(rotations)
        ]

    _check_unique_ids(copy.rows)
    row_groups = group_by(sorted(copy.rows, key=lambda row: row.id), lambda row: row.get_text("block") or row.id)
    blocks = [[(row, item) for row in rows for item in build_items(row)] for rows in row_groups.values()]
    blocks = _order_blocks(blocks, balance, context)
    if (size := sum(map(len, blocks))) > official_size:
        name = copy.rows[0].table.name
        raise InputError(f"{name} gives {size:,} items, but {context.task} has {official_size:,}. It is another split.")
    picture_builder = PictureBuilder(copy, frame_count, is_required=context.pictures)
    if copy.is_remote and context.pictures:
        picture_builder.load_pictures(blocks[0][0][0])  # an unreachable host is reported before the model loads

    return create_item_set(blocks, picture_builder.build_pictures, official_size, picture_builder.is_cheap)


def _format_templates(cells: Mapping[str, Any], templates: Mapping[str, str]) -> dict[str, Any]:
    return {name: text for name, template in templates.items() if (text := fill_template(template, cells))}


def _check_unique_ids(rows: Sequence[SuiteRow]) -> None:
    for first, *repeats in group_by(rows, lambda row: row.id).values():
        if repeats:
            raise InputError(f"{repeats[0].location}: the id '{first.id}' is also that of {first.location}.")


def _order_blocks(blocks: list[_Block], balance: Sequence[str], context: Context) -> list[_Block]:
    """Stratify by each key of `balance` within the one before it. Strata have equal weight, so they alternate."""

    def get_key(name: str, block: _Block) -> str:
        item = block[0][1]
        return item.answer.target if name == "answer" else str(item.facets.get(name))

    rng, keys = create_rng(context.task, context.seed), [partial(get_key, name) for name in balance]
    strata = [shuffle_stratified(group, keys, rng) for group in partition_by(blocks, lambda block: block[0][1].stratum)]
    return [block for round_blocks in zip_longest(*strata) for block in round_blocks if block]
