"""Reads box lists in other projects' formats: Robin3D's attribute files, and a detector's JSON."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from pgt_bench.errors import InputError
from pgt_bench.inputs import validate_json, validate_value
from pgt_bench.inputs.fields import Text
from pgt_bench.inputs.torch_files import read_tensors
from pgt_bench.scenes.file_scene import StoredScene, build_box_scene
from pgt_bench.scenes.labels import clean_label
from pgt_bench.scenes.limits import check_file_size, check_object_count
from pgt_bench.types.scene import SceneObject

ATTRIBUTE_SUFFIX = ".pt"
GROUND_TRUTH_FILE_NAMES = ("scannet_train_attributes.pt", "scannet_val_attributes.pt")
_GRAY = (128, 128, 128)
_Length = Annotated[float, Field(ge=0)]
_FromTensor = BeforeValidator(lambda value: value.tolist() if hasattr(value, "tolist") else value)


class _Attributes(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    objects: list[str]
    locs: Annotated[list[tuple[float, float, float, _Length, _Length, _Length]], _FromTensor]  # center, then size
    obj_ids: Annotated[list[Annotated[int, Field(ge=0)]] | None, _FromTensor] = None

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(self.objects) != len(self.locs):
            raise ValueError(f"{len(self.objects)} labels for {len(self.locs)} boxes")
        if self.obj_ids is not None and not len(set(self.obj_ids)) == len(self.obj_ids) == len(self.locs):
            raise ValueError("'obj_ids' must give each box an ID of its own")
        return self


class _Detection(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    id: int | None = Field(None, ge=0, lt=2**31)
    label: Text = Field("object", validation_alias=AliasChoices("label", "category"))
    center: tuple[float, float, float] = Field(validation_alias=AliasChoices("center", "centre", "centroid"))
    size: tuple[_Length, _Length, _Length] = Field(validation_alias=AliasChoices("size", "extent"))


def _flatten_boxes(boxes: Any) -> Any:
    """3D-GRAND keys a scan's boxes by obj_0, obj_1 and so on."""
    return list(boxes.values()) if isinstance(boxes, dict) else boxes


_DetectionFile = dict[str, Annotated[list[_Detection], BeforeValidator(_flatten_boxes)]]


def is_detection_file(content: Any) -> bool:
    """Detections differ from ground truth by having confidence scores."""
    first = _flatten_boxes(next(filter(None, content.values()), None)) if isinstance(content, dict) else None
    return isinstance(first, list) and isinstance(first[0], dict) and "score" in first[0]


def parse_detection_scenes(path: Path, content: Any) -> list[StoredScene]:
    scenes = []
    for name, detections in validate_json(_DetectionFile, content, path).items():
        check_object_count(f"{path}: {name}", len(detections))
        ids = [index if box.id is None else box.id for index, box in enumerate(detections)]
        if len(set(ids)) < len(ids):
            raise InputError(f"{path}, {name}: two boxes have the same id.")
        boxes = [_build_object(id, box.label, box.center + box.size) for id, box in zip(ids, detections, strict=True)]
        scenes.append(build_box_scene(name, boxes, detected=True))
    return scenes


def read_attribute_scenes(path: Path) -> list[StoredScene]:
    """Robin3D's ground truth is in scannet_SPLIT_attributes.pt. Files with other names hold detections."""
    check_file_size(path)
    scenes = []
    for name, scan in validate_value(dict[str, _Attributes], read_tensors(path), str(path)).items():
        check_object_count(f"{path}: {name}", len(scan.locs))
        boxes = list(map(_build_object, scan.obj_ids or range(len(scan.locs)), scan.objects, scan.locs, strict=True))
        scenes.append(build_box_scene(name, boxes, detected=path.name not in GROUND_TRUTH_FILE_NAMES))
    return scenes


def _build_object(object_id: int, label: str, box: Sequence[float]) -> SceneObject:
    x, y, z, width, depth, height = (round(value, 4) for value in box)
    return SceneObject(object_id, clean_label(label), _GRAY, (x, y, z), (width, depth, height))
