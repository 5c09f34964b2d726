"""Test each claim of the Robin3D paper by training `robin3d:small` with and without that one thing, at equal steps.

python scripts/robin3d_study/ablate.py results/robin3d-ablations.json

A seed sets the initial projectors and the order of the examples. The same command resumes, and prints the table.
"""

import json
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import torch
import typer
from pgt_bench.model_adapters.robin3d.default_features import BuiltInFeatures
from scipy.stats import ttest_ind

from pgt_bench import evaluate
from pgt_bench.adapter_registry import open_trainable
from pgt_bench.training.batches import BatchSequence
from pgt_bench.training.loop import fit_model
from pgt_bench.training.recipe import find_recipe
from pgt_bench.training.schedule import TrainingSchedule
from pgt_bench.training.task_mixture import TaskMixture
from pgt_bench.types.training import Example

RECIPE = find_recipe(str(Path(__file__).with_name("ablation.yaml")))
PROBES = ("hope_hard", "hroc_hard", "pf3dvg_hard", "3dfqa_hard")
SEEDS, ITEM_COUNT = ["0", "1", "2"], 400
NEGLIGIBLE_GAIN = 3  # points; a claim whose interval lies below this is not reproduced

type Scores = dict[str, dict[str, dict[str, float]]]  # by arm, seed and metric, in percent


@dataclass(frozen=True)
class Arm:
    metric: str = "hallucination_hard"  # the score on which it is compared
    settings: dict[str, Any] = field(default_factory=dict)
    has_false_premises: bool = True
    has_diverse_tasks: bool = True
    has_paraphrases: bool = True


ARMS = {
    "full": Arm(),
    "position path": Arm(settings={"position_path": False}),
    "bonding": Arm(settings={"bonding": False}),
    # This arm never sees "No", so it is scored on plain grounding, whose format both arms have seen.
    "adversarial data": Arm("object_grounding", has_false_premises=False),
    "diverse data": Arm(has_diverse_tasks=False),
    "rephrasing": Arm("held-out wording", has_paraphrases=False),
    "coordinate loss": Arm(settings={"coordinate_weight": 0}),
    "post-vision order": Arm(settings={"coordinate_weight": 0, "post_vision": True}),
}
# The arms with and without a claim, unless they are the full arm and its own. The coordinate loss needs objects first.
COMPARISONS = {"post-vision order": ("post-vision order", "coordinate loss")}


@cache
def open_mixture(has_diverse_tasks: bool, has_paraphrases: bool) -> Any:
    """Return the examples by index. Runs share them, since making one takes a third as long as training on it."""
    tasks = {name: weight for name, weight in RECIPE.tasks.items() if has_diverse_tasks or name in PROBES}
    amounts = {**RECIPE.parameters["amounts"], "paraphrases": has_paraphrases}
    return cache(TaskMixture(tasks, parameters={**RECIPE.parameters, "amounts": amounts}).get_example)


@dataclass(frozen=True)
class ArmExamples:
    arm: Arm

    def get_example(self, index: int) -> Example:
        example = open_mixture(self.arm.has_diverse_tasks, self.arm.has_paraphrases)(index)
        if self.arm.has_false_premises:
            return example
        kept = (turns for turns in example.conversations if not any(map(turns[0].answer.count, ("No", "It is"))))
        return replace(example, conversations=tuple(kept))


def train_and_score(arm: Arm, seed: int, feature_cache: Path | None) -> dict[str, float]:
    stages = [
        (stage, BatchSequence(ArmExamples(arm), stage.examples, stage.batch, 1, seed, scenes_only=True))
        for stage in RECIPE.resolve_stages()
    ]
    options = {"dtype": "float32", "feature_cache": feature_cache}
    torch.manual_seed(seed)
    model = open_trainable("robin3d:small", RECIPE.model_args | arm.settings | options | {"seed": seed}, RECIPE.tuning)
    with TemporaryDirectory() as name:
        fit_model(model, TrainingSchedule(stages, seed), RECIPE, Path(name), quiet=True)
        model.save(checkpoint := Path(name, "model"))
        tasks = [*PROBES, "object_grounding"]
        run = evaluate(checkpoint, tasks, limit=ITEM_COUNT, model_args=options, output=Path(name, "run"), quiet=True)
        groups = {task: list(run.samples[task]) for task in tasks}
    groups["hallucination_hard"] = samples = [sample for task in PROBES for sample in groups[task]]
    groups["held-out wording"] = [sample for sample in samples if sample.facets["wording"] == "held-out"]
    groups["on or under"] = [s for s in groups["pf3dvg_hard"] if s.facets["relation"] in ("on", "under")]
    return {name: round(100 * fmean(sample.correct for sample in group), 2) for name, group in groups.items()}


def get_compared_arms(name: str) -> tuple[str, str]:
    return COMPARISONS.get(name, ("full", name))


def compare_arms(name: str, metric: str, scores: Scores) -> tuple[float, float, float, float]:
    """Return the means with and without the claim, and Welch's 95% interval of their difference over the seeds."""
    included, excluded = ([row[metric] for row in scores[arm].values()] for arm in get_compared_arms(name))
    return fmean(included), fmean(excluded), *ttest_ind(included, excluded, equal_var=False).confidence_interval()


def format_gain(included: float, excluded: float, low: float, high: float) -> str:
    return f"{included - excluded:+.1f} ({low:+.1f} to {high:+.1f})"


def format_claim(name: str, scores: Scores) -> str:
    """The verdict depends on the arm's own metric alone. The last cell is the gain on `pf3dvg_hard`."""
    arm = ARMS[name]
    included, excluded, low, high = comparison = compare_arms(name, arm.metric, scores)
    verdict = "reproduced" if low > 0 else "not reproduced" if high < NEGLIGIBLE_GAIN else "undecided"
    relation_gain = format_gain(*compare_arms(name, "pf3dvg_hard", scores)) if arm.has_false_premises else "n/a"
    cells = (name.capitalize(), f"{included:.1f}", f"{excluded:.1f}", format_gain(*comparison), verdict, relation_gain)
    return f"| {' | '.join(cells)} |"


def read_scores(path: Path) -> Scores:
    return json.loads(path.read_text()) if path.exists() else {}


def main(output: Path, arm: list[str] = list(ARMS), seed: list[str] = SEEDS, feature_cache: Path | None = None) -> None:  # noqa: B006
    features, load_features = {}, BuiltInFeatures.load_features  # they depend on no setting that an arm changes
    BuiltInFeatures.load_features = lambda source, scene: (
        features.get(scene.spec) or features.setdefault(scene.spec, load_features(source, scene))
    )
    for seed_name, name in product(seed, arm):
        if seed_name not in read_scores(output).get(name, {}):
            row = train_and_score(ARMS[name], int(seed_name), feature_cache)
            scores = read_scores(output)  # another process may have added a run meanwhile
            scores.setdefault(name, {})[seed_name] = row
            output.write_text(json.dumps(scores, indent=1, sort_keys=True) + "\n")
            print(name, seed_name, row, flush=True)
    scores = read_scores(output)
    for name in list(ARMS)[1:]:
        if all(len(scores.get(key, {})) > 1 for key in get_compared_arms(name)):
            print(format_claim(name, scores))


if __name__ == "__main__":
    typer.run(main)
