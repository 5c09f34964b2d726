"""The ScanNet benchmarks' grading rules, and their geometry."""

import subprocess
from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pgt_bench.tasks.scannet.parsing.grounding import format_box_reply, format_boxes_reply
from pgt_bench.tasks.scannet.parsing.tokens import normalize_sqa3d, tokenize_ptb
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider

from pgt_bench.parsing import constant_answer_score, grade
from pgt_bench.parsing.answer_kinds import Metric
from pgt_bench.scenes.iou import compute_iou_matrix
from pgt_bench.scoring.metrics import compute_task_metrics
from pgt_bench.scoring.pooled import PooledMetric
from pgt_bench.scoring.samples import grade_item
from pgt_bench.types import Answer, Item, Reply
from pgt_bench.types.scene import SceneObject

fast_settings = settings(max_examples=40, derandomize=True, deadline=None, database=None)
BOX_ANSWER = Answer(
    "box",
    format_box_reply(7),
    tuple(map(format_box_reply, range(10))),
    {"overlaps": [{"7": 0.5, "0": 0.9, "3": 0.25}], "by_iou": True},
)
CAPTIONS = ["this is a brown chair. it is to the left of the desk.", "the chair's seat is round."]


def build_boxes_answer(*overlaps, ids=range(10)):
    return Answer("boxes", "", details={"overlaps": list(overlaps), "ids": list(ids)})


def build_short_answer(kind, *references):
    return Answer(kind, references[0], details={"references": list(references)})


def build_caption_answer(references=CAPTIONS, iou=1.0):
    details = {"label": "chair", "classes": ["door"], "references": references, "iou": iou}
    return Answer("scan2cap", references[0], details=details)


def compute_metrics(pairs):
    items = (Item(str(index), (), "?", answer, f"room {index // 2}") for index, (_, answer) in enumerate(pairs))
    return compute_task_metrics(
        [grade_item("task", item, Reply("", reply), "", 0, ()) for item, (reply, _) in zip(items, pairs, strict=True)]
    )


def build_box(low, size):
    return SceneObject(0, "box", (0, 0, 0), tuple(np.add(low, np.divide(size, 2))), tuple(size))


grid_boxes = st.tuples(st.tuples(*[st.integers(-3, 3)] * 3), st.tuples(*[st.integers(0, 4)] * 3))


@fast_settings
@given(grid_boxes, grid_boxes, st.sampled_from([0.001, 0.37, 1, 20]))
def test_iou_equals_fraction_of_shared_cells_at_any_scale(first, second, scale):
    first_cells, second_cells = (
        set(product(*map(range, low, np.add(low, size), strict=False))) for low, size in (first, second)
    )
    boxes = [build_box(np.multiply(low, scale), np.multiply(size, scale)) for low, size in (first, second)]
    expected_iou = len(first_cells & second_cells) / max(1, len(first_cells | second_cells))
    np.testing.assert_allclose(
        compute_iou_matrix(boxes, boxes),
        [[bool(first_cells), expected_iou], [expected_iou, bool(second_cells)]],
        atol=1e-9,
    )


@pytest.mark.parametrize(
    ("reply", "parsed", "hits"),
    [
        ("<OBJ007>.", 7, (1, 1)),
        ("7", 7, (1, 1)),
        ("The chair is object 7, next to the desk (2).", 7, (1, 1)),
        ("<OBJ003>.", 3, (1, 0)),
        ("<OBJ140> or <OBJ007>", 7, (1, 1)),
        ("<OBJ140>", 140, (0, 0)),
        ("It is the chair.", None, (0, 0)),  # and not box 0, which would be correct
        ("", None, (0, 0)),
    ],
)
def test_selected_id_is_graded_at_inclusive_thresholds(reply, parsed, hits):
    result = grade(reply, BOX_ANSWER)
    assert result.parsed == (parsed and format_box_reply(parsed))
    assert (result.tallies["acc@0.25"][0], result.tallies["acc@0.5"][0], result.correct) == (*hits, hits[1])


@pytest.mark.parametrize(
    ("reply", "answer", "f1"),
    [
        ("No.", build_boxes_answer(), 1),
        ("", build_boxes_answer(), 0),
        ("I cannot tell.", build_boxes_answer(), 0),
        ("Yes. <OBJ001>.", build_boxes_answer(), 0),
        ("No.", build_boxes_answer({"1": 1}), 0),
        ("Yes. 1 and 2", build_boxes_answer({"1": 1}, {"2": 1}), 1),
        ("Yes. <OBJ001> and <OBJ001>.", build_boxes_answer({"1": 1}), 2 / 3),
        ("Yes. <OBJ001>.", build_boxes_answer({"1": 0.6}, {"1": 0.6}), 2 / 3),  # a box is matched once
        ("Yes. <OBJ001> and <OBJ002>.", build_boxes_answer({"1": 0.9, "2": 0.6}, {"1": 0.6}), 1),  # and not greedily
    ],
)
def test_multiple_objects_are_graded_by_matched_f1(reply, answer, f1):
    assert grade(reply, answer).tallies["f1@0.5"] == (pytest.approx(f1), 1)


