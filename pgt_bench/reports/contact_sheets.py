"""Contact sheets: items as a model sees them, with their answers."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import batched
from math import ceil, sqrt
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from pgt_bench.errors import InputError
from pgt_bench.grouping import group_by
from pgt_bench.parsing.kind_registry import get_answer_kind
from pgt_bench.prompts import build_prompt
from pgt_bench.registry import iterate_first_blocks
from pgt_bench.types import Item, ItemSet

_COLUMNS = 4
_MAX_ITEMS_PER_IMAGE = 32  # bounds the search for different images in an endless task
_IMAGE_SIZE = 384  # pixels of a card's image
_MARGIN = 14
_LINE_HEIGHT = 17  # pixels from one line of text to the next
_CHARACTERS_PER_LINE = 58
_MAX_LINES = 14
_PROMPT_COLOR, _CAPTION_COLOR, _ANSWER_COLOR = "#1a1a1a", "#6a6a6a", "#0a6b2d"
_SHEET_WIDTHS = [column_count * (_IMAGE_SIZE + _MARGIN) + _MARGIN for column_count in range(1, _COLUMNS + 1)]
_MIN_MARGIN_LEVEL = 240  # of 255; JPEG compression darkens the white margin slightly


def select_preview_items(items: ItemSet, limit: int) -> list[Item]:
    """Return the first `limit` items with different images, rounded up to whole twins.

    Further questions about those images are added only if the task has too few images.
    """
    selected: list[Item] = []
    skipped: list[Item] = []
    seen_specs: set[str] = set()
    for block in iterate_first_blocks(items, limit * _MAX_ITEMS_PER_IMAGE):
        for members in group_by(block, lambda item: item.sets.get("twin") or (item.id,)).values():
            specs = {picture.spec for item in members for picture in item.pictures}
            (skipped if specs and specs <= seen_specs else selected).extend(members)
            seen_specs |= specs
            if len(selected) >= limit:
                return selected
    return selected + skipped[: limit - len(selected)]


def draw_contact_sheet(items: Mapping[str, Sequence[Item]]) -> Image.Image:
    """Lay out each task's items in rows of four. A task starts a new row, so twins are adjacent."""
    rows = [
        [_draw_card(task, item) for item in row]
        for task, task_items in items.items()
        for row in batched(task_items, _COLUMNS)
    ]
    heights = [max(card.height for card in row) + _MARGIN for row in rows]
    width = max(map(len, rows)) * (_IMAGE_SIZE + _MARGIN) + _MARGIN
    sheet = Image.new("RGB", (width, sum(heights) + _MARGIN), "white")
    for row_index, row in enumerate(rows):
        for column, card in enumerate(row):
            sheet.paste(card, (_MARGIN + column * (_IMAGE_SIZE + _MARGIN), _MARGIN + sum(heights[:row_index])))
    return sheet


def is_contact_sheet(path: Path) -> bool:
    """Recognize a contact sheet by its geometry, which is the same in every file format."""
    with Image.open(path) as image:
        if image.width not in _SHEET_WIDTHS:
            return False
        top_margin = image.crop((0, 0, image.width, _MARGIN // 2)).convert("L")
        return min(top_margin.tobytes()) >= _MIN_MARGIN_LEVEL


def save_sheet(sheet: Image.Image, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        sheet.save(path)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write the image {path}: {error}. Name a .png or .jpg file.") from error


def _draw_card(task: str, item: Item) -> Image.Image:
    facets = ", ".join(f"{name} {value}" for name, value in item.facets.items())
    paragraphs = [
        (build_prompt(item), _PROMPT_COLOR),
        (f"Answer: {get_answer_kind(item.answer.kind).format_answer(item.answer.target)}", _ANSWER_COLOR),
        (f"{task}: {facets or item.id}", _CAPTION_COLOR),
    ]
    lines = [(line, color) for text, color in paragraphs for line in _wrap_text(text)]
    card = Image.new("RGB", (_IMAGE_SIZE, _IMAGE_SIZE + 6 + _LINE_HEIGHT * len(lines)), "white")
    grid_size = ceil(sqrt(len(item.pictures)))
    for index, picture in enumerate(item.pictures):
        cell_size = _IMAGE_SIZE // grid_size
        image = picture.draw()
        if min(image.size) * cell_size < max(image.size):  # a strip so thin that it would shrink to no pixel at all
            image = image.resize((cell_size, 1) if image.width > image.height else (1, cell_size))
        tile = ImageOps.pad(image, (cell_size, cell_size), Image.Resampling.LANCZOS, color="#f0f0f0")
        card.paste(tile, (index % grid_size * cell_size, index // grid_size * cell_size))
    draw, font = ImageDraw.Draw(card), ImageFont.load_default(13)
    for line_index, (line, color) in enumerate(lines):
        draw.text((0, _IMAGE_SIZE + 6 + line_index * _LINE_HEIGHT), line, color, font)
    return card


def _wrap_text(text: str) -> list[str]:
    lines = [line for paragraph in text.splitlines() for line in textwrap.wrap(paragraph, _CHARACTERS_PER_LINE)]
    return lines if len(lines) <= _MAX_LINES else [*lines[: _MAX_LINES - 1], "..."]
