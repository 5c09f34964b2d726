"""Builds each block and renders each image once, for all evaluations that have the same `SharedCache`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from pgt_bench.registry import Task
from pgt_bench.runs.task_opening import OpenedTasks
from pgt_bench.shared_cache import DiskCache, SharedCache
from pgt_bench.types import Item, ItemSet, Picture

_MAX_ITEM_COUNT = 20_000  # of one task; later blocks are built again, so that memory stays bounded


def open_cached_tasks(cache: SharedCache, uses_images: bool, open_tasks: Callable[[], OpenedTasks]) -> OpenedTasks:
    """Call `open_tasks` only the first time."""
    if uses_images not in cache.opened_tasks:
        opened = open_tasks()
        item_sets = {
            name: replace(items, block=_BlockCache(opened.tasks[name], items, cache.pixels).get_block)
            for name, items in opened.item_sets.items()
        }
        cache.opened_tasks[uses_images] = replace(opened, item_sets=item_sets)
    cached: OpenedTasks = cache.opened_tasks[uses_images]
    return cached


class _BlockCache:
    def __init__(self, task: Task, items: ItemSet, pixels: DiskCache) -> None:
        self._task, self._items, self._pixels = task, items, pixels
        self._blocks: dict[int, Sequence[Item]] = {}
        self._item_count = 0

    def get_block(self, index: int) -> Sequence[Item]:
        if index in self._blocks:
            return self._blocks[index]
        block = [
            replace(item, pictures=tuple(self._cache_pixels(picture, index) for picture in item.pictures))
            for item in self._items.block(index)
        ]
        if self._item_count < _MAX_ITEM_COUNT:
            self._blocks[index] = block
            self._item_count += len(block)
        return block

    def _cache_pixels(self, picture: Picture, block_index: int) -> Picture:
        """Like the runner, rely on the specifications of a user's code only within a block."""
        key = picture.spec if self._task.has_built_in_code else (self._task.name, block_index, picture.spec)
        return replace(picture, draw=partial(self._pixels.get_or_compute, key, picture.draw))