@fast_settings
@given(st.integers(1, 4), st.lists(st.integers(0, 4), min_size=1, max_size=4, unique=True), st.integers(0, 999))
def test_matched_f1_uses_optimal_assignment(targets, selected, seed):
    table = np.random.default_rng(seed).random((targets, 5))
    size = max(targets, len(selected))
    square = np.zeros((size, size))
    square[:targets, : len(selected)] = table[:, selected]
    best = max((square[range(size), order] for order in permutations(range(size))), key=sum)
    answer = build_boxes_answer(*({str(key): iou for key, iou in enumerate(row)} for row in table.tolist()))
    tallies = grade(format_boxes_reply(selected), answer).tallies
    for threshold in (0.25, 0.5):
        assert tallies[f"f1@{threshold}"][0] == pytest.approx(2 * (best >= threshold).sum() / (targets + len(selected)))


@pytest.mark.parametrize(
    ("kind", "reply", "references", "exact", "refined"),
    [
        ("scanqa", "Brown.", ["dark brown", "brown"], 1, 1),
        ("scanqa", "Dark brown. <OBJ004> and <OBJ010>.", ["dark brown", "brown"], 1, 1),
        ("scanqa", "It looks wooden.\n**Answer:** brown", ["brown"], 1, 1),
        ("scanqa", "The chair is brown.", ["brown"], 0, 1),
        ("sqa3d", "2", ["two"], 1, 1),
        ("sqa3d", "The TV.", ["tv"], 1, 1),
        ("sqa3d", "None", ["zero"], 1, 1),
        ("sqa3d", "left", ["letf"], 1, 1),
        ("sqa3d", "white board", ["whiteboard"], 0, 1),
        ("sqa3d", "no", ["piano"], 0, 0),
        ("sqa3d", "telephone", ["one"], 0, 0),
        ("sqa3d", "", ["yes"], 0, 0),
    ],
)
def test_short_answer_gets_exact_and_refined_match(kind, reply, references, exact, refined):
    result = grade(reply, build_short_answer(kind, *references))
    assert (result.correct, result.tallies["em"], result.tallies["em_refined"]) == (exact, (exact, 1), (refined, 1))


def test_chance_counts_every_reference():
    answers = [
        build_short_answer("scanqa", "dark brown", "brown"),
        build_short_answer("scanqa", "brown"),
        build_short_answer("scanqa", "red"),
    ]
    assert constant_answer_score(answers) == 2 / 3


def test_text_metrics_use_all_references_and_return_fractions():
    answer = build_short_answer("scanqa", "dark brown", "brown")
    metrics = compute_metrics([("light brown", answer), ("dark wood", answer)])
    # The best precision is 1/2. The best recall is 1 for the first reply, and 1/2 for the second.
    assert metrics["rouge_l"]["value"] == pytest.approx((2.44 * 0.5 / 1.72 + 0.5) / 2)
    assert metrics["bleu_1"]["value"] == pytest.approx(0.5)


def test_captions_are_scored_without_starting_java(monkeypatch):
    def fail_popen(*_, **__):
        raise BrokenPipeError

    monkeypatch.setattr(subprocess, "Popen", fail_popen)
    assert compute_metrics([(CAPTIONS[0], build_caption_answer())])["bleu_4@0.5"]["value"] == pytest.approx(1)


def test_caption_below_iou_threshold_is_scored_as_sos_eos():
    pairs = [
        ("A round chair.", build_caption_answer(["a round chair"], 0.3)),
        ("A tall chair.", build_caption_answer(["a tall chair"])),
    ]
    metrics = compute_metrics(pairs)
    assert metrics["bleu_1@0.25"]["value"] == pytest.approx(1)
    assert metrics["bleu_1@0.5"]["value"] == pytest.approx(np.exp(1 - 10 / 7))  # 7 correct words of 10 expected
    assert metrics["accuracy"]["value"] == 0.5


