"""Depth maps and marks on transparency stay visible, and ordinary images keep their pixels."""

import struct
import zlib
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageDraw

from pgt_bench.pictures.loading import UnreadableImageError, read_image

RAMP = np.linspace(0, 1, 256).reshape(16, 16)


def save_and_load(image, file_format="PNG"):
    image.save(buffer := BytesIO(), file_format)
    return np.asarray(read_image(buffer.getvalue()))


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(400, 3000, "u2"), (60000, 61000, "u2"), (-5e5, 5e5, "i4"), (0.4, 5, "f4"), (0.01, 0.02, "f4"), (-9, 4e3, "f4")],
)
def test_depth_map_uses_every_level_in_order(low, high, dtype):
    image = Image.fromarray((low + RAMP * (high - low)).astype(dtype))
    assert save_and_load(image, "PNG" if dtype == "u2" else "TIFF")[..., 0].ravel().tolist() == list(range(256))


@pytest.mark.parametrize(("invalid", "dtype", "expected"), [(65535, "u2", 255), (np.nan, "f4", 0), (np.inf, "f4", 255)])
def test_invalid_measurements_do_not_flatten_a_depth_map(invalid, dtype, expected):
    values = 1000 + 500 * RAMP
    values[:, :6] = invalid
    levels = save_and_load(Image.fromarray(values.astype(dtype)), "TIFF")[..., 0]
    assert (levels[:, :6] == expected).all() and np.ptp(levels[:, 6:]) > 250


def test_16_bit_photo_keeps_its_high_byte():
    values = (9000 + RAMP * 40000).astype(np.uint16)
    assert (save_and_load(Image.fromarray(values))[..., 0] == values >> 8).all()


@pytest.mark.parametrize(
    ("colors", "expected"),
    [(["red", "black"], 255), (["white"], 0), (["white", "red"], 0), (["white", "black"], 128), ([], 255)],
)
def test_background_contrasts_with_every_mark(colors, expected):
    image = Image.new("RGBA", (90, 40))
    for index, color in enumerate(colors):
        ImageDraw.Draw(image).ellipse((5 + 40 * index, 5, 35 + 40 * index, 35), color)
    assert save_and_load(image)[0, 0].tolist() == [expected] * 3


def test_white_page_with_transparent_corners_stays_on_white():
    image = Image.new("RGBA", (90, 40))
    ImageDraw.Draw(image).rounded_rectangle((0, 0, 89, 39), 9, "white")
    ImageDraw.Draw(image).text((20, 15), "text", "black")
    assert save_and_load(image)[0, 0].tolist() == [255] * 3


def test_dark_16_bit_color_image_is_rejected():
    def encode_png(value):
        header, row = struct.pack(">2I5B", 1, 1, 16, 2, 0, 0, 0), struct.pack(">B3H", 0, *[value] * 3)
        chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(row), b"IEND"]
        parts = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
        return b"\x89PNG\r\n\x1a\n" + b"".join(parts)

    assert read_image(encode_png(200 * 256)).getpixel((0, 0)) == (200, 200, 200)
    with pytest.raises(UnreadableImageError, match="16-bit channels"):
        read_image(encode_png(3000), "depth")
