"""Evaluates a model, trains it, evaluates it again, and compares the two runs."""

import logging
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

from pgt_bench.adapter_registry import find_training_backend, get_capabilities, open_adapter
from pgt_bench.atomic_write import write_text_atomically
from pgt_bench.comparison.run_comparison import Comparison, compare
from pgt_bench.data_engine.annotation_data import open_annotations
from pgt_bench.data_engine.scenes import TrainingScenes
from pgt_bench.errors import InputError
from pgt_bench.extras import require_extra
from pgt_bench.registry import Task, select_tasks
from pgt_bench.reports.comparison_page import render_comparison_page
from pgt_bench.reports.model_card import render_model_card
from pgt_bench.runs.ownership import lock_directory
from pgt_bench.runs.run_directory import CONTROL_MODEL_DIRECTORY, Run
from pgt_bench.runs.source_options import SourcePaths, resolve_source_paths, select_sources
from pgt_bench.runs.task_opening import open_tasks
from pgt_bench.runs.training_keys import write_training_keys
from pgt_bench.training.instructions import InstructionData, open_instructions
from pgt_bench.training.manifest import build_manifest, claim_directory, is_empty_directory
from pgt_bench.training.overlap import check_overlap, collect_tables
from pgt_bench.training.recipe import Recipe, find_recipe
from pgt_bench.training.replay import REPLAY_FILE
from pgt_bench.training.schedule import TrainingSchedule, build_schedule
from pgt_bench.types import PathLike
from pgt_bench.workflows.evaluation import evaluate

# The run that completes a comparison -> the run that "after" is compared with, and the page.
_COMPARISONS = {"after": ("before", "compare.html"), "control": ("control", "compare-control.html")}
logger = logging.getLogger("pgt_bench")


@dataclass(frozen=True)
class Experiment:
    folder: Path  # the tuned model, with its runs and pages
    change: Comparison  # before against after
    beyond_control: Comparison | None = None  # the control against after


def train(
    model: str,
    output: PathLike,
    *,
    recipe: str = "default",
    control: bool = False,
    eval_tasks: str | Iterable[PathLike] | None = None,
    limit: int | None = None,
    data: PathLike | None = None,
    seed: int = 0,
    backgrounds: PathLike | None = None,
    coco_annotations: PathLike | None = None,
    coco_images: PathLike | None = None,
    eval_coco_annotations: PathLike | None = None,
    eval_coco_images: PathLike | None = None,
    instructions: PathLike | None = None,
    pictures: PathLike | None = None,
    scenes: PathLike | None = None,
    model_args: Mapping[str, Any] | None = None,
    quiet: bool = False,
    command: str | None = None,
) -> Experiment:
    """The keywords are `pgt-train`'s options. The same call resumes an interrupted run at any stage.

    Under `torchrun`, every rank except rank 0 exits when training is complete.
    """
    require_extra("train", "Training")
    directory, config = Path(output).expanduser(), find_recipe(recipe)
    feature_cache = directory / "training" / "features"  # all evaluations and the control use the same images
    arguments = {"feature_cache": feature_cache, **config.model_args, **(model_args or {})}
    eval_tasks = eval_tasks if isinstance(eval_tasks, str) else list(eval_tasks or config.eval_tasks)
    sources = resolve_source_paths(data, backgrounds, None, coco_annotations, coco_images)
    eval_sources = resolve_source_paths(
        coco_annotations=eval_coco_annotations, coco_images=eval_coco_images, prefix="eval_"
    )
    backend = find_training_backend(model)
    adapter = open_adapter(model, backend, None, arguments)
    capabilities = get_capabilities(adapter)
    has_views = not capabilities.reads_scenes

    instruction_data = _open_instruction_data(instructions, pictures, scenes, sources["data"], has_views, config)
    schedule = build_schedule(config, seed, sources, instruction_data)
    schedule = schedule if has_views else schedule.restrict_to_scenes()
    selected_tasks = select_tasks(eval_tasks)
    training_paths, eval_paths = _assign_sources(sources, eval_sources, schedule, selected_tasks)
    # This raises before training if no evaluation task has data.
    item_sets = open_tasks(selected_tasks, 0, eval_paths, has_views).item_sets
    training_keys = check_overlap(schedule, instruction_data, sources["backgrounds"], item_sets, limit)
    tables = collect_tables(schedule)
    manifest = build_manifest(adapter.identity, config, seed, training_paths, instructions, scenes, tables)
    targets = {"after": (directory, schedule)}  # by the name of the run that evaluates the trained model
    if control:
        targets["control"] = directory / CONTROL_MODEL_DIRECTORY, schedule.to_control()

    from pgt_bench.training.distributed import get_distributed_context
    from pgt_bench.training.preflight import check_training_step
    from pgt_bench.training.trainer import Trainer

    is_cache_reused = control or sum(stage.epochs for stage in config.resolve_stages()) > 1
    uncached_args = {key: value for key, value in arguments.items() if value is not feature_cache}
    trainer_args = arguments if is_cache_reused else uncached_args
    trainer = Trainer(model, trainer_args, config, directory / "training" / REPLAY_FILE, quiet)
    score = partial(evaluate, tasks=eval_tasks, limit=limit, backend=backend, quiet=quiet, command=command)
    score = partial(score, **cast("dict[str, Any]", eval_paths))
    evaluator = _Evaluator(score, arguments, directory) if get_distributed_context().is_main_process else None
    with lock_directory(directory) if evaluator else nullcontext():
        if evaluator:
            if is_empty_directory(directory):  # so a resumed run skips this, and a rejected recipe claims no directory
                check_training_step(model, uncached_args, config, schedule)
            claim_directory(directory, manifest, config)
            for model_directory, _ in targets.values():
                write_training_keys(model_directory, training_keys)
            evaluator.evaluate_checkpoint(model, "before")
        for run_name, (model_directory, target_schedule) in targets.items():
            trainer.train_into(model_directory, target_schedule)
            if evaluator:  # the path is resolved because a bare name could be a preset's
                evaluator.evaluate_checkpoint(model_directory.resolve(), run_name)
        if not evaluator:
            raise SystemExit
        experiment = Experiment(directory, *evaluator.comparisons)
        card = render_model_card(manifest, experiment.change, experiment.beyond_control, capabilities.pipeline_tag)
        write_text_atomically(directory / "README.md", [card])
        shutil.rmtree(feature_cache, ignore_errors=True)
    return experiment


