"""Robin3D's mix, its annotation files, and training on them."""

import json
import pickle
import re
from collections import Counter
from functools import cache
from itertools import islice

import pytest
from PIL import Image

from pgt_bench.data_engine.annotation_data import open_annotations
from pgt_bench.data_engine.annotations import Annotation, read_annotations
from pgt_bench.data_engine.dataset_mixer import DatasetMixer, parse_shares
from pgt_bench.data_engine.id_mapping import remap_ids
from pgt_bench.data_engine.scenes import TrainingScenes
from pgt_bench.data_engine.task_specs import infer_task_name
from pgt_bench.errors import DataUnavailableError, InputError
from pgt_bench.scenes.built_in import find_built_in_room, twin_rooms
from pgt_bench.training.recipe import Recipe
from pgt_bench.training.schedule import build_schedule
from pgt_bench.workflows import export
from tests.support.fake_adapter import run_pgt_bench
from tests.support.scene_files import FURNITURE, build_object_entries, write_furnished_scan, write_json

pytestmark = pytest.mark.rendering

LABELS = {key: label for key, (label, _, _) in enumerate(FURNITURE)}
SCANS = ("scene0001_00", "scene0002_00")


def list_rows(mixer, limit=None):
    return [row.annotation for row in islice(mixer.iterate_rows(), limit)]


@cache
def list_built_in_rows():
    return list_rows(DatasetMixer(), 420)


def count_parts(mixer):
    parts = Counter()
    for (part, _), rows in mixer.counts.items():
        parts[part] += rows
    return parts


@pytest.fixture
def scannet(tmp_path):
    """Two training scans and a val scan, with ScanRefer's training set."""
    directory = tmp_path / "scannet"
    for name in (*SCANS, "scene0003_00"):
        write_furnished_scan(directory, name)
    (directory / "scannetv2_val.txt").write_text("scene0003_00\n")
    descriptions = [
        {
            "scene_id": scan,
            "object_id": "5",
            "object_name": "refrigerator",
            "ann_id": number,
            "description": f"{number}.",
        }
        for scan in SCANS
        for number in range(10)
    ]
    write_json(directory / "ScanRefer_filtered_train.json", descriptions)
    return directory


def write_detector_file(directory, missed="sofa"):
    """Each object's box under the ID 40 minus its own, so that the order of a list is reversed."""
    boxes = [box | {"id": 40 - box["id"], "score": 1} for box in build_object_entries() if box["label"] != missed]
    return write_json(directory / "detector" / "boxes.json", dict.fromkeys(SCANS, boxes))


def extract_stated_classes(rows):
    return {(int(number), label) for row in rows for number, label in re.findall(r"(\d+)> is a ([a-z ]+)", row.caption)}


def test_mix_without_benchmarks_keeps_proportion_of_other_parts():
    tasks = Counter(row.task for row in list_built_in_rows())
    assert sum(tasks[name] for name in ("hope", "hroc", "pf3dvg", "3dfqa")) == 170
    assert len(tasks) == 9 and tasks["object_category"] == tasks["region_description"] == 50


def test_rows_match_their_training_room():
    for row in list_built_in_rows():
        labels = {scene_object.id: scene_object.label for scene_object in find_built_in_room(row.scene_id).objects}
        assert "-train-" in row.scene_id and labels.keys() >= set(row.ids)
        assert all(labels[number] == label for number, label in extract_stated_classes([row]))
    assert len(extract_stated_classes(list_built_in_rows())) > 50


def test_full_mix_has_paper_proportions_and_no_val_scan(scannet):
    mixer = DatasetMixer(scenes=scannet / "scans", data=scannet)
    rows = list_rows(mixer, 100)
    assert count_parts(mixer) == {"adversarial": 34, "diverse": 50, "benchmark": 16}
    assert {row.scene_id for row in rows} == set(SCANS)
    assert {row.caption for row in rows if row.task == "scanrefer"} == {"<OBJ005>."}
    assert (
        extract_stated_classes(rows) <= LABELS.items()
    )  # the IDs of the scan's files, although the probes shuffle theirs


def test_stored_scenes_are_exhausted_without_duplicate_rows(scannet):
    mixer = DatasetMixer(["object_category", "scanrefer"], scenes=scannet / "scans", data=scannet)
    rows = list_rows(mixer)
    assert len({(row.scene_id, row.prompt) for row in rows}) == len(rows)
    assert mixer.counts["benchmark", "scanrefer"] == 20
    assert 2 * 8 < mixer.counts["diverse", "object_category"] <= 2 * 7 * 5  # scans x objects x wordings


