"""Cases that need no model: item generation, startup, long runs and large photos."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from .context import BASELINE, BenchmarkCase, BenchmarkContext, Measurements, build_runner_command, get_executable

_REPEATS = 3
_PHOTO_SIZE = (6000, 4000)  # 24 megapixels


def measure_item_generation(context: BenchmarkContext, item_count: int) -> Measurements:
    for tasks, limit in (("pgt", item_count), ("rooms", item_count // 20), ("hope", item_count // 10)):
        yield (
            tasks,
            context.time_command(f"making-{tasks}-{limit}", [*build_runner_command("make_items"), tasks, limit]),
        )


def measure_startup(context: BenchmarkContext, _: int) -> Measurements:
    """Yield the median of `_REPEATS` runs of each command."""
    first_request = [*build_runner_command("first_request"), get_executable("pgt-bench")]
    commands: dict[str, list[object]] = {
        "--help": [get_executable("pgt-bench"), "--help"],
        "tasks": [get_executable("pgt-bench"), "tasks"],
        "a baseline's first reply, generated": [*first_request, "baseline", "generated"],
        "a server's first request, generated": [*first_request, "server", "generated"],
        "a baseline's first reply, hallucination": [*first_request, "baseline", "hallucination"],
    }
    for index, (label, command) in enumerate(commands.items()):
        repeats = [context.time_command(f"start-{index}-{repeat}", command) for repeat in range(_REPEATS)]
        yield (
            label,
            {
                "seconds": sorted(measurement.get("first_request", measurement["seconds"]) for measurement in repeats)[
                    _REPEATS // 2
                ]
            },
        )


def _build_run_options(context: BenchmarkContext, item_count: int) -> list[object]:
    run_directory = context.get_work_directory(f"run-{item_count}") / "run"
    return [*BASELINE, "--tasks", "pgt", "--limit", item_count // 5, "--output", run_directory]


def measure_memory(context: BenchmarkContext, item_count: int) -> Measurements:
    """Run five tasks, with a tenth of `item_count` items and with all of them."""
    for total in (item_count // 10, item_count):
        options = _build_run_options(context, total)
        yield f"A run of {total:,} items", context.time_pgt_bench(f"run-{total}", *options)
    rescoring = context.time_pgt_bench(f"rescore-{item_count}", "rescore", options[-1])
    yield f"Grades, report and verdict of {item_count:,} items (`rescore`)", rescoring


def measure_many_items(context: BenchmarkContext, item_count: int) -> Measurements:
    options = _build_run_options(context, item_count)
    context.time_pgt_bench(f"run-{item_count}", *options)
    yield f"A finished run of {item_count:,} items again", context.time_pgt_bench(f"rerun-{item_count}", *options)
    for command in ("compare", "check"):
        yield f"`{command}`", context.time_pgt_bench(f"{command}-{item_count}", command, options[-1], options[-1])


def _write_photo_items(context: BenchmarkContext, photo_count: int) -> Path:
    """Write large JPEG files and four questions about each, ordered so that those of one photo are not adjacent."""
    path = context.directory / "inputs" / f"photos-{photo_count}" / "photos.jsonl"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        grain = np.random.default_rng(0).integers(48, 80, (*_PHOTO_SIZE[::-1], 1), dtype=np.uint8)  # 5 MB files
        for index in range(photo_count):
            noise = np.random.default_rng(index).integers(0, 256, (40, 60, 3), dtype=np.uint8)
            shapes = np.asarray(Image.fromarray(noise // 2).resize(_PHOTO_SIZE, Image.Resampling.NEAREST))
            Image.fromarray(shapes + grain).save(path.with_name(f"{index}.jpg"))
        rows = [
            {"image": f"{index}.jpg", "question": f"Is the {side} half the brighter?", "answer": "yes"}
            for side in ("left", "right", "upper", "lower")
            for index in range(photo_count)
        ]
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def measure_large_photos(context: BenchmarkContext, photo_count: int) -> Measurements:
    items_path = _write_photo_items(context, photo_count)
    options = [
        *BASELINE,
        "--tasks",
        items_path,
        "--output",
        context.get_work_directory(f"photos-{photo_count}") / "run",
    ]
    yield f"{4 * photo_count} questions about {photo_count}", context.time_pgt_bench(f"photos-{photo_count}", *options)
    yield "the same command again", context.time_pgt_bench(f"photos-again-{photo_count}", *options)
    yield "preview", context.time_pgt_bench(f"preview-{photo_count}", "preview", "--tasks", items_path)
    backgrounds = [*BASELINE, "--tasks", "pgt", "--limit", 48, "--backgrounds", items_path.parent]
    yield "240 items drawn on them", context.time_pgt_bench(f"backgrounds-{photo_count}", *backgrounds)


CASES: dict[str, BenchmarkCase] = {
    "making": (measure_item_generation, 200, 200),
    "start": (measure_startup, 0, 0),
    "memory": (measure_memory, 100_000, 100_000),
    "many_items": (measure_many_items, 100_000, 100_000),
    "large_photos": (measure_large_photos, 16, 16),
}
