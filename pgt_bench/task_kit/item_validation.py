"""Checks a task's items as they are produced, so that a defect of the task is never scored against a model."""

import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from pgt_bench.errors import InputError, format_suggestion
from pgt_bench.types import Answer, Item, ItemSet, Picture

_MAX_TRACKED_ITEMS = 500_000  # bounds the memory of an endless training stream
_MAX_TRACKED_IMAGES = 1000
_MAX_PIXEL_COMPARISONS = 8
_JSON_ENCODER = json.JSONEncoder(sort_keys=True, allow_nan=False)


class DuplicateIdError(InputError):
    """Two items of a task have the same `id`."""


def add_item_validation(
    task_name: str,
    item_set: object,
    *,
    numeric_facets: Collection[str] = (),
    sorted_facets: Collection[str] = (),
    compare_pixels: bool = False,
) -> ItemSet:
    """Return `item_set` with a `block` that raises `InputError`, naming the item, for an invalid item.

    With `compare_pixels`, the first few images that reuse a `spec` are rendered, to verify that they are equal.
    """
    if not isinstance(item_set, ItemSet):
        raise InputError(f"{task_name}: the `items` function must return an ItemSet, not {type(item_set).__name__}.")
    if not callable(item_set.block):
        raise InputError(f"{task_name}: `ItemSet.block` must be a function from an index to a list of items.")
    validator = _BlockValidator(task_name, item_set, numeric_facets, sorted_facets, compare_pixels)
    return replace(item_set, block=validator.get_block)


class _BlockValidator:
    def __init__(
        self,
        task_name: str,
        item_set: ItemSet,
        numeric_facets: Collection[str],
        sorted_facets: Collection[str],
        compare_pixels: bool,
    ) -> None:
        self._task_name, self._item_set = task_name, item_set
        self._numeric_facets, self._sorted_facets = numeric_facets, sorted_facets
        self._remaining_comparisons = _MAX_PIXEL_COMPARISONS if compare_pixels else 0
        self._locations: dict[str, tuple[int, int]] = {}  # by item ID: the block index, and the index in the block
        self._facet_is_text: dict[str, bool] = {}
        self._pictures: dict[str, tuple[str, Picture]] = {}  # by spec: the first item ID and its image

    def get_block(self, block_index: int) -> Sequence[Item]:
        block = self._item_set.block(block_index)
        if not isinstance(block, Sequence) or not all(isinstance(item, Item) for item in block):
            raise InputError(f"{self._task_name}: block({block_index}) must return a list of Item, not {block!r:.80}.")
        answers: dict[object, tuple[str, str]] = {}
        for index, item in enumerate(block):
            location = f"{self._task_name}, item {item.id!r} (block {block_index})"
            # The later checks rely on the types that the first one verifies.
            if error := next(find_item_errors(item), None):
                raise InputError(f"{location}: {error}.")
            if error := self._check_id(item, (block_index, index)):
                raise DuplicateIdError(f"{location}: {error}.")
            if error := self._check_facets(item) or self._check_consistency(item, answers) or self._check_pixels(item):
                raise InputError(f"{location}: {error}.")
        return block

    def _check_id(self, item: Item, location: tuple[int, int]) -> str | None:
        if len(self._locations) >= _MAX_TRACKED_ITEMS:
            self._locations.clear()
        first_location = self._locations.setdefault(item.id, location)
        return None if first_location == location else f"another item in block {first_location[0]} has the same `id`"

    def _check_facets(self, item: Item) -> str | None:
        for name, value in item.facets.items():
            is_text = isinstance(value, str)
            if is_text and name in self._numeric_facets:
                return f"facet '{name}' is listed under `difficulty`, so it must be a number, not {value!r}"
            if name in self._sorted_facets and self._facet_is_text.setdefault(name, is_text) != is_text:
                return f"facet '{name}' is a str in some items and a number in others"
        return None

    def _check_consistency(self, item: Item, answers: dict[object, tuple[str, str]]) -> str | None:
        """`answers` holds the block's earlier items. A published dataset keeps its contradictory annotations."""
        from pgt_bench.prompts import get_options, get_target_text

        if self._item_set.official_size is not None:
            return None
        answer, target = item.answer, get_target_text(item.answer)
        if get_options(answer).count(target) > 1:
            return f"the correct option {target!r} is listed twice"
        if item.scene or not item.pictures:
            return None
        key = tuple(item.pictures), item.question, item.instruction, answer.kind, frozenset(answer.choices)
        other_id, other_target = answers.setdefault(key, (item.id, target))
        if other_target == target:
            return None
        return (
            f"it has the question and `Picture.spec` of item {other_id!r}, but the answer {target!r} instead of "
            f"{other_target!r}. Images that differ need different specs"
        )

    def _check_pixels(self, item: Item) -> str | None:
        for picture in item.pictures if self._remaining_comparisons else ():
            if len(self._pictures) >= _MAX_TRACKED_IMAGES:
                self._pictures.clear()
            other_id, other = self._pictures.setdefault(picture.spec, (item.id, picture))
            if other_id != item.id and other.draw != picture.draw and self._remaining_comparisons:
                self._remaining_comparisons -= 1
                if _have_different_pixels(other, picture):
                    return (
                        f"`Picture.spec` {picture.spec!r:.80} is also that of item {other_id!r}, whose pixels differ. "
                        "A spec must hold everything that determines the pixels"
                    )
        return None


