"""A reader and validator for YAML recipes and task files."""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from pgt_bench.errors import InputError
from pgt_bench.inputs.text import read_text
from pgt_bench.inputs.validation import (
    ErrorDetails,
    Key,
    format_key_path,
    get_type_adapter,
    list_validation_errors,
    validate_value,
)

MAX_YAML_BYTES = 1_000_000
MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 100_000  # counting a value again for each alias of it
_TOO_DEEP_MESSAGE = f"values may be nested {MAX_YAML_DEPTH} deep"
_TOO_MANY_VALUES_MESSAGE = f"a file may hold {MAX_YAML_VALUES:,} values, counting each use of an alias"
_NOT_DECIMAL = re.compile(r"[-+]?0[0-9_]+|.*:.*")  # YAML reads 0100 as 64, and 1:30 as 90
_CONFUSABLE_CHARACTER = re.compile("[\t\u00a0\u3000\uff1a]")  # resembles a space or a colon


class _Loader(yaml.CSafeLoader):
    """Reads lm-eval's `!function` tag as plain text, so that listing tasks imports nothing."""

    def construct_object(self, node: Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError) as error:  # such as the date 2024-13-01
            raise _build_error(node, "this is not the date or number that it looks like. Put text in quotes") from error


_Loader.add_constructor("!function", lambda _, node: node.value)


def read_yaml(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_YAML_BYTES)
    try:
        _check_events(text)
        root = yaml.compose(text, _Loader)
        if not isinstance(root, MappingNode):
            line_number = _get_line_number(root) if root else 1
            raise InputError(f"{path}, line {line_number}: the file must hold `key: value` lines.")
        _check_nodes(root)
        content: dict[str, Any] = _Loader("").construct_document(root)
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{path}, {_describe_yaml_error(error, text)}") from error
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise InputError(f"{path}, line {line}: this is not valid YAML ({error.reason}).") from error
    return content


def validate_yaml[T](schema: type[T], content: object, path: Path, parent_keys: Sequence[Key] = ()) -> T:
    """Validate `content` from `read_yaml`. `parent_keys` is its key path, if it is only a part of the file.

    Where text is expected, `on` or `1.50` is the text that was typed, and a choice may be in any letter case.
    """
    for details in list_validation_errors(schema, content):
        keys = [*parent_keys, *details["loc"]]
        nodes = _find_path_nodes(path, keys)
        if len(nodes) > len(keys) and (intended := _infer_intended_text(details, nodes[-1][1])) is not None:
            content = _replace_value(content, details["loc"], intended)
    validated = validate_value(schema, content, lambda keys: locate_yaml_value(path, [*parent_keys, *keys]))
    coerced = get_type_adapter(schema).dump_python(validated, warnings=False)
    for boolean_keys in _find_booleans_for_numbers(content, coerced):
        location = locate_yaml_value(path, [*parent_keys, *boolean_keys])
        raise InputError(f"{location}: '{format_key_path(boolean_keys)}' must be a number, not yes or no.")
    return validated


def locate_yaml_value(path: Path, keys: Sequence[Key]) -> str:
    """Return "FILE, line N" for the entry at the longest existing prefix of the key path `keys`."""
    return f"{path}, line {_get_line_number(_find_path_nodes(path, keys)[-1][0])}"


class _UnsupportedYamlError(yaml.MarkedYAMLError):
    """The YAML is valid, but exceeds a limit or is ambiguous."""


def _build_error(node_or_event: Any, cause: str) -> _UnsupportedYamlError:
    return _UnsupportedYamlError(problem=cause, problem_mark=node_or_event.start_mark)


def _get_line_number(node: Node) -> int:
    return int(node.start_mark.line) + 1


def _check_events(text: str) -> None:
    """Check the limits before composing: libyaml is recursive, so a deep file would overflow the C stack."""
    depth = value_count = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        value_count += isinstance(event, yaml.NodeEvent)
        if depth > MAX_YAML_DEPTH or value_count > MAX_YAML_VALUES:
            raise _build_error(event, _TOO_DEEP_MESSAGE if depth > MAX_YAML_DEPTH else _TOO_MANY_VALUES_MESSAGE)


