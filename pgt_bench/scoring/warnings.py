"""The warnings that are shown beside a task's score, and stored as its `remarks`."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from pgt_bench.grouping import group_by
from pgt_bench.parsing.kind_registry import get_answer_kind
from pgt_bench.scoring.guessing import compute_chance_p_value
from pgt_bench.scoring.likelihood import describe_low_mass
from pgt_bench.types.records import Sample, TaskSummary

MIN_CLUSTER_COUNT = 10
_MIN_REPLY_COUNT = 8  # below this, one answer dominates by chance too often
_UNDER_CHANCE_ALPHA = 0.001  # each task is tested alone, so this corrects for a run of 50 tasks
_DOMINANT_FRACTION = 0.75
_MIN_EXCESS = 0.25  # of an answer's frequency over its expected frequency
# The remarks whose substance the terminal's verdict or score table already gives.
_REDUNDANT_REMARK = re.compile(
    r"Partial copy:|Mostly gives one answer:|Always answering|Only \d+ independent|\d+ of \d+ replies could not be read"
)


def find_warnings(task: TaskSummary, samples: Sequence[Sample]) -> Iterator[str]:
    if task["errors"]:
        yield f"{task['errors']} requests failed, so there is no score yet: {task['failures'][0]}"
        return
    if task["partial"]:
        yield f"Partial copy: the official set has {task['official_size']:,} items, so this is not the official score."
    for find_kind_warnings in dict.fromkeys(get_answer_kind(sample.kind).find_warnings for sample in samples):
        yield from find_kind_warnings(task, samples) if find_kind_warnings else ()
    yield from describe_low_mass(task)
    yield from _describe_dominant_replies(samples)
    yield from list(_describe_single_answer(samples)) or _describe_frequent_target(task, samples)
    for status, source in (("refused", "the model"), ("filtered", "the service")):
        if refusal_count := task.get(status):
            yield f"{refusal_count} of {len(samples)} requests were {status} by {source}, and earn nothing."
    if is_often_unread(task, len(samples)):
        unparsed_count = task["unparsed"] + task["truncated"]
        yield f"{unparsed_count} of {len(samples)} replies could not be read as an answer, and earn nothing."
    elif not task.keys() & {"refused", "filtered"} and _is_under_chance(task) and _is_chance_guaranteed(samples):
        yield "The score is well under chance. Read some replies: the prompt or chat template may not suit the model."
    if (count := task["clusters"]) < MIN_CLUSTER_COUNT:
        yield f"Only {count} independent {'cluster' if count == 1 else 'clusters'} of items, so the interval is rough."


def is_often_unread(task: TaskSummary, reply_count: int) -> bool:
    return task["unparsed"] + task["truncated"] > reply_count / 4


def is_essential_remark(remark: str) -> bool:
    """Whether the terminal prints `remark`. The report shows all remarks."""
    return not _REDUNDANT_REMARK.match(remark)


def _is_under_chance(task: TaskSummary) -> bool:
    accuracy, chance = task["metrics"]["accuracy"], task["chance"]
    p_value = compute_chance_p_value(accuracy["value"], chance, task["n"])
    return accuracy["high"] < chance and p_value <= _UNDER_CHANCE_ALPHA


def _is_chance_guaranteed(samples: Sequence[Sample]) -> bool:
    """False for an open answer, where a guess can have another form, and when every rotation must be correct."""
    return all((sample.options or sample.choices) and not sample.rotation for sample in samples)


def _describe_single_answer(samples: Sequence[Sample]) -> Iterator[str]:
    """`--limit` keeps the file order, so a file that is sorted by answer can yield items with only one."""
    items = [sample for sample in samples if not (sample.rotation or sample.repeat)]
    texts = {sample.options[ord(sample.target) - ord("A")] if sample.options else sample.target for sample in items}
    # Under --circular, a constant letter scores zero.
    letters = {sample.target for sample in samples}
    if len(items) > 1 and (answers := next((values for values in (texts, letters) if len(values) == 1), None)):
        yield (
            f'All {len(items)} items have one answer, "{answers.pop():.40}", so a constant reply scores 100%. '
            "Raise --limit. It takes the first rows of your own table, so shuffle a table that is sorted by answer."
        )


def _describe_frequent_target(task: TaskSummary, samples: Sequence[Sample]) -> Iterator[str]:
    """In a user's items, one target can be so frequent that chance is too low a reference."""
    target, count = Counter(sample.target for sample in samples).most_common(1)[0]
    # Open answers have a low chance, so their most frequent target exceeds it on few items by sampling noise alone.
    is_frequent = len(samples) >= _MIN_REPLY_COUNT and count > _MIN_REPLY_COUNT / 2
    if is_frequent and count / len(samples) >= task["chance"] + _MIN_EXCESS:
        yield f'Always answering "{target:.40}" would get {count} of {len(samples)} right, well above chance.'


def _describe_dominant_replies(samples: Sequence[Sample]) -> list[str]:
    """Report an answer that the model gives to most questions, or else to most questions of one format."""
    by_format = group_by(samples, lambda sample: sample.facets.get("format", sample.kind))
    return list(_describe_dominant_reply(samples, "questions")) or [
        warning
        for name, group in by_format.items()
        for warning in _describe_dominant_reply(group, f"questions in the {name} format")
    ]


def _describe_dominant_reply(samples: Sequence[Sample], scope: str) -> Iterator[str]:
    parsed = [sample for sample in samples if sample.parsed is not None]
    if len(parsed) < _MIN_REPLY_COUNT:
        return
    answer, count = Counter(sample.parsed for sample in parsed).most_common(1)[0]
    expected_count = sum(sample.correct if sample.parsed == answer else sample.target == answer for sample in parsed)
    if count >= _DOMINANT_FRACTION * len(parsed) and count - expected_count >= _MIN_EXCESS * len(parsed):
        yield f'Mostly gives one answer: "{answer!s:.40}" to {count} of {len(samples)} {scope}.'
