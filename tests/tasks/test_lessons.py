"""Checks the training tasks' answers against the rendered buffers, and their prompts against the benchmarks'."""

import re
from collections import Counter

import numpy as np
import pytest
from pgt_bench.tasks.lessons import augmentation
from pgt_bench.tasks.lessons.facts import FACT_GENERATORS
from pgt_bench.tasks.lessons.images import generate_training_image

from pgt_bench.hashing import create_rng
from pgt_bench.parsing import grade
from pgt_bench.prompts import build_prompt
from pgt_bench.registry import find_task
from pgt_bench.types import Context

IMAGE_COUNT = 24


@pytest.fixture(scope="module")
def items():
    item_set = find_task("room_lessons").open("train", 0)
    return [item for index in range(IMAGE_COUNT) for item in item_set.block(index)]


def generate_observations(monkeypatch):
    """Yield each image's facts, and each visible object's label, pixel columns, heights and depths."""
    render, last = augmentation.render_buffers, {}

    def record_buffers(geometry, camera):
        last.update(buffers=render(geometry, camera), camera=camera)
        return last["buffers"]

    furnish = augmentation.furnished_scene
    monkeypatch.setattr(augmentation, "render_buffers", record_buffers)
    monkeypatch.setattr(
        augmentation, "furnished_scene", lambda *arguments: last.update(scene=furnish(*arguments)) or last["scene"]
    )
    for index in range(IMAGE_COUNT):
        image = generate_training_image(Context("room_lessons", 1, "train", 0), index)
        visible = []
        for scene_object in last["scene"].objects:
            y, x = np.nonzero(last["buffers"].instances == scene_object.id)
            if len(x):
                depth = last["buffers"].depth[y, x]
                visible.append((scene_object.label, x, last["camera"].unproject(x + 0.5, y + 0.5, depth)[:, 2], depth))
        yield (
            [fact for generate in FACT_GENERATORS.values() for fact in generate(image.objects, create_rng(index))],
            visible,
        )


def test_facts_are_true_of_the_rendered_buffers(monkeypatch):
    checked = Counter()
    for facts, visible in generate_observations(monkeypatch):
        columns, heights, depths = ({row[0]: row[part] for row in visible} for part in (1, 2, 3))
        for fact in facts:
            one, other = fact.subject, fact.anchor
            if fact.topic == "count":
                assert int(fact.correct) == sum(row[0] == one for row in visible)
            elif fact.topic == "relation":
                assert {
                    "left": columns[one].mean() < columns[other].mean(),
                    "right": columns[one].mean() > columns[other].mean(),
                    "on": heights[one].min() > 0.1,
                    "under": heights[one].max() < heights[other].max(),
                    "in front": depths[one].mean() < depths[other].mean(),
                    "behind": depths[one].mean() > depths[other].mean(),
                    "above": heights[one].mean() > heights[other].mean(),
                    "below": heights[one].mean() < heights[other].mean(),
                }[fact.correct], fact
                checked[fact.correct] += 1
    assert len(checked) == 8


def test_targets_are_graded_correct_and_letters_are_balanced(items):
    assert all(grade(item.answer.target, item.answer).correct for item in items)
    letters = Counter(
        item.answer.target for item in items if item.answer.kind == "option" and len(item.answer.choices) == 4
    )
    assert min(letters.values()) > 0.15 * letters.total() and len(letters) == 4


def test_prompts_match_no_benchmark_template(items):
    templates = [
        r"Which caption",
        r"in relation to",
        r"Answer with \w+, ",
        r"^\([A-D]\) An? \w+( \w+)? (on|under|to the \w+ of|behind|in front of) an? ",
        r"Considering the relative positions",
        r"with respect to",
        r"are in the image",
        r"Select from the following",
    ]
    assert not [prompt for prompt in map(build_prompt, items) if re.search("|".join(templates), prompt, re.MULTILINE)]
