"""Choosing which of a reply's conclusions to read, by the answer format that the question requests."""

import re
from collections.abc import Callable, Iterator

from pgt_bench.parsing.conclusion import Conclusion, find_opening_offset, find_statements, is_revised, strip_reply
from pgt_bench.parsing.markup import strip_markup

from .claims import canonicalize_text, normalize_reply

# One part of an answer, as `canonicalize_text` writes it.
_IDS = r"\(?(?:(?:ids?|id numbers?):? )?[(\[]?@\d+(?:(?:,? and|,)? ?@\d+)*+[)\]]?"
PRESENCE = rf"no|yes[.,:;]? ?{_IDS}"
PAIRING = r"yes|no[.,]? (?:it is|it's|@\d+ is) an? [\w -]{1,40}"
GROUNDING = rf"{PRESENCE}|it is(?: [a-z]+){{1,8}}[.,] {_IDS}"
SHORT_ANSWER = rf"no|(?:(?!(?:is|are|ids?|first|so|okay)\b)[\w-]++ ?){{1,3}}[.,;] {_IDS}"

_VERDICT = r"(?:yes|no)(?:[.,;!\n]| @)"
_ID_LINE_BREAK = re.compile(rf"\n(?={_IDS}\.?$)", re.M)
_MAX_STATEMENTS = 8  # each is read to the end of the reply, so the bound keeps parsing linear
_MAX_FORMAT_LENGTH = 400  # characters


def read_formatted_answer[T](
    reply: str,
    read: Callable[[str], list[T | None]],
    part_pattern: str,
    part_count: int = 1,
    cut_off: bool = False,
    is_count: bool = False,
) -> list[T | None]:
    """Apply `read` to the conclusion of a reply that should have `part_count` matches of `part_pattern`.

    The last answer marker or self-correction after which every part can be read decides. Without one, the whole reply
    is read. If `cut_off`, the reply must start in that format.
    """
    reply = normalize_reply(reply)
    text = strip_reply(reply)
    answer_format = re.compile(rf"(?:{part_pattern})(?:\.?; ?(?:{part_pattern})){{{part_count - 1}}}[.;]?")
    if cut_off:
        is_readable = _starts_in_format(strip_markup(reply), part_pattern, is_count)
        return read(_narrow_to_format(text, answer_format, part_count, is_count, cut_off) if is_readable else "")
    for statement in _find_restatements(text, part_count):
        parts = read(_narrow_to_format(statement.remainder, answer_format, part_count, is_count))
        has_alternatives = statement.cue == "marker" and re.search(r"\bor\b", statement.text)
        if None not in parts or (has_alternatives and part_count == 1):
            return parts
    return read(_narrow_to_format(text, answer_format, part_count, is_count))


def _find_restatements(text: str, part_count: int) -> Iterator[Conclusion]:
    """Yield the statements that may replace the whole answer. Here "No," is a verdict, not a self-correction."""
    statements = [span for span in find_statements(text) if text[max(0, span.start - 3) : span.start].lower() != "no,"]
    for statement in statements[:_MAX_STATEMENTS]:
        # A lone verdict after one of several markers, or after a correction, answers a single part.
        is_only_marker = len(statements) == 1 and statement.cue == "marker"
        if part_count == 1 or is_only_marker or len(re.findall(r"[;\n]", statement.remainder)) >= part_count - 1:
            yield statement


def _narrow_to_format(
    text: str, answer_format: re.Pattern[str], part_count: int, is_count: bool, cut_off: bool = False
) -> str:
    """Return the only line of `text` that matches `answer_format`, or else all of `text`, in canonical form."""
    full_text = canonicalize_text(text, cut_off, is_count)
    lines = text.splitlines()[: -1 if cut_off else None]
    by_line = {line: canonicalize_text(line, is_count=is_count and line == lines[0]) for line in set(lines)}
    lines = _ID_LINE_BREAK.sub(" ", "\n".join(filter(None, map(by_line.get, lines)))).splitlines()
    matches = {line for line in lines if answer_format.fullmatch(line)}
    if part_count > 1 and lines:  # the answer may follow prose on the last line
        tail = lines[-1][-_MAX_FORMAT_LENGTH:]
        starts = (match.end() for match in re.finditer(r"[.:] ", tail))
        matches |= {tail[start:] for start in starts if answer_format.fullmatch(tail, start)}
    if len(matches) != 1:
        return full_text
    (match,) = matches
    if lines[-1].endswith(match) and not cut_off:
        return match
    # After a bare "No", the next line may correct the relation.
    return full_text if match.rstrip(".") == "no" or (cut_off and is_revised(text)) else match


def _starts_in_format(text: str, part_pattern: str, is_count: bool) -> bool:
    start = find_opening_offset(text)
    if start is None:
        return False
    first_line = canonicalize_text(text[start:].strip().partition("\n")[0], is_count=is_count)
    return re.match(rf"{_VERDICT}|(?:{part_pattern})[.;\n]", f"{first_line}\n") is not None
