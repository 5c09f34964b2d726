"""Properties of generators, geometry and metrics that hold for any seed, box or set of outcomes."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pgt_bench.parsing import grade
from pgt_bench.pictures.layouts import layout_of
from pgt_bench.prompts import build_prompt, list_rotations
from pgt_bench.registry import find_task, list_group_tasks
from pgt_bench.scenes.camera import Camera
from pgt_bench.scenes.iou import compute_iou_matrix
from pgt_bench.scenes.relations import PHRASES, compute_box_distance, evaluate_relation, find_true_relations
from pgt_bench.scoring.intervals import encode_labels, estimate_mean
from pgt_bench.scoring.metrics import compute_task_chance, compute_task_metrics
from pgt_bench.scoring.paired import ALPHA, Pairs, adjust_p_values, run_paired_test
from pgt_bench.types.records import Sample
from pgt_bench.types.scene import SceneObject
from tests.support.oracles.pgt import ORACLES

pytestmark = pytest.mark.simulation


def limit_examples(count):
    return settings(max_examples=count, derandomize=True, deadline=None, database=None)


def build_triples(values):
    return st.tuples(values, values, values)


# Generators

streams = st.tuples(st.sampled_from(["train", "validation", "test"]), st.integers(-(2**64), 2**64))


def check_block(task, stream, index):
    """Assert the invariants of every generated task, and return the block."""
    block = find_task(task).open(*stream).block(index)
    assert len({item.id for item in block}) == len(block)
    twins = {}
    for item in block:
        twins.setdefault(item.sets["twin"], []).append(item)
        assert all(
            grade(rotated_item.answer.target, rotated_item.answer).correct for rotated_item in list_rotations(item)
        )
        assert len(set(item.answer.choices)) == len(item.answer.choices)
    for first, second in twins.values():
        assert (build_prompt(first), first.cluster) == (build_prompt(second), second.cluster)
        assert first.pictures != second.pictures
        assert not grade(first.answer.target, second.answer).correct
    return block


@pytest.mark.parametrize("task", list_group_tasks("pgt"))
@limit_examples(10)
@given(streams, st.integers(0, 10**9), st.integers(0, 100))
def test_marker_block_is_valid_twin_regardless_of_access_order(task, stream, index, previous_index):
    block, reopened = check_block(task, stream, index), find_task(task).open(*stream)
    reopened.block(previous_index)
    assert reopened.block(index) == block != reopened.block(index + 1)
    assert all(
        0 < marker.x < 1 and 0 < marker.y < 1 for item in block for marker in layout_of(item.pictures[0]).markers
    )
    assert grade(ORACLES[task](block[0]), block[0].answer).correct


@pytest.mark.parametrize("task", list_group_tasks("rooms") + list_group_tasks("hallucination"))
@limit_examples(3)
@given(streams, st.integers(0, 10**9))
def test_room_block_consists_of_valid_twins(task, stream, index):
    assert check_block(task, stream, index) == find_task(task).open(*stream).block(index)


# Geometry. Lengths are sixteenths of a meter, so that moving a box rounds nothing.

positions = build_triples(st.integers(-24, 24).map(lambda steps: steps / 16))
boxes = st.builds(
    SceneObject,
    st.just(0),
    st.sampled_from(["table", "sofa", "lamp"]),
    st.just((0, 0, 0)),
    positions,
    build_triples(st.integers(1, 32).map(lambda steps: steps / 16)),
    st.sampled_from([None, 0.3, 2.0, -1.1]),
)


def evaluate_relations(target, anchor):
    return {relation: evaluate_relation(relation, target, anchor) for relation in PHRASES}


@limit_examples(150)
@given(boxes, boxes)
def test_opposite_relations_never_both_hold_and_converses_agree(target, anchor):
    true, converse = set(find_true_relations(target, anchor)), set(find_true_relations(anchor, target))
    for pair in ("left right", "front back", "above below", "closest farthest", "supported-by supporting"):
        assert not true.issuperset(pair.split())
    assert ("supported-by" in true) == ("supporting" in converse)
    assert "above" not in true or "below" in converse
    assert true & {"closest", "farthest"} == converse & {"closest", "farthest"}


@limit_examples(100)
@given(boxes, boxes, positions)
def test_relations_are_equivariant_under_translation_rotation_and_reflection(target, anchor, shift):
    def translate_box(box):
        return replace(box, center=tuple(np.add(box.center, shift)))

    def rotate_box(box):
        (x, y, z), (width, depth, height) = box.center, box.size
        return replace(
            box, center=(-y, x, z), size=(depth, width, height), facing=box.facing and box.facing + math.pi / 2
        )

    def mirror_box(box):
        return replace(box, center=(box.center[0], -box.center[1], box.center[2]), facing=box.facing and -box.facing)

    before = evaluate_relations(target, anchor)
    assert (
        evaluate_relations(translate_box(target), translate_box(anchor))
        == evaluate_relations(rotate_box(target), rotate_box(anchor))
        == before
    )
    assert evaluate_relations(mirror_box(target), mirror_box(anchor)) == before | {
        "left": before["right"],
        "right": before["left"],
    }


@limit_examples(60)
@given(boxes, boxes)
def test_overlapping_boxes_have_zero_distance(first, second):
    overlaps = compute_iou_matrix([first, second], [first, second])
    assert overlaps[0, 0] == overlaps[1, 1] == 1 >= overlaps[0, 1] == overlaps[1, 0] >= 0
    assert (
        compute_box_distance(first, second)
        == compute_box_distance(second, first)
        <= math.dist(first.center, second.center)
    )
    assert not (overlaps[0, 1] and compute_box_distance(first, second))


@limit_examples(60)
@given(positions, positions, st.integers(10, 150), build_triples(st.floats(0.1, 500)))
def test_camera_is_upright_right_handed_and_inverts_projection(eye, target, field_of_view, image_points):
    assume(eye != target)
    camera = Camera.looking_at(eye, target, field_of_view)
    right, down, forward = camera.axes
    np.testing.assert_allclose(camera.axes @ camera.axes.T, np.eye(3), atol=1e-9)
    np.testing.assert_allclose(np.cross(right, down), forward, atol=1e-9)
    assert right[2] == 0 >= down[2]
    np.testing.assert_allclose(camera.project(target), (256, 256, math.dist(eye, target)), atol=1e-6)
    np.testing.assert_allclose(camera.project(camera.unproject(*image_points)), image_points, atol=1e-6)


@limit_examples(60)
@given(st.lists(positions, min_size=1, max_size=6), positions.filter(any), st.integers(15, 120))
def test_framing_camera_projects_all_points_inside_image(points, towards, field_of_view):
    image_points = Camera.fit_to_points(points, towards, field_of_view).project(points)
    assert 0 <= image_points[:, :2].min() <= image_points[:, :2].max() <= 512 and image_points[:, 2].min() > 0


# Metrics

outcomes = st.lists(st.tuples(st.booleans(), st.integers(0, 9), st.sampled_from("AB")), min_size=1, max_size=40)
BASE_SAMPLE = Sample("task", "", "", ["x", "y", "z"], "A", "", "A", True, False, "option", "", "")


def build_samples(rows):
    return [
        replace(
            BASE_SAMPLE, id=str(n), correct=correct, cluster=str(cluster), stratum=stratum, sets={"twin": str(cluster)}
        )
        for n, (correct, cluster, stratum) in enumerate(rows)
    ]


@limit_examples(80)
@given(outcomes, st.randoms())
def test_metrics_lie_in_their_intervals_and_ignore_the_order_of_samples(rows, random):
    samples = build_samples(rows)
    metrics = compute_task_metrics(samples)
    by_stratum = [
        [correct for correct, _, row_stratum in rows if row_stratum == stratum] for stratum in {row[2] for row in rows}
    ]
    assert metrics["accuracy"]["value"] == pytest.approx(
        np.mean([np.mean(correct_flags) for correct_flags in by_stratum])
    )
    assert compute_task_chance(samples) == pytest.approx(1 / 3)
    for name, metric in compute_task_metrics(random.sample(samples, len(samples))).items():
        assert metric == pytest.approx(metrics[name], abs=1e-9)
        assert 0 <= metric["low"] <= metric["value"] <= metric["high"] <= 1 and metric["low"] < metric["high"]


@limit_examples(80)
@given(outcomes)
def test_interval_is_symmetric_and_clustering_never_narrows_it(rows):
    correct_flags, clusters, _ = zip(*rows, strict=True)
    clustered, unclustered = estimate_mean(correct_flags, clusters), estimate_mean(correct_flags, range(len(rows)))
    opposite = estimate_mean([not correct for correct in correct_flags], clusters)
    assert (clustered["low"], clustered["high"]) == pytest.approx((1 - opposite["high"], 1 - opposite["low"]), abs=1e-9)
    assert clustered["high"] - clustered["low"] >= unclustered["high"] - unclustered["low"] - 1e-9


@limit_examples(40)
@given(st.lists(build_triples(st.booleans()), min_size=1, max_size=12))
def test_circular_accuracy_is_fraction_with_every_rotation_correct(items):
    samples = [
        replace(BASE_SAMPLE, id=str(index), cluster=str(index), rotation=rotation, correct=correct)
        for index, correct_flags in enumerate(items)
        for rotation, correct in enumerate(correct_flags)
    ]
    values = {name: metric["value"] for name, metric in compute_task_metrics(samples).items()}
    assert values == pytest.approx({"accuracy": np.all(items, axis=1).mean(), "rotation_accuracy": np.mean(items)})


@limit_examples(80)
@given(
    st.lists(st.tuples(st.booleans(), st.booleans(), st.integers(0, 14), st.integers(1, 3)), min_size=1, max_size=40)
)
def test_swapping_two_runs_mirrors_their_difference_and_the_interval_agrees_with_the_test(rows):
    before, after, clusters, weights = map(np.array, zip(*rows, strict=True))
    pairs = Pairs(before, after, weights / weights.sum(), encode_labels(clusters.tolist()))
    (change, p_value), (reverse_change, reverse_p_value) = (
        run_paired_test(pairs),
        run_paired_test(replace(pairs, before=after, after=before)),
    )
    assert (reverse_change["value"], reverse_change["low"], reverse_change["high"]) == pytest.approx(
        (-change["value"], -change["high"], -change["low"])
    )
    assert 0 < p_value == pytest.approx(reverse_p_value) and p_value <= 1
    assert -1 <= change["low"] <= change["value"] <= change["high"] <= 1
    assert (change["low"] <= 0 <= change["high"]) if p_value > ALPHA else change["low"] * change["high"] >= 0


@limit_examples(40)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_p_values_keep_order_between_raw_and_bonferroni(p_values):
    raw, corrected = zip(*sorted(zip(p_values, adjust_p_values(p_values), strict=True)), strict=True)
    assert list(corrected) == sorted(corrected)
    assert all(old <= new <= min(1, old * len(raw)) for old, new in zip(raw, corrected, strict=True))
