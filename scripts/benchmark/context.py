"""State shared by all benchmark cases: the settings, one checkpoint for all runners, and process timing."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pgt_bench.types import LoadedImage

RUNNERS_DIRECTORY = Path(__file__).with_name("runners")
Measurement = dict[str, Any]
Measurements = Iterator[tuple[str, Measurement]]
# A row's function, its size on a CPU, and its size on a GPU.
BenchmarkCase = tuple[Callable[["BenchmarkContext", int], Measurements], int, int]
BASELINE = ("--model", "baseline:random")
# No runner waits for a network, or reports to one.
_OFFLINE_ENVIRONMENT = {
    **dict.fromkeys(("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "VLLM_NO_USAGE_STATS"), "1"),
    "WANDB_MODE": "disabled",
    "VLLM_HOST_IP": "127.0.0.1",
}


@dataclass
class BenchmarkContext:
    directory: Path
    model: str
    device: str
    data: Path | None
    lmms_python: Path | None
    batch_sizes: Sequence[int]
    peers: Sequence[str]  # empty selects all that are installed
    peer_stride: int
    recipe: str

    @property
    def dtype(self) -> str:
        return "float32" if self.device == "cpu" else "bfloat16"

    @cached_property
    def checkpoint(self) -> Path:
        """The preset's weights, with its image settings saved in the processor, since no peer takes them."""
        directory = self.directory / "checkpoint"
        if not (directory / "config.json").exists():
            from huggingface_hub import snapshot_download
            from pgt_bench.model_adapters.common.chat import load_chat_format
            from pgt_bench.model_adapters.common.local import resolve_local_model

            local = resolve_local_model(self.model, {})
            chat = load_chat_format(local, local.settings)
            for setting, value in chat.settings.items():
                setattr(chat.processor.image_processor, setting, value)
            chat.processor.save_pretrained(directory)
            names = ["model*.safetensors*", "generation_config.json", "config.json"]
            source = snapshot_download(
                local.checkpoint.source, revision=local.checkpoint.revision, allow_patterns=names
            )
            for path in (path for name in names for path in Path(source).glob(name)):
                (directory / path.name).symlink_to(path.resolve())
        return directory

    def time_command(self, name: str, command: Sequence[object]) -> Measurement:
        """Return the time, memory and recorded values of `command`. The result is cached under `name`."""
        work_directory = self.get_work_directory(name)
        cache_path = work_directory / "figures.json"
        if not cache_path.exists():
            shutil.rmtree(work_directory, ignore_errors=True)
            work_directory.mkdir(parents=True)
            with (work_directory / "log.txt").open("w") as log:
                measure = [sys.executable, "-S", RUNNERS_DIRECTORY / "measure.py", *map(str, command)]
                process = subprocess.run(
                    measure, cwd=work_directory, env=os.environ | _OFFLINE_ENVIRONMENT, stdout=log, stderr=log
                )
            if process.returncode:
                raise RuntimeError(f"{name} failed. See {work_directory / 'log.txt'}.")
            parts = [path for name in ("notes.json", "measured.json") if (path := work_directory / name).exists()]
            cache_path.write_text(
                json.dumps({key: value for path in parts for key, value in read_json_file(path).items()})
            )
        return dict(read_json_file(cache_path))

    def time_pgt_bench(self, name: str, *arguments: object) -> Measurement:
        return self.time_command(name, [get_executable("pgt-bench"), *arguments])

    def get_work_directory(self, name: str) -> Path:
        return self.directory / "work" / name

    def export_questions(self, name: str, rows: Iterable[tuple[Sequence[LoadedImage], Measurement]]) -> Path:
        """Write questions as JSON lines with `images`. Images are prerendered and uncompressed, favoring the peers."""
        path, image_directory = self.directory / "inputs" / f"{name}.jsonl", self.directory / "inputs" / "pictures"
        if not path.exists():
            image_directory.mkdir(parents=True, exist_ok=True)
            lines = []
            for images, row in rows:
                files = [image_directory / f"{loaded_image.digest}.bmp" for loaded_image in images]
                for loaded_image, file in zip(images, files, strict=True):
                    if not file.exists():
                        loaded_image.image.save(file)
                lines.append(json.dumps({**row, "images": list(map(str, files))}) + "\n")
            path.write_text("".join(lines))
        return path


def read_json_file(path: Path) -> Any:
    text = path.read_text()
    return [json.loads(line) for line in text.splitlines()] if path.suffix == ".jsonl" else json.loads(text)


def get_executable(name: str) -> Path:
    return Path(sys.executable).with_name(name)


def build_runner_command(name: str, python: Path | None = None) -> list[object]:
    return [python.absolute() if python else sys.executable, RUNNERS_DIRECTORY / f"{name}.py"]
