"""Copy the sprites from an unpacked Fluent Emoji package into the repository.

npm pack @lobehub/fluent-emoji-3d@1.1.0 && tar xzf lobehub-fluent-emoji-3d-1.1.0.tgz
python scripts/build_sprite_pack.py package/assets
"""

from pathlib import Path

import typer
from pgt_bench.tasks.lessons.catalog import get_sprite_path, load_catalog

from pgt_bench.pictures.sprites import SPRITE_DIRECTORY

# Each name is one word, and describes no other sprite. Adding or removing one changes the items of the leveled tasks.
CODE_POINTS = {
    "apple": "1f34e",
    "balloon": "1f388",
    "banana": "1f34c",
    "bell": "1f514",
    "book": "1f4d5",
    "burger": "1f354",
    "bus": "1f68c",
    "butterfly": "1f98b",
    "camera": "1f4f7",
    "car": "1f697",
    "carrot": "1f955",
    "cat": "1f431",
    "chair": "1fa91",
    "clock": "23f0",
    "cookie": "1f36a",
    "dog": "1f436",
    "donut": "1f369",
    "duck": "1f986",
    "elephant": "1f418",
    "fish": "1f41f",
    "flower": "1f33c",
    "frog": "1f438",
    "guitar": "1f3b8",
    "heart": "2764-fe0f",
    "house": "1f3e0",
    "key": "1f511",
    "lemon": "1f34b",
    "lion": "1f981",
    "monkey": "1f435",
    "mushroom": "1f344",
    "pear": "1f350",
    "pizza": "1f355",
    "pumpkin": "1f383",
    "star": "2b50",
    "tree": "1f333",
    "umbrella": "2602-fe0f",
}


def copy_sprites(assets_directory: Path) -> None:
    for name, code_point in CODE_POINTS.items():
        (assets_directory / f"{code_point}.webp").copy(SPRITE_DIRECTORY / f"{name}.webp")
    paths = {path.name.replace("-fe0f", ""): path for path in assets_directory.glob("*.webp")}
    for destination in map(get_sprite_path, load_catalog().list_emoji()):
        paths[destination.name].copy(destination)


if __name__ == "__main__":
    typer.run(copy_sprites)
