"""Finds tasks and groups by name. Their YAML files define them for this package and for lm-eval."""

import inspect
import pathlib
import pkgutil
import re
import sys
import typing
from annotationlib import Format
from collections import abc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import Any, get_type_hints

from pgt_bench.errors import InputError, format_suggestion
from pgt_bench.inputs import locate_yaml_value, read_yaml, validate_value, validate_yaml
from pgt_bench.inputs.hub_tables import HUB_PREFIX, parse_hub_source
from pgt_bench.inputs.memory_tables import convert_to_table
from pgt_bench.inputs.tables import TABLE_SUFFIXES
from pgt_bench.task_catalog import CatalogEntry, TaskCatalog, load_catalog
from pgt_bench.task_kit.item_validation import add_item_validation
from pgt_bench.types import Context, Difficulty, Item, ItemSet, Split

DEFAULT_GENERATED_ITEM_COUNT = 200
USER_ITEMS_VERSION = 2
_USER_ITEMS_FUNCTION = "pgt_bench.task_kit.user_items.load_user_items"
_YAML_SUFFIXES = (".yaml", ".yml")
_STRICT = {"extra": "forbid"}


@dataclass(frozen=True)
class TaskDefinition:
    """The `metadata` of a task's YAML file."""

    __pydantic_config__ = _STRICT

    version: int
    items: str  # dotted name of a function (Context, **parameters) -> ItemSet
    summary: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    difficulty: Mapping[str, Difficulty] = field(default_factory=dict)  # by facet
    breakdown: Sequence[str] = ()  # facets whose values each get a score of their own
    items_version: int | None = None  # seeds the items: the `version` at which they last changed
    sources: Sequence[str] = ()  # the path fields of `Context` from which it takes all its images
    photographs: bool = False  # its images are real photographs, so the leaderboard shows it first

    def get_items_version(self) -> int:
        return self.version if self.items_version is None else self.items_version


@dataclass(frozen=True)
class Task:
    name: str
    definition: TaskDefinition
    path: Path
    origin: str = ""  # identifies a task that has no file: "hf:OWNER/NAME", or rows in memory

    @property
    def has_built_in_code(self) -> bool:
        """Whether this package produces the items. Its tests then cover their specs and splits."""
        return self.definition.items.partition(".")[0] == __package__

    @property
    def is_built_in(self) -> bool:
        """Whether the YAML file is also part of this package."""
        return self.has_built_in_code and self.path.is_relative_to(tasks_folder())

    @property
    def is_benchmark(self) -> bool:
        """Whether the task loads a published test set. This is known without downloading it."""
        return "official_size" in self.definition.parameters

    @property
    def is_table(self) -> bool:
        """Whether the items are the rows of a user's table, which are the same in every split."""
        return self.definition.items == _USER_ITEMS_FUNCTION

    def open(
        self,
        split: Split = "test",
        seed: int = 0,
        data: Path | None = None,
        backgrounds: Path | None = None,
        scenes: Path | None = None,
        pictures: bool = True,
        **other_fields: Any,
    ) -> ItemSet:
        """Validate the task's parameters and data, and return its items. No image is rendered yet."""
        version = self.definition.get_items_version()
        context = Context(self.name, version, split, seed, data, backgrounds, scenes, pictures, **other_fields)
        return self.open_with_context(context)

    def open_with_context(self, context: Context) -> ItemSet:
        function = self._import_function()
        return add_item_validation(
            self.name,
            function(context, **self._validate_parameters(function)),
            numeric_facets=self.definition.difficulty,
            sorted_facets=self.definition.breakdown,
            compare_pixels=not self.has_built_in_code,
        )

    def _import_function(self) -> Callable[..., ItemSet]:
        name, directory = self.definition.items, self.path.resolve().parent
        if not self.has_built_in_code and str(directory) not in sys.path:
            sys.path.append(str(directory))  # a user's module may be next to the YAML file, as in lm-eval
        try:
            if (sibling_path := directory / f"{name.partition('.')[0]}.py").is_file():
                loaded_path = getattr(import_module(sibling_path.stem), "__file__", None)
                if not (loaded_path and Path(loaded_path).read_bytes() == sibling_path.read_bytes()):
                    raise ImportError(f"another module is already named '{sibling_path.stem}'. Rename {sibling_path}.")
            function: Callable[..., ItemSet] = pkgutil.resolve_name(name)
        except (ImportError, AttributeError, SyntaxError, ValueError) as error:
            raise InputError(f"{self._format_location('items')}: cannot import '{name}': {error}") from error
        if not inspect.isfunction(function):
            raise InputError(f"{self._format_location('items')}: '{name}' is not a function.")
        return function

    def _format_location(self, key: str) -> str:
        return locate_yaml_value(self.path, ["metadata", key]) if self._is_in_file(key) else f"{self.name}, {key}"

    def _is_in_file(self, key: str) -> bool:
        """Return whether `key` has the value from the YAML file. A recipe or a caller may replace it."""
        if self.path.suffix.lower() not in _YAML_SUFFIXES or not self.path.is_file():
            return False
        return bool(read_yaml(self.path).get("metadata", {}).get(key, {}) == getattr(self.definition, key))

    def _validate_parameters(self, function: Callable[..., ItemSet]) -> dict[str, Any]:
        from pydantic import ConfigDict, create_model

        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        fields: dict[str, Any] = {
            name: (
                _resolve_annotation(parameter, function),
                ... if parameter.default is parameter.empty else parameter.default,
            )
            for name, parameter in list(signature.parameters.items())[1:]
        }
        schema = create_model("Parameters", __config__=ConfigDict(extra="forbid"), **fields)
        provided = self.definition.parameters
        values = dict(
            validate_yaml(schema, provided, self.path, ["metadata", "parameters"])
            if self._is_in_file("parameters")
            else validate_value(schema, provided, f"{self.name}, parameters")
        )
        return {name: self.path.parent / value if isinstance(value, Path) else value for name, value in values.items()}


