"""The interface between the trainer and a trainable model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Protocol

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from pgt_bench.types import LoadedImage, Picture

if TYPE_CHECKING:
    import torch

    from pgt_bench.types.scene import Scene

ModelPart = Literal["language", "connector", "vision"]
FineTuningMethod = Literal["lora", "full", "frozen"]


@dataclass(frozen=True)
class Turn:
    question: str
    answer: str
    weight: float = 1.0  # multiplies the loss of this turn
    is_complete: bool = True  # False for an answer that was cut off, whose end of turn carries no loss


Conversation = tuple[Turn, ...]


@dataclass(frozen=True)
class LoadedExample:
    """Decoded images, and conversations about them. The conversations share only the images."""

    frames: tuple[LoadedImage, ...]
    conversations: tuple[Conversation, ...]
    scene: Scene | None = None  # for a model that reads objects


@dataclass(frozen=True)
class Example:
    """A training example whose images are not rendered or decoded yet."""

    id: str
    pictures: tuple[Picture, ...]
    conversations: tuple[Conversation, ...]
    scene: Scene | None = None


class FineTuningConfig(BaseModel, extra="forbid", frozen=True):
    """Which parts of a model are trained, and by which method."""

    language: FineTuningMethod = "lora"
    connector: FineTuningMethod = "frozen"
    vision: FineTuningMethod = "frozen"
    lora_rank: PositiveInt = 16
    lora_alpha: PositiveFloat = 32
    lora_dropout: Annotated[float, Field(ge=0, lt=1)] = 0
    lora_layers: tuple[str, ...] = ()  # such as q_proj, in the parts that use LoRA; by default every linear layer
    gradient_checkpointing: bool = False


class Trainable(Protocol):
    @property
    def module(self) -> torch.nn.Module:
        """All the weights. The trainable ones have `requires_grad` set."""

    def compute_loss(self, examples: Sequence[LoadedExample]) -> torch.Tensor:
        """Return the sum of the examples' mean losses per turn, on answer and end-of-turn tokens only.

        The model applies mixed precision itself. An image that it rejects raises `BrokenPictureError`.
        """

    def enable_gradient_checkpointing(self) -> bool:
        """Trade computation for memory from now on. Return False if that is already so, or is impossible."""

    def save(self, directory: Path) -> None:
        """Write what `pgt-bench --model DIRECTORY` loads. Training cannot continue afterwards."""
