"""Image files in many formats decode as a viewer displays them, wherever they are used."""

import json
import struct
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from pgt_bench import evaluate
from pgt_bench.pictures.backgrounds import load_photo_collection
from pgt_bench.pictures.layouts import Layout, layout_of
from pgt_bench.pictures.loading import UnreadableImageError, read_image
from pgt_bench.pictures.markers import COLORS
from pgt_bench.registry import find_task, first_items
from pgt_bench.reports.contact_sheets import draw_contact_sheet
from pgt_bench.training.instructions import ChatInstructions, open_llava
from tests.support.fake_adapter import FakeAdapter, write_rows

TURNS = [{"from": "human", "value": "<image>\nWhere?"}, {"from": "gpt", "value": "left"}]


def build_quadrants(*levels):
    return np.kron(np.array(levels).reshape(2, 2, -1), np.ones((16, 24, 1))).squeeze()


COLORED = Image.fromarray(build_quadrants((255, 0, 0), (0, 160, 0), (0, 0, 255), (255, 255, 255)).astype(np.uint8))
GRAY = Image.fromarray(build_quadrants(0, 85, 170, 255).astype(np.uint8))
OPACITY = Image.fromarray(
    build_quadrants(255, 255, 255, 0).astype(np.uint8)
)  # the white quarter is clear, and black beneath


def encode_image(image, file_format, **options):
    image.save(buffer := BytesIO(), file_format, **options)
    return buffer.getvalue()


def add_transparency(image):
    image = Image.composite(image, Image.new(image.mode, image.size), OPACITY)
    image.putalpha(OPACITY)
    return image


def build_exif(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


SIDEWAYS = COLORED.transpose(Image.Transpose.ROTATE_90)
# The orientation, then a resolution that is stored as text, as some cameras do. Pillow cannot write that again.
MALFORMED_EXIF = b"Exif\0\0II*\0" + struct.pack("<IH HHII HHI4s I", 8, 2, 0x112, 3, 1, 6, 0x11A, 2, 4, b"dpi\0", 0)
FILES = {
    "UPPER.JPG": (encode_image(COLORED, "JPEG", progressive=True), COLORED),
    "写真 é.jfif": (encode_image(COLORED, "JPEG"), COLORED),
    "cmyk.jpg": (encode_image(COLORED.convert("CMYK"), "JPEG"), COLORED),
    "cmyk.tif": (encode_image(COLORED.convert("CMYK"), "TIFF"), COLORED),
    "two views.jpg": (encode_image(COLORED, "MPO", save_all=True, append_images=[SIDEWAYS]), COLORED),
    "palette.png": (encode_image(COLORED.quantize(), "PNG"), COLORED),
    "animated gif.jpg": (encode_image(COLORED, "GIF", save_all=True, append_images=[COLORED.rotate(180)]), COLORED),
    "lossy.webp": (encode_image(COLORED, "WEBP"), COLORED),
    "avif.jpg": (encode_image(COLORED, "AVIF"), COLORED),
    "plain.bmp": (encode_image(COLORED, "BMP"), COLORED),
    "clear.png": (encode_image(add_transparency(COLORED), "PNG"), COLORED),
    "clear.webp": (encode_image(add_transparency(COLORED), "WEBP", lossless=True, exact=True), COLORED),
    "clear.gif": (encode_image(add_transparency(COLORED), "GIF"), COLORED),
    "grey.jpg": (encode_image(GRAY, "JPEG"), GRAY),
    "clear grey.png": (encode_image(add_transparency(GRAY), "PNG"), GRAY),
    "16-bit.png": (encode_image(Image.fromarray(np.asarray(GRAY, np.uint16) * 257), "PNG"), GRAY),
    "clear 16-bit.png": (
        encode_image(
            Image.fromarray(build_quadrants(0, 85 * 257, 170 * 257, 9).astype(np.uint16)), "PNG", transparency=9
        ),
        GRAY,
    ),
    "float.tiff": (encode_image(Image.fromarray(np.asarray(GRAY, np.float32) / 255), "TIFF"), GRAY),
    **{
        f"sideways.{kind.lower()}": (encode_image(SIDEWAYS, kind, exif=build_exif(6)), COLORED)
        for kind in ("JPEG", "PNG", "TIFF", "WEBP", "AVIF")
    },
    "odd metadata.jpg": (encode_image(SIDEWAYS, "JPEG", exif=MALFORMED_EXIF), COLORED),
    "damaged metadata.png": (encode_image(COLORED, "PNG", exif=b"Exif\0\0not metadata"), COLORED),
}


def sample_quadrants(image):
    """Return the color in the middle of each quarter."""
    return np.asarray(image.convert("RGB").resize((2, 2), Image.Resampling.NEAREST), int)


def write_user_items(directory, *names):
    return write_rows(
        directory / "mine.jsonl", [{"image": name, "question": "Red?", "answer": "yes"} for name in names]
    )


@pytest.mark.parametrize("name", FILES)
def test_items_tables_training_and_backgrounds_decode_images_as_displayed(tmp_path, name):
    content, expected = FILES[name]
    (tmp_path / name).write_bytes(content)
    (tmp_path / "data.json").write_text(json.dumps([{"image": name, "conversations": TURNS}]))
    [item] = first_items(find_task(str(write_user_items(tmp_path, name))).open(), None)
    decoded = ChatInstructions([{"image": Image.open(tmp_path / name), "conversations": TURNS}])
    examples = [data.get_example(0) for data in (open_llava(tmp_path / "data.json"), decoded)]
    for image in (read_image(content), *(holder.pictures[0].draw() for holder in (item, *examples))):
        assert (image.mode, image.size, image.info, image.getexif().get(0x0112)) == ("RGB", expected.size, {}, None)
        assert np.abs(sample_quadrants(image) - sample_quadrants(expected)).max() <= 8
    [photo] = load_photo_collection(tmp_path).photos
    assert np.abs(sample_quadrants(photo.build_background().draw()) - sample_quadrants(expected)).max() <= 8


STORED_AS = ["FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_90", "TRANSVERSE", "ROTATE_270"]


@pytest.mark.parametrize(("orientation", "stored_as"), list(enumerate(STORED_AS, 2)))
def test_every_exif_orientation_is_applied(orientation, stored_as):
    content = encode_image(COLORED.transpose(Image.Transpose[stored_as]), "PNG", exif=build_exif(orientation))
    assert read_image(content).tobytes() == COLORED.tobytes()


@pytest.mark.parametrize("name", ["cmyk.jpg", "palette.png", "clear grey.png", "16-bit.png"])
def test_marker_keeps_color_on_background_of_any_mode(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name][0])
    item = next(item for item in first_items(find_task("pgt_relation").open(), 40) if item.facets["marker"] == "dot")
    marker = layout_of(item.pictures[0]).markers[0]._replace(color="red")
    image = Layout((marker,)).build_picture(load_photo_collection(tmp_path).photos[0].build_background()).draw()
    assert image.getpixel((int(marker.x * image.width), int(marker.y * image.height))) == COLORS["red"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (FILES["UPPER.JPG"][0][:-40], "truncated"),
        (FILES["palette.png"][0][:60], ""),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE HTML>", "web page"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "none of AVIF"),
    ],
    ids=["empty", "cut JPEG", "cut PNG", "HEIC", "pointer", "page", "EPS"],
)
def test_unreadable_image_error_names_file_and_cause(tmp_path, content, cause):
    (tmp_path / "photo.jpg").write_bytes(content)
    with pytest.raises(UnreadableImageError, match=rf"photo\.jpg: .*{cause}"):
        read_image(tmp_path / "photo.jpg")


