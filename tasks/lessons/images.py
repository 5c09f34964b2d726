"""The image at each stream index. It does not depend on the questions, so its encoding can be reused."""

import random
from contextlib import suppress

from pgt_bench.errors import PlacementError
from pgt_bench.hashing import create_rng
from pgt_bench.pictures.backgrounds import load_photo_collection, sample_clutter_background
from pgt_bench.types import Context, Picture

from ..rooms.asset_selection import AssetSelector
from .arrangement import ARRANGEMENTS
from .augmentation import TrainingImage, build_training_image
from .collage import build_collage

_CYCLE = ("furniture", "scattered", "furniture", "objects")


def generate_training_image(context: Context, index: int) -> TrainingImage:
    rng = create_rng("lesson picture", context.version, context.split, context.seed, index)
    arrange, texture = ARRANGEMENTS[_CYCLE[index % len(_CYCLE)]], _sample_texture(context, rng)
    while True:
        with suppress(PlacementError):
            return build_training_image(arrange(AssetSelector(context.split, rng), rng), texture, rng)


def generate_collage(context: Context, index: int) -> TrainingImage:
    rng = create_rng("collage", context.version, context.split, context.seed, index)
    background = _sample_photo(context, create_rng("collage background", context.split, context.seed, index))
    while True:
        with suppress(PlacementError):
            return build_collage(index, background, rng)


def _sample_photo(context: Context, rng: random.Random) -> Picture | None:
    if not context.backgrounds:
        return None
    return rng.choice(load_photo_collection(context.backgrounds).select_split(context.split)).build_background()


def _sample_texture(context: Context, rng: random.Random) -> Picture | None:
    backgrounds = context.backgrounds  # read for every image, so that --backgrounds counts as used
    if rng.random() > 0.15:
        return None
    return _sample_photo(context, rng) if backgrounds else sample_clutter_background(rng, context.split)
