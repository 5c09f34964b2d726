"""A training recipe: typed YAML, built in or the user's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from pgt_bench.errors import DataUnavailableError, InputError, format_suggestion
from pgt_bench.inputs import locate_yaml_value, read_json, read_yaml, validate_json, validate_value, validate_yaml
from pgt_bench.registry import select_tasks
from pgt_bench.runs.source_options import ITEM_SOURCES
from pgt_bench.training.mixing import MixingConfig, UnitFraction
from pgt_bench.training.task_mixture import TaskMixture
from pgt_bench.types.training import FineTuningConfig

BUILT_IN_RECIPES = {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.yaml"))}
_NON_RECIPE_KEYS = ("format", "model", "seed", "instructions", "tables", *ITEM_SOURCES)  # in a manifest
_EVAL_TASKS = ("whatsup_a", "whatsup_a_short", "cvbench_2d", "pgt_relation", "room_relation", "open_questions")


class Stage(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    """The settings that a stage can override. An unset field has the recipe's value."""

    tasks: dict[str, PositiveInt] = {}  # task, group or YAML file -> each task's weight
    parameters: dict[str, Any] = {}  # override those of every task that has them
    examples: PositiveInt | None = None  # generated images; with instruction data, the record count applies instead
    questions: PositiveInt | None = None  # the maximum per image, resampled in each epoch
    mixing: MixingConfig = MixingConfig()
    epochs: PositiveInt = 1
    batch: PositiveInt = 16  # examples per optimizer step
    rehearse: NonNegativeInt = 0  # additional examples per step, from the replay buffer
    learning_rate: PositiveFloat = 1e-4
    warmup: UnitFraction = 0.1  # a fraction of the steps; a cosine decay follows
    decay_to: UnitFraction = 0  # a fraction of the learning rate
    reset_optimizer: bool = False  # discard Adam's moment estimates before the stage's first step


class Recipe(Stage, frozen=True):
    stages: tuple[Stage, ...] = ()
    rotate_options: bool = False
    control: bool = False
    generated_weight: NonNegativeFloat = 1  # the loss weight of a generated answer; instruction data has 1
    rehearsal_weight: NonNegativeFloat = 1  # the loss weight of a replayed reply
    model_args: dict[str, Any] = {}  # --model-arg takes precedence
    eval_tasks: tuple[str, ...] = _EVAL_TASKS

    tuning: FineTuningConfig = FineTuningConfig()
    micro_batch: PositiveInt | None = None  # examples in one forward pass
    optimizer: Literal["adamw", "muon"] = "adamw"
    weight_decay: NonNegativeFloat = 0
    max_gradient_norm: PositiveFloat = 1
    checkpoint_minutes: NonNegativeFloat = 2

    def resolve_stages(self) -> list[Recipe]:
        changes = [{name: getattr(stage, name) for name in stage.model_fields_set} for stage in self.stages]
        return [self.model_copy(update={**change, "stages": ()}) for change in changes or [{}]]

    def dump_identity(self) -> dict[str, Any]:
        """Return the fields that determine the trained weights. A run may resume with other values of the rest."""
        resumable_fields: Any = dict.fromkeys(("micro_batch", "checkpoint_minutes", "eval_tasks", "model_args"), True)
        identity = self.model_dump(mode="json", exclude=resumable_fields | {"tuning": {"gradient_checkpointing"}})
        return identity | {"stages": [stage.model_dump(mode="json", exclude_unset=True) for stage in self.stages]}

    @model_validator(mode="after")
    def _check_trainable(self) -> Self:
        if {self.tuning.language, self.tuning.connector, self.tuning.vision} == {"frozen"}:
            raise ValueError("every part of the model is frozen")
        if not all(stage.tasks for stage in self.resolve_stages()):
            raise ValueError("`tasks` must name at least one task")
        return self


def find_recipe(name: str) -> Recipe:
    """`name` is a built-in recipe, a YAML file or a training manifest. `base: NAME` extends a built-in recipe."""
    if name.lower().endswith(".json"):
        manifest = validate_value(dict, read_json(path := Path(name).expanduser()), name)
        return validate_json(Recipe, {key: manifest[key] for key in manifest if key not in _NON_RECIPE_KEYS}, path)
    path = Path(name).expanduser() if name.lower().endswith((".yaml", ".yml")) else _find_built_in_path(name)
    recipe = validate_yaml(Recipe, _read_recipe_content(path), path)
    if name.lower() not in BUILT_IN_RECIPES:
        _check_tasks(recipe, path)
    return recipe


def _check_tasks(recipe: Recipe, path: Path) -> None:
    """Check names and parameters here as well as on use, because only here is their line number known."""
    for index, name in enumerate(recipe.eval_tasks):
        if not Path(name).suffix:  # a file need not exist if --eval-tasks overrides it
            with _locate_errors(path, ["eval_tasks", index]):
                select_tasks([name])
    for index, stage in enumerate(recipe.resolve_stages()):
        stage_fields = recipe.stages[index].model_fields_set if recipe.stages else set()
        tasks, parameters = (
            ["stages", index, key] if key in stage_fields else [key] for key in ("tasks", "parameters")
        )
        for name in stage.tasks:
            with _locate_errors(path, [*tasks, name]):
                select_tasks([name])
        if stage.parameters:
            with _locate_errors(path, parameters), suppress(DataUnavailableError):  # no paths are known yet
                TaskMixture(stage.tasks, parameters=stage.parameters).open_tasks()


@contextmanager
def _locate_errors(path: Path, keys: Sequence[Any]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{locate_yaml_value(path, keys)}: {error}") from error


def _find_built_in_path(name: str, referring_path: Path | None = None) -> Path:
    if name.lower() not in BUILT_IN_RECIPES:
        location = f"{locate_yaml_value(referring_path, ['base'])}: " if referring_path else ""
        hint = f"{format_suggestion(name, BUILT_IN_RECIPES)} Built in: {', '.join(BUILT_IN_RECIPES)}."
        raise InputError(f"{location}Unknown recipe '{name}'.{hint}")
    return BUILT_IN_RECIPES[name.lower()]


def _read_recipe_content(path: Path) -> dict[str, Any]:
    content = read_yaml(path)
    base = _read_recipe_content(_find_built_in_path(str(content.pop("base")), path)) if "base" in content else {}
    nested = {
        key: base[key] | content[key]
        for key in ("tuning", "mixing", "model_args")
        if key in base and isinstance(content.get(key), dict)
    }
    # The file's settings override those of its base's stages, and setting `tasks` discards those stages.
    stages = [] if "tasks" in content else base.get("stages", [])
    inherited_stages = [{key: value for key, value in stage.items() if key not in content} for stage in stages]
    return base | {"stages": inherited_stages} | content | nested
