"""The checks of `pgt-bench validate`, which find defects in a task's items without a model."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from operator import attrgetter
from statistics import fmean

from pgt_bench.errors import DataUnavailableError, InputError
from pgt_bench.grouping import group_by
from pgt_bench.hashing import create_rng
from pgt_bench.parsing import grade
from pgt_bench.prompts import build_prompt, list_baseline_replies
from pgt_bench.registry import first_items
from pgt_bench.runs.task_opening import OpenedTasks
from pgt_bench.scoring.guessing import compute_chance_p_value, compute_guess_probability
from pgt_bench.scoring.samples import compute_item_digest
from pgt_bench.task_kit.blind_guessers import create_blind_guessers
from pgt_bench.task_kit.image_keys import compute_pixel_digest, iterate_specs
from pgt_bench.task_kit.item_validation import DuplicateIdError
from pgt_bench.types import Item, Picture, Split

type ImageKey = Callable[[Picture], str]  # equal keys mean equal images

_FOLD_COUNT = 5
_MAX_P_VALUE = 0.0002  # two-sided, so each of the 8 guessers raises a false alarm on about 1 task in 10,000
_MIN_ADVANTAGE = 0.05  # over chance; in a large benchmark, a negligible imbalance is significant too


@dataclass(frozen=True)
class CheckResult:
    summary: str  # what was checked, or why the check does not apply
    errors: Sequence[str] = ()  # each names its items
    is_skipped: bool = False

    @property
    def status(self) -> str:
        return "FAILED" if self.errors else "skipped" if self.is_skipped else "passed"


def validate_task(opened: OpenedTasks, name: str, limit: int | None) -> dict[str, CheckResult]:
    """Run every check on the first `limit` items of the opened task `name`. Return the results by check name."""
    image_key = cache(compute_pixel_digest)
    checks: dict[str, Callable[[Sequence[Item]], CheckResult]] = {
        "valid items": lambda items: CheckResult(f"{len(items)} items"),  # `ItemSet.block` raises for these two
        "unique IDs": lambda items: CheckResult(f"{len(items)} IDs"),
        "targets": check_targets,
        "twins": lambda items: check_twins(items, image_key),
        "splits": lambda items: check_splits(_load_splits(opened, name, items), image_key),
        "blind shortcuts": check_blind_shortcuts,
    }
    try:
        if not (items := list(first_items(opened.item_sets[name], limit))):
            raise InputError("The task has no items.")
    except DataUnavailableError:
        raise
    except InputError as error:
        failed_check = "unique IDs" if isinstance(error, DuplicateIdError) else "valid items"
        skipped = CheckResult("the items could not be loaded", is_skipped=True)
        return dict.fromkeys(checks, skipped) | {failed_check: CheckResult("stopped at the first error", [str(error)])}
    results = {}
    for check_name, check in checks.items():
        try:
            results[check_name] = check(items)
        except InputError as error:  # an unreadable image, or an invalid item in another split
            results[check_name] = CheckResult("stopped at the first error", [str(error)])
    return results


def _load_splits(opened: OpenedTasks, name: str, items: Sequence[Item]) -> dict[str, Sequence[Item]]:
    """Return the items by split. A dataset may use its validation split for testing, so only `train` is added."""
    task, is_endless = opened.tasks[name], opened.item_sets[name].blocks is None
    other_splits: list[Split] = ["train", "validation"] if is_endless else ["train"]
    splits = {"test": items}
    for split in () if task.is_benchmark else other_splits:
        with suppress(DataUnavailableError):
            item_set = task.open(split, opened.seed, **opened.paths, pictures=True)
            split_items = list(first_items(item_set, len(items)))
            # A fixed set of items ignores `context.split`.
            if is_endless or list(map(compute_item_digest, split_items)) != list(map(compute_item_digest, items)):
                splits[split] = split_items
    return splits


def _is_correct(reply: str, item: Item) -> bool:
    return grade(reply, item.answer, question=build_prompt(item)).correct


def check_targets(items: Sequence[Item]) -> CheckResult:
    errors = [
        f"item {item.id!r}: the target {item.answer.target!r} is graded as incorrect."
        for item in items
        if not _is_correct(item.answer.target, item)
    ]
    return CheckResult(f"{len(items) - len(errors)} of {len(items)} score full marks", errors)


def check_twins(items: Sequence[Item], image_key: ImageKey = attrgetter("spec")) -> CheckResult:
    twins = group_by((item for item in items if "twin" in item.sets), lambda item: item.sets["twin"])
    if not twins:
        return CheckResult("no item has `sets['twin']`", is_skipped=True)
    errors = [error for members in twins.values() if (error := next(_find_twin_errors(members, image_key), None))]
    return CheckResult(f"{len(twins) - len(errors)} of {len(twins)} differ in image and answer only", errors)


def _find_twin_errors(members: Sequence[Item], image_key: ImageKey) -> Iterator[str]:
    if len(members) == 1:
        yield f"item {members[0].id!r} is the only one in its twin."
    for first, second in combinations(members, 2):
        subject = f"items {first.id!r} and {second.id!r}"
        if build_prompt(first) != build_prompt(second):
            yield f"{subject} have different prompts."
        if first.cluster != second.cluster:
            yield f"{subject} have different clusters."
        if _is_correct(first.answer.target, second) or _is_correct(second.answer.target, first):
            yield f"{subject} accept the same answer."
        if first.pictures and list(map(image_key, first.pictures)) == list(map(image_key, second.pictures)):
            yield f"{subject} have identical images."
        if not first.pictures and list(iterate_specs([first])) == list(iterate_specs([second])):
            yield f"{subject} differ in no image or scene."


def check_splits(splits: Mapping[str, Sequence[Item]], image_key: ImageKey = attrgetter("spec")) -> CheckResult:
    if len(splits) < 2:
        return CheckResult("a fixed set of items, with no train split", is_skipped=True)
    first_uses: dict[str, tuple[str, str]] = {}  # by image or scene key: the split and the item ID
    errors = []
    for split, items in splits.items():
        for item in items:
            keys = [*iterate_specs([item]), *map(image_key, item.pictures)] or [build_prompt(item)]
            uses = [first_uses.setdefault(key, (split, item.id)) for key in keys]
            for other_split, other_id in [use for use in uses if use[0] != split][:1]:
                errors.append(f"{split} item {item.id!r} repeats an input of {other_split} item {other_id!r}.")
    return CheckResult(f"{len(errors)} items overlap between {', '.join(splits)}", errors)


def check_blind_shortcuts(items: Sequence[Item]) -> CheckResult:
    """Cross-validate the blind guessers. Folds are made of clusters, so no guesser trains on an item's twin."""
    chance = _compute_blind_chance(items)
    if compute_chance_p_value(1, chance, len(items)) > _MAX_P_VALUE:
        return CheckResult(f"{len(items)} items are too few to detect one", is_skipped=True)
    clusters = list(group_by(items, attrgetter("cluster")).values())
    if len(clusters) < _FOLD_COUNT:
        clusters = list(group_by(items, lambda item: item.sets.get("twin", item.id)).values())
    create_rng("blind folds").shuffle(clusters)
    folds = [[item for cluster in clusters[start::_FOLD_COUNT] for item in cluster] for start in range(_FOLD_COUNT)]
    hits: dict[str, list[Item]] = {}  # by guesser: the items that it answers correctly
    for fold in filter(None, folds):
        training_items = [item for other in folds if other is not fold for item in other]
        for name, guess in create_blind_guessers(training_items).items():
            hits.setdefault(name, []).extend(item for item in fold if _is_correct(guess(item), item))
    ranked = sorted(hits, key=lambda name: -len(hits[name]))
    errors = [
        f"the {name} is correct for {len(hits[name])} of {len(items)} items, such as "
        f"{', '.join(repr(item.id) for item in hits[name][:3])}. Chance is {chance:.0%}."
        for name in ranked
        if _is_above_chance(hits[name], items, chance)
    ]
    return CheckResult(f"best {len(hits[ranked[0]]) / len(items):.0%} ({ranked[0]}), chance {chance:.0%}", errors)


