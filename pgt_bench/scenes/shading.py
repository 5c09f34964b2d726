"""Colors for a rasterized view: smooth shading, soft shadows and anti-aliasing. Vectors are in the camera's frame."""

import math

import numpy as np
from numpy.typing import NDArray

from pgt_bench.scenes.raster import (
    NO_FACE,
    Doubles,
    Floats,
    Indices,
    Triple,
    compile_kernel,
    cross,
    dot,
    get_row,
    rotate,
    scale,
    translate,
)

BACKGROUND_COLOR = (236.0, 238.0, 241.0)
SAMPLE_OFFSETS = ((0.5, 0.5), (0.38, 0.11), (0.9, 0.6), (0.22, 0.8))  # the first matches the buffers
_CREASE_COSINE = 0.88  # a corner whose vertex normal deviates more from the face normal is on a sharp edge
_CONTACT_RADIUS = 0.22  # meters
_PENUMBRA = 0.07  # meters
_TAPS = 3

# Each pixel of a 4x4 tile samples a different subset of a Vogel spiral on the unit disc; `blur_light` averages them.
_ANGLES = np.arange(16 * _TAPS) * math.pi * (3 - math.sqrt(5))
_DISC = (np.sqrt((np.arange(16 * _TAPS) + 0.5) / (16 * _TAPS)) * np.array([np.cos(_ANGLES), np.sin(_ANGLES)])).round(4)


@compile_kernel
def _normalize(vector: Triple) -> Triple:
    return scale(vector, 1 / math.sqrt(dot(vector, vector) + 1e-30))


@compile_kernel
def _compute_area_normal(points: Doubles, faces: Indices, face: int) -> Triple:
    a, b, c = get_row(points, faces[face, 0]), get_row(points, faces[face, 1]), get_row(points, faces[face, 2])
    return cross(translate(b, a, -1.0), translate(c, a, -1.0))


@compile_kernel
def shade_corners(
    points: Doubles, faces: Indices, colors: NDArray[np.uint8], face_buffer: Indices, up: Triple, sun: Triple
) -> Floats:
    """Return (F, 3 corners, RGB) under sky, sun and camera lights. Only the faces in `face_buffer` are shaded."""
    normals = np.zeros((len(points), 3))
    for face in range(len(faces)):
        normal = _compute_area_normal(points, faces, face)
        for corner in range(3):
            for axis in range(3):
                normals[faces[face, corner], axis] += normal[axis]
    lamp = _normalize((-0.4, -0.25, -0.88))
    lit = np.empty((len(faces), 3, 3), np.float32)
    is_pending = np.ones(len(faces), np.bool_)
    for sample in face_buffer.ravel():
        face = int(sample)
        if face == NO_FACE or not is_pending[face]:
            continue
        is_pending[face] = False
        flat = _normalize(_compute_area_normal(points, faces, face))
        side = -1.0 if dot(flat, get_row(points, faces[face, 0])) > 0 else 1.0
        for corner in range(3):
            vertex = faces[face, corner]
            smooth = _normalize(get_row(normals, vertex))
            normal = scale(smooth if dot(smooth, flat) > _CREASE_COSINE else flat, side)
            towards_lamp = max(dot(normal, lamp), 0.0)
            light = 0.7 + 0.06 * dot(normal, up) + 0.13 * max(dot(normal, sun), 0.0) + 0.3 * dot(normal, lamp)
            specular = 14 * towards_lamp * towards_lamp  # makes the shape of black objects visible
            for channel in range(3):
                lit[face, corner, channel] = colors[vertex, channel] * light * 0.92 + specular
    return lit


@compile_kernel
def _compute_ray(x: float, y: float, focal: float, size: int) -> Triple:
    return (x - size / 2) / focal, (y - size / 2) / focal, 1.0


