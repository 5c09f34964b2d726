"""Finds the YAML files of tasks and groups: the built-in ones, and those that installed packages register."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pgt_bench.errors import InputError
from pgt_bench.inputs import read_yaml

ENTRY_POINT_GROUP = "pgt_bench.tasks"


@dataclass(frozen=True)
class CatalogEntry:
    """A task or group file. A task's content is validated on use, so that listing tasks does not load pydantic."""

    name: str
    summary: str
    members: tuple[str, ...]  # the tasks and groups of a group; empty for a task
    path: Path
    content: dict[str, Any]


@dataclass
class TaskCatalog:
    """Errors are recorded instead of raised, so that a defective plugin affects no other task."""

    entries: dict[str, CatalogEntry] = field(default_factory=dict)
    directories: list[Path] = field(default_factory=list)
    name_conflicts: dict[str, str] = field(default_factory=dict)  # error messages, by task or group name
    plugin_errors: list[str] = field(default_factory=list)

    def check_no_conflict(self, name: str) -> None:
        if name in self.name_conflicts:
            raise InputError(self.name_conflicts[name])

    def add_directories(self, directories: list[Path]) -> None:
        """Add every file under `directories`, or raise `InputError` and add none."""
        entries = [entry for directory in directories for entry in _read_entries(directory)]
        if not entries:
            raise InputError(f"there is no task or group file (*.yaml) under {', '.join(map(str, directories))}.")
        _check_no_cycle([*entries, *self.entries.values()])
        self.directories += directories
        for entry in entries:
            if not (first := self.entries.setdefault(entry.name, entry)).path.samefile(entry.path):
                self.name_conflicts[entry.name] = (
                    f"Both {first.path} and {entry.path} define the task or group '{entry.name}'. "
                    "Rename the second, or uninstall its package."
                )


def load_catalog(built_in_directory: Path) -> TaskCatalog:
    catalog = TaskCatalog()
    catalog.add_directories([built_in_directory])
    for entry_point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: (entry.name, entry.value)):
        try:
            catalog.add_directories(_find_directories(entry_point))
        except Exception as error:  # importing a plugin can raise any exception
            cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            package = f" of the package {entry_point.dist.name}" if entry_point.dist else ""
            catalog.plugin_errors.append(
                f"Cannot load the {ENTRY_POINT_GROUP} entry point '{entry_point.name} = {entry_point.value}'"
                f"{package}: {cause}"
            )
    return catalog


def _find_directories(entry_point: EntryPoint) -> list[Path]:
    """Resolve `package.subdirectory`, or `module:NAME` where NAME is a path."""
    if entry_point.attr:
        return [Path(entry_point.load()).absolute()]
    # `find_spec` imports the parent packages, which may be slow, so the plain directory layout is tried first.
    package, *subdirectories = entry_point.module.split(".")
    directories = [path.joinpath(*subdirectories) for path in _locate_package(package)]
    return list(filter(Path.is_dir, directories)) or _locate_package(entry_point.module)


def _locate_package(name: str) -> list[Path]:
    spec = find_spec(name)
    if not (spec and spec.submodule_search_locations):
        raise InputError(f"'{name}' is not an installed package or a directory in one.")
    return [Path(location).absolute() for location in spec.submodule_search_locations]


def _read_entries(directory: Path) -> Iterator[CatalogEntry]:
    for path in sorted(directory.rglob("*.yaml")):
        content = read_yaml(path)
        is_group, members = "group" in content, content.get("task")
        if not is_group and "task" not in content:
            continue  # another YAML file of the package
        name, metadata = content["group" if is_group else "task"], content.get("metadata", {})
        if not (name and isinstance(name, str) and isinstance(metadata, dict)):
            raise InputError(f"{path}: `task` or `group` must be a name, and `metadata` a mapping.")
        if is_group and not (members and isinstance(members, list) and all(isinstance(one, str) for one in members)):
            raise InputError(f"{path}: `task` must list the names of the group's tasks and groups.")
        summary = str(metadata.get("summary", ""))
        yield CatalogEntry(name, summary, tuple(content["task"]) if is_group else (), path, content)


def _check_no_cycle(entries: Iterable[CatalogEntry]) -> None:
    try:
        TopologicalSorter({entry.name: entry.members for entry in entries}).prepare()
    except CycleError as error:
        raise InputError(f"a group contains itself: {' > '.join(reversed(error.args[1]))}.") from error
