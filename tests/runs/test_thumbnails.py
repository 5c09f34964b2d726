from types import SimpleNamespace

import pytest
from PIL import Image

from pgt_bench.runs import thumbnails
from pgt_bench.runs.thumbnails import LazyImage, ThumbnailWriter
from pgt_bench.types import LoadedImage, Picture


@pytest.fixture(autouse=True)
def _limit_thumbnail_count(monkeypatch):
    monkeypatch.setattr(thumbnails, "MAX_THUMBNAILS", 8)


def add_sample(writer, task, correct, digests, twin=None):
    sample = SimpleNamespace(task=task, correct=correct, sets={"twin": twin} if twin else {}, rotation=0)
    writer.add_sample(sample, [LoadedImage(Image.new("RGB", (8, 8)), digest) for digest in digests])


def list_saved_digests(run_directory):
    return {path.stem for path in run_directory.glob("thumbnails/*")}


def test_incorrect_answers_and_their_twins_displace_correct_ones(tmp_path):
    with ThumbnailWriter(tmp_path) as writer:
        for index in range(20):
            add_sample(writer, "easy", True, [f"easy{index}"])
        for index in range(4):
            add_sample(writer, "hard", True, [f"twin{index}"], twin=f"key{index}")
        for index in range(4):
            add_sample(writer, "hard", False, [f"wrong{index}"], twin=f"key{index}")
    assert list_saved_digests(tmp_path) == {f"{name}{index}" for name in ("twin", "wrong") for index in range(4)}


def test_consecutive_tasks_share_the_limit_and_views_stay_together(tmp_path):
    with ThumbnailWriter(tmp_path) as writer:
        for task in "ab":
            for room in range(6):
                add_sample(writer, task, False, [f"{task}{room}-{view}" for view in range(3)])
    assert list_saved_digests(tmp_path) == {f"{task}0-{view}" for task in "ab" for view in range(3)}


def test_shared_image_is_kept_for_a_later_incorrect_answer(tmp_path):
    with ThumbnailWriter(tmp_path) as writer:
        for index in range(12):
            add_sample(writer, "task", True, [f"photo{index}"])
        for index in range(7, 12):
            add_sample(writer, "task", False, [f"photo{index}"])
    assert list_saved_digests(tmp_path) == {f"photo{index}" for index in (0, 1, 2, 7, 8, 9, 10, 11)}


def test_stopped_run_saves_unpaired_twin_and_renders_nothing(tmp_path):
    sample = SimpleNamespace(task="task", correct=False, sets={}, rotation=0)
    with pytest.raises(KeyboardInterrupt), ThumbnailWriter(tmp_path) as writer:
        add_sample(writer, "task", False, ["loaded"], twin="key")
        writer.add_sample(sample, [LazyImage(Picture("spec", lambda: pytest.fail("rendered")), "cached")])
        raise KeyboardInterrupt
    assert list_saved_digests(tmp_path) == {"loaded"}
