"""Decoding that processes each set of images once, for any number of questions about it.

A prompt is a prefix (up to the end of its last image) and a suffix (the question). A batch's distinct prefixes go
through the language model first; each request then continues from a copy of its prefix's key-value cache. A row is
[padding, prefix, padding, suffix, reply]: the mask hides the padding, and the positions skip it.
To score continuations, the nodes of their trie replace the reply, and go through the model with the suffix.
"""

import inspect
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from transformers.cache_utils import DynamicCache, DynamicLayer

from pgt_bench.shared_cache import SharedCache
from pgt_bench.types import Reply, Request

from ..common.batching import batch_by_tokens
from ..common.chat import ChatFormat
from ..common.continuations import ContinuationTrie
from ..common.presets import PREFIX_CACHE_ARCHITECTURES
from .cpu_kernels import CPU_ATTENTION
from .decoding import Decoder, get_cache_keyword
from .image_features import EncodedImage, ImageEncoder
from .repetition import propose_continuation
from .sampling import create_generators, sample_tokens
from .trie_scoring import build_packed_mask, build_scored_reply, pack_tries

_MAX_DRAFT_TOKENS = 256  # tokens in one step, over all rows: each needs a row of logits
_PACKING_ATTENTION = ("sdpa", "eager", *CPU_ATTENTION)  # the implementations that take an arbitrary attention mask
# Token ids with one placeholder per image, and the images' digests.
_PrefixKey = tuple[tuple[int, ...], tuple[str, ...]]


@dataclass(frozen=True)
class _CachedPrefix:
    layers: list[tuple[Tensor, Tensor]]  # keys and values, each (tokens, attention heads, head width)
    length: int
    next_position: int  # less than the length for Qwen-VL, whose image tokens share positions


def can_cache_prefixes(model: Any) -> bool:
    # A sliding window would count the padding between prefix and suffix.
    full_attention = all(type(layer) is DynamicLayer for layer in DynamicCache(config=model.config).layers)
    takes_features = "mm_encoder_outputs" in inspect.signature(model.forward).parameters
    return model.config.model_type in PREFIX_CACHE_ARCHITECTURES and full_attention and takes_features


