"""Simulated models, with or without an injected weakness, that answer real items without rendering images.

Run this file to measure how often the diagnosis states a finding about each: see docs/reference/report.md.
"""

import argparse
import tempfile
from dataclasses import asdict
from functools import cache
from pathlib import Path

from pgt_bench.diagnosis.diagnose import diagnose
from pgt_bench.hashing import create_rng
from pgt_bench.parsing import grade
from pgt_bench.prompts import list_baseline_replies, list_rotations
from pgt_bench.registry import first_items, select_tasks
from pgt_bench.runs.run_directory import Run
from pgt_bench.scoring.metrics import compute_task_chance, estimate_accuracy, select_item_outcomes
from pgt_bench.scoring.samples import grade_item
from pgt_bench.types import Reply


def guess_reply(item, rng):
    return rng.choice(list_baseline_replies(item.answer))


def pick_incorrect_reply(item, rng):
    replies = list_baseline_replies(item.answer)
    return next(reply for reply in rng.sample(replies, len(replies)) if not grade(reply, item.answer).correct)


def make_noisy_model(accuracy):
    return lambda item, rng, cluster_random: (
        item.answer.target if rng.random() < accuracy else pick_incorrect_reply(item, rng)
    )


def make_weak_model(is_weak):
    """Return a model that guesses where `is_weak(facets)` holds, and is 90% accurate elsewhere."""
    return lambda item, rng, cluster_random: (
        guess_reply(item, rng) if is_weak(item.facets) else make_noisy_model(0.9)(item, rng, cluster_random)
    )


def make_biased_model(reply, fraction):
    """Return a model that gives `reply` to `fraction` of the questions that allow it, and is otherwise correct."""

    def model(item, rng, cluster_random):
        return reply if reply in list_baseline_replies(item.answer) and rng.random() < fraction else item.answer.target

    return model


def swap_left_and_right(item, rng, cluster_random):
    """Swap left and right, in every format."""
    return pick_incorrect_reply(item, rng) if item.facets["relation"] in ("left", "right") else item.answer.target


def repeat_within_twin(item, rng, cluster_random):
    """Select by `cluster_random`, so that both items of a twin get the same answer."""
    replies = list_baseline_replies(item.answer)
    return replies[int(cluster_random * len(replies))]


# A model is a function of the item, a generator, and a random number that all the items of a cluster share.
MODELS_WITHOUT_WEAKNESS = {
    "perfect": lambda item, rng, cluster_random: item.answer.target,
    "random": lambda item, rng, cluster_random: guess_reply(item, rng),
    "95% correct": make_noisy_model(0.95),
    "70% correct": make_noisy_model(0.7),
    "knows half, guesses half": lambda item, rng, cluster_random: (
        item.answer.target if rng.random() < 0.5 else guess_reply(item, rng)
    ),
    "fails whole clusters": lambda item, rng, cluster_random: (
        item.answer.target if cluster_random < 0.75 else pick_incorrect_reply(item, rng)
    ),
}
# The task that has the weakness, the model, and the headline that names it.
INJECTED_WEAKNESSES = {
    "counts to 4": ("pgt_count", make_weak_model(lambda facets: facets["count"] > 4), "Counts reliably up to 4"),
    "needs a gap": (
        "pgt_relation",
        make_weak_model(lambda facets: facets["gap"] < 0.15),
        "Needs a gap of 15% of the width",
    ),
    "misses crosses": (
        "pgt_coordinates",
        make_weak_model(lambda facets: facets["marker"] == "cross"),
        "Weaker when marker is “cross”",
    ),
    "lost in clutter": (
        "pgt_nearest",
        make_weak_model(lambda facets: facets["background"] == "clutter"),
        "Weaker when background is “clutter”",
    ),
    "leans to option A": ("pgt_count", make_biased_model("A", 0.6), "Favours option A"),
    "leans to true": ("pgt_relation", make_biased_model("true", 0.8), "Favours “true”"),
    "mirrors": ("pgt_relation", swap_left_and_right, "Says “left” for “right”"),
    "ignores the change": ("pgt_analogy", repeat_within_twin, "Keeps its answer when the picture changes"),
}


@cache
def load_items(task, limit):
    return list(first_items(get_task(task).open(), limit))


@cache
def get_task(name):
    return select_tasks(name)[0]


def diagnose_models(models, limit, directory, seed=0, circular=False):
    """Diagnose a run in which each task is answered by its own model."""
    tasks, samples = {}, {}
    for name, model in models.items():
        rng, definition = create_rng(name, seed), get_task(name).definition
        items = [
            rotated for item in load_items(name, limit) for rotated in (list_rotations(item) if circular else [item])
        ]
        replies = [Reply("", model(item, rng, create_rng(item.cluster, seed).random())) for item in items]
        samples[name] = [
            grade_item(name, *item_and_reply, "", 0, ()) for item_and_reply in zip(items, replies, strict=True)
        ]
        difficulty = {facet: asdict(spec) for facet, spec in definition.difficulty.items()}
        outcomes = select_item_outcomes(samples[name])
        tasks[name] = {"metrics": {"accuracy": estimate_accuracy(outcomes)}, "n": len(outcomes)}
        tasks[name] |= {
            "chance": compute_task_chance(outcomes),
            "difficulty": difficulty,
            "breakdown": definition.breakdown,
        }
    summary = {"model": {}, "settings": {"blind": False, "circular": circular}, "tasks": tasks, "groups": {}}
    return diagnose(Run(directory / "run", summary), samples)


def list_headlines(*arguments, **options):
    return [finding.headline for finding in diagnose_models(*arguments, **options).findings]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", default="pgt")
    parser.add_argument("--limit", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--planted", action="store_true", help="measure the models that have a weakness")
    options = parser.parse_args()
    names, seeds = [task.name for task in select_tasks(options.tasks)], range(options.seeds)
    with tempfile.TemporaryDirectory() as directory:

        def simulate_runs(models):
            return [list_headlines(models, options.limit, Path(directory), seed) for seed in seeds]

        if options.planted:
            for label, (task, model, headline) in INJECTED_WEAKNESSES.items():
                runs = simulate_runs({**dict.fromkeys(names, make_noisy_model(0.9)), task: model})
                print(
                    f"{label}: named in {sum(headline in run_headlines for run_headlines in runs)} of {len(runs)} runs",
                    flush=True,
                )
        else:
            for label, model in MODELS_WITHOUT_WEAKNESS.items():
                runs = simulate_runs(dict.fromkeys(names, model))
                print(f"{label}: a finding in {sum(map(bool, runs))} of {len(runs)} runs", flush=True)


if __name__ == "__main__":
    main()