def _resolve_annotation(parameter: inspect.Parameter, function: Callable[..., ItemSet]) -> Any:
    """Return the type of `parameter`, or `Any` if it needs a name that is imported only under `TYPE_CHECKING`.

    `Path` and the names of `typing` and `collections.abc` always resolve, so that such parameters are still converted.
    """
    if parameter.annotation is parameter.empty:
        return Any
    namespace = {**vars(typing), **vars(abc), "Path": Path, "pathlib": pathlib, **inspect.unwrap(function).__globals__}
    holder = SimpleNamespace(__annotations__={parameter.name: parameter.annotation})
    try:
        return get_type_hints(holder, namespace, namespace)[parameter.name]
    except NameError:
        return Any


def get_default_limit(items: ItemSet) -> int | None:
    """Return None, which means all items, unless the task is endless."""
    return DEFAULT_GENERATED_ITEM_COUNT if items.blocks is None else None


def iterate_first_blocks(items: ItemSet, limit: int | None) -> Iterator[Sequence[Item]]:
    """Yield the blocks that hold the first `limit` items."""
    limit = limit or get_default_limit(items)
    yielded_count = 0
    for index in count() if items.blocks is None else range(items.blocks):
        if limit is not None and yielded_count >= limit:
            return
        block = items.block(index)
        yielded_count += len(block)
        yield block


def first_items(items: ItemSet, limit: int | None) -> Iterator[Item]:
    return (item for block in iterate_first_blocks(items, limit) for item in block)


def tasks_folder() -> Path:
    return Path(import_module("pgt_bench.tasks").__path__[0])


@cache
def get_catalog() -> TaskCatalog:
    return load_catalog(tasks_folder())


def list_task_summaries() -> dict[str, str]:
    """Return the one-line summary of each built-in or plugin task, without the cost of validating its file."""
    return {name: entry.summary for name, entry in get_catalog().entries.items() if not entry.members}


def list_groups() -> dict[str, CatalogEntry]:
    return {name: entry for name, entry in get_catalog().entries.items() if entry.members}


def list_group_tasks(name: str) -> list[str]:
    """Return the tasks of a group, including those of its nested groups."""
    members = list_groups()[name].members
    return [task for member in members for task in (list_group_tasks(member) if member in list_groups() else [member])]