def test_unreadable_photos_are_counted(tmp_path, caplog):
    (tmp_path / "good.jpg").write_bytes(FILES["UPPER.JPG"][0])
    (tmp_path / "IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    (tmp_path / "link.jpg").symlink_to("nowhere.jpg")
    assert len(load_photo_collection(tmp_path).photos) == 1
    assert "2 unreadable (IMG_1.HEIC, link.jpg)" in caplog.text


def test_50_megapixel_background_is_downscaled_and_size_is_recorded(tmp_path):
    GRAY.resize((8192, 6144), Image.Resampling.NEAREST).save(tmp_path / "large.jpg")
    assert read_image(tmp_path / "large.jpg", min_side=512).size == (1024, 768)
    run = evaluate("baseline:first", "pgt_count", limit=1, backgrounds=tmp_path, output=tmp_path / "run")
    assert all(sample.pictures[0].endswith("-512x512") for sample in run.samples["pgt_count"])


@pytest.mark.parametrize("size", [(9000, 3), (1, 2000)])
def test_thin_panorama_reaches_model_uncropped_and_can_be_previewed(tmp_path, size):
    Image.new("RGB", size, "red").save(tmp_path / "thin.png")
    model, path = FakeAdapter(lambda _: "yes"), write_user_items(tmp_path, "thin.png")
    evaluate(model, [path], output=tmp_path / "run")
    assert model.requests[0].frames[0].image.size == size
    sheet = draw_contact_sheet({"mine": list(first_items(find_task(str(path)).open(), None))})
    assert (255, 0, 0) in {color for _, color in sheet.getcolors(2**24)}
