"""The diverse tasks: their targets, checked against the rooms' meshes, and their grading."""

import re
from functools import cache

import pytest

from pgt_bench.parsing import grade
from pgt_bench.registry import first_items, list_group_tasks
from pgt_bench.scenes.relations import find_phrases
from pgt_bench.types import Answer
from tests.support.oracles.probes import compute_gap, compute_mesh_bounds, compute_relations, get_label
from tests.tasks.test_probes import open_task

parametrize_tasks = pytest.mark.parametrize("task", list_group_tasks("diverse"))


@cache
def load_items(task, split="test"):
    return list(first_items(open_task(task, split=split), 96))


def find_first_id(text):
    return int(re.search(r"<OBJ(\d+)>", text)[1])


def has_relation(item, bounds, relation, target, anchor):
    facing = next(scene_object.facing for scene_object in item.scene.objects if scene_object.id == anchor)
    return compute_relations(bounds[target], bounds[anchor], facing)[relation]


def find_ids(item, label):
    return [scene_object.id for scene_object in item.scene.objects if scene_object.label == label]


@parametrize_tasks
def test_target_is_correct_only_for_its_own_item(task):
    items = load_items(task)
    assert all(grade(item.answer.target, item.answer).correct for item in items)
    others = [grade(other.answer.target, item.answer).correct for item, other in zip(items, items[8:], strict=False)]
    assert sum(others) <= 0.1 * len(others)


@pytest.mark.parametrize("task", [*list_group_tasks("diverse"), "hope", "hroc", "pf3dvg", "3dfqa"])
def test_one_template_is_held_out_of_training(task):
    def collect_prefixes(split, template_facet):
        questions = (item.question for item in load_items(task, split) if item.facets["wording"] == template_facet)
        return {" ".join(question.split()[:3]) for question in questions}

    assert collect_prefixes("test", "held-out") - collect_prefixes("train", "shared")
    assert not collect_prefixes("train", "held-out")


def test_classes_and_heights_agree_with_meshes():
    for item in load_items("object_category")[:24]:
        assert item.answer.target.endswith(f" is a {get_label(item, find_first_id(item.question))}.")
    for item in load_items("object_appearance")[:24]:
        low, high = compute_mesh_bounds(item)[find_first_id(item.question)]
        assert f" {get_label(item, find_first_id(item.question))}, " in item.answer.target
        assert float(re.search(r"([\d.]+) m", item.answer.target)[1]) == pytest.approx(high[2] - low[2], abs=0.051)


def test_description_matches_its_object():
    for item in load_items("object_grounding")[:48]:
        bounds, target, text = compute_mesh_bounds(item), find_first_id(item.answer.target), item.question.split('"')[1]
        label, _, rest = re.sub(" that (is|are) ", "|", text.removeprefix("the ")).partition("|")
        assert label in ("object", get_label(item, target))
        if not rest:
            assert find_ids(item, label) == [target]
            continue
        relation, match = find_phrases(rest)[0]
        [anchor] = find_ids(item, rest[match.end() :].removeprefix(" the ").partition(" as you")[0])
        if item.facets["clue"] == "comparison":
            extreme = min if relation == "closest" else max
            assert target == extreme(
                find_ids(item, label), key=lambda other: compute_gap(bounds[other], bounds[anchor])
            )
        else:
            assert has_relation(item, bounds, relation, target, anchor)


def test_location_and_region_targets_agree_with_meshes():
    for item in load_items("object_description")[:24]:
        bounds, subject = compute_mesh_bounds(item), find_first_id(item.question)
        relation, match = find_phrases(item.answer.target)[0]
        label = re.match(r" (?:the |an? |(?:an)?other )?(.+?)(?:,| and|\.)", item.answer.target[match.end() :])[1]
        assert any(has_relation(item, bounds, relation, subject, anchor) for anchor in find_ids(item, label))
    for item in load_items("region_description")[:24]:
        bounds, subject = compute_mesh_bounds(item), find_first_id(item.question)
        for object_id in item.answer.details["ids"]:
            assert f"{get_label(item, object_id)} (<OBJ{object_id:03d}>)" in item.answer.target
            assert compute_gap(bounds[subject], bounds[object_id]) <= 0.51


LOCATION_DETAILS = {
    "label": "lamp",
    "true": {"desk": ["supported-by"], "bed": ["closest"]},
    "undecided": {"sofa": ["closest"]},
}
APPEARANCE_DETAILS = {"label": "sofa", "colours": ["red", "brown"], "height": 0.8}
REGION_DETAILS = {"ids": [1, 2], "labels": {"1": "desk", "2": "lamp", "3": "bed"}}


@pytest.mark.parametrize(
    ("kind", "details", "correct", "incorrect", "unparsable"),
    [
        ("object_class", {"label": "sofa"}, "It looks like a couch.", "A bed.", "A sofa or a bed."),
        ("object_id", {"id": 7}, "Object 7, next to object 9.", "<OBJ070>.", "7 or 9"),
        (
            "object_place",
            LOCATION_DETAILS,
            "A lamp atop the desk, beside a sofa.",
            "A lamp on the desk and the bed.",
            "A lamp.",
        ),
        (
            "object_look",
            APPEARANCE_DETAILS,
            "A brown couch, 90 cm high.",
            "A red sofa, about 2 m tall.",
            "Hard to say.",
        ),
        (
            "object_region",
            REGION_DETAILS,
            "A lamp (2) on a desk (1) by a bed (3).",
            "A desk (2), a lamp (1).",
            "A desk.",
        ),
    ],
)
def test_replies_are_graded_by_their_facts(kind, details, correct, incorrect, unparsable):
    grades = [grade(reply, Answer(kind, "-", details=details)) for reply in (correct, incorrect, unparsable)]
    assert [(result.correct, result.parsed is None) for result in grades] == [
        (True, False),
        (False, False),
        (False, True),
    ]
