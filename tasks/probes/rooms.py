"""A scene prepared for the probes: its views, its unambiguous objects, and the classes that are certainly absent."""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from itertools import product, starmap
from pathlib import Path

from pgt_bench.scenes.built_in import generate_hard_twins, twin_rooms
from pgt_bench.scenes.file_scene import SCANNET_ROOM, StoredScene, shuffle_object_ids
from pgt_bench.scenes.labels import (
    STRUCTURAL_LABELS,
    are_confusable,
    get_canonical_class,
    is_certainly_absent,
    is_hypernym,
    is_nameable,
)
from pgt_bench.scenes.metadata_files import find_metadata_files
from pgt_bench.scenes.relations import compute_distance_scale
from pgt_bench.scenes.scannet import COARSE_CLASSES, read_coarse_classes
from pgt_bench.scenes.sources import find_scenes
from pgt_bench.scenes.views import scene_views
from pgt_bench.types import Picture
from pgt_bench.types.scene import Scene, SceneObject

from .frequencies import ClassFrequencies

_MAX_INSTANCES = 10  # of a class whose IDs are all asked for, as in Robin3D
_STATISTICS_PAIR_COUNT = 100  # of built-in rooms, for their class frequencies


@dataclass(frozen=True, eq=False)
class SceneStatistics:
    """Statistics over all scenes of one source."""

    frequencies: ClassFrequencies
    coarse: Mapping[str, str] = field(default_factory=dict)  # label -> class, from ScanNet's label table
    consistent: bool = False  # each class has exactly one label; false for human annotations
    absence_rates: Mapping[str, float] = field(default_factory=dict)  # of a user's scenes, by canonical class

    def get_names(self, label: str) -> set[str]:
        return {label, self.coarse.get(label, label)}


@dataclass(frozen=True, eq=False)
class Room:
    scene: Scene
    cluster: str
    pictures: tuple[Picture, ...]
    marked: frozenset[int]
    statistics: SceneStatistics
    labels: frozenset[str]  # of all objects, visible or not
    classes: frozenset[str] | None = None  # the only classes that were annotated
    displayed_ids: Mapping[int, int] = field(default_factory=dict)  # by the ID in the scene's files
    scale: float = 1.0  # of the distances that count as near and far

    @cached_property
    def visible_objects(self) -> dict[int, SceneObject]:
        """The objects that carry a mark and have a name, by ID."""
        marked = (scene_object for scene_object in self.scene.objects if scene_object.id in self.marked)
        return {scene_object.id: scene_object for scene_object in marked if is_nameable(scene_object.label)}

    @cached_property
    def instances(self) -> dict[str, list[int]]:
        """The IDs of each class whose instances are all visible and cannot be confused with another object."""
        by_label = defaultdict(list)
        for scene_object in self.scene.objects:
            by_label[scene_object.label].append(scene_object.id)
        is_confusable = is_hypernym if self.statistics.consistent else self.is_similar
        return {
            label: ids
            for label, ids in sorted(by_label.items())
            if len(ids) <= _MAX_INSTANCES
            and self.visible_objects.keys() >= set(ids)
            and not any(is_confusable(label, other) for other in self.labels - {label})
        }

    @cached_property
    def unique_objects(self) -> dict[str, SceneObject]:
        """The objects that "the LABEL" identifies uniquely, by label."""
        return {label: self.visible_objects[ids[0]] for label, ids in self.instances.items() if len(ids) == 1}

    @cached_property
    def absent_labels(self) -> list[str]:
        return [label for label in self.statistics.frequencies.labels if self.is_absent(label)]

    def list_neighbors(self, subject: SceneObject) -> list[SceneObject]:
        """Return every other non-structural object, visible or not."""
        return [other for other in self.scene.objects if other != subject and other.label not in STRUCTURAL_LABELS]

    def sample_absent_label(self, rng: random.Random, pair_index: int) -> str:
        return self.sample_negative(rng, self.get_negative_kind(pair_index), self.absent_labels)

    def get_negative_kind(self, pair_index: int) -> str:
        statistics = self.statistics
        return "other scenes" if statistics.absence_rates else statistics.frequencies.get_negative_kind(pair_index)

    def sample_negative(self, rng: random.Random, kind: str, labels: Sequence[str]) -> str:
        frequencies = self.statistics.frequencies
        if kind != "other scenes":
            return frequencies.sample_negative(rng, kind, labels, self.labels)
        return rng.choices(labels, list(map(frequencies.compute_frequency, labels)))[0]

    def sample_subjects(self, rng: random.Random, labels: Collection[str]) -> list[str]:
        """Return those of `labels` that a question may ask about as present: all, except in a user's scenes.

        There, a class in a fraction p of the scenes is a negative with weight p, so it is kept with a probability
        proportional to 1 - p. Both verdicts then have weight p (1 - p), and a class in every scene is never asked.
        """
        if not (rates := self.statistics.absence_rates):
            return list(labels)
        weights = {label: rates.get(get_canonical_class(label), 0.0) for label in labels}
        max_weight = max(weights.values(), default=0.0)
        return [label for label, weight in weights.items() if rng.random() * max_weight < weight]

    def is_absent(self, label: str) -> bool:
        is_annotated = self.classes is None or get_canonical_class(label) in self.classes
        names = self.statistics.get_names(label)
        return is_annotated and all(is_certainly_absent(name, self._present_names) for name in names)

    def is_similar(self, first: str, second: str) -> bool:
        get_names = self.statistics.get_names
        return any(starmap(are_confusable, product(get_names(first), get_names(second))))

    def filter_dissimilar(self, labels: Collection[str], used_labels: Collection[str]) -> list[str]:
        return [label for label in labels if not any(self.is_similar(label, other) for other in used_labels)]

    def is_plausible(self, label: str) -> bool:
        """Whether a blind baseline, which uses the class frequencies of the other rooms, predicts `label` here."""
        return self.statistics.frequencies.is_common(label, except_in=self.cluster)

    @cached_property
    def _present_names(self) -> set[str]:
        return {name for label in self.labels for name in self.statistics.get_names(label)}


