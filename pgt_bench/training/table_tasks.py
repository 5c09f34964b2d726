"""A user's table as a training task. All its rows are trained on, so it must not be anyone's test set."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pgt_bench.errors import InputError
from pgt_bench.hashing import compute_digest
from pgt_bench.inputs.hub_tables import EVALUATION_SPLITS, HUB_PREFIX, parse_hub_source
from pgt_bench.registry import Task, first_items, get_catalog
from pgt_bench.scoring.samples import compute_item_digest
from pgt_bench.types import ItemSet


def select_training_rows(task: Task) -> Task:
    """Return `task` with the hub's `train` split as its default. Raise InputError for a benchmark or a test split."""
    parameters = task.definition.parameters
    source = str(parameters.get("source", ""))
    if not source.startswith(HUB_PREFIX):
        _reject_benchmark_copy(task, "", (task.path.parent / parameters.get("path", source)).resolve())
        return task
    parts = parse_hub_source(source)
    _reject_benchmark_copy(task, parts["repository"], Path())
    if set(re.findall("[a-z]+", (parts["split"] or parts["pattern"]).lower())) & set(EVALUATION_SPLITS):
        raise InputError(f"{source} is an evaluation split, which is never trained on. Name a training split.")
    if not (parts["split"] or parts["pattern"]):
        source += ":train" if ":" in source.removeprefix(HUB_PREFIX) else "::train"
    return replace(task, definition=replace(task.definition, parameters={**parameters, "source": source}))


def _reject_benchmark_copy(task: Task, repository: str, path: Path) -> None:
    """A benchmark's `parameters` name the hub repositories and the files in which it is published."""
    path_suffix = PurePosixPath(*path.parts[-4:])  # a higher directory's name says nothing about this file
    for name, entry in get_catalog().entries.items():
        parameters = entry.content.get("metadata", {}).get("parameters", {})
        for source in parameters.get("sources", ()) if "official_size" in parameters else ():
            is_repository = repository and repository.lower() == source.get("hub", "").partition("@")[0].lower()
            is_file = any(path_suffix.match(pattern, case_sensitive=False) for pattern in source.get("files", ()))
            if is_repository or (is_file and re.search(parameters.get("path_pattern", ""), str(path_suffix).lower())):
                raise InputError(
                    f"{task.name} is published as the benchmark {name}. A benchmark is for testing, never for training."
                )


def compute_table_digests(tables: Mapping[str, ItemSet]) -> dict[str, str]:
    """Each digest covers a table's rows, their order and their images. Computing it validates every row."""
    return {
        name: compute_digest(list(map(compute_item_digest, first_items(items, None)))) for name, items in tables.items()
    }
