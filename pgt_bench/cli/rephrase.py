"""The `run_rephrase_command` command, which rewrites annotation files with a language model."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from pgt_bench.cli.launch import add_resume_hint
from pgt_bench.cli.options import Backend, ModelArguments, parse_model_arguments
from pgt_bench.errors import RunStoppedError


def run_rephrase_command(
    annotations: Annotated[Path, Argument(help="Annotation JSON, from `generate` or Robin3D. It is left untouched.")],
    model: Annotated[str, Option(metavar="M", help="A chat model: a hub id, a directory, or a server's model name.")],
    output: Annotated[Path, Option(metavar="DIR", help="A new or empty directory, or one to resume.")],
    limit: Annotated[int | None, Option(metavar="N", min=1, help="Sentences to send. By default, all.")] = None,
    per_template: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Of sentences that differ only in classes, send N; the rest reuse a rewrite."),
    ] = None,
    originals: Annotated[
        Literal["drop", "keep", "replace"],
        Option(help="Drop the input's rows, keep them, or replace the rewritten ones."),
    ] = "drop",
    temperatures: Annotated[
        str | None, Option(metavar="T[,T...]", help="Each sentence gets one. By default, Robin3D's 1.1,1.2,1.3.")
    ] = None,
    seed: Annotated[int, Option(metavar="S", help="Chooses the temperatures and the sampling.")] = 0,
    backend: Backend = "auto",
    base_url: Annotated[str | None, Option(metavar="URL", help="An OpenAI-compatible server.")] = None,
    max_tokens: Annotated[
        int, Option(metavar="N", min=1, help="Tokens per reply. Raise it for a reasoning model.")
    ] = 96,
    model_arg: ModelArguments = None,
) -> None:
    """Rewrite descriptions and questions in other words, and keep the rewrites that mean the same.

    \b
    Example:
      pgt-bench rephrase rig/annotations.json --model HuggingFaceTB/SmolLM2-1.7B-Instruct --output reworded --limit 60
    """
    from pgt_bench.adapter_registry import open_adapter
    from pgt_bench.data_engine.rephrase_prompts import TEMPERATURES, parse_temperatures
    from pgt_bench.data_engine.rephrasing import REWRITES_FILE, ROWS_FILE, RephrasingJob

    temperature_values = TEMPERATURES if temperatures is None else parse_temperatures(temperatures)
    adapter = open_adapter(model, backend, base_url, parse_model_arguments(model_arg))
    job = RephrasingJob(annotations, adapter, seed, limit, per_template, max_tokens, temperature_values)
    with add_resume_hint("Finished replies are kept, and the same command resumes."):
        result = job.run(output, originals)
        if result.acceptance_rate is not None:
            accepted, answered = result.accepted.total(), result.answered.total()
            print(f"Accepted {accepted:,} of {answered:,} rewrites ({result.acceptance_rate:.1%}).")
        for reason, count in result.rejected.most_common():
            print(f"{count:>9,}  {reason}")
        print(f"{result.rows.total():,} rows rewritten: {output / ROWS_FILE}")
        print(f"Each rewrite with its verdict: {output / REWRITES_FILE}")
        if result.failed:
            raise RunStoppedError(f"{result.failed:,} requests failed. {result.first_error or ''}")
