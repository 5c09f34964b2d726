"""The records of a scored run: `samples.jsonl` and `summary.json`. `load_run` validates against `Summary`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from sys import intern
from typing import Annotated, Any, Final, Literal, NotRequired, TypedDict

from pgt_bench.types import Answer, Difficulty, Facet, Refusal, Tally

FORMAT_VERSION = 1
Status = Literal["read", "unparsed", "truncated", "refused", "filtered"]
UNREAD_STATUSES: Final = ("unparsed", "truncated", "refused", "filtered")  # each is also a count of `TaskSummary`
_INTERNED_FIELDS = (
    *("task", "prompt", "options", "target", "reply", "parsed", "kind", "cluster", "choices", "details", "sets"),
    *("stratum", "facets", "tallies", "columns", "log_probabilities"),
)
_INTERNED_VALUES: dict[object, Any] = {}
_MAX_INTERNED_VALUES = 5000


@dataclass(slots=True)
class Sample:
    """One scored request: a row of `samples.jsonl`. A failed request has no row."""

    task: str
    id: str
    prompt: str
    options: Sequence[str] | None  # as shown
    target: str
    reply: str
    parsed: str | None
    correct: bool
    cut_off: bool  # the reply reached the token limit
    kind: str
    cluster: str
    digest: str  # of the item's specification, the same for all its rotations
    rotation: int = 0  # of the options, under --circular
    choices: Sequence[str] = ()  # the words or labels allowed, for kinds without options
    details: Mapping[str, Any] = field(default_factory=dict)
    sets: Mapping[str, str] = field(default_factory=dict)
    stratum: str = ""
    facets: Mapping[str, Facet] = field(default_factory=dict)
    tallies: Mapping[str, Tally] = field(default_factory=dict)
    pictures: Sequence[str] = ()  # pixel digests, ending in WIDTHxHEIGHT; they name the files in `thumbnails/`
    columns: Mapping[str, Any] = field(default_factory=dict, compare=False)  # a table's other columns and image paths
    # Under --likelihood: each allowed answer, in the form of `target`, with its unnormalized natural-log probability.
    log_probabilities: Mapping[str, float] = field(default_factory=dict)
    repeat: int = 0  # under --repeats; the repeats of an item share its cluster
    refusal: Refusal | None = None

    @property
    def answer(self) -> Answer:
        return Answer(self.kind, self.target, tuple(self.options or self.choices), self.details)

    @property
    def status(self) -> Status:
        return self.refusal or ("read" if self.parsed is not None else "truncated" if self.cut_off else "unparsed")


def intern_sample(sample: Sample) -> Sample:
    """Make a sample share the values that recur between samples, since a large run holds them all."""
    for name in _INTERNED_FIELDS:
        value = getattr(sample, name)
        # A string is its own key. Other values are keyed by `repr`, since 1 == 1.0 == True.
        key = value if isinstance(value, str) else (repr(value),)
        if len(_INTERNED_VALUES) > _MAX_INTERNED_VALUES:
            _INTERNED_VALUES.clear()
        if key not in _INTERNED_VALUES:  # JSON gives each row its own copy of a mapping's keys
            _INTERNED_VALUES[key] = (
                {intern(str(part)): value[part] for part in value} if isinstance(value, dict) else value
            )
        setattr(sample, name, _INTERNED_VALUES[key])
    return sample


class _Validation:
    """Make pydantic validate a field with `constraints`, or as `schema`. `pydantic.Field` is slow to import."""

    def __init__(self, schema: type | None = None, **constraints: object) -> None:
        self._schema, self._constraints = schema, constraints

    def __get_pydantic_core_schema__(self, source: type, handler: Any) -> Any:
        return handler.generate_schema(self._schema or source) | self._constraints


_Fraction = Annotated[float, _Validation(strict=True, ge=0, le=1)]
_Count = Annotated[int, _Validation(strict=True, ge=0)]
_Flag = Annotated[bool, _Validation(strict=True)]


class Estimate(TypedDict):
    """A fraction with its clustered 95% interval."""

    value: _Fraction
    low: _Fraction
    high: _Fraction


class Threshold(TypedDict):
    """The level at which accuracy is halfway from chance to perfect, with its 95% interval."""

    value: float | str  # outside the tested levels, text such as "under 1" or "over 6"
    low: float | str
    high: float | str
    midpoint: float  # of the fitted curve: `value` as a number, extrapolated outside the tested levels
    slope: float  # of the fitted curve, in log-odds per level


class _RequiredMetrics(TypedDict):
    accuracy: Estimate


class _RequiredIdentity(TypedDict):
    name: str
    backend: str


_Metrics = Annotated[dict[str, Estimate], _Validation(_RequiredMetrics)]
ModelIdentity = Annotated[dict[str, Any], _Validation(_RequiredIdentity)]


class TaskMetadata(TypedDict):
    """The fields of a task's summary that cannot be derived from its samples."""

    version: int
    n: _Count  # items, failed ones included
    digest: str  # of the items' specifications, in order: equal digests mean the same items
    source: str  # for a user's task, a digest of its file's path relative to the run directory; else empty
    errors: _Count  # failed requests
    failures: list[str]  # the first few distinct error messages
    partial: _Flag  # the copy of the benchmark has fewer rows than the official one
    official_size: _Count | None
    difficulty: dict[str, Annotated[dict[str, str], _Validation(Difficulty)]]  # by facet
    breakdown: list[str]


