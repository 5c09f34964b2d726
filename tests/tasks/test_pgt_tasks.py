import json
import math
import re
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from itertools import combinations
from string import ascii_uppercase

import numpy as np
import pytest
from PIL import Image
from scipy.stats import chi2_contingency

from pgt_bench.errors import InputError
from pgt_bench.parsing import grade
from pgt_bench.pictures.layouts import layout_of
from pgt_bench.pictures.markers import COLORS, draw_markers
from pgt_bench.prompts import build_prompt
from pgt_bench.registry import find_task, first_items, list_group_tasks
from tests.support.oracles.pgt import ORACLES, find_blobs

pytestmark = pytest.mark.rendering

TASKS = list_group_tasks("pgt")
TOLERANCE = 0.075


@cache
def load_items(task):
    return list(first_items(find_task(task).open(), 4800))


def load_twins(task, count=None):
    return list(zip(load_items(task)[::2], load_items(task)[1::2], strict=True))[:count]


def get_markers(item):
    return layout_of(item.pictures[0]).markers


def open_with_parameters(name, **parameters):
    task = find_task(name)
    definition = replace(task.definition, parameters={**task.definition.parameters, **parameters})
    return replace(task, definition=definition).open()


def get_template(item):
    return re.sub(rf"\b({'|'.join(COLORS)}|[A-Z]|box|dot|cross|arrow|circle|ring)(e?s)?\b", "_", item.question)


@pytest.mark.parametrize("task", TASKS)
def test_oracle_recovers_answer_in_every_style_and_size(task):
    cases = {(item.facets["marker"], item.facets["size"], item.facets["background"]): item for item in load_items(task)}
    for item in [*cases.values(), *load_items(task)[:48]]:
        assert grade(ORACLES[task](item), item.answer).correct, item.id


@pytest.mark.parametrize("task", TASKS)
def test_oracle_recovers_answer_at_hardest_facet_levels(task):
    parameters = find_task(task).definition.parameters
    graded = parameters.keys() & {"gaps", "offsets", "sizes", "distractors", "totals"}
    hardest = open_with_parameters(task, backgrounds=["clutter"], **{name: parameters[name][-1:] for name in graded})
    for item in first_items(hardest, 30):
        assert grade(ORACLES[task](item), item.answer).correct, item.id


@pytest.mark.parametrize("task", ["pgt_relation", "pgt_count", "pgt_nearest", "pgt_analogy"])
@pytest.mark.parametrize("size", [(1100, 512), (512, 900)])
def test_answer_is_unchanged_when_layout_is_drawn_on_another_image(task, size):
    for item in load_items(task)[:24:2]:
        image = layout_of(item.pictures[0]).drawn_on(Image.new("RGB", size, "grey"))
        assert (
            ORACLES[task](replace(item, pictures=(replace(item.pictures[0], draw=image.copy),))) == item.answer.target
        )


@pytest.mark.parametrize("task", TASKS)
def test_twins_differ_in_at_most_two_markers_and_in_the_answer(task):
    for first, second in load_twins(task, 400):
        assert (build_prompt(first), first.cluster, first.sets) == (build_prompt(second), second.cluster, second.sets)
        assert not grade(first.answer.target, second.answer).correct
        changed = [one != other for one, other in zip(get_markers(first), get_markers(second), strict=True)]
        assert 1 <= sum(changed) <= 2


@pytest.mark.parametrize("task", TASKS)
def test_markers_and_labels_touch_neither_each_other_nor_edge(task):
    blank = Image.new("RGB", (512, 512), (1, 2, 3))
    crowded = sorted(load_items(task)[:400:2], key=lambda item: -len(get_markers(item)) * item.facets["size"])
    for item in crowded[:8]:
        masks = [np.asarray(draw_markers(blank, [marker]).getchannel("B")) != 3 for marker in get_markers(item)]
        covered = np.sum(masks, axis=0, dtype=np.uint8)
        assert covered.max() == 1
        assert covered[4:-4, 4:-4].sum() == covered.sum()


def list_answer_forms(item):
    """Return each representation of the answer that a blind guesser could learn."""
    answer = item.answer
    if not answer.choices:
        return {"value": answer.target}
    index = ascii_uppercase.index(answer.target) if answer.kind == "option" else answer.choices.index(answer.target)
    value = answer.choices[index]
    ranked = sorted(answer.choices, key=lambda choice: (len(choice), choice))  # numbers sort by value
    return {"target": answer.target, "value": value, "index": index, "rank": ranked.index(value)}


def list_blind_features(item):
    return {
        "nothing": None,
        "order in the twin": item.id[-1],
        "template": get_template(item),
        "instruction": item.instruction,
        "colors": tuple(re.findall("|".join(COLORS), build_prompt(item))[:2]),
        "letters": tuple(re.findall(r"\b[A-Z]\b", item.question)),
        "choices": item.answer.choices,
        "choices in any order": frozenset(item.answer.choices),
        "markers in all": len(get_markers(item)),
        **{name: value for name, value in item.facets.items() if name not in ("count", "relation")},
    }


