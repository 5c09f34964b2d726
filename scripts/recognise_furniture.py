"""Report how often a vision-language model names a rendered piece of furniture correctly among four classes."""

import json
import math
from pathlib import Path

import typer
from PIL import Image

import pgt_bench
from pgt_bench.hashing import create_rng
from pgt_bench.scenes.camera import Camera, compute_box_corners
from pgt_bench.scenes.furniture import FurnitureModel, Placement, Shell, furnished_scene, models
from pgt_bench.scenes.labels import are_confusable
from pgt_bench.scenes.render import render

OPTION_COUNT = 4
EMPTY_ROOM = Shell(width=8, depth=8, height=4, floor_colour=(176, 160, 136), wall_colour=(200, 214, 226))


def render_closeup(model: FurnitureModel) -> Image.Image:
    """Draw a model alone, from the front, a little to one side and from above."""
    scene = furnished_scene(model.name, EMPTY_ROOM, [Placement(0, model, (4, 6, 0), yaw=math.radians(-25))])
    (scene_object,) = scene.objects
    low, high = (
        [coordinate + sign * size / 2 for coordinate, size in zip(scene_object.center, scene_object.size, strict=True)]
        for sign in (-1, 1)
    )
    camera = Camera.fit_to_points(compute_box_corners(low, high), direction=(0, 1, -0.45), fov_degrees=35)
    if scene.geometry is None:
        raise ValueError(f"{model.name} has no mesh.")
    return Image.fromarray(render(scene.geometry(), camera).colour)


def build_question(model: FurnitureModel, labels: list[str]) -> dict[str, object]:
    """Seed the options by the model's name, so that replacing one model leaves the other questions as they were."""
    distractors = [label for label in labels if not are_confusable(label, model.label)]
    distractors.sort(key=lambda label: create_rng(model.name, label).random())
    options = distractors[: OPTION_COUNT - 1]
    options.insert(create_rng(model.name).randrange(OPTION_COUNT), model.label)
    return {
        "id": model.name,
        "image": f"{model.name}.png",
        "question": "What is the object in this picture?",
        "options": options,
        "answer": model.label,
    }


def main(model: str = "smolvlm2-500m", output: Path = Path("runs/recognise-furniture")) -> None:
    pack = models("test")
    labels = sorted({furniture_model.label for furniture_model in pack})
    items = output / "items" / "furniture.jsonl"
    items.parent.mkdir(parents=True, exist_ok=True)
    for furniture_model in pack:
        render_closeup(furniture_model).save(items.with_name(f"{furniture_model.name}.png"))
    items.write_text("".join(json.dumps(build_question(furniture_model, labels)) + "\n" for furniture_model in pack))

    pgt_bench.evaluate(model=model, tasks=[items], output=output / "run")
    samples = [json.loads(line) for line in (output / "run" / "samples.jsonl").read_text().splitlines()]
    for sample in samples:
        if not sample["correct"]:
            print(f"{sample['id']}: replied {sample['reply']!r} to {sample['options']}")
    print(f"{model} named {sum(sample['correct'] for sample in samples)} of {len(pack)} models correctly.")


if __name__ == "__main__":
    typer.run(main)
