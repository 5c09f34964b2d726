"""Input beyond a documented limit is rejected by name, in a process with too little memory and CPU time to read it."""

import json
import os
import pickle
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from PIL import Image

from pgt_bench.errors import InputError
from pgt_bench.inputs.json_files import MAX_RECORD_LENGTH
from pgt_bench.inputs.text import MAX_BINARY_BYTES, MAX_TEXT_BYTES
from pgt_bench.inputs.yaml_files import MAX_YAML_BYTES, MAX_YAML_DEPTH, MAX_YAML_VALUES, read_yaml
from pgt_bench.pictures.loading import MAX_IMAGE_PIXELS, read_image
from pgt_bench.scenes import limits
from pgt_bench.training.instructions import open_instructions

RESOURCE_LIMITED_SCRIPT = """
import json, resource, sys
from pathlib import Path
from pgt_bench.errors import InputError
from pgt_bench.inputs import read_json, read_json_lines, read_rows, read_yaml
from pgt_bench.inputs.records import read_records
from pgt_bench.pictures.loading import build_file_picture
from pgt_bench.registry import find_task
import pgt_bench.task_kit.user_items

readers = {
    ".png": lambda path: build_file_picture(path).draw(),
    ".yaml": read_yaml,
    ".json": read_json,
    ".jsonl": lambda path: find_task(str(path)).open(),
    ".csv": lambda path: list(read_rows(path, ["a"])),
    ".records": lambda path: list(read_records(path)),
}
in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 240 * 10**6,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
messages = {}
for path in Path(sys.argv[1]).iterdir():
    try:
        readers[path.suffix](path)
    except InputError as error:
        messages[path.name] = str(error)
print(json.dumps(messages))
"""


def build_png_header(width, height):
    """Return a PNG whose header declares this size, with no pixel data."""
    chunks = [b"IHDR" + struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(b"\0"), b"IEND"]
    parts = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def build_alias_chain(entry):
    return "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {entry.format(n=n)}\n" for n in range(60))


# An integer denotes a sparse file of that size.
OVERSIZED_FILES = {
    "pixels.png": (build_png_header(20_000, 20_000), "more than 178,956,970 pixels"),
    "large.png": (MAX_BINARY_BYTES * 50, "may have 1,000 MB"),
    "large.yaml": (MAX_YAML_BYTES + 1, "may have 1 MB"),
    "deep.yaml": ("\na: " + "[" * 33 + "]" * 33, "line 2: values may be nested 32 deep"),
    "deeper.yaml": ("\na:\n" + "- " * 400_000, "line 3"),
    "aliases.yaml": (build_alias_chain("[*a{n}, *a{n}]"), "line 15: a file may hold 100,000 values"),
    "merges.yaml": (build_alias_chain("{{<<: [*a{n}, *a{n}]}}"), "a file may hold 100,000 values"),
    "chain.yaml": (build_alias_chain("[*a{n}]"), "nested 32 deep"),
    "cycle.yaml": ("a: &a [*a]", "nested 32 deep"),
    "large.json": (MAX_TEXT_BYTES + 1, "may have 250 MB"),
    "deep.json": ("[" * 10**6, "nested too deeply"),
    "number.json": ("9" * 10**6, "enormous number"),
    "line.jsonl": (MAX_TEXT_BYTES, "line 1: a line may have 33,554,432 characters"),
    "deep.jsonl": ("\n" + '{"a":' * 10**6, "line 2: the JSON is nested too deeply"),
    "large.csv": (MAX_TEXT_BYTES + 1, "may have 250 MB"),
    "deep.records": ('{"a":' * 10**6, "nested too deeply"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS needs Linux")
def test_oversized_input_is_rejected_within_memory_and_cpu_limits(tmp_path):
    for name, (content, _) in OVERSIZED_FILES.items():
        with (tmp_path / name).open("w" if isinstance(content, str) else "wb") as file:
            (file.truncate if isinstance(content, int) else file.write)(content)
    result = subprocess.run(
        [sys.executable, "-c", RESOURCE_LIMITED_SCRIPT, tmp_path], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    messages = json.loads(result.stdout)
    for name, (_, message) in OVERSIZED_FILES.items():
        assert name in messages[name] and message in messages[name]


def test_pixel_limit_applies_when_pillow_limit_is_disabled(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    with pytest.raises(InputError, match="Scale it down"):
        read_image(build_png_header(MAX_IMAGE_PIXELS // 10_000 + 1, 10_000), "large")


def test_read_yaml_accepts_max_depth(tmp_path):
    lists = "[" * (MAX_YAML_DEPTH - 1) + "1" + "]" * (MAX_YAML_DEPTH - 1)
    (tmp_path / "deep.yaml").write_text(f"a: {lists}")
    assert read_yaml(tmp_path / "deep.yaml") == {"a": json.loads(lists)}


class MkdirOnUnpickle:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("source", ["train.pkl", ".", "pandas"])
def test_instruction_data_is_never_unpickled(tmp_path, monkeypatch, source):
    (tmp_path / "train.pkl").write_bytes(pickle.dumps(MkdirOnUnpickle(tmp_path / "made")))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError):
        open_instructions(source)
    assert not (tmp_path / "made").exists()


def test_manual_states_every_limit():
    page = (Path(__file__).parents[2] / "docs/reference/inputs.md").read_text()
    counts = (MAX_IMAGE_PIXELS, MAX_RECORD_LENGTH, MAX_YAML_VALUES, limits.MAX_ELEMENT_COUNT, limits.MAX_OBJECT_COUNT)
    sizes = (f"{size // 10**6:,} MB" for size in (MAX_BINARY_BYTES, MAX_TEXT_BYTES, MAX_YAML_BYTES))
    for expected in (*map("{:,}".format, counts), *sizes, f"{MAX_YAML_DEPTH} levels", f"{limits.MAX_SCENE_WIDTH} m"):
        assert f" {expected}" in page
