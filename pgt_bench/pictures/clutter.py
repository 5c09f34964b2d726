"""A textured background that contains nothing like a marker: long triangles, stripes and waves in muted colors."""

import math
import random
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image

from pgt_bench.hashing import create_rng

SHEET_SIDE = 1024
_MAX_TINT = 20  # per-channel deviation from gray; a marker's channels differ by over 100, even when translucent


@lru_cache(maxsize=24)
def draw_clutter_sheet(name: str) -> Image.Image:
    """Return a large image to crop backgrounds from. It is cached, so do not mutate it."""
    rng = create_rng("clutter", name)
    pixels = np.full((SHEET_SIDE, SHEET_SIDE, 3), 128, np.uint8)
    for _ in range(260):
        rng.choices((_draw_triangle, _draw_stripes, _draw_wave), weights=(6, 1, 2))[0](pixels, rng)
    return Image.fromarray(pixels)


def _sample_muted_color(rng: random.Random) -> tuple[int, ...]:
    gray = rng.randint(45, 210)
    return tuple(gray + rng.randint(-_MAX_TINT, _MAX_TINT) for _ in range(3))


def _sample_origin_and_axes(rng: random.Random) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a point, a unit direction, and its normal."""
    angle = rng.uniform(0, math.tau)
    point = np.array([rng.uniform(-40, SHEET_SIDE + 40) for _ in range(2)])
    return point, np.array([math.cos(angle), math.sin(angle)]), np.array([-math.sin(angle), math.cos(angle)])


def _draw_triangle(pixels: np.ndarray, rng: random.Random) -> None:
    point, direction, normal = _sample_origin_and_axes(rng)
    half_length = rng.uniform(90, 240)
    corners = [point - half_length * direction, point + half_length * direction, point + rng.uniform(40, 170) * normal]
    cv2.fillConvexPoly(pixels, np.array(corners, np.int32), _sample_muted_color(rng), cv2.LINE_AA)


def _draw_stripes(pixels: np.ndarray, rng: random.Random) -> None:
    point, direction, normal = _sample_origin_and_axes(rng)
    half_length, pitch = rng.uniform(80, 160), rng.randint(7, 16)
    starts = [point + row * pitch * normal for row in range(rng.randint(5, 9))]
    lines = [[start + end * direction for end in (-half_length, half_length)] for start in starts]
    cv2.polylines(pixels, list(np.array(lines, np.int32)), False, _sample_muted_color(rng), pitch // 4, cv2.LINE_AA)


def _draw_wave(pixels: np.ndarray, rng: random.Random) -> None:
    point, direction, normal = _sample_origin_and_axes(rng)
    steps = np.arange(-300, 300, 6)[:, None]
    wave = point + steps * direction + rng.uniform(8, 30) * np.sin(steps / rng.uniform(25, 60)) * normal
    cv2.polylines(pixels, [wave.astype(np.int32)], False, _sample_muted_color(rng), rng.randint(1, 5), cv2.LINE_AA)
