"""Three experiments on why SmolLM2-135M does not learn geometry from the paper's object tokens, from small to large.

python scripts/robin3d_study/diagnose.py probe|overfit|coordinates
"""

import random
from collections.abc import Iterator, Sequence
from itertools import batched, groupby, islice, permutations
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import torch
import typer
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from pgt_bench.adapter_registry import open_trainable
from pgt_bench.scenes.built_in import generate_hard_twins
from pgt_bench.scenes.relations import PHRASES, evaluate_relation
from pgt_bench.training.recipe import find_recipe
from pgt_bench.training.task_mixture import TaskMixture, TrainingSplit
from pgt_bench.types import Item
from pgt_bench.types.training import LoadedExample, Turn

RECIPE = find_recipe("robin3d")
PROBED_RELATIONS = ("closest", "farthest", "supported-by", "below", "left")


def open_model(cache: Path | None, **settings: Any) -> Any:
    torch.manual_seed(0)
    arguments = {**RECIPE.model_args, "alignment_rooms": 40, "alignment_colors": True, "placing_weight": 0}
    return open_trainable("robin3d", arguments | {"feature_cache": cache, **settings}, RECIPE.tuning)


def sample_pairs(network: Any, split: str, twin_count: int) -> dict[str, tuple[Tensor, Tensor]]:
    """Return each relation's tokens (pairs, object, 3D and 2D, width) and verdicts.

    A pair of classes has equally many true and false examples, so that names predict nothing.
    """
    examples: dict[tuple[str, str, str], tuple[list[Tensor], list[Tensor]]] = {}
    for scene in (twin for index in range(twin_count) for twin in generate_hard_twins(split, 0, index)):
        with torch.no_grad():
            tokens = network.encode_scenes([scene])[1].unflatten(0, (-1, 2))
        objects = sorted(scene.objects, key=lambda scene_object: scene_object.id)
        for (first, target), (second, anchor) in permutations(enumerate(objects), 2):
            for relation in PROBED_RELATIONS:
                if (verdict := evaluate_relation(relation, target, anchor)) is not None:
                    key = relation, target.label, anchor.label
                    examples.setdefault(key, ([], []))[verdict].append((tokens[first], tokens[second]))
    pairs = {}
    for relation in PROBED_RELATIONS:
        groups = (zip(*group, strict=False) for key, group in examples.items() if key[0] == relation)
        rows = [torch.stack(row) for group in groups for false_and_true in group for row in false_and_true][:6000]
        pairs[relation] = torch.stack(rows), torch.arange(len(rows)) % 2.0
    return pairs


def fit_probe(train: tuple[Tensor, Tensor], test: tuple[Tensor, Tensor]) -> float:
    mean, std = train[0].mean(dim=0), train[0].std(dim=0)
    probe = torch.nn.Linear(len(mean), 1)
    optimizer, inputs = torch.optim.Adam(probe.parameters(), 3e-3, weight_decay=1e-2), (train[0] - mean) / std
    for _ in range(200):
        optimizer.zero_grad()
        binary_cross_entropy_with_logits(probe(inputs)[:, 0], train[1]).backward()
        optimizer.step()
    return float(((probe((test[0] - mean) / std)[:, 0] > 0) == test[1]).float().mean())


def run_probes(cache: Path | None) -> None:
    """A layer's sum of two tokens is linear in them. Their product needs an attention head or an MLP."""
    readouts = {
        "both 3D tokens": lambda tokens: tokens[:, :, 0].flatten(1),
        "their product": lambda tokens: tokens[:, 0, 0] * tokens[:, 1, 0],
        "the target's 3D token times the anchor's name": lambda tokens: tokens[:, 0, 0] * tokens[:, 1, 1],
    }
    for has_attention in (False, True):
        network = open_model(cache, relation_attention=has_attention)._network
        splits = sample_pairs(network, "train", 100), sample_pairs(network, "validation", 50)
        for name, read in readouts.items():
            for relation in PROBED_RELATIONS:
                train, test = ((read(split[relation][0]), split[relation][1]) for split in splits)
                print(
                    f"{has_attention=}, {name}, {PHRASES[relation][0]}: {fit_probe(train, test):.1%} of {len(test[1])}"
                )


def iterate_nearer_items(split: TrainingSplit) -> Iterator[Item]:
    parameters = {"amounts": {"pairs": 5, "views": False}, "questions": ["nearer"]}
    return (item for _, item in TaskMixture({"3dfqa_hard": 1}, 0, parameters, split=split).iterate_items())


def find_named_objects(item: Item) -> list[Any]:
    return [named for named in item.scene.objects if named.id in item.answer.details["ids"]]


def build_example(items: Sequence[Item], as_text: bool, is_correct: bool = True) -> LoadedExample:
    """With `as_text`, the prompt has the floor coordinates of the three objects in decimeters, and no scene."""
    turns = []
    for item in items:
        objects, details = find_named_objects(item), item.answer.details
        names = details["references"] if is_correct else details["rivals"]
        answer = next(named.label for named in objects if named.label in names)
        lines = (f"{named.label} {10 * named.center[0]:02.0f},{10 * named.center[1]:02.0f}; " for named in objects)
        turns.append((Turn("".join(lines) * as_text + item.question, answer),))
    return LoadedExample((), tuple(turns), None if as_text else items[0].scene)


@torch.no_grad()
def measure_accuracy(model: Any, items: Sequence[Item], as_text: bool) -> float:
    """The fraction of items whose correct name has the lower loss. Twins make any preference for a name score 50%."""
    losses = ([model.compute_loss([build_example([item], as_text, flag)]) for flag in (True, False)] for item in items)
    return fmean(bool(correct < incorrect) for correct, incorrect in losses)


def train_model(model: Any, batches: Sequence[Sequence[LoadedExample]]) -> None:
    weights = [weight for weight in model.module.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, RECIPE.learning_rate, weight_decay=0)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, RECIPE.learning_rate, total_steps=len(batches), pct_start=0.1
    )
    for step, batch in enumerate(batches, 1):
        (loss := model.compute_loss(batch) / len(batch)).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if step % 10 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)


def run_overfitting(cache: Path | None, step_count: int = 75) -> None:
    items = list(islice(iterate_nearer_items("train"), 50))
    rooms = [build_example(list(group), False) for _, group in groupby(items, lambda item: item.scene)]
    twins, model = list(batched(rooms, 2, strict=False)), open_model(cache)
    train_model(model, random.Random(0).choices(twins, k=step_count))
    print(f"the {len(items)} training items: {measure_accuracy(model, items, False):.1%}")


def run_coordinates(cache: Path | None, step_count: int = 70) -> None:
    model, stream = open_model(cache, alignment_rooms=1), iterate_nearer_items("train")
    held_out = list(islice(iterate_nearer_items("validation"), 100))
    print(f"untrained, {len(held_out)} items: {measure_accuracy(model, held_out, True):.1%}")
    train_model(model, [[build_example(list(islice(stream, 10)), True)] for _ in range(step_count)])
    print(f"after {10 * step_count} questions: {measure_accuracy(model, held_out, True):.1%}")


def main(experiment: Literal["probe", "overfit", "coordinates"], feature_cache: Path | None = None) -> None:
    {"probe": run_probes, "overfit": run_overfitting, "coordinates": run_coordinates}[experiment](feature_cache)


if __name__ == "__main__":
    typer.run(main)
