import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import trimesh

from pgt_bench.errors import DataUnavailableError
from pgt_bench.scenes.built_in import twin_rooms
from pgt_bench.scenes.camera import Camera
from pgt_bench.scenes.id_labels import TAG_COLOR
from pgt_bench.scenes.labels import STRUCTURAL_LABELS
from pgt_bench.scenes.sources import find_scenes
from pgt_bench.scenes.viewpoints import is_seen_through_wall
from pgt_bench.scenes.views import scene_views
from pgt_bench.types.scene import Geometry, Scene, SceneObject

FLOOR = ("floor", (0, 0, -0.05), (6, 6, 0.1))


def build_box_scene(*rows):
    """Return a solid box for each row of (label, center, size). Its ID is its index."""
    cube = trimesh.creation.box()
    geometry = Geometry(
        np.concatenate([cube.vertices * size + center for _, center, size in rows]).astype(np.float32),
        np.full((8 * len(rows), 3), 160, np.uint8),
        np.arange(len(rows), dtype=np.int32).repeat(8),
        np.concatenate([cube.faces + 8 * id for id in range(len(rows))]).astype(np.int32),
    )
    objects = tuple(SceneObject(id, label, (160, 160, 160), *box) for id, (label, *box) in enumerate(rows))
    return Scene("boxes", repr(rows), objects, lambda: geometry)


def check_marks(views):
    for view in views.views:
        instances = view.buffers.instances
        for id, mark in view.marks.items():
            assert mark.text == str(id) and instances[mark.anchor[::-1]] == id
            assert min(mark.box) >= 0 and max(mark.box) <= view.camera.size
        for one, other in combinations((mark.box for mark in view.marks.values()), 2):
            assert any(one[axis + 2] < other[axis] or other[axis + 2] < one[axis] for axis in (0, 1))
    assert views.marked == {id for view in views.views for id in view.marks} <= views.glimpsed


@pytest.mark.parametrize("index", range(5))
def test_built_in_room_marks_nearly_every_object_with_little_occlusion(index):
    room, _ = twin_rooms("test", 0, index)
    views = scene_views(room)
    check_marks(views)
    assert len(views.marked) >= len(room.objects) - 1
    for view in views.views:
        buffers = view.buffers
        uncovered = buffers.instances.copy()
        for x0, y0, x1, y1 in (mark.box for mark in view.marks.values()):
            uncovered[y0:y1, x0:x1] = -1
        assert all((uncovered == id).sum() > 0.6 * buffers.areas[id] for id in view.marks)


def test_views_are_one_top_down_and_three_perspective_with_tags():
    views = scene_views(twin_rooms("test", 0, 0)[0])
    assert [view.camera.axes[2, 2] == -1 for view in views.views] == [True, False, False, False]
    assert len({picture.spec for picture in views.pictures}) == 4
    for view, picture in zip(views.views, views.pictures, strict=True):
        image = picture.draw()
        assert (image.mode, image.size) == ("RGB", (512, 512))
        for mark in view.marks.values():
            tag = np.asarray(image.crop(mark.box))[2:-2, 2:-2]
            assert (tag == TAG_COLOR).all(axis=-1).mean() > 0.25 and (tag.max(axis=-1) < 90).sum() > 10


def test_twins_with_same_framing_share_cameras_and_differ_in_images():
    one, other = twin_rooms("test", 0, 1)
    first, second = scene_views(one), scene_views(other, framing=one)
    assert [view.camera for view in first.views] == [view.camera for view in second.views]
    assert not set(first.pictures) & set(second.pictures)


