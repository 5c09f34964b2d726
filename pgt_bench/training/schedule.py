"""Maps each training step to its batch and learning rate, across the stages of a recipe."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

from pgt_bench.errors import InputError
from pgt_bench.runs.source_options import SourcePaths
from pgt_bench.training.batches import Batch, BatchSequence
from pgt_bench.training.instructions import InstructionData
from pgt_bench.training.mixing import InstructionMix, MixingConfig
from pgt_bench.training.recipe import Recipe
from pgt_bench.training.replay import ReplayBuffer
from pgt_bench.training.task_mixture import TaskMixture


@dataclass(frozen=True)
class TrainingSchedule:
    stages: Sequence[tuple[Recipe, BatchSequence]]
    seed: int

    def __len__(self) -> int:
        return sum(len(batches) for _, batches in self.stages)

    def __getitem__(self, step: int) -> tuple[Batch, float]:
        for recipe, batches in self.stages:
            if step < len(batches):
                return batches[step], compute_learning_rate(recipe, step, len(batches))
            step -= len(batches)
        raise IndexError

    @property
    def reset_steps(self) -> set[int]:
        """The first step of each stage that sets `reset_optimizer`."""
        starts = accumulate((len(batches) for _, batches in self.stages), initial=0)
        return {start for start, (recipe, _) in zip(starts, self.stages, strict=False) if recipe.reset_optimizer}

    def select_shard(self, rank: int, world_size: int) -> TrainingSchedule:
        """Return the schedule with only one rank's part of every batch."""
        return self._replace_in_stages(rank=rank, world_size=world_size)

    @property
    def replay_source(self) -> TaskMixture | None:
        """The source of the replay images: the tasks of the first stage that sets `rehearse`."""
        return next((batches.task_mixture for _, batches in self.stages if batches.replay_count), None)

    def attach_replay_buffer(self, replay_buffer: ReplayBuffer | None) -> TrainingSchedule:
        return self._replace_in_stages(replay_buffer=replay_buffer)

    def restrict_to_scenes(self) -> TrainingSchedule:
        """For a model that reads scenes. Raise InputError now if the first batch of a stage has no scene."""
        schedule = self._replace_in_stages(scenes_only=True)
        for _, batches in schedule.stages:
            if len(batches):
                batches[0]
        if self.replay_source:
            raise InputError("This model reads 3D scenes, so it has no replies about pictures to `rehearse`.")
        return schedule

    def to_control(self) -> TrainingSchedule:
        return replace(self, stages=[(recipe, _convert_to_control(batches)) for recipe, batches in self.stages])

    def _replace_in_stages(self, **changes: Any) -> TrainingSchedule:
        return replace(self, stages=[(recipe, replace(batches, **changes)) for recipe, batches in self.stages])


def build_schedule(
    recipe: Recipe, seed: int, paths: SourcePaths | None = None, instructions: InstructionData | None = None
) -> TrainingSchedule:
    stages, first_epoch = [], 0
    ends = list(accumulate((stage.examples or 1 for stage in recipe.resolve_stages()), initial=0))
    for stage, (start, end) in zip(recipe.resolve_stages(), pairwise(ends), strict=True):
        task_mixture = TaskMixture(
            stage.tasks, seed, stage.parameters, paths or {}, stage.rotate_options, weight=stage.generated_weight
        )
        task_mixture.validate_tasks()
        source = InstructionMix(instructions, task_mixture, stage.mixing) if instructions else task_mixture
        example_count = len(source) if isinstance(source, InstructionMix) else stage.examples
        if not example_count:
            raise InputError("This recipe sets no `examples`. Set it, or give instruction data: --instructions FILE.")
        batches = BatchSequence(source, example_count, stage.batch, stage.epochs, seed, stage.questions, stage.rehearse)
        if instructions:  # the stages divide its records in proportion to their `examples`
            stages.append((stage, replace(batches, span=(start / ends[-1], end / ends[-1]))))
        else:
            stages.append((stage, replace(batches, first_epoch=first_epoch)))
        first_epoch += stage.epochs
    schedule = TrainingSchedule(stages, seed)
    return schedule.to_control() if recipe.control else schedule


def compute_learning_rate(recipe: Recipe, step: int, step_count: int) -> float:
    warmup_steps = math.ceil(recipe.warmup * step_count)
    if step < warmup_steps:
        return recipe.learning_rate * (step + 1) / warmup_steps
    cosine_factor = (1 + math.cos(math.pi * (step - warmup_steps) / (step_count - warmup_steps))) / 2
    return recipe.learning_rate * (recipe.decay_to + (1 - recipe.decay_to) * cosine_factor)


def _convert_to_control(batches: BatchSequence) -> BatchSequence:
    source = batches.source
    if isinstance(source, TaskMixture):
        return replace(batches, source=replace(source, control=True))
    if source.mixing.mode == "overlay":  # the paper's control: the same records without overlays
        return replace(batches, source=replace(source, mixing=MixingConfig(share=0)))
    return replace(batches, source=replace(source, task_mixture=replace(source.task_mixture, control=True)))
