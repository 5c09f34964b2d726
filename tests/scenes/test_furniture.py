import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
import yaml

from pgt_bench.scenes.furniture import PACK_PATH, Placement, Shell, furnished_scene, models
from pgt_bench.scenes.labels import get_canonical_class
from pgt_bench.types.scene import NO_OBJECT

SHELL = Shell(6, 5, 2.4, (180, 160, 130), (220, 220, 200))
ALL_MODELS = models("test")


def find_model(label):
    return next(model for model in ALL_MODELS if model.label == label)


def build_mesh(model):
    geometry = furnished_scene("one", SHELL, [Placement(7, model, (0, 0, 0), 0)]).geometry()
    return trimesh.Trimesh(geometry.vertices, geometry.faces[geometry.instances[geometry.faces[:, 0]] == 7])


def test_pack_is_small_and_contains_no_pickle():
    assert PACK_PATH.stat().st_size <= 10_000_000
    with np.load(PACK_PATH, allow_pickle=False) as pack:
        assert all(array.dtype.kind == "u" for array in pack.values())


def test_pack_has_sixty_classes_without_synonyms():
    labels = {model.label for model in ALL_MODELS}
    assert len({get_canonical_class(label) for label in labels}) == len(labels) >= 60


def test_pack_matches_selection_file():
    selection = yaml.safe_load((Path(__file__).parents[2] / "scripts" / "furniture.yaml").read_text())
    expected = [(label, row.get("test_only", False)) for label, rows in selection.items() for row in rows]
    assert [(model.label, model.test_only) for model in ALL_MODELS] == expected
    assert (
        len({model.name for model in ALL_MODELS}) == len({model.mesh_digest for model in ALL_MODELS}) == len(ALL_MODELS)
    )


@pytest.mark.parametrize("split", ["train", "validation"])
def test_training_splits_exclude_held_out_models_and_cover_every_kind(split):
    assert not any(model.test_only for model in models(split))
    assert {model.kind for model in models(split)} == {model.kind for model in ALL_MODELS}


def test_common_classes_have_several_models_and_some_held_out():
    held_out = Counter(model.label for model in ALL_MODELS if model.test_only)
    training_counts = Counter(model.label for model in models("train"))
    for label in ("bed", "chair", "lamp", "potted plant", "sofa", "table"):
        assert min(held_out[label], training_counts[label]) >= 2


def test_credits_list_author_and_license_of_every_model():
    lines = PACK_PATH.with_name("CREDITS.md").read_text(encoding="utf-8").splitlines()
    rows = {cells[0]: cells for line in lines if (cells := line.strip("| ").split(" | "))}
    for model in ALL_MODELS:
        _, title, author, _, license_url = rows[model.name]
        assert title and author and "creativecommons.org" in license_url


def test_boxes_are_tight_around_rotated_and_scaled_meshes():
    placements = [
        Placement(index, model, (3, 2, 0.5), index * 0.37, 1 + index % 3 / 4) for index, model in enumerate(ALL_MODELS)
    ]
    scene = furnished_scene("all", SHELL, placements)
    geometry = scene.geometry()
    for scene_object in scene.objects:
        vertices = geometry.vertices[geometry.instances == scene_object.id]
        assert np.ptp(vertices, axis=0) == pytest.approx(scene_object.size, abs=1e-3)
        assert (vertices.min(axis=0) + vertices.max(axis=0)) / 2 == pytest.approx(scene_object.center, abs=1e-3)
        assert vertices[:, 2].min() == pytest.approx(0.5)


@pytest.mark.parametrize("yaw", [0, 1, math.pi, 5])
def test_seats_face_away_from_their_backs(yaw):
    for model in (model for model in ALL_MODELS if model.label in ("chair", "toilet")):
        scene = furnished_scene("seat", SHELL, [Placement(1, model, (0, 0, 0), yaw)])
        geometry, facing = scene.geometry(), scene.objects[0].facing
        back = geometry.vertices[(geometry.instances == 1) & (geometry.vertices[:, 2] > 0.9 * model.size[2])]
        assert back[:, :2].mean(axis=0) @ (math.cos(facing), math.sin(facing)) < -0.1


@pytest.mark.parametrize("model", [model for model in ALL_MODELS if model.surface], ids=lambda model: model.name)
def test_surface_and_clearance_match_mesh(model):
    points, _ = trimesh.sample.sample_surface(build_mesh(model), 30_000, seed=1)
    middle = points[(np.abs(points[:, :2]) < 0.07).all(axis=1)]
    assert middle[:, 2].max() == pytest.approx(model.surface, abs=0.03)
    beneath = (np.abs(points[:, 0]) < model.opening / 2 - 0.01) & (points[:, 1] < 0.14)
    assert not (beneath & (points[:, 2] < model.clearance - 0.01)).any()


def test_floor_and_walls_face_inward():
    geometry = furnished_scene("empty", SHELL, []).geometry()
    mesh = trimesh.Trimesh(geometry.vertices, geometry.faces)
    assert (geometry.instances == NO_OBJECT).all()
    assert mesh.area == pytest.approx(6 * 5 + 2 * (6 + 5) * 2.4)
    assert (((3, 2.5, 1) - mesh.triangles_center) * mesh.face_normals).sum(axis=1).min() > 0


def test_spec_depends_on_contents_and_not_on_name():
    chair = Placement(1, find_model("chair"), (1, 1, 0), 0)
    changes = [{}, {"id": 2}, {"model": find_model("sofa")}, {"position": (1, 1.01, 0)}, {"yaw": 0.1}, {"scale": 1.1}]
    specs = [furnished_scene("a", SHELL, [replace(chair, **change)]).spec for change in changes]
    specs.append(furnished_scene("a", replace(SHELL, wall_colour=(0, 0, 0)), [chair]).spec)
    assert len(set(specs)) == len(specs)
    assert furnished_scene("b", SHELL, [replace(chair, position=(1.0, 1 + 1e-9, -0.0))]).spec == specs[0]
