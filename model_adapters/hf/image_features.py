"""Runs the vision encoder once for each distinct image, and caches its tokens and features."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from cachetools import LRUCache
from torch import Tensor
from transformers import BatchFeature

from pgt_bench.shared_cache import SharedCache
from pgt_bench.types import LoadedImage

from ..common.chat import ChatFormat
from .feature_store import FeatureStore, compute_encoder_digest, compute_processor_digest

_CACHE_BYTES = 256 * 2**20  # about 1,800 images for SmolVLM, 50 of the largest for Qwen2.5-VL-3B
_BATCH_VALUES = 32 * 2**20  # of pixels in one pass of the encoder: 43 images for SmolVLM, 6 large ones for Qwen-VL
_Inputs = Mapping[str, Tensor]  # the processor's output for one image


@dataclass(frozen=True)
class EncodedImage:
    token_ids: list[int]  # what the processor puts in place of the image's placeholder
    features: Tensor  # (levels, image tokens, width); levels after the first are Qwen3-VL's DeepStack
    grid: Tensor | None = None  # (3,) patches in time, height and width, for Qwen-VL's positions

    def to_tensors(self) -> dict[str, Tensor]:
        grid = {} if self.grid is None else {"grid": self.grid}
        return {"token_ids": torch.tensor(self.token_ids), "features": self.features, **grid}


class ImageEncoder:
    def __init__(
        self,
        model: Any,
        chat: ChatFormat,
        cache_directory: Path | None,
        cache_bytes: int = _CACHE_BYTES,
        threads: int = 0,
        shared_cache: SharedCache | None = None,
    ) -> None:
        self._model, self._chat, self._shared_cache = model, chat, shared_cache
        if shared_cache:
            shared_cache.processor_outputs.select_namespace(compute_processor_digest(chat))
            shared_cache.features.select_namespace(compute_encoder_digest(model, chat))
        self._store = (
            FeatureStore(cache_directory, compute_encoder_digest(model, chat), model.device)
            if cache_directory
            else None
        )
        self._cache: LRUCache[str, EncodedImage] = LRUCache(cache_bytes, lambda entry: entry.features.nbytes)
        self._executor = ThreadPoolExecutor(threads) if threads else None
        self._prepared: dict[str, Future[_Inputs]] = {}
        self._encode_features = model.base_model.get_image_features
        self._output_type: Any = None
        self._block_shape: Sequence[int] | None = None  # where features come as one tensor of blocks, not a list
        # A CPU is already busy with one image, and a batch only spills out of its caches.
        self.batch_values = 0 if model.device.type == "cpu" else _BATCH_VALUES
        self.image_token: int = model.config.image_token_id

    def prepare(self, images: Iterable[LoadedImage]) -> None:
        """Start preprocessing `images` in the thread pool, if there is one."""
        for loaded_image in images:
            if self._executor and loaded_image.digest not in self._prepared and not self._find_cached(loaded_image):
                self._prepared[loaded_image.digest] = self._executor.submit(self._preprocess_image, loaded_image)

    def encode(self, images: Sequence[LoadedImage]) -> dict[str, EncodedImage]:
        """Return each image's encoding, by digest."""
        encoded: dict[str, EncodedImage] = {}
        batches: dict[object, dict[str, _Inputs]] = {}  # of images whose tensors can be joined
        for digest, loaded_image in {loaded_image.digest: loaded_image for loaded_image in images}.items():
            prepared = self._prepared.pop(digest, None)
            if cached := self._find_cached(loaded_image):
                encoded[digest] = cached
                continue
            inputs = prepared.result() if prepared else self._preprocess_image(loaded_image)
            shapes = tuple(value.shape[1:] for key, value in inputs.items() if key in self._encoder_parameters)
            batch = batches.setdefault(shapes, {})
            batch[digest] = inputs
            if sum(entry["pixel_values"].numel() for entry in batch.values()) > self.batch_values:
                encoded |= self._encode_and_cache(batches.pop(shapes))
        for batch in batches.values():
            encoded |= self._encode_and_cache(batch)
        return encoded

    @cached_property
    def _encoder_parameters(self) -> set[str]:
        return set(inspect.signature(self._encode_features).parameters)

    def _find_cached(self, loaded_image: LoadedImage) -> EncodedImage | None:
        if loaded_image.digest in self._cache:
            return self._cache[loaded_image.digest]
        if self._shared_cache and (shared := self._shared_cache.features.get(self._get_store_key(loaded_image.digest))):
            encoded_image, self._output_type, self._block_shape = shared
            return self._add_to_cache(loaded_image.digest, encoded_image)
        # The first image is always encoded, since that shows the form in which the model expects its features.
        if self._store and self._output_type and (stored := self._store.get(self._get_store_key(loaded_image.digest))):
            return self._add_to_cache(loaded_image.digest, EncodedImage(stored.pop("token_ids").tolist(), **stored))
        return None

    def _get_store_key(self, digest: str) -> str:
        """Training in mixed precision rounds the features of float32 weights, and scoring must not be given those."""
        return f"{digest}-mixed" if torch.is_autocast_enabled(self._model.device.type) else digest

    def _add_to_cache(self, digest: str, encoded_image: EncodedImage) -> EncodedImage:
        if encoded_image.features.nbytes <= self._cache.maxsize:
            self._cache[digest] = encoded_image
        return encoded_image

    def _preprocess_image(self, loaded_image: LoadedImage) -> _Inputs:
        process = partial(self._call_processor, loaded_image)
        cache = self._shared_cache
        return cache.processor_outputs.get_or_compute(loaded_image.digest, process) if cache else process()

    def _call_processor(self, loaded_image: LoadedImage) -> _Inputs:
        """One image needs no padding. So the tokenizer's settings are never changed, and threads can share it."""
        processor = self._chat.processor
        inputs: _Inputs = processor(
            text=[str(processor.image_token)],
            images=[[loaded_image.image]],
            **self._chat.settings,
            add_special_tokens=False,
            return_tensors="pt",
        )
        return inputs

    def _encode_and_cache(self, batch: Mapping[str, _Inputs]) -> dict[str, EncodedImage]:
        encoded_images = dict(zip(batch, self._encode_batch(list(batch.values())), strict=True))
        for digest, encoded_image in encoded_images.items():
            self._add_to_cache(digest, encoded_image)
            if self._shared_cache:
                entry = encoded_image, self._output_type, self._block_shape
                self._shared_cache.features.put(self._get_store_key(digest), entry)
            if self._store:
                self._store.put(self._get_store_key(digest), encoded_image.to_tensors())
        return encoded_images

    def _encode_batch(self, batch: Sequence[_Inputs]) -> list[EncodedImage]:
        token_ids = [inputs["input_ids"][0].tolist() for inputs in batch]
        inputs = BatchFeature(
            {key: torch.cat([entry[key] for entry in batch]) for key in batch[0] if key in self._encoder_parameters}
        )
        inputs = inputs.to(device=self._model.device, dtype=self._model.dtype)
        output = self._encode_features(**inputs, return_dict=True)
        self._output_type = type(output)
        self._block_shape = output.pooler_output.shape[1:] if isinstance(output.pooler_output, Tensor) else None
        levels = [output.pooler_output, *(getattr(output, "deepstack_features", None) or ())]
        features = torch.stack([torch.cat([part.reshape(-1, part.shape[-1]) for part in level]) for level in levels])
        parts = torch.split(features, [ids.count(self.image_token) for ids in token_ids], dim=1)
        grids = inputs.get("image_grid_thw", [None] * len(batch))
        # Cloned, so that one cached image does not keep its whole batch alive.
        return [EncodedImage(ids, part.clone(), grid) for ids, part, grid in zip(token_ids, parts, grids, strict=True)]

    def get_prefix_length(self, ids: Sequence[int], image_count: int) -> int:
        """Return the length of the shared prefix: up to the last image placeholder, or else the first token."""
        placeholders = [index for index, token in enumerate(ids) if token == self.image_token]
        if len(placeholders) != image_count:
            raise ValueError(f"The chat template placed {len(placeholders)} of the {image_count} images.")
        return placeholders[-1] + 1 if placeholders else 1

    def expand_placeholders(self, ids: Sequence[int], encoded_images: Sequence[EncodedImage]) -> list[int]:
        """Return `ids` with each placeholder replaced by its image's tokens."""
        remaining = iter(encoded_images)
        chunks = (next(remaining).token_ids if token == self.image_token else [token] for token in ids)
        return [token for chunk in chunks for token in chunk]

    def compute_positions(self, ids: Tensor, mask: Tensor, encoded_images: Sequence[EncodedImage]) -> Tensor:
        """(rows, tokens), or (3, rows, tokens) where an image's tokens have a time, a row and a column."""
        if grids := [encoded_image.grid for encoded_image in encoded_images if encoded_image.grid is not None]:
            is_image = (ids == self.image_token).int()
            positions: Tensor = self._model.base_model.get_rope_index(
                ids, mm_token_type_ids=is_image, image_grid_thw=torch.stack(grids), attention_mask=mask
            )[0]
            return positions
        return (mask.cumsum(-1) - 1).clamp(min=0)

    def build_model_inputs(self, encoded_images: Sequence[EncodedImage]) -> dict[str, Any]:
        """Return the keyword argument that passes these encoded images, in order, instead of their pixels."""
        if not encoded_images:
            return {}
        first, *deeper = torch.cat([encoded_image.features for encoded_image in encoded_images], dim=1)
        deepstack = {"deepstack_features": [[level] for level in deeper]} if deeper else {}
        pooled = [first] if self._block_shape is None else first.reshape(-1, *self._block_shape)
        output = self._output_type(pooler_output=pooled, **deepstack)
        return {"mm_encoder_outputs": {"image": output}}
