"""The `parameters` of a suite's YAML file."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from pgt_bench.task_kit.table_layout import TEMPLATE_FIELD

_FORBID_EXTRA_KEYS = {"extra": "forbid"}
# Text with {column} placeholders. One that is only a placeholder gives the cell itself, such as a list or an image.
type Template = str | list[str]
# Rows with the same `block` stay together under --limit. With options, `answer` is a letter, an index or a text.
FieldName = Literal[
    "id", "images", "video", "image_offsets", "mirror", "preamble", "question", "options", "instruction", "answer",
    "cluster", "stratum", "block",
]  # fmt: skip
# The file's path, the row's index, the index under `explode`, the number from `pair_by`, the rotation of the options.
POSITION_COLUMNS = ("_file", "_row", "_entry", "_pair", "_rotation")


@dataclass(frozen=True)
class Media:
    """Where the images or videos are that a table only names."""

    __pydantic_config__ = _FORBID_EXTRA_KEYS

    directories: tuple[str, ...] = (".",)  # relative to the table's directory, or to a parent of it within --data
    archives: tuple[str, ...] = ()  # ZIP files in those directories or in the hub repository
    prefix: str = ""  # removed from each name
    is_flat: bool = False  # file names are unique, so a copy may keep them all in one directory
    url: str = ""  # the base URL of files that the hub repository lacks


@dataclass(frozen=True)
class Source:
    """One published layout of a suite."""

    __pydantic_config__ = _FORBID_EXTRA_KEYS

    files: tuple[str, ...]  # glob patterns of the table; the first one is the path in the hub repository
    hub: str = ""  # OWNER/NAME[@REVISION]
    is_downloaded_whole: bool = False  # instead of by row group; later runs then need no connection
    fields: Mapping[FieldName, Template] = field(default_factory=dict)
    extract: Mapping[str, re.Pattern[str]] = field(default_factory=dict)  # by column; named groups become columns
    defaults: Mapping[str, str | None] = field(default_factory=dict)  # the values of optional columns
    rename: Mapping[str, str] = field(default_factory=dict)  # from the table's name of a column to the suite's
    values: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by column: replacements of lowercase text
    explode: str = ""  # a column that holds a list of questions, or comma-separated values that each make one
    skip: str = ""  # a template; a row for which it is not empty is left out
    image_key: str = ""  # a template; rows for which it is equal embed the same image
    pair_by: str = ""  # a column of numbers from 1, which sets `_pair` to 1 for 1 and 2, to 2 for 3 and 4, and so on
    has_inline_options: bool = False  # the question may list lettered options
    has_only_these_columns: bool = False  # for a table whose columns are a subset of other suites' columns
    media: Media = Media()

    def list_required_columns(self, templates: Iterable[Template], with_images: bool = True) -> list[str]:
        """Return the columns of the table that this source and the suite's other `templates` read."""
        fields = {name: template for name, template in self.fields.items() if with_images or name != "images"}
        if self.explode:
            templates = [f"{{{self.explode}}}", fields.get("images", "")]
        else:
            templates = [*fields.values(), self.skip, self.image_key, *templates]
        texts = [text for template in templates for text in ([template] if isinstance(template, str) else template)]
        names = [name for text in texts for name in TEMPLATE_FIELD.findall(text)]
        groups = {name for pattern in self.extract.values() for name in pattern.groupindex}
        required = [*(name for name in names if name not in groups), *self.extract]
        optional = {*POSITION_COLUMNS, *self.defaults}
        return [name for name in dict.fromkeys(required) if name not in optional]
