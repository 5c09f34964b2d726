"""A z-buffer for triangles, compiled by numba. With no fast-math, it gives the same buffers on every processor."""

import math
from collections.abc import Callable
from typing import cast

import numba
import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]
Floats = NDArray[np.float32]
Indices = NDArray[np.int32]
Triple = tuple[float, float, float]

NEAR_PLANE = 0.05  # meters; nearer geometry is clipped
NO_FACE = -1


def compile_kernel[Function: Callable[..., object]](function: Function) -> Function:
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


@compile_kernel
def get_row(points: Doubles, index: int) -> Triple:
    return points[index, 0], points[index, 1], points[index, 2]


@compile_kernel
def dot(a: Triple, b: Triple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compile_kernel
def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compile_kernel
def translate(point: Triple, direction: Triple, distance: float) -> Triple:
    return point[0] + direction[0] * distance, point[1] + direction[1] * distance, point[2] + direction[2] * distance


@compile_kernel
def scale(vector: Triple, factor: float) -> Triple:
    return vector[0] * factor, vector[1] * factor, vector[2] * factor


@compile_kernel
def rotate(vector: Triple, axes: Doubles) -> Triple:
    return dot(vector, get_row(axes, 0)), dot(vector, get_row(axes, 1)), dot(vector, get_row(axes, 2))


@compile_kernel
def transform_to_camera(points: Doubles, eye: Triple, axes: Doubles) -> Doubles:
    transformed = np.empty((len(points), 3))
    for index in range(len(points)):
        point = translate(get_row(points, index), eye, -1.0)
        transformed[index, 0], transformed[index, 1], transformed[index, 2] = rotate(point, axes)
    return transformed


@compile_kernel
def project_faces(
    points: Doubles, faces: Indices, one_sided: NDArray[np.bool_], focal: float, size: int
) -> tuple[Doubles, Indices]:
    """Cull, clip and project. Return triangles (T, 3 corners from the top, x y 1/depth) and their face indices."""
    triangles = np.empty((2 * len(faces), 3, 3))
    face_indices = np.empty(2 * len(faces), np.int32)
    count = 0
    for face in range(len(faces)):
        a, b, c = get_row(points, faces[face, 0]), get_row(points, faces[face, 1]), get_row(points, faces[face, 2])
        if max(a[2], b[2], c[2]) < NEAR_PLANE or (one_sided[face] and dot(a, cross(b, c)) >= 0):
            continue
        while a[2] < NEAR_PLANE or (c[2] >= NEAR_PLANE > b[2]):  # rotate the corners until those in front come first
            a, b, c = b, c, a
        triangle_count = 1
        last = c
        if b[2] < NEAR_PLANE:
            b, c = _intersect_near_plane(a, b), _intersect_near_plane(a, c)
        elif c[2] < NEAR_PLANE:
            c, last, triangle_count = _intersect_near_plane(b, c), _intersect_near_plane(a, c), 2
        for _ in range(triangle_count):
            p, q, r = _project_point(a, focal, size), _project_point(b, focal, size), _project_point(c, focal, size)
            b, c = c, last
            p, q = (q, p) if q[1] < p[1] else (p, q)
            q, r = (r, q) if r[1] < q[1] else (q, r)
            p, q = (q, p) if q[1] < p[1] else (p, q)
            if r[1] < 0 or p[1] > size or max(p[0], q[0], r[0]) < 0 or min(p[0], q[0], r[0]) > size:
                continue
            for axis in range(3):
                triangles[count, 0, axis], triangles[count, 1, axis] = p[axis], q[axis]
                triangles[count, 2, axis] = r[axis]
            face_indices[count] = face
            count += 1
    return triangles[:count], face_indices[:count]


@compile_kernel
def _intersect_near_plane(inside: Triple, outside: Triple) -> Triple:
    return translate(inside, translate(outside, inside, -1.0), (inside[2] - NEAR_PLANE) / (inside[2] - outside[2]))


@compile_kernel
def _project_point(point: Triple, focal: float, size: int) -> Triple:
    inverse_depth = 1 / point[2]
    return size / 2 + focal * point[0] * inverse_depth, size / 2 + focal * point[1] * inverse_depth, inverse_depth


@compile_kernel
def rasterize(
    triangles: Doubles, face_indices: Indices, x_offset: float, y_offset: float, inverse_depth: Floats, faces: Indices
) -> None:
    """Fill the 1/depth (linear in screen space) and face buffers, sampling at the given offset within each pixel."""
    height, width = inverse_depth.shape
    for index in range(len(triangles)):
        x0, y0, w0 = triangles[index, 0, 0] - x_offset, triangles[index, 0, 1] - y_offset, triangles[index, 0, 2]
        x1, y1, w1 = triangles[index, 1, 0] - x_offset, triangles[index, 1, 1] - y_offset, triangles[index, 1, 2]
        x2, y2, w2 = triangles[index, 2, 0] - x_offset, triangles[index, 2, 1] - y_offset, triangles[index, 2, 2]
        top, bottom = max(math.ceil(y0), 0), min(math.ceil(y2), height)
        area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
        if top >= bottom or math.ceil(min(x0, x1, x2)) == math.ceil(max(x0, x1, x2)) or not abs(area) > 1e-9:
            continue
        w_per_x = ((w1 - w0) * (y2 - y0) - (w2 - w0) * (y1 - y0)) / area
        w_per_y = ((w2 - w0) * (x1 - x0) - (w1 - w0) * (x2 - x0)) / area
        long, upper, lower = (x2 - x0) / (y2 - y0), (x1 - x0) / (y1 - y0), (x2 - x1) / (y2 - y1)
        face = face_indices[index]
        for y in range(top, bottom):
            # Each edge is interpolated from its upper end, so triangles that share it leave no gap.
            x_long, x_short = x0 + (y - y0) * long, x0 + (y - y0) * upper if y < y1 else x1 + (y - y1) * lower
            start = w0 + (y - y0) * w_per_y - x0 * w_per_x
            for x in range(max(math.ceil(min(x_long, x_short)), 0), min(math.ceil(max(x_long, x_short)), width)):
                w = np.float32(start + x * w_per_x)
                if w > inverse_depth[y, x]:
                    inverse_depth[y, x], faces[y, x] = w, face
