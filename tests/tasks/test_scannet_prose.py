"""Free-form replies to the ScanNet benchmarks: the conclusion is read, then the official metric is applied."""

import pytest
from pgt_bench.tasks.scannet.parsing.grounding import format_box_reply, format_boxes_reply

from pgt_bench.parsing import grade
from pgt_bench.types import Answer
from tests.tasks.test_scannet_metrics import CAPTIONS, build_boxes_answer, build_caption_answer, build_short_answer

BOX = Answer(
    "box", format_box_reply(6), tuple(map(format_box_reply, range(30))), {"overlaps": [{"6": 1.0}], "by_iou": True}
)
POPE = Answer("pope_3d", "no", ("yes", "no"), {"subset": "random"})


@pytest.mark.parametrize(
    "reply",
    [
        "Object 0 is next to it, but does not match.\n\n**6**",
        "It is not 0. The one that fits is 6.",
        "<OBJ000> is a table. <OBJ006> matches the description.",
        "<OBJ000> is a table.\n\n6",
        "6\n\nObject 0 is the desk that it faces.",
        "**6**. Objects 0 and 3 are chairs too.",
        "The chair to the left of the desk (0) is object 6.",
        "The chair next to object 0 is 6.",
        "The desk is 0 and the window is 3. Therefore, the chair must be 6.",
        "There are 3 chairs: 0, 6 and 9. The one by the window is 6.",
        "Candidates:\n- 0: too far\n- 6: matches\n- 9: wrong colour\n\nFinal answer: 6",
        "0. Wait, no, 6.",
        "I first thought of 0, but it is actually 6.",
        "Object 6, rather than object 0.",
        "Neither 0 nor 3 fits. 6 does.",
        "Object 0 doesn't fit; object 6 fits best.",
        "Object 6 is not large, but it fits the description.",
        "It could be 0 or 6. I pick 6.",
        "In view 2 it carries the number 6.",
        "Predicted ID: 6",
        '{"reasoning": "0 is a desk", "id": 6}',
        "\\boxed{6}",
        "The description fits object 6, which is 2 m from object 0.",
    ],
)
def test_grounding_reads_the_concluding_id(reply):
    assert grade(reply, BOX).parsed == format_box_reply(6)


@pytest.mark.parametrize(
    "reply",
    [
        "Either 6 or 0.",
        "6 or 0",
        "6/0",
        "<OBJ006> or <OBJ000>",
        "Object 6, or maybe object 0.",
        "The chair (6) or the stool (0).",
        "It is not 6.",
        "Object 6 does not match.",
        "I don't think it is 6.",
        "None of them fits, not even 6.",
        "Answer: 6 or 0",
        "6. Wait, 6 is wrong.",
        "I cannot tell whether it is 6.",
    ],
)
def test_grounding_leaves_denials_and_alternatives_unparsed(reply):
    assert grade(reply, BOX).parsed is None


@pytest.mark.parametrize(
    ("reply", "ids"),
    [
        ("Yes. 1 and 2. Object 3 does not match.", [1, 2]),
        ("Object 3 is not brown.\n\nYes. 1, 2", [1, 2]),
        ("Yes, chairs 1 and 2, next to the table (5).", [1, 2]),
        ("Yes, object 1 fits. Object 1 is brown, and so is object 2.", [1, 2]),
        ("Objects 1 and 2 fit, but 3 does not.", [1, 2]),
        ("Yes. 3\n\nActually, 1 and 2.", [1, 2]),
        ("Yes, there are 2: 4 and 5.", [4, 5]),
        ("No. Object 3 is similar, but it is red.", []),
        ("Object 3 is a red chair. Nothing fits the description.", []),
        ("None of the objects match.", []),
        ("Objects 1 and 2 do not match.", []),
    ],
)
def test_multiple_grounding_reads_the_asserted_ids(reply, ids):
    assert grade(reply, build_boxes_answer({"1": 1}, {"2": 1})).parsed == format_boxes_reply(ids)


def test_multiple_grounding_gives_no_credit_for_alternatives():
    assert grade("Yes. 1 or 2", build_boxes_answer({"1": 1}, {"2": 1})).tallies["f1@0.5"] == (0, 1)


