"""Writes a run's requests as batch files, and turns replies that were made elsewhere into a run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

from pgt_bench.adapter_registry import reject_secrets
from pgt_bench.errors import DataUnavailableError, InputError
from pgt_bench.grouping import group_by
from pgt_bench.importing.batch_files import format_custom_id, write_batch_files
from pgt_bench.importing.formats import read_imported_file
from pgt_bench.importing.matching import RowMatcher
from pgt_bench.importing.replay import ReplayAdapter, infer_limit, remove_items, report_items, take_items
from pgt_bench.model_adapters.openai.adapter import OpenAIAdapter
from pgt_bench.prefetch import count_prefetch_threads, map_in_background
from pgt_bench.registry import iterate_first_blocks, select_tasks
from pgt_bench.runs.execution import execute_plan
from pgt_bench.runs.progress import open_progress_bar
from pgt_bench.runs.protocol import SOURCE_KEY, PromptProtocol
from pgt_bench.runs.request_builder import QuestionId, RequestBuilder, get_question_id
from pgt_bench.runs.resume import claim_run_directory, get_default_run_directory, record_error
from pgt_bench.runs.run_directory import Run, load_run
from pgt_bench.runs.scheduling import Question, iterate_question_groups
from pgt_bench.runs.source_options import SourcePaths
from pgt_bench.runs.task_opening import OpenedTasks, build_settings, open_tasks
from pgt_bench.runs.task_plan import TaskPlan, select_items
from pgt_bench.runs.token_limits import TOKEN_LIMITS
from pgt_bench.types import Reply
from pgt_bench.types.records import Settings
from pgt_bench.workflows.rescoring import save_run


@dataclass(frozen=True)
class TaskOptions:
    """The options that determine the requests. `import` must be given those of `requests`."""

    tasks: str
    paths: SourcePaths
    limit: int | None
    seed: int
    blind: bool
    circular: bool
    max_tokens: int | None
    protocol: PromptProtocol

    def build_settings(self, model_arguments: Mapping[str, Any]) -> Settings:
        settings = build_settings(self.seed, self.blind, self.circular, self.max_tokens, self.paths)
        return self.protocol.update_settings(settings, model_arguments)

    def open_tasks(self, uses_images: bool, prefers_all_rows: bool = False) -> OpenedTasks:
        opened = open_tasks(select_tasks(self.tasks), self.seed, self.paths, uses_images, prefers_all_rows)
        if opened.missing:
            raise DataUnavailableError(f"Provide the data of {', '.join(opened.missing)}, or change --tasks.")
        return opened


def write_requests(
    options: TaskOptions, model: str, output_directory: Path, model_arguments: Mapping[str, Any]
) -> dict[Path, int]:
    """Return each batch file with its number of requests. A batch cannot retry, so the token limit is the highest."""
    reject_secrets(model_arguments)
    adapter, settings = OpenAIAdapter(model, None, model_arguments), options.build_settings(model_arguments)
    opened = options.open_tasks(uses_images=not options.blind)
    is_built_in = all(task.has_built_in_code for task in opened.tasks.values())
    builder = RequestBuilder(adapter, settings, trusts_specs=is_built_in)
    selections = select_items(opened, settings, options.limit)

    def build_bodies(group: Sequence[Question]) -> list[tuple[Question, dict[str, Any]]]:
        images, max_tokens = builder.load_images(group[0]), options.max_tokens or TOKEN_LIMITS[-1]
        return [(each, adapter.build_batch_body(builder.build_request("", each, images, max_tokens))) for each in group]

    def iterate_bodies() -> Iterator[tuple[str, dict[str, Any]]]:
        thread_count = count_prefetch_threads() * is_built_in
        groups, item_count = iterate_question_groups(selections, settings), 0
        with (
            open_progress_bar(lambda: sum(task.expected_count for task in selections.values()), "items", False) as show,
            closing(map_in_background(build_bodies, groups, thread_count, lambda: thread_count + 1)) as results,
        ):
            for question, body in chain.from_iterable(results):
                yield format_custom_id(question, settings, options.limit), body
                if question.is_first:
                    show(item_count := item_count + 1, "written")

    return write_batch_files(output_directory.expanduser(), iterate_bodies())


def import_replies(
    options: TaskOptions,
    paths: Sequence[Path],
    model: str,
    output_directory: Path | None,
    *,
    allow_missing: bool = False,
    trust_ids: bool = False,
    overwrite: bool = False,
    command: str | None = None,
) -> Run:
    """Score the replies in `paths`. An item with no reply is a failed request, unless `allow_missing` omits it."""
    with record_error(output_directory):
        settings = options.build_settings({})
        opened, adapter = _load_replies(options, paths, model, allow_missing, trust_ids)
        directory = output_directory or get_default_run_directory(adapter.identity, settings)
        overwrite = overwrite or _is_incomplete_import(directory, model, opened)
        with claim_run_directory(directory, adapter.identity, settings, overwrite) as claim:
            plan = TaskPlan(opened, claim, None, overwrite)
            if other_tasks := ", ".join(name for name in plan.tasks if name not in opened.tasks):
                raise InputError(f"{directory} has scores of {other_tasks} too. Choose another --output.")
            return execute_plan(adapter, plan, save_run, command, reuse_replies=False, quiet=True)


def _load_replies(
    options: TaskOptions, paths: Sequence[Path], model: str, allow_missing: bool, trust_ids: bool
) -> tuple[OpenedTasks, ReplayAdapter]:
    """Return the items to score and their replies. The files' rows are released before the run starts."""
    if not (files := list(filter(None, map(read_imported_file, paths)))):
        raise InputError(f"There are no rows in {', '.join(map(str, paths))}.")
    settings, opened = options.build_settings({}), options.open_tasks(uses_images=False, prefers_all_rows=True)
    rows = [row for file in files for row in file.rows]
    for name, items in opened.item_sets.items():  # rows beyond --limit are matched too, and then not scored
        limit = infer_limit(name, items, rows) or 0
        limit = max(limit, options.limit or 0) if limit or items.blocks is None else 0
        opened.item_sets[name] = take_items(items, limit)
    questions = _list_questions(opened, settings)
    matcher = RowMatcher(questions, settings, checks_questions=not trust_ids)
    for file in files:
        matcher.add_file(file)
    selected: list[QuestionId] = []
    for name, items in opened.item_sets.items():
        opened.item_sets[name] = take_items(items, options.limit) if options.limit else items
        item_count = sum(map(len, iterate_first_blocks(items, options.limit)))
        selected += [get_question_id(question) for question in questions[name] if question.index < item_count]
    return opened, ReplayAdapter(model, files, _select_replies(opened, selected, matcher, allow_missing))


