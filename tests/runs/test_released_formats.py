"""The files of release 0.1.0 still load. That release wrote released/0.1.0, so never regenerate it."""

import json
import shutil
from pathlib import Path

import pytest

from pgt_bench import compare, evaluate, load_run, rescore
from pgt_bench.comparison.gate import check_run
from pgt_bench.runs.upgrade import load_current_run
from pgt_bench.training.manifest import claim_directory
from pgt_bench.training.recipe import find_recipe
from tests.support.fake_adapter import FakeAdapter, get_color_name, read_rows


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "released" / "0.1.0", tmp_path / "stored")


def answer_request(request):
    image = request.frames[0].image
    return request.answer_choices[0] if image.width > 99 else get_color_name(image)


@pytest.mark.parametrize("name", ["finished", "stopped"])
def test_released_run_resumes_grows_and_passes_baseline(stored, name):
    logged_keys = {row["key"] for row in read_rows(stored / name / "replies.jsonl")}
    released = load_run(stored / "finished")
    samples, model, tasks = released.samples, FakeAdapter(answer_request), [stored / "colours.jsonl", "pgt_relation"]
    run = evaluate(model, tasks, output=stored / name, limit=4, quiet=True)
    assert (len(model.requests), run.samples) == (8 - len(logged_keys), samples)
    assert run.summary["tasks"] == load_current_run(released).summary["tasks"]
    assert not check_run(stored / "baseline.json", run).failed
    assert not evaluate(model, "pgt_relation", output=stored / name, limit=6, quiet=True).gaps
    assert len(model.requests) == 10 - len(logged_keys)


def test_released_run_is_compared_checked_and_rescored_unchanged(stored):
    assert not compare(stored / "finished", stored / "finished").after.gaps
    assert not check_run(stored / "baseline.json", stored / "finished").failed
    assert rescore(stored / "finished")[1] == 0


def test_released_training_manifest_loads_as_recipe(stored):
    path = stored / "training.json"
    plan, recipe = json.loads(path.read_text()), find_recipe(str(path))
    claim_directory(
        stored,
        {key: plan[key] for key in ("model", "seed", "backgrounds", "instructions")} | recipe.dump_identity(),
        recipe,
    )
    assert (recipe.examples, recipe.epochs, recipe.learning_rate) == (8, 2, 0.01)
