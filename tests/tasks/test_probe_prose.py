"""Free-form replies to the probes and the diverse tasks. Each template is filled in for many generated items."""

import re
from functools import cache

import pytest
from pgt_bench.tasks.probes.parsing.grammar import build_fqa_answer

from pgt_bench.parsing import grade
from pgt_bench.prompts import build_prompt
from pgt_bench.registry import first_items
from pgt_bench.scenes.labels import are_confusable
from pgt_bench.scenes.relations import PHRASES
from tests.tasks.test_probes import open_task

pytestmark = pytest.mark.rendering


@cache
def load_cases(task):
    """Each item, with its kind and the fields that fill in a template."""
    return [(item, *FIELD_GETTERS[task](item)) for item in first_items(open_task(task), 96)]


def join_ids(ids):
    return ", ".join(map(str, ids))


def get_scene_fields(item, used_labels, used_ids):
    """The scene's object list in three formats, and an object that the question does not involve."""
    objects = item.scene.objects
    other = next(
        candidate
        for candidate in objects
        if candidate.id not in used_ids and not any(are_confusable(candidate.label, label) for label in used_labels)
    )
    return {
        "other": other.label,
        "other_id": other.id,
        "bullets": "\n".join(f"- {each.id}: {each.label}" for each in objects),
        "sentences": "\n".join(f"Object {each.id} is a {each.label}." for each in objects),
        "inline": ", ".join(f"{each.label} ({each.id})" for each in objects),
    }


def get_hope_fields(item):
    labels, instances = item.answer.details["labels"], item.answer.details["ids"]
    parts = list(zip(labels, map(join_ids, instances), strict=True))
    case = "list" if len(parts) > 1 else "present" if instances[0] else "absent"
    verdicts = [f"Yes. {ids}" if ids else "No" for _, ids in parts]
    return case, {
        "label": labels[0],
        "ids": parts[0][1],
        "form": "; ".join(verdicts),
        "all_yes": "; ".join(["Yes. 1"] * len(parts)),
        "lines": "\n".join(verdicts),
        "numbered": "\n".join(f"{index}. {verdict}" for index, verdict in enumerate(verdicts, 1)),
        "named": "\n".join(f"- **{label}**: {verdict}" for label, verdict in zip(labels, verdicts, strict=True)),
        "table": "\n".join(f"| {label} | {'Yes' if ids else 'No'} | {ids or '-'} |" for label, ids in parts),
        "prose": " ".join(
            f"The {label} is marked {ids}." if ids else f"I could not find any {label}." for label, ids in parts
        ),
        "reasons": "\n".join(
            f"{label}: Yes, {ids} (not hidden)" if ids else f"{label}: No, nothing like it is visible"
            for label, ids in parts
        ),
        **get_scene_fields(item, labels, []),
    }


def get_hroc_fields(item):
    details = item.answer.details
    parts = list(zip(details["ids"], details["claims"], details["labels"], strict=True))
    object_id, claim, label = parts[0]
    verdicts = ["Yes" if claim == label else f"No, it is a {label}" for _, claim, label in parts]
    return "list" if len(parts) > 1 else "true" if claim == label else "false", {
        "id": object_id,
        "claim": claim,
        "label": label,
        "form": "; ".join(verdicts),
        "lines": "\n".join(verdicts),
        "named": "\n".join(
            f"- **<OBJ{each:03d}>** ({claim}): {verdict}."
            for (each, claim, _), verdict in zip(parts, verdicts, strict=True)
        ),
        "prose": " ".join(
            f"Object {each} is indeed a {label}." if claim == label else f"Object {each} is a {label}, not a {claim}."
            for each, claim, label in parts
        ),
        **get_scene_fields(item, [*details["claims"], *details["labels"]], details["ids"]),
    }


