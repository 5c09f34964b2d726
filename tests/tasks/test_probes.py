import re
from collections import Counter
from dataclasses import replace
from functools import cache

import pytest

from pgt_bench.errors import DataUnavailableError
from pgt_bench.parsing import grade
from pgt_bench.prompts import build_prompt, list_baseline_replies
from pgt_bench.registry import find_task, first_items, list_group_tasks
from pgt_bench.scenes.labels import normalize_words
from pgt_bench.scenes.views import scene_views
from tests.support.oracles.probes import ORACLES
from tests.support.scene_files import (
    FURNITURE,
    build_furniture_mesh,
    build_object_entries,
    write_furnished_scan,
    write_json,
)

pytestmark = pytest.mark.rendering

PROBES = ["hope", "hroc", "pf3dvg", "3dfqa"]
BATHROOM = (FURNITURE[0], ("toilet", (1, 1, 0.4), (0.4, 0.7, 0.8)), ("sink", (1.6, 1, 0.8), (0.5, 0.4, 0.2)))


def open_task(name, pairs=4, views=False, **context):
    task = find_task(name)
    parameters = {**task.definition.parameters, "amounts": {"pairs": pairs, "views": views}}
    return replace(task, definition=replace(task.definition, parameters=parameters)).open(**context)


@cache
def load_built_in_items(blocks=40):
    """Load the items block by block, as the runner does, so that each room is generated once."""
    sets = {name: open_task(name) for name in PROBES}
    rows = [{name: items.block(index) for name, items in sets.items()} for index in range(blocks)]
    return {name: [item for row in rows for item in row[name]] for name in PROBES}


def compute_metric(items, reply, metric):
    tallies = [grade(reply(item), item.answer).tallies[metric] for item in items]
    return sum(hits for hits, _ in tallies) / sum(trials for _, trials in tallies)


def assert_balanced(items):
    """Assert that every target is correct, and that a constant yes or no scores at chance."""
    assert len({item.id for item in items}) == len(items) > 0
    assert all(grade(item.answer.target.lower(), item.answer).correct for item in items)
    for side in (0, 1):
        replies = {item.id: list_baseline_replies(item.answer)[side] for item in items}
        assert compute_metric(items, lambda item, replies=replies: replies[item.id], "verdict_accuracy") == 0.5
        assert sum(grade(replies[item.id], item.answer).correct for item in items) <= len(items) / 2


def find_ids(text):
    return {int(number) for number in re.findall(r"<OBJ(\d+)>", text)}


def test_probes_share_rooms_and_ask_only_about_marked_objects():
    assert list_group_tasks("hallucination") == PROBES
    for index in range(2):
        items = [item for name in PROBES for item in find_task(name).open().block(index)]
        assert len(items) == 32
        assert len({item.cluster for item in items}) == 1
        assert len({id(item.pictures) for item in items}) == 2
        for item in items:
            views = scene_views(item.scene, framing=items[0].scene)
            assert views.pictures == item.pictures
            assert find_ids(item.question + item.answer.target) <= views.marked


@pytest.mark.parametrize("name", PROBES)
def test_twins_share_prompt_and_have_different_answers(name):
    items = load_built_in_items()[name]
    assert_balanced(items)
    twins = {}
    for item in items:
        twins.setdefault(item.sets["twin"], []).append(item)
    for first, second in twins.values():
        assert build_prompt(first) == build_prompt(second)
        assert not grade(first.answer.target, second.answer).correct
        assert not grade(second.answer.target, first.answer).correct


@pytest.mark.parametrize("name", PROBES)
def test_answers_agree_with_meshes(name):
    assert all(grade(ORACLES[name](item), item.answer).correct for item in load_built_in_items()[name][:64])


@pytest.mark.parametrize("name", PROBES)
def test_copied_prompt_is_never_correct(name):
    for item in load_built_in_items()[name][:64]:
        assert not any(grade(text, item.answer).correct for text in (build_prompt(item), item.instruction))


