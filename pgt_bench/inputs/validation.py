"""Validation against a pydantic model or a dataclass, with readable error messages."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from pgt_bench.errors import InputError, format_suggestion

Key = str | int
ErrorDetails = Mapping[str, Any]  # one of pydantic's errors
_UNKNOWN_KEY_ERRORS = ("extra_forbidden", "unexpected_keyword_argument")
_ANY_KEY = "*"
_MAX_SUGGESTION_DEPTH = 4  # a schema may refer to itself
_CONTAINER_MESSAGES = {
    **dict.fromkeys(("list_type", "tuple_type", "sequence_str"), "it must be a list, in square brackets"),
    **dict.fromkeys(("dict_type", "model_type", "dataclass_type"), "it must hold keys with their values"),
}


def validate_value[T](schema: type[T], value: object, location: str | Callable[[Sequence[Key]], str]) -> T:
    """`location` is "FILE, line N", or a function that returns it for the key path of the first error."""
    from pydantic import ValidationError

    try:
        validated: T = get_type_adapter(schema).validate_python(value)
    except ValidationError as error:
        # A misspelled key is also reported as missing, and only the unknown-key error has a line.
        errors = sorted(error.errors(), key=lambda details: details["type"] not in _UNKNOWN_KEY_ERRORS)[:3]
        location = location if isinstance(location, str) else location(errors[0]["loc"])
        raise InputError(f"{location}: {'; '.join(_describe_error(details, schema) for details in errors)}") from error
    return validated


def list_validation_errors(schema: type, value: object) -> Sequence[ErrorDetails]:
    from pydantic import ValidationError

    try:
        get_type_adapter(schema).validate_python(value)
    except ValidationError as error:
        return error.errors()
    return ()


def _new_adapter(schema: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(schema)


get_type_adapter: Callable[[type], Any] = lru_cache(maxsize=256)(_new_adapter)


def format_key_path(keys: Sequence[Key]) -> str:
    return ".".join(map(str, keys))


def _describe_error(details: ErrorDetails, schema: type) -> str:
    key = format_key_path(details["loc"])
    if details["type"] in _UNKNOWN_KEY_ERRORS:
        return f"unknown key '{key}'.{_suggest_key(details['loc'], get_type_adapter(schema).json_schema())}"
    if details["type"] == "missing":
        return f"'{key}' is missing"
    message = _CONTAINER_MESSAGES.get(details["type"]) or details["msg"].removeprefix("Value error, ")
    return f"'{key}': {message}" if key else str(message)


def _suggest_key(keys: Sequence[Key], json_schema: Mapping[str, Any]) -> str:
    """Suggest the correct parent of a misindented key, or else the most similar key at its level."""
    key_paths = sorted(_iter_key_paths(json_schema, json_schema.get("$defs", {})), key=len)
    for *parents, name in key_paths:
        if name == keys[-1]:
            return f" It belongs under '{format_key_path(parents)}'." if parents else " It belongs at the top level."
    sibling_keys = [
        name
        for *parents, name in key_paths
        if len(parents) == len(keys) - 1
        and all(parent in (key, _ANY_KEY) for parent, key in zip(parents, keys, strict=False))
    ]
    key_list = f" The keys here are {', '.join(sibling_keys)}." if sibling_keys else ""
    return format_suggestion(str(keys[-1]), sibling_keys) or key_list


def _iter_key_paths(
    json_schema: Any, definitions: Mapping[str, Any], parent_keys: tuple[str, ...] = ()
) -> Iterator[tuple[str, ...]]:
    """Yield the path of every key in `json_schema`."""
    if not isinstance(json_schema, dict) or len(parent_keys) >= _MAX_SUGGESTION_DEPTH:
        return
    json_schema = definitions.get(json_schema.get("$ref", "").rpartition("/")[2], json_schema)
    for name, property_schema in json_schema.get("properties", {}).items():
        yield (*parent_keys, name)
        yield from _iter_key_paths(property_schema, definitions, (*parent_keys, name))
    for keyword in ("items", "additionalProperties"):
        yield from _iter_key_paths(json_schema.get(keyword), definitions, (*parent_keys, _ANY_KEY))
    for alternative in json_schema.get("anyOf", ()):
        yield from _iter_key_paths(alternative, definitions, parent_keys)
