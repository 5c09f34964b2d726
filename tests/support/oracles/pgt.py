"""Answers the PGT tasks from the prompt and the pixels, on gray and clutter. It shares no code with the generators."""

import math
import re
from dataclasses import dataclass
from functools import cache
from string import ascii_uppercase

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.optimize import linear_sum_assignment

from pgt_bench.prompts import build_prompt

HUES = {"red": 0, "yellow": 55, "green": 125, "blue": 220, "purple": 280}  # degrees
NAME = re.compile(rf"({'|'.join(HUES)}) (box|dot|cross|arrow|circle)")
RELATION = re.compile(r"\b(left|right|above|below|higher|lower)\b")
OPTION = re.compile(r"^\(([A-Z])\) (.*)$", re.MULTILINE)


@dataclass
class Blob:
    color: str
    shape: str  # box, cross, arrow or round
    left: int
    top: int
    filled: np.ndarray  # its outline, filled, within its bounding box

    @property
    def center(self):
        return self.left + self.filled.shape[1] / 2, self.top + self.filled.shape[0] / 2

    def get_span(self, axis):
        start = (self.left, self.top)[axis]
        return start, start + self.filled.shape[1 - axis]


def classify_color(rgb):
    hue = cv2.cvtColor(np.float32([[rgb]]), cv2.COLOR_RGB2HSV)[0, 0, 0]
    return min(HUES, key=lambda name: abs((hue - HUES[name] + 180) % 360 - 180))


