"""Writes a small copy of every ScanNet benchmark in its official format, about the furniture of `scene_files`."""

import csv

from pgt_bench.prompts import build_prompt
from pgt_bench.registry import find_task, first_items, select_tasks
from tests.support.fake_adapter import FakeAdapter
from tests.support.scene_files import FURNITURE, build_object_entries, write_json

VAL, TRAIN = ("scene0001_00", "scene0002_00"), ("scene0003_00",)
DESCRIPTIONS = (
    (1, "this is a green table. it has a monitor on top of it."),
    (1, "the wide table is in the corner of the room, next to a chair."),
    (3, "this is a small chair. it stands to the right of the table."),
    (4, "a chair in the middle of the room. it is far from the walls."),
    (5, "the tall refrigerator is beside the trash can."),
)
ANSWERS = (("What is on the table?", ["monitor", "black monitor"]), ("How many chairs are there?", ["2", "two"]))
POPE_SETS = ("random", "popular", "adversarial")
COLUMNS = ("stimulus_id", "utterance", "scan_id", "target_id", "tokens", "mentions_target_class")


def build_utterance_row(scan, target, text, instances=2, mentions=True):
    values = f"{scan}-chair-{instances}-{target}-{7 - target}", text, scan, target, str(text.split()), mentions
    return dict(zip(COLUMNS, values, strict=True))


def write_table(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_split(directory, split, scans):
    descriptions = [
        {
            "scene_id": scan,
            "object_id": str(key),
            "object_name": FURNITURE[key][0],
            "ann_id": str(index),
            "description": text,
        }
        for scan in scans
        for index, (key, text) in enumerate(DESCRIPTIONS)
    ]
    write_json(directory / f"ScanRefer_filtered_{split}.json", descriptions)
    multi_object_cases = (([], "a piano", "zt_wo_d"), ([1], "the table", "st_wo_d"), ([3, 4], "a chair", "mt"))
    multi = [
        {"scene_id": scan, "object_ids": ids, "ann_id": index, "description": text, "eval_type": kind}
        for scan in scans
        for index, (ids, text, kind) in enumerate(multi_object_cases)
    ]
    write_json(directory / f"multi3drefer_{split}.json", multi)
    questions = [(scan, question, answers) for scan in scans for question, answers in ANSWERS]
    scanqa = [
        {"scene_id": scan, "question_id": f"{split}-{index}", "question": question, "answers": answers}
        for index, (scan, question, answers) in enumerate(questions)
    ]
    write_json(directory / f"ScanQA_v1.0_{split}.json", scanqa)
    name, first_id = "test" if split == "val" else split, 220602000000
    situated = [
        {"scene_id": scan, "question_id": first_id + index, "situation": "I sit.", "question": question}
        | {"alternative_situation": ["I stand."]}
        for index, (scan, question, _) in enumerate(questions)
    ]
    write_json(directory / f"v1_balanced_questions_{name}_scannetv2.json", {"questions": situated})
    annotations = [
        {"question_id": first_id + index, "answers": [{"answer": row[2][0]}]} for index, row in enumerate(questions)
    ]
    write_json(directory / f"v1_balanced_sqa_annotations_{name}_scannetv2.json", {"annotations": annotations[::-1]})


def write_benchmarks(directory):
    """Write the annotations, and true boxes without geometry."""
    write_json(directory / "scannet_all_objects.json", dict.fromkeys(VAL + TRAIN, build_object_entries()))
    (directory / "scannetv2_val.txt").write_text("\n".join(VAL) + "\n")
    classes = "".join(f"{label}\t{label}\n" for label, *_ in FURNITURE)
    (directory / "scannetv2-labels.combined.tsv").write_text(f"raw_category\tnyu40class\n{classes}")
    write_split(directory, "val", VAL)
    write_split(directory, "train", TRAIN)
    for name in ("nr3d", "sr3d"):
        texts = ((3, f"the chair left of the table, in {name}", 2), (4, f"the central chair, in {name}", 3))
        write_table(
            directory / f"{name}.csv", [build_utterance_row(scan, *text) for scan in VAL + TRAIN for text in texts]
        )
    for subset in POPE_SETS:
        rows = [
            {"id": f"{scan}${subset}${truth}", "scene_id": scan, "ground_truth_answer": truth}
            | {"conversations": [{"from": "human", "value": f"Are there any {plural} in the room?\n<image>"}]}
            for scan in VAL
            for plural, truth in (("chairs", "yes"), (f"{subset} pianos", "no"))
        ]
        write_json(directory / f"{subset}_template_1.json", rows)
    return directory


def write_detections(path, boxes):
    """`boxes` are (center, size), in the order of their IDs."""
    detections = {
        f"obj_{index}": {"centroid": center, "extent": size, "score": 0.9} for index, (center, size) in enumerate(boxes)
    }
    return write_json(path, dict.fromkeys(VAL + TRAIN, detections))


def load_scannet_items(task, data, split="test", scenes=None):
    return list(first_items(find_task(task).open(split, data=data, scenes=scenes, pictures=False), None))


def build_scene_adapter(tasks, data, script=lambda item: item.answer.target, name="oracle", scenes=None):
    """Return a scene adapter that looks up each item by its scene and prompt, and replies with `script(item)`."""
    all_items = (item for task in select_tasks(tasks) for item in load_scannet_items(task.name, data, scenes=scenes))
    items = {(item.scene.name, build_prompt(item)): item for item in all_items}
    model = FakeAdapter(lambda request: script(items[request.scene.name, request.prompt]), name)
    model.reads_scenes = True
    return model
