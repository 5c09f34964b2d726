"""The object classes of a collage, and their sprites."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml
from PIL import Image

ASSET_DIRECTORY = Path(__file__).with_name("assets")


class ObjectClass(NamedTuple):
    names: tuple[str, ...]
    variants: tuple[str, ...]  # emoji


class Catalog(NamedTuple):
    people: list[ObjectClass]
    groups: list[list[ObjectClass]]  # the classes of a group are confusable
    scenery: list[str]
    landscapes: list[str]

    def list_emoji(self) -> list[str]:
        classes = [*self.people, *(member for group in self.groups for member in group)]
        return sorted({*self.scenery, *self.landscapes, *(emoji for member in classes for emoji in member.variants)})


@cache
def load_catalog() -> Catalog:
    content = yaml.safe_load(Path(__file__).with_name("objects.yaml").read_bytes())
    people, *groups = (
        [ObjectClass(tuple(names.split("/")), tuple(variants.split())) for names, variants in row.items()]
        for row in content["people"] + content["things"]
    )
    return Catalog(people, groups, content["scenery"], content["landscapes"])


def get_sprite_path(emoji: str) -> Path:
    """The name is the code points, without the variation selector U+FE0F."""
    code_points = "-".join(f"{ord(character):x}" for character in emoji if character != "\ufe0f")
    return ASSET_DIRECTORY / f"{code_points}.webp"


@cache
def load_sprite(emoji: str) -> Image.Image:
    """Return an RGBA image without transparent margins. It is cached, so it must not be modified."""
    with Image.open(get_sprite_path(emoji)) as image:
        sprite = image.convert("RGBA")
    return sprite.crop(sprite.getchannel("A").point(lambda alpha: alpha > 24).getbbox())
