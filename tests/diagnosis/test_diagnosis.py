from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom, fisher_exact

from pgt_bench.diagnosis.answer_bias import build_confusion_matrix, check_answer_bias, check_confusions
from pgt_bench.diagnosis.facets import build_difficulty_profile, build_style_profile, check_difficulty, check_style
from pgt_bench.diagnosis.sample_columns import SampleColumns
from pgt_bench.diagnosis.significance import compute_one_sample_p_value, compute_two_sample_p_value
from pgt_bench.prompts import list_baseline_replies
from pgt_bench.types.records import Sample
from tests.support.simulated_models import (
    INJECTED_WEAKNESSES,
    MODELS_WITHOUT_WEAKNESS,
    diagnose_models,
    guess_reply,
    list_headlines,
    make_biased_model,
    make_noisy_model,
    make_weak_model,
)

pytestmark = pytest.mark.simulation

PGT_TASKS = ["pgt_relation", "pgt_coordinates", "pgt_count", "pgt_nearest", "pgt_analogy"]
RELATIONS = ["to the left of", "to the right of", "on", "under"]


def make_sample(index, target, parsed, **fields):
    default = Sample("task", str(index), "?", None, target, "", parsed, parsed == target, False, "word", str(index), "")
    return replace(default, **fields)


def make_yes_no_sample(index, is_correct, **facets):
    target, other = ("yes", "no") if index % 2 else ("no", "yes")
    return make_sample(index, target, target if is_correct else other, choices=("yes", "no"), facets=facets)


def list_significant(check):
    return [finding.headline for finding in check if finding.p_value < 0.001]


@pytest.mark.parametrize("weakness", INJECTED_WEAKNESSES)
def test_injected_weakness_is_reported_for_its_task_only(weakness, tmp_path):
    task, simulate_reply, headline = INJECTED_WEAKNESSES[weakness]
    findings = diagnose_models(
        {**dict.fromkeys(PGT_TASKS, make_noisy_model(0.9)), task: simulate_reply}, 200, tmp_path
    ).findings
    assert headline in [finding.headline for finding in findings]
    assert {finding.task for finding in findings} == {task}


def test_false_finding_rate_is_at_most_five_percent(tmp_path):
    models = [dict.fromkeys(PGT_TASKS, simulate_reply) for simulate_reply in MODELS_WITHOUT_WEAKNESS.values()]
    runs = [list_headlines(simulate_reply, 96, tmp_path, seed) for simulate_reply in models for seed in range(10)]
    assert sum(map(bool, runs)) <= 0.05 * len(runs)


@pytest.mark.parametrize("name", ["random", "70% correct", "knows half, guesses half"])
def test_choice_count_alone_produces_no_finding_in_large_run(name, tmp_path):
    assert list_headlines({"pgt_count": MODELS_WITHOUT_WEAKNESS[name]}, 2000, tmp_path) == []


def test_rotations_are_not_counted_as_independent(tmp_path):
    simulate_reply = MODELS_WITHOUT_WEAKNESS["fails whole clusters"]
    assert (
        sum(
            bool(list_headlines({"pgt_count": simulate_reply}, 96, tmp_path, seed, circular=True)) for seed in range(20)
        )
        <= 1
    )


@pytest.mark.parametrize("answers", [["1"], ["2"], ["1", "2"], ["1", "2", "3"]])
def test_preference_for_low_counts_is_bias_not_difficulty(answers, tmp_path):
    def simulate_reply(item, rng, cluster_random):
        offered = item.answer.choices or answers
        return rng.choice([answer for answer in answers if answer in offered] or offered)

    findings = diagnose_models({"pgt_count": simulate_reply}, 2000, tmp_path).findings
    assert "bias" in {finding.topic for finding in findings}
    assert "difficulty" not in {finding.topic for finding in findings}


def test_unreliable_model_gets_trend_without_limit(tmp_path):
    def simulate_reply(item, rng, cluster_random):
        return item.answer.target if item.facets["count"] <= 6 and rng.random() < 0.55 else guess_reply(item, rng)

    assert list_headlines({"pgt_count": simulate_reply}, 600, tmp_path) == [
        "Accuracy is lower at higher values of “count”"
    ]


def test_gradual_decline_limit_is_last_reliable_level(tmp_path):
    def simulate_reply(item, rng, cluster_random):
        return make_noisy_model(min(1, 1.45 - 0.15 * item.facets["count"] if item.facets["count"] <= 4 else 0.6))(
            item, rng, cluster_random
        )

    assert "Counts reliably up to 4" in list_headlines({"pgt_count": simulate_reply}, 2000, tmp_path)


def test_small_run_produces_no_finding(tmp_path):
    assert list_headlines({"pgt_count": make_weak_model(lambda facets: facets["count"] > 4)}, 8, tmp_path) == []


def test_finding_examples_are_incorrect_replies(tmp_path):
    diagnosis = diagnose_models({"pgt_count": INJECTED_WEAKNESSES["counts to 4"][1]}, 200, tmp_path)
    finding = diagnosis.findings[0]
    hard = diagnosis.tasks["pgt_count"].difficulties[0].levels[4:]
    assert finding.level == "5"
    assert len(finding.examples) == round(sum(level.n * (1 - level.accuracy["value"]) for level in hard))


