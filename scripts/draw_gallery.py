"""Rewrite docs/reference/gallery.md from the registry, and redraw the images of the named groups, or of all.

python scripts/draw_gallery.py [GROUP ...]
"""

import sys
from pathlib import Path

from pgt_bench.grouping import group_by
from pgt_bench.registry import find_task, first_items, list_group_tasks, list_groups
from pgt_bench.reports.contact_sheets import draw_contact_sheet
from pgt_bench.types import Item

DOCS = Path(__file__).resolve().parents[1] / "docs"
LEVELS = (1, 2, 4, 6)
INTRODUCTION = """# Gallery

Two twins of each generated task, from the test split at seed 0. A task with levels has one twin at each of
levels 1, 2, 4 and 6. `pgt-bench preview --tasks T` draws more, and `python scripts/draw_gallery.py` makes this page.
The [furniture](../../pgt_bench/scenes/assets/CREDITS.md) and the [emoji](../../pgt_bench/pictures/assets/CREDITS.md)
are credited to their authors.
"""


def select_twins(task: str) -> list[Item]:
    items = find_task(task).open()
    if "level" in find_task(task).definition.breakdown:
        return [item for level in LEVELS for item in items.block(level - 1)]  # consecutive twins, consecutive levels
    first, second, *_ = group_by(first_items(items, 4), lambda item: item.sets["twin"]).values()
    return first + second


def main() -> None:
    groups = [*list_groups()["generated"].members, "leveled"]
    if unknown := set(sys.argv[1:]) - set(groups):
        sys.exit(f"The gallery has no group {min(unknown)}. Its groups are {', '.join(groups)}.")
    (DOCS / "images").mkdir(exist_ok=True)
    sections = [INTRODUCTION]
    for group in groups:
        sections.append(f"## `{group}`\n\n{list_groups()[group].summary}.\n")
        for task in list_group_tasks(group):
            if group in (sys.argv[1:] or groups):
                draw_contact_sheet({task: select_twins(task)}).save(DOCS / "images" / f"{task}.webp", quality=80)
            summary = find_task(task).definition.summary
            sections.append(f"### `{task}`\n\n{summary}.\n\n![Items of {task}](../images/{task}.webp)\n")
    (DOCS / "reference" / "gallery.md").write_text("\n".join(sections), encoding="utf-8")


if __name__ == "__main__":
    main()
