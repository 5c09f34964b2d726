"""The data of the item viewer, which a page embeds as JSON and shows a few items at a time."""

import base64
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any

from pgt_bench.grouping import group_by
from pgt_bench.parsing.kind_registry import get_answer_kind
from pgt_bench.registry import list_task_summaries
from pgt_bench.runs.protocol import SOURCE_KEY
from pgt_bench.runs.run_directory import Run
from pgt_bench.runs.thumbnails import MAX_THUMBNAILS
from pgt_bench.types.records import Sample

_MAX_ANSWER_COUNT = 5
_REPLY_BUDGET = 6_000_000  # characters in all the replies of a page
_MIN_CLIP_LENGTH, _MAX_CLIP_LENGTH = 400, 20_000  # characters of one text


@dataclass(frozen=True, slots=True)
class ViewerEntry:
    """An item, with the reply of each run that the page is about."""

    samples: Sequence[Sample]
    tags: Sequence[str]  # the values of the outcome filter that show it
    is_priority: bool  # such entries are listed first, and get thumbnails first


def build_viewer_data(
    entries: Sequence[ViewerEntry],
    runs: Mapping[str, Run],
    selections: Iterable[Iterable[int]] = (),
    featured: Sequence[int] = (),
) -> dict[str, Iterable[Any]]:
    """`runs` maps labels to runs, in the order of an entry's samples. A selection holds indices into `entries`.

    So does `featured`, whose entries are also shown in the page's element of that ID.
    Every text is stored once, in `texts`, and referenced by its index there. The lists are generated lazily.
    """
    texts: dict[str, int] = {}

    def intern_text(content: str) -> int:
        return texts.setdefault(content, len(texts))

    order, twins = _interleave_tasks(entries), _find_twins([entry.samples[-1] for entry in entries])
    image_groups = (
        [*_get_image_digests(entries[index]), *_get_image_digests(entries[twins.get(index, index)])]
        for index in (*featured, *order)
    )
    thumbnails = embed_thumbnails(image_groups, list(runs.values()))
    thumbnail_indices = {image_digest: position for position, image_digest in enumerate(thumbnails)}
    lacks_thumbnail = [thumbnails.keys().isdisjoint(_get_image_digests(entry)) for entry in entries]
    order.sort(key=lambda index: (not entries[index].is_priority, lacks_thumbnail[index]))
    max_length = _compute_clip_length([len(sample.reply) for entry in entries for sample in entry.samples])
    *_, last_run = runs.values()
    row_indices = sorted(range(len(order)), key=order.__getitem__)
    return {
        "labels": list(runs),
        "context": [{"summaries": get_task_summaries(last_run), "imported": SOURCE_KEY in last_run.summary["model"]}],
        "rows": (_build_row(entries[index], intern_text, thumbnail_indices, max_length) for index in order),
        "twins": (row_indices[twins[index]] if index in twins else -1 for index in order),
        "featured": [row_indices[index] for index in featured],
        "texts": texts,  # after the rows, which fill it
        "selections": ([row_indices[index] for index in selection] for selection in selections),
        "thumbnails": thumbnails.values(),
    }


def _find_twins(samples: Sequence[Sample]) -> dict[int, int]:
    """Map the index of each sample whose twin is in `samples` to the index of that twin."""
    twinned = (index for index, sample in enumerate(samples) if "twin" in sample.sets)
    groups = group_by(twinned, lambda i: (samples[i].task, samples[i].sets["twin"], samples[i].rotation))
    return {index: twin for pair in groups.values() if len(pair) == 2 for index, twin in (pair, pair[::-1])}


def get_task_summaries(run: Run) -> dict[str, str]:
    """A user's file has no summary, even if it has the name of an installed task."""
    installed, tasks = list_task_summaries(), run.summary["tasks"]
    return {name: installed[name] for name, task in tasks.items() if name in installed and not task["source"]}


