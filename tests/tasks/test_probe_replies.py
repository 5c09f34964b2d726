import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pgt_bench.tasks.probes.parsing.grammar import (
    build_fqa_answer,
    build_hope_answer,
    build_hroc_answer,
    build_pf3dvg_answer,
)

from pgt_bench.parsing.kind_registry import get_answer_kind
from pgt_bench.prompts import list_baseline_replies
from pgt_bench.types import Answer

THREE_CLASSES = build_hope_answer(["piano", "chair", "sofa"], [[], [7, 2, 11], [4]])
ONE_CLASS = build_hope_answer(["chair"], [[2, 7]])
ABSENT = build_hope_answer(["piano"], [[]])
PAIRS = build_hroc_answer([3, 9], ["sink", "bed"], ["sink", "desk"])
ONE_PAIR = build_hroc_answer([9], ["bed"], ["washing machine"])
FACTUAL = build_pf3dvg_answer("supported-by", 3, anchor=5)
PARTIAL = build_pf3dvg_answer("supported-by", 3, ["farthest", "left"], anchor=5)
UNFACTUAL = build_pf3dvg_answer("supported-by", None)
COLOR = build_fqa_answer(["dark brown", "brown"], [10, 4])
TALLER = build_fqa_answer(["sofa", "couch"], [1, 2], distractors=["lamp"])
COUNT = build_fqa_answer(["2 beds", "2"], [5, 6])
NEAREST = build_fqa_answer(["piano"], [61, 65])
TWO_OF_THREE = build_hope_answer(["skateboard", "table", "bench"], [[14], [51], []])
UNANSWERABLE = build_fqa_answer()
ANSWERS = [THREE_CLASSES, ONE_CLASS, ABSENT, PAIRS, ONE_PAIR, FACTUAL, PARTIAL, UNFACTUAL, COLOR, COUNT, UNANSWERABLE]


def grade_reply(reply, answer, cut_off=False):
    return get_answer_kind(answer.kind).grade(reply, answer, cut_off)


def test_targets_follow_robin3d_grammar():
    assert THREE_CLASSES.target == "No; Yes. <OBJ002>, <OBJ007>, and <OBJ011>; Yes. <OBJ004>."
    assert PAIRS.target == "Yes; No, <OBJ009> is a desk."
    assert (FACTUAL.target, PARTIAL.target) == ("Yes. <OBJ003>.", 'It is "far from". <OBJ003>.')
    assert COLOR.target == "Dark brown. <OBJ004> and <OBJ010>."
    assert UNFACTUAL.target == UNANSWERABLE.target == "No."


@pytest.mark.parametrize("answer", ANSWERS, ids=lambda answer: answer.target)
def test_target_is_correct_and_round_trips(answer):
    grade = grade_reply(answer.target, answer)
    assert grade.correct
    assert grade_reply(grade.parsed, answer) == grade_reply(answer.target.lower(), answer) == grade


