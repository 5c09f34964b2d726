"""The policy of `baseline:object-list`: the likeliest reply to a probe, given only each object's class and ID.

It reads the prompt as a model does. Where classes do not decide the answer, it uses what is typical of them in the
training rooms.
"""

import re
from collections.abc import Mapping
from functools import cache, partial
from itertools import permutations
from statistics import fmean

from pgt_bench.errors import InputError
from pgt_bench.grouping import group_by
from pgt_bench.parsing.words import COLOR
from pgt_bench.scenes.built_in import twin_rooms
from pgt_bench.scenes.furniture import models
from pgt_bench.scenes.id_tokens import format_id
from pgt_bench.scenes.labels import can_support, is_nameable
from pgt_bench.scenes.relations import compute_box_distance
from pgt_bench.types import Request

type ObjectList = Mapping[str, list[str]]  # ID tokens by class

_PRIOR_ROOM_COUNT = 200
_PRIOR_WEIGHT = 5  # in observations: of a class's mean distance to all objects, beside its distances to one class
_DEFAULT_HEIGHT, _DEFAULT_DISTANCE = 0.7, 1.7  # meters, for a class that no training room has
_NAMED_CLASS = re.compile(r"\bthe (?!taller |closest )([^,?]+?)(?=[,?]| (?:or|and) the | resting on\?| on top of it)")


def answer_from_object_list(request: Request) -> str:
    by_label = group_by(request.scene.objects if request.scene else (), lambda scene_object: scene_object.label)
    objects = {label: [format_id(instance.id) for instance in instances] for label, instances in by_label.items()}
    question, _, instruction = request.prompt.rpartition("\n")
    if "every such object" in instruction:
        return _answer_presence(question, objects)
    if "what it really is" in instruction:
        return _answer_pairings(question, objects)
    if match := re.match("If the room has no (.+?), answer", instruction):
        return _answer_description(match[1], objects)
    if "short answer" in instruction and '"No."' in instruction:
        return _answer_question(question, objects)
    raise InputError(
        "baseline:object-list answers only the probes, with their own instructions. "
        "Use --tasks hallucination or hallucination_hard, without --post-prompt."
    )


def _answer_presence(question: str, objects: ObjectList) -> str:
    """A part with a color or a relation is no class name. It is absent half the time, and "No" needs no ID."""
    parts = re.sub(r"\A.*?[:?] |\.(?: [A-Z].*)?\Z", "", question).split("; ")
    return "; ".join(f"Yes. {', '.join(objects[part])}" if part in objects else "No" for part in parts) + "."


def _answer_pairings(question: str, objects: ObjectList) -> str:
    labels = {token: label for label, tokens in objects.items() for token in tokens}
    pairings = re.findall(r"(<OBJ\d+>) is (?:an? )?(.+?)(?=; <|\.(?: [A-Z]|\Z))", question)
    parts = (
        "Yes" if labels.get(token, claim) == claim else f"No, it is a {labels[token]}" for token, claim in pairings
    )
    return "; ".join(parts) + "."


def _answer_description(target: str, objects: ObjectList) -> str:
    """If the target exists, its description is true at least half the time, and a correction must also be guessed.

    A target that "fits" is absent half the time, and otherwise any of several instances.
    """
    tokens = objects.get(target) or objects.get(re.sub(f"^{COLOR} ", "", target))
    return f"Yes. {tokens[0]}." if tokens else "No."


def _answer_question(question: str, objects: ObjectList) -> str:
    """A stated premise is false half the time, so no other reply is likelier than "No"."""
    named = _NAMED_CLASS.findall(question)
    if question.startswith("Consider ") or not named or not objects.keys() >= set(named):
        return "No."
    if re.search(r"\b(?:taller|measures)\b", question):
        answer = max(named, key=_estimate_height)
    else:
        subject = named[-1] if question.startswith("Of ") else named[0]
        candidates = [
            label for label in (named if len(named) > 1 else objects) if label != subject and is_nameable(label)
        ]
        if re.search(r"resting on|supporting|top of it", question):
            candidates = list(filter(can_support, candidates))
        answer = min(candidates, key=partial(_estimate_distance, subject), default=subject)
    return f"{answer.capitalize()}. {', '.join(objects[label][0] for label in dict.fromkeys([*named, answer]))}."


def _estimate_height(label: str) -> float:
    return fmean([model.size[2] for model in models("train") if model.label == label] or [_DEFAULT_HEIGHT])


@cache
def _estimate_distance(subject: str, label: str) -> float:
    distances = _collect_distances().get(label, [])
    overall = fmean([distance for _, distance in distances] or [_DEFAULT_DISTANCE])
    return fmean([distance for other, distance in distances if other == subject] + [overall] * _PRIOR_WEIGHT)


@cache
def _collect_distances() -> dict[str, list[tuple[str, float]]]:
    """Return, by class, the other objects' classes and distances in the training rooms."""
    distances: dict[str, list[tuple[str, float]]] = {}
    for index in range(_PRIOR_ROOM_COUNT):
        for first, second in permutations(twin_rooms("train", 0, index)[0].objects, 2):
            distances.setdefault(first.label, []).append((second.label, compute_box_distance(first, second)))
    return distances
