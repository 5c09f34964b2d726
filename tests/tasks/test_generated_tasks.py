"""Invariants of every generated task. A new task is covered as soon as it joins the `generated` group."""

import json
import os
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from pgt_bench import evaluate
from pgt_bench.hashing import compute_digest
from pgt_bench.parsing import constant_answer_score, grade
from pgt_bench.pictures.loading import build_loaded_image
from pgt_bench.prompts import build_prompt
from pgt_bench.registry import find_task, first_items, list_group_tasks
from pgt_bench.scoring.intervals import estimate_mean
from pgt_bench.scoring.metrics import compute_task_chance
from pgt_bench.scoring.samples import compute_item_digest, grade_item
from pgt_bench.task_kit.blind_guessers import create_blind_guessers
from pgt_bench.types import Reply
from pgt_bench.workflows.task_validation import check_blind_shortcuts, check_splits, check_targets, check_twins
from tests.support.fake_adapter import build_oracle_adapter
from tests.support.oracles import pgt, probes, rooms

pytestmark = pytest.mark.rendering

TASKS = list_group_tasks("generated")
ORACLES = pgt.ORACLES | rooms.ORACLES | probes.ORACLES
STORED_DIGESTS = Path(__file__).parents[1] / "item_digests.json"
for_each_task = pytest.mark.parametrize("task", TASKS)


@cache
def load_items(task, limit, split="test", seed=0):
    return list(first_items(find_task(task).open(split, seed), limit))


def compute_fingerprints():
    """Return the specification and pixel digests of each task's first block."""
    return {
        task: [
            [compute_item_digest(item), *(build_loaded_image(picture.draw()).digest for picture in item.pictures)]
            for item in load_items(task, 1)
        ]
        for task in TASKS
    }


def test_items_are_identical_in_another_process():
    code = "import json, tests.tasks.test_generated_tasks as tests; print(json.dumps(tests.compute_fingerprints()))"
    environment = os.environ | {"PYTHONHASHSEED": "12345", "PYTHONPATH": str(Path(__file__).parents[2])}
    other = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, env=environment)
    assert json.loads(other.stdout) == compute_fingerprints()


@for_each_task
def test_items_change_only_with_task_version(task):
    key = f"{task} {find_task(task).definition.get_items_version()}"
    current = compute_digest([compute_item_digest(item) for item in load_items(task, 24)])
    stored = json.loads(STORED_DIGESTS.read_text())
    assert key in stored, f'Add "{key}": "{current}" to {STORED_DIGESTS.name}.'
    assert stored[key] == current, f"The items of {task} have changed. Raise `version` in its YAML file."


@for_each_task
def test_oracle_recovers_target_independently_of_generator(task):
    for item in load_items(task, 24):
        reply = ORACLES[task](item)
        assert grade(reply, item.answer).correct, (item.id, build_prompt(item), item.answer.target, reply)


@for_each_task
def test_twins_share_prompt_and_differ_in_image_and_answer(task):
    items = load_items(task, 96)
    assert len({item.id for item in items}) == len(items)
    assert set(Counter(item.sets["twin"] for item in items).values()) == {2}
    assert not check_twins(items).errors
    assert not check_targets(items).errors


@for_each_task
def test_blind_guessers_do_not_beat_chance(task):
    items = load_items(task, 96)
    expected = compute_task_chance([grade_item(task, item, Reply(""), "", 0, ()) for item in items])
    expected = max(expected, constant_answer_score([item.answer for item in items]))  # "no" is correct on half of 3dfqa
    for name, guess in create_blind_guessers(load_items(task, 48, "train")).items():
        score = estimate_mean(
            [grade(guess(item), item.answer).correct for item in items], [item.cluster for item in items]
        )
        assert score["low"] <= expected and score["value"] <= 0.5, (name, score, expected)
    assert check_blind_shortcuts(items).status == "passed"


@for_each_task
def test_splits_and_seeds_share_no_image(task):
    splits = {
        "test": load_items(task, 96),
        "train": load_items(task, 48, "train"),
        "validation": load_items(task, 8, "validation"),
        "test with seed 1": load_items(task, 8, seed=1),
    }
    assert not check_splits(splits).errors


def test_model_that_returns_target_scores_full_marks(tmp_path):
    model = build_oracle_adapter("generated", 1)
    summary = evaluate(model, "generated", limit=1, output=tmp_path).summary
    assert {name: group["metrics"]["accuracy"]["value"] for name, group in summary["groups"].items()} == dict.fromkeys(
        ("pgt", "rooms", "hallucination", "generated"), 1
    )
    # The four probes ask about the same two rooms, and those questions reach the model side by side.
    views = [tuple(frame.digest for frame in request.frames) for request in model.requests if len(request.frames) > 1]
    assert len(set(views)) == 2
    assert views == sorted(views, key=views.index)