@pytest.mark.parametrize("task", ["pgt_relation", "pgt_count", "pgt_nearest", "pgt_analogy"])
def test_guessers_trained_on_blind_features_stay_at_chance(task):
    by_format = defaultdict(list)
    for item in load_items(task):
        by_format[item.facets["format"]].append(
            (list_blind_features(item), list_answer_forms(item), len(item.answer.choices) or 12)
        )
    for rows in by_format.values():
        training_rows, held_out = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        features, forms, choices = rows[0]
        limit = 1 / choices + 3.5 * math.sqrt((choices - 1) / choices**2 / len(held_out))
        for feature, form in ((feature, form) for feature in features for form in forms):
            counts_by_value = defaultdict(Counter)
            for row_features, truth, _ in training_rows:
                counts_by_value[row_features[feature]][truth[form]] += 1
            guess = {value: counts.most_common(1)[0][0] for value, counts in counts_by_value.items()}
            hits = sum(guess.get(row_features[feature]) == truth[form] for row_features, truth, _ in held_out)
            assert hits / len(held_out) < limit, (feature, form)


def test_constant_point_scores_low_and_twin_targets_are_distant():
    points = np.array([json.loads(item.answer.target) for item in load_items("pgt_coordinates")])
    grid = [(x / 20, y / 20) for x in range(21) for y in range(21)]
    assert max((np.linalg.norm(points - guess, axis=1) <= TOLERANCE).mean() for guess in grid) < 0.04
    assert np.linalg.norm(points[::2] - points[1::2], axis=1).min() > 2 * TOLERANCE


def test_one_decimal_suffices_and_distractor_is_never_correct():
    for item in load_items("pgt_coordinates")[:400]:
        named, *others = get_markers(item)
        assert item.answer.details["tolerance"] == TOLERANCE
        assert grade(f"[{named.x:.1f}, {named.y:.1f}]", item.answer).correct
        assert not any(grade(f"[{other.x}, {other.y}]", item.answer).correct for other in others)


@pytest.mark.parametrize("task", TASKS)
def test_facets_are_independent_of_one_another_and_of_the_answer(task):
    first_variants = load_items(task)[::2]
    columns = {name: [item.facets[name] for item in first_variants] for name in first_variants[0].facets}
    if task in ("pgt_nearest", "pgt_analogy"):
        columns["answer"] = [list_answer_forms(item)["index"] for item in first_variants]
    for one, other in combinations(columns, 2):
        cells = Counter(zip(columns[one], columns[other], strict=True))
        table = [[cells[row, column] for column in set(columns[other])] for row in set(columns[one])]
        assert chi2_contingency(table).pvalue > 1e-4, (one, other)


@pytest.mark.parametrize("task", TASKS)
def test_short_prefix_is_balanced_over_levels(task):
    for name in load_items(task)[0].facets:
        prefix = 32 if name == "total" else 24  # totals are balanced within each group of counts
        counts = Counter(item.facets[name] for item in load_items(task)[:prefix])
        assert counts.keys() == {item.facets[name] for item in load_items(task)}
        assert max(counts.values()) - min(counts.values()) <= 2, name


@pytest.mark.parametrize("task", TASKS)
def test_every_format_has_several_templates(task):
    templates = defaultdict(set)
    for item in load_items(task):
        templates[item.facets["format"]].add(" ".join(get_template(item).split()[:3]))
    assert min(map(len, templates.values())) >= 4


def test_relation_gap_matches_pixel_distance():
    for item in first_items(open_with_parameters("pgt_relation", distractors=[0]), 64):
        axis = 0 if item.facets["relation"] in ("left", "right") else 1
        first, second = sorted(blob.get_span(axis) for blob in find_blobs(np.asarray(item.pictures[0].draw())))
        assert -2 <= second[0] - first[1] - 512 * item.facets["gap"] <= 0.2 * 512 * item.facets["size"] + 3


def test_second_nearest_marker_respects_gap():
    for item in load_items("pgt_nearest")[:600]:
        reference, *others = get_markers(item)
        best, second, *_ = sorted(math.dist((reference.x, reference.y), (other.x, other.y)) for other in others)
        assert second / best - 1 == pytest.approx(item.facets["gap"], abs=0.005)


@pytest.mark.parametrize(
    ("task", "parameters", "message"),
    [
        ("pgt_count", {"counts": [1, 2]}, "multiple of 3"),
        ("pgt_count", {"totals": [5]}, "smallest of 'totals'"),
        ("pgt_count", {"sizes": [0.4]}, "do not fit"),
        ("pgt_relation", {"gaps": [0.95]}, "do not fit"),
        ("pgt_relation", {"markers": ["star"]}, "'markers.0'"),
        ("pgt_nearest", {"gaps": [0]}, "'gaps' must be above 0"),
        ("pgt_analogy", {"distractors": [4, 30]}, "0 to 18 distractors"),
        ("pgt_coordinates", {"sizes": []}, "no level of 'size'"),
    ],
)
def test_infeasible_parameters_are_rejected(task, parameters, message):
    with pytest.raises(InputError, match=message):
        open_with_parameters(task, **parameters)
