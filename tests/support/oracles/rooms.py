"""Answers the rooms tasks from the prompt, the drawn marks and the depth and instance buffers.

Of the scene it takes only each instance's class, which stands in for recognizing the object. It reads no position.
"""

import re

import numpy as np

from pgt_bench.prompts import build_prompt
from pgt_bench.scenes.render import render_buffers

OPTION = re.compile(r"^\(([A-Z])\) (.*)$", re.MULTILINE)
RELATION = re.compile(r"\b(left|right|on top|under|in front|behind)\b")
MARK = re.compile(r"\b(?:[Pp]oint|[Oo]bject) ([A-Z])\b|in the (red|blue) box")


class Observation:
    def __init__(self, item):
        self.view = item.pictures[0].view
        self.camera = self.view.camera
        self.buffers = render_buffers(self.view.build_geometry(), self.camera)
        self.labels = {obj.id: obj.label for obj in self.view.scene.objects if obj.id in self.buffers.areas}

    def find_pixels(self, instance):
        """(N, 2) columns and rows."""
        return np.argwhere(self.buffers.instances == instance)[:, ::-1]

    def unproject(self, pixels):
        x, y = pixels.T
        return self.camera.unproject(x + 0.5, y + 0.5, self.buffers.depth[y, x])

    def find_named_ids(self, text):
        """Return the visible instances whose class the text names, in the order in which it first does."""
        matches = {id: re.search(rf"\b[Tt]he {label}\b", text) for id, label in self.labels.items()}
        return sorted((id for id in matches if matches[id]), key=lambda id: matches[id].start())

    def read_marks(self):
        """Return, by mark name, the marked instance and its pixels."""
        instances, marks = self.buffers.instances, {}
        for tag in self.view.tags:
            instance = instances[tag.anchor[::-1]]
            marks[tag.text] = instance, self.find_pixels(instance)
        for dot in self.view.dots:
            x, y = round(dot.x * self.camera.size), round(dot.y * self.camera.size)
            marks[dot.label] = instances[y, x], np.array([[x, y]])
        for color, box in self.view.boxes:
            (instance,) = (id for id in self.labels if _compute_box(self.find_pixels(id)) == box)
            marks[color] = instance, self.find_pixels(instance)
        return marks


def _compute_box(pixels):
    return (*pixels.min(axis=0), *(pixels.max(axis=0) + 1))


def _format_reply(item, answer, is_claimed, matches):
    """Format the answer as the prompt requests."""
    prompt = build_prompt(item)
    if options := OPTION.findall(prompt):
        (letter,) = (letter for letter, text in options if matches(text))
        return letter
    return str(is_claimed()).lower() if "true or false" in prompt.lower() else answer


def answer_relation(item):
    observation, prompt = Observation(item), build_prompt(item)
    subject, anchor = (observation.unproject(observation.find_pixels(id)) for id in observation.find_named_ids(prompt))
    right = observation.camera.axes[0]
    frame = np.array([right, (-right[1], right[0], 0), (0, 0, 1)]).T  # rightwards, away along the floor, up
    subject, anchor = subject @ frame, anchor @ frame
    (x, y, _), (low, high) = subject.mean(axis=0), (anchor.min(axis=0), anchor.max(axis=0))
    if low[0] < x < high[0] and low[1] - 0.06 < y < high[1]:
        answer = "on top" if subject[:, 2].min() > 0.25 else "under"
    else:
        across, away, _ = subject.mean(axis=0) - (low + high) / 2
        answer = (
            ("left", "right")[int(across > 0)] if abs(across) > abs(away) else ("in front", "behind")[int(away > 0)]
        )

    def matches(text):
        return RELATION.search(text)[1] == answer

    return _format_reply(item, answer.removesuffix(" top"), lambda: matches(item.question), matches)


def answer_count(item):
    labels = Observation(item).labels.values()
    answer = str(sum(bool(re.search(rf"\b{label}e?s\b", item.question)) for label in labels))
    return _format_reply(item, answer, lambda: re.search(r"\d+", item.question)[0] == answer, answer.__eq__)


def _find_mark_names(text):
    return list(dict.fromkeys(letter or color for letter, color in MARK.findall(text)))


def observe_distance_item(item):
    """Return the observation, the anchor's pixels, and each candidate's pixels by name in question order."""
    observation = Observation(item)
    if marks := observation.read_marks():
        pixels = {name: marks[name][1] for name in _find_mark_names(item.question)}
    else:
        pixels = {
            observation.labels[id]: observation.find_pixels(id) for id in observation.find_named_ids(item.question)
        }
    after = re.search(r"(?:nearer|closer|farther)(?: away)? (?:to|from) (?:the|object) (.*)", item.question)[1]
    (anchor,) = (name for name in pixels if re.match(rf"{name}\b", after))
    return observation, pixels.pop(anchor), pixels


def answer_comparison(item, distances):
    """Answer a question on which is the nearer or the farther, given the candidates in the question's order."""
    answer = (max if "farther" in item.question else min)(distances, key=distances.get)
    return _format_reply(item, answer, lambda: answer == next(iter(distances)), re.compile(rf"\b{answer}\b").search)


def answer_distance(item):
    observation, anchor, candidates = observe_distance_item(item)
    center = observation.unproject(anchor).mean(axis=0)
    return answer_comparison(
        item, {name: np.linalg.norm(observation.unproject(p).mean(axis=0) - center) for name, p in candidates.items()}
    )


def observe_depth_item(item):
    """Return the observation, and each mark's instance and pixels by name in question order."""
    observation = Observation(item)
    marks = observation.read_marks()
    return observation, {name: marks[name] for name in _find_mark_names(item.question)}


def answer_depth(item):
    observation, marks = observe_depth_item(item)
    return answer_comparison(
        item, {name: observation.buffers.depth[p[:, 1], p[:, 0]].mean() for name, (_, p) in marks.items()}
    )


ORACLES = {
    "room_relation": answer_relation,
    "room_count": answer_count,
    "room_distance": answer_distance,
    "room_depth": answer_depth,
}
