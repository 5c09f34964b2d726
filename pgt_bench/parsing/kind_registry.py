"""Finds answer kinds and their metrics by name alone, because a stored run has no task to ask."""

from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path

from pgt_bench.errors import InputError, format_suggestion
from pgt_bench.parsing.answer_kinds import AnswerKind, Metric
from pgt_bench.parsing.generic_kinds import GENERIC_KINDS
from pgt_bench.types import Answer, Grade

_BUILT_IN_PACKAGE = "pgt_bench.tasks"
_ENTRY_POINT_GROUP = "pgt_bench.answer_kinds"
_loaded_kinds = dict(GENERIC_KINDS)


def _reject_reply(text: str, answer: Answer, cut_off: bool) -> Grade:
    raise InputError(
        f"Cannot grade the unknown answer kind '{answer.kind}'.{format_suggestion(answer.kind, list_kind_names())} "
        "Install the package that provides it. If a task's module registers it, run that task again instead."
    )


# Replaces a kind that is not installed, so that a stored run can be read and compared. Only grading fails.
UNKNOWN_KIND = AnswerKind(_reject_reply)


def register_answer_kind(name: str, kind: AnswerKind) -> None:
    """Add `kind` for this process. A family declares `ANSWER_KINDS` instead, and a package an entry point."""
    if get_answer_kind(name) not in (UNKNOWN_KIND, kind):
        raise InputError(f"Another answer kind is already named '{name}'. Rename this one.")
    _loaded_kinds[name] = kind
    get_declared_metrics.cache_clear()


def get_answer_kind(name: str) -> AnswerKind:
    """Return the kind called `name`, importing its module on first use, or else `UNKNOWN_KIND`."""
    if name not in _loaded_kinds:
        family_kinds = _load_family_kinds()
        if not (matches := _find_entry_points().select(name=name)):
            return _loaded_kinds.setdefault(name, family_kinds[name]) if name in family_kinds else UNKNOWN_KIND
        label = f"The {_ENTRY_POINT_GROUP} entry point '{name} = {matches[name].value}'"
        if len(matches) > 1 or name in family_kinds:
            raise InputError(f"{label} has the name of another answer kind. Rename it, or uninstall its package.")
        try:
            kind = matches[name].load()
        except Exception as error:  # importing another package can raise anything
            raise InputError(f"{label} cannot be loaded: {error!r}") from error
        if not isinstance(kind, AnswerKind):
            raise InputError(f"{label} is not a pgt_bench.parsing.answer_kinds.AnswerKind.")
        _loaded_kinds[name] = kind
    return _loaded_kinds[name]


def list_kind_names() -> list[str]:
    return sorted({*_loaded_kinds, *_load_family_kinds(), *_find_entry_points().names})


@cache
def get_declared_metrics() -> dict[str, Metric]:
    """Return the metrics of all kinds. They share one namespace, because a summary stores only a metric's name."""
    metrics: dict[str, Metric] = {}
    for name in list_kind_names():
        with suppress(InputError):  # a broken entry point must fail only the tasks that use it
            metrics |= get_answer_kind(name).metrics
    return metrics


def get_metric(name: str) -> Metric:
    return get_declared_metrics().get(name, Metric())


@cache
def _load_family_kinds() -> dict[str, AnswerKind]:
    """Import every `tasks/FAMILY/answer_kinds.py`, and merge their `ANSWER_KINDS` mappings."""
    kinds: dict[str, AnswerKind] = {}
    for directory in import_module(_BUILT_IN_PACKAGE).__path__:
        for path in sorted(Path(directory).glob("*/answer_kinds.py")):
            module = import_module(f"{_BUILT_IN_PACKAGE}.{path.parent.name}.{path.stem}")
            declared = getattr(module, "ANSWER_KINDS", None)
            if not isinstance(declared, dict) or not all(isinstance(kind, AnswerKind) for kind in declared.values()):
                raise InputError(
                    f"{path} must define ANSWER_KINDS, a dict from name to AnswerKind, "
                    "and must not call register_answer_kind."
                )
            if duplicates := declared.keys() & {*kinds, *GENERIC_KINDS}:
                raise InputError(f"{path}: another answer kind is already named '{min(duplicates)}'. Rename this one.")
            kinds |= declared
    return kinds


@cache
def _find_entry_points() -> EntryPoints:
    """Return other packages' entry points. Stale metadata of an editable install can also list the families' kinds."""
    installed = entry_points(group=_ENTRY_POINT_GROUP)
    return EntryPoints(entry for entry in installed if not entry.value.startswith(f"{_BUILT_IN_PACKAGE}."))
