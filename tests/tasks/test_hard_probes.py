import json
from collections import Counter
from functools import cache
from statistics import fmean
from string import Formatter

import numpy as np
import pytest
from pgt_bench.tasks.probes.blocks import load_paraphrases

from pgt_bench.data_engine.dataset_mixer import DatasetMixer
from pgt_bench.errors import DataUnavailableError
from pgt_bench.grouping import group_by
from pgt_bench.hashing import compute_digest
from pgt_bench.parsing import constant_answer_score, grade
from pgt_bench.prompts import build_prompt
from pgt_bench.registry import find_task, list_group_tasks
from pgt_bench.scenes.built_in import find_built_in_room, generate_hard_twins
from pgt_bench.scenes.built_in.hard_twins import PAINTS
from pgt_bench.scenes.views import scene_views
from pgt_bench.scoring.samples import compute_item_digest
from pgt_bench.training.task_mixture import TaskMixture
from pgt_bench.workflows.task_validation import check_splits, check_targets, check_twins
from tests.support.oracles.hard_probes import ORACLES, classify_color
from tests.tasks.test_generated_tasks import STORED_DIGESTS
from tests.tasks.test_probes import assert_balanced, find_ids, open_task

pytestmark = pytest.mark.rendering

TASKS = list_group_tasks("hallucination_hard")
for_each_task = pytest.mark.parametrize("task", TASKS)


@cache
def load_items(block_count=6, **options):
    """Load the items block by block, so that each room is generated once."""
    item_sets = {task: open_task(task, **options) for task in TASKS}
    blocks = [{task: items.block(index) for task, items in item_sets.items()} for index in range(block_count)]
    return {task: [item for block in blocks for item in block[task]] for task in TASKS}


def grade_reply(reply, item):
    return grade(reply, item.answer, question=build_prompt(item))


@for_each_task
def test_answers_agree_with_meshes(task):
    for item in load_items()[task]:
        assert grade_reply(ORACLES[task](item), item).correct, (item.question, item.answer.target)


@for_each_task
def test_twins_share_prompt_and_no_constant_reply_beats_chance(task):
    items = load_items()[task]
    assert len(items) == 48
    assert not check_twins(items).errors
    assert not check_targets(items).errors
    assert constant_answer_score([item.answer for item in items]) <= 0.5
    assert_balanced([item for item in items if item.facets.get("question") != "nearer"])
    assert not any(grade_reply(build_prompt(item), item).correct for item in items[:8])


@pytest.mark.parametrize("task", ["hroc_hard", "pf3dvg_hard", "3dfqa_hard"])
def test_twins_have_equally_many_of_each_class_that_is_named(task):
    for first, second in group_by(load_items()[task], lambda item: item.sets["twin"]).values():
        counts = [
            Counter(obj.label for obj in item.scene.objects if f" {obj.label}" in item.question.replace("?", " ?"))
            for item in (first, second)
        ]
        assert counts[0] == counts[1] != Counter()
        assert task != "pf3dvg_hard" or max(counts[0].values()) > 1


def test_every_question_kind_occurs():
    def collect_values(task, facet):
        return {item.facets.get(facet) for item in load_items()[task]}

    assert collect_values("hope_hard", "condition") == {"color", "relation", "list"}
    assert collect_values("hroc_hard", "negatives") == {"look-alike", "adjacent", "mixed"}
    assert collect_values("pf3dvg_hard", "description") == {"factual", "partly factual", "unfactual"}
    assert collect_values("pf3dvg_hard", "relation") >= {"on", "under", "near", "far from"}
    assert collect_values("3dfqa_hard", "question") == {"nearer", "color", "taller"}


@for_each_task
def test_training_split_has_many_questions_in_other_rooms(task):
    training_items = load_items(2, pairs=10, split="train")[task]
    assert len(training_items) >= 36
    assert {(item.pictures, item.facets["wording"]) for item in training_items} == {((), "shared")}
    splits = {
        "test": load_items()[task],
        "train": training_items,
        "validation": load_items(1, split="validation")[task],
    }
    assert not check_splits(splits).errors


@for_each_task
def test_items_with_views_name_marked_objects_and_change_only_with_task_version(task):
    items = load_items(1, views=True)[task]
    for item in items:
        assert find_ids(item.question + item.answer.target) <= scene_views(item.scene, items[0].scene).marked
    key = f"{task} {find_task(task).definition.get_items_version()}"
    assert json.loads(STORED_DIGESTS.read_text())[key] == compute_digest(list(map(compute_item_digest, items)))


def test_painted_objects_have_their_color_in_the_pixels():
    scene = load_items(1, views=True)["hope_hard"][0].scene
    view, names = scene_views(scene).views[0], {paint: name for name, paint in PAINTS.items()}
    pixels = np.asarray(view.picture.draw())
    painted = [obj for obj in scene.objects if obj.color in names and obj.id in view.marks]
    assert len(painted) > 4
    for obj in painted:
        assert classify_color(np.median(pixels[view.buffers.instances == obj.id], axis=0)) == names[obj.color]


@pytest.mark.parametrize(
    ("task", "facets", "reply", "is_correct"),
    [
        ("pf3dvg_hard", {"description": "unfactual"}, "No. Both are far from it (objects 3 and 7).", True),
        ("pf3dvg_hard", {"description": "unfactual"}, "There is no such object in the room.", True),
        ("pf3dvg_hard", {"description": "unfactual"}, "Yes. 3", False),
        ("pf3dvg_hard", {"description": "partly factual"}, "No.", False),
        ("3dfqa_hard", {"answerable": "no"}, "No, it is on the other side of the room.", True),
        ("3dfqa_hard", {"answerable": "no"}, "Red. 3 and 7.", False),
    ],
)
def test_reply_to_false_description(task, facets, reply, is_correct):
    items = [item for item in load_items()[task] if facets.items() <= item.facets.items()]
    assert fmean(grade_reply(reply, item).correct for item in items) == is_correct


def test_generated_rows_have_the_format_of_their_probe_and_a_room_that_can_be_found():
    row = next(DatasetMixer(["pf3dvg_hard"]).iterate_rows()).annotation
    assert row.task == "pf3dvg"
    assert find_built_in_room(row.scene_id) in generate_hard_twins("train", 0, 0)


def test_stored_scenes_are_rejected(tmp_path):
    with pytest.raises(DataUnavailableError, match="Omit --scenes"):
        open_task("hope_hard", scenes=tmp_path)


@for_each_task
def test_paraphrases_reword_only_training_questions(task):
    def list_questions(split, paraphrases):
        parameters = {"amounts": {"pairs": 8, "views": False, "paraphrases": paraphrases}}
        ((_, items, _),) = TaskMixture({task: 1}, parameters=parameters, split=split).open_tasks()
        assert all(grade_reply(item.answer.target, item).correct for item in items.block(0))
        return [item.question for item in items.block(0)]

    assert list_questions("train", True) != list_questions("train", False)
    assert list_questions("validation", True) == list_questions("validation", False)


def test_each_paraphrase_has_the_fields_of_its_template():
    def list_fields(template):
        return sorted(name for _, name, _, _ in Formatter().parse(template) if name is not None)

    for template, paraphrases in load_paraphrases().items():
        assert all(list_fields(paraphrase) == list_fields(template) for paraphrase in paraphrases)
