from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from itertools import combinations

import cv2
import numpy as np
import pytest
from pgt_bench.tasks.rooms import asset_selection

from pgt_bench.errors import InputError
from pgt_bench.parsing import asks_for, grade
from pgt_bench.pictures.markers import COLORS
from pgt_bench.prompts import build_prompt
from pgt_bench.registry import find_task, iterate_first_blocks, list_group_tasks
from pgt_bench.scenes.furniture import models
from pgt_bench.scenes.render import compute_unoccluded_areas
from tests.support.oracles.rooms import (
    ORACLES,
    Observation,
    answer_comparison,
    observe_depth_item,
    observe_distance_item,
)

pytestmark = pytest.mark.rendering

TASKS = list_group_tasks("rooms")


@cache
def generate_blocks(task):
    return list(iterate_first_blocks(find_task(task).open(seed=3), 36 if task == "room_count" else 48))


def generate_items(task):
    return [item for block in generate_blocks(task) for item in block]


def open_with_parameters(task, **parameters):
    task = find_task(task)
    definition = replace(task.definition, parameters={**task.definition.parameters, **parameters})
    return replace(task, definition=definition).open()


def find_changed_ids(one, other):
    return {
        a.id for a, b in zip(*(item.pictures[0].view.scene.objects for item in (one, other)), strict=True) if a != b
    }


@pytest.mark.parametrize("task", TASKS)
def test_oracle_recovers_every_answer_from_buffers(task):
    assert [item.id for item in generate_items(task) if not grade(ORACLES[task](item), item.answer).correct] == []


@pytest.mark.parametrize("task", TASKS)
def test_twin_has_one_prompt_two_answers_and_minimal_change(task):
    twins = defaultdict(list)
    for item in generate_items(task):
        twins[item.sets["twin"]].append(item)
    for one, other in twins.values():
        assert build_prompt(one) == build_prompt(other) and one.cluster == other.cluster
        assert one.answer.target != other.answer.target and one.pictures != other.pictures
        assert one.pictures[0].view.camera == other.pictures[0].view.camera
        assert len(find_changed_ids(one, other)) <= {"room_relation": 1, "room_depth": 0}.get(task, 2)


@pytest.mark.parametrize("task", TASKS)
def test_training_split_is_correct_and_excludes_held_out_models(task):
    held_out = {(m.label, m.colour) for m in models("test")} - {(m.label, m.colour) for m in models("train")}
    for block in iterate_first_blocks(find_task(task).open(split="train"), 12):
        assert ORACLES[task](block[0]) == block[0].answer.target
        assert held_out.isdisjoint(
            (scene_object.label, scene_object.color) for scene_object in block[0].pictures[0].view.scene.objects
        )


@pytest.mark.parametrize("task", TASKS)
def test_objects_are_supported_and_do_not_intersect(task):
    for item in generate_items(task):
        view = item.pictures[0].view
        boxes = [
            np.add(scene_object.center, np.outer((-0.5, 0.5), scene_object.size)) for scene_object in view.scene.objects
        ]
        for low, high in boxes:
            assert (low > -0.001).all() and (high < (view.shell.width, view.shell.depth, view.shell.height)).all()
            beneath = [
                b for b in boxes if b[0, 2] < 0.01 and (b[0, :2] < low[:2]).all() and (high[:2] < b[1, :2]).all()
            ]
            assert low[2] < 0.01 or any(box[1, 2] > low[2] - 0.01 for box in beneath)
        mesh = view.build_geometry()
        outlines = [cv2.convexHull(mesh.vertices[mesh.instances == id, :2].copy()) for id in range(len(boxes))]
        for one, other in combinations(range(len(boxes)), 2):
            is_under = (one, other) == (0, 1) and item.facets.get("relation") == "under"
            if abs(boxes[one][0, 2] - boxes[other][0, 2]) < 0.01 and not is_under:
                assert cv2.intersectConvexConvex(outlines[one], outlines[other])[0] == 0, item.id


def test_relation_set_shows_both_objects_in_four_relations():
    for block in generate_blocks("room_relation"):
        relations = {item.facets["relation"] for item in block}
        assert relations in ({"left", "right", "on", "under"}, {"left", "right", "in front", "behind"})
        assert len({item.sets["set"] for item in block}) == 1
        for item in block:
            observation = Observation(item)
            unoccluded = compute_unoccluded_areas(observation.view.build_geometry(), observation.camera)
            named = observation.find_named_ids(build_prompt(item))
            assert len(named) == 2 and all(
                observation.buffers.areas[id] >= max(350, 0.7 * unoccluded[id]) for id in named
            )


