"""Scene and benchmark files: accepted variants, error messages and size limits."""

import json
import os
import pickle

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from pgt_bench import evaluate
from pgt_bench.errors import InputError
from pgt_bench.inputs.json_files import locate_json_value
from pgt_bench.inputs.text import MAX_BINARY_BYTES
from pgt_bench.registry import list_group_tasks
from pgt_bench.scenes import limits
from pgt_bench.scenes.sources import find_scenes
from pgt_bench.scoring.samples import compute_item_digest
from tests.support.fake_adapter import FakeAdapter
from tests.support.scannet_files import (
    VAL,
    build_utterance_row,
    load_scannet_items,
    write_benchmarks,
    write_detections,
    write_table,
)
from tests.support.scene_files import FURNITURE, build_object_entries, write_furnished_scan, write_json, write_scan


@pytest.fixture
def data(tmp_path):
    return write_benchmarks(tmp_path / "data")


def load_item_digests(task, data):
    return [(compute_item_digest(item), item.facets) for item in load_scannet_items(task, data)]


def replace_in_file(path, old, new):
    """Replace `old` and return its line number. JSON is indented first, as an editor would save it."""
    text = json.dumps(json.loads(path.read_text()), indent=1) if path.suffix == ".json" else path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
    return text[: text.index(old)].count("\n") + 1


def test_bom_crlf_and_blank_lines_are_ignored(data):
    expected = [load_item_digests(task, data) for task in list_group_tasks("scannet")]
    for path in data.iterdir():
        path.write_bytes(("\ufeff" + path.read_text().replace("\n", "\r\n\r\n") + "\r\n").encode())
    assert [load_item_digests(task, data) for task in list_group_tasks("scannet")] == expected


@pytest.mark.parametrize(
    ("task", "name", "old", "new"),
    [
        ("scanqa", "ScanQA_v1.0_val.json", '"2"', "2"),
        ("scanqa", "ScanQA_v1.0_val.json", '"scene0001_00"', '" Scene0001_00"'),
        ("scanrefer", "ScanRefer_filtered_val.json", '"object_id": "3"', '"object_id": 3.0'),
        ("multi3drefer", "multi3drefer_val.json", '"mt"', '"MT"'),
        ("sqa3d", "v1_balanced_questions_test_scannetv2.json", "220602000001", '"220602000001"'),
        ("pope_3d", "random_template_1.json", '"yes"', "true"),
        ("pope_3d", "random_template_1.json", '"no"', '"No"'),
        ("nr3d", "nr3d.csv", "True", "TRUE"),
        ("nr3d", "nr3d.csv", ",3,", ", 3.0 ,"),
        ("nr3d", "nr3d.csv", "stimulus_id,utterance", "Exported table,,\n,,\nStimulus ID, Utterance"),
        ("nr3d", "nr3d.csv", "True\n", "True,,\n,,,,,\n"),
        ("scanrefer", "scannetv2-labels.combined.tsv", "\t", ","),
    ],
)
def test_spelling_variants_yield_same_items(data, task, name, old, new):
    expected = load_item_digests(task, data)
    replace_in_file(data / name, old, new)
    assert load_item_digests(task, data) == expected


@pytest.mark.parametrize("delimiter", ";\t")
def test_delimiter_and_row_order_do_not_change_items(data, delimiter):
    rows = [
        build_utterance_row(VAL[0], 3, 'the "left" chair; not, no'),
        build_utterance_row(VAL[1], 4, "the chair's\ntwin"),
    ]
    write_table(data / "nr3d.csv", rows)
    expected = load_item_digests("nr3d", data)
    write_table(data / "nr3d.csv", rows[::-1], delimiter=delimiter)
    assert load_item_digests("nr3d", data) == expected


def test_referit3d_filters_rows_like_official_loader(data):
    texts = {"chair " * 24: True, "chair " * 25: True, "that one": False}
    write_table(
        data / "nr3d.csv",
        [build_utterance_row(VAL[0], 3, text, mentions=is_mentioned) for text, is_mentioned in texts.items()],
    )
    assert [item.question.count("chair") for item in load_scannet_items("nr3d", data)] == [24]