def _check_nodes(root: MappingNode) -> None:
    """Check limits, keys and numbers with aliases expanded, as consumers of the content traverse it."""
    value_count = 0
    for name, value in root.value:
        pending = [(name, 1), (value, 1)]
        while pending:
            (node, depth), value_count = pending.pop(), value_count + 1
            if depth > MAX_YAML_DEPTH or value_count > MAX_YAML_VALUES:
                raise _build_error(name, _TOO_DEEP_MESSAGE if depth > MAX_YAML_DEPTH else _TOO_MANY_VALUES_MESSAGE)
            if isinstance(node, MappingNode):
                _check_keys(node)
                pending += [(child, depth + 1) for pair in node.value for child in pair]
            elif isinstance(node, SequenceNode):
                pending += [(child, depth + 1) for child in node.value]
            elif node.tag.endswith((":int", ":float")) and _NOT_DECIMAL.fullmatch(node.value):
                raise _build_error(node, f"YAML would misread {node.value}. Write a plain number, or text in quotes")
    _check_keys(root)


def _check_keys(mapping: MappingNode) -> None:
    key_nodes: dict[str, Node] = {}
    for key, _ in mapping.value:
        if isinstance(key, ScalarNode) and key.value != "<<" and key_nodes.setdefault(key.value, key) is not key:
            first_line = _get_line_number(key_nodes[key.value])
            raise _build_error(key, f"the key '{key.value}' is already given on line {first_line}")


def _describe_yaml_error(error: yaml.MarkedYAMLError, text: str) -> str:
    lines = [mark.line + 1 for mark in (error.context_mark, error.problem_mark) if mark] or [1]
    if isinstance(error, _UnsupportedYamlError):
        return f"line {lines[-1]}: {error.problem}."
    context = f", {error.context} on line {lines[0]}" if error.context and lines[0] != lines[-1] else ""
    excerpt = "".join(text.split("\n")[max(0, lines[0] - 2) : lines[-1]])  # the error may be reported a line late
    confusable = _CONFUSABLE_CHARACTER.search(excerpt)
    hint = f" Type a plain space or colon in place of {confusable[0]!a}." if confusable else ""
    return f"line {lines[-1]}: this is not valid YAML ({error.problem}{context}).{hint}"


def _find_path_nodes(path: Path, keys: Sequence[Key]) -> list[tuple[Node, Node]]:
    """Return (key node, value node) for the root and for each existing entry on the key path `keys`."""
    root: Any = yaml.compose(read_text(path, MAX_YAML_BYTES), _Loader)
    nodes = [(root, root)]
    for key in keys:
        node, entries = nodes[-1][1], {}
        if isinstance(node, MappingNode):
            _Loader("").flatten_mapping(node)  # merges the entries of `<<: *alias`
            entries = {str(name.value): (name, value) for name, value in node.value}
        elif isinstance(node, SequenceNode):
            entries = {str(index): (value, value) for index, value in enumerate(node.value)}
        if str(key) not in entries:
            break
        nodes.append(entries[str(key)])
    return nodes


def _infer_intended_text(details: ErrorDetails, node: Node) -> str | None:
    """Return the intended text of `node`, if YAML's implicit typing or the letter case is the only error."""
    if not isinstance(node, ScalarNode) or details["input"] is None:
        return None
    if details["type"] == "literal_error":
        choices = {choice.lower(): choice for choice in re.findall("'([^']*)'", details["ctx"]["expected"])}
        return choices.get(node.value.lower())
    return node.value if details["type"] in ("string_type", "path_type") else None


def _replace_value(content: Any, keys: Sequence[Key], value: object) -> Any:
    """Return a modified copy, because an alias may share `content` with a key that expects another type."""
    if not keys:
        return value
    content = copy(content)
    content[keys[0]] = _replace_value(content[keys[0]], keys[1:], value)
    return content


def _find_booleans_for_numbers(raw: Any, validated: Any, keys: tuple[Key, ...] = ()) -> Iterator[tuple[Key, ...]]:
    """Yield the key paths where pydantic coerced true to 1: otherwise `warmup: yes` would warm up for the whole run."""
    if raw is True and type(validated) in (int, float):
        yield keys
    elif isinstance(raw, dict) and isinstance(validated, dict):
        for key in raw.keys() & validated.keys():
            yield from _find_booleans_for_numbers(raw[key], validated[key], (*keys, key))
    elif isinstance(raw, list) and isinstance(validated, list | tuple):
        for index, pair in enumerate(zip(raw, validated, strict=False)):
            yield from _find_booleans_for_numbers(pair[0], pair[1], (*keys, index))