class TaskSummary(TaskMetadata):
    unparsed: _Count
    truncated: _Count
    refused: NotRequired[_Count]  # by the model; absent if 0
    filtered: NotRequired[_Count]  # by the service's content filter; absent if 0
    clusters: _Count
    chance: NotRequired[_Fraction]  # the accuracy of a random guess; absent while any request has failed
    best_constant: NotRequired[_Fraction]  # the accuracy of the best constant answer; absent on few items
    remarks: list[str]  # plain sentences that belong beside the score
    calibration: NotRequired[dict[str, dict[str, str]]]  # by answer kind, such as {"point": {"scale": "grid"}}
    metrics: NotRequired[_Metrics]  # absent while any request has failed
    by_facet: NotRequired[dict[str, dict[str, Estimate]]]  # accuracy for each value of the `breakdown` facets
    threshold_level: NotRequired[Threshold]  # for a task with the integer facet `level` in its `breakdown`


class GroupSummary(TypedDict):
    """The unweighted mean of a group's tasks. A group appears only when all of them have a score."""

    tasks: Annotated[list[str], _Validation(min_length=1)]
    n: _Count
    chance: _Fraction
    best_constant: NotRequired[_Fraction]
    partial: _Flag
    metrics: _Metrics


class Settings(TypedDict):
    """The protocol: what can change a score, beside the model and the items."""

    seed: int
    blind: _Flag
    circular: _Flag
    max_tokens: _Count | None
    backgrounds: str | None  # a digest of the directory's images
    scenes: str | None  # the name of the scene source, when it is not the built-in rooms
    coco_annotations: NotRequired[str]  # a digest of the file
    likelihood: NotRequired[_Flag]  # present only when true, so that the keys and digests of other runs are unchanged
    # The fields of `PromptProtocol`, each present only when it differs from its default.
    system_prompt: NotRequired[str]
    post_prompt: NotRequired[str]
    temperature: NotRequired[float]
    repeats: NotRequired[_Count]
    num_fewshot: NotRequired[_Count]


class Summary(TypedDict):
    format: int
    pgt_bench: str  # the version that wrote it
    model: ModelIdentity
    capabilities: NotRequired[list[str]]  # the adapter's true flags, such as "reads_scenes"; `load_run` adds the key
    settings: Settings
    commands: list[str]  # the command lines that made the run
    finished: _Flag  # false while a command is running, and after one was stopped
    finished_at: NotRequired[str]  # ISO 8601, UTC: when the last command that changed the replies or items finished
    no_images: NotRequired[_Flag]  # no image is stored or shown; later commands keep it
    ignored_options: NotRequired[dict[str, list[str]]]  # by task: source options that are given and not read
    adjustments: NotRequired[list[str]]  # sentences: how the adapter changed its requests to suit the model
    missing: dict[str, str]  # requested tasks whose data was unavailable, with the remedy
    tasks: dict[str, TaskSummary]
    groups: dict[str, GroupSummary]
