from dataclasses import replace
from statistics import fmean

import pytest

from pgt_bench import evaluate
from pgt_bench.adapter_registry import open_adapter
from pgt_bench.errors import InputError
from pgt_bench.parsing import grade
from pgt_bench.prompts import build_prompt
from pgt_bench.types import Decoding, Request
from tests.tasks.test_hard_probes import load_items
from tests.tasks.test_probes import open_task

pytestmark = pytest.mark.rendering

MODEL = "baseline:object-list"


def generate_replies(items):
    requests = (Request(item.id, build_prompt(item), (), Decoding(64), scene=item.scene) for item in items)
    return [reply.text for reply in open_adapter(MODEL, "auto", None, {}).generate(requests)]


def compute_accuracy(items):
    return fmean(grade(reply, item.answer).correct for item, reply in zip(items, generate_replies(items), strict=True))


def load_easy_items(task):
    return [item for index in range(4) for item in open_task(task).block(index)]


def remove_geometry(item):
    objects = tuple(replace(obj, color=None, center=None, size=None, facing=None) for obj in item.scene.objects)
    return replace(item, scene=replace(item.scene, objects=objects, geometry=None))


@pytest.mark.parametrize(("task", "minimum"), [("hope", 1), ("hroc", 1), ("pf3dvg", 0.75), ("3dfqa", 0.65)])
def test_classes_and_ids_solve_most_of_a_probe(task, minimum):
    assert compute_accuracy(list(map(remove_geometry, load_easy_items(task)))) >= minimum


@pytest.mark.parametrize(
    ("task", "minimum", "maximum"),
    [("hope_hard", 0.25, 0.5), ("hroc_hard", 1, 1), ("pf3dvg_hard", 0.3, 0.5), ("3dfqa_hard", 0.5, 0.5)],
)
def test_classes_and_ids_solve_at_most_one_twin_that_differs_in_geometry(task, minimum, maximum):
    assert minimum <= compute_accuracy(list(map(remove_geometry, load_items()[task]))) <= maximum


def test_run_is_a_baseline_that_reads_scenes(tmp_path):
    summary = evaluate(MODEL, "hroc_hard", limit=8, output=tmp_path, quiet=True).summary
    assert summary["capabilities"] == ["reads_scenes", "is_baseline"]
    assert summary["tasks"]["hroc_hard"]["metrics"]["accuracy"]["value"] == 1


def test_other_question_format_is_rejected():
    with pytest.raises(InputError, match="answers only the probes"):
        generate_replies([replace(load_easy_items("hope")[0], instruction="Answer briefly.")])
