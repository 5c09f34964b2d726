"""Text blocks that render to a terminal or to Markdown. All text is escaped, because names come from users."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from rich import box
from rich.console import Console
from rich.table import Table

from pgt_bench.types.records import Estimate

# Control characters, lone surrogates, line separators and bidirectional overrides.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2
    anchor: str = ""  # the target of a `Link` in Markdown; it is not escaped


class Link(str):
    """Text that links to the `anchor` of a heading in Markdown, and is plain in a terminal."""

    anchor: str

    def __new__(cls, text: str, anchor: str) -> Self:
        link = super().__new__(cls, text)
        link.anchor = anchor
        return link


@dataclass(frozen=True)
class TextTable:
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Collection[int] = (0,)  # indices; the other columns are numeric and right-aligned
    optional_columns: Sequence[str] = ()  # headings of the columns to drop, in order, if the terminal is too narrow
    stacked_headings: Collection[str] = ()  # printed one word per line in a terminal
    footer_rows: Sequence[Sequence[str]] = ()  # bold and set apart in a terminal


@dataclass(frozen=True)
class BulletList:
    lines: Sequence[str]


@dataclass(frozen=True)
class CodeBlock:
    lines: Sequence[str]


@dataclass(frozen=True)
class Notice:
    text: str
    style: str = "yellow"  # a rich style; Markdown ignores it


Block = Heading | Notice | TextTable | BulletList | CodeBlock | str  # a string is a paragraph


def format_percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}"


def format_estimate(score: Estimate) -> str:
    return f"{format_percent(score['value'])} ({format_percent(score['low'])}-{format_percent(score['high'])})"


def escape_unprintable(text: str) -> str:
    """Return `text` as one line that is safe in a terminal, in XML and in UTF-8."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def format_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, ("\n".join(_format_markdown_lines(block)) for block in blocks))) + "\n"


def _format_markdown_lines(block: Block) -> Iterator[str]:
    match block:
        case Heading(text, level, anchor):
            target = f'<a id="{anchor}"></a>' if anchor else ""
            yield f"{'#' * level} {target}{_escape_markdown(text)}"
        case TextTable(headings, rows, text_columns):
            body = [*rows, *block.footer_rows]
            rule = [":--" if index in text_columns else "--:" for index in range(len(headings))]
            for cells in (map(_escape_markdown, headings), rule, *(map(_escape_markdown, row) for row in body)):
                yield f"| {' | '.join(cells)} |"
        case BulletList(lines):
            yield from (f"- {_escape_markdown(line)}" for line in lines)
        case CodeBlock(lines):
            yield from (f"    {escape_unprintable(line)}" for line in lines)
        case Notice(text) | (str() as text):
            yield _escape_markdown(text)


def _escape_markdown(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", escape_unprintable(text))
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return f"[{escaped}](#{text.anchor})" if isinstance(text, Link) else escaped


def print_blocks(blocks: Iterable[Block]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    for block in blocks:
        match block:
            case Heading(text):
                console.print(escape_unprintable(text), style="bold", soft_wrap=True)
            case Notice(text, style):
                console.print(escape_unprintable(text), style=style, soft_wrap=True)
            case TextTable():
                console.print("", _build_terminal_table(block, console.width), "")
            case BulletList(lines) | CodeBlock(lines):
                for line in lines:
                    console.print(f"  {escape_unprintable(line)}", soft_wrap=True)
            case str():
                console.print(escape_unprintable(block), soft_wrap=True)


def _build_terminal_table(text_table: TextTable, terminal_width: int) -> Table:
    headings, rows = text_table.headings, [*text_table.rows, *text_table.footer_rows]
    columns = {
        index: [escape_unprintable(cell) for cell in cells]
        for index, cells in enumerate(zip(headings, *rows, strict=True))
    }
    for heading in text_table.optional_columns:
        if sum(1 + max(map(len, cells)) for cells in columns.values()) > terminal_width + 1:
            del columns[headings.index(heading)]
    table = Table(box=box.SIMPLE, padding=0, show_edge=False)
    for index, (heading, *_) in columns.items():
        header = heading.replace(" ", "\n") if heading in text_table.stacked_headings else heading
        table.add_column(header, justify="left" if index in text_table.text_columns else "right", overflow="fold")
    for index, cells in enumerate(zip(*(column[1:] for column in columns.values()), strict=True), 1):
        style = "bold" if index > len(text_table.rows) else None
        table.add_row(*cells, style=style, end_section=index == len(text_table.rows))
    return table
