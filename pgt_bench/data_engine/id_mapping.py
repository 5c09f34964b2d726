"""Maps a row's object IDs to those of its scene's files, or to those of a detector's proposals."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from pgt_bench.data_engine.annotations import ID_TOKEN, Annotation
from pgt_bench.errors import InputError
from pgt_bench.scenes.file_scene import StoredScene
from pgt_bench.scenes.iou import compute_iou_matrix
from pgt_bench.scenes.sources import find_scenes
from pgt_bench.tasks.probes.parsing.grammar import format_id_list
from pgt_bench.tasks.scannet.parsing.grounding import MATCH_IOU
from pgt_bench.types.scene import Scene

_ID_LIST = re.compile(r"<OBJ\d+>(?:(?:, and |, | and )<OBJ\d+>)*")


def remap_ids(row: Annotation, new_ids: Mapping[int, int]) -> Annotation | None:
    """Return None if an object in the row has no new ID. A list of IDs stays in ascending order."""
    if not new_ids.keys() >= set(row.ids):
        return None

    def remap_id_list(match: re.Match[str]) -> str:
        id_list: str = format_id_list(new_ids[int(digits)] for digits in ID_TOKEN.findall(match[0]))
        return id_list

    return row.model_copy(update={key: _ID_LIST.sub(remap_id_list, getattr(row, key)) for key in ("prompt", "caption")})


@lru_cache(maxsize=32)
def map_to_file_ids(item_scene: Scene, stored: StoredScene) -> dict[int, int]:
    """The probes shuffle a scene's IDs. Feature files, benchmarks and other projects all use the IDs in its files."""
    file_scene = stored.load()
    if file_scene.spec == item_scene.spec:
        return {scene_object.id: scene_object.id for scene_object in file_scene.objects}
    ids_by_object = {replace(scene_object, id=0): scene_object.id for scene_object in file_scene.objects}
    return {scene_object.id: ids_by_object[replace(scene_object, id=0)] for scene_object in item_scene.objects}


class ProposalMapper:
    def __init__(self, path: Path) -> None:
        self._scenes = {scene.name: scene for scene in find_scenes(path) if scene.detected}
        if not self._scenes:
            raise InputError(
                f"--proposals: {path} is not a file of a detector's boxes, such as scannet_mask3d_train_attributes.pt."
            )
        self._ids: dict[str, dict[int, int]] = {}

    def remap_row(self, row: Annotation, truth: StoredScene) -> Annotation | None:
        """Return None if the detector missed the scene, or an object in the row."""
        if truth.name not in self._scenes:
            return None
        if truth.name not in self._ids:
            self._ids[truth.name] = _match_proposals(truth.load(), self._scenes[truth.name].load())
        remapped = remap_ids(row, self._ids[truth.name])
        return remapped and remapped.model_copy(update={"detected": True})


def _match_proposals(truth: Scene, detected: Scene) -> dict[int, int]:
    """Map each object to its best proposal by IoU. One that two objects share has no single class, and is dropped."""
    if not detected.objects:
        return {}
    iou_matrix = compute_iou_matrix(truth.objects, detected.objects)
    best = {
        scene_object.id: detected.objects[ious.argmax()].id
        for scene_object, ious in zip(truth.objects, iou_matrix, strict=True)
        if ious.max() >= MATCH_IOU
    }
    matched_ids = list(best.values())
    return {object_id: proposal for object_id, proposal in best.items() if matched_ids.count(proposal) == 1}
