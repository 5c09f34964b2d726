"""The scene type. Lengths are meters, Z is up, and the floor is at or near Z = 0."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Vector = tuple[float, float, float]
Rgb = tuple[int, int, int]  # 0 to 255
NO_OBJECT = -1  # the instance of walls, floors and unlabeled points


@dataclass(frozen=True)
class SceneObject:
    id: int
    label: str  # lower case, such as "coffee table"
    color: Rgb  # the mean
    center: Vector  # of the axis-aligned box
    size: Vector  # full extent of that box
    facing: float | None = None  # the front's direction in radians counterclockwise from +X, if known

    @property
    def bottom(self) -> float:
        return self.center[2] - self.size[2] / 2

    @property
    def top(self) -> float:
        return self.center[2] + self.size[2] / 2


@dataclass(frozen=True, eq=False)
class Geometry:
    vertices: NDArray[np.float32]  # (V, 3)
    colors: NDArray[np.uint8]  # (V, 3) RGB
    instances: NDArray[np.int32]  # (V,) the object's id, or NO_OBJECT
    faces: NDArray[np.int32] | None = None  # (F, 3) counterclockwise seen from outside; None for a point cloud

    @classmethod
    def concatenate(cls, parts: Sequence[Geometry]) -> Geometry:
        starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
        faces = [part.faces + start for part, start in zip(parts, starts, strict=False) if part.faces is not None]
        return cls(
            np.concatenate([part.vertices for part in parts], dtype=np.float32),
            np.concatenate([part.colors for part in parts]),
            np.concatenate([part.instances for part in parts]),
            np.concatenate(faces, dtype=np.int32) if faces else None,
        )


@dataclass(frozen=True)
class Scene:
    name: str
    spec: str  # a digest of the objects and geometry, independent of local paths
    objects: tuple[SceneObject, ...]
    geometry: Callable[[], Geometry] | None = field(default=None, compare=False, repr=False)  # None: boxes only
    color_digest: str = field(default="", compare=False)  # separate, since a mesh can take colors from other files
