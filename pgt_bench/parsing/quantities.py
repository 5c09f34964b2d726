"""Units of measurement, and conversion between them."""

import re
from decimal import Decimal
from typing import NamedTuple


class Unit(NamedTuple):
    dimension: str
    factor: Decimal  # in the dimension's base unit


_UNIT_PATTERNS = {
    pattern: Unit(dimension, Decimal(factor))
    for dimension, factors in {
        "length": {
            "mm|millimet(?:re|er)s?": "0.001",
            "cm|centimet(?:re|er)s?": "0.01",
            "m|met(?:re|er)s?": "1",
            "km|kilomet(?:re|er)s?": "1000",
            "inch(?:es)?": "0.0254",
            "ft|foot|feet": "0.3048",
            "yd|yards?": "0.9144",
            "miles?": "1609.344",
        },
        "area": {"m2|square met(?:re|er)s?": "1", "square (?:foot|feet)": "0.09290304"},
        "mass": {"g|grams?": "1", "kg|kilo(?:gram)?s?": "1000", "lbs?|pounds?": "453.59237"},
        "volume": {"ml|millilit(?:re|er)s?": "0.001", "l|lit(?:re|er)s?": "1"},
        "time": {"s|secs?|seconds?": "1", "mins?|minutes?": "60", "h|hrs?|hours?": "3600"},
        "dollar": {"dollars?|usd": "1", "cents?": "0.01"},
        "euro": {"€|euros?|eur": "1"},
        "sterling": {"gbp": "1"},
        "ratio": {"%|per ?cent": "1"},
        "degree celsius": {"(?:°|degrees?) ?c(?:elsius)?|celsius": "1"},
        "degree fahrenheit": {"(?:°|degrees?) ?f(?:ahrenheit)?|fahrenheit": "1"},
        "degree": {"°|degrees?": "1"},
    }.items()
    for pattern, factor in factors.items()
}
_UNITS = tuple(_UNIT_PATTERNS.values())
_UNIT = re.compile(rf" ?(?:{'|'.join(f'({pattern})' for pattern in _UNIT_PATTERNS)})(?![\w/'])", re.I)
_UNIT_REQUEST = re.compile(r"\b(?:in|how many|unit:)(?= )", re.I)
_CURRENCY_CODES = {"$": "usd", "€": "eur", "£": "gbp"}
# A later "$" that precedes no digit closes a LaTeX formula.
_PRICE = re.compile(r"(\$(?![^$]{0,200}\$(?!\d))|[€£])((?>\d+(?:[,.]\d+)*))(?!\w| (?:thousand|[mb]illion))")


def move_currency_symbols(text: str) -> str:
    """Rewrite "$5" as "5 usd", so that a currency is read like any other unit."""
    return _PRICE.sub(lambda match: f"{match[2]} {_CURRENCY_CODES[match[1]]}", text)


def match_unit(text: str, position: int) -> tuple[Unit | None, int]:
    """Return the unit at `position` and its end offset, or None and `position`."""
    match = _UNIT.match(text, position)
    return (_UNITS[match.lastindex - 1], match.end()) if match and match.lastindex else (None, position)


def find_requested_unit(question: str) -> Unit | None:
    """Return the unit of "in metres" or "how many feet" in `question`."""
    return next(
        filter(None, (match_unit(question, match.end())[0] for match in _UNIT_REQUEST.finditer(question))), None
    )


def convert_number(number: str, source: Unit, target: Unit) -> str | None:
    """Return `number` in the unit `target`, or None if the dimensions differ. "degrees" fits either scale."""
    if (source, target) == (_UNIT_PATTERNS["lbs?|pounds?"], _UNIT_PATTERNS["gbp"]):
        return number  # "pounds" is both a mass and a currency
    if not (source.dimension.startswith(target.dimension) or target.dimension.startswith(source.dimension)):
        return None
    return number if source.factor == target.factor else format_number(Decimal(number) * source.factor / target.factor)


def format_number(number: Decimal) -> str:
    """Return `number` without an exponent or trailing zeros, rounded to 9 decimals."""
    return f"{number:.9f}".rstrip("0").rstrip(".")