@pytest.mark.parametrize("label", ["no entry sign", "xbox 360", "black and decker", "стол", "a.c. unit"])
def test_target_is_correct_for_any_label(label):
    for answer in (build_hroc_answer([1, 2], ["bed", "bed"], [label, "bed"]), build_fqa_answer([label], [1, 2])):
        assert grade_reply(answer.target, answer).correct


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        (THREE_CLASSES, "No; Yes. 2, 7, 11; Yes. 4"),
        (THREE_CLASSES, "no;yes 11,7,2;yes 4"),
        (THREE_CLASSES, "No. Yes. 2, 7 and 11. Yes. 4."),
        (THREE_CLASSES, "No, Yes 2 7 11, Yes 4"),
        (THREE_CLASSES, "No; 2, 7, 11; 4"),
        (THREE_CLASSES, "1. No\n2. Yes. 2, 7, 11\n3. Yes. 4"),
        (THREE_CLASSES, "Here are my answers:\n- **Piano**: No\n- **Chair**: Yes (IDs 2, 7, 11)\n- **Sofa**: Yes (#4)"),
        (THREE_CLASSES, "Sofa: yes, <obj_4>; piano: no; chairs: OBJ002, OBJ007, OBJ011"),
        (THREE_CLASSES, "Piano: No. Chair: Yes. 2, 7, 11. Sofa: Yes. 4."),
        (THREE_CLASSES, "There is no piano. I see 3 chairs, marked 2, 7 and 11. The couch is object 4 in image 2."),
        (THREE_CLASSES, "The room has chairs (2, 7, 11) and a sofa (4), but no piano."),
        (THREE_CLASSES, "There are three chairs. Their IDs are 2, 7 and 11. 4 is a sofa. I can't see a piano."),
        (THREE_CLASSES, "I looked at 4 pictures of a piano room.\nAnswer: No; Yes. 2, 7, 11; Yes. 4"),
        (THREE_CLASSES, '{"piano": "No", "chair": "Yes. 2, 7, 11", "sofa": "Yes. 4"}'),
        (THREE_CLASSES, "Is there a piano? No.\nIs there a chair? Yes: 2, 7, 11.\nIs there a sofa? Yes: 4."),
        (build_hope_answer(["piano", "sink"], [[], []]), "No."),
        (build_hope_answer(["piano", "sink"], [[], []]), "There is no piano or sink in the room."),
        (build_hope_answer(["piano", "sink"], [[], []]), "The piano and the sink are not present."),
        (build_hope_answer(["piano", "sink"], [[], []]), "The room does not contain any of these items."),
        (build_hope_answer(["piano", "sink"], [[], [4]]), "Not present; present, ID 4"),
        (build_hope_answer(["desk", "desk lamp"], [[1], []]), "There is no desk lamp. The desk is number 1."),
        (ONE_CLASS, "Yes, there are 2 chairs: 2 and 7. No others."),
        (ONE_CLASS, "Yes.\n<OBJ002>\n<OBJ007>"),
        (ONE_CLASS, "Yes; 2; 7"),
        (ONE_CLASS, "Yes. 2\n7"),
        (ONE_CLASS, "Yes. 2, 7\nThey stand at the table (5)."),
        (TWO_OF_THREE, "Yes, 14; Yes, 51; No.\n\nThe skateboard (14) is on the floor near the table (51)."),
        (TWO_OF_THREE, "Yes; 14; Yes; 51; No"),
        (build_hope_answer(["dog", "radiator"], [[], []]), "Neither a dog nor a radiator is present."),
        (build_hope_answer(["dog", "radiator"], [[], []]), "No dog or radiator is visible."),
        (
            NEAREST,
            "The wheelchair is 65. Nearby are the piano (61) and bed (11). The piano is closest.\n\nPiano. 65, 61",
        ),
        (PARTIAL, "No.\nThe lamp (3) is far from the desk."),
        (ONE_CLASS, "002, 007"),
        (ABSENT, " No, there is no piano; object 3 is a desk."),
        (ABSENT, "The room does not contain a piano."),
        (PAIRS, "Yes; No, it is a desk"),
        (PAIRS, "Yes. No, 9 is a wooden desk with a lamp on it."),
        (PAIRS, "True\nFalse, it's a desk"),
        (PAIRS, "yes; no, desk"),
        (PAIRS, "Object 9 is not a bed, it is a desk. Object 3 is a washbasin."),
        (PAIRS, "<OBJ003> is a sink and <OBJ009> is a desk."),
        (PAIRS, "<OBJ003> is a sink: Yes\n<OBJ009> is a bed: No, it is a desk"),
        (PAIRS, "3: correct; 9: incorrect, it is actually a desk"),
        (build_hroc_answer([3, 9], ["sink", "bed"], ["sink", "bed"]), "Yes."),
        (ONE_PAIR, "No. It is a washer."),
        (ONE_PAIR, "It is not a bed but a washing machine."),
        (FACTUAL, "Yes, 3"),
        (FACTUAL, "3"),
        (FACTUAL, "Yes, the lamp (ID 3) is on the desk (ID 5), near the window."),
        (FACTUAL, 'It is "on top of". <OBJ003>.'),
        (PARTIAL, "It is far away from. 3"),
        (PARTIAL, "No, the lamp (3) is not on the desk; it is on the left of the desk."),
        (PARTIAL, "Based on the pictures, the monitor, object 3, is far from the desk."),
        (UNFACTUAL, "There is no lamp on the desk."),
        (UNFACTUAL, "No. There is no lamp near object 5."),
        (COLOR, "Brown. 4, 10"),
        (COLOR, "The chairs (objects 4 and 10) are brown."),
        (TALLER, "The couch (1) is taller than the lamp (2)."),
        (TALLER, "Of the lamp and the sofa, the sofa is taller. 1, 2"),
        (TALLER, "The lamp (2) is shorter than the sofa (1)."),
        (THREE_CLASSES, "The chairs stand around table 5.\nThe sofa is by the wall.\nNo; Yes. 2, 7, 11; Yes. 4"),
        (ONE_CLASS, "Yes. The chairs are labelled 2 and 7 respectively."),
        (COUNT, "2. 5 and 6."),
        (COUNT, "Two beds: <OBJ005>, <OBJ006>"),
        (COUNT, "There are 2 beds, 5 and 6."),
        (build_fqa_answer(["no"], [5]), "No. <OBJ005>."),
        (build_fqa_answer(["toilet paper"], [1, 2], distractors=["toilet"]), "The toilet paper. 1, 2"),
        (build_fqa_answer(["to left of piano"], [5]), "To the left of the piano. 5"),
        (UNANSWERABLE, "I cannot answer, because there is no lamp in this room."),
        (UNANSWERABLE, "The room doesn't have a lamp."),
    ],
)
def test_correct_reply_is_accepted_in_any_format(answer, reply):
    assert grade_reply(reply, answer).correct