def test_shares_are_applied_and_validated():
    mixer = DatasetMixer(["hroc", "object_category"], parse_shares("3, 1, 0"))
    list_rows(mixer, 40)
    assert count_parts(mixer) == {"adversarial": 30, "diverse": 10}
    with pytest.raises(DataUnavailableError, match="benchmark rows"):
        DatasetMixer(shares=parse_shares("34%,50%,16%"))
    for text in ("1,2", "0,0,0", "1,-1,1", "a,b,c", "nan,1,1"):
        with pytest.raises(InputError, match="34,50,16"):
            parse_shares(text)


def test_mixer_rejects_val_scans_and_image_tasks(scannet):
    with pytest.raises(DataUnavailableError, match="val rooms"):
        DatasetMixer(["hroc"], scenes=scannet / "scans" / "scene0003_00", data=scannet)
    for task in ("room_relation", "whatsup_a", "pope_3d"):
        with pytest.raises(InputError, match="not among the tasks"):
            DatasetMixer([task])


def test_questions_never_come_from_val_scans(scannet):
    def build_question(scan, text, name):
        return {"scene_id": scan, "question": text, "answers": ["grey"], "object_ids": [1], "object_names": [name]}

    training_questions = [build_question(scan, "What colour is the table?", "table") for scan in SCANS]
    write_json(
        scannet / "ScanQA_v1.0_train.json",
        [*training_questions, build_question(SCANS[1], "Where is the toilet?", "toilet")],
    )
    write_json(
        scannet / "ScanQA_v1.0_val.json", [build_question("scene0003_00", "Where is the bathtub?", "bathtub")] * 9
    )
    prompts = " ".join(row.prompt for row in list_rows(DatasetMixer(["3dfqa"], scenes=scannet / "scans", data=scannet)))
    assert "the toilet" in prompts and "Where is the bathtub" not in prompts


def test_proposals_remap_ids_and_drop_undetected_objects(scannet, tmp_path):
    tasks = ["hope", "object_category", "scanrefer"]
    rows = list_rows(
        DatasetMixer(tasks, scenes=scannet / "scans", data=scannet, proposals=write_detector_file(tmp_path)), 150
    )
    assert all(row.detected for row in rows)
    assert extract_stated_classes(rows) == {
        (40 - key, label) for key, label in LABELS.items() if label not in ("floor", "sofa")
    }
    assert {row.caption for row in rows if row.task == "scanrefer"} == {"<OBJ035>."}
    assert any("<OBJ036> and <OBJ037>" in row.caption for row in rows)
    with pytest.raises(InputError, match="--proposals"):
        DatasetMixer(scenes=write_detector_file(tmp_path), data=scannet)
    assert not any("sofa" in row.prompt for row in rows if row.task == "hope")


def test_remap_ids_sorts_lists_and_preserves_pairings():
    text = "<OBJ001> is a bed; <OBJ002> is a desk."
    row = Annotation(scene_id="a", prompt=text, caption="Yes. <OBJ001>, <OBJ002>, and <OBJ003>.", task="hope")
    changed = remap_ids(row, {1: 120, 2: 1, 3: 7})
    assert changed.prompt == "<OBJ120> is a bed; <OBJ001> is a desk."
    assert changed.caption == "Yes. <OBJ001>, <OBJ007>, and <OBJ120>."
    assert remap_ids(row, {1: 1, 2: 2}) is None


def test_annotation_task_is_inferred_from_file_name_and_extra_keys_are_kept(tmp_path):
    row = {"scene_id": "scene0001_00", "obj_id": [3, 4], "prompt": "How many?", "caption": 2, "sqa_type": 2}
    [read] = read_annotations(write_json(tmp_path / "groundedqa_mask3d_train_rephrase.json", [row]))
    assert read.record == row | {"caption": "2", "task": "3dfqa", "rephrased": True, "detected": True}
    names = ("nr3d_caption_mask3d_train", "nr3d_mask3d_train", "sr3d+_mask3d_train", "partial_obj_align_mask3d_train")
    assert list(map(infer_task_name, names)) == ["object_description", "nr3d", "sr3d", "hroc"]
    val = write_json(tmp_path / "scanqa_val.json", [{"scene_id": "a", "prompt": "Why?", "ref_captions": ["so"]}])
    with pytest.raises(InputError, match="row 1: a row with 'ref_captions' is for scoring"):
        list(read_annotations(val))


