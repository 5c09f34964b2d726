"""Startup code of `pgt-bench` and `pgt-train`: logs to standard error, and maps errors to an exit status."""

import gc
import logging
import re
import shlex
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from typer import Exit, Typer
from typer.core import TyperOption
from typer.main import get_command

from pgt_bench.errors import InputError, PgtBenchError, RunStoppedError

_INTERRUPTED_STATUS = 130  # typer's exit status after Ctrl-C


def create_app() -> Typer:
    return Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, no_args_is_help=True)


def launch_app(app: Typer, name: str) -> None:
    logger = logging.getLogger("pgt_bench")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    gc.set_threshold(20_000)  # importing torch and transformers makes a million objects, and none is garbage
    try:
        command = get_command(app)
        _reject_repeated_options(command, sys.argv[1:])
        command(prog_name=name)
    except PgtBenchError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except SystemExit as error:
        # Only a command's own `Exit(1)` is a regression. Libraries also exit with 1: on a closed pipe, for example.
        if error.code == _INTERRUPTED_STATUS:
            print("Stopped.", file=sys.stderr)
        elif isinstance(error.code, str):
            print(error.code, file=sys.stderr)
        elif error.code != 1 or isinstance(error.__context__, Exit):
            raise
        sys.exit(RunStoppedError.exit_status)


def _reject_repeated_options(command: Any, arguments: list[str]) -> None:
    """The parser keeps only the last value of a single-value option, so the others would be dropped silently."""
    context = command.context_class(command, resilient_parsing=True, **command.context_settings)
    _, remaining, parameters = command.make_parser(context).parse_args(list(arguments))
    for parameter, count in Counter(parameters).items():
        if count > 1 and isinstance(parameter, TyperOption) and not (parameter.multiple or parameter.is_flag):
            hint = " Separate its values with commas." if "[," in (parameter.metavar or "") else ""
            raise InputError(f"{parameter.opts[0]} is given {count} times, and may be given once.{hint}")
    if remaining and (subcommand := getattr(command, "commands", {}).get(remaining[0])):
        _reject_repeated_options(subcommand, remaining[1:])


@contextmanager
def add_resume_hint(hint: str) -> Iterator[None]:
    """Append `hint` to the error message after Ctrl-C or a RunStoppedError."""
    try:
        yield
    except KeyboardInterrupt:
        raise RunStoppedError(f"Stopped. {hint}") from None
    except RunStoppedError as error:
        raise RunStoppedError(f"{error}\n{hint}") from error


def format_command_line(name: str) -> str:
    """Return the command line without any password or query in a URL, since it is stored in the run directory."""
    words = (re.sub(r"(?<=://)[^/]*@|(?<=.)\?.*", "", word) if "://" in word else word for word in sys.argv[1:])
    return shlex.join([name, *words])
