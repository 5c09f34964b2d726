import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from pgt_bench.errors import DataUnavailableError, InputError
from pgt_bench.scenes.file_scene import shuffle_object_ids
from pgt_bench.scenes.metadata_files import find_metadata_files
from pgt_bench.scenes.scannet import read_coarse_classes
from pgt_bench.scenes.sources import find_labeled_scenes, find_scenes
from pgt_bench.types.scene import NO_OBJECT
from tests.support.scene_files import (
    AXIS_ALIGNMENT,
    FURNITURE,
    build_furniture_mesh,
    build_object_entries,
    write_furnished_scan,
    write_json,
    write_scan,
)

NAME = "scene0001_00"


def load_single_scene(path):
    (stored,) = find_scenes(path)
    return stored.load()


def assert_matches_furniture(scene, first=0, tolerance=1e-3):
    assert [(obj.id, obj.label) for obj in scene.objects] == list(enumerate(row[0] for row in FURNITURE))[first:]
    boxes = [(obj.center, obj.size) for obj in scene.objects]
    np.testing.assert_allclose(boxes, [row[1:] for row in FURNITURE[first:]], atol=tolerance)


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    write_json(path, content)


@pytest.mark.parametrize("relative_path", [".", "scans", f"scans/{NAME}", f"scans/{NAME}/{NAME}_vh_clean_2.ply"])
def test_official_scan_is_aligned_and_labeled(tmp_path, relative_path):
    scan = write_furnished_scan(tmp_path)
    # These belong to the high-resolution mesh, or hold legend colors and sometimes a label out of range.
    for other in ("_vh_clean.aggregation.json", "_vh_clean.segs.json", "_vh_clean_2.labels.ply"):
        (scan / f"{NAME}{other}").write_text("not to be read")
    scene = load_single_scene(tmp_path / relative_path)
    assert_matches_furniture(scene)
    assert scene.objects[2].color == (60, 160, 90)
    assert scene.geometry().faces.shape == (12 * len(FURNITURE), 3)


def test_duplicate_objects_are_merged_and_unassigned_segments_have_no_instance(tmp_path):
    def repeat_all_and_drop_the_floor(content):
        groups = content["segGroups"][1:]
        content["segGroups"] = groups + [group | {"objectId": group["objectId"] + 31} for group in groups]

    scan = write_furnished_scan(tmp_path)
    edit_json(scan / f"{NAME}.aggregation.json", repeat_all_and_drop_the_floor)
    (stored,) = find_scenes(scan)
    assert_matches_furniture(stored.load(), first=1)
    assert stored.duplicate_ids[33] == 2
    assert (stored.load().geometry().instances[:8] == NO_OBJECT).all()


def test_scannet_test_scan_has_no_labels_or_alignment(tmp_path):
    scan = write_scan(tmp_path, NAME, *build_furniture_mesh(), {}, np.eye(4))
    (scan / f"{NAME}.aggregation.json").unlink()
    (scan / f"{NAME}.txt").write_text("colorHeight = 968\n")
    scene = load_single_scene(scan)
    assert scene.objects == ()
    np.testing.assert_allclose(scene.geometry().vertices, build_furniture_mesh()[0].vertices, atol=1e-6)
    with pytest.raises(DataUnavailableError, match="no labelled object"):
        find_labeled_scenes(scan, "test", None)


def test_scene_spec_depends_on_content_and_not_on_path(tmp_path):
    scan = write_furnished_scan(tmp_path / "here")
    copy = shutil.copytree(scan, tmp_path / "there" / NAME)
    assert load_single_scene(scan) == load_single_scene(copy)
    edit_json(copy / f"{NAME}.aggregation.json", lambda content: content["segGroups"][1].update(label="desk"))
    assert load_single_scene(scan).spec != load_single_scene(copy).spec


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("_vh_clean_2.0.010000.segs.json", '{"segIndices": [1, 2]}', "lists 2 vertices"),
        (".aggregation.json", '{"segGroups": [{"label": "bed", "segments": []}]}', "objectId' is missing"),
        (".txt", "a = 1\naxisAlignment = 1 0 0", "line 2: axisAlignment must be 16 numbers"),
        ("_vh_clean_2.ply", "ply\nformat binary", "Cannot read"),
    ],
)
def test_corrupt_scan_error_names_file(tmp_path, suffix, content, message):
    path = write_furnished_scan(tmp_path) / f"{NAME}{suffix}"
    path.write_text(content)
    with pytest.raises(InputError, match=message) as error:
        load_single_scene(tmp_path)
    assert path.name in str(error.value)


