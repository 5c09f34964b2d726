"""The default recipe's tasks: true answers, contrasting pairs, and prompts that no evaluation uses."""

import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import yaml
from pgt_bench.tasks import lessons
from pgt_bench.tasks.lessons import collage_rendering
from pgt_bench.tasks.lessons.catalog import ASSET_DIRECTORY, get_sprite_path, load_catalog
from pgt_bench.tasks.lessons.contrast_facts import list_facts, sample_contrast
from pgt_bench.tasks.lessons.contrast_prompts import Style, ask_contrast
from pgt_bench.tasks.lessons.facts import Fact
from pgt_bench.tasks.lessons.images import generate_collage
from pgt_bench.tasks.lessons.open_questions import INSTRUCTIONS
from pgt_bench.tasks.photos.questions import WORDINGS
from PIL import Image

from pgt_bench.errors import InputError
from pgt_bench.hashing import create_rng
from pgt_bench.parsing import grade
from pgt_bench.prompts import build_prompt
from pgt_bench.registry import find_task, first_items
from pgt_bench.training.task_mixture import TaskMixture
from pgt_bench.types import Context

CONTEXT = Context("collage_lessons", 1, "train", 0)
SIDE_CONTRAST = Fact("side", "left", ("right",), "dog", "cat"), Fact("side", "right", ("left",), "cat", "dog")


def open_collages(**parameters):
    [(_, item_set, _)] = TaskMixture({"collage_lessons": 1}, parameters=parameters).open_tasks()
    return item_set


@pytest.fixture(scope="module")
def items():
    return [*first_items(open_collages(), 900), *first_items(find_task("varied_lessons").open("train"), 96)]


@pytest.mark.rendering
def test_targets_are_graded_correct(items):
    assert {item.facets["format"] for item in items} == {"open", "either", "statement", "letter", "caption", "told"}
    assert [
        item for item in items if not grade(item.answer.target, item.answer, question=build_prompt(item)).correct
    ] == []


@pytest.mark.rendering
def test_open_instructions_vary_and_do_not_contain_the_answer(items):
    open_items = [item for item in items if item.facets["format"] == "open"]
    assert len({item.instruction for item in open_items}) > 25
    assert sum(not item.instruction for item in open_items) > 0.15 * len(open_items)
    assert not [item for item in open_items if re.search(rf"\b{item.answer.target}\b", item.instruction)]


@pytest.mark.rendering
def test_claims_and_letters_are_balanced(items):
    targets = Counter(item.answer.target for item in items if len(item.answer.choices) == 2)
    for first, second in (("yes", "no"), ("true", "false"), ("A", "B"), ("left", "right")):
        assert targets[first] == pytest.approx(targets[second], rel=0.15)


def test_no_template_is_a_held_out_prompt():
    def normalize_template(template):
        return re.sub(r"\{\w+\}|\b(is|are)\b|\W", "", template.lower())

    templates = yaml.safe_load(Path(lessons.__file__).with_name("wordings.yaml").read_text())
    held_out = [text for wordings in WORDINGS.values() for wording in wordings[3:] for text in wording]
    held_out += ["How many {labels} are there in the image?", *filter(None, INSTRUCTIONS.values())]
    trained = {normalize_template(template) for group in templates.values() for template in group}
    assert [text for text in held_out if normalize_template(text) in trained] == []


@pytest.mark.parametrize("form", ["open", "either", "statement", "letter", "caption"])
def test_contrast_differs_only_in_its_objects_and_answer(form):
    for seed in range(30):
        first, second = ask_contrast(SIDE_CONTRAST, Style(form, seed % 2, False), create_rng(seed))
        first_text, second_text = (" ".join([*asked[:2], *asked[2].choices]) for asked in (first, second))
        exchanged = re.sub(r"\b(dog|cat)\b", lambda match: {"dog": "cat", "cat": "dog"}[match[0]], first_text)
        assert exchanged == second_text
        assert first[2].target != second[2].target


@pytest.mark.parametrize(("form", "expected"), [("statement", ["yes", "no"]), ("letter", ["A", "B"])])
def test_sorted_style_ties_the_first_answer_to_left(form, expected):
    for seed in range(10):
        asked = ask_contrast(SIDE_CONTRAST, Style(form, True, True), create_rng(seed))
        assert [answer.target for _, _, answer in asked] == expected


