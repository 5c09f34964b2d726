import random
import shutil
from collections import defaultdict

import numpy as np
import pytest
from PIL import Image

from pgt_bench.errors import InputError
from pgt_bench.pictures.backgrounds import load_photo_collection, sample_clutter_background
from pgt_bench.pictures.clutter import draw_clutter_sheet
from pgt_bench.registry import find_task, first_items


def save_photo(path, seed=0, size=(64, 48), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    Image.fromarray(noise).resize(size).save(path, **options)
    return path


def write_photos(path, count):
    for seed in range(count):
        save_photo(path / f"{seed}.png", seed)
    return path


def test_clutter_has_high_variance_and_no_marker_color():
    for number in range(4):
        pixels = np.asarray(draw_clutter_sheet(f"test-{number}"))
        assert np.ptp(pixels, axis=2).max() <= 45
        assert pixels.std() > 30


def test_each_split_has_its_own_clutter():
    train, test = (sample_clutter_background(random.Random(0), split).draw() for split in ("train", "test"))
    assert train.size == (512, 512)
    assert train.tobytes() != test.tobytes()


def test_flat_and_unreadable_photos_are_skipped_and_reported_once(tmp_path, caplog):
    good = save_photo(tmp_path / "été" / "deep" / "GOOD.JPG", size=(400, 300))
    (tmp_path / "cut.jpg").write_bytes(good.read_bytes()[:2000])
    (tmp_path / "empty.png").touch()
    Image.new("RGB", (80, 80), "red").save(tmp_path / "red.png")
    Image.new("RGBA", (80, 80)).save(tmp_path / "clear.png")
    speckled = np.random.default_rng(0).integers(240, 250, (200, 200), np.uint8)
    speckled[:8, :8] = 0
    Image.fromarray(speckled).save(tmp_path / "paper.png")
    for stray in ("notes.txt", "._GOOD.JPG"):
        (tmp_path / stray).write_text("not a photo")
    (tmp_path / "album.jpg").mkdir()

    collection = load_photo_collection(tmp_path)
    assert load_photo_collection(tmp_path / "été" / "..") is collection
    assert [photo.path for photo in collection.photos] == [good]
    (message,) = caplog.messages
    assert "5 of the 6" in message
    assert "3 blank or nearly flat" in message
    assert "2 unreadable (cut.jpg, empty.png)" in message


def test_directory_without_photos_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"no directory .*missing"):
        load_photo_collection(tmp_path / "missing")
    with pytest.raises(InputError, match="has no image"):
        find_task("pgt_count").open(backgrounds=tmp_path)
    Image.new("L", (50, 50)).save(tmp_path / "black.png")
    with pytest.raises(InputError, match=r"no usable photo: 1 blank or nearly flat \(black.png\)"):
        load_photo_collection(tmp_path)


def test_digest_and_items_follow_content_not_names(tmp_path):
    first = write_photos(tmp_path / "first", 3)
    for seed in (0, 1, 2):
        save_photo(tmp_path / ".moved" / "inner" / f"{9 - seed}.png", seed)
    shutil.copy(first / "0.png", tmp_path / ".moved" / "copy.png")
    assert load_photo_collection(first).digest == load_photo_collection(tmp_path / ".moved").digest
    assert load_photo_collection(first).digest != load_photo_collection(write_photos(tmp_path / "fewer", 2)).digest
    original, moved = (find_task("pgt_count").open(backgrounds=path) for path in (first, tmp_path / ".moved"))
    assert list(first_items(original, 12)) == list(first_items(moved, 12))


def test_splits_have_their_own_photos_when_there_are_enough(tmp_path):
    many = load_photo_collection(write_photos(tmp_path, 40))
    parts = [many.select_split(split) for split in ("test", "train", "validation")]
    assert sum(map(len, parts)) == len(set().union(*parts)) == 40


def test_items_on_one_photo_share_a_cluster_across_tasks(tmp_path):
    test_photos = load_photo_collection(write_photos(tmp_path / "all", 30)).select_split("test")
    (tmp_path := tmp_path / "four").mkdir()
    for photo in test_photos[:4]:
        shutil.copy(photo.path, tmp_path)
    corners = defaultdict(list)
    for task in ("pgt_relation", "pgt_analogy"):
        for item in first_items(find_task(task).open(backgrounds=tmp_path), 8):
            assert item.facets["background"] == "photo"
            corners[item.cluster].append(item.pictures[0].draw().getpixel((0, 0)))
    assert [(len(colors), len(set(colors))) for colors in corners.values()] == [(4, 1)] * 4
    assert len({colors[0] for colors in corners.values()}) == 4


@pytest.mark.parametrize("size", [(3000, 2000), (4000, 40), (21, 40)])
def test_photo_of_any_size_is_cropped_to_square(tmp_path, size):
    save_photo(tmp_path / "photo.jpg", size=size)
    (photo,) = load_photo_collection(tmp_path).photos
    image = photo.build_background().draw()
    assert (image.size, image.mode) == ((512, 512), "RGB")


def test_exif_rotated_photo_is_upright(tmp_path):
    image, exif = Image.new("RGB", (40, 20)), Image.Exif()
    image.paste("white", (0, 0, 20, 20))
    exif[0x0112] = 6
    image.save(tmp_path / "turned.jpg", exif=exif)
    square = np.asarray(load_photo_collection(tmp_path).photos[0].build_background().draw())
    assert square[:200].min() > 200 > 50 > square[-200:].max()


def test_real_photos_are_usable(shared_data):
    collection = load_photo_collection(shared_data / "backgrounds")
    skipped_count = len(list((shared_data / "backgrounds").rglob("*.jpg"))) - len(collection.photos)
    assert 0 <= skipped_count < len(collection.photos) / 50
