"""The name, role and commands of each run in a leaderboard, from its summary and from `leaderboard.yaml`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from pgt_bench.errors import InputError, format_suggestion
from pgt_bench.hashing import compute_digest
from pgt_bench.inputs import locate_yaml_value, read_yaml, validate_yaml
from pgt_bench.runs.protocol import SOURCE_KEY, format_labels
from pgt_bench.runs.redaction import redact_summary
from pgt_bench.runs.run_directory import CONTROL_MODEL_DIRECTORY, Run
from pgt_bench.types.records import Summary

INDEX_FILE = "leaderboard.yaml"
Role = Literal["model", "ablation", "control", "repeat", "blind", "baseline"]  # in the order of a table's rows
_STRICT = {"extra": "forbid"}


@dataclass(frozen=True)
class RunAnnotation:
    __pydantic_config__ = _STRICT

    name: str = ""  # the run counts as the same model as every other run of this name
    role: Literal["model", "ablation", "control", "baseline"] | None = None
    note: str = ""
    steps: Mapping[str, str] = field(default_factory=dict)  # title -> command; they precede the recorded commands


@dataclass(frozen=True)
class TaskAnnotation:
    __pydantic_config__ = _STRICT

    summary: str = ""
    photographs: bool = False


@dataclass(frozen=True)
class LeaderboardIndex:
    """The facts that a run directory does not record."""

    __pydantic_config__ = _STRICT

    note: str = ""  # precedes the commands
    runs: Mapping[str, RunAnnotation] = field(default_factory=dict)  # by relative directory, or by a glob pattern
    tasks: Mapping[str, TaskAnnotation] = field(default_factory=dict)

    def get_annotation(self, directory: str) -> RunAnnotation:
        """Merge the matching entries: a later value replaces an earlier one, and their steps are concatenated."""
        merged = RunAnnotation()
        for entry in (entry for pattern, entry in self.runs.items() if _matches(directory, pattern)):
            steps = {**merged.steps, **entry.steps}
            merged = RunAnnotation(
                entry.name or merged.name, entry.role or merged.role, entry.note or merged.note, steps
            )
        return merged


@dataclass(frozen=True)
class LeaderboardEntry:
    """A complete run."""

    run: Run
    directory: str  # relative to the leaderboard, with forward slashes
    label: str  # the model's name, then a suffix such as "(blind)" and, if it is ambiguous, "[directory]"
    role: Role
    model_key: str | None  # a digest of the model's identity; None if the index names the model
    note: str
    steps: Sequence[tuple[str, str]]  # the title and the command of each step that makes the run

    @property
    def summary(self) -> Summary:
        return self.run.summary

    @property
    def is_imported(self) -> bool:
        return SOURCE_KEY in self.summary["model"]

    @property
    def anchor(self) -> str:
        """A unique fragment identifier that needs no escaping."""
        return "run-" + re.sub(r"[^a-z0-9-]", lambda match: f"_{ord(match[0]):x}_", self.directory)


def _matches(directory: str, pattern: str) -> bool:
    return directory == pattern.rstrip("/") or fnmatchcase(directory, pattern.rstrip("/"))


def read_index(root: Path, directories: Sequence[str], runs: Mapping[str, Run]) -> LeaderboardIndex:
    """`directories` has every run under `root`, and `runs` the complete ones. An unused entry is an error."""
    if not (path := root / INDEX_FILE).is_file():
        return LeaderboardIndex()
    index = validate_yaml(LeaderboardIndex, read_yaml(path), path)
    for pattern in index.runs:
        if not any(_matches(directory, pattern) for directory in directories):
            location, hint = locate_yaml_value(path, ["runs", pattern]), format_suggestion(pattern, directories)
            raise InputError(f"{location}: no run directory matches '{pattern}'.{hint}")
    task_names = sorted({name for run in runs.values() for name in run.summary["tasks"]})
    for name in index.tasks:
        if name not in task_names and len(runs) == len(directories):
            location, hint = locate_yaml_value(path, ["tasks", name]), format_suggestion(name, task_names)
            raise InputError(f"{location}: no run has the task '{name}'.{hint}")
    return index


def build_entry(run: Run, directory: str, annotation: RunAnnotation) -> LeaderboardEntry:
    summary = redact_summary(run.summary)
    model, capabilities = summary["model"], summary["capabilities"]
    labels = ["imported"] * (SOURCE_KEY in model)
    if summary["settings"]["blind"]:
        labels.append("blind")
    elif "reads_scenes" in capabilities:  # an easier task than detecting the objects in images
        labels.append("shuffled objects" if "shuffles_objects" in capabilities else "given objects")
    source = f"Imported from {model[SOURCE_KEY]}." if SOURCE_KEY in model else ""
    return LeaderboardEntry(
        replace(run, summary=summary),
        directory,
        f"{annotation.name or model['name']}{format_labels(labels)}",
        "blind" if summary["settings"]["blind"] else annotation.role or _infer_role(summary),
        None if annotation.name else compute_digest({**model, "dtype": None}),
        annotation.note or source,
        [*annotation.steps.items(), *_describe_commands(summary)],
    )


def _infer_role(summary: Summary) -> Role:
    if "shuffles_objects" in summary["capabilities"] or summary["model"]["name"] == CONTROL_MODEL_DIRECTORY:
        return "control"
    return "baseline" if "is_baseline" in summary["capabilities"] else "model"


def _describe_commands(summary: Summary) -> Iterator[tuple[str, str]]:
    """Yield each recorded command with a title, unless a later one repeats it with further options."""
    commands = summary["commands"]
    for index, command in enumerate(commands):
        if not any(later.startswith(f"{command} -") for later in commands[index + 1 :]):
            action = "Import the replies" if SOURCE_KEY in summary["model"] else "Score the model"
            action = "Train the model, and score it" if command.startswith("pgt-train ") else action
            tasks = re.search(r" --(?:eval-)?tasks[ =]([\w,.-]+)(?: |$)", command)
            yield action + (f" on {tasks[1].replace(',', ', ')}" if tasks else ""), command
