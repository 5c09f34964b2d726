"""The `run_generate_command` and `run_augment_command` commands, which write training data for other trainers."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from pgt_bench.cli.options import Backgrounds, CocoAnnotations, CocoImages, Data, ImageDirectory, Seed
from pgt_bench.data_engine.task_specs import MixPart
from pgt_bench.errors import InputError

_DEFAULT_QUESTION_COUNT = 5000
Output = Annotated[Path, Option(metavar="DIR", help="A new or empty directory.")]


def run_generate_command(
    output: Output,
    tasks: Annotated[
        str | None,
        Option(metavar="T[,T...]", help="Tasks, groups or tables; `rig` is Robin3D's mix. By default, pgt or rig."),
    ] = None,
    limit: Annotated[
        int | None, Option(metavar="N", min=1, help=f"Total questions; by default {_DEFAULT_QUESTION_COUNT:,}.")
    ] = None,
    format: Annotated[
        Literal["llava", "parquet", "grpo", "verl", "robin3d"],
        Option(
            help="LLaVA JSON with PNG files; parquet for TRL's SFTTrainer, its GRPOTrainer or verl; "
            "or Robin3D's annotation JSON."
        ),
    ] = "llava",
    split: Annotated[
        Literal["train", "validation"], Option(help="Validation items are for choosing checkpoints.")
    ] = "train",
    seed: Seed = 0,
    backgrounds: Backgrounds = None,
    coco_annotations: CocoAnnotations = None,
    coco_images: CocoImages = None,
    shares: Annotated[
        str | None, Option(metavar="A,D,B", help="Adversarial, diverse and benchmark shares; for rig, 34,50,16.")
    ] = None,
    scenes: Annotated[Path | None, Option(metavar="PATH", help="ScanNet scans or your own 3D scenes.")] = None,
    data: Data = None,
    proposals: Annotated[Path | None, Option(metavar="FILE", help="A detector's boxes, whose IDs to use.")] = None,
    annotations: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Annotation JSON to mix in, or alone to convert. May be repeated."),
    ] = None,
) -> None:
    """Write tasks' training or validation split, or Robin3D's mix of 3D instructions, for any trainer.

    \b
    Examples:
      pgt-bench generate --tasks pgt,rooms --output items
      pgt-bench generate --tasks leveled --format grpo --split validation --limit 500 --output validation
      pgt-bench generate --format robin3d --limit 100000 --output rig
    """
    from pgt_bench.data_engine.dataset_mixer import FULL_MIX, DatasetMixer, parse_shares
    from pgt_bench.registry import select_tasks
    from pgt_bench.runs.source_options import format_flag, resolve_source_paths
    from pgt_bench.training.export_rows import ROW_BUILDERS, ExportedItem
    from pgt_bench.training.task_mixture import TaskMixture
    from pgt_bench.workflows import export

    names = [name.strip() for name in tasks.split(",")] if tasks is not None else []
    paths = resolve_source_paths(data, backgrounds, scenes, coco_annotations, coco_images)
    named_tasks = select_tasks(names) if names and FULL_MIX not in names else []
    table_count = sum(task.is_table for task in named_tasks)
    is_finite = 0 < table_count == len(named_tasks) or (annotations and not names)
    limit = limit or (None if is_finite else _DEFAULT_QUESTION_COUNT)
    if annotations and format in ("grpo", "verl"):
        raise InputError(f"--format {format} needs answers that can be graded, which --annotations lacks. Omit it.")

    def write_items(items: Iterable[ExportedItem]) -> Path:
        if format in ROW_BUILDERS:
            return export.write_parquet(items, limit, output, format, split)
        return export.write_llava(items, limit, output)

    has_scene_options = any((shares, scenes, data and not table_count, proposals, annotations))
    if not (format == "robin3d" or FULL_MIX in names or has_scene_options):
        task_mixture = TaskMixture(dict.fromkeys(names or ["pgt"], 1), seed, paths=paths, split=split)
        if coco_annotations and "coco_annotations" not in task_mixture.list_sources():
            raise InputError("--coco-annotations is not used by these tasks. Omit it, or give --tasks photos.")
        task_mixture.validate_tasks()
        path = write_items(export.iterate_exported_items(task_mixture))
        available_count = sum(table.size or 0 for table in task_mixture.get_tables().values()) if is_finite else None
        print(f"{min(filter(None, (limit, available_count))):,} questions: {path}")
        return
    for name in filter(paths.get, ("backgrounds", "coco_annotations")):
        raise InputError(f"{format_flag(name)} is for the 2D tasks, which cannot be part of a mix about 3D scenes.")
    mixer = DatasetMixer(
        names or ([] if annotations else [FULL_MIX]),
        None if shares is None else parse_shares(shares),
        annotations or (),
        paths["scenes"],
        paths["data"],
        proposals,
        views=format != "robin3d",
        seed=seed,
        split=split,
    )
    if format == "robin3d":
        path = export.write_annotations(mixer.iterate_rows(), limit, output)
    else:
        path = write_items(export.convert_rows_to_items(mixer.iterate_rows()))
    _print_mix(mixer.counts, limit, path)


def _print_mix(counts: Counter[tuple[MixPart, str]], limit: int | None, path: Path) -> None:
    for part in sorted({part for part, _ in counts}):
        part_counts = {task: row_count for (task_part, task), row_count in counts.items() if task_part == part}
        task_summary = ", ".join(f"{task} {row_count:,}" for task, row_count in part_counts.items())
        print(f"{sum(part_counts.values()) / counts.total():6.1%} {part}: {task_summary}")
    shortfall_note = " (all that the scenes and files allow)" if limit and counts.total() < limit else ""
    print(f"{counts.total():,} questions{shortfall_note}: {path}")


def run_augment_command(
    instructions: Annotated[Path, Argument(help="Chat records in JSON or JSONL. The file is left untouched.")],
    output: Output,
    pictures: ImageDirectory = None,
    mode: Annotated[
        Literal["overlay", "replace", "add"],
        Option(help="Overlay a task on an image; replace records; or add records."),
    ] = "overlay",
    share: Annotated[
        float, Option(metavar="FRACTION", min=0, max=1, help="The fraction of the records with an image.")
    ] = 0.3,
    tasks: Annotated[str, Option(metavar="T[,T...]", help="Generated tasks or groups, in equal shares.")] = "pgt",
    seed: Seed = 0,
) -> None:
    """Mix generated questions into instruction data, in its own schema."""
    from pgt_bench.training.instructions import JSON_SUFFIXES, open_llava
    from pgt_bench.training.mixing import MixingConfig
    from pgt_bench.training.task_mixture import TaskMixture
    from pgt_bench.workflows import export

    if instructions.suffix.lower() not in JSON_SUFFIXES:
        raise InputError(f"{instructions}: augment reads chat records from a .json or .jsonl file.")
    task_mixture = TaskMixture(dict.fromkeys(tasks.split(","), 1), seed)
    mixing = MixingConfig(mode=mode, share=share)
    path, counts = export.write_augmented(open_llava(instructions, pictures), task_mixture, mixing, output)
    print(f"{', '.join(f'{count:,} {change}' for change, count in counts.most_common())}: {path}")
    print(f"Give your trainer {output} as its image directory.")
