"""The commands that list, preview and validate tasks."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from pgt_bench.cli.options import TASKS, Backgrounds, CocoAnnotations, CocoImages, Data, Limit, Scenes, Seed
from pgt_bench.errors import DataUnavailableError, InputError


def list_tasks(
    path: Annotated[bool, Option("--path", help="Print only the directory for lm_eval --include_path.")] = False,
) -> None:
    """List the tasks and groups."""
    from pgt_bench.registry import get_catalog, list_groups, list_task_summaries, tasks_folder

    if path:
        print(tasks_folder())
        return
    summaries = list_task_summaries()
    width = max(map(len, [*summaries, *list_groups()])) + 2
    print("Tasks", *(f"  {name:{width}}{summary}" for name, summary in summaries.items()), "\nGroups", sep="\n")
    for name, group in list_groups().items():
        print(f"  {name:{width}}{group.summary}\n  {'':{width}}= {', '.join(group.members)}")
    print("\nLook at one: pgt-bench preview --tasks pgt_relation")
    if errors := [*get_catalog().plugin_errors, *get_catalog().name_conflicts.values()]:
        raise InputError("\n".join(errors))


def preview_tasks(
    tasks: Annotated[str, TASKS],
    output: Annotated[Path, Option(metavar="FILE", help="The image to write.")] = Path("preview.png"),
    limit: Annotated[int, Option(metavar="N", min=1, max=96, help="Items per task, with different images.")] = 8,
    seed: Seed = 0,
    data: Data = None,
    backgrounds: Backgrounds = None,
    scenes: Scenes = None,
    coco_annotations: CocoAnnotations = None,
    coco_images: CocoImages = None,
) -> None:
    """Draw a contact sheet of items with their answers."""
    from pgt_bench.atomic_write import check_replaceable
    from pgt_bench.registry import select_tasks
    from pgt_bench.reports.contact_sheets import draw_contact_sheet, is_contact_sheet, save_sheet, select_preview_items
    from pgt_bench.runs.source_options import format_flag, resolve_source_paths
    from pgt_bench.runs.task_opening import open_tasks

    check_replaceable(output, is_contact_sheet, "a contact sheet")
    paths = resolve_source_paths(data, backgrounds, scenes, coco_annotations, coco_images)
    opened = open_tasks(select_tasks(tasks), seed, paths)
    opened.check_options_used()
    item_sets, missing = opened.item_sets, opened.missing
    selected = {name: select_preview_items(items, limit) for name, items in item_sets.items()}
    save_sheet(draw_contact_sheet(selected), output)
    for name in item_sets:
        for option in opened.contexts[name].list_ignored_options():
            print(f"{name} ignores {format_flag(option)}.", file=sys.stderr)
    print(output)
    if missing:
        raise DataUnavailableError(f"Left out: {', '.join(missing)}.")


def validate_tasks(
    tasks: Annotated[str, TASKS],
    limit: Limit = None,
    seed: Seed = 0,
    data: Data = None,
    backgrounds: Backgrounds = None,
    scenes: Scenes = None,
    coco_annotations: CocoAnnotations = None,
    coco_images: CocoImages = None,
) -> None:
    """Check tasks' IDs, targets, twins, splits and blind shortcuts, with no model."""
    from pgt_bench.comparison.formatting import TextTable, print_blocks
    from pgt_bench.registry import select_tasks
    from pgt_bench.runs.source_options import resolve_source_paths
    from pgt_bench.runs.task_opening import open_tasks
    from pgt_bench.workflows.task_validation import validate_task

    if limit is not None and limit < 1:
        raise InputError(f"--limit must be at least 1, not {limit}.")
    paths = resolve_source_paths(data, backgrounds, scenes, coco_annotations, coco_images)
    opened = open_tasks(select_tasks(tasks), seed, paths)
    errors = []
    for name in opened.item_sets:
        results = validate_task(opened, name, limit)
        rows = [(check, result.status, result.summary) for check, result in results.items()]
        print_blocks([TextTable((name, "result", "details"), rows, text_columns=range(3))])
        errors += [f"{name}, {check}: {error}" for check, result in results.items() for error in result.errors[:5]]
    if errors:
        raise InputError("\n  ".join(["Validation failed. Up to 5 errors of each check:", *errors]))
    opened.check_options_used()
    if opened.missing:
        raise DataUnavailableError(f"Not validated: {', '.join(opened.missing)}.")
