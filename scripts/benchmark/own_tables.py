"""Cases for a user's large tables: the time to a server's first request, and a whole run of a baseline."""

import base64
import csv
import json
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from .context import BenchmarkCase, BenchmarkContext, Measurements, build_runner_command, get_executable

_IMAGE_COUNT = 1000  # files, which the many rows share


def _measure_table(context: BenchmarkContext, path: Path, runs_fully: bool = True) -> Measurements:
    executable = get_executable("pgt-bench")
    first_request = [*build_runner_command("first_request"), executable, "server", path]
    yield f"{path.name}, first request", context.time_command(f"first-{path.name}", first_request)
    if runs_fully:
        command = [executable, "--model", "baseline:random", "--tasks", path, "--output", "run"]
        yield f"{path.name}, whole run", context.time_command(f"whole-{path.name}", command)


def _build_row(index: int, image: str) -> dict[str, object]:
    question = f"Is object {index} to the left or to the right of the lamp?"
    options = {"A": "left", "B": "right", "answer": "AB"[index % 2]}
    return {"index": index, "image": image, "question": question, **options, "category": f"site {index % 7}"}


def _get_input_directory(context: BenchmarkContext) -> Path:
    (directory := context.directory / "inputs" / "tables").mkdir(parents=True, exist_ok=True)
    return directory


def write_table(context: BenchmarkContext, row_count: int) -> Path:
    """Write a CSV file, with the same rows as JSON Lines beside it. Rows that share an image are not adjacent."""
    directory = _get_input_directory(context)
    for index in range(min(row_count, _IMAGE_COUNT)):
        Image.new("RGB", (64, 64), (index % 256, index // 256, 0)).save(directory / f"{index}.png")
    rows = [_build_row(index, f"{index % _IMAGE_COUNT}.png") for index in range(row_count)]
    with (csv_path := directory / f"rows-{row_count}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([list(rows[0]), *(row.values() for row in rows)])
    csv_path.with_suffix(".jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return csv_path


def measure_many_rows(context: BenchmarkContext, row_count: int) -> Measurements:
    csv_path = write_table(context, row_count)
    yield from _measure_table(context, csv_path)
    yield from _measure_table(context, csv_path.with_suffix(".jsonl"), runs_fully=False)


def measure_large_tsv(context: BenchmarkContext, megabytes: int) -> Measurements:
    """Write VLMEvalKit's layout, with a JPEG of about 150 kB in each row. Bytes after its end make each distinct."""
    buffer, path = BytesIO(), _get_input_directory(context) / f"images-{megabytes}.tsv"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (440, 600, 3), np.uint8)).save(buffer, "JPEG")
    with path.open("w") as file:
        file.write("\t".join(_build_row(0, "")) + "\n")
        for index in range(megabytes * 10**6 * 3 // (4 * buffer.tell()) + 1):
            image = base64.b64encode(buffer.getvalue() + str(index).encode()).decode()
            file.write("\t".join(map(str, _build_row(index, image).values())) + "\n")
    yield from _measure_table(context, path)
    path.unlink()


CASES: dict[str, BenchmarkCase] = {
    "many_rows": (measure_many_rows, 100_000, 100_000),
    "large_tsv": (measure_large_tsv, 2000, 2000),
}
