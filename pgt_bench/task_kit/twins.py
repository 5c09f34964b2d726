"""Builds twins: two items that ask one question about minimally different images, and have different answers."""

import random
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from string import ascii_lowercase

from pgt_bench.errors import InputError, PlacementError
from pgt_bench.types import Answer, Context, Facet, Item, Picture


@dataclass(frozen=True)
class TwinVariant[Content]:
    """One of a twin's two items."""

    content: Content  # what the image shows, such as a marker layout or a camera view
    answer: Answer
    facets: Mapping[str, Facet] = field(default_factory=dict)  # those that differ between the variants


@dataclass(frozen=True)
class Twin[Content]:
    question: str
    instruction: str
    variants: Sequence[TwinVariant[Content]]
    facets: Mapping[str, Facet]


def retry_placement[Result](context: Context, build: Callable[[], Result], max_attempts: int, remedy: str) -> Result:
    """Call `build` until it raises no `PlacementError`.

    A `BalancedSampler` returns the same levels in every attempt, so hard levels are not under-represented.
    """
    for _ in range(max_attempts):
        with suppress(PlacementError):
            return build()
    raise InputError(f"Task {context.task}: placement failed after {max_attempts} attempts. {remedy}")


def shuffle_variants[Content](twin: Twin[Content], rng: random.Random) -> Twin[Content]:
    """Return `twin` with its variants in random order, so that an item's position does not predict its answer."""
    return Twin(twin.question, twin.instruction, rng.sample(twin.variants, 2), twin.facets)


def build_twin_items[Content](
    context: Context, block_index: int, twins: Sequence[Twin[Content]], create_picture: Callable[[Content], Picture]
) -> list[Item]:
    """Return the items of one block, which is one cluster. Several twins also form a set."""
    key = f"{context.task}-{context.split}-{context.seed}-{block_index}"
    return [
        Item(
            id=f"{key}{ascii_lowercase[2 * twin_index + variant_index]}",
            pictures=(create_picture(variant.content),),
            question=twin.question,
            answer=variant.answer,
            cluster=key,
            instruction=twin.instruction,
            sets={"twin": f"{key}.{twin_index}", "set": key} if len(twins) > 1 else {"twin": key},
            facets={**twin.facets, **variant.facets},
        )
        for twin_index, twin in enumerate(twins)
        for variant_index, variant in enumerate(twin.variants)
    ]
