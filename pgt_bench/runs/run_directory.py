"""Reads and writes a scored run directory."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from pgt_bench.atomic_write import write_text_atomically
from pgt_bench.errors import InputError
from pgt_bench.inputs import read_json, read_json_lines, validate_value
from pgt_bench.runs.dataframes import build_dataframe
from pgt_bench.types.records import FORMAT_VERSION, Sample, Summary, TaskMetadata, intern_sample

SUMMARY_FILE = "summary.json"
SAMPLES_FILE = "samples.jsonl"
LOG_FILE = "replies.jsonl"
DIGEST_CACHE_FILE = ".digests.jsonl"
LOCK_FILE = ".lock"
REPORT_FILE = "report.html"
THUMBNAILS_DIRECTORY = "thumbnails"
SOURCES_FILE = ".task-sources"
LAST_ERROR_FILE = ".last-error"
CONTROL_MODEL_DIRECTORY = "control-model"  # of `pgt-train --control`, and so the name of that model

_SAMPLE_FIELDS = [field.name for field in fields(Sample)]
_REQUIRED_FIELDS = {"task", "id", "prompt", "options", "target", "reply", "parsed", "correct", "cut_off"}


@dataclass(frozen=True)
class Run:
    """A run directory. Its samples are loaded on first access."""

    folder: Path
    summary: Summary

    @cached_property
    def samples(self) -> Mapping[str, Sequence[Sample]]:
        """Each task's samples, in the task's own order of items."""
        return read_samples(self.folder, self.summary["tasks"])

    def to_dataframe(self) -> Any:
        """Return a pandas DataFrame with one flat row for each sample."""
        return build_dataframe(sample for samples in self.samples.values() for sample in samples)

    @property
    def gaps(self) -> list[str]:
        """Why the run is incomplete, in sentences; empty when it is complete."""
        return self.list_gaps(self.summary["tasks"])

    def list_gaps(self, tasks: Iterable[str]) -> list[str]:
        """Return `gaps`, counting only the failed requests of `tasks`."""
        stopped = [] if self.summary["finished"] else ["The run was stopped, or is still going."]
        missing = [f"{name} was not run: {remedy}" for name, remedy in self.summary["missing"].items()]
        errors = {name: self.summary["tasks"][name]["errors"] for name in tasks if name in self.summary["tasks"]}
        return [
            *stopped,
            *missing,
            *(f"{name} has {count} failed requests." for name, count in errors.items() if count),
        ]

    def check_last_command(self) -> None:
        """Raise InputError if the last command on this directory ended with an error, so its results are older."""
        if (path := self.folder / LAST_ERROR_FILE).is_file():
            raise InputError(
                f"{self.folder} holds earlier results, of {self.summary['model']['name']} (finished "
                f"{self.summary.get('finished_at', 'at an unknown time')}). {path.read_text(errors='replace')}"
            )

    @property
    def tasks_by_remark(self) -> dict[str, list[str]]:
        tasks = self.summary["tasks"]
        remarks = (remark for task in tasks.values() for remark in task["remarks"])
        return {remark: [name for name in tasks if remark in tasks[name]["remarks"]] for remark in remarks}

    def find_thumbnail(self, image_digest: str) -> Path | None:
        """Return the JPEG for one of a sample's `pictures`. A run saves a few hundred, mostly of wrong answers."""
        path = get_thumbnail_path(self.folder, image_digest)
        return path if path.is_file() and not self.summary.get("no_images") else None


def get_thumbnail_path(run_directory: Path, image_digest: str) -> Path:
    return run_directory / THUMBNAILS_DIRECTORY / f"{Path(image_digest).name}.jpg"


def find_run_directories(root: Path) -> list[Path]:
    """Return the run directories in and under `root`, sorted. A symbolic link directly under `root` is followed."""
    return sorted({path.parent for path in (*root.rglob(SUMMARY_FILE), *root.glob(f"*/{SUMMARY_FILE}"))})


def require_run_directories(root: Path) -> list[Path]:
    if not root.is_dir():
        raise InputError(f"There is no directory {root}.")
    if not (directories := find_run_directories(root)):
        raise InputError(f"There is no run under {root}: no subdirectory contains a {SUMMARY_FILE}.")
    return directories


def load_run(folder: Run | Path | str) -> Run:
    """Open a run directory. Raise InputError if its summary is missing or invalid."""
    if isinstance(folder, Run):
        return folder
    folder = Path(folder).expanduser()
    path = folder / SUMMARY_FILE
    if not path.is_file():
        raise InputError(f"{folder} is not a run directory: it has no {SUMMARY_FILE}.")
    summary = read_json(path)
    check_format(summary, path)
    validate_value(Summary, summary, str(path))
    _check_scores(summary, path)
    summary.setdefault("capabilities", _infer_capabilities(summary["model"]))
    return Run(folder, summary)


def _infer_capabilities(identity: Mapping[str, object]) -> list[str]:
    """Migrate a summary of release 0.1.0, which stored no capabilities."""
    flags = {"baseline": ["is_baseline"], "robin3d": ["reads_scenes"]}.get(str(identity["backend"]), [])
    return flags + ["shuffles_objects"] * bool(identity.get("shuffle_features"))


def _check_scores(summary: Summary, path: Path) -> None:
    """Raise InputError unless every task that is in a group, or has no failed request, has a score."""
    tasks = summary["tasks"]
    expected = {name for name, task in tasks.items() if not task["errors"]}
    expected.update(name for group in summary["groups"].values() for name in group["tasks"])
    if unscored := expected - {name for name, task in tasks.items() if "metrics" in task and "chance" in task}:
        raise InputError(f"{path}: {min(unscored)} has no score")


def check_format(content: object, path: Path) -> None:
    """Raise InputError if another program or a newer release wrote the file."""
    format_version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(format_version, int):
        raise InputError(f"{path} was not written by pgt-bench: it has no format number.")
    if format_version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {format_version}, and this pgt-bench reads format {FORMAT_VERSION}. Upgrade pgt-bench."
        )


def read_samples(run_directory: Path, tasks: Mapping[str, TaskMetadata]) -> dict[str, list[Sample]]:
    samples: dict[str, list[Sample]] = {name: [] for name in tasks}
    path = run_directory / SAMPLES_FILE
    for line_number, row in read_json_lines(path) if samples else ():
        try:
            sample = Sample(**{name: row[name] for name in _SAMPLE_FIELDS if name in row})
        except TypeError as error:
            raise InputError(f"{path}, line {line_number}: this is not a complete sample ({error}).") from error
        if sample.task in samples:
            samples[sample.task].append(intern_sample(sample))
    for name, task in tasks.items():
        if not task["errors"] and (item_count := len({sample.id for sample in samples[name]})) != task["n"]:
            raise InputError(
                f"{path} has {item_count} items of {name}, but {SUMMARY_FILE} says {task['n']}. "
                f"Run the command for {name} again."
            )
    return samples


def write_samples(run_directory: Path, samples: Iterable[Sample]) -> None:
    rows = (
        {name: value for name in _SAMPLE_FIELDS if (value := getattr(sample, name)) or name in _REQUIRED_FIELDS}
        for sample in samples
    )
    write_text_atomically(run_directory / SAMPLES_FILE, (json.dumps(row) + "\n" for row in rows))


def write_summary(run_directory: Path, summary: Summary) -> None:
    write_text_atomically(run_directory / SUMMARY_FILE, [json.dumps(summary, indent=1), "\n"])
