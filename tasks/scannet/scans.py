"""A scan's input boxes, which the model receives, and its ground-truth boxes."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from pgt_bench.errors import DataUnavailableError, InputError
from pgt_bench.inputs import LazyLocation
from pgt_bench.scenes.file_scene import StoredScene, attach_geometry
from pgt_bench.scenes.iou import compute_iou_matrix
from pgt_bench.scenes.scannet import DOWNLOAD_HINT
from pgt_bench.scenes.sources import GROUND_TRUTH_PATTERNS, find_scannet_ground_truth, find_scenes
from pgt_bench.types import Context
from pgt_bench.types.scene import Scene

SCAN_LOCATION_HINT = (
    f"They are looked for under --data as {', '.join(GROUND_TRUTH_PATTERNS)}, unless --scenes names them. "
    + DOWNLOAD_HINT
)


@dataclass(frozen=True, eq=False)
class Scan:
    """IDs are those of the files, since feature files and other projects' annotations are keyed by them."""

    truth: StoredScene
    model_input: StoredScene  # `truth` itself, or a detector's boxes

    @property
    def scene(self) -> Scene:
        return self.model_input.load()

    @cached_property
    def ids(self) -> list[int]:
        return [scene_object.id for scene_object in self.scene.objects]

    def resolve_id(self, object_id: int, location: LazyLocation) -> int:
        """Return the true ID of an annotated object: the first, if the scan lists it twice. This reads no mesh."""
        if object_id not in self.truth.ids:
            raise InputError(f"{location()}: the true boxes of {self.truth.name} have no object {object_id}.")
        return self.truth.duplicate_ids.get(object_id, object_id)

    def get_overlaps(self, true_id: int) -> dict[int, float]:
        """Return the non-zero IoUs of a true object with the input boxes, by box ID."""
        if true_id not in self._overlaps:
            raise InputError(f"{self.truth.name} lists object {true_id}, but no vertex of its mesh belongs to it.")
        return self._overlaps[true_id]

    def find_best_box(self, true_id: int) -> int:
        """Return the input box with the highest IoU with a true object; the first, in a tie."""
        overlaps = self.get_overlaps(true_id)
        return max(self.ids, key=lambda box: overlaps.get(box, 0.0)) if self.model_input.detected else true_id

    @cached_property
    def _overlaps(self) -> dict[int, dict[int, float]]:
        true_objects = self.truth.load().objects
        table = compute_iou_matrix(true_objects, self.scene.objects).round(6).tolist()
        overlaps = {
            scene_object.id: {box: iou for box, iou in zip(self.ids, row, strict=True) if iou}
            for scene_object, row in zip(true_objects, table, strict=True)
        }
        if self.model_input.detected:
            return overlaps
        # A flat box has no volume, so its IoU with itself must be set.
        return {object_id: row | {object_id: 1.0} for object_id, row in overlaps.items()}


def find_scans(context: Context) -> dict[str, Scan]:
    """Return the scans by name. If `--scenes` holds a detector's boxes, the true boxes are looked up separately."""
    requested = find_scenes(context.scenes) if context.scenes else ()
    detected = tuple(scene for scene in requested if scene.detected)
    root = context.scenes or context.data
    truth = find_scannet_ground_truth(root, context.data) if root and (detected or not context.scenes) else requested
    if not any(scene.labels for scene in truth):
        raise DataUnavailableError(f"No labelled ScanNet scan or true boxes were found. {SCAN_LOCATION_HINT}")
    return _pair_scans(truth, detected)


# Cached so that the tasks share each scan's boxes and views.
@lru_cache(maxsize=2)
def _pair_scans(truth: tuple[StoredScene, ...], detected: tuple[StoredScene, ...]) -> dict[str, Scan]:
    labeled = {scene.name: scene for scene in truth if scene.labels}
    if not detected:
        return {name: Scan(scene, scene) for name, scene in labeled.items()}
    pairs = ((labeled[boxes.name], boxes) for boxes in detected if boxes.name in labeled and boxes.labels)
    return {
        true_scene.name: Scan(true_scene, attach_geometry(boxes, true_scene) if true_scene.has_geometry else boxes)
        for true_scene, boxes in pairs
    }
