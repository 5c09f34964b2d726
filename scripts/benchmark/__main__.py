"""python -m scripts.benchmark --help"""

import json
import os
import platform
import traceback
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from pgt_bench.atomic_write import write_text_atomically

from . import cluster, commands, evaluation, own_tables, training, width
from .context import BenchmarkContext
from .tables import format_sections

CASES = evaluation.CASES | training.CASES | width.CASES | commands.CASES | cluster.CASES | own_tables.CASES


def main(
    output: Annotated[Path, Option(help="Holds the inputs, each process's log, and results.json.")],
    rows: Annotated[str, Option(help=f"Some of: {', '.join(CASES)}.")] = ",".join(CASES),
    size: Annotated[list[str] | None, Option(metavar="ROW=N", help="Another size for a row.")] = None,
    model: Annotated[str, Option(help="A preset. Every runner gets its image settings.")] = "smolvlm",
    device: Annotated[str, Option(help="cpu or cuda.")] = "cpu",
    data: Annotated[Path | None, Option(help="A directory that contains What'sUp A.")] = None,
    lmms_python: Annotated[Path | None, Option(help="The python of a venv that has lmms-eval.")] = None,
    batch_sizes: Annotated[str | None, Option(help="Batch sizes to try: 1,4,8, or on a GPU 8,32,128.")] = None,
    peer: Annotated[list[str] | None, Option(help="Run only this peer, such as lmms-eval or lm-eval.")] = None,
    peer_stride: Annotated[
        int, Option(min=1, metavar="N", help="Ask a peer every Nth question, and scale its time to all of them.")
    ] = 1,
    recipe: Annotated[str, Option(help="For the training row, which takes its first examples.")] = "default",
) -> None:
    """Time whole processes, one at a time. Measurements are cached, so the same command resumes."""
    sizes = {name: int(number) for name, _, number in (text.partition("=") for text in size or ())}
    if unknown := sorted({*rows.split(","), *sizes} - CASES.keys()):
        raise typer.BadParameter(f"There is no row '{unknown[0]}'.")
    peer_batch_sizes = [
        int(number) for number in (batch_sizes or ("1,4,8" if device == "cpu" else "8,32,128")).split(",")
    ]
    peer_options = lmms_python, peer_batch_sizes, peer or (), peer_stride
    context = BenchmarkContext(output.resolve(), model, device, data and data.resolve(), *peer_options, recipe)
    path = context.directory / "results.json"
    results = json.loads(path.read_text()) if path.exists() else {"setup": _describe_setup(context), "rows": {}}
    if results["setup"] != _describe_setup(context):
        raise typer.BadParameter(f"{output} holds measurements of another setup. Choose another --output.")
    failed = []
    for name in rows.split(","):
        measure, cpu_size, gpu_size = CASES[name]
        try:
            for label, measurement in measure(context, sizes.get(name, cpu_size if device == "cpu" else gpu_size)):
                results["rows"].setdefault(name, {})[label] = measurement
                write_text_atomically(path, [json.dumps(results, indent=1), "\n"])
                print(f"{name}, {label}: {measurement}", flush=True)
        except Exception:  # one peer's crash must not abort the other rows
            traceback.print_exc()
            failed.append(name)
    print(*filter(None, format_sections(results["rows"]).values()), sep="\n")
    if failed:
        raise SystemExit(f"These rows failed: {', '.join(failed)}.")


def _describe_setup(context: BenchmarkContext) -> dict[str, object]:
    libraries = {name: version(name) for name in ("pgt-bench", "torch", "transformers", "lm-eval", "trl")}
    machine = {"system": platform.system(), "cores": os.process_cpu_count()}
    settings = {"model": context.model, "device": context.device, "python": platform.python_version()}
    return {**settings, **libraries, **machine}


if __name__ == "__main__":
    typer.run(main)