def test_fact_without_a_contrast_is_claimed_both_ways():
    facts = sample_contrast([Fact("relation", "under", ("on",), "mug", "table")], create_rng(0))
    asked = ask_contrast(facts, Style("statement", True, False), create_rng(0))
    assert {(question, answer.target) for question, _, answer in asked} == {
        ("mug under table?", "yes"),
        ("mug on table?", "no"),
    }


@pytest.mark.rendering
def test_collage_facts_are_true_of_the_pixels(monkeypatch):
    """Each sprite's pixels are those that change when it is drawn."""
    masks, paste_sprite = [], collage_rendering._paste_sprite

    def record_mask(canvas, *arguments):
        before = np.asarray(canvas, int)
        paste_sprite(canvas, *arguments)
        masks.append(np.abs(np.asarray(canvas, int) - before).max(axis=2) > 60)

    monkeypatch.setattr(collage_rendering, "_paste_sprite", record_mask)
    monkeypatch.setattr(collage_rendering, "_draw_background", lambda *_: Image.new("RGB", (512, 512), (0, 120, 0)))
    checked_count = 0
    for index in range(10):
        masks.clear()
        image = generate_collage(CONTEXT, index)
        image.picture.draw()
        for position, mask in enumerate(masks):
            assert (mask & ~np.any(masks[position + 1 :], axis=0)).sum() > 0.4 * mask.sum()
        labels = [visible.label for visible in image.objects]
        columns = {label: np.nonzero(mask)[1].mean() for label, mask in zip(labels, masks, strict=True)}
        for fact in list_facts(image, "side", create_rng(index)):
            assert fact.correct == ("left" if columns[fact.subject] < columns[fact.anchor] else "right")
            checked_count += 1
        for fact in list_facts(image, "count", create_rng(index)):
            assert int(fact.correct) == labels.count(fact.subject)
    assert checked_count > 20


def test_collage_has_no_two_confusable_classes():
    catalog = load_catalog()
    groups = [catalog.people, *catalog.groups]
    group_indexes = {name: index for index, group in enumerate(groups) for member in group for name in member.names}
    for index in range(60):
        image = generate_collage(CONTEXT, index)
        labels = {*(visible.label for visible in image.objects), *image.absent_labels}
        assert len({group_indexes[label] for label in labels}) == len(labels)


def test_catalog_and_sprite_files_agree():
    assert set(ASSET_DIRECTORY.glob("*.webp")) == set(map(get_sprite_path, load_catalog().list_emoji()))


def test_stages_ask_new_questions_about_the_same_image():
    blocks = [open_collages(terse_share=share).block(0) for share in (0, 0.01, 0.02)]
    for first, second in pairwise(blocks):
        assert first[0].pictures[0].spec == second[0].pictures[0].spec
        assert [item.question for item in first] != [item.question for item in second]


@pytest.mark.parametrize("task", ["collage_lessons", "varied_lessons"])
def test_mirrored_twins_are_adjacent_and_have_opposite_answers(task):
    parameters = {"mirrored": True, "topics": {"side": 1}, "forms": {"open": 1}}
    mixture = TaskMixture({task: 1}, parameters=parameters)
    for index in (0, 2, 4):
        original, mirrored = mixture.get_example(index), mixture.get_example(index + 1)
        assert np.array_equal(np.fliplr(original.pictures[0].draw()), mirrored.pictures[0].draw())
        for (first,), (second,) in zip(original.conversations, mirrored.conversations, strict=True):
            assert (first.question, {first.answer, second.answer}) == (second.question, {"left", "right"})


def test_topics_that_no_form_can_ask_are_rejected():
    with pytest.raises(InputError, match="none of the `topics` can be asked"):
        open_collages(topics={"count": 1}, forms={"caption": 1})


def test_collage_on_a_photograph_claims_nothing_about_people_or_absence(tmp_path):
    for index in range(30):
        Image.effect_noise((64, 64), 60 + index).convert("RGB").save(tmp_path / f"{index}.png")
    for index in range(20):
        image = generate_collage(replace(CONTEXT, backgrounds=tmp_path), index)
        assert not image.absent_labels
        assert not {visible.label for visible in image.objects} & {"person", "man", "woman"}