def test_occluded_tiny_and_structural_objects_are_unmarked():
    views = scene_views(
        build_box_scene(
            FLOOR,
            ("wall", (0, 3, 1.2), (6, 0.1, 2.4)),
            ("cabinet", (0, 0, 0.5), (1, 1, 1)),
            ("ball", (0, 0, 0.5), (0.3, 0.3, 0.3)),  # inside the cabinet
            ("coin", (0.1, 0.1, 1.01), (0.02, 0.02, 0.02)),
            ("stool", (2, 2, 0.25), (0.5, 0.5, 0.5)),
        )
    )
    assert (views.marked, views.glimpsed) == ({2, 5}, {2, 4, 5})


@pytest.mark.parametrize("label", ["ceiling", "object"])
def test_top_down_view_removes_ceiling_with_any_label(label):
    views = scene_views(build_box_scene(FLOOR, (label, (0, 0, 2), (6, 6, 0.1)), ("table", (0, 0, 0.4), (1, 1, 0.8))))
    assert set(views.views[0].marks) == views.marked == {2}


def test_wall_mounted_object_is_seen_through_wall_from_outside():
    bounds = np.array([(0, 0, 0), (4, 4, 2.5)])
    picture = SceneObject(0, "picture", (0, 0, 0), (2, 0.03, 1.5), (0.4, 0.04, 0.3))
    lamp = replace(picture, center=(2, 0.3, 1), size=(0.3, 0.3, 0.6))
    outside, inside = (Camera.looking_at((2, y, 2), (2, 1, 0)) for y in (-2, 3))
    assert is_seen_through_wall(picture, outside, bounds)
    assert not is_seen_through_wall(picture, inside, bounds) and not is_seen_through_wall(lamp, outside, bounds)


def test_marks_do_not_overlap_with_130_objects():
    rng = random.Random(0)
    sizes = [tuple(rng.uniform(0.15, 0.4) for _ in range(3)) for _ in range(130)]
    rows = [
        ("box", (index % 12 / 2 - 2.75, index // 12 / 2 - 2.5, size[2] / 2), size) for index, size in enumerate(sizes)
    ]
    views = scene_views(build_box_scene(FLOOR, *rows))
    check_marks(views)
    assert len(views.marked) >= 120


@pytest.mark.parametrize("perspectives", [0, 1, 5])
def test_view_count_and_size_are_configurable(perspectives):
    views = scene_views(
        build_box_scene(FLOOR, ("table", (1, 0, 0.4), (1, 1, 0.8))), perspectives=perspectives, size=200
    )
    assert [picture.draw().size for picture in views.pictures] == [(200, 200)] * (1 + perspectives)
    assert views.marked == {1}


def test_empty_room_has_views_and_no_marks():
    views = scene_views(build_box_scene(FLOOR))
    assert len(views.pictures) == 4 and not views.marked


def test_scene_without_geometry_raises_data_unavailable():
    with pytest.raises(DataUnavailableError, match="mesh or its points"):
        scene_views(Scene("bare", "bare", ()))


def test_drawing_is_thread_safe_and_returns_copy():
    room = twin_rooms("test", 0, 2)[0]

    def draw_pixels(name):
        image = scene_views(replace(room, name=name), size=256).pictures[1].draw()
        pixels = image.tobytes()
        image.paste("red", (0, 0, 256, 256))
        return pixels

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(draw_pixels, "aabb")) == {draw_pixels("a"), draw_pixels("c")} == {draw_pixels("c")}


def test_real_scan_has_no_ceiling_and_most_objects_marked(shared_data):
    (stored,) = find_scenes(shared_data / "scannet/scans/scene0451_01.npy")
    scene = stored.load()
    views = scene_views(scene)
    check_marks(views)
    object_ids = {scene_object.id for scene_object in scene.objects if scene_object.label not in STRUCTURAL_LABELS}
    assert views.marked <= object_ids and len(views.marked) >= 0.85 * len(object_ids)
    top_down = views.views[0]
    y, x = np.nonzero(np.isfinite(top_down.buffers.depth))
    assert np.median(top_down.camera.unproject(x, y, top_down.buffers.depth[y, x])[:, 2]) < 0.3  # floor, not ceiling
