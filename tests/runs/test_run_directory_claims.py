"""What a command may replace or delete in a run directory."""

import pytest
from PIL import Image

from pgt_bench import evaluate
from pgt_bench.errors import InputError
from pgt_bench.pictures.backgrounds import PhotoCollection
from tests.support.fake_adapter import FakeAdapter


def score_model(model, run_directory, limit=2, **options):
    return evaluate(model, "pgt_count", output=run_directory, limit=limit, quiet=True, **options)


def test_abandoned_overwrite_does_not_replace_a_finished_run(tmp_path):
    replies = ["1"]

    def reply_then_interrupt(_request):
        if not replies:
            raise KeyboardInterrupt
        return replies.pop()

    score_model("baseline:first", tmp_path)
    with pytest.raises(KeyboardInterrupt):
        score_model(FakeAdapter(reply_then_interrupt), tmp_path, overwrite=True)
    score_model("baseline:first", tmp_path)
    expected_log = (tmp_path / "replies.jsonl").read_text()
    with pytest.raises(InputError, match="another model"):
        score_model(FakeAdapter(lambda _: "1"), tmp_path)
    assert (tmp_path / "replies.jsonl").read_text() == expected_log


def test_failed_run_keeps_a_symlink_whose_target_did_not_exist(tmp_path):
    def refuse_key(_request):
        raise InputError("refused the key")

    (link := tmp_path / "replies.jsonl").symlink_to(tmp_path / "target.jsonl")
    with pytest.raises(InputError, match="refused the key"):
        score_model(FakeAdapter(refuse_key), tmp_path)
    assert link.is_symlink()


def test_run_with_another_photo_split_is_replaced_only_by_overwrite(tmp_path, monkeypatch):
    (backgrounds := tmp_path / "photos").mkdir()
    for index in range(2):
        Image.linear_gradient("L").rotate(90 * index).save(backgrounds / f"{index}.png")
    run_directory = tmp_path / "run"
    monkeypatch.setattr(PhotoCollection, "select_split", lambda self, _split: self.photos[:1])
    score_model("baseline:first", run_directory, backgrounds=backgrounds)
    score_model("baseline:first", run_directory, limit=4, backgrounds=backgrounds)
    expected_samples = (run_directory / "samples.jsonl").read_text()
    monkeypatch.setattr(PhotoCollection, "select_split", lambda self, _split: self.photos[1:])
    with pytest.raises(InputError, match="other items of pgt_count"):
        score_model("baseline:first", run_directory, limit=6, backgrounds=backgrounds)
    assert (run_directory / "samples.jsonl").read_text() == expected_samples
    score_model("baseline:first", run_directory, backgrounds=backgrounds, overwrite=True)
    assert (run_directory / "samples.jsonl").read_text() != expected_samples
