"""Basic color names for an object's mean RGB value."""

from colorsys import rgb_to_hsv
from itertools import product

# The upper hue limit of each name, in degrees.
_HUES = ((15, "red"), (42, "orange"), (65, "yellow"), (170, "green"), (255, "blue"), (335, "purple"), (361, "red"))
_TOLERANCES = (12, 0.1, 0.15)  # in hue, saturation and value: lighting shifts a color by about this much


def list_color_names(color: tuple[int, int, int]) -> list[str]:
    """Return the name of `color`, then the names of the colors within `_TOLERANCES` of it."""
    hue, saturation, value = rgb_to_hsv(*(channel / 255 for channel in color))
    shifts = product(*((0, -step, step) for step in _TOLERANCES))
    return list(dict.fromkeys(_classify_color((360 * hue + h) % 360, saturation + s, value + v) for h, s, v in shifts))


def _classify_color(hue: float, saturation: float, value: float) -> str:
    if value < 0.15 or saturation < 0.15:
        return "black" if value < 0.28 else "grey" if value < 0.78 else "white"
    name = next(name for limit, name in _HUES if hue < limit)
    if name in ("orange", "yellow") and saturation < 0.45 and value > 0.55:
        return "beige"
    if name in ("red", "purple") and saturation < 0.45 and value > 0.7:
        return "pink"
    is_dull = value < 0.72 if name in ("orange", "yellow") else name == "red" and saturation < 0.55
    return "brown" if is_dull else name