def _compute_blind_chance(items: Sequence[Item]) -> float:
    """Return the accuracy of a blind guess if the answers are uniform over their possible values."""
    open_answers = group_by((item.answer for item in items if not item.answer.choices), attrgetter("kind"))
    # An open question does not list its possible values, so the observed targets stand in for them.
    target_counts = {kind: len({answer.target for answer in answers}) for kind, answers in open_answers.items()}

    def compute_chance(item: Item) -> float:
        chance = compute_guess_probability(item.answer)
        if item.answer.choices:
            return chance
        value_count = min(target_counts[item.answer.kind], len(list_baseline_replies(item.answer)) or len(items))
        return max(chance, 1 / max(2, value_count))

    return fmean(map(compute_chance, items))


def _is_above_chance(hits: Sequence[Item], items: Sequence[Item], chance: float) -> bool:
    """Apply a binomial test, with the item count divided by the design effect of the clusters."""
    accuracy = len(hits) / len(items)
    if accuracy < chance + _MIN_ADVANTAGE:
        return False
    hit_counts, sizes = (Counter(item.cluster for item in group) for group in (hits, items))
    cluster_variance = sum((hit_counts[cluster] - accuracy * size) ** 2 for cluster, size in sizes.items())
    design_effect = max(1, cluster_variance / (len(hits) * (1 - accuracy))) if accuracy < 1 else 1
    return compute_chance_p_value(accuracy, chance, len(items) / design_effect) < _MAX_P_VALUE
