"""Draws a collage. Colors, shading and texture vary, so that no two instances of a sprite have the same pixels."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter, ImageOps

from pgt_bench.pictures.clutter import draw_clutter_sheet
from pgt_bench.types import Picture

from .augmentation import sample_color, sample_noise
from .catalog import load_catalog, load_sprite

_LAYER_SIZE = 512, 512


class PlacedSprite(NamedTuple):
    emoji: str
    box: tuple[float, float, float, float]  # left, top, right, bottom, in fractions of the image


def render_collage(
    size: tuple[int, int], sprites: Sequence[PlacedSprite], background: Picture | None, rng: random.Random
) -> Image.Image:
    noise = np.random.default_rng(rng.getrandbits(64))
    canvas = ImageOps.fit(background.draw() if background else _draw_background(rng, noise), size)
    for sprite in sprites:
        _paste_sprite(canvas, sprite, rng, noise)
    pixels = np.asarray(canvas, np.float32) * (1 + 0.1 * sample_noise(noise, 3, 3, size)) * rng.uniform(0.85, 1.1)
    blurred = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.3, 0.8))
    return _convert_to_image(blurred + rng.uniform(0, 4) * sample_noise(noise, 512, 512, size))


def _draw_background(rng: random.Random, noise: np.random.Generator) -> Image.Image:
    """Return two textured surfaces that meet at a horizon, with blurred scenery."""
    catalog = load_catalog()
    surfaces = []
    for min_value in (0.5, 0.2):
        texture = sum(
            rng.uniform(0, 0.1) * sample_noise(noise, cells, max(2, cells // rng.choice((1, 1, 4))))
            for cells in (4, 16, 64, 192)
        )
        surfaces.append(np.array(sample_color(rng, min_value, 0.95), np.float32) * (1 + texture))
    horizon = round(rng.uniform(0.1, 0.7) * 512)
    canvas = _convert_to_image(np.concatenate([surfaces[0][:horizon], surfaces[1][horizon:]]))
    if (choice := rng.random()) < 0.25:
        landscape = ImageOps.crop(load_sprite(rng.choice(catalog.landscapes)), 20).convert("RGB")
        canvas = Image.blend(canvas, landscape.resize(_LAYER_SIZE), rng.uniform(0.3, 0.7))
    elif choice < 0.45:
        left, top = rng.randrange(512), rng.randrange(512)
        clutter = draw_clutter_sheet("collage").crop((left, top, left + 512, top + 512))
        canvas = Image.blend(canvas, clutter, rng.uniform(0.2, 0.6))
    for _ in range(rng.choice((0, 0, 1, 2, 4))):
        x, y, radius = rng.random(), horizon / 512 + rng.uniform(-0.2, 0.05), rng.uniform(0.08, 0.3)
        scenery = PlacedSprite(rng.choice(catalog.scenery), (x - radius, y - radius, x + radius, y + radius))
        _paste_sprite(canvas, scenery, rng, noise)
    return canvas.filter(ImageFilter.GaussianBlur(rng.uniform(0, 2.5)))


def _paste_sprite(canvas: Image.Image, placed: PlacedSprite, rng: random.Random, noise: np.random.Generator) -> None:
    left, top, right, bottom = (round(edge * length) for edge, length in zip(placed.box, canvas.size * 2, strict=True))
    size = right - left, bottom - top
    sprite = load_sprite(placed.emoji)
    sprite = ImageOps.mirror(sprite) if rng.random() < 0.5 else sprite
    sprite = sprite.rotate(rng.gauss(0, 7), Image.Resampling.BICUBIC, expand=True)
    sprite = sprite.crop(sprite.getbbox()).resize(size, Image.Resampling.LANCZOS)
    colors, alpha = np.asarray(sprite, np.float32)[..., :3], sprite.getchannel("A")
    gray = colors.mean(axis=2, keepdims=True)
    colors = gray + rng.uniform(0.35, 1) * (colors - gray)  # real objects are less saturated
    colors *= noise.uniform(0.88, 1.12, 3) * rng.uniform(0.65, 1.1)
    colors *= 1 + 0.14 * sample_noise(noise, 3, 3, size) + rng.uniform(0, 0.08) * sample_noise(noise, 40, 40, size)
    shadow = ImageOps.expand(alpha, 12).filter(ImageFilter.GaussianBlur(5)).point(lambda value: value * 2 // 5)
    canvas.paste("black", (left - 12 + rng.randint(-6, 6), top - 12 + rng.randint(2, 8)), shadow)
    canvas.paste(_convert_to_image(colors), (left, top), alpha)


def _convert_to_image(pixels: NDArray[np.floating]) -> Image.Image:
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