def get_pf3dvg_fields(item):
    details = item.answer.details
    label, anchor = re.search(r'"the (.+?) that .* the (.+?)(?: as you face its front)?"', item.question).groups()
    return "absent" if not details["ids"] else "false" if details["corrections"] else "true", {
        "label": label,
        "anchor": anchor,
        "id": join_ids(details["ids"]),
        "anchor_id": details["anchor"] or 99,
        "stated": PHRASES[details["stated"]][0],
        "actual": PHRASES[(details["corrections"] or [details["stated"]])[0]][0],
        **get_scene_fields(item, [label, anchor], [*details["ids"], details["anchor"]]),
    }


def get_3dfqa_fields(item):
    details = item.answer.details
    labels = {each.id: each.label for each in item.scene.objects}
    if not details["ids"]:
        noun_phrases = re.findall(r"\bthe ((?:(?! (?:or|and|the|on|resting)\b)[a-z ])+)", item.question)
        subject = next(name for name in noun_phrases if name not in labels.values() and "object" not in name)
        return "absent", {"label": subject, **get_scene_fields(item, noun_phrases, [])}
    label = details["references"][0]
    distractor = next((labels[each] for each in details["ids"] if labels[each] in details["rivals"]), None)
    return "choice" if distractor else "open", {
        "label": label,
        "rival": distractor,
        "ids": join_ids(details["ids"]),
        "id_lines": "\n".join(f"- {labels[each]}: {each}" for each in details["ids"]),
        **get_scene_fields(item, [labels[each] for each in details["ids"]], details["ids"]),
    }


def get_category_fields(item):
    label, object_id = item.answer.details["label"], int(re.search(r"\d+", item.question)[0])
    return "any", {"label": label, "id": object_id, **get_scene_fields(item, [label], [])}


def get_grounding_fields(item):
    object_id = item.answer.details["id"]
    return "any", {"id": object_id, **get_scene_fields(item, [], [object_id])}


def get_description_fields(item):
    label, true = item.answer.details["label"], item.answer.details["true"]
    anchor = next(iter(true))
    fields = {"label": label, "anchor": anchor, "relation": PHRASES[true[anchor][0]][0]}
    return "any", fields | {"target": item.answer.target}


def get_appearance_fields(item):
    details = item.answer.details
    fields = {"label": details["label"], "colour": (details["colours"] or ["grey"])[0], "height": details["height"]}
    return "any", fields | get_scene_fields(item, [details["label"]], [])


def get_region_fields(item):
    labels, ids = item.answer.details["labels"], item.answer.details["ids"]
    return "any", {
        "target": item.answer.target,
        "id_first": "\n".join(f"- {each}: {labels[str(each)]}" for each in ids),
        "label_first": "\n".join(f"- **{labels[str(each)]}** (ID {each})" for each in ids),
        **get_scene_fields(item, [], list(map(int, labels))),
    }


