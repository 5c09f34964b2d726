"""The tasks of the mix: each one's part, its name in Robin3D's files, and the passage that may be rephrased."""

from dataclasses import dataclass
from typing import Literal

MixPart = Literal["adversarial", "diverse", "benchmark"]
PassageType = Literal["description", "question", "answer"]

PAPER_SHARES: dict[MixPart, float] = {"adversarial": 34, "diverse": 50, "benchmark": 16}


@dataclass(frozen=True)
class TaskSpec:
    part: MixPart
    stem: str  # the prefix of Robin3D's and Chat-Scene's file names
    passage: PassageType | None = None
    variants: tuple[str, ...] = ()  # other tasks whose rows have this format; they are in a mix only if named


TASK_SPECS = {
    "hope": TaskSpec("adversarial", "partial_od", variants=("hope_hard",)),
    "hroc": TaskSpec("adversarial", "partial_obj_align", variants=("hroc_hard",)),
    "pf3dvg": TaskSpec("adversarial", "partialref", "description", ("pf3dvg_hard",)),
    "3dfqa": TaskSpec("adversarial", "groundedqa", "question", ("3dfqa_hard",)),
    "object_category": TaskSpec("diverse", "obj_align"),
    "object_grounding": TaskSpec("diverse", "object_grounding", "description"),
    "object_description": TaskSpec("diverse", "nr3d_caption", "answer"),
    "object_appearance": TaskSpec("diverse", "scannet_caption"),
    "region_description": TaskSpec("diverse", "scannet_region_caption"),
    "nr3d": TaskSpec("diverse", "nr3d", "description"),
    "sr3d": TaskSpec("diverse", "sr3d", "description"),
    "scanrefer": TaskSpec("benchmark", "scanrefer", "description"),
    "multi3drefer": TaskSpec("benchmark", "multi3dref", "description"),
    "scan2cap": TaskSpec("benchmark", "scan2cap"),
    "scanqa": TaskSpec("benchmark", "scanqa", "question"),
    "sqa3d": TaskSpec("benchmark", "sqa3d", "question"),
}


def infer_task_name(stem: str) -> str:
    """Return the task of a file name, or else the name. The longest prefix wins: nr3d_caption is not nr3d."""
    matching = [task for task, spec in TASK_SPECS.items() if stem.startswith(spec.stem)]
    return max(matching, key=lambda task: len(TASK_SPECS[task].stem), default=stem)


def get_mix_part(task: str, rephrased: bool = False) -> MixPart:
    """As in the paper, a rephrased benchmark is diverse data. So is a task that the table does not know."""
    part = TASK_SPECS[task].part if task in TASK_SPECS else "diverse"
    return "diverse" if rephrased and part == "benchmark" else part
