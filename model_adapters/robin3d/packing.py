"""Packs sequences into rows that store each shared prefix once: the system prompt, a room's objects, a question.

A row is a tree. A token sees only its ancestors and has the position that it would have alone, so a sequence's loss and
reply are what they would be alone.
"""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers.cache_utils import DynamicCache, DynamicLayer

from pgt_bench.types.scene import Scene

from ..hf.loss_masks import LabeledSequence

_MAX_ROW_LENGTH = 2048  # tokens; attention costs the square of a row's length


class Branch(NamedTuple):
    """A training sequence in a row."""

    sequence: LabeledSequence
    path: Sequence[int]  # its indexes in the row
    scene: Scene
    weight: float  # its share of its example


@dataclass
class PackedRow:
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    paths: dict[int, list[int]] = field(default_factory=dict)  # by sequence index, its indexes in the row

    def find_shared_prefix(self, sequence: Sequence[int]) -> list[int]:
        """Return the row indexes of the prefix that `sequence` shares with the last added sequence."""
        pairs = zip(next(reversed(self.paths.values()), ()), sequence, strict=False)
        return [index for index, _ in takewhile(lambda pair: self.tokens[pair[0]] == pair[1], pairs)]

    def add_sequence(self, sequence_index: int, sequence: Sequence[int]) -> None:
        shared = self.find_shared_prefix(sequence)
        suffix = sequence[len(shared) :]
        self.paths[sequence_index] = [*shared, *range(len(self.tokens), len(self.tokens) + len(suffix))]
        self.tokens += suffix
        self.positions += range(len(shared), len(sequence))

    def build_attention_mask(self) -> Tensor:
        """Return the boolean mask, (query, key)."""
        mask = torch.zeros(len(self.tokens), len(self.tokens), dtype=torch.bool)
        for path in map(torch.tensor, self.paths.values()):
            mask[path[:, None], path] = True
        return mask.tril()


def pack_sequences(sequences: Sequence[Sequence[int]], length: int) -> list[PackedRow]:
    """A row of `length` tokens accepts only sequences that share half their tokens with it. 0 disables packing."""
    rows: list[PackedRow] = []
    for sequence_index, sequence in sorted(enumerate(sequences), key=lambda entry: list(entry[1])):
        is_related = rows and length and 2 * len(rows[-1].find_shared_prefix(sequence)) >= len(sequence)
        if not rows or len(rows[-1].tokens) >= (_MAX_ROW_LENGTH if is_related else length):
            rows.append(PackedRow())
        rows[-1].add_sequence(sequence_index, sequence)
    return rows


def supports_tree_attention(language: Any) -> bool:
    """A sliding window, a recurrent state or ALiBi would count the tokens of other branches."""
    full_attention = all(type(layer) is DynamicLayer for layer in DynamicCache(config=language.config).layers)
    parameters = inspect.signature(language.forward).parameters.keys()
    supports_custom_masks = language.is_backend_compatible() and language.config._attn_implementation != "eager"
    return full_attention and supports_custom_masks and parameters >= {"position_ids", "logits_to_keep"}
