"""Builds each batch as a pure function of the step index, which makes resuming exact."""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import ceil

from pgt_bench.errors import InputError
from pgt_bench.hashing import create_rng
from pgt_bench.pictures.loading import UnreadableImageError
from pgt_bench.training.example_loading import load_example
from pgt_bench.training.mixing import InstructionMix
from pgt_bench.training.replay import ReplayBuffer
from pgt_bench.training.task_mixture import TWIN_SIZE, TaskMixture
from pgt_bench.types.training import Example, LoadedExample


@dataclass(frozen=True)
class Batch:
    examples: list[LoadedExample]
    skip_reasons: list[str]  # one for each example with an unreadable image


@dataclass(frozen=True)
class BatchSequence:
    source: TaskMixture | InstructionMix
    example_count: int
    batch_size: int
    epochs: int
    seed: int
    max_questions: int | None = None  # per example, resampled in each epoch; None selects all
    replay_count: int = 0  # examples from `replay_buffer` in each step
    replay_buffer: ReplayBuffer | None = None
    first_epoch: int = 0  # the number of epochs in previous stages
    span: tuple[float, float] = (0, 1)  # the fractions of an epoch at which this stage starts and ends
    rank: int = 0  # among the `world_size` processes that divide each batch
    world_size: int = 1
    scenes_only: bool = False  # the model reads scenes, so no image is rendered

    def __len__(self) -> int:
        return self.epochs * ceil(len(self._positions) / self.batch_size)

    @property
    def task_mixture(self) -> TaskMixture:
        return self.source.task_mixture if isinstance(self.source, InstructionMix) else self.source

    @property
    def _positions(self) -> range:
        return range(*(round(fraction * self.example_count) for fraction in self.span))

    def __getitem__(self, step: int) -> Batch:
        epoch, batch_index = divmod(step, ceil(len(self._positions) / self.batch_size))
        epoch += self.first_epoch
        batch, shard = Batch([], []), slice(self.rank, None, self.world_size)
        order = _get_epoch_order(self.example_count, self.seed, epoch)
        for position in self._positions[batch_index * self.batch_size : (batch_index + 1) * self.batch_size][shard]:
            try:
                batch.examples.append(load_example(self._get_example(order[position], epoch)))
            except UnreadableImageError as error:  # public instruction data has hundreds of broken links
                batch.skip_reasons.append(str(error))
        if self.replay_buffer:
            indices = range(step * self.replay_count, (step + 1) * self.replay_count)[shard]
            batch.examples.extend(load_example(self.replay_buffer.get_example(index)) for index in indices)
        return batch

    def _get_example(self, index: int, epoch: int) -> Example:
        example = self.source.get_example(index)
        if self.scenes_only:
            if example.pictures and not example.scene:
                raise InputError(
                    "This model reads 3D scenes instead of images, and the training data has images without a scene. "
                    "Use a --recipe whose tasks have 3D scenes, or an annotation file as --instructions."
                )
            example = replace(example, pictures=())
        if not self.max_questions or len(example.conversations) <= self.max_questions:
            return example
        selected = create_rng("questions", self.seed, epoch, index).sample(example.conversations, self.max_questions)
        return replace(example, conversations=tuple(selected))


@lru_cache(maxsize=1)
def _get_epoch_order(example_count: int, seed: int, epoch: int) -> list[int]:
    """Return a permutation that keeps both variants of a twin adjacent."""
    starts = range(0, example_count, TWIN_SIZE)
    shuffled = create_rng("epoch", seed, epoch).sample(starts, len(starts))
    return [index for start in shuffled for index in range(start, min(start + TWIN_SIZE, example_count))]
