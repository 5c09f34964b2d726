"""Expands the values of `--model` to the models of a sweep, and names their run directories."""

import glob
import logging
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from pgt_bench.errors import InputError
from pgt_bench.hashing import compute_digest
from pgt_bench.model_adapters.common.presets import PRESETS
from pgt_bench.model_adapters.common.trainer_output import (
    get_step,
    has_own_weights,
    list_checkpoints,
    select_complete_checkpoints,
)
from pgt_bench.runs.run_directory import SUMMARY_FILE
from pgt_bench.types import PathLike

logger = logging.getLogger("pgt_bench")
type _Source = tuple[str, ...]  # the components of a model's name or path, without a trailing `checkpoint-N`


def expand_models(names: Iterable[PathLike], is_server: bool) -> dict[str, str]:
    """Return each distinct model by the name of its run directory."""
    models: dict[tuple[_Source, str], str] = {}
    for name in map(str, names):
        for model in [name] if is_server else _expand_model(name):
            models.setdefault(_split_model(model, is_server), model)
    labels = _label_sources({source for source, _ in models})
    return {f"{labels[source]}{suffix}": model for (source, suffix), model in models.items()}


def is_single_run(names: list[str], models: Mapping[str, str], output_directory: Path | None) -> bool:
    """Whether `names` is one model, whose run directory is `output_directory` itself.

    A trainer's directory becomes a model when training ends. Its run then joins those of its checkpoints.
    """
    if list(models.values()) != names or len(names) > 1:
        return False
    if output_directory is None or (output_directory / SUMMARY_FILE).exists():
        return True
    return not any(output_directory.glob(f"{next(iter(models))}-checkpoint-*/{SUMMARY_FILE}"))


def sanitize_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip("-.") or "model"


def _expand_model(name: str) -> list[str]:
    path = Path(name).expanduser()
    if not name or name in PRESETS:
        return [name]
    if "*" in name and not path.exists():
        candidates = [Path(match) for match in glob.glob(str(path)) if Path(match).is_dir()]  # noqa: PTH207 (absolute)
    elif not (candidates := list_checkpoints(path)):
        return [name]
    elif has_own_weights(path):
        pattern = shlex.quote(str(Path(glob.escape(name), "checkpoint-*")))
        logger.info("%s is a model itself. To score its checkpoints, give --model %s.", name, pattern)
        return [name]
    if not (checkpoints := select_complete_checkpoints(candidates)):
        raise InputError(f"--model {name}: there is no complete checkpoint.")
    return list(map(str, checkpoints))


def _split_model(model: str, is_server: bool) -> tuple[_Source, str]:
    """Return the source, and the suffix `-checkpoint-N` or an empty string."""
    path = Path(model).expanduser()
    if is_server or model in PRESETS or not path.is_dir():
        return tuple(model.split("/")), ""
    path = path.resolve()
    return (path.parts, "") if get_step(path) is None else (path.parent.parts, f"-{path.name}")


def _label_sources(sources: set[_Source]) -> dict[_Source, str]:
    """Label each source by as few trailing components as tell it apart. A new checkpoint changes no label."""

    def join_components(source: _Source, count: int) -> str:
        return sanitize_name("-".join(source[-count:]))

    def find_label(source: _Source) -> str:
        for count in range(1, len(source) + 1):
            label = join_components(source, count)
            if all(label.lower() != join_components(other, count).lower() for other in sources - {source}):
                return label
        return f"{join_components(source, 1)}-{compute_digest(source)[:6]}"

    return {source: find_label(source) for source in sources}
