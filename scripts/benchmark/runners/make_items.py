"""Measure the items generated and the distinct images rendered per second, on one thread."""

import sys
import time

from shared import record_measurements

from pgt_bench.registry import first_items, select_tasks

tasks, limit = select_tasks(sys.argv[1]), int(sys.argv[2])
for task in tasks:  # loads the furniture and the compiled renderer
    next(first_items(task.open(seed=1), 1)).pictures[0].draw()
item_count, rendered_specs, start_time = 0, set(), time.perf_counter()
for item in (item for task in tasks for item in first_items(task.open(), limit)):
    item_count += 1
    for picture in item.pictures:
        if picture.spec not in rendered_specs:
            rendered_specs.add(picture.spec)
            picture.draw()
seconds = time.perf_counter() - start_time
record_measurements(
    items=item_count,
    items_per_second=round(item_count / seconds, 1),
    pictures_per_second=round(len(rendered_specs) / seconds, 1),
)
