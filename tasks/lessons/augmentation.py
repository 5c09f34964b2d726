"""Renders an arrangement with photo-like augmentation: recoloring, cropping, uneven lighting, blur and noise."""

import colorsys
import random
from dataclasses import astuple, dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pgt_bench.errors import PlacementError
from pgt_bench.hashing import compute_digest, create_rng
from pgt_bench.pictures.loading import build_mirrored_picture
from pgt_bench.scenes.camera import Camera
from pgt_bench.scenes.furniture import furnished_scene
from pgt_bench.scenes.labels import is_certainly_absent
from pgt_bench.scenes.render import compute_unoccluded_areas, render, render_buffers
from pgt_bench.types import Picture
from pgt_bench.types.scene import NO_OBJECT, Geometry, Rgb, Scene

from .arrangement import LARGE_LABELS, SMALL_LABELS, Arrangement

_MIN_VISIBLE_PIXELS = 500  # visible pixels of an object that is asked about
_MIN_VISIBLE_FRACTION = 0.65  # of its outline


@dataclass(frozen=True)
class VisibleObject:
    """An object with at least one visible pixel."""

    label: str
    box: tuple[float, float, float, float]  # left, top, right, bottom, in fractions of the image
    depth: float  # meters from the camera, along the floor
    base: float  # meters above the floor
    contact: str | None  # "on" or "under" the first object
    is_clear: bool


@dataclass(frozen=True)
class TrainingImage:
    picture: Picture
    objects: list[VisibleObject]
    absent_labels: tuple[str, ...]  # some classes that it certainly lacks

    def mirror_horizontally(self) -> TrainingImage:
        objects = [
            replace(item, box=(1 - item.box[2], item.box[1], 1 - item.box[0], item.box[3])) for item in self.objects
        ]
        return replace(self, picture=build_mirrored_picture(self.picture), objects=objects)


def build_training_image(arrangement: Arrangement, texture: Picture | None, rng: random.Random) -> TrainingImage:
    """Raise `PlacementError` unless each required object is clearly visible. `texture` covers the floor and walls."""
    builder, camera = arrangement.builder, arrangement.builder.camera
    shell = replace(builder.shell, floor_colour=sample_color(rng, 0.25, 0.9), wall_colour=sample_color(rng, 0.6, 1))
    placements = [replace(placement, id=id) for id, placement in enumerate(arrangement.placements)]
    scene = furnished_scene("room", shell, placements)
    margin = round(camera.size * rng.choice((0, 1 / 8, 1 / 8, 1 / 6)))  # square, 4:3 or 3:2
    rows = slice(margin, camera.size - margin)
    geometry = scene.geometry()  # type: ignore[misc]  # a furnished scene has a mesh
    instances, unoccluded = render_buffers(geometry, camera).instances[rows], compute_unoccluded_areas(geometry, camera)
    forward = np.subtract(camera.target, camera.eye)[:2]
    objects = []
    for placement in placements:
        y, x = np.nonzero(instances == placement.id)
        is_clear = len(x) >= max(_MIN_VISIBLE_PIXELS, _MIN_VISIBLE_FRACTION * unoccluded.get(placement.id, 0))
        if not is_clear and placement.id < arrangement.required_count:
            raise PlacementError
        if len(x):
            height, width = instances.shape
            box = int(x.min()) / width, int(y.min()) / height, int(x.max()) / width, int(y.max()) / height
            depth = float(np.subtract(placement.position, camera.eye)[:2] @ forward / np.hypot(*forward))
            contact = arrangement.contacts.get(placement.id)
            objects.append(VisibleObject(placement.model.label, box, depth, placement.position[2], contact, is_clear))
    spec = compute_digest("snapshot", scene.spec, astuple(camera), margin, texture and texture.spec)
    picture = Picture(spec, lambda: _render_augmented(scene, camera, rows, texture, create_rng(spec)))
    candidates, present = (
        create_rng("absent", spec).sample(SMALL_LABELS + LARGE_LABELS, 4),
        [item.model.label for item in placements],
    )
    return TrainingImage(picture, objects, tuple(label for label in candidates if is_certainly_absent(label, present)))


def sample_color(rng: random.Random, min_value: float, max_value: float) -> Rgb:
    """Sample mostly the grays and browns of real rooms."""
    hue = rng.uniform(0.04, 0.14) if rng.random() < 0.6 else rng.random()
    red, green, blue = colorsys.hsv_to_rgb(hue, 0.55 * rng.random() ** 2, rng.uniform(min_value, max_value))
    return round(255 * red), round(255 * green), round(255 * blue)


def _render_augmented(
    scene: Scene, camera: Camera, rows: slice, texture: Picture | None, rng: random.Random
) -> Image.Image:
    rendering = render(_recolor_objects(scene, rng), camera)
    noise = np.random.default_rng(rng.getrandbits(64))
    pixels = rendering.colour.astype(np.float32)
    amplitude, cell_counts = rng.uniform(0, 0.09), (rng.choice((24, 96, 256)), rng.choice((6, 96, 256)))
    surfaces = pixels * (1 + amplitude * sample_noise(noise, *cell_counts))
    if texture:
        pattern, strength = np.asarray(texture.draw(), np.float32), rng.uniform(0.25, 0.8)
        surfaces *= 1 - strength + strength * pattern / pattern.mean()
    pixels = np.where((rendering.instances == NO_OBJECT)[..., None], surfaces, pixels)
    lighting = 1 + 0.1 * sample_noise(noise, 3, 3)
    pixels *= lighting * noise.uniform(0.94, 1.06, 3).astype(np.float32) * rng.uniform(0.8, 1.1)
    blurred = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.3, 0.9))
    pixels = blurred + rng.uniform(0, 4) * sample_noise(noise, 512, 512)
    return Image.fromarray(pixels[rows].clip(0, 255).astype(np.uint8))


def _recolor_objects(scene: Scene, rng: random.Random) -> Geometry:
    """Furniture is often recolored. Small objects mostly keep their color, which identifies them."""
    geometry = scene.geometry()  # type: ignore[misc]  # a furnished scene has a mesh
    colors = geometry.colors.astype(np.float32)
    for scene_object in scene.objects:
        if rng.random() < (0.65 if scene_object.label in LARGE_LABELS else 0.1):
            mask = geometry.instances == scene_object.id
            shades = colors[mask].mean(axis=1, keepdims=True) + 30
            colors[mask] = shades / shades.mean() * sample_color(rng, 0.1, 0.9)
    return replace(geometry, colors=colors.clip(0, 255).astype(np.uint8))


def sample_noise(
    noise: np.random.Generator, rows: int, columns: int, size: tuple[int, int] = (512, 512)
) -> NDArray[np.float32]:
    """Return (height, width, 1) smooth noise of about unit variance, upsampled from `rows` x `columns` cells."""
    cells = noise.standard_normal((rows, columns), np.float32)
    return np.asarray(cv2.resize(cells, size, interpolation=cv2.INTER_CUBIC), np.float32)[..., None]
