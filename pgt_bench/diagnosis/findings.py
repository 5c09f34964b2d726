"""The result type and thresholds that all checks share."""

from dataclasses import dataclass
from typing import Literal

Topic = Literal["blind", "difficulty", "confusion", "sensitivity", "bias", "twins"]

ALPHA = 0.05  # the family-wise error rate: the probability of any finding for a model with no weakness
MIN_EFFECT_SIZE = 0.05  # in a large run, negligible differences are significant too


@dataclass(frozen=True)
class Finding:
    task: str
    topic: Topic
    headline: str
    evidence: str
    p_value: float  # corrected for the tests within its check; `diagnose` corrects for the number of checks
    examples: tuple[int, ...] = ()  # indices, in the task's samples, of incorrect replies that show it
    facet: str | None = None
    level: str | None = None  # the label of the facet's weak value, or of the first level beyond the model's limit
    is_limit: bool = False  # the headline states the difficulty up to which the model is reliable


CheckResult = list[Finding]  # the candidate findings of one check on one task, often empty


def quote_text(text: str) -> str:
    return f"“{text if len(text) <= 60 else text[:59] + '…'}”"


def format_name(name: object) -> str:
    return str(name).replace("_", " ")
