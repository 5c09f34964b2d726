from collections import Counter
from itertools import combinations

import numpy as np
import pytest
import trimesh

from pgt_bench.scenes.built_in import twin_rooms
from pgt_bench.scenes.furniture import models
from pgt_bench.scenes.labels import is_certainly_absent
from pgt_bench.scenes.relations import evaluate_relation
from pgt_bench.types.scene import NO_OBJECT

pytestmark = pytest.mark.rendering


@pytest.fixture(scope="module")
def pairs():
    return [twin_rooms(split, 0, index) for index in range(100) for split in ("train", "test")]


@pytest.fixture(scope="module")
def rooms(pairs):
    return [room for pair in pairs for room in pair]


def compute_bounds(scene_object):
    return np.subtract(scene_object.center, np.divide(scene_object.size, 2)), np.add(
        scene_object.center, np.divide(scene_object.size, 2)
    )


def sample_surface_points(geometry, scene_object):
    faces = geometry.faces[geometry.instances[geometry.faces[:, 0]] == scene_object.id]
    return trimesh.sample.sample_surface(trimesh.Trimesh(geometry.vertices, faces, process=False), 20_000, seed=0)[0]


def find_differences(room, twin):
    """Return the room's objects that have another class in the twin, that it lacks, and that it has elsewhere."""
    others = {scene_object.id: scene_object for scene_object in twin.objects}
    changed = [scene_object for scene_object in room.objects if others.get(scene_object.id) != scene_object]
    unmatched = [scene_object for scene_object in changed if scene_object.id not in others]
    moved = [
        scene_object
        for scene_object in changed
        if scene_object not in unmatched and others[scene_object.id].label == scene_object.label
    ]
    return [scene_object for scene_object in changed if scene_object not in unmatched + moved], unmatched, moved


def test_rooms_are_deterministic_and_differ_by_split_seed_and_index():
    assert twin_rooms("test", 3, 7) == twin_rooms("test", 3, 7)
    keys = [(split, seed, index) for split in ("train", "validation", "test") for seed in (0, 1) for index in range(6)]
    assert len({room.spec for key in keys for room in twin_rooms(*key)}) == 2 * len(keys)


def test_room_templates_cycle_by_index():
    for index, label in enumerate(["bed", "desk", "stove", "television", "toilet"] * 2):
        assert label in {scene_object.label for scene_object in twin_rooms("test", 0, index)[0].objects}


def test_rooms_have_bounded_object_count_and_repeated_class(rooms):
    for room in rooms:
        ids = [scene_object.id for scene_object in room.objects]
        assert 10 <= len(set(ids)) == len(ids) <= 16
        assert set(ids) <= set(range(100))
        assert len({scene_object.label for scene_object in room.objects}) < len(ids)


def test_objects_are_inside_walls_and_face_count_is_bounded(rooms):
    for room in rooms[:100]:
        geometry = room.geometry()
        shell = geometry.vertices[geometry.instances == NO_OBJECT]
        assert (geometry.vertices >= 0).all() and (geometry.vertices <= shell.max(axis=0)).all()
        assert len(geometry.faces) < 55_000


def test_raised_objects_rest_on_mesh(rooms):
    for room in rooms[:60]:
        geometry = room.geometry()
        raised = [scene_object for scene_object in room.objects if scene_object.bottom > 0.001]
        assert raised
        for scene_object in raised:
            (support,) = (other for other in room.objects if evaluate_relation("supported-by", scene_object, other))
            points, (low, high) = sample_surface_points(geometry, support), compute_bounds(scene_object)
            beneath = points[((points[:, :2] > low[:2]) & (points[:, :2] < high[:2])).all(axis=1)]
            assert beneath[:, 2].max() == pytest.approx(low[2], abs=0.015)


def test_meshes_do_not_intersect_smaller_objects_boxes(rooms):
    for room in rooms[:200]:
        for small, large in combinations(sorted(room.objects, key=lambda scene_object: np.prod(scene_object.size)), 2):
            (low, high), (other_low, other_high) = compute_bounds(small), compute_bounds(large)
            if (np.minimum(high, other_high) - np.maximum(low, other_low) > 0.005).all():
                points = sample_surface_points(room.geometry(), large)
                assert not ((points > low + 0.005) & (points < high - 0.005)).all(axis=1).any(), room.name


def test_twins_differ_in_a_few_objects_whose_classes_occur_nowhere_else(pairs):
    for pair in pairs:
        for room, twin in (pair, pair[::-1]):
            swapped, unmatched, moved = find_differences(room, twin)
            assert (len(swapped), len(unmatched), len(moved)) in ((3, 1, 2), (4, 1, 2))
            for scene_object in swapped + unmatched + moved:
                assert is_certainly_absent(
                    scene_object.label, [other.label for other in room.objects if other != scene_object]
                )
            for scene_object in swapped + unmatched:
                assert is_certainly_absent(scene_object.label, [other.label for other in twin.objects])
                assert scene_object.bottom == pytest.approx(0, abs=0.001)


def test_twins_share_their_shell(pairs):
    for pair in pairs[:10]:
        first, second = (
            np.hstack([geometry.vertices, geometry.colors])[geometry.instances == NO_OBJECT]
            for geometry in (room.geometry() for room in pair)
        )
        assert np.array_equal(first, second)


def test_each_moved_object_changes_its_relation_to_a_unique_object(pairs):
    for room, twin in pairs:
        counts = Counter(scene_object.label for scene_object in room.objects)
        anchors = [
            scene_object
            for scene_object in room.objects
            if scene_object in twin.objects and counts[scene_object.label] == 1
        ]
        for before in find_differences(room, twin)[2]:
            (after,) = (scene_object for scene_object in twin.objects if scene_object.id == before.id)
            supports = [
                [a for a in anchors if evaluate_relation("supported-by", scene_object, a)]
                for scene_object in (before, after)
            ]
            assert (all(supports) and supports[0] != supports[1]) or any(
                {evaluate_relation(first, before, anchor), evaluate_relation(second, after, anchor)} == {True}
                or {evaluate_relation(first, after, anchor), evaluate_relation(second, before, anchor)} == {True}
                for anchor in anchors
                for first, second in (("supported-by", "below"), ("closest", "farthest"))
            ), room.name


def test_twin_order_and_object_ids_are_uninformative(pairs):
    def compute_win_rate(statistic):
        return np.mean(
            [statistic(first) > statistic(second) for first, second in pairs if statistic(first) != statistic(second)]
        )

    assert 0.38 < compute_win_rate(lambda room: sum(scene_object.bottom > 0.01 for scene_object in room.objects)) < 0.62
    assert 0.38 < compute_win_rate(lambda room: sum(np.prod(scene_object.size) for scene_object in room.objects)) < 0.62
    assert 0.38 < compute_win_rate(lambda room: sum(scene_object.id for scene_object in room.objects)) < 0.62
    changed = [scene_object.id for pair in pairs for group in find_differences(*pair) for scene_object in group]
    assert np.mean(changed) == pytest.approx(49.5, abs=3)


def test_only_test_rooms_use_held_out_models(rooms):
    held_out_kinds = {model.kind for model in models("test") if model.test_only}
    for room in rooms:
        for scene_object in room.objects:
            matches = [
                model
                for model in models("test")
                if (model.label, model.colour) == (scene_object.label, scene_object.color)
            ]
            model = min(matches, key=lambda model: abs(model.size[2] - scene_object.size[2]))
            assert model.test_only == ("-test-" in room.name and model.kind in held_out_kinds)
