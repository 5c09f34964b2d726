"""The manifest of a training directory: the model, data and recipe of its run."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgt_bench.atomic_write import get_temporary_path, write_text_atomically
from pgt_bench.errors import InputError
from pgt_bench.hashing import compute_file_digest
from pgt_bench.inputs import read_json
from pgt_bench.runs.resume import list_differences
from pgt_bench.runs.run_directory import LOCK_FILE, check_format
from pgt_bench.runs.source_options import SourcePaths, identify_sources
from pgt_bench.training.recipe import Recipe, find_recipe
from pgt_bench.training.table_tasks import compute_table_digests
from pgt_bench.types import ItemSet, PathLike
from pgt_bench.types.records import FORMAT_VERSION

MANIFEST_FILE = "training.json"


def build_manifest(
    model: Mapping[str, Any],
    recipe: Recipe,
    seed: int,
    paths: SourcePaths,
    instructions: PathLike | None,
    scenes: PathLike | None,
    tables: Mapping[str, ItemSet] | None = None,
) -> dict[str, Any]:
    path = Path(instructions).expanduser() if instructions else None
    return {
        "model": dict(model),
        "seed": seed,
        **identify_sources(paths, ("backgrounds", "coco_annotations")),
        "instructions": path and (compute_file_digest(path) if path.is_file() else str(instructions)),
        **({"scenes": Path(scenes).name} if scenes else {}),
        **({"tables": compute_table_digests(tables)} if tables else {}),
        **recipe.dump_identity(),
    }


def is_empty_directory(directory: Path) -> bool:
    """A lock, or a manifest whose write was interrupted, does not count."""
    ignored_names = (LOCK_FILE, get_temporary_path(directory / MANIFEST_FILE).name)
    return all(entry.name in ignored_names for entry in directory.iterdir())


def claim_directory(directory: Path, manifest: Mapping[str, Any], recipe: Recipe) -> None:
    """Write the manifest to an empty directory, or check that the stored manifest equals it."""
    path = directory / MANIFEST_FILE
    if not path.exists():
        if not is_empty_directory(directory):
            raise InputError(f"{directory} is not empty, and pgt-train did not make it. Choose another --output.")
        # The whole recipe is stored, so that --recipe accepts the file. Only the keys of `manifest` are compared.
        content = {"format": FORMAT_VERSION, **manifest, **recipe.model_dump(mode="json", exclude={"stages"})}
        write_text_atomically(path, [json.dumps(content, indent=1), "\n"])
    stored = read_json(path)
    check_format(stored, path)
    stored = {key: value for key, value in stored.items() if key not in ("format", *Recipe.model_fields)}
    stored |= find_recipe(str(path)).dump_identity()  # a missing key has its default
    if changes := list_differences(stored, json.loads(json.dumps(manifest))):
        raise InputError(
            f"{directory} holds another training run ({'; '.join(changes)}). Choose another --output. "
            f"--recipe {path} gives the recipe that it was started with."
        )