@pytest.mark.parametrize(
    ("reply", "correct"),
    [
        ("This is a dark chair. It is left of the desk.", True),
        ("This is a brown door. It is to the left of the chair.", False),
        ("Chair.", False),
    ],
)
def test_correct_caption_requires_class_and_rouge_l(reply, correct):
    assert grade(reply, build_caption_answer()).correct == correct


def test_tokenizer_follows_penn_treebank():
    text = "It isn\u2019t the \"L-shaped\" desk's chair (2.5 ft.), and/or cannot be; 3 o'clock!"
    assert tokenize_ptb(text) == "it is n't the l-shaped desk 's chair -lrb- 2.5 ft -rrb- and/or can not be 3 o'clock"
    assert normalize_sqa3d("  The 3 chairs1, chair2 & a TV.") == "three chairs, chair tv"


sentences = st.lists(st.sampled_from(["red", "chair", "left", "of", "desk"]), min_size=1, max_size=6).map(" ".join)
corpora = st.lists(st.tuples(sentences, st.lists(sentences, min_size=1, max_size=3)), min_size=1, max_size=7)


@fast_settings
@given(corpora)
def test_bleu_and_cider_match_library_and_lie_in_their_intervals(corpus):
    metrics = compute_metrics([(reply, build_short_answer("scanqa", *references)) for reply, references in corpus])
    texts = dict(enumerate(references for _, references in corpus)), dict(enumerate([reply] for reply, _ in corpus))
    expected = [Cider().compute_score(*texts)[0], *Bleu().compute_score(*texts, verbose=0)[0]]
    names = ("cider", "bleu_1", "bleu_2", "bleu_3", "bleu_4")
    assert [metrics[name]["value"] for name in names] == pytest.approx(expected, abs=1e-8)
    for score in metrics.values():
        assert 0 <= score["low"] <= score["value"] <= score["high"] <= 10
        assert score["low"] < score["high"]


@fast_settings
@given(st.lists(st.tuples(st.sampled_from(["Yes.", "No", "maybe"]), st.sampled_from(["yes", "no"])), min_size=1))
def test_3d_pope_metrics_match_confusion_matrix(rows):
    pairs = [(reply, Answer("pope_3d", truth, ("yes", "no"), {"subset": "random"})) for reply, truth in rows]
    hits, yes_count, present = (
        rows.count(("Yes.", "yes")),
        *(sum(word in row for row in rows) for word in ("Yes.", "yes")),
    )
    ratios = {"precision": (hits, yes_count), "recall": (hits, present), "f1": (2 * hits, yes_count + present)}
    ratios |= {"accuracy": (hits + rows.count(("No", "no")), len(rows)), "yes_share": (yes_count, len(rows))}
    scores = {name: score["value"] for name, score in compute_metrics(pairs).items() if name != "accuracy"}
    assert scores == pytest.approx(
        {f"random_{name}": numerator / denominator for name, (numerator, denominator) in ratios.items() if denominator}
    )


@fast_settings
@given(st.lists(st.text(max_size=6) | st.sampled_from(["<OBJ007>", "Yes.", "no", "\n", "9" * 5000])), st.booleans())
def test_any_reply_gets_tallies_within_bounds(fragments, cut_off):
    presence = Answer("pope_3d", "yes", ("yes", "no"), {"subset": "random"})
    answers = [
        BOX_ANSWER,
        build_boxes_answer({"7": 1}),
        build_caption_answer(),
        build_short_answer("scanqa", "no"),
        build_short_answer("sqa3d", "no"),
        presence,
    ]
    assert {answer.kind for answer in answers} == {"box", "boxes", "scan2cap", "scanqa", "sqa3d", "pope_3d"}
    for answer in answers:
        result = grade(" ".join(fragments), answer, cut_off)
        assert all(0 <= hits <= trials for hits, trials in result.tallies.values())
        assert result.parsed is not None or not result.correct


def test_jackknife_interval_covers_true_mean_with_room_effects():
    rng, rooms, covered = np.random.default_rng(0), np.repeat(np.arange(30), 8), []
    for _ in range(300):
        scores = rng.gamma(4, 0.25, 30)[rooms] * rng.exponential(1, len(rooms))  # their mean is 1
        metric = PooledMetric(Metric(maximum=10), np.column_stack([scores, np.ones(len(rooms))]), rooms.astype(str))
        covered.append((score := metric.estimate_value())["low"] <= 1 <= score["high"])
    assert 0.91 <= np.mean(covered) <= 0.98
    change = replace(metric, terms=metric.terms * (1.1, 1)).estimate_difference(metric)
    assert 0 < change["low"] < change["value"] == pytest.approx(0.1 * scores.mean())
