"""One view of a room, with its overlays and its depth and instance buffers."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from pgt_bench.errors import PlacementError
from pgt_bench.hashing import compute_digest
from pgt_bench.pictures.markers import COLORS, Marker, draw_markers
from pgt_bench.scenes.camera import Camera
from pgt_bench.scenes.furniture import Shell
from pgt_bench.scenes.id_labels import Mark, PixelBox, draw_marks, place_marks
from pgt_bench.scenes.render import Buffers, compute_unoccluded_areas, render, render_buffers
from pgt_bench.types import Picture
from pgt_bench.types.scene import NO_OBJECT, Geometry, Scene

_MIN_VISIBLE_PIXELS = 350  # visible pixels of an object that is asked about
_MIN_VISIBLE_FRACTION = 0.7  # of its outline
_TAG_HEIGHT = 26  # pixels
_TILE_SIZE = 0.5  # meters


@dataclass(frozen=True)
class CameraView:
    scene: Scene
    shell: Shell
    camera: Camera
    tags: tuple[Mark, ...] = ()
    dots: tuple[Marker, ...] = ()
    boxes: tuple[tuple[str, PixelBox], ...] = ()  # with the name of each one's color

    def build_geometry(self) -> Geometry:
        return _add_floor_tiles(self.scene.geometry(), self.shell)  # type: ignore[misc]  # a furnished scene has a mesh

    def require_visible(self, ids: Iterable[int]) -> Buffers:
        """Return the buffers, or raise `PlacementError` unless every object in `ids` is clearly visible."""
        geometry = self.build_geometry()
        buffers, unoccluded = render_buffers(geometry, self.camera), compute_unoccluded_areas(geometry, self.camera)
        for id in ids:
            if buffers.areas.get(id, 0) < max(_MIN_VISIBLE_PIXELS, _MIN_VISIBLE_FRACTION * unoccluded.get(id, 0)):
                raise PlacementError
        return buffers

    def add_tags(self, buffers: Buffers, texts: dict[int, str]) -> CameraView:
        tags = place_marks(buffers, texts, _TAG_HEIGHT)
        if len(tags) < len(texts):
            raise PlacementError
        return replace(self, tags=tuple(tags.values()))

    def draw(self) -> Image.Image:
        image = Image.fromarray(render(self.build_geometry(), self.camera).colour)
        for color, (left, top, right, bottom) in self.boxes:
            ImageDraw.Draw(image).rectangle((left - 4, top - 4, right + 3, bottom + 3), None, COLORS[color], 3)
        return draw_markers(draw_marks(image, self.tags), self.dots)

    def build_picture(self) -> ViewPicture:
        overlay = [astuple(tag) for tag in self.tags], self.dots, self.boxes
        return ViewPicture(compute_digest("shot", self.scene.spec, astuple(self.camera), overlay), self.draw, self)


@dataclass(frozen=True)
class ViewPicture(Picture):
    """A `Picture` that exposes its view, and so its depth and instance buffers."""

    view: CameraView = field(compare=False, repr=False)


@dataclass(frozen=True, eq=False)
class VisibleRegion:
    """The visible part of an object."""

    pixels: NDArray[np.intp]  # (N, 2) from the left, from the top
    points: NDArray[np.float64]  # (N, 3) in the room

    @classmethod
    def from_buffers(cls, id: int, buffers: Buffers, camera: Camera) -> VisibleRegion:
        y, x = np.divmod(np.flatnonzero(buffers.instances == id), camera.size)
        return cls(np.column_stack([x, y]), camera.unproject(x + 0.5, y + 0.5, buffers.depth[y, x]))

    @property
    def box(self) -> PixelBox:
        (left, top), (right, bottom) = self.pixels.min(axis=0).tolist(), (self.pixels.max(axis=0) + 1).tolist()
        return left, top, right, bottom


def _add_floor_tiles(room: Geometry, shell: Shell) -> Geometry:
    """Add square floor tiles. Without texture, even a person cannot judge distances along the line of sight."""
    cells = np.indices((math.ceil(shell.width / _TILE_SIZE), math.ceil(shell.depth / _TILE_SIZE))).reshape(2, -1).T
    cells = cells[cells.sum(axis=1) % 2 == 0]
    corners = np.minimum((cells[:, None] + [[0, 0], [1, 0], [1, 1], [0, 1]]) * _TILE_SIZE, (shell.width, shell.depth))
    vertices = np.column_stack([corners.reshape(-1, 2), np.full(4 * len(cells), 0.0005)])
    faces = (4 * np.arange(len(cells))[:, None, None] + [[0, 1, 2], [0, 2, 3]]).reshape(-1, 3).astype(np.int32)
    colors = np.tile([level * 9 // 10 for level in shell.floor_colour], (len(vertices), 1)).astype(np.uint8)
    tiles = Geometry(vertices.astype(np.float32), colors, np.full(len(vertices), NO_OBJECT, np.int32), faces)
    return Geometry.concatenate([room, tiles])
