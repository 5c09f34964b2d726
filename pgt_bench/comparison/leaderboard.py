"""Groups the runs under a directory into tables, and the tables into sections."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from pgt_bench.comparison.leaderboard_entries import (
    LeaderboardEntry,
    LeaderboardIndex,
    TaskAnnotation,
    build_entry,
    read_index,
)
from pgt_bench.comparison.leaderboard_tables import LeaderboardColumn, LeaderboardTable, build_rows, get_score_summary
from pgt_bench.errors import InputError
from pgt_bench.grouping import group_by
from pgt_bench.registry import get_catalog
from pgt_bench.runs.protocol import PromptProtocol
from pgt_bench.runs.redaction import redact_paths
from pgt_bench.runs.run_directory import SAMPLES_FILE, Run, load_run, require_run_directories
from pgt_bench.runs.source_options import ITEM_SOURCES
from pgt_bench.runs.upgrade import load_current_run
from pgt_bench.types.records import Summary


class Section(NamedTuple):
    name: str
    title: str
    description: str


_PHOTOGRAPHS = Section("photographs", "Real photographs", "A partial copy's score is not the benchmark's official one.")
_LEVELS = Section("levels", "Skill levels", "Generated images, from easy to hard.")
_CUSTOM = Section("custom", "Custom tasks", "Tasks from a file, a table or a data set.")
_GENERATED = Section("generated", "Generated images", "Drawn markers and rendered scenes.")
_MIXED = Section("mixed", "Mixed groups", "Means over tasks of several of the sections above.")
_ABLATIONS = Section("ablations", "Ablations and baselines", "These runs test a method. They are not models to use.")
_SECTIONS = (_PHOTOGRAPHS, _LEVELS, _CUSTOM, _GENERATED, _MIXED, _ABLATIONS)


@dataclass(frozen=True)
class UnrankedRun:
    directory: str
    reason: str


@dataclass(frozen=True)
class Leaderboard:
    sections: Mapping[Section, Sequence[LeaderboardTable]]  # only those with a table
    entries: Sequence[LeaderboardEntry]  # sorted by directory
    unranked: Sequence[UnrankedRun]  # incomplete or unreadable runs
    note: str  # from the index

    @property
    def tables(self) -> list[LeaderboardTable]:
        return [table for tables in self.sections.values() for table in tables]

    @property
    def model_sections(self) -> dict[Section, Sequence[LeaderboardTable]]:
        return {section: tables for section, tables in self.sections.items() if section != _ABLATIONS}


class _RankingGroup(NamedTuple):
    """What runs must share to be ranked together."""

    name: str
    kind: Literal["task", "group"]
    items: frozenset[tuple[str, str, bool]]  # each task's name, digest and `partial`
    circular: bool
    likelihood: bool
    max_tokens: int | None
    prompt_protocol: PromptProtocol


def build_leaderboard(directory: Path | str) -> Leaderboard:
    """Rank the runs in and under `directory`. The result depends only on their content and relative paths."""
    root = Path(directory).expanduser()
    directories = sorted(path.relative_to(root).as_posix() for path in require_run_directories(root))
    runs, unranked = _read_runs(root, directories)
    index = read_index(root, directories, runs)
    entries = {name: build_entry(run, name, index.get_annotation(name)) for name, run in runs.items()}
    groups = _group_runs(entries, index)
    entries = _make_labels_unique(entries, [names for _, names in groups.values()])
    tables = [_build_table(group, [entries[name] for name in names], index) for group, (_, names) in groups.items()]
    sections = defaultdict(list)
    for (section, _), table in zip(groups.values(), _make_titles_unique(tables), strict=True):
        sections[section if table.model_count else _ABLATIONS].append(table)
    ordered = {
        section: sorted(sections[section], key=lambda table: (-table.model_count, table.columns[0].partial))
        for section in _SECTIONS
        if section in sections
    }
    return Leaderboard(ordered, list(entries.values()), unranked, index.note)


def _read_runs(root: Path, directories: Sequence[str]) -> tuple[dict[str, Run], list[UnrankedRun]]:
    runs, unranked = {}, []
    for directory in directories:
        try:
            # Scores of different graders are not comparable. A summary that was published alone cannot be regraded.
            run = (load_current_run if (root / directory / SAMPLES_FILE).is_file() else load_run)(root / directory)
        except InputError as error:
            # The reason is published, so it must not contain the directory's absolute path.
            reason = redact_paths(str(error).replace(f"{root / directory}/", ""))
            unranked.append(UnrankedRun(directory, f"Unreadable. {reason}"))
            continue
        if run.gaps or not run.summary["tasks"]:
            unranked.append(UnrankedRun(directory, " ".join(["Incomplete.", *map(redact_paths, run.gaps)])))
        else:
            runs[directory] = run
    return runs, unranked


def _list_ranking_groups(summary: Summary) -> Iterator[_RankingGroup]:
    settings = summary["settings"]
    likelihood = settings.get("likelihood", False)
    protocol = settings["circular"], likelihood, settings["max_tokens"], PromptProtocol.from_settings(settings)
    items = {name: (name, task["digest"], task["partial"]) for name, task in summary["tasks"].items()}
    for name, group in summary["groups"].items():
        yield _RankingGroup(name, "group", frozenset(items[task] for task in group["tasks"]), *protocol)
    for name in items:
        yield _RankingGroup(name, "task", frozenset([items[name]]), *protocol)


def _is_subgroup(part: _RankingGroup, parent: _RankingGroup) -> bool:
    return part.items < parent.items or (part.items == parent.items and part.kind == "task" and parent.kind == "group")


def _get_task_annotation(name: str, summary: Summary, index: LeaderboardIndex) -> TaskAnnotation | None:
    """Return the facts about a task or group from the index, or else from its YAML file if that is installed."""
    is_users = name in summary["tasks"] and summary["tasks"][name]["source"]
    if name in index.tasks or is_users or not (entry := get_catalog().entries.get(name)):
        return index.tasks.get(name)
    return TaskAnnotation(entry.summary, bool(entry.content.get("metadata", {}).get("photographs")))


def _select_section(task: str, summary: Summary, index: LeaderboardIndex) -> Section:
    annotation = _get_task_annotation(task, summary, index)
    if annotation and annotation.photographs:
        return _PHOTOGRAPHS
    if summary["tasks"][task]["source"] or task not in get_catalog().entries:
        return _CUSTOM
    return _LEVELS if "threshold_level" in summary["tasks"][task] else _GENERATED


def _group_runs(
    entries: Mapping[str, LeaderboardEntry], index: LeaderboardIndex
) -> dict[_RankingGroup, tuple[Section, Sequence[str]]]:
    """Return the section and the runs of each group that no larger group of its section covers with the same runs."""
    runs: dict[_RankingGroup, list[str]] = defaultdict(list)
    for directory, entry in entries.items():
        for group in _list_ranking_groups(entry.summary):
            runs[group].append(directory)
    members = {}
    for group, directories in runs.items():
        sections = {_select_section(task, entries[directories[0]].summary, index) for task, *_ in group.items}
        members[group] = sections.pop() if len(sections) == 1 else _MIXED, tuple(directories)
    retained = []
    for peers in group_by(members, members.__getitem__).values():
        retained += [part for part in peers if not any(_is_subgroup(part, parent) for parent in peers)]
    retained.sort(key=lambda group: (-len(group.items), group.name, -len(runs[group]), runs[group]))
    return {group: members[group] for group in retained}


def _make_labels_unique(
    entries: Mapping[str, LeaderboardEntry], tables: Sequence[Sequence[str]]
) -> dict[str, LeaderboardEntry]:
    """Add the directory to a label that may stand for different weights."""
    unnamed = {name: entry for name, entry in entries.items() if entry.model_key}
    by_label = group_by(unnamed.values(), lambda entry: entry.label)
    ambiguous = {label for label, peers in by_label.items() if len({entry.model_key for entry in peers}) > 1}
    # Without a revision, as for a server, equal identities do not imply equal weights.
    unpinned = {name: entry.label for name, entry in unnamed.items() if not entry.summary["model"].get("revision")}
    for directories in tables:
        counts = Counter(unpinned[name] for name in directories if name in unpinned)
        ambiguous.update(label for label, count in counts.items() if count > 1)
    return dict(entries) | {
        name: replace(entry, label=f"{entry.label} [{name}]")
        for name, entry in unnamed.items()
        if entry.label in ambiguous
    }


def _build_table(
    group: _RankingGroup, entries: Sequence[LeaderboardEntry], index: LeaderboardIndex
) -> LeaderboardTable:
    parts = set.intersection(*(set(_list_ranking_groups(entry.summary)) for entry in entries))
    first = entries[0].summary
    tasks = first["groups"][group.name]["tasks"] if group.kind == "group" else [group.name]
    subgroups = sorted(
        (part for part in parts if _is_subgroup(part, group)),
        key=lambda part: (part.kind == "task", min(tasks.index(name) for name, *_ in part.items), part.name),
    )
    columns = []
    for part in (group, *subgroups):
        scored = get_score_summary(first, part.name, part.kind)
        columns.append(LeaderboardColumn(part.name, part.kind, scored["n"], scored["chance"], scored["partial"]))
    annotation = _get_task_annotation(group.name, first, index) or TaskAnnotation()
    protocol = _describe_protocol(group, columns[0], entries)
    return LeaderboardTable(
        columns[0].label, annotation.summary, protocol, columns, *build_rows(entries, columns, tasks)
    )


def _describe_protocol(
    group: _RankingGroup, column: LeaderboardColumn, entries: Sequence[LeaderboardEntry]
) -> list[str]:
    parts = [f"{column.n:,} items"]
    for name in ("seed", *ITEM_SOURCES):
        # Runs with the same items can differ in a setting that the task does not use.
        values = {entry.summary["settings"].get(name) for entry in entries}
        if len(values) == 1 and (value := values.pop()) is not None:
            parts.append(f"{name} {value}" if name in ("seed", "scenes") else f"own {name.replace('_', ' ')}")
    parts += ["circular"] * group.circular + ["likelihood"] * group.likelihood
    parts += [f"at most {group.max_tokens} tokens"] * bool(group.max_tokens)
    return [*parts, *group.prompt_protocol.list_labels()]


def _make_titles_unique(tables: Sequence[LeaderboardTable]) -> Iterator[LeaderboardTable]:
    """Add the parts of the protocol in which tables of one title differ, and a number if there is none."""
    for table in tables:
        peers = [other for other in tables if other.title == table.title]
        parts = [part for part in table.protocol if not all(part in other.protocol for other in peers)]
        if len(same_protocol := [other is table for other in peers if other.protocol == table.protocol]) > 1:
            parts.append(f"item set {1 + same_protocol.index(True)}")
        yield replace(table, title=", ".join([table.title, *parts]))