class PrefixDecoder(Decoder):
    def __init__(
        self,
        model: Any,
        chat: ChatFormat,
        feature_cache: Path | None = None,
        batch_tokens: int | None = None,
        threads: int = 0,
        shared_cache: SharedCache | None = None,
    ) -> None:
        super().__init__(model, chat, batch_tokens)
        self._encoder = ImageEncoder(model, chat, feature_cache, threads=threads, shared_cache=shared_cache)
        self._prefixes: dict[_PrefixKey, _CachedPrefix] = {}
        self._cache_keyword = get_cache_keyword(model)

    def prepare(self, batch: Sequence[Request]) -> None:
        self.chat.tokenize("")  # the first call may change the tokenizer's settings, which no thread must see
        self._encoder.prepare(image for request in batch for image in request.frames)

    @torch.inference_mode()
    def generate_replies(self, batch: Sequence[Request]) -> Iterator[Reply]:
        if not batch[0].continuations:
            for rows in self._prefill_batches(batch, list(map(self.chat.render_prompt, batch)), [0] * len(batch)):
                yield from self._decode([(batch[index], prefix, suffix) for index, prefix, suffix in rows])
        elif self.model.config.get_text_config()._attn_implementation in _PACKING_ATTENTION:
            texts, tries = zip(*map(self.continuation_tokenizer.tokenize_request, batch), strict=True)
            for rows in self._prefill_batches(batch, texts, [len(trie.next_tokens) for trie in tries]):
                yield from self._score([(batch[index], tries[index], prefix, suffix) for index, prefix, suffix in rows])
        else:
            yield from super().generate_replies(batch)

    def _prefill_batches(
        self, batch: Sequence[Request], texts: Sequence[str], node_counts: Sequence[int]
    ) -> Iterator[list[tuple[int, _CachedPrefix, list[int]]]]:
        """Split `batch` by the token budget. A row is a request's index, its cached prefix and its suffix."""
        keys, suffixes = zip(*map(self._split_prompt, batch, texts, strict=True), strict=True)
        encoded = self._encoder.encode([image for request in batch for image in request.frames])
        images = {key: [encoded[digest] for digest in key[1]] for key in keys}
        rows = {key: self._encoder.expand_placeholders(key[0], prompt_images) for key, prompt_images in images.items()}
        lengths = [(len(rows[key]), len(suffixes[index]) + node_counts[index]) for index, key in enumerate(keys)]
        for indexes in batch_by_tokens(lengths, self.batch_tokens):
            self._evict_prefixes([keys[index] for index in indexes], rows)
            uncached_keys = list(dict.fromkeys(keys[index] for index in indexes if keys[index] not in self._prefixes))
            for group in batch_by_tokens([(0, len(rows[key])) for key in uncached_keys], self.batch_tokens):
                group_keys = [uncached_keys[index] for index in group]
                prefixes = self._prefill(
                    [rows[key] for key in group_keys], [image for key in group_keys for image in images[key]]
                )
                self._prefixes |= zip(group_keys, prefixes, strict=True)
            yield [(index, self._prefixes[keys[index]], suffixes[index]) for index in indexes]

    def _evict_prefixes(self, needed: Sequence[_PrefixKey], upcoming_keys: Container[_PrefixKey]) -> None:
        """Keep the prefixes that this batch needs and, within the token budget, those of later batches."""
        free_tokens, retained = self.batch_tokens, {}
        for key, prefix in self._prefixes.items():
            if key in needed or (key in upcoming_keys and (free_tokens := free_tokens - prefix.length) >= 0):
                retained[key] = prefix
        self._prefixes = retained

    def _split_prompt(self, request: Request, text: str) -> tuple[_PrefixKey, list[int]]:
        ids = self.chat.tokenize(text)
        prefix_length = self._encoder.get_prefix_length(ids, len(request.frames))
        digests = tuple(image.digest for image in request.frames)
        return (tuple(ids[:prefix_length]), digests), ids[prefix_length:]

    def _prefill(self, rows: Sequence[list[int]], images: Sequence[EncodedImage]) -> list[_CachedPrefix]:
        self.get_reply_limit(max(map(len, rows)), 1)
        ids, mask = self._pad_rows(rows)
        positions = self._encoder.compute_positions(ids, mask, images)
        cache = DynamicCache(config=self.model.config)
        self._forward(ids, mask, positions, cache, **self._encoder.build_model_inputs(images))
        last_positions = positions.reshape(-1, *ids.shape).amax(dim=(0, 2)).tolist()
        layers = [(layer.keys.transpose(1, 2), layer.values.transpose(1, 2)) for layer in cache.layers]
        prefixes = []
        for index, length in enumerate(map(len, rows)):
            unpadded = [(keys[index, -length:], values[index, -length:]) for keys, values in layers]
            prefixes.append(_CachedPrefix(unpadded, length, last_positions[index] + 1))
        return prefixes

    def _pad_suffixes(
        self, prefixes: Sequence[_CachedPrefix], suffixes: Sequence[list[int]]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the suffixes' token IDs, the mask of the whole prompts, and the suffixes' positions."""
        ids, suffix_mask = self._pad_rows(suffixes)
        mask = torch.cat([self._pad_rows([[0] * prefix.length for prefix in prefixes])[1], suffix_mask], dim=1)
        starts = torch.tensor([[prefix.next_position] for prefix in prefixes], device=ids.device)
        return ids, mask, starts + (suffix_mask.cumsum(-1) - 1).clamp(min=0)

    def _score(self, rows: Sequence[tuple[Request, ContinuationTrie, _CachedPrefix, list[int]]]) -> Iterator[Reply]:
        _, tries, prefixes, suffixes = zip(*rows, strict=True)
        for _, trie, prefix, suffix in rows:
            self.check_context(prefix.length + len(suffix), trie.next_tokens)
        ids, mask, positions = self._pad_suffixes(prefixes, suffixes)
        node_ids, depths, is_ancestor = (tensor.to(ids.device) for tensor in pack_tries(tries, self.pad_token))
        logits = self._forward(
            torch.cat([ids, node_ids], 1),
            build_packed_mask(mask, ids.shape[1], is_ancestor, self.model.dtype),
            torch.cat([positions, positions[:, -1:] + depths], 1),
            self._join_caches(prefixes),
            node_ids.shape[1] + 1,  # the suffix's last token is the trie's root
        )
        for (request, trie, prefix, suffix), row_logits in zip(rows, logits, strict=True):
            node_logits = self.check_logits(row_logits[: len(trie.next_tokens)])
            yield build_scored_reply(request, trie, node_logits, prefix.length + len(suffix))

    def _decode(self, rows: Sequence[tuple[Request, _CachedPrefix, list[int]]]) -> Iterator[Reply]:
        batch, prefixes, suffixes = zip(*rows, strict=True)
        decoding, temperature = batch[0].decoding, batch[0].decoding.temperature
        limits = [
            self.get_reply_limit(prefix.length + len(suffix), decoding.max_tokens)
            for prefix, suffix in zip(prefixes, suffixes, strict=True)
        ]
        ids, mask, positions = self._pad_suffixes(prefixes, suffixes)
        cache = self._join_caches(prefixes)
        generators = create_generators(request.decoding for request in batch)
        generated: list[list[int]] = [[] for _ in batch]
        active = list(range(len(batch)))
        while active:
            limit = min(limits[row] for row in active)
            drafts = [] if temperature else _propose_drafts([generated[row] for row in active], limit)
            row_generators = [generators[row] for row in active]
            tokens, mask, positions = self._decode_step(
                ids, mask, positions, cache, drafts, temperature, row_generators
            )
            unfinished = []
            for slot, (row, new_tokens) in enumerate(zip(active, tokens.tolist(), strict=True)):
                new_tokens = new_tokens[: limits[row] - len(generated[row])]
                reply_tokens = list(takewhile(lambda token: token not in self.end_tokens, new_tokens))
                generated[row] += reply_tokens
                if (has_ended := len(reply_tokens) < len(new_tokens)) or len(generated[row]) == limits[row]:
                    prompt_length = prefixes[row].length + len(suffixes[row])
                    yield self.chat.decode_reply(batch[row], generated[row], not has_ended, prompt_length)
                else:
                    unfinished.append(slot)
            ids, mask, positions = tokens[:, -1:].to(ids.device), pad(mask, (0, 1), value=1), positions[:, -1:] + 1
            if len(unfinished) < len(active):  # finished rows leave, so one long reply does not cost a whole batch
                active = [active[slot] for slot in unfinished]
                retained = torch.tensor(unfinished, dtype=torch.long)
                ids, mask, positions = ids[retained], mask[retained], positions[retained]
                cache.batch_select_indices(retained)

    def _decode_step(
        self,
        ids: Tensor,
        mask: Tensor,
        positions: Tensor,
        cache: Any,
        drafts: Sequence[list[int]],
        temperature: float,
        generators: Sequence[torch.Generator],
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the next tokens, (rows, 1 + draft tokens accepted in all rows), and the mask and positions."""
        if not drafts:
            logits = self.check_logits(self._forward(ids, mask, positions, cache))
            tokens = sample_tokens(logits[:, -1], temperature, generators) if temperature else logits.argmax(-1)
            return tokens, mask, positions
        draft_ids, draft_length = torch.tensor(drafts, device=ids.device), len(drafts[0])
        positions = positions + torch.arange(draft_length + 1, device=ids.device)
        logits = self._forward(
            torch.cat([ids, draft_ids], 1), pad(mask, (0, draft_length), value=1), positions, cache, draft_length + 1
        )
        tokens = logits.argmax(-1).to(ids.device)
        accepted_count = int((tokens[:, :-1] == draft_ids).all(0).cumprod(0).sum())
        self.check_logits(logits[:, : accepted_count + 1])
        if accepted_count < draft_length:
            cache.crop(accepted_count - draft_length)
        return (
            tokens[:, : accepted_count + 1],
            pad(mask, (0, accepted_count), value=1),
            positions[:, : accepted_count + 1],
        )

    def _join_caches(self, prefixes: Sequence[_CachedPrefix]) -> Any:
        cache = DynamicCache(config=self.model.config)
        for index, layers in enumerate(zip(*(prefix.layers for prefix in prefixes), strict=True)):
            keys, values = (
                pad_sequence(list(parts), batch_first=True, padding_side="left") for parts in zip(*layers, strict=True)
            )
            cache.update(keys.transpose(1, 2), values.transpose(1, 2), index)
        return cache

    def _pad_rows(self, rows: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """Return the token IDs and their attention mask, padded on the left."""
        width = max(map(len, rows))
        ids = [[self.pad_token] * (width - len(row)) + list(row) for row in rows]
        mask = [[0] * (width - len(row)) + [1] * len(row) for row in rows]
        return torch.tensor(ids, device=self.model.device), torch.tensor(mask, device=self.model.device)

    def _forward(
        self, ids: Tensor, mask: Tensor, positions: Tensor, cache: Any, logit_count: int = 1, **images: Any
    ) -> Tensor:
        """Extend the cache, and return the logits of the last positions only: (rows, last, vocabulary)."""
        inputs = {"input_ids": ids, "attention_mask": mask, "position_ids": positions, self._cache_keyword: cache}
        logits: Tensor = self.model(**inputs, **images, use_cache=True, logits_to_keep=logit_count).logits
        return logits


def _propose_drafts(generated: Sequence[list[int]], limit: int) -> list[list[int]]:
    """Return equally long drafts for all rows, or none: one row without a draft needs every step anyway."""
    drafts = list(takewhile(bool, map(propose_continuation, generated)))
    if len(drafts) < len(generated):
        return []
    draft_length = min(*map(len, drafts), _MAX_DRAFT_TOKENS // len(generated), limit - len(generated[0]) - 1)
    return [draft[:draft_length] for draft in drafts] if draft_length else []
