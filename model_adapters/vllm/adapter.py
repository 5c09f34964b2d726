"""The vLLM adapter: an engine in this process, kept full while replies stream out of it."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import fields
from functools import cached_property, partial
from itertools import count, groupby
from typing import Any

from pgt_bench.errors import InputError, RunStoppedError
from pgt_bench.inputs import read_json, validate_value
from pgt_bench.prefetch import MAX_PREFETCH_PIXELS
from pgt_bench.shared_cache import SharedCache
from pgt_bench.types import Decoding, Reply, Request

from ..common.batching import count_pixels
from ..common.chat import ChatFormat, convert_load_errors, load_chat_format, load_pretrained
from ..common.continuations import ContinuationTokenizer
from ..common.cuda import find_driver_problem, has_unusable_gpu
from ..common.local import LocalModel, has_gpu
from ..common.weight_files import LORA_CONFIG
from .compatibility import find_incompatibility
from .engine_queue import EngineQueue, Prompt

# These affect throughput but not the replies, so a run may resume with other values.
_PERFORMANCE_SETTINGS = frozenset(
    {
        "enforce_eager",
        "gpu_memory_utilization",
        "max_num_batched_tokens",
        "max_num_seqs",
        "pipeline_parallel_size",
        "skip_mm_profiling",
        "tensor_parallel_size",
    }
)
_MAX_PIXELS_IN_FLIGHT = 400_000_000  # in flight, at 4 bytes each: 256 of What'sUp's photographs, or 33 from a phone
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)  # the values that `max_lora_rank` may take
_LORA_IDS = count(1)
_DEFAULT_ENVIRONMENT = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "VLLM_LOGGING_LEVEL": "WARNING"}
_NORMALIZATION_SETTINGS = frozenset({"do_normalize", "do_rescale", "image_mean", "image_std", "rescale_factor"})


class VllmAdapter:
    gpu_batch_size = 256
    scores_continuations = True
    shared_cache: SharedCache | None = None  # set by a sweep, whose adapters then share one engine

    def __init__(self, model: LocalModel) -> None:
        if problem := find_incompatibility(model.checkpoint):
            raise InputError(f"{problem} Use --backend hf.")
        if model.options.device:
            raise InputError("vLLM takes no `device`. Choose GPUs with CUDA_VISIBLE_DEVICES and tensor_parallel_size.")
        if has_unusable_gpu():
            raise InputError(f"vLLM cannot use the GPU. {find_driver_problem()}")
        for name, value in _DEFAULT_ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        from vllm import EngineArgs

        engine_keys = {field.name for field in fields(EngineArgs)}
        self._model = model
        self._engine_settings = {key: value for key, value in model.settings.items() if key in engine_keys}
        self._processor_settings = {key: value for key, value in model.settings.items() if key not in engine_keys}
        self._dtype = "float32" if model.options.dtype == "auto" and not has_gpu() else model.options.dtype
        identity_settings = {
            key: value for key, value in self._engine_settings.items() if key not in _PERFORMANCE_SETTINGS
        }
        self.identity = model.build_identity("vllm", self._dtype, self._processor_settings) | (
            {"engine": identity_settings} if identity_settings else {}
        )
        self._lora: Any = None
        keeps_cache = self._engine_settings.get("mm_processor_cache_gb")
        self._thread_count = 0 if keeps_cache else model.options.count_threads(on_cpu=not has_gpu())

    @cached_property
    def _chat(self) -> ChatFormat:
        return load_chat_format(self._model, self._processor_settings)

    @cached_property
    def _llm(self) -> Any:
        from vllm import LLM
        from vllm.exceptions import VLLMError

        checkpoint = self._model.checkpoint
        arguments = {
            "model": checkpoint.source,
            "revision": checkpoint.revision,
            "dtype": self._dtype,
            "trust_remote_code": self._model.options.trust_remote_code,
            "load_format": "safetensors",
            "generation_config": "vllm",  # a checkpoint's own sampling settings are not used, as in transformers
            "max_model_len": -1,  # as much of the model's context as the memory holds
            "limit_mm_per_prompt": {"video": 0},
            **({"mm_processor_cache_gb": 0} if self._thread_count else {}),
            **self._build_lora_arguments(),
            **self._engine_settings,
            **self._build_processor_arguments(),
        }
        # vLLM checks some engine arguments by assertion, and others not at all before it uses them.
        with convert_load_errors(self._model, VLLMError, AssertionError, TypeError):
            key, start_engine = (checkpoint.weights_revision, repr(arguments)), partial(LLM, **arguments)
            llm = self.shared_cache.load_model(key, start_engine) if self.shared_cache else start_engine()
            if checkpoint.lora:
                self._lora = self._build_lora_request(llm)
        return llm

    @cached_property
    def _continuation_tokenizer(self) -> ContinuationTokenizer:
        model_config = self._llm.llm_engine.model_config
        if model_config.logprobs_mode != "raw_logprobs":
            raise InputError(f"Likelihoods need vLLM's logprobs_mode=raw_logprobs, not {model_config.logprobs_mode}.")
        end_tokens = self._chat.collect_end_tokens(model_config.try_get_generation_config().get("eos_token_id"))
        return ContinuationTokenizer(self._chat, end_tokens)

    def _build_processor_arguments(self) -> dict[str, Any]:
        """By default vLLM normalizes images on the device, with the base checkpoint's values and no others."""
        overrides = validate_value(dict, self._engine_settings.get("mm_processor_kwargs") or {}, "mm_processor_kwargs")
        settings = self._chat.settings | self._find_lora_processor_settings() | overrides
        if not (changed := sorted(settings.keys() & _NORMALIZATION_SETTINGS)):
            return {"mm_processor_kwargs": settings}
        if self._engine_settings.get("mm_device_do_normalize"):
            raise InputError(f"With mm_device_do_normalize=true, vLLM would ignore {', '.join(changed)}. Remove it.")
        return {"mm_processor_kwargs": settings, "mm_device_do_normalize": False}

    def count_tokens(self, request: Request) -> int:
        return self._chat.count_tokens(request)

    def generate(self, requests: Iterable[Request]) -> Generator[Reply]:
        from vllm.v1.engine.exceptions import EngineDeadError

        queue = EngineQueue(self._llm.llm_engine, self._chat, self._lora, lambda: self._continuation_tokenizer)
        max_in_flight = self._model.options.batch_size or (self.gpu_batch_size if has_gpu() else 8)
        is_alive = True
        try:
            for request, render in self._render_requests(requests):
                yield from queue.add_request(request, render)
                while len(queue.requests) >= max_in_flight or count_pixels(queue.requests) > _MAX_PIXELS_IN_FLIGHT:
                    yield from queue.step_engine()
            while queue.requests:
                yield from queue.step_engine()
        except EngineDeadError as error:
            is_alive = False
            raise RunStoppedError("vLLM's engine died; its own message is above.") from error
        finally:
            if is_alive:
                queue.abort_requests()

    def _render_requests(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Callable[[], Prompt]]]:
        """Yield each request, with a function that returns the engine's input for it.

        Both of vLLM's engine classes preprocess images on one thread, for the sake of their cache of images.
        With that cache off, several can. Neighbors that have the same images then share the first one's work.
        """
        tokenized = ((request, self._tokenize_prompt(request)) for request in requests)
        if not self._thread_count:
            yield from ((request, partial(self._render_request, request, ids)) for request, ids in tokenized)
            return
        pending: deque[tuple[Request, Callable[[], Prompt]]] = deque()
        with ThreadPoolExecutor(self._thread_count) as executor:
            for _, group in groupby(tokenized, lambda pair: _get_prefix_key(pair[0])):
                first: tuple[list[int], Future[Prompt]] | None = None
                for request, ids in group:
                    first = first or (ids, executor.submit(self._render_request, request, ids))
                    pending.append((request, partial(self._replace_question, request, ids, *first)))
                    while (
                        len(pending) > 8 * self._thread_count
                        or count_pixels(queued for queued, _ in pending) > MAX_PREFETCH_PIXELS
                    ):
                        yield pending.popleft()
            yield from pending

    def _tokenize_prompt(self, request: Request) -> list[int]:
        if request.is_verbatim:
            return self._chat.tokenize(self._continuation_tokenizer.tokenize_request(request)[0])
        return self._chat.tokenize(self._chat.render_prompt(request))

    def _render_request(self, request: Request, ids: list[int]) -> Prompt:
        prompt: Prompt = {"prompt_token_ids": ids}
        if request.frames:
            prompt["multi_modal_data"] = {"image": [loaded.image for loaded in request.frames]}
            prompt["multi_modal_uuids"] = {"image": [image.digest for image in request.frames]}  # saves hashing again
        [rendered] = self._llm.renderer.render_cmpl([prompt])
        return dict(rendered)

    def _replace_question(
        self, request: Request, ids: list[int], first_ids: list[int], first: Future[Prompt]
    ) -> Prompt:
        """Reuse the rendered input of another request with the same images, and replace its question tokens."""
        if first.exception() and ids != first_ids:  # the other request's question may have caused the error
            return self._render_request(request, ids)
        shared_length = len(os.path.commonprefix([ids, first_ids]))  # noqa: RUF071 (these are no paths)
        expanded = first.result()["prompt_token_ids"]
        prefix_length = len(expanded) - len(first_ids) + shared_length
        if expanded[prefix_length:] != first_ids[shared_length:]:  # a template that puts the images after the question
            return self._render_request(request, ids)
        return first.result() | {"prompt_token_ids": expanded[:prefix_length] + ids[shared_length:]}

    def _build_lora_arguments(self) -> dict[str, Any]:
        if not self._model.checkpoint.lora:
            return {}
        rank = read_json(self._model.checkpoint.lora / LORA_CONFIG)["r"]
        return {"enable_lora": True, "max_lora_rank": next((size for size in _LORA_RANKS if size >= rank), rank)}

    def _find_lora_processor_settings(self) -> dict[str, Any]:
        """Return the settings in which the adapter's processor differs from the base model's, which vLLM reads."""
        checkpoint = self._model.checkpoint
        if checkpoint.processor_source[0] == checkpoint.source:
            return {}
        from transformers import AutoProcessor

        image_processor = self._chat.processor.image_processor
        base = load_pretrained(AutoProcessor, self._model).image_processor.to_dict()
        changed = {key: value for key, value in image_processor.to_dict().items() if base.get(key) != value}
        valid_keys = image_processor.valid_kwargs.__annotations__.keys() - self._chat.settings.keys()
        return {key: changed[key] for key in changed.keys() & valid_keys}

    def _build_lora_request(self, llm: Any) -> Any:
        """Verify that the adapter changes the logits: vLLM silently loads one whose weight names match nothing."""
        from vllm import SamplingParams
        from vllm.lora.request import LoRARequest

        directory = self._model.checkpoint.lora
        lora_id = next(_LORA_IDS)  # an engine caches adapters by ID, and prefixes by adapter name
        lora = LoRARequest(f"adapter-{lora_id}", lora_id, str(directory))
        prompt = {"prompt_token_ids": self._chat.tokenize(self._chat.render_prompt(Request("", "Hi", (), Decoding(1))))}
        sampling = SamplingParams(max_tokens=1, temperature=0, logprobs=5)
        outputs = (llm.generate([prompt], sampling, lora_request=request, use_tqdm=False) for request in (None, lora))
        base_logprobs, lora_logprobs = (
            {token: entry.logprob for token, entry in output[0].outputs[0].logprobs[0].items()} for output in outputs
        )
        if base_logprobs == lora_logprobs:
            raise InputError(
                f"The adapter in {directory} changes nothing in vLLM: it is untrained or matches no weights."
            )
        return lora


def _get_prefix_key(request: Request) -> object:
    """Return a key for the tokens before the question. A request without images shares no prefix."""
    return (request.system, [image.digest for image in request.frames]) if request.frames else request.key