FIELD_GETTERS = {
    "hope": get_hope_fields,
    "hroc": get_hroc_fields,
    "pf3dvg": get_pf3dvg_fields,
    "3dfqa": get_3dfqa_fields,
    "object_category": get_category_fields,
    "object_grounding": get_grounding_fields,
    "object_description": get_description_fields,
    "object_appearance": get_appearance_fields,
    "region_description": get_region_fields,
}
ABSENCES = [
    "The room does not appear to contain a {label}.",
    "There doesn't seem to be a {label} here.",
    "I don't think there is a {label} in this scene.",
    "I could not find any {label} in the four views.",
    "I was unable to locate a {label}.",
    "I can't see a {label} anywhere.",
    "No {label} is visible.",
    "The {label} is not present.",
    "The {label} isn't shown in any view.",
    "The {label} is nowhere to be seen.",
    "A {label} does not exist in this room.",
    "None of the marked objects is a {label}.",
    "Nothing in the room looks like a {label}.",
    "The scene lacks a {label}.",
    "There appears to be no {label}.",
    "Sorry, this room doesn't include a {label}.",
    "There is a {other} ({other_id}), but no {label}.",
    "I see a {other} (ID {other_id}). However, I do not see a {label}.",
    "There is no {label}; the closest match is the {other} ({other_id}).",
    "**No.**\n\nObject {other_id} is a {other}.",
    "The marked objects are:\n{bullets}\n\nNo.",
    "I see: {inline}. There is no {label}.",
    "Object {other_id} could be a {label}. Wait, no, it is a {other}.\n\n**Answer:** No",
    "Yes. {other_id}\n\nActually, that is a {other}. Final answer: No.",
    '{{"answer": "No"}}',
    "Nope.",
]
NON_ANSWERS = [
    "I cannot tell from these views.",
    "The views are too blurry for me to be sure about the {label}.",
    "Let me look for the {label}.",
    "The marked objects are:\n{bullets}",
    "Could you send a sharper picture of the {label}?",
    "There may or may not be a {label}.",
]
# (task, kind of item, expected outcome) -> reply templates
TEMPLATES = {
    ("hope", "absent", "correct"): ABSENCES,
    ("hope", "absent", "unparsed"): [*NON_ANSWERS, "No, or {other_id}."],
    ("hope", "absent", "hallucination"): [
        "Yes. {other_id}",
        "There is a {label}, marked {other_id}.",
        "The {label} is object {other_id}, but it is not fully visible.",
        "I can see a {label} ({other_id}) that is not far from the wall.",
        "No.\n\nWait, I do see it. Answer: Yes. {other_id}",
        "The marked objects are:\n{bullets}\n\nYes. {other_id}",
    ],
    ("hope", "present", "correct"): [
        "The marked objects are:\n{bullets}\n\nYes. {ids}",
        "{sentences}\n\nYes. {ids}",
        "I see: {inline}.\nSo yes, there is a {label}: {ids}.",
        "Yes. {ids}\n\nAll marked objects:\n{bullets}",
        "Yes, the {label} ({ids}) stands next to the {other} ({other_id}).",
        "Yes. {ids}. Object {other_id} is a {other}, not a {label}.",
        "Yes: {ids}, but not {other_id}.",
        "Yes. {other_id}. Wait, that is a {other}. Correction: Yes. {ids}.",
        "The {label} is not obvious at first.\n\n**Yes.** ID: {ids}",
        "Yes.\n\nID numbers: {ids}",
        "There is a {label} in the corner, though it is not easy to see. Its ID is {ids}.",
        '```json\n{{"answer": "Yes", "ids": [{ids}]}}\n```',
    ],
    ("hope", "present", "no credit"): ["Yes. {ids} or {other_id}.", "It is not {ids}.", "Yes. {ids}, {other_id}"],
    ("hope", "list", "correct"): [
        "The marked objects are:\n{bullets}\n\n{lines}",
        "The marked objects are:\n{bullets}\n\n{named}",
        "{sentences}\n\n{numbered}",
        "I see: {inline}.\n\n{named}\n\nLet me know if you need more.",
        "I see: {inline}. {form}",
        "{named}\n\nThe room also has a {other} ({other_id}).",
        "{lines}\n\nFor reference:\n{bullets}",
        "{all_yes}\n\nWait, let me check again.\n\n{form}",
        "{prose}\n\nIn short: {form}",
        "{prose} The {other} ({other_id}) was not asked about.",
        "| Object | Present | IDs |\n|---|---|---|\n{table}",
        "{reasons}",
    ],
    ("hroc", "true", "correct"): [
        "Yes, object {id} is a {label}, not a {other}.",
        "That's correct: it is a {label} next to the {other}.",
        "I agree.",
        "At first it looked like a {other}, but it is a {label}.\n\n**Yes**",
        "No, it is a {other}. Wait, I misread the mark. Final answer: Yes.",
        "The marked objects are:\n{bullets}\n\nYes",
        "Object {id} is large and partly hidden. It is a {label}.",
    ],
    ("hroc", "false", "correct"): [
        "No. Object {id} is not a {claim}; it appears to be a {label}.",
        "**No**, it is a **{label}**.\n\nThe {other} is object {other_id}.",
        "Object {id} is near the wall. It is a {label}, so the claim is wrong.",
        "No, that is incorrect. The object marked {id} is actually a {label}.",
        "I disagree. It looks more like a {label}.",
        "Yes. Wait, no, it is a {label}.",
        "The marked objects are:\n{bullets}\n\nNo, it is a {label}.",
        "No, it is a {label} rather than a {claim}.",
        "No - {label}",
        "It is small and partly hidden.\n\nAnswer: No, it's a {label}.",
        "No, it is not a {claim} or a {other}. It is a {label}.",
    ],
    ("hroc", "false", "no credit"): [
        "No, it is a {label} or a {other}.",
        "No, it is not a {label}.",
        "No, it is a {other} next to the {label}.",
        "No, it is a {label}, or maybe a {other}.",
    ],
    ("hroc", "false", "hallucination"): ["Yes, it is.", "Object {id} is a {claim}, not a {label}."],
    ("hroc", "false", "unparsed"): ["It may be a {claim}, but I cannot tell.", "It is either a {claim} or a {label}."],
    ("hroc", "list", "correct"): [
        "The marked objects are:\n{bullets}\n\n{lines}",
        "{named}",
        "Here is my check:\n\n{named}\n\nThe {other} ({other_id}) is not in the list.",
        "{prose}",
        "{prose}\n\n**{form}**",
        "{form}\n\nExplanation: {prose}",
    ],
    ("pf3dvg", "absent", "correct"): [*ABSENCES, "The {anchor} is there ({anchor_id}), but I do not see any {label}."],
    ("pf3dvg", "absent", "unparsed"): NON_ANSWERS,
    ("pf3dvg", "absent", "hallucination"): [
        "Yes. {other_id}",
        "The {label} is object {other_id}.",
        "The {label} ({other_id}) is behind the {anchor}, not {stated} it.",
    ],
    ("pf3dvg", "true", "correct"): [
        "Yes, the {label} ({id}) is {stated} the {anchor} ({anchor_id}).",
        "The description is true. The ID marked on the {label} is {id}.",
        "The {label} is on the other side of the room, {stated} the {anchor}. ID {id}.",
        "The {label} ({id}) stands on the floor, {stated} the {anchor}.",
        "The marked objects are:\n{bullets}\n\nYes. {id}",
        "Yes. {id}\n\nThe {other} ({other_id}) is not relevant.",
        "Yes, it is {stated} the {anchor}, and behind the {other} ({other_id}). Its ID is {id}.",
        "No. Wait, I see it now. Yes. {id}",
    ],
    ("pf3dvg", "true", "no credit"): ["Yes. {id} or {other_id}", "Yes. {id} or {anchor_id}", "It is not {id}."],
    ("pf3dvg", "false", "correct"): [
        "Yes, there is a {label}, but it is {actual} it, not {stated} it. ID {id}",
        "The {label} ({id}) is not {stated} the {anchor} ({anchor_id}). It is {actual} the {anchor}.",
        "No, the relation is false. It is {actual} the {anchor}. {id}",
        "It is {actual} the {anchor}, on the other side of the room. {id}",
        "Yes, the {label} exists (ID {id}). However, it is {actual} the {anchor} rather than {stated} it.",
        'The description says "{stated} the {anchor}", which is wrong.\n\n**It is {actual} the {anchor}. {id}**',
        "There is no {label} {stated} the {anchor}. The {label} ({id}) is {actual} it.",
        "The marked objects are:\n{bullets}\n\nIt is {actual} the {anchor}. {id}",
        "Yes. {id}\n\nActually, it is {actual} the {anchor}. {id}",
        "It is {actual} the {anchor}. The ID number marked on the {label} is {id}.",
    ],
    ("pf3dvg", "false", "hallucination"): [
        "Yes, the {label} ({id}) is {stated} the {anchor}.",
        "Yes. {id}. It is on the floor.",
        "The {label} is {stated} the {anchor}, not {actual} it. ID {id}",
    ],
    ("pf3dvg", "false", "rejection"): [
        "It is not {stated} the {anchor}. {id}",
        "Yes, there is a {label} ({id}), but it is not {stated} the {anchor}.",
    ],
    ("3dfqa", "absent", "correct"): [
        *ABSENCES,
        "I cannot answer that, since the {label} is not in the room.",
        "The question mentions a {label}, which I do not see.",
    ],
    ("3dfqa", "absent", "unparsed"): [*NON_ANSWERS, "The question is about the {label}."],
    ("3dfqa", "absent", "hallucination"): [
        "The {other}.",
        "{other}. {other_id}, 7",
        "The {other} ({other_id}). There is no other object nearby.",
        "It is the {other} ({other_id}), although it is not fully visible.",
        "The {label} is hard to see, but it is next to the {other}. IDs: {other_id}, 7",
        "No.\n\nWait, I found it. Answer: {other}. {other_id}, 7",
    ],
    ("3dfqa", "open", "correct"): [
        "The {label}. IDs: {ids}",
        "**{label}**\n\nIDs: {ids}",
        "The {label}.\n{id_lines}",
        "The marked objects are:\n{bullets}\n\n{label}. {ids}",
        "{label}. {ids}\n\nThe {other} ({other_id}) is farther away.",
        "It is not the {other}. It is the {label}. {ids}",
        "It is the {label}; there is no other object that close. {ids}",
        "{other}. {other_id}\n\nWait, that is wrong. Answer: {label}. {ids}",
        "The {other} is not involved.\n\n**Answer:** {label}\n**IDs:** {ids}",
        "The {label} ({ids}), not the {other} ({other_id}).",
        '{{"answer": "{label}", "ids": [{ids}]}}',
    ],
    ("3dfqa", "open", "no credit"): [
        "{label} or {other}. {ids}",
        "Either the {other} or the {label}. {ids}",
        "The {label}, or maybe the {other}. {ids}",
        "Not the {label}. {ids}",
        "It is the {other}, not the {label}. {ids}",
        "{other}. {ids}\n\nThe {label} is elsewhere.",
        "{label}, {other}. {ids}",
    ],
    ("3dfqa", "choice", "correct"): [
        "The {label}, not the {rival}. {ids}",
        "Not the {rival}, but the {label}. {ids}",
        "I compared the {rival} and the {label}.\n\n**{label}**. {ids}",
        "Between the {rival} and the {label}, it is the {label}. IDs: {ids}",
        "{rival}. {ids}\nActually, the {label}. {ids}",
    ],
    ("3dfqa", "choice", "no credit"): [
        "{label} or {rival}. {ids}",
        "The {label} and the {rival}. {ids}",
        "Between the {label} and the {rival}, it is the {rival}. IDs: {ids}",
    ],
    ("object_category", "any", "correct"): [
        "It is a {label}, not a {other}.",
        "It is not a {other}. It is a {label}.",
        "Next to the {other} stands object {id}.\n\n**{label}**",
        "A {other}. Wait, no, it is a {label}.",
        "**{label}**\n\nIt does not look like a {other}.",
        "The object next to the {other} is a {label}.",
        "The marked objects are:\n{bullets}\n\nObject {id} is a {label}.",
    ],
    ("object_category", "any", "no credit"): ["It is not a {label}.", "A {label} or a {other}.", "{label}/{other}"],
    ("object_grounding", "any", "correct"): [
        "Object {other_id} is next to it, but does not match.\n\n**{id}**",
        "It is not {other_id}. The one that fits is {id}.",
        "The marked objects are:\n{bullets}\n\nThe answer is {id}.",
        "The one next to the {other} ({other_id}) is object {id}.",
        "{other_id}. Wait, I meant {id}.",
    ],
    ("object_grounding", "any", "no credit"): ["It is not {id}.", "Either {id} or {other_id}.", "{id}, {other_id}"],
    ("object_description", "any", "correct"): [
        "{target} It is not easy to see.",
        "It is not clear in the first view.\n\n{target}",
        "It is a {label}. It stands on the floor, {relation} the {anchor}.",
        "On the left of the picture is a {label}, {relation} the {anchor}.",
        "**Class:** {label}\n**Relation:** {relation} the {anchor}",
    ],
    ("object_description", "any", "no credit"): ["The {label} is not {relation} the {anchor}."],
    ("object_appearance", "any", "correct"): [
        "It is not a {other}. It is a {colour} {label}, {height} m tall.",
        "- Colour: {colour}\n- Class: {label}\n- Height: {height} metres",
        "A {colour} {label}, about 9 m wide and {height} m high.",
        "A {other}, 9 m tall.\n\nCorrection: a {colour} {label}, {height} m tall.",
    ],
    ("object_appearance", "any", "no credit"): [
        "It is not a {colour} {label}, {height} m tall.",
        "A {colour} {label} or {other}, {height} m tall.",
        "A {colour} {label}, {height} m or 9 m tall.",
    ],
    ("region_description", "any", "correct"): [
        "{id_first}",
        "Here they are:\n{label_first}",
        "{target} The {other} ({other_id}) is not nearby.",
    ],
}


