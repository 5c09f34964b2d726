"""The committed runs are today's tasks, read by today's parser, and the README shows them."""

import re
import shutil
from pathlib import Path

import pytest

from pgt_bench import load_run, rescore
from pgt_bench.registry import find_task
from scripts.robin3d_study.ablate import ARMS, SEEDS, format_claim, read_scores

pytestmark = pytest.mark.published

REPOSITORY = Path(__file__).resolve().parents[1]
RUNS = sorted(path.parent for path in REPOSITORY.glob("results/*/summary.json"))


@pytest.mark.parametrize("run_directory", RUNS, ids=lambda run_directory: run_directory.name)
def test_published_run_is_complete_and_current(run_directory, tmp_path):
    for name in ("summary.json", "samples.jsonl"):
        shutil.copy(run_directory / name, tmp_path)
    published = load_run(run_directory)
    rescored, changed_count = rescore(tmp_path)
    assert (published.gaps, changed_count) == ([], 0)
    for name, task in published.summary["tasks"].items():
        assert task["source"] or task["version"] == find_task(name).definition.version
        assert rescored.summary["tasks"][name]["metrics"]["accuracy"] == pytest.approx(task["metrics"]["accuracy"])


def test_readme_scores_match_leaderboard():
    scores = re.findall(r"\d+\.\d \(\d+\.\d-\d+\.\d\)", (REPOSITORY / "README.md").read_text())
    leaderboard = (REPOSITORY / "results" / "leaderboard.md").read_text()
    assert len(scores) > 12
    assert [score for score in scores if score not in leaderboard] == []


def test_ablation_table_matches_published_scores():
    scores = read_scores(REPOSITORY / "results" / "robin3d-ablations.json")
    assert {name: list(runs) for name, runs in scores.items()} == dict.fromkeys(ARMS, SEEDS)
    table = "\n".join(format_claim(name, scores) for name in ARMS if name != "full")
    assert table in (REPOSITORY / "docs" / "robin3d.md").read_text()