@compile_kernel
def compute_shadows(
    points: Doubles,
    faces: Indices,
    face_buffer: Indices,
    inverse_depth: Floats,
    focal: float,
    sun_eye: Triple,
    sun_axes: Doubles,
    sun_focal: float,
    sun_inverse_depth: Floats,
) -> Floats:
    """Return the (H, W) fraction of light that remains after cast shadows and ambient occlusion."""
    size, sun_size = len(face_buffer), len(sun_inverse_depth)
    light = np.ones((size, size), np.float32)
    last, normal = NO_FACE, (0.0, 0.0, 0.0)
    for y in range(size):
        for x in range(size):
            face = face_buffer[y, x]
            if face == NO_FACE:
                continue
            point = scale(_compute_ray(x + 0.5, y + 0.5, focal, size), 1 / inverse_depth[y, x])
            if face != last:
                last, normal = face, _normalize(_compute_area_normal(points, faces, face))
                normal = scale(normal, -1.0 if dot(normal, point) > 0 else 1.0)
            # The offset along the normal prevents self-shadowing.
            from_sun = rotate(translate(translate(point, normal, 0.02), sun_eye, -1.0), sun_axes)
            sun_scale, radius = sun_focal / from_sun[2], min(_CONTACT_RADIUS * focal * inverse_depth[y, x], size / 10)
            facing_sun = max(-dot(normal, get_row(sun_axes, 2)), 0.0)
            contact, shade = 0.0, 0.0
            for tap in range(4 * (y & 3) + (x & 3), 16 * _TAPS, 16):
                u, v = int(x + 0.5 + radius * _DISC[0, tap]), int(y + 0.5 + radius * _DISC[1, tap])
                if 0 <= u < size and 0 <= v < size and inverse_depth[v, u] > 0:
                    neighbor = scale(_compute_ray(u + 0.5, v + 0.5, focal, size), 1 / inverse_depth[v, u])
                    step = translate(neighbor, point, -1.0)
                    length = math.sqrt(dot(step, step)) + 1e-3
                    falloff = max(1 - length / (2 * _CONTACT_RADIUS), 0.0)
                    contact += max(dot(step, normal) / length - 0.15, 0.0) * falloff
                u = int(sun_size / 2 + sun_scale * (from_sun[0] + _PENUMBRA * _DISC[0, tap]))
                v = int(sun_size / 2 + sun_scale * (from_sun[1] + _PENUMBRA * _DISC[1, tap]))
                if 0 <= u < sun_size and 0 <= v < sun_size and sun_inverse_depth[v, u] * (from_sun[2] - 0.02) > 1:
                    shade += facing_sun * facing_sun
            light[y, x] = max(1 - 1.1 * contact / _TAPS, 0.3) * (1 - 0.32 * shade / _TAPS)
    return light


@compile_kernel
def blur_light(light: Floats, inverse_depth: Floats, dx: int, dy: int) -> Floats:
    """Average over one tile's width in the direction (dx, dy), but not across a depth discontinuity."""
    size = len(light)
    result = np.empty_like(light)
    for y in range(size):
        for x in range(size):
            total, weights = 0.0, 0.0
            for step in range(-2, 3):
                u, v = min(max(x + step * dx, 0), size - 1), min(max(y + step * dy, 0), size - 1)
                if abs(inverse_depth[v, u] - inverse_depth[y, x]) <= 0.02 * inverse_depth[y, x]:
                    weight = 0.5 if abs(step) == 2 else 1.0
                    total, weights = total + weight * light[v, u], weights + weight
            result[y, x] = total / weights
    return result


@compile_kernel
def resolve_samples(
    points: Doubles,
    faces: Indices,
    lit: Floats,
    face_buffer: Indices,
    inverse_depth: Floats,
    light: Floats,
    focal: float,
) -> NDArray[np.uint8]:
    """Return the (H, W, RGB) mean of the (sample, H, W) buffers. Each face is shaded once per pixel."""
    size = len(light)
    image = np.empty((size, size, 3), np.uint8)
    for y in range(size):
        for x in range(size):
            total, color = (0.0, 0.0, 0.0), BACKGROUND_COLOR
            for sample in range(len(face_buffer)):
                face = face_buffer[sample, y, x]
                if face == NO_FACE:
                    color = BACKGROUND_COLOR
                elif sample == 0 or face != face_buffer[sample - 1, y, x]:
                    dx, dy = SAMPLE_OFFSETS[sample]
                    # A sample across a silhouette from the pixel's center takes the light of the pixel beyond.
                    u = min(max(x + round(2.4 * (dx - 0.5)), 0), size - 1)
                    v = min(max(y + round(2.4 * (dy - 0.5)), 0), size - 1)
                    w = inverse_depth[sample, y, x]
                    is_across = abs(inverse_depth[0, v, u] - w) < abs(inverse_depth[0, y, x] - w)
                    intensity = light[v, u] if is_across else light[y, x]
                    ray = _compute_ray(x + dx, y + dy, focal, size)
                    a, b = get_row(points, faces[face, 0]), get_row(points, faces[face, 1])
                    c = get_row(points, faces[face, 2])
                    # Volumes spanned with the ray are barycentric weights, correct in perspective.
                    at_a, at_b = abs(dot(ray, cross(b, c))), abs(dot(ray, cross(c, a)))
                    at_c = abs(dot(ray, cross(a, b)))
                    color = (
                        at_a * lit[face, 0, 0] + at_b * lit[face, 1, 0] + at_c * lit[face, 2, 0],
                        at_a * lit[face, 0, 1] + at_b * lit[face, 1, 1] + at_c * lit[face, 2, 1],
                        at_a * lit[face, 0, 2] + at_b * lit[face, 1, 2] + at_c * lit[face, 2, 2],
                    )
                    color = scale(color, intensity / (at_a + at_b + at_c + 1e-30))
                total = translate(total, color, 1 / len(face_buffer))
            for channel in range(3):
                image[y, x, channel] = int(min(total[channel] + 0.5, 255.0))
    return image
