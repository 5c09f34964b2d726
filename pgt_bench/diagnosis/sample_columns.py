"""A task's samples as columns, with option letters replaced by the option texts."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from string import ascii_uppercase as LETTERS

import numpy as np

from pgt_bench.diagnosis.findings import MIN_EFFECT_SIZE
from pgt_bench.diagnosis.significance import Mask, compute_one_sample_p_value
from pgt_bench.parsing.kind_registry import get_answer_kind
from pgt_bench.prompts import list_baseline_replies
from pgt_bench.scoring.intervals import encode_labels, estimate_mean
from pgt_bench.types.records import Estimate, Sample

_MAX_FREE_TEXT_GUESSES = 10  # the assumed maximum of distinct answers when guessing free text


class SampleColumns:
    """Under --circular every rotation is a row. Rotations share a cluster, so they do not count as independent."""

    def __init__(self, task: str, samples: Sequence[Sample]) -> None:
        self.task, self.samples = task, samples
        self.correct = np.array([sample.correct for sample in samples], dtype=np.bool_)
        self.is_parsed = np.array([sample.parsed is not None for sample in samples], dtype=np.bool_)
        self.clusters = encode_labels([sample.cluster for sample in samples])
        # Each row's options, or () for an open question.
        self.offered = [_strip_common_words(tuple(s.options)) if s.options else tuple(s.choices) for s in samples]
        targets, predictions = [], []
        for sample, offered in zip(samples, self.offered, strict=True):
            # Free-text replies are stored normalized, so the target must be normalized too.
            target = _format_answer(sample, get_answer_kind(sample.kind).normalize_target(sample.answer), offered)
            targets.append(target)
            predictions.append(target if sample.correct else _format_answer(sample, sample.parsed, offered))
        self.targets, self.predictions = np.array(targets, dtype=object), np.array(predictions, dtype=object)
        # Possible guesses: the choices, or an open question's baseline replies, which may not include the target.
        guesses = [offered or list_baseline_replies(s.answer) for s, offered in zip(samples, self.offered, strict=True)]
        # One constant reply is valid for all rows of a format. Questions with two and three parts differ in format.
        self.answer_formats = encode_labels(
            [(s.kind, () if offered else row) for s, offered, row in zip(samples, self.offered, guesses, strict=True)]
        )
        free_text_guess_count = min(_MAX_FREE_TEXT_GUESSES, len(set(targets)))
        self.choice_counts = np.array([max(2, len(row) or free_text_guess_count) for row in guesses])
        is_guessable = np.array([not row or target in row for target, row in zip(targets, guesses, strict=True)])
        self._guess_probabilities = is_guessable / self.choice_counts

    def compute_accuracy(self, rows: Mask) -> Estimate:
        return estimate_mean(self.correct[rows].astype(np.float64), self.clusters[rows].tolist())

    def compute_chance(self, rows: Mask) -> float:
        """Return the expected accuracy of a random guess on `rows`."""
        return float(self._guess_probabilities[rows].mean())

    def compute_constant_score(self, rows: Mask) -> float:
        """Return the best accuracy on `rows` of one constant answer, or of guessing, per answer format."""
        hits = 0.0
        for answer_format in np.unique(self.answer_formats[rows]):
            selected = rows & (self.answer_formats == answer_format)
            hits += max(float(self._guess_probabilities[selected].sum()), *Counter(self.targets[selected]).values())
        return hits / int(rows.sum())

    def compute_guessing_p_value(self, rows: Mask) -> float:
        guess = self.compute_constant_score(rows)
        if self.correct[rows].mean() - guess < MIN_EFFECT_SIZE:
            return 1.0
        return self.compute_rate_p_value(self.correct, guess, rows)

    def compute_rate_p_value(self, hits: Mask, expected_rate: float, rows: Mask) -> float:
        """Return the p-value of the alternative that, on `rows`, the rate of `hits` exceeds `expected_rate`."""
        return compute_one_sample_p_value(hits[rows], expected_rate, self.clusters[rows])

    def find_incorrect(self, rows: Mask) -> tuple[int, ...]:
        return tuple(np.flatnonzero(rows & ~self.correct).tolist())


def _format_answer(sample: Sample, answer: str | None, offered: Sequence[str]) -> str | None:
    if sample.options and answer:
        return dict(zip(LETTERS, offered, strict=False)).get(answer, answer)
    return answer and get_answer_kind(sample.kind).format_answer(answer)


@lru_cache(maxsize=1024)
def _strip_common_words(options: tuple[str, ...]) -> tuple[str, ...]:
    """Remove the words that all options begin or end with: "A mug under a chair" becomes "under"."""
    words = [option.split() for option in options]
    start = _count_common_prefix(words)
    end = _count_common_prefix([option[start:][::-1] for option in words])
    stripped = tuple(" ".join(option[start : len(option) - end]) for option in words)
    return stripped if all(stripped) else options


def _count_common_prefix(options: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*options, strict=False))))
