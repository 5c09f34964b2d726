"""SmolVLM-256M with its real weights, which the first run downloads."""

from pathlib import Path

import pytest
from pgt_bench.model_adapters.common.presets import PRESETS
from PIL import Image, ImageDraw

from pgt_bench import evaluate, load_run
from pgt_bench.pictures.sprites import Sprite, draw_sprites
from pgt_bench.training.recipe import find_recipe
from tests.support.fake_adapter import read_rows, run_pgt_bench, write_rows

pytestmark = pytest.mark.model


def test_smolvlm_answers_from_each_items_own_image(tmp_path):
    rows = []
    for color, size in (("red", (300, 200)), ("blue", (240, 400)), ("green", (512, 512))):
        image = Image.new("RGB", size, "white")
        ImageDraw.Draw(image).circle((size[0] / 2, size[1] / 2), 80, color)
        image.save(tmp_path / f"{color}.png")
        rows.append({"image": f"{color}.png", "question": "What colour is the circle?", "answer": color})
    rows.append({"image": "green.png", "question": "Is the circle green?", "answer": "yes"})
    tasks = f"{write_rows(tmp_path / 'circles.jsonl', rows)},pgt_relation"
    result = run_pgt_bench(
        "--model", "smolvlm", "--backend", "hf", "--tasks", tasks, "--limit", 4, "--output", tmp_path / "run"
    )
    assert result.returncode == 0, result.stderr
    assert "one 512-pixel tile" in result.stderr
    summary = load_run(tmp_path / "run").summary
    assert summary["model"]["processor"] == {"do_image_splitting": False}
    assert summary["tasks"]["circles"]["metrics"]["accuracy"]["value"] == 1, read_rows(
        tmp_path / "run" / "samples.jsonl"
    )
    assert summary["tasks"]["pgt_relation"]["unparsed"] == 0


def test_smolvlm_spatial_tells_left_from_right(tmp_path):
    rows = []
    for side, other_side, x in (("left", "right", 0.25), ("right", "left", 0.75)):
        sprites = [Sprite("banana", x, 0.5, 0.4), Sprite("chair", 1 - x, 0.5, 0.5)]
        draw_sprites(Image.new("RGB", (512, 384), "gray"), sprites).save(tmp_path / f"{side}.png")
        for subject, anchor, answer in (("banana", "chair", side), ("chair", "banana", other_side)):
            question = f"Is the {subject} to the left or to the right of the {anchor}?"
            rows.append({"image": f"{side}.png", "question": question, "answer": answer})
    run = evaluate(
        "smolvlm-spatial",
        [write_rows(tmp_path / "sides.jsonl", rows)],
        output=tmp_path / "run",
        backend="hf",
        quiet=True,
    )
    assert run.summary["model"]["name"] == "smolvlm-spatial"
    assert run.summary["model"]["processor"] == {"do_image_splitting": False}
    assert [sample.parsed for sample in run.samples["sides"]] == [row["answer"] for row in rows]


def test_smolvlm_spatial_was_trained_with_the_default_recipe():
    def list_stages(recipe):
        return [stage.dump_identity() for stage in recipe.resolve_stages()]

    manifest_path = Path(PRESETS["smolvlm-spatial"].source, "training.json")
    assert list_stages(find_recipe(str(manifest_path))) == list_stages(find_recipe("default"))