def test_missing_scan_error_has_download_hint(tmp_path):
    with pytest.raises(InputError, match="request access"):
        find_scenes(tmp_path / "nowhere")
    with pytest.raises(DataUnavailableError, match=r"holds no scene\..*request access"):
        find_labeled_scenes(tmp_path, "test", None)
    write_json(tmp_path / "boxes.json", {NAME: build_object_entries()})
    with pytest.raises(DataUnavailableError, match=r"boxes but no mesh.*request access"):
        find_labeled_scenes(tmp_path, "test", None)
    (write_furnished_scan(tmp_path) / f"{NAME}_vh_clean_2.ply").unlink()
    with pytest.raises(DataUnavailableError, match=rf"missing: .*{NAME}_vh_clean_2.ply.*request access"):
        find_scenes(tmp_path)


def test_rooms_on_the_val_list_are_never_trained_on(tmp_path):
    for name in ("scene0001_00", "scene0001_01", "scene0002_00"):
        write_furnished_scan(tmp_path, name)
    (tmp_path / "scannetv2_val.txt").write_text("scene0001_00\n")
    names = {
        split: [s.name for s in find_labeled_scenes(tmp_path / "scans", split, None)] for split in ("train", "test")
    }
    assert names == {"train": ["scene0002_00"], "test": ["scene0001_00", "scene0001_01"]}


def test_label_table_is_found_and_accepts_both_spellings_of_refrigerator(tmp_path):
    scan, table = write_furnished_scan(tmp_path), tmp_path / "meta" / "labels.tsv"
    table.parent.mkdir()
    table.write_text("id\traw_category\tnyu40class\n1\tcooler\trefridgerator\n2\ticebox\trefrigerator\n3\tcup\tprop\n")
    assert find_metadata_files(scan, None, "labels.tsv") == [table]
    assert read_coarse_classes(table) == {"cooler": "refrigerator", "icebox": "refrigerator"}


def test_labeled_cloud_is_not_realigned_and_unlabeled_points_have_no_instance(tmp_path):
    rows = [(0, 0, 0, 5, 1), (1, 1, 1, 5, 1), (9, 9, 9, 0, 1), (9, 8, 9, 0, 1), (8, 8, 8, 0, 1), (2, 2, 2, 0, 2)]
    np.save(tmp_path / "room.npy", np.float32([(*row[:3], 255, 0, 0, *row[3:]) for row in [*rows, (3, 3, 3, 0, 0)]]))
    (tmp_path / "room.txt").write_text("axisAlignment = " + "2 " * 16)
    scene = load_single_scene(tmp_path / "room.npy")
    assert [(obj.id, obj.label, obj.size) for obj in scene.objects] == [
        (0, "chair", (1, 1, 1)),
        (1, "object", (0, 0, 0)),
    ]
    assert scene.geometry().instances.tolist() == [0, 0, NO_OBJECT, NO_OBJECT, NO_OBJECT, 1, NO_OBJECT]


