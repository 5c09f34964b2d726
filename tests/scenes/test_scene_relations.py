import csv
import math
from collections import Counter
from functools import cache

import pytest

from pgt_bench.scenes.labels import (
    add_article,
    are_confusable,
    find_mentioned_labels,
    is_certainly_absent,
    is_hypernym,
    is_name_for,
    is_nameable,
)
from pgt_bench.scenes.relations import (
    PHRASES,
    compute_box_distance,
    evaluate_relation,
    find_phrases,
    find_true_relations,
)
from pgt_bench.scenes.sources import find_scenes
from pgt_bench.types.scene import SceneObject


def build_box(label, x, y, base, size, facing=None):
    return SceneObject(0, label, (0, 0, 0), (x, y, base + size[2] / 2), size, facing)


TABLE = build_box("table", 0, 0, 0, (1.2, 0.8, 0.75))
SOFA = build_box("sofa", 0, 0, 0, (2, 0.9, 0.8), facing=-math.pi / 2)
SMALL = (0.3, 0.3, 0.3)


@pytest.mark.parametrize(
    ("target", "anchor", "expected"),
    [
        (build_box("vase", 0.2, 0, 0.75, SMALL), TABLE, ["supported-by", "closest"]),
        (TABLE, build_box("vase", 0.2, 0, 0.75, SMALL), ["supporting", "closest"]),
        (build_box("lamp", 0, 0, 1.8, SMALL), TABLE, ["above"]),
        (TABLE, build_box("lamp", 0, 0, 1.8, SMALL), ["below"]),
        (build_box("ball", 0, 0, 0, SMALL), TABLE, ["below", "closest"]),
        (build_box("ball", 3, 0, 0, SMALL), TABLE, ["farthest"]),
        (build_box("ball", 1.9, 0, 0, SMALL), TABLE, []),
        (build_box("ball", 0, -1.3, 0, SMALL), SOFA, ["front"]),
        (build_box("ball", 0, 1.3, 0, SMALL), SOFA, ["back"]),
        # Someone who faces this sofa looks along +Y, and so has -X on the left.
        (build_box("ball", -1.8, 0, 0, SMALL), SOFA, ["left"]),
        (build_box("ball", 1.8, 0, 0, SMALL), SOFA, ["right"]),
    ],
)
def test_find_true_relations_returns_expected_relations(target, anchor, expected):
    assert find_true_relations(target, anchor) == expected


def test_ambiguous_relation_evaluates_to_none():
    bed = build_box("bed", 0, 0, 0, (2, 1.6, 1.2))
    assert evaluate_relation("supported-by", build_box("pillow", 0, 0, 0.5, SMALL), bed) is None
    assert evaluate_relation("below", build_box("chair", 0, 0.4, 0, (0.5, 0.5, 0.9)), TABLE) is None
    assert evaluate_relation("left", build_box("ball", -1, 0, 0, SMALL), TABLE) is None
    assert evaluate_relation("closest", build_box("vase", 0, 0, 0.75, SMALL), TABLE) is not False
    assert evaluate_relation("supported-by", build_box("ball", 0, 0, 0, SMALL), TABLE) is False


def test_distance_is_between_the_nearest_points():
    assert compute_box_distance(
        build_box("a", 0, 0, 0, (2, 2, 1)), build_box("b", 4.5, 5.5, 0, (1, 1, 1))
    ) == pytest.approx(5)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("the monitor that is on top of the nightstand", [("supported-by", "on top of")]),
        ("the ottoman on the left side of the hoverboard", [("left", "on the left side of")]),
        ("far away from the underwear", [("farthest", "far away from")]),
    ],
)
def test_find_phrases_matches_longest_whole_words(text, expected):
    assert [(name, match[0]) for name, match in find_phrases(text)] == expected


def test_relation_rules_agree_with_sr3d(shared_data):
    scenes = {scene.name: scene for scene in find_scenes(shared_data / "scannet/objects/scannet_val_objects.json")}
    load_objects = cache(lambda scan: {scene_object.id: scene_object for scene_object in scenes[scan].load().objects})
    verdicts = Counter()
    for kind in ("support", "vertical"):
        for row in csv.DictReader((shared_data / f"scannet/referit3d/sr3d_test_{kind}.csv").read_text().splitlines()):
            scan, ids = row["scan_id"], (int(row["target_id"]), int(row["anchor_ids"].strip("[]")))
            pair = (load_objects(scan)[scenes[scan].duplicate_ids.get(key, key)] for key in ids)
            assert row["reference_type"] in PHRASES
            verdicts[evaluate_relation(row["reference_type"], *pair)] += 1
    assert verdicts[False] == 0
    assert verdicts[True] > 0.9 * verdicts.total()


@pytest.mark.parametrize(
    ("label", "present"),
    [
        ("cabinet", "cabinets"),
        ("books", "book"),
        ("shelves", "bookshelf"),
        ("chair", "office chair"),
        ("armchair", "chair"),
        ("chair", "stack of chairs"),
        ("couch", "sofa"),
        ("mini fridge", "refridgerator"),
        ("desk", "coffee table"),
        ("faucet", "sink"),
        ("shower", "shower curtain"),
        ("light switch", "bed"),
    ],
)
def test_confusable_or_implied_class_is_not_certainly_absent(label, present):
    assert not is_certainly_absent(label, ["window", present])


def test_unrelated_classes_are_distinguished():
    assert is_certainly_absent("piano", ["chair", "table", "lamp"])
    assert not are_confusable("desk", "desk lamp")
    assert is_hypernym("cabinet", "wardrobe")
    assert not is_hypernym("wardrobe", "cabinet")


def test_only_structural_and_uninformative_labels_are_unnameable():
    assert all(map(is_nameable, ["ceiling fan", "wall lamp", "wet floor sign", "floor lamp"]))
    assert not any(map(is_nameable, ["wall", "shower walls", "floor", "ceiling", "object", "furniture"]))


def test_labels_are_matched_and_inflected_in_text():
    assert find_mentioned_labels("Which boxes are by the piano?", ["box", "pan", "piano", "piano bench"]) == {
        "box",
        "piano",
    }
    assert [add_article(label) for label in ("oven", "urinal", "shoes")] == ["an oven", "a urinal", "shoes"]
    assert all(is_name_for(name, "cabinet") for name in ("white cupboard", "nightstand", "cabinets"))
    assert is_name_for("blue baseball cap", "hat")
    assert not is_name_for("cabinet door", "cabinet")
