"""Caches digests in a run directory, so that a resumed run skips rendering images and building finished tasks.

A reply is keyed by pixels, and rendering is slow. The cache maps an image's specification to its pixel digest.
It is cleared when the package or a rendering library changes, so it never hides a changed image.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import xxhash

from pgt_bench.hashing import compute_digest
from pgt_bench.registry import tasks_folder
from pgt_bench.runs.log import AppendOnlyLog, open_append_only_log
from pgt_bench.runs.run_directory import DIGEST_CACHE_FILE

_LIBRARIES = ("pillow", "numpy", "numba", "scipy", "trimesh", "opencv-python-headless", "opencv-python")


class DigestCache:
    def __init__(self, log: AppendOnlyLog, reset: bool) -> None:
        self._log = log
        self._digests: dict[str, str] = {}
        for row in log.read():
            with suppress(TypeError, ValueError):
                self._digests.update([row])
        if reset or self._digests.get("code") != compute_code_digest():
            self._digests = {}
            log.clear()
            log.add(["code", compute_code_digest()])

    def get(self, specification: object) -> str | None:
        """Return the digest that an earlier command added. This command's own entries are not held in memory."""
        return self._digests.get(compute_digest(specification)) if self._digests else None

    def add(self, specification: object, digest: str) -> None:
        if self.get(specification) != digest:
            self._log.add([compute_digest(specification), digest])


@contextmanager
def open_digest_cache(directory: Path, reset: bool) -> Iterator[DigestCache]:
    with open_append_only_log(directory / DIGEST_CACHE_FILE) as log:
        yield DigestCache(log, reset)


@cache
def compute_code_digest() -> str:
    """Hash the code, assets and library versions that turn a specification into items and pixels."""
    hasher = xxhash.xxh3_128()
    for directory in (Path(__file__).parents[1], tasks_folder()):
        for path in sorted(path for path in directory.rglob("*") if path.suffix in (".py", ".yaml", ".npz", ".json")):
            hasher.update(path.read_bytes())
    versions = [[distribution.version for distribution in distributions(name=name)] for name in _LIBRARIES]
    return compute_digest(hasher.hexdigest(), versions)