def _list_questions(opened: OpenedTasks, settings: Settings) -> dict[str, list[Question]]:
    """Return each task's questions in the order of its own files. A benchmark is shuffled, and keeps each `row`."""
    questions = {}
    for name, selection in select_items(opened, settings, None).items():
        questions[name] = sorted(
            chain.from_iterable(iterate_question_groups({name: selection}, settings)), key=attrgetter("index")
        )
        if opened.tasks[name].is_benchmark:
            questions[name].sort(key=lambda question: question.item.columns.get("row", 0))
    return questions


def _select_replies(
    opened: OpenedTasks, questions: Sequence[QuestionId], matcher: RowMatcher, allow_missing: bool
) -> dict[QuestionId, Reply]:
    """Return a reply or an error for each question, after removing from `opened` the items that are not scored."""
    replies = {question: matcher.rows[question].reply for question in questions if question in matcher.rows}
    absent = [question for question in questions if question not in replies and question in matcher.absent]
    missing = [question for question in questions if question not in replies and question not in matcher.absent]
    failed = [question for question, reply in replies.items() if reply.error is not None]
    report_items(absent, "omitted items, which the files' edition of the benchmark lacks")
    report_items(missing, "items without a row")
    report_items(failed, "items whose call failed")
    omitted = absent + (missing + failed) * allow_missing
    for name, task_questions in group_by(omitted, lambda question: question.task).items():
        opened.item_sets[name] = remove_items(name, opened.item_sets[name], {each.id for each in task_questions})
    return replies | {each: Reply("", error=f"The files have no row for item '{each.id}'.") for each in missing}


def _is_incomplete_import(directory: Path, model: str, opened: OpenedTasks) -> bool:
    """Whether `directory` has an earlier attempt at this import, which more files or --allow-missing now complete."""
    with suppress(InputError):
        summary = load_run(directory).summary
        is_same = SOURCE_KEY in summary["model"] and summary["model"]["name"] == model
        has_errors = any(task["errors"] for task in summary["tasks"].values())
        return is_same and has_errors and summary["tasks"].keys() <= opened.tasks.keys()
    return False
