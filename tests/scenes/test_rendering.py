import subprocess
import sys

import numpy as np
import pytest
import trimesh

from pgt_bench.errors import InputError
from pgt_bench.scenes.camera import Camera, compute_box_corners
from pgt_bench.scenes.render import compute_unoccluded_areas, render, render_buffers
from pgt_bench.types.scene import NO_OBJECT, Geometry

GRAY = (180, 180, 180)


def build_mesh(*parts):
    """Each part is (vertices, faces, instance, color or one for each vertex)."""
    starts = np.cumsum([0, *(len(part[0]) for part in parts)])
    return Geometry(
        np.concatenate([part[0] for part in parts]).astype(np.float32),
        np.concatenate([np.broadcast_to(part[3], (len(part[0]), 3)) for part in parts]).astype(np.uint8),
        np.concatenate([np.full(len(part[0]), part[2]) for part in parts]).astype(np.int32),
        np.concatenate([np.add(part[1], start) for part, start in zip(parts, starts, strict=False)]).astype(np.int32),
    )


def build_floor(half=20, instance=NO_OBJECT, color=GRAY):
    corners = [(-half, -half, 0), (half, -half, 0), (half, half, 0), (-half, half, 0)]
    return corners, [(0, 1, 2), (0, 2, 3)], instance, color


def build_cuboid(center, size, instance, color=GRAY):
    box = trimesh.creation.box(size)
    return box.vertices + center, box.faces, instance, color


def compute_rays(camera):
    """(H, W, 3): the step from the eye through each pixel that adds one meter of depth."""
    y, x = np.indices((camera.size, camera.size)) + 0.5
    return camera.unproject(x, y, np.ones_like(x)) - camera.eye


def test_camera_projection_preserves_right_and_up():
    camera = Camera.looking_at((0, -2, 1), (0, 0, 1), fov_degrees=90, size=100)
    visible = camera.project([(0, 0, 1), (1, 0, 1), (0, 0, 3)])
    assert visible == pytest.approx(np.array([(50, 50, 2), (75, 50, 2), (50, 0, 2)]))
    assert camera.unproject(*visible.T) == pytest.approx(np.array([(0, 0, 1), (1, 0, 1), (0, 0, 3)]))


def test_top_down_camera_has_x_right_and_y_up():
    corners = [(0, 0, 0), (4, 3, 0)]
    (x0, y0, _), (x1, y1, _) = Camera.fit_to_points(corners, (0, 0, -1), fov_degrees=20).project(corners)
    assert 0 < x0 < x1 < 512 and 0 < y1 < y0 < 512


@pytest.mark.parametrize("direction", [(1, 0, 0), (-1, 2, -1), (0, 0, -1)])
def test_fit_to_points_contains_points_with_small_margin(direction):
    corners = compute_box_corners((1, 2, 0), (5, 3, 2))
    pixels = Camera.fit_to_points(corners, direction, fov_degrees=50).project(corners)[:, :2]
    assert pixels.min() > 0 and pixels.max() < 512 and np.ptp(pixels, axis=0).max() > 480


@pytest.mark.parametrize(
    "arguments", [((1, 1, 1), (1, 1, 1)), ((0, 0, 0), (1, 1, 1), 180), ((0, 0, 0), (1, 1, 1), 60, 0)]
)
def test_invalid_camera_is_rejected(arguments):
    with pytest.raises(InputError, match="camera"):
        Camera.looking_at(*arguments)


@pytest.mark.parametrize("target", [(3, 1, 0), (-1, 1, 0), (0.5, -2, 0), (0, 0, 0)])
def test_near_clipped_floor_has_correct_depth(target):
    camera = Camera.looking_at((0, 0, 1.5), target, fov_degrees=40, size=96)
    assert render_buffers(build_mesh(build_floor()), camera).depth == pytest.approx(
        -1.5 / compute_rays(camera)[..., 2], rel=1e-5
    )


def test_buffers_agree_with_rays_cast_at_random_triangles():
    corners = np.random.default_rng(0).uniform(-2, 2, (40, 3, 3)).astype(np.float32).astype(float)
    camera = Camera.looking_at((0.1, -0.8, 0.2), (0, 1, 0), fov_degrees=80, size=64)  # among the triangles
    buffers = render_buffers(
        build_mesh(*((triangle, [(0, 1, 2)], id, GRAY) for id, triangle in enumerate(corners))), camera
    )

    depths = []
    for a, b, c in corners:
        edges = np.stack(np.broadcast_arrays(compute_rays(camera), a - b, a - c), axis=-1)
        depth, u, v = np.moveaxis(np.linalg.solve(edges, a - camera.eye), -1, 0)
        depths.append(np.where((u >= 0) & (v >= 0) & (u + v <= 1) & (depth >= 0.05), depth, np.inf))
    nearest = np.min(depths, axis=0)
    assert buffers.depth == pytest.approx(nearest, rel=1e-4)
    assert np.array_equal(buffers.instances, np.where(np.isfinite(nearest), np.argmin(depths, axis=0), NO_OBJECT))


def test_small_triangles_leave_no_cracks():
    ball = trimesh.creation.icosphere(subdivisions=5)
    camera = Camera.looking_at((0.2, 0.1, 0), (1, 0.3, 0.2), fov_degrees=100, size=200)
    assert (render_buffers(build_mesh((ball.vertices, ball.faces, 3, GRAY)), camera).instances == 3).all()


def test_shell_is_one_sided_and_objects_are_double_sided():
    below = Camera.looking_at((0, -1, -3), (0, 0, 0), size=32)
    assert np.isinf(render_buffers(build_mesh(build_floor()), below).depth).all()
    assert (render_buffers(build_mesh(build_floor(instance=4)), below).instances == 4).all()


