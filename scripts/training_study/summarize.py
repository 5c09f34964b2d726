"""Print the accuracy of three runs on each held-out prompt, and the gain in the tuned model's worst prompt.

python scripts/training_study/summarize.py results/training-before results/training-control results/training-after
"""

from pathlib import Path

import numpy as np
import typer

from pgt_bench import load_run
from pgt_bench.grouping import group_by
from pgt_bench.scoring.paired import Pairs, run_paired_test
from pgt_bench.types.records import Sample

SKILLS = {
    "left or right": ("held_out_side", ("open", "lettered")),
    "statements": ("held_out_side", ("statement",)),
    "counts": ("held_out_count", ("open", "lettered")),
}


def compute_accuracy(samples: list[Sample]) -> float:
    return 100 * float(np.mean([sample.correct for sample in samples]))


def format_gain(before: list[Sample], after: list[Sample]) -> str:
    """Each prompt asks about the same images, which an ID names before the prompt."""
    before, after = (sorted(samples, key=lambda sample: sample.id) for samples in (before, after))
    clusters = np.unique([sample.cluster for sample in before], return_inverse=True)[1]
    scores = (np.array([sample.correct for sample in samples]) for samples in (before, after))
    gain, _ = run_paired_test(Pairs(*scores, np.full(len(before), 1 / len(before)), clusters))
    return "{value:+.1f} ({low:+.1f} to {high:+.1f})".format(**{key: 100 * value for key, value in gain.items()})


def print_summary(before: Path, control: Path, after: Path) -> None:
    runs = [load_run(directory) for directory in (before, control, after)]
    for skill, (task, forms) in SKILLS.items():
        groups = [
            group_by((s for s in run.samples[task] if s.facets["format"] in forms), lambda s: s.facets["prompt"])
            for run in runs
        ]
        for prompt in groups[0]:
            print(skill, prompt, *(f"{compute_accuracy(group[prompt]):.1f}" for group in groups), sep=" | ")
        worst = min(groups[2].values(), key=compute_accuracy)
        for name, group in zip(("before", "control"), groups, strict=False):
            print(
                f"{skill}: worst prompt over the best of {name}:",
                format_gain(max(group.values(), key=compute_accuracy), worst),
            )


if __name__ == "__main__":
    typer.run(print_summary)
