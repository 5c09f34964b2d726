"""Streams items to a model adapter and grades the replies. Only the images in flight are held in memory."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby
from operator import attrgetter

from pgt_bench.adapter_registry import get_capabilities
from pgt_bench.errors import InputError, PgtBenchError
from pgt_bench.pictures.loading import UnreadableImageError
from pgt_bench.prefetch import MAX_PREFETCH_PIXELS, count_prefetch_threads, map_in_background
from pgt_bench.runs.digest_cache import DigestCache
from pgt_bench.runs.likelihood_checks import validate_log_probabilities
from pgt_bench.runs.log import ReplyLog
from pgt_bench.runs.request_builder import RequestBuilder
from pgt_bench.runs.scheduling import Question
from pgt_bench.runs.thumbnails import HashedImage, LazyImage, ThumbnailWriter
from pgt_bench.runs.token_limits import TOKEN_LIMITS, get_next_token_limit
from pgt_bench.runs.usage import UsageLog
from pgt_bench.scoring.samples import grade_item
from pgt_bench.types import LoadedImage, ModelAdapter, Picture, Reply, Request
from pgt_bench.types.records import Sample, Settings

_MIN_TRUNCATED_COUNT = 8  # truncated replies needed before the model is treated as a reasoning model
_MAX_PREFETCH_COUNT = 64  # question groups whose images are loaded in advance: one GPU batch


@dataclass
class TaskResult:
    item_digests: list[str] = field(default_factory=list)  # by index
    item_samples: list[tuple[Sample, ...]] = field(default_factory=list)  # by index: the item's rotations
    failures: list[str] = field(default_factory=list)  # one message per failed request

    def add_question(self, question: Question) -> None:
        missing_count = question.index + 1 - len(self.item_samples)
        self.item_digests += [""] * missing_count
        self.item_samples += [()] * missing_count
        self.item_digests[question.index] = question.digest

    def list_samples(self) -> list[Sample]:
        return [
            sample for samples in self.item_samples for sample in sorted(samples, key=attrgetter("repeat", "rotation"))
        ]


class Runner:
    """Without a `digest_cache`, every image is rendered, and in the caller's thread: a user's code may need either."""

    def __init__(
        self,
        adapter: ModelAdapter,
        settings: Settings,
        log: ReplyLog,
        usage: UsageLog,
        digest_cache: DigestCache | None,
        thumbnails: ThumbnailWriter | None,
        advance: Callable[[bool | None], None],
    ) -> None:
        self._adapter, self._settings, self._log, self._digest_cache = adapter, settings, log, digest_cache
        self._usage, self._thumbnails, self._advance = usage, thumbnails, advance
        self._builder = RequestBuilder(adapter, settings, trusts_specs=digest_cache is not None)
        self._reads_scenes, self._loads_images = get_capabilities(adapter).reads_scenes, self._builder.loads_images
        self._initial_limit = settings["max_tokens"] or TOKEN_LIMITS[0]
        self._is_resumed = len(log) > 0
        self._before_first_request: Callable[[], None] = lambda: None
        self.has_sent_requests = False
        self._short_reply_count = 0
        self._prefetch_count = 1
        self._results: dict[str, TaskResult] = {}
        self._pending: dict[str, tuple[Request, list[Question]]] = {}
        self._retry_queues: dict[int, list[Question]] = {limit: [] for limit in TOKEN_LIMITS[1:]}

    def run(
        self, tasks: Iterable[str], groups: Iterable[Sequence[Question]], before_first_request: Callable[[], None]
    ) -> dict[str, TaskResult]:
        """Send the questions that have no logged reply. The questions of a group share their images."""
        self._results = {task: TaskResult() for task in tasks}
        self._before_first_request = before_first_request
        self._send_requests(groups, self._initial_limit)
        for limit, questions in self._retry_queues.items():
            questions.sort(key=_list_image_specs)
            self._send_requests([list(group) for _, group in groupby(questions, _list_image_specs)], limit)
        return self._results

    def find_stored_request(self, question: Question) -> tuple[Request, Reply] | None:
        """Rebuild the question's request, and return it with its logged reply if there is one."""
        try:
            images = self._builder.load_images(question)
        except UnreadableImageError:
            return None
        logged = self._find_logged_reply(self._builder.build_key_function(question, images), self._initial_limit)
        return logged and (self._builder.build_request(logged[0].key, question, images, logged[1]), logged[0])

    def _send_requests(self, groups: Iterable[Sequence[Question]], max_tokens: int) -> None:
        with closing(self._iterate_requests(groups, max_tokens)) as requests:
            first_request = next(requests, None)
            if first_request is None:
                return  # so a finished run never loads the model
            if not self.has_sent_requests:
                self._before_first_request()
                self.has_sent_requests = True
            errors: list[PgtBenchError] = []
            timed_requests = self._usage.track_requests(chain([first_request], _defer_error(requests, errors)))
            with closing(self._adapter.generate(timed_requests)) as replies:
                for received in replies:
                    request, questions = self._pending.pop(received.key)
                    if (reply := validate_log_probabilities(request, received)).error is None:
                        self._log.add(reply)
                    self._usage.add_reply(questions[0], reply)
                    self._dispatch_reply(request, questions, reply)
        if errors:
            raise errors[0]
        for request, questions in self._pending.values():
            self._dispatch_reply(request, questions, Reply(request.key, error="The model adapter gave no reply."))
        self._pending.clear()

    def _iterate_requests(self, groups: Iterable[Sequence[Question]], max_tokens: int) -> Generator[Request]:
        thread_count = count_prefetch_threads() if self._loads_images and self._digest_cache else 0
        load_images = partial(self._load_images, max_tokens)
        with closing(map_in_background(load_images, groups, thread_count, lambda: self._prefetch_count)) as results:
            for group, images in results:
                for question in group:
                    self._register_question(question)
                if isinstance(images, UnreadableImageError):
                    for question in group:
                        self._record_failure(question, str(images))
                    continue
                loaded_images = tuple(image for image in images if isinstance(image, LoadedImage))
                self._record_images(group[0].item.pictures, loaded_images)
                for question in group:
                    if request := self._prepare_request(question, images, loaded_images, max_tokens):
                        yield request

    def _load_images(
        self, max_tokens: int, group: Sequence[Question]
    ) -> tuple[Sequence[Question], Sequence[HashedImage] | UnreadableImageError]:
        """Render a group's images, unless all its replies are logged. This runs in a thread, so it mutates no state."""
        pictures = group[0].item.pictures if self._loads_images else ()
        cached_images = [
            LazyImage(picture, digest)
            for picture in pictures
            if self._digest_cache and (digest := self._digest_cache.get(picture.spec))
        ]
        key_functions = (self._builder.build_key_function(question, cached_images) for question in group)
        is_cached = cached_images and len(cached_images) == len(pictures)
        if is_cached and all(self._find_logged_reply(compute_key, max_tokens) for compute_key in key_functions):
            return group, cached_images
        try:
            return group, self._builder.load_images(group[0])
        except UnreadableImageError as error:
            return group, error

    def _register_question(self, question: Question) -> None:
        if question.item.scene is None and self._reads_scenes:
            raise InputError(
                f"{self._adapter.identity['name']} reads 3D scenes and not images, and {question.task} has no "
                "scenes. Choose tasks that have them, such as the `hallucination` group."
            )
        self._results[question.task].add_question(question)

    def _record_images(self, pictures: Sequence[Picture], loaded_images: Sequence[LoadedImage]) -> None:
        for picture, image in zip(pictures, loaded_images, strict=False):
            if self._digest_cache:
                self._digest_cache.add(picture.spec, image.digest)
        if pixel_count := sum(image.image.width * image.image.height for image in loaded_images):
            # The count grows slowly, since the next images may be far larger than these.
            max_count = min(_MAX_PREFETCH_COUNT, MAX_PREFETCH_PIXELS // pixel_count)
            self._prefetch_count = max(1, min(self._prefetch_count + 1, max_count))

    def _prepare_request(
        self, question: Question, images: Sequence[HashedImage], loaded_images: tuple[LoadedImage, ...], max_tokens: int
    ) -> Request | None:
        """Return the request to send, or None if its reply is logged or pending."""
        compute_key = self._builder.build_key_function(question, images)
        if logged := self._find_logged_reply(compute_key, max_tokens):
            self._handle_reply(question, images, *logged)
            return None
        # If most replies are truncated at the first limit, this is a reasoning model: start at the highest limit.
        truncated_count = sum(map(len, self._retry_queues.values()))
        limit = TOKEN_LIMITS[-1] if truncated_count > max(_MIN_TRUNCATED_COUNT, self._short_reply_count) else max_tokens
        key = compute_key(limit)
        if key in self._pending:
            self._pending[key][1].append(question)
            return None
        request = self._builder.build_request(key, question, loaded_images, limit)
        self._pending[key] = request, [question]
        return request

    def _find_logged_reply(self, compute_key: Callable[[int], str], max_tokens: int) -> tuple[Reply, int] | None:
        """Return the logged reply and its token limit: a complete reply, or else the longest truncated one."""
        may_have_retries = not self._settings["max_tokens"] and (self._is_resumed or any(self._retry_queues.values()))
        result = None
        for limit in [limit for limit in TOKEN_LIMITS if limit >= max_tokens] if may_have_retries else [max_tokens]:
            if reply := self._log.get(compute_key(limit)):
                result = reply, limit
                if not reply.cut_off:
                    break
        return result

    def _dispatch_reply(self, request: Request, questions: Iterable[Question], reply: Reply) -> None:
        for question in questions:
            images = request.frames[len(question.examples.images) :]
            self._handle_reply(question, images, reply, request.decoding.max_tokens)

    def _handle_reply(self, question: Question, images: Sequence[HashedImage], reply: Reply, max_tokens: int) -> None:
        if reply.error is not None:
            self._record_failure(question, reply.error)
            return
        # A truncated reply is retried even if it parses, since its answer may be an intermediate guess.
        can_retry = reply.cut_off and self._settings["max_tokens"] is None
        if can_retry and (limit := get_next_token_limit(reply.text, max_tokens)):
            self._retry_queues[limit].append(question)
            return
        image_digests = [image.digest for image in images]
        sample = grade_item(question.task, question.item, reply, question.digest, question.rotation, image_digests)
        sample.repeat = question.repeat
        self._short_reply_count += max_tokens == TOKEN_LIMITS[0]
        self._results[question.task].item_samples[question.index] += (sample,)
        if self._thumbnails:
            self._thumbnails.add_sample(sample, images)
        if question.is_first:
            self._advance(sample.correct)

    def _record_failure(self, question: Question, message: str) -> None:
        self._results[question.task].failures.append(message)
        if question.is_first:
            self._advance(None)


def _defer_error(requests: Iterable[Request], errors: list[PgtBenchError]) -> Generator[Request]:
    """End the stream at an invalid item, so that the replies in flight are logged before the run stops."""
    try:
        yield from requests
    except PgtBenchError as error:
        errors.append(error)


def _list_image_specs(question: Question) -> list[str]:
    return [picture.spec for picture in question.item.pictures]