def test_answer_bias_is_not_also_reported_as_confusion(tmp_path):
    findings_headlines = list_headlines({"pgt_nearest": make_biased_model("A", 1.0)}, 400, tmp_path)
    assert "Favours “A”" in findings_headlines
    assert not [headline for headline in findings_headlines if headline.startswith("Says")]


def test_twin_fractions_are_split_by_outcome(tmp_path):
    def compute_fractions(simulate_reply):
        return list(
            diagnose_models({"pgt_nearest": simulate_reply}, 48, tmp_path).tasks["pgt_nearest"].twins.fractions.values()
        )

    assert compute_fractions(MODELS_WITHOUT_WEAKNESS["perfect"]) == [1, 0, 0]
    assert compute_fractions(lambda item, rng, cluster_random: list_baseline_replies(item.answer)[0]) == [0, 1, 0]
    assert compute_fractions(lambda item, rng, cluster_random: "I cannot see.") == [0, 0, 1]


def make_caption_sample(index, confusions):
    """Build a What'sUp-style sample: the options are full captions, in rotating order."""
    ordered = RELATIONS[index // 4 % 4 :] + RELATIONS[: index // 4 % 4]
    truth = RELATIONS[index % 4]
    letters = ("ABCD"[ordered.index(relation)] for relation in (truth, confusions.get(truth, truth)))
    return make_sample(index, *letters, kind="option", options=[f"A thing{index} {where} a table" for where in ordered])


def test_confusions_use_option_texts():
    columns = SampleColumns(
        "task", [make_caption_sample(index, {"to the right of": "to the left of"}) for index in range(96)]
    )
    assert list_significant(check_confusions(columns)) == ["Says “to the left of” for “to the right of”"]
    table = build_confusion_matrix(columns)
    assert table.answers == ["on", "to the left of", "to the right of", "under"]
    assert table.counts[2] == [0, 24, 0, 0, 0, 0]


def test_confusion_matrix_has_column_for_frequent_prediction_that_is_never_a_target():
    rows = [make_sample(index, "ab"[index % 2], "c" if index else "d", choices=tuple("abcd")) for index in range(20)]
    table = build_confusion_matrix(SampleColumns("task", rows))
    assert (table.answers, table.extra_answers) == (["a", "b"], ["c"])
    assert table.counts == [[0, 0, 9, 1, 0], [0, 0, 10, 0, 0]]


def test_majority_target_is_not_reported_as_bias():
    truths = ["no" if index % 10 else "yes" for index in range(1000)]

    def detect_bias(predict):
        rows = [make_sample(n, truth, predict(n, truth), choices=("yes", "no")) for n, truth in enumerate(truths)]
        return list_significant(check_answer_bias(SampleColumns("task", rows)))

    assert detect_bias(lambda index, truth: truth) == []
    assert detect_bias(lambda index, truth: "yes" if index // 10 % 2 else "no") == []
    assert detect_bias(lambda index, truth: "yes") == ["Favours “yes”"]


def test_misleading_cue_is_reported():
    rows = [make_yes_no_sample(n, n % 4 < 2, lower_is_nearer="agrees" if n % 4 < 2 else "disagrees") for n in range(80)]
    columns = SampleColumns("task", rows)
    findings_headlines = list_significant(check_style(columns, build_style_profile(columns, "lower_is_nearer")))
    assert findings_headlines == ["Weaker when the cue “lower is nearer” disagrees with the truth"]


def test_continuous_difficulty_is_pooled_and_excludes_items_without_facet():
    rows = [make_yes_no_sample(n, n >= 60 or n % 4 < 2, size=n + 1) for n in range(180)] + [
        make_yes_no_sample(180, False)
    ]
    columns = SampleColumns("task", rows)
    profile = build_difficulty_profile(columns, "size", "lower")
    assert [level.n for level in profile.levels] == [30] * 6
    difficulty = {"harder": "lower", "phrase": "needs {value:d} pixels"}
    assert list_significant(check_difficulty(columns, profile, difficulty)) == ["Needs 61 pixels"]


@pytest.mark.parametrize(("hits", "n", "expected"), [(20, 20, 0.9), (4, 10, 0.02), (70, 100, 0.5), (30, 200, 0.08)])
def test_one_sample_p_value_approximates_binomial_tail(hits, n, expected):
    p = compute_one_sample_p_value(np.arange(n) < hits, expected, np.arange(n))
    assert 0.4 < p / binom.sf(hits - 1, n, expected) < 4


@pytest.mark.parametrize("table", [[[12, 12], [24, 0]], [[2, 2], [198, 2]], [[180, 20], [20, 0]], [[50, 50], [75, 25]]])
def test_two_sample_p_value_approximates_fisher_exact(table):
    hits = np.repeat([True, False, True, False], np.ravel(table))
    p = compute_two_sample_p_value(hits, np.arange(len(hits)) < sum(table[0]), np.arange(len(hits)))
    assert 0.4 < p / fisher_exact(table, alternative="less").pvalue < 4


def test_duplicates_within_cluster_leave_p_value_unchanged():
    hits, group, clusters = np.arange(40) % 20 < np.repeat([8, 17], 20), np.arange(40) < 20, np.arange(40)
    copied = (np.repeat(column, 10) for column in (hits, group, clusters))
    assert compute_two_sample_p_value(*copied) == pytest.approx(compute_two_sample_p_value(hits, group, clusters))