def test_unlabeled_cloud_is_aligned_and_takes_objects_from_box_list(tmp_path):
    mesh, instances = build_furniture_mesh()
    points = trimesh.transform_points(mesh.vertices, np.linalg.inv(AXIS_ALIGNMENT))
    np.float32(np.hstack([points, mesh.visual.vertex_colors[:, :3]])).tofile(tmp_path / f"{NAME}.bin")
    (tmp_path / f"{NAME}.txt").write_text("axisAlignment = " + " ".join(map(str, AXIS_ALIGNMENT.flat)))
    write_json(tmp_path / "boxes.json", {NAME: build_object_entries()})
    write_json(tmp_path / "unrelated.json", [{"question": "?"}])
    np.save(tmp_path / "features.npy", np.zeros((2, 100)))
    raised = mesh.vertices[:, 2] > 0.1
    assert (load_single_scene(tmp_path).geometry().instances[raised] == instances[raised]).all()


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((5, 4)), r"shape \(5, 4\)"),
        (np.full((5, 6), np.nan), "finite numbers"),
        (np.full((5, 8), 39), "20-class benchmark"),
        (np.array([{}]), "Cannot read"),
    ],
)
def test_invalid_cloud_is_rejected(tmp_path, array, message):
    np.save(tmp_path / "room.npy", array)
    with pytest.raises(InputError, match=message):
        load_single_scene(tmp_path / "room.npy")


@pytest.mark.parametrize("suffix", ["ply", "obj", "glb", "stl", "off"])
def test_user_scene_takes_objects_from_boxes(tmp_path, suffix):
    build_furniture_mesh()[0].export(tmp_path / f"room.{suffix}")
    write_json(tmp_path / "room.json", {"geometry": f"room.{suffix}", "objects": build_object_entries()})
    scene = load_single_scene(tmp_path)
    assert_matches_furniture(scene, first=1, tolerance=0.03)
    geometry = scene.geometry()
    raised = geometry.vertices[geometry.faces, 2].max(axis=1) > 0.1
    assert (geometry.instances[geometry.faces[raised, 0]] == np.repeat(range(8), 12)[raised]).all()
    assert (geometry.instances[geometry.faces[:12]] == NO_OBJECT).all()


@pytest.mark.parametrize("suffix", ["glb", "obj"])
def test_textured_mesh_takes_color_from_texture(tmp_path, suffix):
    floor, table = (trimesh.creation.box(size).apply_translation(center) for _, center, size in FURNITURE[:2])
    material = trimesh.visual.material.SimpleMaterial(Image.new("RGB", (4, 4), (200, 10, 10)), diffuse=(255,) * 4)
    table.visual = trimesh.visual.TextureVisuals(uv=np.full((8, 2), 0.5), material=material)
    trimesh.Scene([floor, table]).export(tmp_path / f"room.{suffix}")
    path = write_json(tmp_path / "room.json", {"geometry": f"room.{suffix}", "objects": build_object_entries()[:1]})
    assert load_single_scene(path).objects[0].color == (200, 10, 10)


def test_user_scene_accepts_points_without_color(tmp_path):
    trimesh.PointCloud(build_furniture_mesh()[0].vertices).export(tmp_path / "room.ply")
    scene = load_single_scene(
        write_json(tmp_path / "room.json", {"geometry": "room.ply", "objects": build_object_entries()})
    )
    assert scene.geometry().faces is None
    assert_matches_furniture(scene, first=1, tolerance=0.03)


def test_user_scene_accepts_centimeters_y_up_and_raised_floor(tmp_path):
    matrix = np.array([[100, 0, 0, 0], [0, 0, 100, 250], [0, -100, 0, 0], [0, 0, 0, 1]])
    build_furniture_mesh()[0].apply_transform(matrix).export(tmp_path / "room.glb")
    objects = [
        {
            "id": obj["id"],
            "label": obj["label"].upper().replace(" ", "_"),
            "centre": (matrix @ [*obj["center"], 1])[:3].tolist(),
            "size": (abs(matrix[:3, :3]) @ obj["size"]).tolist(),
        }
        for obj in build_object_entries()
    ]
    content = {"geometry": "room.glb", "up": "y", "objects": objects}
    with pytest.raises(InputError, match="400 metres across"):
        load_single_scene(write_json(tmp_path / "wrong.json", content))
    assert_matches_furniture(load_single_scene(write_json(tmp_path / "room.json", content | {"unit": "cm"})), 1, 0.03)


