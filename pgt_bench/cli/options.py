"""Options that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pgt_bench.errors import InputError

TASKS = Option(metavar="T[,T...]", help="Tasks or groups (see `pgt-bench tasks`), a task YAML, or your own table.")
Seed = Annotated[
    int, Option(metavar="S", help="Seeds the generated items, the order of items and options, and sampling.")
]
Data = Annotated[
    Path | None, Option(metavar="DIR", help="Local copies of public benchmarks, in DIR or a subdirectory.")
]
Backend = Annotated[
    str,
    Option(
        metavar="NAME",
        help="hf, vllm, openai or an installed adapter's name. auto selects openai if there is a --base-url, vllm if "
        "it is installed and there is a GPU, and otherwise hf.",
    ),
]
Backgrounds = Annotated[Path | None, Option(metavar="DIR", help="Draw the 2D tasks on your photos.")]
Scenes = Annotated[
    Path | None, Option(metavar="PATH", help="ScanNet scans, a detector's boxes, or your own 3D scenes.")
]
CocoAnnotations = Annotated[
    Path | None, Option(metavar="FILE", help="Your labeled boxes as COCO JSON, for the `photos` tasks.")
]
CocoImages = Annotated[
    Path | None, Option(metavar="DIR", help="The images of --coco-annotations. By default, the file's directory.")
]
Limit = Annotated[
    int | None,
    Option(
        metavar="N",
        help="Items per task, rounded up to whole twins and sets. By default 200 generated ones, or a whole benchmark.",
    ),
]
ModelArguments = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="An adapter or processor setting. May be repeated.")
]
ImageDirectory = Annotated[
    Path | None, Option(metavar="DIR", help="Root of the instructions' image paths. By default, the file's directory.")
]


def parse_model_arguments(texts: list[str] | None) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for key, value in map(_parse_model_argument, texts or ()):
        if key in arguments:
            raise InputError(f"--model-arg {key} is given more than once.")
        arguments[key] = value
    return arguments


def _parse_model_argument(text: str) -> tuple[str, Any]:
    """Parse KEY=VALUE. The value is JSON (Python's True, False and None too), or else text."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--model-arg takes KEY=VALUE, and '{text}' has no '='.")
    try:
        return key, json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except ValueError:
        return key, value
