"""Strategies that answer without the image. A task on which one of them beats chance has a shortcut."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import pairwise

from pgt_bench.prompts import build_prompt, list_baseline_replies
from pgt_bench.types import Item

type Guesser = Callable[[Item], str]

_MAX_OPEN_TARGETS = 32  # frequent targets that are tried on questions without choices
_SMOOTHING = 4  # added to a feature's count, so that a rare feature does not outweigh a frequent one


def create_blind_guessers(training_items: Sequence[Item]) -> dict[str, Guesser]:
    """Return the guessers by description. The last two learn from `training_items`."""
    return {
        "first choice": lambda item: next(iter(_list_candidates(item)), ""),
        "last choice": lambda item: next(reversed(_list_candidates(item)), ""),
        "smallest or shortest choice": partial(_guess_by_rank, 0),
        "second smallest choice": partial(_guess_by_rank, 1),
        "largest or longest choice": partial(_guess_by_rank, -1),
        "choice that overlaps the question most": _guess_by_overlap,
        "most frequent answer": _train_guesser(training_items, lambda item: {""}),
        "answer predicted by the prompt's words": _train_guesser(training_items, _extract_word_features),
    }


def _list_candidates(item: Item) -> dict[str, str]:
    """Return the replies of the requested form, each with the text that it selects."""
    replies, choices = list_baseline_replies(item.answer), item.answer.choices
    return dict(zip(replies, choices if len(choices) == len(replies) else replies, strict=True))


def _split_words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _guess_by_rank(rank: int, item: Item) -> str:
    candidates = _list_candidates(item)
    ranked = sorted(candidates, key=lambda reply: (len(candidates[reply]), candidates[reply]))  # integers by value
    return ranked[rank % len(ranked)] if ranked else ""


def _guess_by_overlap(item: Item) -> str:
    candidates, words = _list_candidates(item), set(_split_words(item.question))
    return max(candidates, key=lambda reply: len(words.intersection(_split_words(candidates[reply]))), default="")


def _extract_word_features(item: Item) -> set[Hashable]:
    words = _split_words(build_prompt(item))
    return {item.question, *words, *pairwise(words)}


def _train_guesser(items: Sequence[Item], extract_features: Callable[[Item], set[Hashable]]) -> Guesser:
    """Return a decision list: the reply, or option text, that one feature of the item predicts best."""
    target_counts = Counter(item.answer.target for item in items if not item.answer.choices)
    open_targets = {target: target for target, _ in target_counts.most_common(_MAX_OPEN_TARGETS)}

    def list_candidates(item: Item) -> dict[str, str]:
        return _list_candidates(item) | ({} if item.answer.choices else open_targets)

    offered_counts: Counter[tuple[Hashable, str]] = Counter()
    correct_counts: Counter[tuple[Hashable, str]] = Counter()
    for item in items:
        features = extract_features(item)
        for reply, text in list_candidates(item).items():
            keys = [(feature, label) for feature in features for label in {reply, text}]
            offered_counts.update(keys)
            correct_counts.update(keys if reply == item.answer.target else ())
    precisions = {key: count / (offered_counts[key] + _SMOOTHING) for key, count in correct_counts.items()}

    def guess(item: Item) -> str:
        features = extract_features(item)
        scores = {
            reply: max(precisions.get((feature, label), 0) for feature in features for label in (reply, text))
            for reply, text in list_candidates(item).items()
        }
        return max(scores, key=scores.__getitem__, default="")

    return guess