@pytest.mark.parametrize("kind", ["scanqa", "sqa3d"])
@pytest.mark.parametrize(
    ("question", "reply", "reference"),
    [
        ("Can I see the door?", "**No**\n\nIt can be seen in the second view.", "no"),
        ("Can I see the door?", "No, the wall hides it.", "no"),
        ("Is the door open?", "Yes, it is open.", "yes"),
        ("Is the door open?", "The door stands ajar, so yes.", "yes"),
        ("Is the door open?", "Yes. Wait, no.", "no"),
        ("What color is the chair?", "Brown. It is made of wood.", "brown"),
        ("What color is the chair?", "I looked at all four views.\n\n**Dark brown**", "dark brown"),
        ("What color is the chair?", "Brown (see view 2).", "brown"),
        ("What color is the chair?", "The chair is brown.", "brown"),
        ("What color is the chair?", "It is brown.", "brown"),
        ("What color is the chair?", "The answer is brown. The table is white.", "brown"),
        ("What color is the chair?", "Black.\n\nActually, brown.", "brown"),
        ("What color is the chair?", "Sure!\n\nBrown\n\nHope this helps!", "brown"),
        ("What is on the desk?", "A laptop is on the desk.", "laptop"),
        ("What is on the desk?", "Laptop - it is open.", "laptop"),
        ("What is on the desk?", "Laptop (object 12).", "laptop"),
        ("Where is the bin?", "The bin is under the desk.", "under the desk"),
        ("How many chairs are there?", "There are 4 chairs.", "4"),
        ("How many chairs are there?", "4\n\nThey are objects 1, 2, 5 and 7.", "4"),
        ("Which way should I turn?", "Left, because the door is on that side.", "left"),
        ("Is the number of chairs odd or even?", "The number of chairs is even.", "even"),
    ],
)
def test_short_answer_is_extracted_before_the_official_metric(kind, question, reply, reference):
    result = grade(
        reply, build_short_answer(kind, reference), question=f"{question}\nAnswer with one word or a short phrase."
    )
    assert result.tallies["em"] == (1, 1), result.parsed


@pytest.mark.parametrize("kind", ["scanqa", "sqa3d"])
@pytest.mark.parametrize(
    "reply",
    [
        "Not brown.",
        "The chair is not brown.",
        "Brown or black.",
        "Black.\n\nThe table is brown.",
        "Brown. Wait, black.",
    ],
)
def test_short_answer_gives_no_credit_for_denials_and_alternatives(kind, reply):
    result = grade(reply, build_short_answer(kind, "brown"), question="What color is the chair?")
    assert (result.tallies["em"], result.tallies["em_refined"]) == ((0, 1), (0, 1))


@pytest.mark.parametrize("reply", ["I cannot tell from these views.", "Sorry, I don't know."])
def test_short_answer_refusal_is_unparsed(reply):
    assert grade(reply, build_short_answer("sqa3d", "brown"), question="What color is the chair?").parsed is None


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("There are no pianos in the room.", "no"),
        ("The room does not appear to contain a piano.", "no"),
        ("I see a desk, but no piano.", "no"),
        ("**No**\n\nThere is a desk.", "no"),
        ("There is a piano by the wall.", "yes"),
        ("I can see two pianos, but no bench.", "yes"),
        ("There is a desk.", None),
        ("I cannot tell if there is a piano.", None),
        ("Yes or no", None),
    ],
)
def test_3d_pope_reads_statements_about_the_class_in_the_question(reply, expected):
    assert grade(reply, POPE, question="Are there any pianos in the room?\nAnswer yes or no.").parsed == expected


@pytest.mark.parametrize(
    "template",
    ["Here is a description of the object:\n\n{}", "Let me look at the views.\n\n**Answer:** {}", "**Caption:** {}"],
)
def test_caption_is_scored_without_its_preamble(template):
    assert grade(template.format(CAPTIONS[0]), build_caption_answer()) == grade(CAPTIONS[0], build_caption_answer())