def test_color_interpolation_is_perspective_correct():
    camera = Camera.looking_at((0, -2.5, 0.6), (0, 0, 0), size=128)
    color = render(
        build_mesh(build_floor(2, color=[(200, 0, 0), (200, 0, 0), (0, 200, 0), (0, 200, 0)])), camera
    ).colour
    red, green, _ = color[64, 64].astype(int)
    assert abs(red - green) <= 6


def test_render_is_deterministic_and_matches_render_buffers():
    parts, camera = (
        (build_floor(), build_cuboid((0, 0, 0.5), (1, 1, 1), 7)),
        Camera.looking_at((2, -3, 2), (0, 0, 0.5), size=128),
    )
    full, repeated, buffers = (
        render(build_mesh(*parts), camera),
        render(build_mesh(*parts), camera),
        render_buffers(build_mesh(*parts), camera),
    )
    assert (full.colour.dtype, full.depth.dtype, full.instances.dtype) == (np.uint8, np.float32, np.int32)
    assert np.array_equal(full.colour, repeated.colour)
    assert np.array_equal(full.depth, buffers.depth) and np.array_equal(full.instances, buffers.instances)


def test_floor_has_cast_and_contact_shadows():
    camera = Camera.looking_at((0, -4, 1.6), (0, 0, 0), size=256)
    parts = build_floor(), build_cuboid((-1, 0, 0.8), (1, 1, 0.05), 1), build_cuboid((1, 0, 0.25), (0.5, 0.5, 0.5), 2)
    color = render(build_mesh(*parts), camera).colour
    pixels = camera.project([(-0.9, 0.1, 0), (1, -0.29, 0), (0, -1.5, 0)]).astype(int)
    under, beside, open_floor = (color[y, x, 0] for x, y, _ in pixels)
    assert under < 0.85 * open_floor and beside < 0.95 * open_floor


def test_silhouette_is_anti_aliased():
    black = build_cuboid((0, 0, 0), (1, 1, 1), 1, (0, 0, 0))
    red = render(build_mesh(black), Camera.looking_at((2, -3, 1.7), (0, 0, 0), size=128)).colour[..., 0]
    assert ((red > 50) & (red < 200)).sum() > 60


def test_unoccluded_areas_ignore_occluders_and_image_border():
    camera, target = Camera.looking_at((0, -4, 0), (0, 0, 0), size=128), build_cuboid((0, 0, 0), (1, 1, 1), 1)
    scene = build_mesh(
        target, build_cuboid((0.4, -1, 0), (0.8, 0.1, 2), 2), build_cuboid((-2.3, 0, 0), (1, 0.01, 1), 3)
    )
    visible, unoccluded = render_buffers(scene, camera).areas, compute_unoccluded_areas(scene, camera)
    assert unoccluded[1] == render_buffers(build_mesh(target), camera).areas[1] == 2 * visible[1]
    assert visible[3] / unoccluded[3] == pytest.approx(0.5, abs=0.05)


def sample_room_cloud(instance):
    """Points on the six sides of a room, about 4 cm apart, and on a cube in its middle."""
    walls, cube = (
        trimesh.sample.sample_surface(trimesh.creation.box(size), count, seed=0)[0] + np.array([0, 0, size[2] / 2])
        for size, count in (((3, 3, 2.4), 30000), ((0.6, 0.6, 0.6), 2000))
    )
    points = np.concatenate([walls, cube]).astype(np.float32)
    instances = np.repeat([instance, 5], [len(walls), len(cube)]).astype(np.int32)
    return Geometry(points, np.full((len(points), 3), 150, np.uint8), instances)


@pytest.mark.parametrize("height", [0.8, 2.0])
def test_splats_cover_surface_at_any_distance(height):
    camera = Camera.looking_at((0.9, 0.9, height), (0.9, 0.9, 0), fov_degrees=25, size=128)
    assert (np.abs(render(sample_room_cloud(0), camera).depth - height) < 0.02).mean() > 0.99


@pytest.mark.parametrize("eye", [(0, -5, 1), (4, 4, 2), (0, 0, 8)])
def test_unlabeled_cloud_walls_and_ceiling_are_culled_from_outside(eye):
    camera = Camera.looking_at(eye, (0, 0, 0.3), size=128)
    opened, closed = (render_buffers(sample_room_cloud(walls), camera).areas.get(5, 0) for walls in (NO_OBJECT, 0))
    assert opened > 0.9 * compute_unoccluded_areas(sample_room_cloud(0), camera)[5] > 10 * closed


@pytest.mark.parametrize("points", [0, 1, 2])
def test_cloud_of_at_most_two_points_is_rendered(points):
    cloud = Geometry(np.zeros((points, 3), np.float32), np.zeros((points, 3), np.uint8), np.zeros(points, np.int32))
    rendering = render(cloud, Camera.looking_at((0.3, 0.3, 0.3), (0, 0, 0), size=64))
    assert bool(rendering.areas) == bool(points) and rendering.colour[0, 0].min() > 200


def test_invalid_mesh_is_rejected_before_rasterization():
    camera = Camera.looking_at((0, 0, 1), (0, 0, 0))
    with pytest.raises(InputError, match="finite"):
        render(build_mesh(build_floor(half=np.nan)), camera)
    with pytest.raises(IndexError):
        render(build_mesh((build_floor()[0], [(0, 1, 99)], 0, GRAY)), camera)


def test_opening_a_task_does_not_import_numba():
    code = (
        "import sys, pgt_bench.scenes.views; from pgt_bench.registry import select_tasks; "
        "[task.open() for task in select_tasks('rooms')]; sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
