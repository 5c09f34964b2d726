"""The direction of comparison that a question requests, such as closer, taller or left."""

import re
from functools import lru_cache

CLOSER = r"(?:(?:clos|near)e(?:r|st)|(?:short|small)e(?:r|st) distance|(?:less|least) (?:distant|distance|far))\b"
FARTHER = (
    r"(?:f[au]rthe(?:r|st)|(?:more|most) distant|(?:long|great|larg)e(?:r|st) distance)\b"
    r"(?! (?:to the )?(?:left|right|up|down)\b)"
)


def _build_comparatives(stems: str) -> str:
    return rf"(?:{stems})e(?:r|st)\b(?! distance)"


_SMALLER, _SHORTER = _build_comparatives("small|tini"), _build_comparatives("short|small|low")
# For each direction: the words that state it, and the words that state its opposite.
DIRECTIONS = {
    name: (pattern, opposite)
    for first_name, first, second_name, second in (
        ("closer", CLOSER, "farther", FARTHER),
        ("larger", _build_comparatives("larg|bigg|great"), "smaller", _SMALLER),
        ("taller", _build_comparatives("tall|long"), "shorter", _SHORTER),
        ("higher", _build_comparatives("high"), "lower", _build_comparatives("low")),
        ("wider", _build_comparatives("wid|thick"), "narrower", _build_comparatives("narrow|thinn")),
        ("darker", _build_comparatives("dark"), "brighter", _build_comparatives("bright|light")),
        ("heavier", _build_comparatives("heavi"), "lighter", _build_comparatives("light")),
        ("older", _build_comparatives("old"), "younger", _build_comparatives("young|new")),
        ("faster", _build_comparatives("fast"), "slower", _build_comparatives("slow")),
        ("front", rf"(?:in front\b|{CLOSER})", "behind", rf"(?:behind\b|{FARTHER})"),
        (
            "left",
            r"(?:(?:on|to) the )?left(?:most)?\b",
            "right",
            r"(?:(?:on|to) the right|(?<=or )right|right of|rightmost)\b",
        ),
        ("above", r"(?:above|higher)\b", "below", r"(?:below|under(?:neath)?|beneath|lower)\b"),
        ("more", r"(?:more|most)\b(?! likely)", "fewer", r"(?:fewer|fewest|less|least)\b(?! likely)"),
    )
    for name, pattern, opposite in ((first_name, first, second), (second_name, second, first))
}
_SELECTION = re.compile(r"\b(?:which|who|what|or|pick|choose|select|name)\b", re.I)


def asks_for(question: str) -> dict[str, str]:
    """Return the `Answer.details` that record the direction of `question`; {} if it names both or neither."""
    patterns = {"closer": CLOSER, "farther": FARTHER}
    named = [direction for direction, words in patterns.items() if re.search(rf"\b{words}", question, re.I)]
    return {"asks": named[0]} if len(named) == 1 else {}


@lru_cache(maxsize=1024)
def find_direction(question: str, choices: tuple[str, ...]) -> str | None:
    """Return the first key of `DIRECTIONS` that `question` states; None if it also states the opposite.

    Choices such as "A is closer" state it for a question that does not. A yes-or-no question selects nothing.
    """
    if not _SELECTION.search(question):
        return asks_for(" ".join((question, *choices))).get("asks")
    for name, (pattern, opposite) in DIRECTIONS.items():
        if re.search(rf"\b{pattern}", question, re.I):
            return None if re.search(rf"\b{opposite}", question, re.I) else name
    return asks_for(" ".join(choices)).get("asks")
