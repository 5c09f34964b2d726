"""Scores several models on the same items, each in a run directory of its own."""

import inspect
import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pgt_bench.adapter_registry import is_server_backend
from pgt_bench.errors import InputError
from pgt_bench.hashing import compute_digest
from pgt_bench.runs.dry_run import RequestCounts
from pgt_bench.runs.protocol import PROTOCOL_SETTINGS
from pgt_bench.runs.resume import record_error
from pgt_bench.runs.run_directory import SUMMARY_FILE, Run
from pgt_bench.runs.source_options import ITEM_SOURCES
from pgt_bench.shared_cache import SharedCache
from pgt_bench.types import PathLike
from pgt_bench.workflows.evaluation import evaluate
from pgt_bench.workflows.sweep_models import expand_models, sanitize_name

logger = logging.getLogger("pgt_bench")
# The options that a run directory cannot be resumed with other values of.
_IDENTITY_OPTIONS = (
    *("backend", "base_url", "model_args", "seed", "blind", "circular", "likelihood", "max_tokens"),
    *PROTOCOL_SETTINGS,
    *ITEM_SOURCES,
)


def run_sweep(
    models: PathLike | Iterable[PathLike] | Mapping[str, object], tasks: Any, **options: Any
) -> dict[str, Any]:
    """Score each model, and return what `evaluate` returns for it, by the name of its run directory under `output`.

    `models` holds values of `--model`, where a trainer's output directory stands for its checkpoints. It may instead
    map directory names to anything that `evaluate` takes as a model. `options` are the keywords of `evaluate`.
    """
    if isinstance(models, Mapping):
        if invalid := [name for name in models if name != sanitize_name(str(name))]:
            raise InputError(f"models: {invalid[0]!r} is not a directory name of letters, digits, '-', '_' and '.'.")
        return dict(iterate_sweep(models, tasks, **options))
    names = list(models) if isinstance(models, Iterable) and not isinstance(models, str) else [models]
    if not all(isinstance(name, str | Path) for name in names):
        raise InputError("models: give names or paths, or a dict from directory names to models in memory.")
    return dict(iterate_sweep(expand_models(names, is_server_sweep(options)), tasks, **options))


def is_server_sweep(options: Mapping[str, Any]) -> bool:
    return bool(options.get("base_url")) or is_server_backend(options.get("backend", "auto"))


def iterate_sweep(
    models: Mapping[str, object], tasks: Any, *, output: PathLike | None = None, **options: Any
) -> Iterator[tuple[str, Run | RequestCounts]]:
    """Yield each result when it is saved. One model's InputError is raised only after the others are scored."""
    if not models:
        raise InputError("A sweep needs at least one model.")
    output_directory = Path(output).expanduser() if output else _get_default_directory(next(iter(models)), options)
    if (output_directory / SUMMARY_FILE).exists():
        with record_error(None if options.get("dry_run") else output_directory):
            raise InputError(f"{output_directory} holds one run, and a sweep writes several. Choose another --output.")
    tasks = list(tasks) if isinstance(tasks, Iterator) else tasks
    cache = SharedCache()
    directories = {name for name, model in models.items() if _is_directory(model)}
    names_by_error: dict[str, list[str]] = {}
    try:
        for number, (name, model) in enumerate(models.items(), 1):
            if name in directories and not _is_directory(model):  # by a trainer's `save_total_limit`
                logger.warning("Skipping %s, which has been deleted since the sweep began.", model)
                continue
            logger.info("Model %d of %d: %s", number, len(models), name)
            try:
                result = evaluate(model, tasks, output=output_directory / name, cache=cache, **options)
            except InputError as error:
                if str(error) not in names_by_error and number < len(models):
                    logger.warning("%s is not scored: %s", name, error)
                names_by_error.setdefault(str(error), []).append(name)
            else:
                yield name, result
    finally:
        cache.release_model()
    if names_by_error:
        raise InputError(
            "\n".join(
                message if len(names) == len(models) else f"Not scored: {', '.join(names)}. {message}"
                for message, names in names_by_error.items()
            )
        )


def _is_directory(model: object) -> bool:
    return isinstance(model, str | Path) and Path(model).expanduser().is_dir()


def _get_default_directory(first_name: str, options: Mapping[str, Any]) -> Path:
    """Depend on no later model and on no step, so that a command with further models or checkpoints resumes."""
    defaults = {name: parameter.default for name, parameter in inspect.signature(evaluate).parameters.items()}
    changed = {
        name: str(options[name]) for name in _IDENTITY_OPTIONS if options.get(name, {}) not in ({}, defaults[name])
    }
    return Path("runs", f"sweep-{first_name.partition('-checkpoint-')[0]}-{compute_digest(changed)[:6]}")