def test_generated_annotations_round_trip(tmp_path):
    result = run_pgt_bench("generate", "--format", "robin3d", "--limit", 42, "--output", tmp_path / "one")
    assert " 40.5% adversarial: hope 5, " in result.stdout, result.stderr
    path = tmp_path / "one" / "annotations.json"
    written = json.loads(path.read_text())
    assert [row["prompt"] for row in written] == [row.prompt for row in list_built_in_rows()[:42]]
    expected_keys = {"scene_id", "obj_id", "prompt", "caption", "task", "id", "twin", "facets"}
    assert all(row.keys() == expected_keys for row in written)
    rewritten_path = export.write_annotations(
        DatasetMixer([], annotations=[path]).iterate_rows(), None, tmp_path / "two"
    )
    assert sorted(json.loads(rewritten_path.read_text()), key=str) == sorted(written, key=str)


def test_mixed_id_schemes_are_rejected_and_directory_stays_usable(scannet, tmp_path):
    row = {"scene_id": SCANS[0], "prompt": "What is <OBJ039>?", "caption": "A table."}
    detector_rows = write_json(tmp_path / "obj_align_mask3d_train.json", [row])
    options = {"annotations": [detector_rows], "scenes": scannet / "scans"}
    with pytest.raises(InputError, match="--proposals"):
        export.write_annotations(DatasetMixer(["hroc"], **options).iterate_rows(), 9, tmp_path / "out")
    remapping_mixer = DatasetMixer(["hroc"], **options, proposals=write_detector_file(tmp_path))
    assert (
        len(json.loads(export.write_annotations(remapping_mixer.iterate_rows(), 9, tmp_path / "out").read_text())) == 9
    )


def test_llava_export_renders_each_view_once(tmp_path):
    examples = export.convert_rows_to_items(DatasetMixer(["hroc", "object_category"], views=True).iterate_rows())
    records = json.loads(export.write_llava(examples, 6, tmp_path).read_text())
    assert len({record["id"] for record in records}) == 6
    assert all(record["conversations"][0]["value"].count("<image>") == len(record["image"]) == 4 for record in records)
    assert [Image.open(path).format for path in (tmp_path / "images").iterdir()] == ["PNG"] * 4


def test_schedule_covers_each_annotation_row_once_with_its_scene(tmp_path):
    rows = list_built_in_rows()[:90]
    path = write_json(tmp_path / "rows.json", [row.record for row in rows])
    data = pickle.loads(pickle.dumps(open_annotations(path, TrainingScenes(), views=False, rows_per_example=4)))
    schedule = build_schedule(Recipe(tasks={"pgt_count": 1}, batch=3, questions=4), 0, instructions=data)
    examples = [example for step in range(len(schedule)) for example in schedule[step][0].examples]
    trained_rows = [
        (example.scene, turn.question, turn.answer) for example in examples for [turn] in example.conversations
    ]
    assert Counter(trained_rows) == Counter((find_built_in_room(row.scene_id), row.prompt, row.caption) for row in rows)
    assert max(len(example.conversations) for example in examples) == 4 and not any(
        example.frames for example in examples
    )
    assert data.get_example(0).scene.name[:-1] == data.get_example(1).scene.name[:-1]  # twins


def test_rows_about_unmarked_objects_are_skipped_with_views(scannet, tmp_path):
    rows = [{"scene_id": SCANS[0], "prompt": f"What is <OBJ00{key}>?", "caption": LABELS[key]} for key in (5, 0)]
    data = open_annotations(write_json(tmp_path / "rows.json", rows), TrainingScenes(data=scannet))
    assert len(data.get_example(0).pictures) == 4
    assert data.get_example(1) == data.get_example(0)
    with pytest.raises(InputError, match="no view shows"):
        open_annotations(write_json(tmp_path / "floor.json", rows[1:]), TrainingScenes(data=scannet)).get_example(0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scene_id": twin_rooms("test", 0, 0)[0].name}, "kept for testing"),
        ({"scene_id": "scene0003_00"}, "kept for testing"),
        ({"scene_id": "scene0009_00"}, "was not found"),
        ({"caption": "<OBJ099>."}, "has no object <OBJ099>"),
        ({"detected": True}, "a detector's proposals"),
        ({"caption": " "}, "'caption': it is empty"),
    ],
)
def test_row_inconsistent_with_scene_is_rejected_before_training(scannet, tmp_path, change, message):
    row = {"scene_id": SCANS[0], "prompt": "Find the table.", "caption": "<OBJ001>."}
    with pytest.raises(InputError, match=f"row 2: .*{message}"):
        open_annotations(
            write_json(tmp_path / "rows.json", [row, row | change]), TrainingScenes(data=scannet), views=False
        )