def _build_row(
    entry: ViewerEntry, intern_text: Callable[[str], int], thumbnails: Mapping[str, int], max_length: int
) -> list[Any]:
    """The fields are in the order that viewer.js unpacks."""
    item = entry.samples[-1]
    replies = []
    for sample in entry.samples:
        parsed = _format_answer(sample, sample.parsed or "")
        replies.append(
            [_clip_text(_format_reply(sample), max_length), _clip_text(parsed, max_length), get_outcome(sample)]
        )
    return [
        intern_text(item.task),
        item.id
        + (f", rotation {item.rotation}" if item.rotation else "")
        + f", repeat {item.repeat}" * bool(item.repeat),
        intern_text(_clip_text(item.prompt, _MAX_CLIP_LENGTH)),
        intern_text(_format_answer(item, item.target)),
        [thumbnails.get(image_digest, -1) for image_digest in _get_image_digests(entry)],
        [intern_text(f"{facet}: {value}") for facet, value in item.facets.items()],
        [intern_text(tag) for tag in entry.tags],
        [[intern_text(part) for part in reply] for reply in replies],
        _build_point_overlay(entry.samples),
    ]


def _format_reply(sample: Sample) -> str:
    """A reply under --likelihood is shown as its likeliest answers, with their probabilities."""
    ranked = sorted(sample.log_probabilities.items(), key=lambda pair: -pair[1])[:_MAX_ANSWER_COUNT]
    return ", ".join(f"{answer} {math.exp(value):.1%}" for answer, value in ranked) or sample.reply


def _build_point_overlay(samples: Sequence[Sample]) -> dict[str, Any] | None:
    kind, details = get_answer_kind(samples[0].kind), samples[0].details
    if not ((parse_point := kind.parse_point) and "size" in details):
        return None
    replies = [(parse_point(sample.parsed), get_outcome(sample)) for sample in samples if sample.parsed]
    if kind.list_target_boxes:
        return {"size": details["size"], "boxes": kind.list_target_boxes(samples[0].answer), "replies": replies}
    return {**details, "truth": parse_point(samples[0].target), "replies": replies}


def get_outcome(sample: Sample) -> str:
    return "right" if sample.correct else "wrong" if sample.status == "read" else sample.status


def _interleave_tasks(entries: Sequence[ViewerEntry]) -> list[int]:
    """Return indices, priority entries first. Tasks alternate, so that the first page and the thumbnails cover all."""
    counts: Counter[tuple[str, bool]] = Counter()
    keys = []
    for entry in entries:
        queue = entry.samples[0].task, entry.is_priority
        keys.append((not entry.is_priority) * len(entries) + counts[queue] // 2)  # in pairs, to keep twins adjacent
        counts[queue] += 1
    return sorted(range(len(entries)), key=keys.__getitem__)


def _get_image_digests(entry: ViewerEntry) -> Sequence[str]:
    """A blind run's sample has none."""
    return max((sample.pictures for sample in entry.samples), key=len)


def embed_thumbnails(image_groups: Iterable[Sequence[str]], runs: Sequence[Run]) -> dict[str, str]:
    """Return base64 JPEGs by image digest. The digests of a group are embedded together or not at all."""
    if any(run.summary.get("no_images") for run in runs):
        return {}  # the other run has the same images

    @cache
    def find_thumbnail(image_digest: str) -> Path | None:
        return next(filter(None, (run.find_thumbnail(image_digest) for run in runs)), None)

    embedded: dict[str, str] = {}
    for group in image_groups:
        if len(embedded) == MAX_THUMBNAILS:
            break
        digests = [digest for digest in group if digest not in embedded]
        paths = {digest: path for digest in digests if (path := find_thumbnail(digest))}
        if len(embedded) + len(paths) <= MAX_THUMBNAILS:
            embedded |= {digest: base64.b64encode(path.read_bytes()).decode() for digest, path in paths.items()}
    return embedded


def _compute_clip_length(lengths: Sequence[int]) -> int:
    """Halve the length at which replies are clipped until they fit the budget together."""
    max_length = _MAX_CLIP_LENGTH
    while max_length > _MIN_CLIP_LENGTH and sum(min(length, max_length) for length in lengths) > _REPLY_BUDGET:
        max_length = max(_MIN_CLIP_LENGTH, max_length // 2)
    return max_length


def _clip_text(content: str, max_length: int) -> str:
    """Keep both ends, because a long reply states its answer last."""
    if len(content) <= max_length:
        return content
    half = max_length // 2
    return f"{content[:half]}\n[… {len(content) - 2 * half:,} more characters in samples.jsonl …]\n{content[-half:]}"


def _format_answer(sample: Sample, answer: str) -> str:
    options = dict(zip(LETTERS, sample.options or (), strict=False))
    return f"({answer}) {options[answer]}" if answer in options else get_answer_kind(sample.kind).format_answer(answer)