@pytest.mark.parametrize(
    ("task", "name", "old", "new", "cause"),
    [
        ("scanrefer", "ScanRefer_filtered_val.json", '"object_id": "4"', '"object_id": "x"', "'object_id'.*integer"),
        ("scanrefer", "scannet_all_objects.json", '"label": "sofa"', '"lable": "sofa", "label": "a"', "Did you mean"),
        ("scanqa", "ScanQA_v1.0_val.json", '"two"', '" "', "'answers.1': it has no words"),
        ("scanqa", "ScanQA_v1.0_val.json", '"two"', "two", "not valid JSON"),
        ("pope_3d", "popular_template_1.json", '"no"', '"maybe"', "'yes' or 'no'"),
        ("sqa3d", "v1_balanced_questions_test_scannetv2.json", '"How many chairs are there?"', "null", "'question'"),
        ("nr3d", "nr3d.csv", "target_id", "target", "no column 'target_id'"),
        ("nr3d", "nr3d.csv", "scene0002_00,4", "scene0002_00,44", "have no object 44"),
        ("nr3d", "nr3d.csv", "scene0002_00-chair-3-4-3", "chair", "stimulus_id must read"),
        ("nr3d", "nr3d.csv", '"the central chair, in nr3d"', "the central chair, in nr3d", "7 cells for 6 columns"),
        ("nr3d", "nr3d.csv", 'central chair, in nr3d"', "central chair", "not valid CSV"),
    ],
)
def test_input_error_reports_line_before_any_request(data, tmp_path, task, name, old, new, cause):
    line, model = replace_in_file(data / name, old, new), FakeAdapter(lambda request: "No.")
    with pytest.raises(InputError, match=rf"{name}, line {line}\b.*{cause}"):
        evaluate(model, task, data=data, blind=True, output=tmp_path / "run", quiet=True)
    assert not model.requests


def test_unknown_object_id_is_rejected_regardless_of_limit(data, tmp_path):
    line = replace_in_file(data / "ScanRefer_filtered_val.json", '"object_id": "5"', '"object_id": "55"')
    with pytest.raises(InputError, match=rf"line {line - 2}: the true boxes of {VAL[0]} have no object 55"):
        evaluate("baseline:first", "scanrefer", data=data, limit=1, output=tmp_path / "run", quiet=True)


def test_ambiguous_benchmark_files_are_rejected(data):
    original = data / "ScanQA_v1.0_val.json"
    original.rename(data / "ScanQA_v1.0_val (1).json")
    assert len(load_scannet_items("scanqa", data)) == 4
    write_json(data / "ScanQA_v1.0_val_small.json", [])
    with pytest.raises(InputError, match="could both be"):
        load_scannet_items("scanqa", data)


