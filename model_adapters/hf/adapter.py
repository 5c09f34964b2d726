"""The transformers adapter: any image-text-to-text or causal language checkpoint, LoRA directory or model in memory."""

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from types import MappingProxyType
from typing import Any

import torch

from pgt_bench.errors import InputError, RunStoppedError, is_out_of_memory
from pgt_bench.hashing import compute_digest
from pgt_bench.inputs import validate_value
from pgt_bench.shared_cache import SharedCache
from pgt_bench.types import Reply, Request

from ..common.batching import group_requests
from ..common.chat import PIXEL_LIMIT_BY_EDGE, ChatFormat, load_chat_format
from ..common.local import LocalModel, LocalOptions
from ..common.lora import check_adapter_config
from ..common.presets import PRESETS, SHARED_FEATURE_ARCHITECTURES
from .decoding import Decoder
from .devices import select_device_and_dtype
from .feature_store import compute_weights_digest, share_batch_features
from .loading import load_weights
from .shared_base import load_shared_weights

logger = logging.getLogger("pgt_bench")


class TransformersAdapter:
    pipeline_tag: str | None = "image-text-to-text"
    scores_continuations = True
    count_tokens: Callable[[Request], int] | None = None  # for --dry-run, so it loads no weights
    shared_cache: SharedCache | None = None  # set by a sweep, before the first request
    model_details: Mapping[str, Any] = MappingProxyType({})

    def __init__(
        self,
        identity: Mapping[str, Any],
        options: LocalOptions,
        load: Callable[[SharedCache | None], tuple[Any, ChatFormat]],
    ) -> None:
        self.identity = identity
        self._options, self._load = options, load
        self._batch_size = options.batch_size or 0

    @cached_property
    def _decoder(self) -> Decoder:
        from .prefix_decoding import PrefixDecoder, can_cache_prefixes

        model, chat = self._load(self.shared_cache)
        options = self._options
        if not (options.reuse_pictures and can_cache_prefixes(model)):
            return Decoder(model, chat, options.batch_tokens)
        threads = options.count_threads(on_cpu=model.device.type == "cpu")
        return PrefixDecoder(model, chat, options.feature_cache, options.batch_tokens, threads, self.shared_cache)

    def generate(self, requests: Iterable[Request]) -> Generator[Reply]:
        decoder = self._decoder
        on_cpu = decoder.model.device.type == "cpu"
        self._batch_size = self._batch_size or (16 if on_cpu else 64)
        prefetch_count = 1 if self._options.count_threads(on_cpu) else 0
        pending: deque[list[Request]] = deque()
        with _use_evaluation_mode(decoder.model):
            for window in group_requests(requests, lambda: self._batch_size):
                decoder.prepare(window)
                pending.append(window)
                if len(pending) > prefetch_count:
                    yield from self._answer_batch(pending.popleft())
            for window in pending:
                yield from self._answer_batch(window)

    def _answer_batch(self, batch: Sequence[Request]) -> Iterator[Reply]:
        """Answer a batch. On an error, bisect it, so that only the request that caused the error fails."""
        unanswered = {request.key: request for request in batch}
        try:
            for reply in self._decoder.generate_replies(batch):
                del unanswered[reply.key]
                yield reply
            return
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if len(batch) == 1:
                raise RunStoppedError(f"The device ran out of memory on a single request. {error}") from error
            self._batch_size = min(self._batch_size, len(batch) // 2)
        except ValueError as error:  # a processor refuses an image, or the prompt is longer than the model's context
            if len(batch) == 1:
                yield Reply(batch[0].key, error=str(error))
                return
        remaining = list(unanswered.values())
        for half in filter(None, (remaining[: len(remaining) // 2], remaining[len(remaining) // 2 :])):
            yield from self._answer_batch(half)


@contextmanager
def _use_evaluation_mode(model: torch.nn.Module) -> Iterator[None]:
    """Restore each module's mode afterwards, because the model may be in training."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training


def open_checkpoint(local: LocalModel) -> TransformersAdapter:
    device, dtype = select_device_and_dtype(local)
    identity = local.build_identity("hf", dtype, local.settings)

    load_chat = cache(partial(load_chat_format, local, local.settings))

    def load(shared_cache: SharedCache | None) -> tuple[Any, ChatFormat]:
        logger.info("Loading %s (%s, %s).", local.name, device, dtype)
        chat = load_chat()
        if not shared_cache:
            return load_weights(local, device, dtype, chat.text_only), chat
        model = load_shared_weights(shared_cache, local, device, dtype, chat.text_only)
        if local.options.reuse_pictures and model.config.model_type in SHARED_FEATURE_ARCHITECTURES:
            share_batch_features(model, chat, shared_cache.features)
        return model, chat

    adapter = TransformersAdapter(identity, local.options, load)
    adapter.count_tokens = lambda request: load_chat().count_tokens(request)
    return adapter


def wrap_loaded_model(model: Any, processor: Any, arguments: Mapping[str, Any]) -> TransformersAdapter:
    """Wrap a transformers or peft model as it is now. Its weights are hashed, so each training step is new."""
    if not isinstance(model, torch.nn.Module) or processor is None:
        raise InputError("Give a model's name or path, a ModelAdapter, or a transformers model with `processor=`.")
    options = validate_value(LocalOptions, dict(arguments), "model_args")
    settings = options.model_extra or {}
    chat = ChatFormat(processor, settings, options.template_arguments)
    weights = compute_weights_digest(model.state_dict().values())
    tuned: Any = model
    for name in tuned.active_adapters if hasattr(tuned, "get_base_model") else ():
        check_adapter_config(tuned.peft_config[name], "memory")
    base = tuned.get_base_model() if hasattr(tuned, "get_base_model") else tuned
    # A peft adapter can be rescaled, switched or disabled with no change to any weight.
    adapters = [
        (layer.active_adapters, layer.disable_adapters, layer.scaling)
        for layer in base.modules()
        if hasattr(layer, "lora_A")
    ]
    image_settings = None if chat.text_only else processor.image_processor.to_json_string()
    identity = {
        "name": base.name_or_path.rstrip("/").rpartition("/")[2] or type(base).__name__,
        "backend": "hf",
        "revision": compute_digest(weights, adapters, image_settings, processor.chat_template),
        "dtype": str(base.dtype).removeprefix("torch."),
        "processor": settings,
        **options.template_arguments,
    }
    adapter = TransformersAdapter(identity, options, lambda _: (base, chat))
    adapter.count_tokens = chat.count_tokens
    if not chat.text_only:  # `revision` covers these settings, but does not show them
        adapter.model_details = {"processor": _read_image_settings(processor.image_processor) | settings}
    return adapter


def _read_image_settings(image_processor: Any) -> dict[str, Any]:
    """Return the processor's values of the settings that presets have, and that a run from disk therefore records."""
    values = image_processor.to_dict()
    values |= {limit: (values.get("size") or {}).get(edge) for edge, limit in PIXEL_LIMIT_BY_EDGE.items()}
    keys = {key for preset in PRESETS.values() for key in preset.processor}
    return {key: values.get(key) for key in sorted(keys & image_processor.valid_kwargs.__annotations__.keys())}