def find_task(name: str) -> Task:
    """Return a built-in or plugin task by name, or a user's task by its YAML file, its table or "hf:OWNER/NAME"."""
    if name.startswith(HUB_PREFIX):
        parts = parse_hub_source(name)
        words = [parts["repository"].partition("/")[2], parts["config"], parts["split"], Path(parts["pattern"]).stem]
        task_name = re.sub(r"[^\w.-]+", "", "-".join(filter(None, words)))
        prefix = "hf-" * (task_name in get_catalog().entries)  # the user cannot rename a data set
        return _create_table_task(prefix + task_name, name, {"source": name})
    path = Path(name).expanduser()
    if path.suffix.lower() in (*TABLE_SUFFIXES, *_YAML_SUFFIXES):
        if not path.is_file():
            raise InputError(f"There is no file {path}.")
        if path.suffix.lower() in TABLE_SUFFIXES:
            summary, parameters = f"Items in {path.name}", {"path": path.name}
            return Task(path.stem, TaskDefinition(USER_ITEMS_VERSION, _USER_ITEMS_FUNCTION, summary, parameters), path)
        return _parse_task(path, read_yaml(path))
    catalog = get_catalog()
    catalog.check_no_conflict(name)
    if name not in list_task_summaries():
        hint = format_suggestion(name, catalog.entries)
        suffixes = ", ".join(TABLE_SUFFIXES)
        message = f"Unknown task '{name}'.{hint} `pgt-bench tasks` lists them; a file must end in {suffixes} or .yaml."
        raise InputError("\n".join([message, *catalog.plugin_errors]))
    return _parse_task(catalog.entries[name].path, catalog.entries[name].content)


def _create_table_task(name: str, origin: str, parameters: Mapping[str, Any]) -> Task:
    definition = TaskDefinition(USER_ITEMS_VERSION, _USER_ITEMS_FUNCTION, f"Items in {origin}", parameters)
    return Task(name, definition, Path(name), origin)


def separate_row_tasks(tasks: Any) -> tuple[list[str], list[Task]]:
    """Split the `tasks` of `evaluate` into names, and tasks of rows in memory, which a mapping may name."""
    if isinstance(tasks, str | Path):
        return split_task_names(tasks), []
    entries = [tasks] if isinstance(tasks, Mapping) or hasattr(tasks, "columns") else list(tasks)
    if entries and all(map(_is_row, entries)):
        entries = [entries]
    row_tasks = [
        _create_table_task(str(name), "memory", {"table": convert_to_table(str(name), rows)})
        for entry in entries
        if not isinstance(entry, str | Path)
        for name, rows in (entry if isinstance(entry, Mapping) else {"items": entry}).items()
    ]
    return split_task_names(entry for entry in entries if isinstance(entry, str | Path)), row_tasks


def _is_row(entry: object) -> bool:
    """A row has some text or number, and a mapping from task names to rows has none."""
    return isinstance(entry, Mapping) and any(isinstance(value, str | int | float) for value in entry.values())


def split_task_names(names: str | Path | Iterable[str | Path]) -> list[str]:
    parts = names.split(",") if isinstance(names, str) else [names] if isinstance(names, Path) else names
    return [str(name).strip() for name in parts]


def select_tasks(names: str | Path | Iterable[str | Path], row_tasks: Iterable[Task] = ()) -> list[Task]:
    """Resolve task names, group names and paths to tasks, in order and without duplicates."""
    catalog = get_catalog()
    selected: dict[str, Task] = {}
    for name in split_task_names(names):
        catalog.check_no_conflict(name)
        for task in map(find_task, list_group_tasks(name) if name in list_groups() else [name] if name else []):
            _add_task(selected, replace(task, path=task.path.absolute()))
    for task in row_tasks:
        _add_task(selected, task)
    if not selected:
        raise InputError("No task was named. `pgt-bench tasks` lists them.")
    return list(selected.values())


def _add_task(selected: dict[str, Task], task: Task) -> None:
    owners = get_catalog().entries.get(task.name, task), selected.setdefault(task.name, task)
    if task.origin or owners[1].origin:
        is_unique = all(owner == task for owner in owners)
    else:
        is_unique = all(owner.path.samefile(task.path) for owner in owners)
    if not is_unique:
        location = task.origin or task.path
        raise InputError(f"{location}: another task or group is already named '{task.name}'. Rename this one.")


def _parse_task(path: Path, content: dict[str, Any]) -> Task:
    task_file = validate_yaml(_create_task_file_schema(), content, path)
    return Task(task_file.task, task_file.metadata, path)


@cache
def _create_task_file_schema() -> type[Any]:
    """Create the schema on first use, so that listing tasks does not load pydantic."""
    from pydantic import ConfigDict, Field, create_model

    fields: dict[str, Any] = {
        "task": (str, Field(min_length=1)),
        "class": (Any, None),
        "metadata": (TaskDefinition, ...),
    }
    return create_model("TaskFile", __config__=ConfigDict(extra="forbid"), **fields)
