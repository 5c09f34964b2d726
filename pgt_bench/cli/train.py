"""The `pgt-train` command."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from pgt_bench.cli.launch import add_resume_hint, create_app, format_command_line, launch_app
from pgt_bench.cli.options import (
    Backgrounds,
    CocoAnnotations,
    CocoImages,
    Data,
    ImageDirectory,
    Limit,
    ModelArguments,
    parse_model_arguments,
)
from pgt_bench.errors import RunStoppedError

app = create_app()


@app.command(no_args_is_help=True)
def train(
    model: Annotated[str, Option(metavar="M", help="A preset, a hub id, or a checkpoint or LoRA directory.")],
    output: Annotated[Path, Option(metavar="DIR", help="The directory for the tuned model and its runs.")],
    recipe: Annotated[
        str, Option(metavar="R", help="A built-in recipe, a YAML file, or a run's training.json.")
    ] = "default",
    control: Annotated[bool, Option("--control", help="Also train on the answer formats alone, and compare.")] = False,
    eval_tasks: Annotated[
        str | None, Option(metavar="T[,T...]", help="The tasks to score before and after training.")
    ] = None,
    limit: Limit = None,
    data: Data = None,
    seed: Annotated[int, Option(metavar="S", help="Chooses the training items and LoRA's initial weights.")] = 0,
    backgrounds: Backgrounds = None,
    coco_annotations: CocoAnnotations = None,
    coco_images: CocoImages = None,
    eval_coco_annotations: Annotated[
        Path | None, Option(metavar="FILE", help="Boxes to score on. By default, --coco-annotations' test split.")
    ] = None,
    eval_coco_images: Annotated[Path | None, Option(metavar="DIR", help="The images of that file.")] = None,
    instructions: Annotated[str | None, Option(metavar="FILE", help="LLaVA or annotation JSON, or a dataset.")] = None,
    pictures: ImageDirectory = None,
    scenes: Annotated[Path | None, Option(metavar="PATH", help="The 3D scenes of an annotation file's rows.")] = None,
    model_arg: ModelArguments = None,
) -> None:
    """Score a model, train it on generated tasks, score it again, and say whether it really improved.

    \b
    Example:
      pgt-train --model smolvlm --recipe laptop --output tuned
    """
    from pgt_bench.comparison.comparison_formatting import build_comparison_blocks
    from pgt_bench.comparison.formatting import print_blocks
    from pgt_bench.workflows import training

    with add_resume_hint("The same command goes on from the last checkpoint."):
        result = training.train(
            model,
            output,
            recipe=recipe,
            control=control,
            eval_tasks=eval_tasks,
            limit=limit,
            data=data,
            seed=seed,
            backgrounds=backgrounds,
            coco_annotations=coco_annotations,
            coco_images=coco_images,
            eval_coco_annotations=eval_coco_annotations,
            eval_coco_images=eval_coco_images,
            instructions=instructions,
            pictures=pictures,
            scenes=scenes,
            model_args=parse_model_arguments(model_arg),
            command=format_command_line("pgt-train"),
        )
    comparisons = list(filter(None, (result.change, result.beyond_control)))
    for comparison in comparisons:
        print()
        print_blocks(build_comparison_blocks(comparison))
    print(f"\nPlot and flipped items: {output / 'compare.html'}\nTuned model: {output}")
    if regressions := [row.subject for row in result.change.rows if row.verdict == "worse"]:
        print(f"Training made the model worse on: {', '.join(regressions)}.")
    if any(comparison.before.gaps or comparison.after.gaps for comparison in comparisons):
        raise Exit(RunStoppedError.exit_status)


def main() -> None:
    launch_app(app, "pgt-train")