def _have_different_pixels(first: Picture, second: Picture) -> bool:
    try:
        return bool(first.draw().convert("RGB").tobytes() != second.draw().convert("RGB").tobytes())
    except InputError, OSError:
        return False  # the runner reports an unreadable image as a failed request


def find_item_errors(item: Item) -> Iterator[str]:
    """Yield the defects of one item. Only the first is reliable, since each check assumes that earlier ones passed."""
    for name in ("id", "question", "instruction", "stratum"):
        if not isinstance(value := getattr(item, name), str):
            yield f"`{name}` must be a str, not {_get_type_name(value)}"
    if not isinstance(item.cluster, str | int):
        yield f"`cluster` must be a str, not {_get_type_name(item.cluster)}"
    if not isinstance(item.pictures, tuple | list) or not all(map(_is_picture, item.pictures)):
        yield "`pictures` must be a tuple of Picture, each with a str `spec` and a function `draw`"
    for field_name, values in (("facets", item.facets), ("sets", item.sets)):
        if not isinstance(values, Mapping) or not all(isinstance(name, str) for name in values):
            yield f"`{field_name}` must be a dict with str keys"
        for name, value in values.items():
            if not isinstance(value, str | int | float):
                yield f"{field_name}['{name}'] must be a Python str, int or float, not {_get_type_name(value)}"
            if isinstance(value, float) and not math.isfinite(value):
                yield f"{field_name}['{name}'] must be finite, not {value}"
    yield from _find_answer_errors(item.answer)


def _find_answer_errors(answer: object) -> Iterator[str]:
    from pgt_bench.parsing.kind_registry import UNKNOWN_KIND, get_answer_kind, list_kind_names

    if not isinstance(answer, Answer):
        yield f"`answer` must be an Answer, not {_get_type_name(answer)}"
        return
    if (kind := get_answer_kind(answer.kind)) is UNKNOWN_KIND:
        hint = format_suggestion(str(answer.kind), list_kind_names())
        yield f"unknown answer kind {answer.kind!r}.{hint}".removesuffix(".")
    if not isinstance(answer.target, str):
        yield f"`answer.target` must be a str, not {_get_type_name(answer.target)}"
    if not isinstance(answer.choices, tuple | list) or not all(isinstance(choice, str) for choice in answer.choices):
        yield f"`answer.choices` must be a tuple of str, not {answer.choices!r:.80}"
    if not isinstance(answer.details, Mapping):
        yield f"`answer.details` must be a dict, not {_get_type_name(answer.details)}"
    for name, value in answer.details.items():
        try:
            _JSON_ENCODER.encode(value)
        except (TypeError, ValueError) as error:
            yield f"answer.details['{name}'] must be a JSON value made of Python types: {error}"
    for name, expected_type in kind.detail_types.items():
        if not isinstance(value := answer.details.get(name), expected_type):
            yield f"answer.details['{name}'] must be of type {expected_type.__name__}, not {_get_type_name(value)}"
    if kind.find_answer_error and (message := kind.find_answer_error(answer)):
        yield message


def _is_picture(picture: object) -> bool:
    return isinstance(picture, Picture) and isinstance(picture.spec, str) and callable(picture.draw)


def _get_type_name(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