def sample_built_in_pair(rng: random.Random) -> tuple[Room, Room]:
    return _build_built_in_pair("train", 0, rng.randrange(10**9), views=False)


def _build_built_in_pair(split: str, seed: int, index: int, views: bool, is_hard: bool = False) -> tuple[Room, Room]:
    twins = (generate_hard_twins if is_hard else twin_rooms)(split, seed, index)
    cluster, statistics = f"{'hard-' * is_hard}rooms-{split}-{seed}-{index}", _compute_built_in_statistics()
    first, second = (
        Room(scene, cluster, *_build_views(scene, twins[0], views), statistics, _collect_labels(scene))
        for scene in twins
    )
    return first, second


# Cached so that the four probes, which are evaluated block by block, share the rooms and their images.
get_built_in_pair = lru_cache(maxsize=8)(_build_built_in_pair)


@lru_cache(maxsize=8)
def load_room(stored: StoredScene, statistics: SceneStatistics, seed: int, views: bool) -> Room:
    scene, displayed_ids = shuffle_object_ids(stored.load(), seed)
    duplicates = stored.duplicate_ids.items()
    displayed_ids |= {duplicate: displayed_ids[first] for duplicate, first in duplicates if first in displayed_ids}
    images, marked = _build_views(scene, scene, views)
    scale = 1.0 if _is_scannet(stored) else compute_distance_scale(scene.objects)
    return Room(scene, stored.room, images, marked, statistics, stored.labels, stored.classes, displayed_ids, scale)


def _is_scannet(scene: StoredScene) -> bool:
    return bool(SCANNET_ROOM.fullmatch(scene.room)) or scene.classes is not None


def load_statistics(path: Path, data: Path | None) -> SceneStatistics:
    scenes, tables = find_scenes(path), find_metadata_files(path, data, "scannetv2-labels.combined.tsv")
    return _compute_statistics(scenes, tuple(tables))


@lru_cache(maxsize=2)
def _compute_statistics(scenes: tuple[StoredScene, ...], tables: tuple[Path, ...]) -> SceneStatistics:
    coarse = {label: name for table in tables for label, name in read_coarse_classes(table).items()}
    labels_by_room = [(scene.room, scene.labels) for scene in scenes]
    if not any(map(_is_scannet, scenes)):
        # Household classes would be the only ones that are always absent from a warehouse.
        frequencies = ClassFrequencies(labels_by_room)
        label_counts = Counter(scene.labels for scene in scenes if any(map(is_nameable, scene.labels)))
        absence_rates = {
            get_canonical_class(label): absent_count / label_counts.total()
            for label in frequencies.labels
            if (absent_count := sum(n for labels, n in label_counts.items() if is_certainly_absent(label, labels)))
        }
        if absence_rates:
            return SceneStatistics(frequencies, coarse, absence_rates=absence_rates)
        logging.getLogger("pgt_bench").warning(
            "No class is in one of the scenes and absent from another, so absent classes are household objects, "
            "which a model may rule out without looking. Add scenes with other classes to --scenes."
        )
    return SceneStatistics(ClassFrequencies(labels_by_room, extra_labels=COARSE_CLASSES), coarse)


@cache
def _compute_built_in_statistics() -> SceneStatistics:
    scenes = (twin_rooms("train", 0, index)[0] for index in range(_STATISTICS_PAIR_COUNT))
    return SceneStatistics(ClassFrequencies((scene.name, _collect_labels(scene)) for scene in scenes), consistent=True)


def _collect_labels(scene: Scene) -> frozenset[str]:
    return frozenset(scene_object.label for scene_object in scene.objects)


def _build_views(scene: Scene, framing: Scene, views: bool) -> tuple[tuple[Picture, ...], frozenset[int]]:
    """Return the images and the marked IDs. Without `views` the model receives the objects, so all IDs count."""
    if not views:
        return (), frozenset(scene_object.id for scene_object in scene.objects)
    rendered_views = scene_views(scene, framing)
    return rendered_views.pictures, rendered_views.marked
