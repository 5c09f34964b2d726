"""Rejects training data that shares an image or a scene with the evaluation, before any model is loaded."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path

from pgt_bench.errors import InputError
from pgt_bench.pictures.backgrounds import load_photo_collection
from pgt_bench.pictures.fingerprints import Fingerprint, FingerprintIndex, compute_fingerprint
from pgt_bench.pictures.loading import UnreadableImageError, read_image
from pgt_bench.prefetch import count_prefetch_threads, map_in_background
from pgt_bench.runs.training_keys import SCENE_PREFIX, get_scene_key, iterate_named_items
from pgt_bench.training.instructions import InstructionData, SceneInstructionData
from pgt_bench.training.schedule import TrainingSchedule
from pgt_bench.types import ItemSet, Picture

type NamedImage = tuple[str, Picture]  # the name is for error messages


def collect_tables(schedule: TrainingSchedule) -> dict[str, ItemSet]:
    """Return the user's tables that any stage trains on, by their names in the recipe."""
    return {name: items for _, batches in schedule.stages for name, items in batches.task_mixture.get_tables().items()}


def check_overlap(
    schedule: TrainingSchedule,
    instructions: InstructionData | None,
    backgrounds: Path | None,
    item_sets: Mapping[str, ItemSet],
    limit: int | None,
) -> set[str]:
    """Return the keys of the user's training images and scenes, for `write_training_keys`.

    Built-in tasks on built-in backgrounds have disjoint splits by construction, so they cost nothing here.
    """
    keys: set[str] = set()
    file_images: list[Iterable[NamedImage]] = []
    if isinstance(instructions, SceneInstructionData):
        keys |= {SCENE_PREFIX + key for key in instructions.get_scene_keys()}
        for name, item in iterate_named_items(item_sets, limit):
            if item.scene and get_scene_key(item, {}) in keys:
                raise InputError(f"--instructions has rows about {item.scene.name}, the scene of {name}. Remove them.")
    elif instructions:
        file_images.append(_iterate_instruction_images(instructions))
    for name, table in collect_tables(schedule).items():
        if any(items.size == table.size and items.block(0) == table.block(0) for items in item_sets.values()):
            raise InputError(f"{name} is in the recipe's `tasks` and in --eval-tasks. Evaluate a table of other rows.")
        rows = iterate_named_items({name: table}, None)
        file_images.append([(row_name, image) for row_name, item in rows for image in item.pictures])
    if backgrounds:
        photos = load_photo_collection(backgrounds).select_split("train")
        keys |= {photo.build_background().spec for photo in photos}
        file_images.append(
            (str(photo.path), Picture(photo.digest, partial(read_image, photo.path))) for photo in photos
        )
    fingerprints = chain(
        _compute_fingerprints(_iterate_user_task_images(schedule)),
        *(_compute_fingerprints(images, count_prefetch_threads()) for images in file_images),
    )
    return keys | _check_images(fingerprints, item_sets, limit)


def _check_images(
    fingerprints: Iterator[tuple[str, Fingerprint]], item_sets: Mapping[str, ItemSet], limit: int | None
) -> set[str]:
    if (first := next(fingerprints, None)) is None:
        return set()
    logging.getLogger("pgt_bench").info("Checking that no training image is an evaluation image.")
    items = iterate_named_items(item_sets, limit)
    index = FingerprintIndex(_compute_fingerprints((name, image) for name, item in items for image in item.pictures))
    pixel_digests, overlaps = set(), []
    for name, fingerprint in chain([first], fingerprints):
        pixel_digests.add(fingerprint.pixel_digest)
        if item_name := index.find_copy(fingerprint):
            overlaps.append(f"  {name} is the image of {item_name}")
    if overlaps:
        summary = f"{len(overlaps):,} training images are also evaluation images"
        raise InputError("\n".join([f"{summary}. Remove them, or change --eval-tasks:", *overlaps]))
    return pixel_digests


def _iterate_instruction_images(instructions: InstructionData) -> Iterator[NamedImage]:
    for index in range(len(instructions)):
        yield from ((f"--instructions record {index + 1}", image) for image in instructions.get_example(index).pictures)


def _iterate_user_task_images(schedule: TrainingSchedule) -> Iterator[NamedImage]:
    """With instruction data, `examples` is the size of the mix, which bounds the indices of generated examples."""
    for _, batches in schedule.stages:
        for index in range(batches.example_count):
            if task := batches.task_mixture.get_user_task(index):
                images = batches.task_mixture.get_example(index).pictures
                yield from ((f"{task} training example {index}", image) for image in images)


def _compute_fingerprints(images: Iterable[NamedImage], thread_count: int = 0) -> Iterator[tuple[str, Fingerprint]]:
    """Yield one per distinct, readable image. Tasks get no threads, because a user's code may not be thread-safe."""

    def compute(entry: NamedImage) -> tuple[str, Fingerprint | None]:
        try:
            return entry[0], compute_fingerprint(entry[1].draw())
        except UnreadableImageError:
            return entry[0], None

    def deduplicate() -> Iterator[NamedImage]:
        visited: set[str] = set()
        for name, image in images:
            if image.spec not in visited:
                visited.add(image.spec)
                yield name, image

    results = map_in_background(compute, deduplicate(), thread_count, lambda: thread_count)
    return ((name, fingerprint) for name, fingerprint in results if fingerprint)
