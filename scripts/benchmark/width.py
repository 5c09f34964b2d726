"""Each feature on a small and a large input, through each interface that it has."""

import json
import random
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from PIL import Image

from pgt_bench import load_run
from pgt_bench.runs.run_directory import write_samples, write_summary
from pgt_bench.runs.upgrade import score_run
from pgt_bench.scoring.samples import regrade_sample

from .context import BASELINE, BenchmarkCase, BenchmarkContext, Measurements, build_runner_command, get_executable
from .own_tables import write_table

_SIZE_RATIO = 100  # of the large input to the small one
_REPLIES = ("A", "The answer is B.", "It is on the left side of the lamp.", "I cannot tell.")
_LABELS = ("car", "dog", "bottle", "chair", "umbrella", "clock")


def _write_replies(table: Path, row_count: int) -> Path:
    rows = ({"task": table.stem, "id": str(index), "reply": _REPLIES[index % 4]} for index in range(row_count))
    (path := table.with_name(f"replies-{row_count}.jsonl")).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def _write_coco_file(context: BenchmarkContext, image_count: int) -> Path:
    """Write JPEG files with four boxes each, side by side."""
    path = context.directory / "inputs" / f"coco-{image_count}" / "val.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        rng, images, annotations = random.Random(0), [], []
        for index in range(image_count):
            noise = Image.frombytes("RGB", (16, 12), rng.randbytes(16 * 12 * 3))
            noise.resize((640, 480)).save(path.with_name(f"{index}.jpg"))
            images.append({"id": index, "file_name": f"{index}.jpg", "width": 640, "height": 480})
            annotations += [
                {"image_id": index, "category_id": rng.choice(_LABELS), "bbox": [left, 200, 100, 100]}
                for left in range(30, 640, 160)
            ]
        categories = [{"id": label, "name": label} for label in _LABELS]
        path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return path


def _write_runs(context: BenchmarkContext, run_count: int) -> Path:
    """Write runs of rising accuracy on 240 items. Equal runs would need no paired test."""
    context.time_pgt_bench("one-run", *BASELINE, "--tasks", "pgt", "--limit", 48, "--output", "run")
    original, root = load_run(context.get_work_directory("one-run") / "run"), context.directory / "inputs"
    for step in range(run_count):
        if not (directory := root / f"runs-{run_count}" / f"checkpoint-{step}").exists():
            rng, known_share = random.Random(step), step / run_count
            samples = {
                name: [
                    regrade_sample(replace(sample, reply=sample.target)) if rng.random() < known_share else sample
                    for sample in task_samples
                ]
                for name, task_samples in original.samples.items()
            }
            summary = original.summary | {"model": {"name": directory.name, "backend": "hf"}, "capabilities": []}
            run = score_run(directory, summary, summary["tasks"], samples)
            directory.mkdir(parents=True)
            write_samples(directory, (sample for task_samples in samples.values() for sample in task_samples))
            write_summary(directory, run.summary)
    return root / f"runs-{run_count}"


def list_commands(context: BenchmarkContext, row_count: int) -> Iterator[tuple[str, str, list[object]]]:
    """Yield each feature, its input and its command. A command may read the output of an earlier one."""

    def build_command(*arguments: object) -> list[object]:
        return [get_executable("pgt-bench"), *arguments]

    def build_program(statement: str) -> list[object]:
        return [sys.executable, "-c", f"import pgt_bench; pgt_bench.{statement}"]

    table, rows = write_table(context, row_count), f"{row_count:,} rows"
    tasks, output = ("--tasks", table), ("--output", "output")
    yield "A CSV table", rows, build_command(*BASELINE, *tasks, *output)
    yield "A CSV table, Python", rows, build_program(f"evaluate('baseline:random', {str(table)!r})")
    harness_model = ("--model", "pgt-bench", "--model_args", "model=baseline:random")
    yield "A CSV table, lm-eval", rows, build_command("lm-eval", *harness_model, *tasks)
    yield "`--dry-run`", rows, build_command(*BASELINE, *tasks, "--dry-run")
    yield "`validate`", rows, build_command("validate", *tasks)
    yield "`requests`", rows, build_command("requests", "--model", "any", *tasks, *output)
    replies = _write_replies(table, row_count)
    yield "`import`", rows, build_command("import", replies, "--model", "any", *tasks, *output)
    run_directory = context.get_work_directory(_get_work_name("A CSV table", rows)) / "output"
    yield "Report and verdict (`rescore`)", rows, build_command("rescore", run_directory)

    count = max(10, row_count // 10)
    photos = ("--tasks", "photos", "--limit", count, "--coco-annotations", _write_coco_file(context, count))
    yield "`photos`", f"{count:,} images", build_command(*BASELINE, *photos)
    for name in ("grpo", "verl"):
        export = build_command("generate", "--format", name, "--limit", count, *output)
        yield f"`generate --format {name}`", f"{count:,} questions", export
    export_directory = context.get_work_directory(_get_work_name("`generate --format grpo`", f"{count:,} questions"))
    rewards = [*build_runner_command("with_rewards"), export_directory / "output" / "train.parquet", row_count]
    yield "`compute_reward`", f"{row_count:,} completions", rewards

    count = max(3, row_count // 100)
    runs = _write_runs(context, count)
    yield "`compare`", f"{count:,} runs", build_command("compare", runs)
    yield "`rank_runs`, Python", f"{count:,} runs", build_program(f"rank_runs({str(runs)!r})")
    yield "`leaderboard`", f"{count:,} runs", build_command("leaderboard", runs)

    limit = max(2, row_count // 200)
    for group in ("leveled", "hallucination_hard"):
        yield f"`{group}`", f"`--limit {limit}`", build_command(*BASELINE, "--tasks", group, "--limit", limit)
    limit = max(2, row_count // 1000)
    callback = [*build_runner_command("with_callback"), context.checkpoint, context.device, context.dtype, limit]
    yield "`EvalCallback`, with the model", f"{limit} items", callback


def _get_work_name(feature: str, description: str) -> str:
    return "-".join(re.findall(r"\w+", f"width {feature} {description}"))


def measure_width(context: BenchmarkContext, row_count: int) -> Measurements:
    small, large = (list_commands(context, size) for size in (row_count // _SIZE_RATIO, row_count))
    for commands in zip(small, large, strict=True):
        measurements = [
            {"input": description, **context.time_command(_get_work_name(feature, description), command)}
            for feature, description, command in commands
        ]
        yield commands[0][0], dict(zip(("small", "large"), measurements, strict=True))


CASES: dict[str, BenchmarkCase] = {"width": (measure_width, 10_000, 100_000)}
