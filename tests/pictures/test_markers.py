from typing import get_args

import numpy as np
import pytest
from PIL import Image

from pgt_bench.pictures.backgrounds import build_gray_background
from pgt_bench.pictures.layouts import Layout, layout_of
from pgt_bench.pictures.markers import COLORS, LetteredShape, Marker, PlainShape, draw_markers
from tests.support.oracles.pgt import classify_color, find_blobs, read_letters

SHAPES = (*get_args(PlainShape), *get_args(LetteredShape))
GRAY = Image.new("RGB", (512, 512), (128, 128, 128))


def draw_pixels(image, *markers, **options):
    return np.asarray(draw_markers(image, markers, **options)).astype(int)


def draw_and_find_blobs(image, *markers, **options):
    return find_blobs(np.asarray(draw_markers(image, markers, **options)))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("color", COLORS)
def test_small_marker_is_outlined_on_same_color_background(shape, color):
    pixels = draw_pixels(Image.new("RGB", (512, 512), COLORS[color]), Marker(shape, color, 0.5, 0.5, 0.032, label="A"))
    near = pixels[245:267, 245:267]
    assert (near.max(axis=2) < 80).sum() > 15, "a dark line"
    assert (near.min(axis=2) > 175).sum() > 15, "a light line"


@pytest.mark.parametrize("background", [*COLORS.values(), (0, 0, 0), (255, 255, 255)])
@pytest.mark.parametrize("color", COLORS)
def test_translucent_circle_keeps_color_on_any_background(color, background):
    inside = draw_pixels(Image.new("RGB", (512, 512), background), Marker("circle", color, 0.5, 0.5, 0.1))[256, 256]
    assert classify_color(inside) == color
    assert np.ptp(inside) > 90


def test_circle_is_translucent_and_dot_is_opaque():
    halves = Image.new("RGB", (512, 512))
    halves.paste("white", (256, 0, 512, 512))
    circle, dot = (draw_pixels(halves, Marker(shape, "blue", 0.5, 0.5, 0.1))[256] for shape in ("circle", "dot"))
    assert (circle[264] - circle[248]).min() > 50
    assert (dot[264] == dot[248]).all()


def test_box_interior_is_grayscale():
    inside = draw_pixels(Image.new("RGB", (512, 512), "red"), Marker("box", "blue", 0.5, 0.5, 0.05))[256, 256]
    assert np.ptp(inside) == 0


def test_edges_are_anti_aliased():
    pixels = draw_pixels(Image.new("RGB", (512, 512), "white"), Marker("dot", "red", 0.5, 0.5, 0.1))
    assert len(np.unique(pixels.reshape(-1, 3), axis=0)) > 20


def test_arrow_rotates_counterclockwise():
    (right,), (up,) = (draw_and_find_blobs(GRAY, Marker("arrow", "red", 0.5, 0.5, 0.1, turns)) for turns in (0, 1))
    assert right.filled[:, -2].sum() < right.filled[:, 1].sum()
    assert (np.rot90(right.filled) == up.filled).all()


@pytest.mark.parametrize("shape", get_args(LetteredShape))
@pytest.mark.parametrize("size", [0.034, 0.07])
def test_letters_are_legible(shape, size):
    letters = "BEFHKMNPRX"
    markers = [
        Marker(shape, list(COLORS)[index % 5], 0.06 + 0.095 * index, 0.5, size, label=letter)
        for index, letter in enumerate(letters)
    ]
    read = read_letters(np.asarray(draw_markers(GRAY, markers)), shape.split("_")[1])
    assert "".join(sorted(read, key=lambda letter: read[letter].center)) == letters


def test_label_does_not_occlude_dot():
    (labeled,) = draw_and_find_blobs(GRAY, Marker("labelled_dot", "red", 0.5, 0.5, 0.04, label="M"))
    (unlabeled,) = draw_and_find_blobs(GRAY, Marker("dot", "red", 0.5, 0.5, 11 / 512))
    assert (labeled.filled == unlabeled.filled).all()


@pytest.mark.parametrize("size", [(1500, 400), (300, 900)])
def test_positions_span_any_aspect_ratio_and_markers_stay_round(size):
    (blob,) = draw_and_find_blobs(GRAY.resize(size), Marker("dot", "green", 0.2, 0.7, 0.1))
    assert blob.center == pytest.approx((0.2 * size[0], 0.7 * size[1]), abs=1)
    assert blob.filled.shape == pytest.approx((0.1 * min(size),) * 2, abs=2)


def test_keep_proportions_uses_central_square():
    (blob,) = draw_and_find_blobs(
        GRAY.resize((1000, 400)), Marker("dot", "green", 0.25, 0.75, 0.1), keep_proportions=True
    )
    assert blob.center == pytest.approx((400, 300), abs=1)


@pytest.mark.parametrize("shape", SHAPES)
def test_drawing_at_edge_of_tiny_image_does_not_mutate_input(shape):
    image = Image.new("RGB", (9, 5))
    assert draw_pixels(image, Marker(shape, "red", 0, 1, 0.03, label="A")).any()
    assert image.getbbox() is None


def test_layout_round_trips_through_picture_spec():
    layout = Layout((Marker("arrow", "red", 0.25, 0.5, 0.1, 3), Marker("labelled_dot", "blue", 0.7, 0.5, 0.05, 0, "C")))
    picture = layout.build_picture(build_gray_background())
    assert layout_of(picture) == layout
    assert picture.draw().tobytes() == layout.drawn_on(GRAY).tobytes()