json_values = st.recursive(
    st.none() | st.integers() | st.text('"\\[]{},: \na', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('"]:ab', max_size=2), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(json_values, json_values, st.sampled_from([None, 0, 2, "\t"]))
def test_locate_json_value_finds_line_after_any_content(tmp_path_factory, first, second, indent):
    text = json.dumps({"first": first, "rows": [second, {"x": first, "target": "HERE"}]}, indent=indent)
    (path := tmp_path_factory.getbasetemp() / "locations.json").write_text(text)
    line = text[: text.index("HERE")].count("\n") + 1
    assert locate_json_value(path, ["rows", 1, "target"]) == f"{path}, line {line}"


def test_scene_file_accepts_uppercase_choices_and_numeric_room(tmp_path):
    (expected,) = find_scenes(
        write_json(tmp_path / "a" / "room.json", {"objects": build_object_entries(), "room": "101"})
    )
    content = {"objects": build_object_entries(), "room": 101, "up": "Z", "unit": "M"}
    (actual,) = find_scenes(write_json(tmp_path / "b" / "room.json", content))
    assert (actual.room, actual.load()) == (expected.room, expected.load())


def test_label_spelling_variants_are_one_class(tmp_path):
    spellings = ("canap\u00e9", "canape\u0301", "Canap\u00e9.", "\uff43anap\u00e9\u00a0")
    objects = [
        scene_object | {"label": label} for scene_object, label in zip(build_object_entries(), spellings, strict=False)
    ]
    assert find_scenes(write_json(tmp_path / "room.json", {"objects": objects}))[0].labels == {spellings[0]}


def test_segment_ids_map_to_vertices_and_duplicate_groups_merge(tmp_path):
    points = trimesh.PointCloud([(0, 0, 0), (1, 1, 1), (5, 5, 5)])
    scan = write_scan(tmp_path, VAL[0], points, np.zeros(3, int), {}, np.eye(4))
    write_json(scan / f"{VAL[0]}_vh_clean_2.0.010000.segs.json", {"segIndices": [900, 900, 7]})
    groups = [{"objectId": key, "label": "chair", "segments": [900]} for key in (0, 1)]
    write_json(scan / f"{VAL[0]}.aggregation.json", {"segGroups": groups})
    (stored,) = find_scenes(scan)
    assert [(scene_object.id, scene_object.size) for scene_object in stored.load().objects] == [(0, (1, 1, 1))]


class MkdirOnUnpickle:
    """Unpickling this creates a directory."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
@pytest.mark.parametrize("name", ["boxes.pkl", "cloud.npy", "raw.pt", "scannet_val_attributes.pt"])
def test_scene_files_are_never_unpickled(tmp_path, name):
    import torch

    payload = {VAL[0]: MkdirOnUnpickle(tmp_path / "created")}
    with (tmp_path / name).open("wb") as file:
        savers = {"cloud.npy": np.save, "scannet_val_attributes.pt": lambda file, content: torch.save(content, file)}
        savers.get(name, lambda file, content: pickle.dump(content, file))(file, payload)
    with pytest.raises(InputError, match=name):
        find_scenes(tmp_path / name)
    assert not (tmp_path / "created").exists()


def test_robin3d_attribute_files_yield_true_and_detected_boxes(data):
    import torch

    (data / "scannet_all_objects.json").unlink()
    labels, boxes = [row[0] for row in FURNITURE], torch.tensor([[*center, *size] for _, center, size in FURNITURE])
    torch.save({VAL[0]: {"objects": labels, "locs": boxes}}, data / "scannet_val_attributes.pt")
    proposals = data / "scannet_mask3d_val_attributes.pt"
    torch.save({VAL[0]: {"objects": labels, "locs": boxes.flip(0)}}, proposals)
    for scenes, target in ((None, "<OBJ005>."), (proposals, "<OBJ002>.")):
        items = load_scannet_items("scanrefer", data, scenes=scenes)
        assert [item.answer.target for item in items if "tall refrigerator" in item.question] == [target]


def test_oversized_file_is_rejected_before_reading(tmp_path):
    mesh = write_furnished_scan(tmp_path) / f"{VAL[0]}_vh_clean_2.ply"
    os.truncate(mesh, MAX_BINARY_BYTES + 10**6)  # sparse, as are the others
    with pytest.raises(InputError, match="has 1,001 MB"):
        find_scenes(mesh)
    with (tmp_path / "cloud.bin").open("wb") as file:
        file.truncate(24 * (limits.MAX_ELEMENT_COUNT + 1))
    with pytest.raises(InputError, match="has 20,000,001 points"):
        find_scenes(tmp_path / "cloud.bin")


def test_mesh_instances_count_toward_face_limit(tmp_path):
    scene = trimesh.Scene({"ball": trimesh.creation.icosphere(5)})
    for copy in range(1000):
        scene.graph.update(f"copy {copy}", geometry="ball")
    scene.export(tmp_path / "room.glb")
    (stored,) = find_scenes(
        write_json(tmp_path / "room.json", {"geometry": "room.glb", "objects": build_object_entries()})
    )
    with pytest.raises(InputError, match="has 20,500,480 faces"):
        stored.load()


def test_too_many_objects_are_rejected(tmp_path):
    count = limits.MAX_OBJECT_COUNT + 1
    np.save(tmp_path / "cloud.npy", np.float32([(0, 0, 0, 0, 0, 0, 5, key + 1) for key in range(count)]))
    boxes = [build_object_entries()[0] | {"id": key} for key in range(count)]
    detections = write_detections(tmp_path / "detector.json", [FURNITURE[1][1:]] * count)
    for path in (tmp_path / "cloud.npy", write_json(tmp_path / "room.json", {"objects": boxes}), detections):
        with pytest.raises(InputError, match=r"1,?001"):
            find_scenes(path)
