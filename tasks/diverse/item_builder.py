"""Blocks of single questions, on the same rooms and views as the probes."""

from collections.abc import Callable

from pgt_bench.types import Context, ItemSet

from ..probes.blocks import BlockConfig, ProbeQuestion, QuestionPair, Sampler, build_probe_items
from ..probes.rooms import Room


def build_room_items(
    context: Context, config: BlockConfig, sample_question: Callable[[Sampler, Room], ProbeQuestion | None]
) -> ItemSet:
    """`sample_question` returns None if the room has no unambiguous question."""

    def sample_pair(sampler: Sampler, first_room: Room, second_room: Room | None = None) -> QuestionPair | None:
        if not (first := sample_question(sampler, first_room)):
            return None
        sampler = sampler._replace(used_subjects=sampler.used_subjects.union(first.subjects))
        second = sample_question(sampler, second_room or first_room)
        return (first, second) if second and first.subjects != second.subjects else None

    return build_probe_items(context, config, sample_pair, sample_pair, twinned=False)