@pytest.mark.parametrize(("name", "key"), [("hope", "labels"), ("hroc", "claims"), ("hroc", "ids")])
def test_class_or_id_prior_does_not_predict_held_out_verdicts(name, key):
    parts = [
        (subject, part.startswith("Yes"))
        for item in load_built_in_items()[name]
        for subject, part in zip(item.answer.details[key], item.answer.target.split("; "), strict=True)
    ]
    yes_margin = Counter()
    for subject, is_yes in parts[: len(parts) // 2]:
        yes_margin[subject] += 1 if is_yes else -1
    held_out = parts[len(parts) // 2 :]
    assert sum((yes_margin[subject] > 0) == is_yes for subject, is_yes in held_out) / len(held_out) < 0.56


def test_every_question_kind_occurs():
    def collect_values(name, facet):
        return {item.facets[facet] for item in load_built_in_items()[name]}

    assert collect_values("hope", "negatives") == {"twin", "random", "popular", "co-occurring"}
    assert collect_values("hope", "parts") == collect_values("hroc", "parts") == {1, 2, 3, 4, 5}
    assert collect_values("pf3dvg", "description") == {"factual", "partly factual", "unfactual"}
    assert collect_values("pf3dvg", "relation") >= {"on", "under", "near", "far from"}
    assert collect_values("3dfqa", "question") >= {"nearest", "nearer", "taller"}
    assert any(len(ids) > 1 for item in load_built_in_items()["hope"] for ids in item.answer.details["ids"])


def test_one_template_is_held_out_of_training():
    assert {item.facets["wording"] for item in load_built_in_items()["hroc"]} == {"shared", "held-out"}
    assert {item.facets["wording"] for item in first_items(open_task("hroc", split="train"), 64)} == {"shared"}


@pytest.mark.parametrize("name", PROBES)
def test_user_scene_yields_finite_balanced_task(tmp_path, name):
    build_furniture_mesh()[0].export(tmp_path / "room.ply")
    path = write_json(tmp_path / "room.json", {"geometry": "room.ply", "objects": build_object_entries()})
    items = list(first_items(find_task(name).open(scenes=path), None))
    assert len(items) == 8
    assert_balanced(items)
    assert all("prior_accuracy" in grade("No.", item.answer).tallies for item in items)
    assert items[0].pictures[0].draw().size == (512, 512)


@pytest.mark.parametrize("name", PROBES)
@pytest.mark.parametrize("labels", [["chair"], ["chair", "chair"], ["chair", "chairs", "object"]])
def test_single_class_scene_supports_only_hope(tmp_path, name, labels):
    objects = [
        scene_object | {"label": label} for scene_object, label in zip(build_object_entries(), labels, strict=False)
    ]
    path = write_json(tmp_path / "room.json", {"objects": objects})
    if name == "hope" and "chairs" not in labels:
        assert_balanced(open_task(name, scenes=path).block(0))
    else:
        with pytest.raises(DataUnavailableError, match="allows a fair question"):
            open_task(name, scenes=path)


def test_rescans_share_cluster(tmp_path):
    for name in ("scene0001_00", "scene0001_01", "scene0002_00"):
        write_furnished_scan(tmp_path, name)
    (tmp_path / "test_scenes.txt").write_text("scene0001_00\nscene0002_00\n")
    items = first_items(open_task("hope", scenes=tmp_path), None)
    assert Counter(item.cluster for item in items) == {"scene0001": 16, "scene0002": 8}


def test_class_with_hidden_instance_is_never_asked(tmp_path):
    write_furnished_scan(tmp_path, furniture=(*FURNITURE, ("chair", (3.5, 3.5, 0.9), (0.3, 0.3, 0.3))))
    labels = {
        label
        for item in open_task("hope", pairs=30, views=True, scenes=tmp_path).block(0)
        for label in item.answer.details["labels"]
    }
    assert "sofa" in labels
    assert "chair" not in labels


def test_label_table_excludes_coarse_class_from_negatives(tmp_path):
    def collect_negatives():
        items = open_task("hope", pairs=40, scenes=tmp_path / "scans").block(0)
        return {label for item in items for label in item.answer.details["labels"]} - {"toilet", "sink", "cooler"}

    write_furnished_scan(tmp_path, furniture=(*BATHROOM, ("cooler", (3, 3, 0.5), (1, 1, 1))))
    assert "refrigerator" in collect_negatives()
    (tmp_path / "scannetv2-labels.combined.tsv").write_text("raw_category\tnyu40class\ncooler\trefridgerator\n")
    assert "refrigerator" not in collect_negatives()


def test_sr3d_false_relations_replace_whole_phrases(tmp_path):
    scan = write_furnished_scan(tmp_path / "scannet")
    (tmp_path / "sr3d+.csv").write_text(
        "scan_id,target_id,distractor_ids,utterance,reference_type,instance_type,anchor_ids\n"
        "scene0001_00,2,[],pick the monitor that is on top of the table.,supported-by,monitor,[1]\n"
        "scene0001_00,6,[],the trash can close to the fridge,closest,trash can,[5]\n"
        "scene0001_00,3,[4],the chair near the table,closest,chair,[1]\n"
        'scene0001_00,6,[],the trash can between the sofa and the table,between,trash can,"[7, 1]"\n'
        "scene0009_00,0,[],the piano behind the sofa,back,piano,[1]\n"
        "scene0009_00,1,[],the couch near the piano,closest,couch,[0]\n"
    )
    items = [item for seed in range(8) for item in open_task("pf3dvg", scenes=scan, data=tmp_path, seed=seed).block(0)]
    descriptions = {kind: set() for kind in ("factual", "partly factual", "unfactual")}
    for item in items:
        descriptions[item.facets["description"]].add(re.search('"(.*)"', item.question)[1])
    true = "pick the monitor that is (on|on top of|lying on) the table|the trash can (near|closer? to) the fridge"
    assert all(re.fullmatch(true, text) for text in descriptions["factual"])
    assert descriptions["unfactual"] <= {"the piano behind the sofa", "the piano on the back of the sofa"}
    assert all(descriptions.values())
    false_pattern = (
        "pick the monitor that is (supporting|under.*|be[ln].*|far.* from) the table|the trash can .* the fridge"
    )
    assert all(
        re.fullmatch(false_pattern, text) and not re.fullmatch(true, text) for text in descriptions["partly factual"]
    )


def test_scanqa_negatives_name_only_absent_objects(tmp_path):
    def build_row(scan, question, answer, **objects):
        names = {"object_ids": list(objects.values()), "object_names": list(objects)}
        return {"scene_id": scan, "question": question, "answers": [answer], **names}

    rows = [
        build_row("scene0001_00", "Is the monitor on?", "no", monitor=2),
        build_row("scene0009_00", "Where is the piano?", "in corner", piano=0),
        build_row("scene0009_00", "Is the piano behind the chairs?", "yes", piano=0),
        build_row("scene0009_00", "What is in the corner?", "piano", piano=0),
        {"scene_id": "scene0010_00", "question": "Where is the harp?"},
    ]
    write_json(tmp_path / "scanqa" / "ScanQA_v1.0_val.json", rows)
    items = open_task("3dfqa", scenes=write_furnished_scan(tmp_path)).block(0)
    monitor = next(scene_object.id for scene_object in items[0].scene.objects if scene_object.label == "monitor")
    assert {item.question: item.answer.target for item in items} == {
        "Is the monitor on?": f"No. <OBJ{monitor:03d}>.",
        "Where is the piano?": "No.",
    }


@pytest.mark.parametrize("path", ["scannet", "scannet/scans/scene0451_01.npy"])
def test_real_labeled_scan_yields_balanced_items(shared_data, path):
    for name in PROBES:
        items = list(first_items(find_task(name).open(scenes=shared_data / path), None))
        assert len(items) == 8
        assert_balanced(items)
    # The scan has pillows and plants that its 20 classes leave unlabeled.
    items = open_task("hope", pairs=30, scenes=shared_data / "scannet/scans/scene0451_01.npy", data=shared_data).block(
        0
    )
    assert len({label for item in items for label in item.answer.details["labels"]}) <= 17


@pytest.mark.parametrize("name", PROBES)
def test_real_box_lists_yield_balanced_items(shared_data, name):
    items = list(first_items(open_task(name, scenes=shared_data / "scannet"), 240))
    assert_balanced(items)
    assert 0.45 < compute_metric(items, lambda item: "", "prior_verdict_accuracy") < 0.65
    for item in items if name == "hope" else ():
        last_words = {normalize_words(scene_object.label).split()[-1] for scene_object in item.scene.objects}
        for label, ids in zip(item.answer.details["labels"], item.answer.details["ids"], strict=True):
            assert ids == [scene_object.id for scene_object in item.scene.objects if scene_object.label == label]
            assert bool(ids) == (normalize_words(label).split()[-1] in last_words)