@pytest.mark.parametrize("encoding", ["binary", "ascii"])
def test_user_scene_takes_objects_from_ply_instances(tmp_path, encoding):
    mesh, instances = build_furniture_mesh()
    mesh.vertex_attributes["instance"] = np.int32(instances)
    mesh.export(tmp_path / "room.ply", encoding=encoding)
    objects = [{"id": obj["id"], "label": obj["label"], "facing": -90} for obj in build_object_entries()]
    scene = load_single_scene(write_json(tmp_path / "room.json", {"geometry": "room.ply", "objects": objects}))
    assert_matches_furniture(scene, first=1, tolerance=0.03)
    assert scene.objects[0].facing == pytest.approx(1.5 * np.pi, abs=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lable": "bed"}, "unknown key 'objects.0.lable'. Did you mean 'label'"),
        ({"id": 2}, "2 objects have the id 2"),
        ({"label": "bed; sofa"}, "cannot hold ';'"),
        ({"size": [1, -1, 1]}, "objects.0.size.1"),
        ({"size": None}, "needs both"),
        ({"size": None, "center": None}, "object 1 needs 'center' and 'size'"),
        ({"center": [30, 0, 0]}, r"object 1 \(table\) is not in the geometry"),
    ],
)
def test_invalid_user_scene_error_names_file_and_cause(tmp_path, change, message):
    build_furniture_mesh()[0].export(tmp_path / "room.ply")
    first, *rest = build_object_entries()
    path = write_json(tmp_path / "room.json", {"geometry": "room.ply", "objects": [first | change, *rest]})
    with pytest.raises(InputError, match=rf"room\.json(, line 1)?: .*{message}"):
        load_single_scene(path)


def test_documented_scene_example_loads(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "scenes.md").read_text()
    content = json.loads(re.search(r"```json\n(.*?)```", manual, re.S)[1])
    build_furniture_mesh()[0].export(tmp_path / content["geometry"])
    assert len(load_single_scene(write_json(tmp_path / "room.json", content)).objects) == len(content["objects"])


def test_shuffled_ids_follow_their_objects(tmp_path):
    scene = load_single_scene(write_furnished_scan(tmp_path))
    shuffled, new_ids = shuffle_object_ids(scene, seed=0)
    assert sorted(new_ids.values()) == list(new_ids) != list(new_ids.values())
    assert [shuffled.objects[new_ids[obj.id]].center for obj in scene.objects] == [o.center for o in scene.objects]
    assert shuffled.geometry().instances.tolist() == [new_ids[key] for key in scene.geometry().instances]
    assert len({scene.spec, shuffled.spec, shuffle_object_ids(scene, seed=1)[0].spec}) == 3


def test_real_box_lists_have_expected_object_counts(shared_data):
    scenes = {scene.name: scene.load() for scene in find_scenes(shared_data / "scannet/objects")}
    assert len(scenes) == 312
    assert len(scenes["scene0217_00"].objects) == 31
    assert sum(len(scene.objects) for scene in scenes.values()) == 10_388 - 31


def test_real_unlabeled_cloud_is_axis_aligned(shared_data):
    path = shared_data / "scannet/scans/scene0000_00.bin"
    aligned, raw = load_single_scene(path).geometry().vertices, np.fromfile(path, np.float32).reshape(-1, 6)
    assert np.ptp(aligned[:, :2], axis=0).prod() < 0.8 * np.ptp(raw[:, :2], axis=0).prod()


def test_real_labeled_cloud_matches_official_layout(shared_data, tmp_path):
    (stored,) = find_labeled_scenes(shared_data / "scannet", "test", None)
    cloud, points = stored.load(), stored.load().geometry()
    assert (stored.room, len(cloud.objects), cloud.objects[0].label) == ("scene0451", 46, "wall")
    labels = {obj.id: obj.label for obj in cloud.objects}
    write_scan(tmp_path, cloud.name, trimesh.PointCloud(points.vertices, points.colors), points.instances, labels)
    scan = load_single_scene(tmp_path)
    assert (scan.geometry().instances == points.instances).all()
    for actual, expected in zip(scan.objects, cloud.objects, strict=True):
        assert (actual.id, actual.label, actual.color) == (expected.id, expected.label, expected.color)
        np.testing.assert_allclose((actual.center, actual.size), (expected.center, expected.size), atol=1e-3)
