"""A run's `report.html`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate, chain, islice
from typing import get_args

from pgt_bench.diagnosis.diagnose import diagnose
from pgt_bench.diagnosis.verdict import build_verdict
from pgt_bench.registry import list_groups
from pgt_bench.reports.level_curves import build_level_curves
from pgt_bench.reports.pages import render_viewer_page
from pgt_bench.reports.viewer import ViewerEntry, build_viewer_data, get_outcome, get_task_summaries
from pgt_bench.runs.run_directory import Run
from pgt_bench.scoring.thresholds import LEVEL_FACET
from pgt_bench.types import Refusal
from pgt_bench.types.records import UNREAD_STATUSES, Sample


def render_run_page(run: Run, samples: Mapping[str, Sequence[Sample]]) -> Iterator[str]:
    """Yield the page in chunks."""
    diagnosis = diagnose(run, samples)
    verdict = build_verdict(run.summary, diagnosis)
    entries = [
        ViewerEntry((sample,), _get_tags(get_outcome(sample)), is_priority=not sample.correct)
        for task in samples.values()
        for sample in task
    ]
    offsets = dict(zip(samples, accumulate(map(len, samples.values()), initial=0), strict=False))
    examples = [
        [offsets[finding.task] + index for finding in pattern.findings for index in finding.examples]
        for pattern in verdict.patterns
    ]
    incorrect = (index for index, entry in enumerate(entries) if entry.is_priority)
    featured = _select_evidence(
        run, {index: entries[index].samples[0] for index in next(filter(None, examples), incorrect)}
    )
    counts = Counter(tag for entry in entries for tag in entry.tags)
    unread_counts = {tag: counts[tag] for tag in UNREAD_STATUSES if counts[tag] or tag not in get_args(Refusal)}
    return render_viewer_page(
        "run.html",
        build_viewer_data(entries, {"Reply": run}, examples, featured),
        summary=run.summary,
        gaps=run.gaps,
        diagnosis=diagnosis,
        verdict=verdict,
        has_more_findings=any(pattern is not verdict.worst_pattern for pattern in verdict.patterns),
        has_evidence=bool(featured),
        summaries={name: group.summary for name, group in list_groups().items() if name in run.summary["groups"]}
        | get_task_summaries(run),
        level_curves=build_level_curves(run, samples),
        remarks=run.tasks_by_remark,
        unread_counts=unread_counts,
        unread_text=", ".join(f"{count:,} {status}" for status, count in unread_counts.items()),
        outcomes={"wrong": counts["wrong"], "right": counts["right"], **unread_counts},
    )


def _select_evidence(run: Run, candidates: Mapping[int, Sample]) -> list[int]:
    """Return the key of the wrong answer that a reader can verify most easily, or nothing if there is no candidate."""
    task_order = list(dict.fromkeys(sample.task for sample in candidates.values()))

    def compute_rank(index: int) -> tuple[bool, int, int, float]:
        sample = candidates[index]
        level = sample.facets.get(LEVEL_FACET)
        difficulty = level if isinstance(level, int) else len(sample.prompt)
        return sample.status != "read", len(sample.pictures), task_order.index(sample.task), difficulty

    ranked = sorted(candidates, key=compute_rank)
    illustrated = (index for index in ranked if all(map(run.find_thumbnail, candidates[index].pictures)))
    return list(islice(chain(illustrated, ranked), 1))


@cache
def _get_tags(status: str) -> tuple[str, ...]:
    """A reply that was not read scores zero, so it also has the tag "wrong"."""
    return tuple(dict.fromkeys([status, "right" if status == "right" else "wrong"]))
