"""The user's images and scenes that a model was trained on, stored beside it, so that no later run scores them."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from pgt_bench.atomic_write import write_text_atomically
from pgt_bench.errors import InputError
from pgt_bench.inputs import read_text
from pgt_bench.pictures.loading import UnreadableImageError, build_loaded_image
from pgt_bench.registry import first_items
from pgt_bench.types import Item, ItemSet, Picture

TRAINING_KEYS_FILE = "training/keys.txt"  # one pixel digest, background specification or scene key per line
SCENE_PREFIX = "scene:"


def write_training_keys(model_directory: Path, keys: Collection[str]) -> None:
    if keys:
        write_text_atomically(model_directory / TRAINING_KEYS_FILE, (f"{key}\n" for key in sorted(keys)))


def check_not_trained_on(
    model: object, item_sets: Mapping[str, ItemSet], limit: int | None, scenes: Path | None = None
) -> None:
    """Raise InputError if `model` is a directory that pgt-train wrote, and was trained on an item's image or scene."""
    path = Path(model).expanduser() / TRAINING_KEYS_FILE if isinstance(model, str | Path) else None
    if path is None or not path.is_file():
        return
    from pgt_bench.scenes.sources import find_scenes

    keys = set(read_text(path).splitlines())
    scene_keys = {scene.name: scene.split_key for scene in find_scenes(scenes)} if scenes else {}
    has_images = any(not key.startswith(SCENE_PREFIX) for key in keys)
    checked: set[Picture] = set()
    for name, item in iterate_named_items(item_sets, limit):
        images = set(item.pictures) - checked if has_images else set()
        checked |= images
        # The cluster of an item on a user's background is the specification of that photo.
        if not keys.isdisjoint([item.cluster, get_scene_key(item, scene_keys), *map(_compute_pixel_digest, images)]):
            raise InputError(
                f"{model} was trained on the image or scene of {name}, so its score would be inflated. "
                "Evaluate it on other items."
            )


def iterate_named_items(item_sets: Mapping[str, ItemSet], limit: int | None) -> Iterator[tuple[str, Item]]:
    for task, items in item_sets.items():
        yield from ((f"{task} item '{item.id}'", item) for item in first_items(items, limit))


def get_scene_key(item: Item, keys_by_name: Mapping[str, str]) -> str | None:
    from pgt_bench.scenes.file_scene import get_room_name

    return SCENE_PREFIX + keys_by_name.get(item.scene.name, get_room_name(item.scene.name)) if item.scene else None


def _compute_pixel_digest(picture: Picture) -> str | None:
    try:
        return build_loaded_image(picture.draw()).digest
    except UnreadableImageError:  # the run reports it as that item's error
        return None