def test_counts_and_their_letters_are_balanced():
    counts = Counter(item.facets["count"] for item in generate_items("room_count"))
    letters = Counter(item.answer.target for item in generate_items("room_count") if item.answer.kind == "option")
    assert counts == dict.fromkeys(range(1, 10), 4)
    assert max(letters.values()) <= letters.total() / 2


def classify_agreement(item, distances):
    return "agrees" if answer_comparison(item, distances) == item.answer.target else "disagrees"


def test_row_and_size_cues_score_chance_and_match_facets():
    cells = Counter()
    for item in generate_items("room_depth"):
        observation, marks = observe_depth_item(item)
        lower = classify_agreement(item, {name: -pixels[:, 1].mean() for name, (_, pixels) in marks.items()})
        foot = classify_agreement(item, {name: -pixels[:, 1].max() for name, (_, pixels) in marks.items()})
        bigger = classify_agreement(item, {name: -observation.buffers.areas[id] for name, (id, _) in marks.items()})
        assert (lower, foot, bigger) == (*[item.facets["lower_is_nearer"]] * 2, item.facets["bigger_is_nearer"])
        near, far = sorted(np.median(observation.buffers.depth[p[:, 1], p[:, 0]]) for _, p in marks.values())
        assert far / near == pytest.approx(item.facets["depth_ratio"], rel=0.051)
        cells[lower, bigger] += 1
    assert list(cells.values()) == [12] * 4


def test_image_distance_and_size_cues_score_chance():
    by_size = Counter()
    for item in generate_items("room_distance"):
        _, anchor, candidates = observe_distance_item(item)
        pixel_distances = {
            name: np.linalg.norm(pixels.mean(axis=0) - anchor.mean(axis=0)) for name, pixels in candidates.items()
        }
        assert classify_agreement(item, pixel_distances) == item.facets["nearer_in_picture"]
        by_size[classify_agreement(item, {name: -len(pixels) for name, pixels in candidates.items()})] += 1
    assert by_size["agrees"] == by_size["disagrees"]
    assert Counter(item.facets["nearer_in_picture"] for item in generate_items("room_distance")) == {
        "agrees": 24,
        "disagrees": 24,
    }


def test_dots_and_boxes_are_drawn_at_ground_truth_positions():
    by_marker = {item.facets["marker"]: item.pictures[0] for item in generate_items("room_depth")}
    image = by_marker["point"].draw()
    assert [image.getpixel((round(dot.x * 512), round(dot.y * 512))) for dot in by_marker["point"].view.dots] == [
        COLORS["red"]
    ] * 2
    image = by_marker["box"].draw()
    assert [image.getpixel((box[0] - 3, box[1] - 3)) for _, box in by_marker["box"].view.boxes] == [
        COLORS[color] for color, _ in by_marker["box"].view.boxes
    ]


def test_pack_contains_every_listed_class():
    labels = {
        *asset_selection.STANDING_LABELS,
        *asset_selection.PORTABLE_LABELS,
        *asset_selection.SUPPORT_LABELS,
        *asset_selection.ORNAMENT_LABELS,
    }.union(*asset_selection.WALL_FURNITURE)
    assert labels - {model.label for model in models("train")} == set()


@pytest.mark.parametrize(
    ("task", "parameters", "message"),
    [
        ("room_depth", {"ratios": [1.0]}, "'ratios' must list"),
        ("room_depth", {"markers": []}, "'markers' must list"),
        ("room_count", {"counts": [1, 2]}, "multiple of 3"),
        ("room_relation", {"gaps": []}, "'gaps' must list"),
        ("room_distance", {"distractors": [-1]}, "'distractors' must list"),
    ],
)
def test_invalid_parameters_are_rejected_on_open(task, parameters, message):
    with pytest.raises(InputError, match=message):
        open_with_parameters(task, **parameters)


@pytest.mark.parametrize("task", ["room_distance", "room_depth"])
def test_comparison_answer_records_requested_direction(task):
    items = [item for block in map(find_task(task).open(seed=0).block, range(6)) for item in block]
    questions = [item for item in items if item.facets["format"] != "true_false"]
    assert all(item.answer.details == asks_for(item.question) for item in questions)
    assert {item.answer.details["asks"] for item in questions} == {"closer", "farther"}
