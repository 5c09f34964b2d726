"""Runs the planned tasks, and merges their results with those that the run directory already holds."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import asdict
from datetime import UTC, datetime

from pgt_bench.adapter_registry import get_capabilities
from pgt_bench.errors import InputError, RunStoppedError
from pgt_bench.hashing import compute_digest
from pgt_bench.runs.digest_cache import DigestCache, open_digest_cache
from pgt_bench.runs.progress import track_item_progress
from pgt_bench.runs.run_directory import Run, read_samples
from pgt_bench.runs.runner import Runner, TaskResult
from pgt_bench.runs.scheduling import iterate_question_groups
from pgt_bench.runs.source_options import ITEM_SOURCES
from pgt_bench.runs.staleness import StalenessCheck
from pgt_bench.runs.task_plan import PlannedTask, TaskPlan
from pgt_bench.runs.thumbnails import ThumbnailWriter
from pgt_bench.runs.upgrade import is_current, score_run, upgrade_task_metadata
from pgt_bench.runs.usage import UsageLog
from pgt_bench.scoring.samples import regrade_sample
from pgt_bench.types import ModelAdapter
from pgt_bench.types.records import Summary, TaskMetadata

_SaveRun = Callable[[Run], Run]


def execute_plan(
    adapter: ModelAdapter, plan: TaskPlan, save_run: _SaveRun, command: str | None, reuse_replies: bool, quiet: bool
) -> Run:
    """Score the unfinished tasks of `plan`, and pass the whole run to `save_run`."""
    claim = plan.claim
    run_directory, log, settings = claim.run_directory, claim.log, claim.summary["settings"]
    commands = [*claim.summary["commands"], *filter(None, [command])]
    summary: Summary = {**claim.summary, "commands": commands, "missing": plan.opened.missing}
    summary["capabilities"] = get_capabilities(adapter).list_stored_flags()
    metadata = {name: upgrade_task_metadata(name, summary) for name in summary["tasks"]}
    samples = read_samples(run_directory, {name: task for name, task in metadata.items() if name not in plan.tasks})
    if not is_current(summary):  # a run never mixes two graders
        samples = {name: [regrade_sample(sample) for sample in stored] for name, stored in samples.items()}
    staleness = StalenessCheck(adapter, plan, [name for name in samples if samples[name]], reuse_replies)
    # A user's mesh can take its colors from files beside it, which its specification does not cover.
    with open_digest_cache(run_directory, reset=not log or bool(settings["scenes"])) as cache:
        if not claim.is_overwriting:
            finished_names = [name for name, planned in plan.tasks.items() if _is_finished(planned, summary, cache)]
            with suppress(InputError):  # damaged samples are rebuilt
                samples |= read_samples(run_directory, {name: metadata[name] for name in finished_names})
        names = [name for name in plan.tasks if name not in samples]
        results = _run_tasks(adapter, plan, names, cache, staleness, quiet)
        log.clear_cache()
        if adjustments := get_capabilities(adapter).adjustments:
            summary["adjustments"] = sorted({*summary.get("adjustments", ()), *adjustments})
        for name in names:
            metadata[name] = _build_metadata(plan.tasks[name], results[name])
            samples[name] = results.pop(name).list_samples()
            if (context := plan.opened.contexts.get(name)) and any(map(settings.get, ITEM_SOURCES)):
                summary["ignored_options"] = summary.get("ignored_options", {}) | {name: context.list_ignored_options()}
        has_same_items = _get_item_digests(metadata) == _get_item_digests(summary["tasks"])
        if not (summary["finished"] and has_same_items and len(log) == claim.stored_reply_count):
            summary["finished_at"] = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        run = save_run(score_run(run_directory, {**summary, "finished": True}, metadata, samples))
        for name in names:  # only after saving, since `_is_finished` then trusts the stored samples
            cache.add([name, metadata[name]["n"], settings], metadata[name]["digest"])
        return run


def _run_tasks(
    adapter: ModelAdapter, plan: TaskPlan, names: list[str], cache: DigestCache, staleness: StalenessCheck, quiet: bool
) -> dict[str, TaskResult]:
    claim = plan.claim
    settings, selections = claim.summary["settings"], {name: plan.tasks[name].selection for name in names}
    is_built_in = all(plan.tasks[name].task.has_built_in_code for name in names)
    with (
        nullcontext() if claim.summary.get("no_images") else ThumbnailWriter(claim.run_directory) as thumbnails,
        UsageLog(claim.run_directory, not claim.log, is_timed=not get_capabilities(adapter).replays_replies) as usage,
        track_item_progress(lambda: sum(task.expected_count for task in selections.values()), quiet) as advance,
    ):
        runner = Runner(adapter, settings, claim.log, usage, cache if is_built_in else None, thumbnails, advance)
        groups = iterate_question_groups(selections, settings)
        results = runner.run(names, groups, lambda: staleness.verify_model(runner))
    if not runner.has_sent_requests:
        staleness.check_full_reuse(runner)
    if claim.is_overwriting and not claim.log:
        cause = next((failure for result in results.values() for failure in result.failures), "")
        raise RunStoppedError(f"No request was answered, so nothing in {claim.run_directory} was replaced. {cause}")
    return results


def _is_finished(planned: PlannedTask, summary: Summary, cache: DigestCache) -> bool:
    """Whether the installed code has scored exactly these items. That is known only for a task that reads no file."""
    name, selection, settings = planned.task.name, planned.selection, summary["settings"]
    if (
        name not in summary["tasks"]
        or not planned.task.is_built_in
        or settings["scenes"]
        or selection.items.blocks is not None
    ):
        return False
    stored = summary["tasks"][name]
    return not stored["errors"] and cache.get([name, selection.limit, settings]) == stored["digest"]


def _get_item_digests(tasks: Mapping[str, TaskMetadata]) -> dict[str, str]:
    return {name: task["digest"] for name, task in tasks.items()}


def _build_metadata(planned: PlannedTask, result: TaskResult) -> TaskMetadata:
    task, items = planned.task, planned.selection.items
    if not result.item_digests:
        raise InputError(f"{task.name} has no items.")
    return {
        "version": task.definition.version,
        "n": len(result.item_digests),
        "digest": compute_digest(result.item_digests),
        "source": planned.path_digest,
        "errors": len(result.failures),
        "failures": list(dict.fromkeys(result.failures))[:5],
        "partial": (items.size or 0) < (items.official_size or 0),
        "official_size": items.official_size,
        "difficulty": {facet: asdict(difficulty) for facet, difficulty in task.definition.difficulty.items()},
        "breakdown": list(dict.fromkeys([*task.definition.breakdown, *items.breakdown])),
    }
