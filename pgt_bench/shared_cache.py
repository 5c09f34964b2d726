"""What successive evaluations in one process share: opened tasks, pixels, image features and a loaded model."""

import gc
import pickle
import shutil
import sys
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cached_property
from tempfile import TemporaryFile, gettempdir
from threading import Lock
from typing import IO, Any, cast

_MAX_DISK_FRACTION = 1 / 8  # of the free space, for each `DiskCache`; a trainer may be writing checkpoints there


class DiskCache:
    """Pickled values in an anonymous temporary file, which no other process can open and no kill leaves behind.

    It is thread-safe. Beyond `max_bytes` nothing is added: every evaluation reads the keys in the same order, so
    evicting the oldest would make every look-up a miss.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._used_bytes = max_bytes, 0
        self._offsets: dict[Hashable, int] = {}
        self._namespace: Hashable = None
        self._lock = Lock()

    @cached_property
    def _file(self) -> IO[bytes]:
        self._max_bytes = min(self._max_bytes, int(shutil.disk_usage(gettempdir()).free * _MAX_DISK_FRACTION))
        file = TemporaryFile(buffering=0)  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, file.close)
        return file

    def select_namespace(self, namespace: Hashable) -> None:
        """Drop all values if `namespace`, a digest of the function that computes them, has changed."""
        with self._lock:
            if namespace != self._namespace:
                self._namespace, self._offsets, self._used_bytes = namespace, {}, 0

    def get(self, key: Hashable) -> Any:
        """Return a copy of the value, or None."""
        with self._lock:
            if key not in self._offsets:
                return None
            self._file.seek(self._offsets[key])
            return pickle.load(self._file)

    def put(self, key: Hashable, value: object) -> None:
        if self._used_bytes >= self._max_bytes:
            return
        content = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        with self._lock, suppress(OSError):  # a value that cannot be stored is computed again
            self._file.seek(self._used_bytes)
            if self._file.write(content) == len(content):
                self._offsets[key] = self._used_bytes
                self._used_bytes += len(content)

    def get_or_compute[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if (value := self.get(key)) is None:
            self.put(key, value := compute())
        return cast(Value, value)


class SharedCache:
    """Valid only for evaluations that have the same tasks, seed and source options."""

    def __init__(self) -> None:
        self.opened_tasks: dict[bool, Any] = {}  # by whether the model receives images
        self.pixels = DiskCache(8 * 2**30)  # about 11,000 generated images
        self.processor_outputs = DiskCache(4 * 2**30)  # read only after the vision encoder has changed
        self.features = DiskCache(16 * 2**30)
        self._models: dict[Hashable, Any] = {}  # at most one
        self._has_loaded_model = False

    def load_model[Model](self, key: Hashable, load: Callable[[], Model]) -> Model:
        """Return the model that is loaded for `key`, or else release the current one and call `load`."""
        if key not in self._models:
            self.release_model()
        if self._has_loaded_model:
            _free_unreferenced_memory()
        if key not in self._models:
            self._has_loaded_model = True
            self._models[key] = load()
            gc.freeze()  # later collections then skip the million objects of torch and transformers
        return cast(Model, self._models[key])

    def release_model(self) -> None:
        if self._models:
            self._models.clear()
            gc.unfreeze()


def _free_unreferenced_memory() -> None:
    """Models have reference cycles, and torch keeps freed GPU memory from other processes, such as vLLM's engine."""
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