def _assign_sources(
    sources: SourcePaths, eval_sources: SourcePaths, schedule: TrainingSchedule, eval_tasks: Iterable[Task]
) -> tuple[SourcePaths, SourcePaths]:
    """Return the paths that training reads and those that evaluation reads. Annotations that neither reads raise."""
    training_names = [name for _, batches in schedule.stages for name in batches.task_mixture.list_sources()]
    eval_names = [name for task in eval_tasks for name in task.definition.sources]
    training_paths = select_sources(sources, ["backgrounds", *training_names])
    shared_paths = {} if any(eval_sources.values()) else select_sources(sources, eval_names)
    if sources["coco_annotations"] and "coco_annotations" not in training_paths | shared_paths:
        raise InputError("--coco-annotations is not used. Add `photos` to the recipe's `tasks`, or to --eval-tasks.")
    if eval_sources["coco_annotations"] and "coco_annotations" not in eval_names:
        raise InputError("--eval-coco-annotations is not used. Add `photos` to --eval-tasks.")
    return training_paths, {"data": sources["data"], **shared_paths, **select_sources(eval_sources, eval_names)}


def _open_instruction_data(
    source: PathLike | None,
    pictures: PathLike | None,
    scenes: PathLike | None,
    data: Path | None,
    has_views: bool,
    recipe: Recipe,
) -> InstructionData | None:
    if not source:
        if scenes:
            raise InputError("--scenes names the scenes of an annotation file, so it requires --instructions.")
        return None
    training_scenes = TrainingScenes(Path(scenes).expanduser() if scenes else None, data)
    reader = partial(open_annotations, scenes=training_scenes, views=has_views, rows_per_example=recipe.questions or 1)
    return open_instructions(source, Path(pictures) if pictures else None, [reader])


class _Evaluator:
    """Evaluates the experiment's checkpoints, and writes each comparison page as soon as both of its runs exist."""

    def __init__(self, score: Callable[..., Run], arguments: Mapping[str, Any], directory: Path) -> None:
        self._score, self._arguments, self._directory = score, arguments, directory
        self._runs: dict[str, Run] = {}
        self.comparisons: list[Comparison] = []

    def evaluate_checkpoint(self, model: PathLike, run_name: str) -> None:
        logger.info("Scoring the model: %s.", run_name)
        omitted_keys = () if run_name == "before" else ("revision", "base_model")  # they locate the initial model
        arguments = {key: value for key, value in self._arguments.items() if key not in omitted_keys}
        self._runs[run_name] = self._score(model, output=self._directory / run_name, model_args=arguments)
        if run_name in _COMPARISONS:
            reference_name, page_name = _COMPARISONS[run_name]
            self.comparisons.append(comparison := compare(self._runs[reference_name], self._runs["after"]))
            write_text_atomically(self._directory / page_name, [render_comparison_page(comparison)])
