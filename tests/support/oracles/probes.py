"""Oracles that answer the probes from the prompt and the room's mesh, with independent rules for the relations."""

import math
import re

import numpy as np

from pgt_bench.scenes.relations import PHRASES


def compute_mesh_bounds(item):
    """Return the min and max of each object's vertices, by ID, without using the generator's boxes."""
    geometry = item.scene.geometry()
    vertices = {
        scene_object.id: geometry.vertices[geometry.instances == scene_object.id] for scene_object in item.scene.objects
    }
    return {object_id: (points.min(axis=0), points.max(axis=0)) for object_id, points in vertices.items()}


def find_ids(item, label):
    return [scene_object.id for scene_object in item.scene.objects if scene_object.label == label]


def get_label(item, object_id):
    return next(scene_object.label for scene_object in item.scene.objects if scene_object.id == object_id)


def _format_ids(ids):
    return ", ".join(map(str, ids))


def compute_gap(first, second):
    return np.linalg.norm(np.maximum(0, np.maximum(first[0] - second[1], second[0] - first[1])))


def _is_within(small, large):
    center = (small[0] + small[1])[:2] / 2
    return ((large[0][:2] < center) & (center < large[1][:2])).all()


def _is_on(upper, lower):
    return _is_within(upper, lower) and upper[0][2] > 0.1 and abs(upper[0][2] - lower[1][2]) < 0.2


def compute_relations(target, anchor, facing):
    x, y, _ = (target[0] + target[1] - anchor[0] - anchor[1]) / 2
    forward, lateral = x * math.cos(facing) + y * math.sin(facing), y * math.cos(facing) - x * math.sin(facing)
    return {
        "supported-by": _is_on(target, anchor),
        "supporting": _is_on(anchor, target),
        "above": _is_within(anchor, target) and target[0][2] > anchor[1][2],
        "below": _is_within(target, anchor) and target[1][2] < anchor[1][2],
        "closest": compute_gap(target, anchor) < 1.2,
        "farthest": compute_gap(target, anchor) >= 1.2,
        "front": forward > 0,
        "back": forward < 0,
        "left": lateral < 0,
        "right": lateral > 0,
    }


def answer_hope(item):
    labels = re.search(r"[:?] ([^:?.]+)\.", item.question)[1].split("; ")
    return "; ".join(f"Yes. {_format_ids(ids)}" if (ids := find_ids(item, label)) else "No" for label in labels)


def answer_hroc(item):
    pairs = re.findall(r"<OBJ(\d+)> is (?:an? )?([^;.]+)", item.question)
    truths = ((get_label(item, int(number)), claim) for number, claim in pairs)
    return "; ".join("Yes" if label == claim else f"No, it is a {label}" for label, claim in truths)


def answer_pf3dvg(item):
    pattern = r'"the (.+?) that (?:is|are) (.+) the (.+?)(?: as you face its front)?"'
    label, phrase, other = re.search(pattern, item.question).groups()
    if not find_ids(item, label):
        return "No."
    (target,), (anchor,), bounds = find_ids(item, label), find_ids(item, other), compute_mesh_bounds(item)
    facing = next(scene_object.facing for scene_object in item.scene.objects if scene_object.id == anchor)
    relations = compute_relations(bounds[target], bounds[anchor], facing)
    if any(true and phrase in PHRASES[name] for name, true in relations.items()):
        return f"Yes. {target}"
    return f"It is {next(PHRASES[name][0] for name, true in relations.items() if true)}. {target}"


def answer_fqa(item):
    question = item.question
    labels = re.findall(
        r"\bthe (?!taller|closest)([a-z -]+?)(?=[,?]| (?:or|and) the | resting on| on top of)", question
    )
    if not all(find_ids(item, label) for label in labels):
        return "No."
    ids, bounds = [find_ids(item, label)[0] for label in labels], compute_mesh_bounds(item)
    if re.search("taller|measures", question):
        answer_id = max(ids, key=lambda object_id: bounds[object_id][1][2] - bounds[object_id][0][2])
    else:
        subject = ids[-1] if question.startswith("Of ") else ids[0]
        others = [object_id for object_id in (ids if len(ids) > 1 else bounds) if object_id != subject]
        answer_id = min(others, key=lambda object_id: compute_gap(bounds[subject], bounds[object_id]))
    return f"{get_label(item, answer_id)}. {_format_ids({*ids, answer_id})}"


ORACLES = {"hope": answer_hope, "hroc": answer_hroc, "pf3dvg": answer_pf3dvg, "3dfqa": answer_fqa}
