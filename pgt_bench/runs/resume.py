"""Chooses and locks a run directory, and decides whether a command resumes, overwrites or rejects its stored run."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pgt_bench.atomic_write import convert_write_errors, replace_atomically, write_text_atomically
from pgt_bench.errors import InputError, PgtBenchError
from pgt_bench.hashing import compute_digest
from pgt_bench.runs.log import ReplyLog, open_reply_log
from pgt_bench.runs.ownership import check_run_files, lock_directory, remove_images
from pgt_bench.runs.redaction import redact_identity, redact_paths, redact_settings, redact_summary
from pgt_bench.runs.run_directory import (
    DIGEST_CACHE_FILE,
    LAST_ERROR_FILE,
    LOCK_FILE,
    LOG_FILE,
    SAMPLES_FILE,
    SOURCES_FILE,
    SUMMARY_FILE,
    load_run,
    write_summary,
)
from pgt_bench.types.records import FORMAT_VERSION, Settings, Summary

_STAGING_LOG_PREFIX = ".overwrite-"
_STATE_FILES = (SUMMARY_FILE, LOG_FILE, DIGEST_CACHE_FILE, SOURCES_FILE, LOCK_FILE)


@dataclass(frozen=True)
class ClaimedRun:
    """A locked run directory."""

    run_directory: Path
    summary: Summary  # before this command
    log: ReplyLog
    stored_reply_count: int  # in `log`, before this command
    is_overwriting: bool  # `log` is then a staging log, and `summary` has the tasks whose samples are replaced
    was_stopped: bool  # the last command left this run unfinished, for a reason other than an input error


def get_default_run_directory(model: Mapping[str, Any], settings: Settings) -> Path:
    """Derive the path from `model` and `settings` alone, so that repeating a command resumes its run."""
    name = re.sub(r"[^\w.-]+", "-", Path(model["name"]).name).strip("-.")
    controls = "".join(f"-{option}" for option in ("blind", "circular", "likelihood") if settings.get(option))
    return Path("runs", f"{name}{controls}-{compute_digest(dict(model), settings)[:6]}")


def add_model_details(
    run_directory: Path, identity: Mapping[str, Any], details: Mapping[str, Any] | None
) -> Mapping[str, Any]:
    """Return the model as the summary stores it. A run that was stored without `details` resumes without them."""
    with suppress(InputError):
        if details and load_run(run_directory).summary["model"] == redact_identity(identity):
            return identity
    return {**identity, **(details or {})}


@contextmanager
def record_error(run_directory: Path | None) -> Iterator[None]:
    """Record an error in a stored run's directory, so that `check` does not take its results for this command's."""
    try:
        yield
    except BaseException as error:
        with suppress(PgtBenchError):
            if run_directory and load_run(run_directory):
                message = f"The last command on it did not finish: {redact_paths(str(error) or type(error).__name__)}"
                write_text_atomically(run_directory / LAST_ERROR_FILE, [message])
        raise


@contextmanager
def claim_run_directory(
    run_directory: Path, model: Mapping[str, Any], settings: Settings, overwrite: bool = False, no_images: bool = False
) -> Iterator[ClaimedRun]:
    """Lock `run_directory` and mark its run as unfinished.

    An overwrite logs to a staging file, which replaces the reply log only after the new results are saved. So the old
    results survive a failure, and a later command for the same model and settings resumes the overwrite.
    """
    paths = (*(run_directory / name for name in _STATE_FILES), run_directory)
    new_paths = [path for path in paths if not path.exists(follow_symlinks=False)]
    check_run_files(run_directory)
    with lock_directory(run_directory):
        stored = load_run(run_directory).summary if (run_directory / SUMMARY_FILE).exists() else None
        staging_path = run_directory / f"{_STAGING_LOG_PREFIX}{compute_digest(dict(model), settings)}"
        # An overwrite is abandoned once the run that it was to replace has been finished again.
        is_abandoned = bool(stored and stored["finished"] and _list_changes(stored, redact_identity(model), settings))
        is_overwriting = (_has_content(staging_path) and not is_abandoned) or (
            overwrite and _has_replies(run_directory)
        )
        summary = _build_summary(run_directory, stored, redact_identity(model), settings, is_overwriting)
        was_stopped = bool(stored and not stored["finished"]) or (is_overwriting and not overwrite)
        if no_images or (stored and stored.get("no_images")):
            remove_images(run_directory)
            summary, stored = {**summary, "no_images": True}, stored and {**stored, "no_images": True}
        write_summary(
            run_directory, redact_summary({**(stored if stored and is_overwriting else summary), "finished": False})
        )
        if overwrite:
            staging_path.unlink(missing_ok=True)
        with open_reply_log(run_directory, staging_path.name if is_overwriting else LOG_FILE) as log:
            reply_count = len(log)
            try:
                yield ClaimedRun(run_directory, summary, log, reply_count, is_overwriting, was_stopped)
            except PgtBenchError as error:
                # If the model never answered, restore the directory's previous state.
                if len(log) == reply_count and (is_overwriting or isinstance(error, InputError)):
                    if stored:
                        write_summary(run_directory, stored)
                    _remove_paths([*new_paths, *([] if log else [staging_path])])
                raise
        with convert_write_errors(run_directory):
            if is_overwriting:
                _replace_log(run_directory, staging_path)
            (run_directory / LAST_ERROR_FILE).unlink(missing_ok=True)


def _build_summary(
    run_directory: Path, stored: Summary | None, model: dict[str, Any], settings: Settings, is_overwriting: bool
) -> Summary:
    empty: Summary = {
        "format": FORMAT_VERSION,
        "pgt_bench": version("pgt-bench"),
        "model": model,
        "settings": settings,
        "commands": [],
        "finished": False,
        "missing": {},
        "tasks": {},
        "groups": {},
    }
    if stored is None:
        return empty  # a log that has lost its summary is reused, since its keys name the model
    if is_overwriting:
        return {**empty, "tasks": stored["tasks"]}
    changes = _list_changes(stored, model, settings)
    if not changes:
        return {**stored, "settings": settings}  # requests need the prompts, which are stored redacted
    if not _has_replies(run_directory):
        return empty  # no request was ever answered, so a corrected command may reuse the directory
    raise InputError(
        f"{run_directory} holds a run of another model or protocol ({'; '.join(changes)}). "
        "Choose another --output, or replace that run with --overwrite."
    )


def _list_changes(stored: Summary, model: Mapping[str, Any], settings: Settings) -> list[str]:
    setting_changes = list_differences(redact_settings(stored["settings"]), redact_settings(settings))
    return list_differences(redact_identity(stored["model"]), model) + setting_changes


def _has_replies(run_directory: Path) -> bool:
    return any(_has_content(run_directory / name) for name in (LOG_FILE, SAMPLES_FILE))


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _replace_log(run_directory: Path, staging_path: Path) -> None:
    with replace_atomically(run_directory / LOG_FILE) as temporary_path:
        shutil.copyfile(staging_path, temporary_path)
    for path in run_directory.glob(_STAGING_LOG_PREFIX + "[0-9a-f]" * 24):  # also those of abandoned overwrites
        path.unlink()


def _remove_paths(paths: list[Path]) -> None:
    for path in paths:
        with suppress(OSError):  # a file was never written, or the directory holds others
            path.rmdir() if path.is_dir() else path.unlink()


def list_differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """Describe each key whose value differs, as "seed: 0, now 1"."""
    keys = [key for key in {**before, **after} if before.get(key) != after.get(key)]
    return [f"{key}: {before.get(key)}, now {after.get(key)}" for key in keys]
