"""Scores a model on tasks, and saves the results in a run directory."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Literal, overload

from pgt_bench.adapter_registry import get_capabilities, is_server_backend, open_adapter
from pgt_bench.errors import InputError
from pgt_bench.registry import select_tasks, separate_row_tasks
from pgt_bench.runs.dry_run import RequestCounts, count_requests
from pgt_bench.runs.execution import execute_plan
from pgt_bench.runs.function_adapter import FunctionAdapter, is_plain_function
from pgt_bench.runs.item_cache import open_cached_tasks
from pgt_bench.runs.likelihood_checks import check_scores_continuations, select_closed_tasks
from pgt_bench.runs.protocol import PromptProtocol
from pgt_bench.runs.resume import add_model_details, claim_run_directory, get_default_run_directory, record_error
from pgt_bench.runs.run_directory import Run
from pgt_bench.runs.source_options import resolve_source_paths
from pgt_bench.runs.task_opening import build_settings, open_tasks
from pgt_bench.runs.task_plan import TaskPlan, select_items
from pgt_bench.runs.training_keys import check_not_trained_on
from pgt_bench.shared_cache import SharedCache
from pgt_bench.types import ModelAdapter, PathLike
from pgt_bench.workflows.rescoring import save_run


@overload
def evaluate(model: object, tasks: Any, *, dry_run: Literal[False] = False, **options: Any) -> Run: ...
@overload
def evaluate(model: object, tasks: Any, *, dry_run: bool, **options: Any) -> Run | RequestCounts: ...
def evaluate(  # type: ignore[misc]  # the overloads only select the return type
    model: object,
    tasks: object,
    *,
    output: PathLike | None = None,
    limit: int | None = None,
    seed: int = 0,
    backend: str = "auto",
    base_url: str | None = None,
    data: PathLike | None = None,
    backgrounds: PathLike | None = None,
    scenes: PathLike | None = None,
    coco_annotations: PathLike | None = None,
    coco_images: PathLike | None = None,
    blind: bool = False,
    circular: bool = False,
    likelihood: bool = False,
    max_tokens: int | None = None,
    system_prompt: str | None = None,
    post_prompt: str | None = None,
    temperature: float = 0.0,
    repeats: int = 1,
    num_fewshot: int = 0,
    dry_run: bool = False,
    model_args: Mapping[str, Any] | None = None,
    ray: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    reuse_replies: bool = False,
    no_images: bool = False,
    processor: object = None,
    quiet: bool = False,
    command: str | None = None,
    cache: SharedCache | None = None,
) -> Run | RequestCounts:
    """Score a model, and return the run, with its `summary`, `samples`, `folder` and, if it is incomplete, `gaps`.

    The keywords are the command line's options. `model` is a name or path as for `--model`, a `ModelAdapter`, or a
    transformers or peft model in memory with its `processor`. `command` is stored in the summary's `commands`.
    `model` may also be a function from `images` and `prompt` to the reply. `tasks` holds names and paths, or rows: a
    list of dicts or a DataFrame, alone or as `{name: rows}`.
    With `dry_run`, nothing is sent or written, and the result is the counts of requests, images and tokens.
    `cache` holds what the evaluations of `run_sweep` or `EvalCallback` share.
    """
    output_directory = Path(output).expanduser() if output else None
    with record_error(None if dry_run else output_directory), ExitStack() as stack:
        for option, value in (("--limit", limit), ("--max-tokens", max_tokens), ("--workers", workers)):
            if value is not None and value < 1:
                raise InputError(f"{option} must be at least 1, not {value}.")
        if isinstance(model, list | tuple):
            raise InputError("`evaluate` takes one model. For several, call pgt_bench.run_sweep.")
        if overwrite and reuse_replies:
            raise InputError("--overwrite replaces the stored replies and --reuse-replies keeps them. Give only one.")
        if likelihood and max_tokens:
            raise InputError("--likelihood decodes nothing, so it takes no --max-tokens.")
        task_names, row_tasks = separate_row_tasks(tasks)
        selected_tasks = select_tasks(task_names, row_tasks)
        task_names += [task.name for task in row_tasks]
        paths = resolve_source_paths(data, backgrounds, scenes, coco_annotations, coco_images)
        ray, workers = (None, None) if dry_run else (ray, workers)
        adapter = stack.enter_context(_open_model(model, backend, base_url, model_args or {}, processor, ray, workers))
        if likelihood:
            check_scores_continuations(adapter)
        capabilities = get_capabilities(adapter)
        uses_images = not (blind or capabilities.reads_scenes or capabilities.is_baseline)
        open_selected = partial(open_tasks, selected_tasks, seed, paths, uses_images)
        opened = open_cached_tasks(cache, uses_images, open_selected) if cache else open_selected()
        if cache and hasattr(adapter, "shared_cache"):
            adapter.shared_cache = cache
        opened = select_closed_tasks(opened, task_names, limit) if likelihood else opened
        check_not_trained_on(model, opened.item_sets, limit, paths["scenes"])
        settings = build_settings(seed, blind, circular, max_tokens, paths)
        if likelihood:
            settings["likelihood"] = True
        protocol = PromptProtocol(system_prompt, post_prompt, temperature, repeats, num_fewshot)
        settings = protocol.update_settings(settings, model_args or {})
        if dry_run:
            return count_requests(adapter, select_items(opened, settings, limit), settings, opened.missing)
        directory = output_directory or get_default_run_directory(adapter.identity, settings)
        stack.enter_context(record_error(directory))
        stored_model = add_model_details(directory, adapter.identity, capabilities.model_details)
        claim = stack.enter_context(claim_run_directory(directory, stored_model, settings, overwrite, no_images))
        plan = TaskPlan(opened, claim, limit, overwrite)
        return execute_plan(adapter, plan, save_run, command, reuse_replies, quiet)


def _open_model(
    model: object,
    backend: str,
    base_url: str | None,
    arguments: Mapping[str, Any],
    processor: object,
    ray: str | None,
    workers: int | None,
) -> AbstractContextManager[ModelAdapter]:
    if ray is None and workers is None:
        if callable(model) and is_plain_function(model) and processor is None:
            if arguments or base_url or backend != "auto":
                raise InputError("A function as the model takes no model_args, base_url or backend.")
            return nullcontext(FunctionAdapter(model))
        return nullcontext(open_adapter(model, backend, base_url, arguments, processor))
    if base_url or is_server_backend(backend):
        raise InputError("--ray runs copies of a local model. For a server, raise --model-arg concurrency=N.")
    from pgt_bench.runs.ray_workers import open_ray_adapter

    return open_ray_adapter(model, backend, arguments, ray or "local", workers)
