"""The four vectors that describe an object, whichever source they come from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from pgt_bench.hashing import create_rng
from pgt_bench.types.scene import Scene

# In the paper: Mask3D's query feature, Uni3D's feature, Mask3D's position embedding and DINOv2's feature.
FEATURE_NAMES = ("segment", "semantic", "position", "image")


@dataclass(frozen=True)
class ObjectFeatures:
    ids: tuple[int, ...]  # ascending
    features: Mapping[str, Tensor]  # for each of FEATURE_NAMES and for "box", (objects, width)

    def shuffle_features(self, *seed: object, names: Collection[str] | None = None) -> ObjectFeatures:
        """Return a control, in which every ID has another object's features `names`, or by default all of them."""
        cycle = torch.tensor(create_rng("shuffle", *seed).sample(range(len(self.ids)), len(self.ids)), dtype=torch.long)
        source_indexes = cycle.roll(1)[cycle.argsort()]
        shuffled = {name: self.features[name][source_indexes] for name in names or self.features}
        return ObjectFeatures(self.ids, {**self.features, **shuffled})

    def add_boxes(self, scene: Scene) -> ObjectFeatures:
        boxes = {scene_object.id: (*scene_object.center, *scene_object.size) for scene_object in scene.objects}
        rows = torch.tensor([boxes[object_id] for object_id in self.ids], dtype=torch.float32).reshape(-1, 6)
        return ObjectFeatures(self.ids, {**self.features, "box": rows})


class FeatureSource(Protocol):
    @property
    def widths(self) -> Mapping[str, int]:
        """The vector length of each of FEATURE_NAMES."""

    def load_features(self, scene: Scene) -> ObjectFeatures: ...


def stack_features(ids: list[int], rows: Sequence[Mapping[str, Tensor]], widths: Mapping[str, int]) -> ObjectFeatures:
    """Stack one row for each object. A missing feature is a zero vector."""
    features = {name: torch.zeros(len(rows), widths[name]) for name in FEATURE_NAMES}
    for index, row in enumerate(rows):
        for name, vector in row.items():
            features[name][index] = vector
    return ObjectFeatures(tuple(ids), features)