def find_blobs(pixels):
    """Return every region of saturated color."""
    red, green, blue = cv2.split(pixels)
    saturated = cv2.max(cv2.max(red, green), blue) - cv2.min(cv2.min(red, green), blue) > 70
    blobs = []
    for contour in cv2.findContours(saturated.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        left, top, width, height = cv2.boundingRect(contour)
        filled = cv2.drawContours(np.zeros((height, width), np.uint8), [contour - (left, top)], 0, 1, cv2.FILLED) > 0
        window = np.s_[top : top + height, left : left + width]
        colored = saturated[window] & filled
        color = classify_color(pixels[window][colored].mean(axis=0))
        blobs.append(Blob(color, _classify_shape(contour, filled, colored), left, top, filled))
    return blobs


def _classify_shape(contour, filled, colored):
    if colored.sum() < 0.9 * filled.sum():
        return "box"
    if cv2.contourArea(contour) > 0.88 * cv2.contourArea(cv2.convexHull(contour)):
        return "round"
    return "cross" if (filled & filled[::-1, ::-1]).sum() > 0.8 * filled.sum() else "arrow"


def _load_prompt_and_pixels(item):
    return build_prompt(item), np.asarray(item.pictures[0].draw())


def _filter_blobs(blobs, color, noun):
    return [blob for blob in blobs if (blob.color, blob.shape) == (color, _get_shape_name(noun))]


def _get_shape_name(noun):
    return "round" if noun in ("dot", "circle") else noun


def _get_single(values):
    (value,) = values
    return value


def answer_relation(item):
    prompt, pixels = _load_prompt_and_pixels(item)
    blobs = find_blobs(pixels)
    subject, anchor = (_get_single(_filter_blobs(blobs, *name)) for name in dict.fromkeys(NAME.findall(prompt)))
    if "as the reference" in prompt:
        subject, anchor = anchor, subject

    def is_true(word):
        axis = 0 if word in ("left", "right") else 1
        first, second = (subject, anchor) if word in ("left", "above", "higher") else (anchor, subject)
        return first.get_span(axis)[1] < second.get_span(axis)[0]  # wholly to that side

    if options := OPTION.findall(prompt):
        return _get_single(letter for letter, text in options if is_true(RELATION.search(text)[0]))
    if "true or false" in prompt.lower():
        return str(is_true(_get_single(RELATION.findall(prompt)))).lower()
    return _get_single(filter(is_true, RELATION.findall(prompt)))


def answer_coordinates(item):
    prompt, pixels = _load_prompt_and_pixels(item)
    x, y = _get_single(_filter_blobs(find_blobs(pixels), *NAME.search(prompt).groups())).center
    return f"[{x / pixels.shape[1]:.3f}, {y / pixels.shape[0]:.3f}]"


def answer_count(item):
    prompt, pixels = _load_prompt_and_pixels(item)
    color = re.search(rf"\b({'|'.join(HUES)})\b", prompt)[0]
    number = str(len(_filter_blobs(find_blobs(pixels), color, re.search(r"\b(box|dot|cross|arrow|circle)", prompt)[0])))
    options = OPTION.findall(prompt)
    return _get_single(letter for letter, text in options if text == number) if options else number


@cache
def _render_glyphs(size, side):
    """Return each capital letter, centered in a square, at subpixel offsets: (26, shifts, side * side)."""
    font, glyphs = ImageFont.load_default(4 * size), []
    for letter in ascii_uppercase:
        left, top, right, bottom = font.getbbox(letter)
        image = Image.new("L", (4 * side + 16,) * 2)
        corner = (image.width - left - right) / 2, (image.height - top - bottom) / 2
        ImageDraw.Draw(image).text(corner, letter, 255, font, stroke_width=1)
        steps = range(2, 15, 2)
        shifted = [image.reduce(4, (x, y, x + 4 * side, y + 4 * side)) for x in steps for y in steps]
        glyphs.append([_normalize_patch(np.asarray(glyph)) for glyph in shifted])
    return np.array(glyphs)


def _normalize_patch(patch):
    values = patch.ravel().astype(np.float32)
    values -= values.mean()
    return values / np.linalg.norm(values)


def _crop_letter(pixels, blob, noun, width):
    """Return a square that holds the blob's letter, with the ink bright and all else dark."""
    (x, y), side = blob.center, 2 * round(width * (0.55 if noun == "dot" else 0.35))
    if noun == "dot":
        y -= 1.38 * width
    left, top = round(x - side / 2), round(y - side / 2)
    patch = pixels[top : top + side, left : left + side]
    return patch.min(axis=2) if noun == "circle" and blob.color != "yellow" else 255 - patch.max(axis=2)


def read_letters(pixels, noun):
    """Return the blobs by their letters, which are matched against the font."""
    blobs = find_blobs(pixels)
    width = float(np.median([blob.filled.shape[1] for blob in blobs]))
    inks = [_crop_letter(pixels, blob, noun, width) for blob in blobs]
    size = round(width * {"dot": 1.2, "circle": 0.7, "ring": 0.6}[noun])
    patches = np.array([_normalize_patch(ink) for ink in inks]).T
    similarity = np.max([_render_glyphs(size + step, len(inks[0])) @ patches for step in (-1, 0, 1)], axis=(0, 2))
    letters, indexes = linear_sum_assignment(similarity, maximize=True)
    return {ascii_uppercase[letter]: blobs[index] for letter, index in zip(letters, indexes, strict=True)}


def _find_reference_and_candidates(item):
    prompt, pixels = _load_prompt_and_pixels(item)
    blobs = read_letters(pixels, re.search(r"\b(circle|ring|dot)\b", prompt)[0])
    candidate_letters = re.search(r"\b([A-Z]), ([A-Z]) or ([A-Z])\b", prompt).groups()
    reference = _get_single(set(re.findall(r"\b[A-Z]\b", prompt)) - set(candidate_letters))
    return blobs[reference], {letter: blobs[letter] for letter in candidate_letters}


def answer_nearest(item):
    reference, candidates = _find_reference_and_candidates(item)
    return min(candidates, key=lambda letter: math.dist(candidates[letter].center, reference.center))


def answer_analogy(item):
    reference, candidates = _find_reference_and_candidates(item)
    return _get_single(letter for letter, blob in candidates.items() if blob.color == reference.color)


ORACLES = {
    "pgt_relation": answer_relation,
    "pgt_coordinates": answer_coordinates,
    "pgt_count": answer_count,
    "pgt_nearest": answer_nearest,
    "pgt_analogy": answer_analogy,
}