@pytest.mark.parametrize(
    ("answer", "reply", "parsed"),
    [
        (THREE_CLASSES, "No; Yes. 2, 7; Yes. 4", "No; Yes. <OBJ002> and <OBJ007>; Yes. <OBJ004>."),
        (THREE_CLASSES, "Yes.", "Yes; Yes; Yes."),
        (THREE_CLASSES, "The sofa is 4.", "?; ?; Yes. <OBJ004>."),
        (ONE_CLASS, "Yes. 2, 7, 8", "Yes. <OBJ002>, <OBJ007>, and <OBJ008>."),
        (ABSENT, "There is a piano in the corner.", "Yes."),
        (PAIRS, "Yes; No.", "Yes; No."),
        (ONE_PAIR, "No, it is a", "No."),
        (PAIRS, "Yes; No, it is a desk lamp", "Yes; No, <OBJ009> is a desk lamp."),
        (PAIRS, "Yes; No, it is a chair or desk", "Yes; No, <OBJ009> is a chair or desk."),
        (ONE_PAIR, "No, it is a coffee machine.", "No, <OBJ009> is a coffee machine."),
        (FACTUAL, "Yes. 5", "Yes. <OBJ005>."),
        (PARTIAL, "Yes. 3", "Yes. <OBJ003>."),
        (PARTIAL, "It is under or far from. 3", 'It is "under" or "far from". <OBJ003>.'),
        (UNFACTUAL, 'It is "near". 3', 'It is "near". <OBJ003>.'),
        (COLOR, "Brown.", "Brown."),
        (COLOR, "Not brown, black. 4, 10", "Black. <OBJ004> and <OBJ010>."),
        (TALLER, "Lamp, then sofa. 1, 2", "Lamp then sofa. <OBJ001> and <OBJ002>."),
        (build_fqa_answer(["no"], [5]), "Piano. 5", "Piano. <OBJ005>."),
        (build_fqa_answer(["no"], [5]), "No.", "No."),
        (UNANSWERABLE, "Piano.", "Piano."),
        (UNANSWERABLE, "Brown.", "Brown."),
    ],
)
def test_incorrect_reply_is_parsed_and_rejected(answer, reply, parsed):
    grade = grade_reply(reply, answer)
    assert (grade.parsed, grade.correct) == (parsed, False)


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        *((answer, reply) for answer in ANSWERS for reply in ("", "I'm sorry, I can't help with that.", "Yes or No")),
        (THREE_CLASSES, "No; Yes. 4"),
        (THREE_CLASSES, "piano; chair; sofa"),
        (ABSENT, "No; Yes. 3"),
        (ABSENT, "Is there a piano?"),
        (ABSENT, "There is a bed, object 3."),
        (THREE_CLASSES, "No; No."),
        (ONE_PAIR, "The image is a rendering of a room."),
        (UNFACTUAL, "There is a bed in the room."),
        (UNANSWERABLE, 'If the room lacks an object named here, answer "No."'),
        (ABSENT, "I cannot see the image."),
        (PAIRS, "No."),
        (UNANSWERABLE, "asdf qwer"),
        (ONE_PAIR, "<OBJ009>"),
    ],
)
def test_ambiguous_reply_is_unparsed(answer, reply):
    grade = grade_reply(reply, answer)
    assert (grade.parsed, grade.correct) == (None, False)
    assert grade.tallies["part_accuracy"][0] == 0
    assert not {"hallucination_rate", "miss_rate", "yes_share"} & grade.tallies.keys()


