"""Robin3D's own features: Mask3D's proposals for each ScanNet scan, described by Mask3D, Uni3D and DINOv2."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

from torch import Tensor

from pgt_bench.errors import DataUnavailableError, InputError
from pgt_bench.hashing import compute_digest, compute_file_digest
from pgt_bench.inputs.torch_files import read_tensors
from pgt_bench.scenes.box_files import read_attribute_scenes
from pgt_bench.scenes.iou import compute_iou_matrix
from pgt_bench.types.scene import Scene, SceneObject

from .features import ObjectFeatures, stack_features

FEATURE_FILES = {
    "segment": "scannet_mask3d_mask3d_feats.pt",
    "semantic": "scannet_mask3d_uni3d_feats.pt",
    "position": "scannet_mask3d_mask3d_feat_pos.pt",
    "image": "scannet_mask3d_videofeats.pt",
}
PROPOSAL_FILES = "scannet_mask3d_*_attributes.pt"  # one for each split
_MIN_IOU = 0.25  # IoU, the benchmarks' lower threshold; an object that no proposal reaches has no features


class FeatureFiles:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._tables = {feature_name: _read_vectors(directory / name) for feature_name, name in FEATURE_FILES.items()}
        self.widths = {feature_name: len(next(iter(table.values()))) for feature_name, table in self._tables.items()}
        self._scans = {
            scan.name: scan for path in _list_proposal_files(directory) for scan in read_attribute_scenes(path)
        }

    def load_features(self, scene: Scene) -> ObjectFeatures:
        if scene.name not in self._scans:
            raise DataUnavailableError(
                f"{self._directory} has no proposals for the scene {scene.name}. Give the scans that the feature files "
                "describe with --scenes, or use --model-arg features=built-in."
            )
        scene_objects = sorted(scene.objects, key=attrgetter("id"))
        proposals = _match_proposals(scene_objects, self._scans[scene.name].load().objects)
        keys = [None if index is None else f"{scene.name}_{index:02d}" for index in proposals.values()]
        rows = [{name: table[key] for name, table in self._tables.items() if key in table} for key in keys]
        return stack_features(list(proposals), rows, self.widths)


def compute_files_digest(directory: Path) -> str:
    paths = [*(directory / name for name in FEATURE_FILES.values()), *_list_proposal_files(directory)]
    return compute_digest([compute_file_digest(path) for path in paths])


def _list_proposal_files(directory: Path) -> list[Path]:
    """Return the proposal files. Raise InputError if any required file is missing."""
    proposal_paths = sorted(directory.glob(PROPOSAL_FILES))
    missing = [name for name in FEATURE_FILES.values() if not (directory / name).is_file()]
    missing += [] if proposal_paths else [PROPOSAL_FILES]
    if missing:
        raise InputError(
            f"--model-arg features: {directory} has no {', '.join(missing)}. Pass the directory of Robin3D's "
            "feature files, or 'built-in'."
        )
    return proposal_paths


def _match_proposals(scene_objects: Sequence[SceneObject], proposals: Sequence[SceneObject]) -> dict[int, int | None]:
    """Map each object ID to the proposal of highest IoU. Ground-truth boxes and the probes use other IDs."""
    boxes = {proposal.id: (proposal.center, proposal.size) for proposal in proposals}
    # Objects that are the proposals themselves keep their IDs, even if their boxes are empty or equal.
    if all(boxes.get(target.id) == (target.center, target.size) for target in scene_objects):
        return {scene_object.id: scene_object.id for scene_object in scene_objects}
    return {
        scene_object.id: proposals[row.argmax()].id if row.max(initial=0) >= _MIN_IOU else None
        for scene_object, row in zip(scene_objects, compute_iou_matrix(scene_objects, proposals), strict=True)
    }


def _read_vectors(path: Path) -> dict[str, Tensor]:
    table = read_tensors(path)
    if not isinstance(table, dict) or not table:
        raise InputError(f"{path}: expected a dictionary with an entry for each object.")
    first = next(iter(table.values()))
    for key, vector in table.items():
        if not isinstance(vector, Tensor) or vector.dim() != 1 or vector.shape != first.shape:
            raise InputError(f"{path}: '{key}' must be a vector, as long as every other one in the file.")
        if not vector.isfinite().all():
            raise InputError(f"{path}: '{key}' holds a value that is not a finite number.")
    return {key: vector.detach() for key, vector in table.items()}
