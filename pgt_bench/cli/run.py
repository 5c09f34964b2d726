"""The commands that score a model and regrade its stored replies."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Exit, Option

from pgt_bench.cli.launch import add_resume_hint, format_command_line
from pgt_bench.cli.options import (
    TASKS,
    Backend,
    Backgrounds,
    CocoAnnotations,
    CocoImages,
    Data,
    Limit,
    ModelArguments,
    Scenes,
    Seed,
    parse_model_arguments,
)
from pgt_bench.cli.protocol_options import Blind, Circular, NumFewshot, PostPrompt, Repeats, SystemPrompt, Temperature
from pgt_bench.errors import RunStoppedError

if TYPE_CHECKING:
    from pgt_bench.runs.dry_run import RequestCounts
    from pgt_bench.runs.run_directory import Run

NoImages = Annotated[
    bool,
    Option("--no-images", help="Store and show no image in this run directory from now on, and delete its thumbnails."),
]


def score_model(
    context: Context,
    model: Annotated[
        list[str] | None,
        Option(
            metavar="M",
            help="A preset (smolvlm, qwen-vl, ...), a hub id, a checkpoint or LoRA directory, a server's model name, "
            "or a baseline such as baseline:random. May be repeated. A trainer's output directory stands for its "
            "checkpoints.",
        ),
    ] = None,
    tasks: Annotated[str | None, TASKS] = None,
    output: Annotated[
        Path | None,
        Option(metavar="DIR", help="The run directory, or the parent of a sweep's. By default, under runs/."),
    ] = None,
    limit: Limit = None,
    seed: Seed = 0,
    backend: Backend = "auto",
    base_url: Annotated[
        str | None, Option(metavar="URL", help="An OpenAI-compatible server. The key is read from OPENAI_API_KEY.")
    ] = None,
    data: Data = None,
    backgrounds: Backgrounds = None,
    scenes: Scenes = None,
    coco_annotations: CocoAnnotations = None,
    coco_images: CocoImages = None,
    blind: Blind = False,
    circular: Circular = False,
    likelihood: Annotated[
        bool, Option("--likelihood", help="Score each allowed answer's probability, and decode nothing.")
    ] = False,
    max_tokens: Annotated[
        int | None, Option(metavar="N", help="A fixed token limit. By default it grows for a reasoning model.")
    ] = None,
    system_prompt: SystemPrompt = None,
    post_prompt: PostPrompt = None,
    temperature: Temperature = 0.0,
    repeats: Repeats = 1,
    num_fewshot: NumFewshot = 0,
    dry_run: Annotated[bool, Option("--dry-run", help="Count requests, images and tokens, and send nothing.")] = False,
    model_arg: ModelArguments = None,
    ray: Annotated[
        str | None,
        Option(
            metavar="WHERE", help="Run a copy of the model on each GPU: local, or a Ray cluster's address, or auto."
        ),
    ] = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="The number of Ray workers. Alone, it implies --ray local.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Send every request again, and replace the stored replies.")
    ] = False,
    reuse_replies: Annotated[
        bool, Option("--reuse-replies", help="Use a server's stored replies without verifying them.")
    ] = False,
    no_images: NoImages = False,
) -> None:
    """Measure whether a vision-language model sees spatial relations or guesses them.

    \b
    Examples:
      pgt-bench --model smolvlm --tasks pgt --limit 24
      pgt-bench --model qwen-vl --tasks spatial
      pgt-bench --model NAME --base-url http://localhost:8000/v1 --tasks mine.jsonl

    Exit status: 0 done; 1 `check` found a regression; 2 invalid usage or input; 3 stopped or incomplete.
    """
    if context.invoked_subcommand:
        if any(
            context.params[option.name] not in (option.default, ())
            for option in context.command.params
            if option.name in context.params
        ):
            context.fail(f"Put options after the command: pgt-bench {context.invoked_subcommand} --help")
        return
    if not model or not all(model) or not tasks:
        context.fail("Give --model and --tasks, for example: pgt-bench --model smolvlm --tasks pgt")
    options = {
        "limit": limit,
        "seed": seed,
        "backend": backend,
        "base_url": base_url,
        "data": data,
        "backgrounds": backgrounds,
        "scenes": scenes,
        "coco_annotations": coco_annotations,
        "coco_images": coco_images,
        "blind": blind,
        "circular": circular,
        "likelihood": likelihood,
        "max_tokens": max_tokens,
        "system_prompt": system_prompt,
        "post_prompt": post_prompt,
        "temperature": temperature,
        "repeats": repeats,
        "num_fewshot": num_fewshot,
        "dry_run": dry_run,
        "model_args": parse_model_arguments(model_arg),
        "ray": ray,
        "workers": workers,
        "overwrite": overwrite,
        "reuse_replies": reuse_replies,
        "no_images": no_images,
        "command": format_command_line("pgt-bench"),
    }
    with add_resume_hint(
        f"Finished replies are kept, and the same command{' without --overwrite' * overwrite} resumes."
    ):
        is_complete = _score_models(model, tasks, output.expanduser() if output else None, options)
    if not is_complete:
        raise Exit(RunStoppedError.exit_status)


def _score_models(names: list[str], tasks: str, output: Path | None, options: dict[str, Any]) -> bool:
    """Print each result, and return whether all are complete."""
    from pgt_bench.runs.resume import record_error
    from pgt_bench.runs.run_directory import Run
    from pgt_bench.workflows.evaluation import evaluate
    from pgt_bench.workflows.sweep import is_server_sweep, iterate_sweep
    from pgt_bench.workflows.sweep_models import expand_models, is_single_run

    with record_error(None if options["dry_run"] else output):
        models = expand_models(names, is_server_sweep(options))
    if is_single_run(names, models, output):
        return _print_result(evaluate(names[0], tasks, output=output, **options), tasks)
    is_complete, sweep_directory = True, None
    for _, result in iterate_sweep(models, tasks, output=output, **options):
        is_complete &= _print_result(result, tasks)
        sweep_directory = result.folder.parent if isinstance(result, Run) else None
    if sweep_directory:
        print(f"\nTo rank the runs: pgt-bench compare {shlex.quote(str(sweep_directory))}")
    return is_complete


def _print_result(result: Run | RequestCounts, tasks: str) -> bool:
    """Return whether `result` is complete."""
    from pgt_bench.cli.table import print_request_counts, print_run
    from pgt_bench.registry import select_tasks
    from pgt_bench.runs.dry_run import RequestCounts

    if isinstance(result, RequestCounts):
        print_request_counts(result)
        return not result.missing
    print_run(result)
    return not result.list_gaps(task.name for task in select_tasks(tasks))


def rescore_run(run: Annotated[Path, Argument(help="A run directory.")], no_images: NoImages = False) -> None:
    """Regrade a run's stored replies, without the model."""
    from pgt_bench.cli.table import print_run
    from pgt_bench.workflows import rescoring

    rescored, changed_count = rescoring.rescore(run, no_images=no_images)
    print_run(rescored)
    print(f"{changed_count} {'reply is' if changed_count == 1 else 'replies are'} now read differently.")
    if rescored.gaps:
        raise Exit(RunStoppedError.exit_status)