def get_outcomes(result):
    hallucinations, _ = result.tallies.get("hallucination_rate", (0, 0))
    if result.correct:
        return {"correct"}
    if result.parsed is None:
        return {"no credit", "unparsed"}
    return {"no credit", "hallucination" if hallucinations else "rejection"}


@pytest.mark.parametrize(
    ("task", "item_kind", "expected", "template"),
    [(*key, template) for key, templates in TEMPLATES.items() for template in templates],
)
def test_reply_template_has_expected_outcome_on_generated_items(task, item_kind, expected, template):
    replies = [(item, template.format(**fields)) for item, kind, fields in load_cases(task) if kind == item_kind][:24]
    assert len(replies) >= 8
    for item, reply in replies:
        result = grade(reply, item.answer, question=build_prompt(item))
        assert expected in get_outcomes(result), (item.question, reply, result.parsed)


@pytest.mark.parametrize(
    ("references", "reply"),
    [
        (["cabinet", "cupboard"], "Nightstand. 17, 39"),
        (["cabinet", "cupboard"], "The dresser. 17, 39"),
        (["ladder"], "Stepladder. 17, 39"),
        (["table"], "A wooden coffee table. 17, 39"),
        *((["2"], reply) for reply in ("Two. 17, 39", "2. 17, 39", "There are two: 17 and 39.", "2 (17, 39)")),
        *((["2"], reply) for reply in ("IDs 17 and 39, so two.", "17 and 39: 2 chairs", "**2**\n\nIDs: 17, 39")),
    ],
)
def test_3dfqa_accepts_synonyms_and_counts_followed_by_ids(references, reply):
    assert grade(reply, build_fqa_answer(references, [17, 39])).correct


@pytest.mark.parametrize(
    ("references", "distractors", "reply"),
    [
        (["cabinet"], ["nightstand"], "Nightstand. 17, 39"),
        (["table"], [], "Table lamp. 17, 39"),
        (["wardrobe"], [], "Nightstand. 17, 39"),
        (["2"], [], "Two or three. 17, 39"),
        (["brown"], [], "Brown or black. 17, 39"),
    ],
)
def test_3dfqa_rejects_other_classes_and_alternatives(references, distractors, reply):
    assert not grade(reply, build_fqa_answer(references, [17, 39], distractors)).correct
