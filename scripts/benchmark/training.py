"""pgt-train and TRL's SFTTrainer, on the same questions, LoRA and dtype."""

import json
from collections.abc import Iterator, Sequence

from pgt_bench.hashing import compute_digest
from pgt_bench.training.recipe import Recipe, find_recipe
from pgt_bench.training.schedule import TrainingSchedule, build_schedule
from pgt_bench.types import LoadedImage

from .context import BenchmarkCase, BenchmarkContext, Measurement, Measurements, build_runner_command, read_json_file

_UNSHARED = Recipe(tasks={"pgt_count": 1}, batch=4)  # one question per image, and one epoch


def _shorten_recipe(recipe: Recipe, example_count: int) -> Recipe:
    """Scale all stages equally, so that an image gets as many questions as in the full recipe.

    A stage with `rehearse` is omitted, because the peer would not get its replies.
    """
    lengths = [stage.examples or example_count for stage in recipe.resolve_stages()]
    stages = tuple(
        stage.model_copy(update={"examples": max(1, round(length * example_count / max(lengths)))})
        for stage, length in zip(recipe.stages, lengths, strict=False)
        if not stage.rehearse
    )
    return recipe.model_copy(update={"examples": example_count, "stages": stages})


def _iterate_questions(schedule: TrainingSchedule) -> Iterator[tuple[Sequence[LoadedImage], Measurement]]:
    for step in range(len(schedule)):
        for example in schedule[step][0].examples:
            for [turn] in example.conversations:
                yield example.frames, {"question": turn.question, "answer": turn.answer}


def _measure_against_trl(
    context: BenchmarkContext, description: str, full_recipe: Recipe, example_count: int
) -> Measurements:
    recipe = _shorten_recipe(full_recipe, example_count)
    schedule = build_schedule(recipe, 0)
    questions = context.export_questions(
        f"training-{compute_digest(recipe.dump_identity())}", _iterate_questions(schedule)
    )
    recipe_file = questions.with_suffix(".yaml")
    recipe_file.write_text(json.dumps(recipe.model_dump(mode="json", exclude_unset=True)))
    rows = read_json_file(questions)
    images = [image for row in rows for image in row["images"]]
    counts = {"requests": len(rows), "pictures_shown": len(images), "pictures": len(set(images))}
    # pgt-train always scores the model before and after. That counts toward its total time, so use one item.
    options = ["--model", context.checkpoint, "--recipe", recipe_file, "--eval-tasks", "pgt_count", "--limit", 1]
    options += ["--output", "tuned", "--model-arg", f"device={context.device}"]
    reference = context.time_command(
        f"{questions.stem}-pgt-train", [*build_runner_command("with_pgt_bench"), "train", *options]
    )
    yield "pgt-train", reference | counts | {"input": description}
    tuned_directory = context.get_work_directory(f"{questions.stem}-pgt-train") / "tuned"

    def time_trl(label: str, file: object, sizes: Sequence[object]) -> Measurement:
        options = [context.checkpoint, context.device, reference["dtype"], file]
        options += [",".join(map(str, sizes)), tuned_directory]
        return context.time_command(
            label, [*build_runner_command("with_trl"), *options, round(len(rows) / len(schedule))]
        )

    best = str(context.batch_sizes[0])
    if len(context.batch_sizes) > 1:
        trial_schedule = build_schedule(_shorten_recipe(_UNSHARED, max(context.batch_sizes)), 0)
        trial = context.export_questions("trl-trial", _iterate_questions(trial_schedule))
        times = time_trl("trl-trial", trial, context.batch_sizes)["by_batch_size"]
        best = min(times, key=times.get)
    measurement = time_trl(f"{questions.stem}-trl-{best}", questions, [best])
    if measurement["trained_weights"] != reference["trained_weights"]:
        raise RuntimeError("The two trainers did not train the same weights.")
    seconds = measurement.pop("by_batch_size")[best]
    yield "TRL", measurement | {"batch_size": best, "working": seconds}


def measure_recipe(context: BenchmarkContext, example_count: int) -> Measurements:
    return _measure_against_trl(context, f"Recipe `{context.recipe}`", find_recipe(context.recipe), example_count)


def measure_unshared(context: BenchmarkContext, example_count: int) -> Measurements:
    return _measure_against_trl(context, "One question an image", _UNSHARED, example_count)


CASES: dict[str, BenchmarkCase] = {
    "training_unshared": (measure_unshared, 8, 2000),
    "training": (measure_recipe, 2, 400),
}
