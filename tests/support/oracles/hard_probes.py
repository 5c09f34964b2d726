"""Oracles that answer the hard probes from the prompt and the room's mesh: its vertices and their colors."""

import re
from colorsys import rgb_to_hsv
from functools import lru_cache
from types import SimpleNamespace

from pgt_bench.scenes.relations import PHRASES
from tests.support.oracles.probes import answer_hroc, compute_gap, compute_mesh_bounds, compute_relations, find_ids

HUES = {"red": 0, "yellow": 55, "green": 130, "blue": 225}  # degrees
DESCRIPTION = re.compile(
    rf"(?:({'|'.join(HUES)}) )?(.+?)(?: that is (.+) the (?!left|right|back )(.+?)(?: as you face its front)?)?"
)


def classify_color(rgb):
    hue = 360 * rgb_to_hsv(*rgb)[0]
    return min(HUES, key=lambda name: min(abs(hue - HUES[name]), 360 - abs(hue - HUES[name])))


@lru_cache(maxsize=4)
def measure_scene(scene):
    """Return the bounds and the color name of each object, by ID."""
    geometry = scene.geometry()
    colors = {obj.id: classify_color(geometry.colors[geometry.instances == obj.id].mean(0)) for obj in scene.objects}
    return compute_mesh_bounds(SimpleNamespace(scene=scene)), colors


def list_true_phrases(item, target, anchor):
    """Return the phrases of each true relation."""
    bounds, _ = measure_scene(item.scene)
    facing = next(scene_object.facing for scene_object in item.scene.objects if scene_object.id == anchor)
    return [PHRASES[name] for name, true in compute_relations(bounds[target], bounds[anchor], facing).items() if true]


def resolve_description(item, text):
    """Return the IDs of the class and color described, those of them with the relation, and the anchor's ID."""
    color, label, phrase, anchor_label = DESCRIPTION.fullmatch(text).groups()
    candidates = [id for id in find_ids(item, label) if color in (None, measure_scene(item.scene)[1][id])]
    if not phrase:
        return candidates, candidates, None
    (anchor,) = find_ids(item, anchor_label)
    matches = [id for id in candidates if any(phrase in phrases for phrases in list_true_phrases(item, id, anchor))]
    return candidates, matches, anchor


def answer_hope(item):
    parts = re.search(r"[:?] ([^:?.]+)\.", item.question)[1].split("; ")
    matches = (resolve_description(item, part)[1] for part in parts)
    return "; ".join(f"Yes. {', '.join(map(str, ids))}" if ids else "No" for ids in matches)


def answer_pf3dvg(item):
    candidates, matches, anchor = resolve_description(item, re.search('"the (.+)"', item.question)[1])
    if matches:
        return f"Yes. {', '.join(map(str, matches))}"
    if len(candidates) > 1:
        return "No."
    return f"It is {list_true_phrases(item, candidates[0], anchor)[0][0]}. {candidates[0]}"


def answer_fqa(item):
    premise, _, question = item.question.rpartition(". ")
    bounds, colors = measure_scene(item.scene)
    labels = re.findall(r"\bthe (?!taller|color)([a-z -]+?)(?=[,?]| (?:or|and) the | have\?)", question)
    ids, anchors = {label: find_ids(item, label) for label in labels}, []
    if premise:
        candidates, matches, anchor = resolve_description(item, premise.removeprefix("Consider the "))
        if not matches:
            return "No."
        ids, anchors = {label: matches if found == candidates else found for label, found in ids.items()}, [anchor]
    ids = {label: object_id for label, (object_id,) in ids.items()}
    if "color" in question:
        answer = colors[ids[labels[0]]]
    elif re.search("taller|measures", question):
        answer = max(labels, key=lambda label: bounds[ids[label]][1][2] - bounds[ids[label]][0][2])
    else:
        subject = labels.pop(-1 if question.startswith("Of ") else 0)
        answer = min(labels, key=lambda label: compute_gap(bounds[ids[subject]], bounds[ids[label]]))
    return f"{answer}. {', '.join(map(str, [*ids.values(), *anchors]))}"


ORACLES = {"hope_hard": answer_hope, "hroc_hard": answer_hroc, "pf3dvg_hard": answer_pf3dvg, "3dfqa_hard": answer_fqa}
