"""An infinite, weighted mixture of generated tasks' training splits and users' tables, with random access."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import batched, chain, count
from typing import Any, Literal

from pgt_bench.errors import InputError, format_suggestion
from pgt_bench.grouping import group_by, interleave_evenly
from pgt_bench.hashing import create_rng
from pgt_bench.prompts import build_prompt, get_leading_text, list_rotations
from pgt_bench.registry import Task, first_items, select_tasks
from pgt_bench.runs.source_options import SourcePaths
from pgt_bench.task_kit.image_keys import iterate_pixel_digests, iterate_specs
from pgt_bench.training.control import build_control_item
from pgt_bench.training.table_tasks import select_training_rows
from pgt_bench.types import Item, ItemSet, Split
from pgt_bench.types.training import Example, Turn

TrainingSplit = Literal["train", "validation"]
TWIN_SIZE = 2  # consecutive examples from one task, so that a batch holds both variants of a twin


@dataclass(frozen=True)
class TaskMixture:
    tasks: Mapping[str, int]  # task, group, YAML file or table -> each task's slots in a cycle
    seed: int = 0
    parameters: Mapping[str, Any] = field(default_factory=dict)  # override those of every task that has them
    paths: SourcePaths = field(default_factory=dict)
    rotate_options: bool = False  # ask a lettered question in every rotation, on one encoding of its image
    control: bool = False
    weight: float = 1.0
    split: TrainingSplit = "train"

    def __getstate__(self) -> dict[str, Any]:
        """Omit the open tasks, which each worker process opens again."""
        return {name: value for name, value in vars(self).items() if name != "_cycle"}

    def open_tasks(self) -> list[tuple[Task, ItemSet, int]]:
        """Return each task with its training items and its number of slots in a cycle."""
        weighted = [(task, slot_count) for name, slot_count in self.tasks.items() for task in select_tasks([name])]
        parameter_names = sorted({name for task, _ in weighted for name in task.definition.parameters})
        for name in self.parameters.keys() - parameter_names:
            raise InputError(f"None of the tasks has the parameter '{name}'.{format_suggestion(name, parameter_names)}")
        return [(task, self._open_task(self._replace_parameters(task)), slot_count) for task, slot_count in weighted]

    def list_sources(self) -> list[str]:
        """Return the source options from which a task takes its images."""
        return [name for task in select_tasks(self.tasks) for name in task.definition.sources]

    @cached_property
    def _cycle(self) -> list[tuple[_TaskStream, int, int]]:
        """For each slot of a cycle: the task's stream, the slot's index among that task's slots, and their count."""
        slots = []
        for task, items, slot_count in self.open_tasks():
            stream = _TaskStream(task, items, self.seed, self._select_paths(task), self.split)
            slots.append([(stream, slot_index, slot_count) for slot_index in range(slot_count)])
        return interleave_evenly(slots)

    def _replace_parameters(self, task: Task) -> Task:
        parameters = {name: self.parameters.get(name, value) for name, value in task.definition.parameters.items()}
        return replace(task, definition=replace(task.definition, parameters=parameters))

    def _open_task(self, task: Task) -> ItemSet:
        if not task.is_benchmark:
            if task.is_table and self.split != "train":
                raise InputError(f"{task.name} is a table, which has no {self.split} split. Use a table of other rows.")
            task = select_training_rows(task) if task.is_table else task
            items = task.open(self.split, self.seed, pictures=True, **self._select_paths(task))
            if task.is_table or items.blocks is None:
                return items
        raise InputError(
            f"{task.name} is not a generated task or a table. A benchmark is for testing, never for training."
        )

    def _select_paths(self, task: Task) -> SourcePaths:
        """A table's images may be under --data. A generated task must not read the benchmarks there."""
        return self.paths if task.is_table else {**self.paths, "data": None}

    def get_tables(self) -> dict[str, ItemSet]:
        """Return the rows of each table, by its key in `tasks`."""
        items = {(stream.task.path, stream.task.origin): stream.items for stream, _, _ in self._cycle}
        tasks = {name: task for name in self.tasks for task in select_tasks([name]) if task.is_table}
        return {name: items[task.path, task.origin] for name, task in tasks.items()}

    def iterate_items(self) -> Iterator[tuple[str, Item]]:
        """Yield each item once, with its task's name. A table ends after its last row, and the other tasks go on."""
        pending = {stream: batched(stream.iterate_image_groups(), TWIN_SIZE) for stream, _, _ in self._cycle}
        while pending:
            for stream, _, _ in self._cycle:
                if stream in pending and (groups := next(pending[stream], None)):
                    yield from ((stream.task.name, item) for group in groups for item in group)
                else:
                    pending.pop(stream, None)

    def validate_tasks(self) -> list[Item]:
        """Check names, parameters and that a user's task has disjoint splits. Return the first item of each task."""
        for stream, _, _ in self._cycle:
            stream.check_splits()
        return [stream.get_items(0)[0] for stream, slot_index, _ in self._cycle if slot_index == 0]

    def get_user_task(self, index: int) -> str | None:
        """Return the name of the task that example `index` comes from, if its code or images are the user's."""
        stream = self._cycle[index // TWIN_SIZE % len(self._cycle)][0]
        return stream.task.name if stream.is_user_code or stream.task.definition.sources else None

    def get_example(self, index: int) -> Example:
        """Return the images at `index`, with every question about them."""
        twin_index, variant_index = divmod(index, TWIN_SIZE)
        cycle, position = divmod(twin_index, len(self._cycle))
        stream, slot_index, slot_count = self._cycle[position]
        items = stream.get_items((cycle * slot_count + slot_index) * TWIN_SIZE + variant_index)
        items = list(map(build_control_item, items)) if self.control else items
        variants = [variant for item in items for variant in (list_rotations(item) if self.rotate_options else [item])]
        conversations = tuple((Turn(build_prompt(item), item.answer.target, self.weight),) for item in variants)
        return Example(f"pgt-{self.seed}-{index}", items[0].pictures, conversations, items[0].scene)


class _TaskStream:
    """One task's items, indexed by image."""

    def __init__(self, task: Task, items: ItemSet, seed: int, paths: SourcePaths, split: TrainingSplit) -> None:
        self.task, self.items, self.is_user_code = task, items, not task.has_built_in_code
        self._seed, self._paths, self._split = seed, paths, split
        self._other_splits: tuple[Split, ...] = ("test",) if split == "train" else ("train", "test")
        self._reserved_keys: set[str] | None = None  # of the images and scenes of `_other_splits`
        # A table may be sorted by its answers, and training may read only the first positions.
        self._row_order = create_rng("table rows", seed).sample(range(items.blocks or 0), items.blocks or 0)
        self._get_block = lru_cache(4)(lambda index: _group_by_images(items.block(index)))
        self._block_size = len(self._get_block(0))
        if not self._block_size:
            raise InputError(f"{task.name} has no items.")

    def check_splits(self) -> None:
        """Compare the first items of the splits by specification and by pixels. Seed 0 is evaluation's default."""
        if not self.is_user_code or self._reserved_keys is not None:
            return
        reserved_items = [
            item
            for split in self._other_splits
            for seed in {0, self._seed}
            for item in first_items(self.task.open(split, seed, pictures=True, **self._paths), None)
        ]
        self._reserved_keys = {*iterate_specs(reserved_items), *iterate_pixel_digests(reserved_items)}
        items = list(first_items(self.items, None))
        self._reject_reserved_keys(chain(iterate_specs(items), iterate_pixel_digests(items)))

    def _reject_reserved_keys(self, keys: Iterable[str]) -> None:
        if self._reserved_keys and not self._reserved_keys.isdisjoint(keys):
            raise InputError(
                f"{self.task.name} gives the same image or scene in its {self._split} and "
                f"{' or '.join(self._other_splits)} splits, which would inflate its score. "
                f"Make {self.task.definition.items} choose different ones for each `context.split`."
            )

    def iterate_image_groups(self) -> Iterator[Sequence[Item]]:
        indices = count() if self.items.blocks is None else range(self.items.blocks)
        for items in chain.from_iterable(map(self._get_block, indices)):
            self._reject_reserved_keys(iterate_specs(items))
            yield items

    def get_items(self, position: int) -> Sequence[Item]:
        index, member = divmod(position, self._block_size)
        if self._row_order:  # a table repeats, and each pass takes another of a row's images
            member, offset = divmod(position, len(self._row_order))
            index = self._row_order[offset]
        while not (block := self._get_block(index)):  # a room may have no unambiguous question
            index += 1
        items = block[member % len(block)]
        self._reject_reserved_keys(iterate_specs(items))  # a long run exceeds the items that were compared
        return items


def _group_by_images(items: Sequence[Item]) -> list[list[Item]]:
    """An example's questions share one prefix, which runs to its last image."""

    def get_prefix(item: Item) -> tuple[object, ...]:
        return item.pictures, item.scene and item.scene.spec, get_leading_text(item.question, len(item.pictures))

    return list(group_by(items, get_prefix).values())
