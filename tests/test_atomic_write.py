"""Atomic writes keep the old file until the new content is on disk."""

import errno
import os

import pytest

from pgt_bench.atomic_write import write_text_atomically
from pgt_bench.errors import RunStoppedError


def test_new_content_is_synced_before_it_replaces_the_old(tmp_path, monkeypatch):
    path = tmp_path / "summary.json"
    path.write_text("old")
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_size, path.read_text())))
    write_text_atomically(path, ["newer"])
    assert synced == [(len("newer"), "old")]
    assert path.read_text() == "newer"


def test_failed_sync_keeps_the_old_file(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "summary.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(RunStoppedError, match="No space left"):
        write_text_atomically(path, ["newer"])
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"summary.json": "old"}
