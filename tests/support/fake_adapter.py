"""Fake model adapters, a small user task, and helpers that run the command line."""

import json
import subprocess
import sys
from pathlib import Path

from PIL import Image

from pgt_bench.pictures.loading import build_loaded_image
from pgt_bench.prompts import build_prompt, list_rotations
from pgt_bench.registry import first_items, select_tasks
from pgt_bench.types import Reply

COLORS = ["red", "green", "blue", "yellow"]


class FakeAdapter:
    """A model adapter that replies with `script(request)`: text, or a Reply."""

    def __init__(self, script, name="scripted"):
        self.script = script
        self.identity = {"name": name, "backend": "scripted"}
        self.requests = []

    def generate(self, requests):
        for request in requests:
            reply = self.script(request)
            self.requests.append(request)
            yield reply if isinstance(reply, Reply) else Reply(request.key, reply)


def build_oracle_adapter(tasks, limit, script=lambda item: item.answer.target, name="oracle", **sources):
    """Return an adapter that recognizes each item by its pixels and prompt, and replies with `script(item)`."""
    items = {}
    for task in select_tasks(tasks):
        for item in first_items(task.open(**sources), limit):
            image_digests = tuple(build_loaded_image(picture.draw()).digest for picture in item.pictures)
            items.update(
                {(image_digests, build_prompt(rotated_item)): rotated_item for rotated_item in list_rotations(item)}
            )
    return FakeAdapter(
        lambda request: script(items[tuple(frame.digest for frame in request.frames), request.prompt]), name
    )


def write_color_items(directory, count=12, name="colours"):
    """Write a user task that asks for the color of a solid image. Each image has a different size."""
    rows = []
    for index in range(count):
        color = COLORS[index % len(COLORS)]
        Image.new("RGB", (40 + index, 30), color).save(directory / f"{index}.png")
        rows.append({"image": f"{index}.png", "question": "Which colour is this?", "options": COLORS, "answer": color})
    return write_rows(directory / f"{name}.jsonl", rows)


def get_color_name(image):
    return {(255, 0, 0): "red", (0, 128, 0): "green", (0, 0, 255): "blue", (255, 255, 0): "yellow"}[
        image.getpixel((0, 0))
    ]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def drop_timestamp(summary):
    return {key: value for key, value in summary.items() if key != "finished_at"}


def build_command(*arguments):
    return [str(Path(sys.executable).with_name("pgt-bench")), *map(str, arguments)]


def run_pgt_bench(*arguments, **options):
    return subprocess.run(build_command(*arguments), capture_output=True, text=True, check=False, **options)