def test_grade_returns_metric_tallies():
    assert grade_reply("Yes. 1; Yes. 2, 7; No.", THREE_CLASSES).tallies == {
        "part_accuracy": (0, 3),
        "verdict_accuracy": (1, 3),
        "hallucination_rate": (1, 1),
        "miss_rate": (1, 2),
        "yes_share": (2, 3),
        "id_f1": (4, 7),
    }
    assert grade_reply("", THREE_CLASSES).tallies["id_f1"] == (0, 4)
    assert grade_reply("Yes. 3", PARTIAL).tallies["hallucination_rate"] == (1, 1)
    assert grade_reply('It is "near". 3', UNFACTUAL).tallies["hallucination_rate"] == (1, 1)


def test_prior_reply_is_graded_with_reply():
    answer = Answer("hroc", PAIRS.target, details={**PAIRS.details, "prior_reply": "Yes; Yes."})
    tallies = grade_reply(PAIRS.target, answer).tallies
    assert (tallies["prior_accuracy"], tallies["prior_verdict_accuracy"]) == ((0, 1), (1, 2))


def test_truncated_reply_is_parsed_only_if_answer_is_complete():
    assert grade_reply("Yes. 2, 7. The chairs stand at a table with 4", ONE_CLASS, cut_off=True).correct
    assert grade_reply("Yes. 2, 7", ONE_CLASS, cut_off=True).parsed is None
    assert grade_reply("No; Yes. 2, 7, 11; Ye", THREE_CLASSES, cut_off=True).parsed is None


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        (
            build_hroc_answer([62], ["dog"], ["stroller"]),
            "The user says object 62 is a dog. Let me look at the views to find",
        ),
        (PAIRS, "Yes; No, it is not a bed. Looking closely it seems to be"),
        (NEAREST, "To find the object nearest to the skateboard, I first need to locate it in the views. Looking at"),
        (
            build_hope_answer(["exercise bike"], [[]]),
            "In the first view there is no exercise bike. In the second view I can see",
        ),
        (UNFACTUAL, "I need to check: if the room has no wheelchair, answer No. Looking at"),
    ],
)
def test_truncated_reasoning_is_unparsed(answer, reply):
    assert grade_reply(reply, answer, cut_off=True).parsed is None


@pytest.mark.parametrize("answer", ANSWERS, ids=lambda answer: answer.target)
def test_formatted_answer_is_parsed_despite_later_truncation(answer):
    assert grade_reply(f"{answer.target}\nThe room is seen from", answer, cut_off=True).correct


def test_baseline_replies_follow_requested_format():
    assert list_baseline_replies(THREE_CLASSES) == ("Yes; Yes; Yes.", "No; No; No.")
    for answer in ANSWERS:
        yes, no = (grade_reply(reply, answer).tallies["yes_share"] for reply in list_baseline_replies(answer))
        assert (yes[0], no[0]) == (yes[1], 0)


FRAGMENTS = ["Yes", "no", ";", ".", ",", " ", "\n", "7", "<OBJ003>", "chair", "is a", "not", "on", "?", "@", "9" * 5000]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3)).map("".join), st.booleans())
def test_any_text_can_be_graded(reply, cut_off):
    for answer in (THREE_CLASSES, PAIRS, PARTIAL, COUNT):
        grade = grade_reply(reply, answer, cut_off)
        assert all(0 <= hits <= trials for hits, trials in grade.tallies.values())
        assert grade.parsed is not None or not grade.correct
