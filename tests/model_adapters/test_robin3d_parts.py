"""Robin3D's parts, each alone: features, projectors, the order of tokens and packing."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from pgt_bench.model_adapters.robin3d.feature_files import FEATURE_FILES, FeatureFiles, compute_files_digest
from pgt_bench.model_adapters.robin3d.features import FEATURE_NAMES, ObjectFeatures
from pgt_bench.model_adapters.robin3d.packing import pack_sequences
from pgt_bench.model_adapters.robin3d.projectors import Projectors, build_object_tokens
from pgt_bench.model_adapters.robin3d.shapes import compute_position_features, crop_object
from torch.nn.functional import gelu, normalize

from pgt_bench.errors import DataUnavailableError, InputError
from pgt_bench.scenes.built_in import twin_rooms
from pgt_bench.scenes.furniture import Placement, Shell, furnished_scene, models
from pgt_bench.scenes.sources import find_scenes
from pgt_bench.types.scene import Scene, SceneObject
from tests.support.robin3d_files import PAPER_WIDTHS, PROPOSALS, SCAN, get_proposal_box, write_feature_files

pytestmark = pytest.mark.model


@pytest.fixture
def feature_directory(tmp_path):
    return write_feature_files(tmp_path)


def build_random_features(count):
    return {feature_name: torch.randn(count, width) for feature_name, width in PAPER_WIDTHS.items()}


def test_projectors_follow_paper_formulas():
    projectors, features = Projectors(PAPER_WIDTHS, torch.randn(20, 8), position_path=True), build_random_features(5)
    weights, unit = (
        projectors.state_dict(),
        {feature_name: normalize(values) for feature_name, values in features.items()},
    )

    def apply_mlp(name, inputs):
        hidden = gelu(inputs @ weights[f"{name}.0.weight"].T + weights[f"{name}.0.bias"])
        return hidden @ weights[f"{name}.2.weight"].T + weights[f"{name}.2.bias"]

    tokens_3d = apply_mlp("object_proj", torch.cat([unit["segment"], unit["semantic"]], 1))
    expected = tokens_3d + apply_mlp("object_pos_proj", unit["position"]), apply_mlp("object_img_proj", unit["image"])
    torch.testing.assert_close(projectors(features), expected)


def test_objects_tokens_do_not_depend_on_other_objects():
    """They would if positions were normalised along the object axis."""
    projectors, features = Projectors(PAPER_WIDTHS, torch.randn(20, 8), position_path=True), build_random_features(5)
    single = projectors({feature_name: values[:1] for feature_name, values in features.items()})
    torch.testing.assert_close(single[0], projectors(features)[0][:1])


@pytest.mark.parametrize("position_path", [True, False])
def test_position_affects_tokens_only_with_position_path(position_path):
    projectors, features = Projectors(PAPER_WIDTHS, torch.randn(20, 8), position_path), build_random_features(2)
    moved = features | {"position": torch.randn(2, 128)}
    assert torch.equal(projectors(features)[0], projectors(moved)[0]) != position_path


def test_bonding_repeats_id_after_features():
    assert build_object_tokens([70, 71], 0, bonding=True) == [70, ~0, ~1, 70, 71, ~2, ~3, 71]
    assert build_object_tokens([70, 71], 4, bonding=False) == [70, ~4, ~5, 71, ~6, ~7]


@pytest.mark.parametrize("count", [0, 2, 3, 14])
def test_shuffle_returns_every_id_another_objects_features(count):
    objects = ObjectFeatures(tuple(range(count)), dict.fromkeys(FEATURE_NAMES, torch.arange(count)[:, None]))
    shuffled = objects.shuffle_features("room")
    source_indexes = shuffled.features["image"][:, 0].tolist()
    assert sorted(source_indexes) == list(shuffled.ids)
    assert all(source_index != index for index, source_index in enumerate(source_indexes))
    assert all(
        torch.equal(values, objects.shuffle_features("room").features["image"]) for values in shuffled.features.values()
    )


def test_packed_row_stores_prefix_once_and_masks_branches():
    sequences = [[1, 2, 3, 9], [1, 2, 3, 4, 5], [1, 2, 3], [1, 2, 3, 9]]
    [row] = pack_sequences(sequences, 100)
    assert len(row.tokens) == 6
    for sequence_index, path in row.paths.items():
        assert [row.tokens[index] for index in path] == sequences[sequence_index]
        assert [row.positions[index] for index in path] == list(range(len(path)))
        assert row.build_attention_mask()[path[-1]].nonzero()[:, 0].tolist() == path
    assert [len(row.paths) for row in pack_sequences(sequences, 0)] == [1, 1, 1, 1]


def build_scene(model, *placements):
    shell = Shell(5, 5, 2.3, (90, 90, 90), (200, 200, 200))
    return furnished_scene("room", shell, [Placement(key, model, *index) for key, index in enumerate(placements)])


def test_crop_key_and_shape_are_independent_of_pose():
    sofa, other = [model for model in models("test") if model.label == "sofa"][:2]
    scene = build_scene(sofa, ((1, 1, 0), 0), ((3.3, 2.7, 0.4), 2.1))
    first, second = (crop_object(scene.geometry(), scene_object) for scene_object in scene.objects)
    other_scene = build_scene(other, ((1, 1, 0), 0))
    assert first.key == second.key != crop_object(other_scene.geometry(), other_scene.objects[0]).key
    assert first.size == pytest.approx(sofa.size, abs=0.01)
    assert first.compute_shape_features() == pytest.approx(second.compute_shape_features(), abs=0.01)
    assert all(view.std() > 5 for view in first.render_views(56))


def test_detected_box_takes_points_inside_it_and_empty_one_has_none():
    scene = twin_rooms("train", 0, 0)[0]
    bed = next(scene_object for scene_object in scene.objects if scene_object.label == "bed")
    box = replace(bed, id=500, facing=None, size=tuple(np.add(bed.size, 0.002)))
    assert crop_object(scene.geometry(), box).size == pytest.approx(bed.size, abs=0.01)
    assert crop_object(scene.geometry(), replace(box, center=(0, 0, 9))) is None


def test_position_feature_similarity_decreases_with_distance():
    def compute_features_at(x):
        return compute_position_features(SceneObject(0, "chair", (0, 0, 0), (x, 1, 0.4), (0.5, 0.5, 0.8), math.pi))

    assert (
        compute_features_at(1) @ compute_features_at(1.1)
        > compute_features_at(1) @ compute_features_at(1.5)
        > compute_features_at(1) @ compute_features_at(4)
    )


def test_proposals_take_features_of_their_own_index(feature_directory):
    [scan] = find_scenes(feature_directory / PROPOSALS)
    objects = FeatureFiles(feature_directory).load_features(scan.load())
    assert objects.ids == tuple(range(150))
    for feature_name, name in FEATURE_FILES.items():
        table = torch.load(feature_directory / name, weights_only=True)
        assert objects.features[feature_name].dtype == torch.float32
        for index, key in ((7, f"{SCAN}_07"), (149, f"{SCAN}_149")):
            assert torch.equal(objects.features[feature_name][index], table[key].float())
        assert not objects.features[feature_name][8].any()  # a missing key


def test_true_object_takes_features_of_its_best_proposal(feature_directory):
    near, distant = np.add(get_proposal_box(17), 0.02).tolist(), (-9, -9, 0, 1, 1, 1)
    scene_objects = tuple(
        SceneObject(key, "chair", (0, 0, 0), box[:3], box[3:]) for key, box in enumerate((near, distant))
    )
    features = FeatureFiles(feature_directory).load_features(Scene(SCAN, "", scene_objects)).features["semantic"]
    assert torch.equal(
        features[0], torch.load(feature_directory / FEATURE_FILES["semantic"], weights_only=True)[f"{SCAN}_17"]
    )
    assert not features[1].any()


def test_scene_that_files_lack_is_named(feature_directory):
    with pytest.raises(DataUnavailableError, match="no proposals for the scene bedroom-train"):
        FeatureFiles(feature_directory).load_features(twin_rooms("train", 0, 0)[0])


class NoTensor:
    pass


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"a_00": NoTensor()}, "more than tensors"),
        ({}, "expected a dictionary"),
        ({"a_00": torch.ones(3), "a_01": torch.ones(4)}, "'a_01' must be a vector"),
        ({"a_00": torch.tensor([math.nan])}, "not a finite number"),
        (b"version https://git-lfs.github.com/spec/v1\n", "damaged"),
        (b"", "damaged"),
    ],
)
def test_bad_feature_file_is_rejected_by_name(feature_directory, content, message):
    path = feature_directory / FEATURE_FILES["image"]
    path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
    with pytest.raises(InputError, match=f"videofeats.*{message}"):
        FeatureFiles(feature_directory)


def test_incomplete_directory_error_names_missing_file(feature_directory):
    (feature_directory / FEATURE_FILES["position"]).unlink()
    with pytest.raises(InputError, match="has no scannet_mask3d_mask3d_feat_pos"):
        compute_files_digest(feature_directory)
