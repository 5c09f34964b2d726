"""Replies in many formats, each with its expected `parsed` value. None means unparsed."""

from dataclasses import replace

import pytest

from pgt_bench.errors import InputError
from pgt_bench.parsing import asks_for, grade, strip_reasoning
from pgt_bench.types import Answer, Grade


def build_option_answer(*texts):
    return Answer("option", "A", texts)


def build_word_answer(*choices):
    return Answer("word", choices[0], choices)


OBJECTS = build_option_answer("lamp", "table", "potted plant", "books")
SIDES = build_option_answer("left", "right")
COUNTS = build_option_answer("3", "0", "2", "1")
CAPTIONS = build_option_answer(
    *(f"A mug {relation} a desk" for relation in ("on", "under", "to the left of", "to the right of"))
)
DEPTH = build_option_answer("B is closer", "A is closer")
CIRCLES = build_option_answer("C", "A", "F")
FARTHER, CLOSER = ({"details": {"asks": direction}} for direction in ("farther", "closer"))
RELATION = build_word_answer("left", "right", "on", "under")
YES_NO = build_word_answer("yes", "no")
LABEL = Answer("label", "A", ("A", "B", "C", "D", "I"))
NUMBER = Answer("number", "3")
POINT = Answer("point", "[0.25, 0.5]", details={"tolerance": 0.1, "size": [640, 480]})
TEXT = Answer("text", "Two red cars")

PARSE_CASES = {
    "the farther is asked for": (
        replace(build_word_answer("barrel", "cat"), **FARTHER),
        {
            "cat": [
                "The cat is farther away. The barrel is closer.", "Cat. The barrel is closer.",
                "The barrel is closer to the teddy bear, while the cat is farther away.",
                "The cat is farther from the teddy bear, as the barrel is closer to it.",
                "The cat is farther away from the teddy bear than the barrel.", "The barrel is closer, so the cat.",
                "The closer one is the barrel and the farther one is the cat.",
            ],
            None: [
                "The barrel is closer to the teddy bear than the cat.", "The barrel is next to the teddy bear.",
                "The barrel stands a little bit nearer.", "Closer: the barrel",
            ],
        },
    ),
    "the farther label": (
        replace(Answer("label", "X", ("X", "Y")), **FARTHER),
        {
            "X": ["Point X is farther away from the camera than point Y."],
            None: ["Point X is on the back wall, while point Y is closer to the camera."],
        },
    ),
    "the farther box": (
        replace(build_word_answer("blue", "red"), **FARTHER),
        {
            "red": ["The object in the red box is farther away than the object in the blue box."],
            None: ["The object in the blue box is closer."],
        },
    ),
    "the closer is asked for": (
        replace(OBJECTS, **CLOSER),
        {
            "A": ["The table is farther away, and the lamp is closer."],
            None: ["The table is farther away.", "The table is farther than the lamp.", "The table is far from it."],
        },
    ),
    "no direction is recorded": (OBJECTS, {"A": ["The table is farther, the lamp is closer"]}),
    "the nearest ring": (
        replace(Answer("label", "E", ("A", "B", "E")), **CLOSER),
        {
            "E": [
                "Among A, B, and E, ring E lies the shortest distance from ring D.",
                "- D to A: 210\n- D to B: 180\n- D to E: 90\n\nThe shortest distance is to **E**.",
            ],
        },
    ),
    "the ring of the same colour": (
        Answer("label", "P", ("A", "J", "P")),
        {
            "P": [
                "The ring colored like H is P.", "Ring H is red. Ring P is also red.",
                "P has the same color as H, while A is blue and J is green.",
                "H is red. A is blue. J is also blue. P is red.",
            ],
            None: ["Ring H is red. Ring A is blue."],
        },
    ),
    "counts among distractors": (
        NUMBER,
        {
            "5": [
                "There are 5 purple arrows out of a total of 12.", "Of the 12 arrows, 5 are purple.",
                "There are 12 arrows in total, of which 5 are purple.", "There are 12 arrows. 5 are purple.",
                "There are 5 purple arrows, one of which points left.", "Let me count each one: I find 5.",
                "I see 4... wait, there's one more in the corner. 5", "There are 5 cats: 2 black and 3 white.",
                "2 purple arrows at the top and 3 below, so 5 purple arrows in total.",
            ],
            None: [
                "I see 4. Wait, there's one more.", "5 purple arrows and 7 green ones, for a total of 12.",
                "There are 5 cats in total, of which 2 are black.",
            ],
        },
    ),
    "right as an interjection": (
        RELATION,
        {"left": ["Right, so the blue dot is left of the green."], None: ["Right, the blue dot is left of the green."]},
    ),
    "claims": (
        build_word_answer("true", "false"),
        {"true": ["The claim is accurate."], "false": ["True or false: false", "The claim is not accurate."]},
    ),
    "scales of a point": (
        POINT,
        {
            "[0.64, 0.7]": ["[640, 700]", "x = 328/512 ≈ 0.64, y = 358/512 ≈ 0.70"],
            "[0.16, 0.24]": ["(160, 240) on a 0-1000 grid"],
            "[0.25, 0.5]": ["(160, 240) in pixels"],
            None: ["(160, 240)", '[{"point_2d": [160, 240]}]', '[{"point": [700, 640]}]', "(700, 240) in pixels"],
        },
    ),
    "letter forms": (
        OBJECTS,
        {
            "B": [
                "B", "b", "B.", "(b)", "[B]", "B)", " Answer: B", "**B**", "__B__", "`B`", "'B'", "Option B",
                "B\nQuestion: Which is red?\nA. cup\nB. pot\nAnswer: A",
                "b. table", "<B>", "The table (option B) is closer than the lamp (option A).",
                "The answer is (B).", "the answer is b", "Answer: $B", "Answer - B", "ANSWER:B", "### Answer\n\nB",
                "<s> B</s>", "B<|im_end|>", "B<end_of_utterance>", "<b>B</b>", "Assistant: B", "B B B B", "\uff22",
                r"$\boxed{B}$", r"So we get \[ \boxed{\text{(B) table}} \]", r"\(\textbf{B}\)", "B is correct.",
                "<answer>B</answer>", "A is far. <answer> B </answer>", "<|begin_of_box|>B<|end_of_box|>",
                '{"answer": "B"}', '```json\n{"reason": "A is far away", "answer": "B"}\n```', '["B"]',
                "{'answer': 'B', 'why': 'the lamp is small'}", "答案\uff1aB", "答案是B。", "我选B",
                "正确选项为\uff08B\uff09",
                "The lamp is small. The books are red.\n\nB", "B\nUser: and now?\nAnswer: C", "La réponse est B.",
                "The best option for this question is B, as the lamp is far.", "I think it's B", "B - table",
            ],
        },
    ),
    "letters among others": (
        OBJECTS,
        {
            "A": ["Both look near, yet I pick (A).", "A because the table is far", "B is red. Answer: A", "A is."],
            "C": [
                "I choose C. A and B lie farther off.", "Answer: C", "Not A, but C.", "The answer is not B; it is C.",
                "A is wrong. B is incorrect. C is the correct answer.", "C rather than D", "The answer is C, not A.",
                "If it were taller, the answer would be A. As it is, I pick C.", "C. The table hides the lamp.",
                "I can't be certain, but my best guess is C.", "Option A shows a lamp, so the answer is option C.",
            ],
            None: [
                "A or B", "A, B", "(A) and (C)", "The answer is either B or C.", "Answer: B/C", "E", "Answer: (F)",
                "B, or maybe C", "Not B", "B?", "The answer is A, B, C", "Both A and B are correct.", "ABCD", "2",
                r"$\boxed{A}$ or $\boxed{B}$", "Answer: A and B are both near", "A T-shirt", "A 3D scene.",
            ],
        },
    ),
    "option text": (
        OBJECTS,
        {
            "A": ["Lamp.", "A lamp", "The lamp is closer to the books than the table."],
            "B": [
                "A table is closer.", "Answer: A table", "It is a table", "TABLE", "A small table, I think.",
                "The lamp hangs high. The table is low. Therefore, the table.", "It is not the lamp but the table.",
                "The lamp is in the corner, and the table (blue box) appears much closer.",
            ],
            "C": ["the potted plants"],
            "D": ["The book."],
            None: [
                "(A) table", "Answer: B. lamp", "The lamp and the table.", "vegetable", "A dog sits there.",
                "The lamp is farther away than the table.", "The lamp is red. The table is blue.",
                "There is no lamp here.", "The picture does not show a lamp.", "Lamp: far\nTable: near",
            ],
        },
    ),
    "refusals": (
        OBJECTS,
        {
            None: [
                "", " \n", "I cannot tell.", "I'm sorry, I can't help with the lamp.", "None of the above.", "N/A",
                "It is impossible to determine whether B is nearer.", "Answer: I don't know", "Answer:", "无法确定",
            ],
        },
    ),
    "hedges": (OBJECTS, {"B": ["It is hard to tell, but the table seems closer."], None: ["Unclear, but a lamp."]}),
    "self-corrections": (
        SIDES,
        {
            "A": ["A. Wait, let me check B. No, that fails.", "A. The mug is actually far from the right edge."],
            "B": [
                "A. Wait, no, B.", "Answer: A\nOn second thought, it is B.", "Left. Actually, it's on the right.",
                "The answer is A. Hmm, that was hasty. Final answer: B", "A... sorry, I meant B", "A. No, B.",
                "The answer is B.\nThe wrong answer is A.", "B. Actually, the left one is small.",
            ],
            None: ["A right", "A) right", "The answer is A. Actually, I cannot tell.", "A. Wait, A is wrong."],
        },
    ),
    "echoed options": (
        SIDES,
        {
            "A": ["A. left\nB. right\nAnswer: A", "(A) left is correct\n(B) right is not"],
            "B": ["(A) left\n(B) right\nB", "Options: (A) left, (B) right. The mug is on the right."],
            None: ["(A) left\n(B) right", "A. left B. right", "Where is it? (A) left (B) right", "A\nB"],
        },
    ),
    "options that are digits": (
        COUNTS,
        {
            "A": ["3", "A 3", "Three.", "There are 3 chairs, and the red one is broken."],
            "B": ["There are no chairs.", "None", "zero"],
            "C": ["2", "C. 2", "(C) two", "I count two of them in this 3D scene."],
            None: ["7", "2 or 3", "(A) 2", "There are 12 chairs.", "2.5"],
        },
    ),
    "captions": (
        CAPTIONS,
        {
            "A": ["A", "A mug on a desk", "A. A mug on a desk", "The mug is on top of the desk."],
            "B": ["A mug under a desk", "Answer: A mug under a desk.", "beneath", "B) A mug under a desk",
                  'The best caption is "A mug under a desk".'],
            "C": ["The mug is to the left of the desk.", "Left.", "It is on the left"],
            None: ["A mug", "(A) A mug under a desk", "The desk is to the left of the mug."],
        },
    ),
    "options that hold letters": (
        DEPTH,
        {"A": ["A", "(A) B is closer", "B is closer.", "Point B lies nearer."], "B": ["B.", "A is closer", "point A"]},
    ),
    "options that are letters": (
        CIRCLES,
        {"A": ["A", "(A) C", "Circle C"], "B": ["B. A", "circle A"], "C": ["C", "F"]},
    ),
    "options that are prefixes": (
        build_option_answer("red", "red box", "dark red box"), {"A": ["red"], "B": ["The red box."]}
    ),
    "options in other scripts": (build_option_answer("左边", "右边", "über"), {"B": ["杯子在右边。"], "C": ["ÜBER"]}),
    "options that are yes and no": (build_option_answer("yes", "no"), {"A": ["True"], "B": ["No, it is not.", "B no"]}),
    "relations": (
        RELATION,
        {
            "left": [
                "Left.", "It is on the left", "on the far left side", "That's right, it is to the left.", "左边",
                "The right answer is left.", "It is not on the right, it is on the left.", '{"relation": "left"}',
                "The mug is left of the plate, which is on the right side of the picture.", "the left-hand side",
                "Is it left or right? Left.", "Based on the image, left",
            ],
            "right": ["right", "The mug is to the right of the plate.", "Right, next to the plate"],
            "on": ["On.", "on top of the table", "The mug is on the table.", "Based on the photo, it is on the desk."],
            "under": ["Beneath", "below it", "It is right under the table.", "On the rug, underneath the desk."],
            None: [
                "left or right", "not left", "It isn't to the left of the plate.", "in front", "that's right",
                "left, right, on or under", "Neither left nor right", "bright", "on or under",
                "It is to the left of the plate or on the right.", "It depends on your view.",
            ],
        },
    ),
    "height": (
        build_word_answer("above", "below"),
        {"above": ["On top.", "It is higher", "over it"], "below": ["under", "Bottom"]},
    ),
    "depth": (
        build_word_answer("in front", "behind"),
        {"in front": ["Front", "It is in front of the cup.", "in-front"], "behind": ["in back of it"], None: ["on"]},
    ),
    "yes and no": (
        YES_NO,
        {
            "yes": ["Yes, it is north of the dot.", "TRUE", "Yes, there is no gap.", "是的。", "Correct.", "Yes it is"],
            "no": [
                "No.", "no it isn't", "False", "That is not true.", "The statement is incorrect.", "不是", "Incorrect",
                "No, that would be true of the cup.", "The statement that the cup is left of the box is false.",
            ],
            None: ["Yes and no.", "yes/no", "Nobody knows", "No idea.", "There is no way to tell.", "Maybe", "这是猫"],
        },
    ),
    "true and false": (
        build_word_answer("true", "false"), {"true": ["Yes.", '{"answer": true}'], "false": ["No", "Not true"]}
    ),
    "labels": (
        LABEL,
        {
            "A": ["A", "a", "Circle A.", "A is nearest."],
            "B": ["A circle labelled B", "I see B", "The circle closest to C is B.", "B is closer to C than D is.",
                  "Circle K has the same colour as circle B.", "B has the same colour as K."],
            "I": ["I", "Answer: I", "I is the nearest."],
            None: ["Z", "B and C", "A red circle", "I cannot see it"],
        },
    ),
    "numbered labels": (Answer("label", "1", ("1", "2", "12")), {"12": ["Box 12", "twelve"], None: ["3", "1 or 2"]}),
    "numbers": (
        NUMBER,
        {
            "3": [
                "3", "3.", "03", "3.0", "Three", "There are three red circles.", "三个", "图中一共有3个圆。",
                r"\boxed{3}", "There are three circles, one in each corner.",
                '{"count": 3}', "2 + 1 = 3", "Two on the left and one on the right, for a total of 3.", "3 circles",
                "1. a dot at the top\n2. a dot below\nThere are 3 dots.", "Not 4 but 3", "The 2nd row holds 3.",
                "3. One of them is small.", "There are 3 red circles: one at the top and two below.",
                "There are 3 circles, at (0.1, 0.2), (0.5, 0.5) and (120, 40).",
            ],
            "0": ["None.", "There are no red circles.", "zero", "No red circles are visible.", "No dots; 2 boxes."],
            "1": ["One.", "There is one circle.", "1. It is at the top."],
            "21": ["twenty-one", "Twenty one", "二十一"],
            "1200": ["1,200"],
            "-3": ["-3"],
            None: ["3 or 4", "3-4", "between 3 and 4", "several", "2 red and 3 blue", "someone", "more than 3",
                   "1, 2, 3"],
            "105": ["one hundred and five"],
        },
    ),
    "points": (
        POINT,
        {
            "[0.25, 0.5]": [
                "[0.25, 0.5]", "(.25,.50)", "0.25, 0.5", "0.25 0.5", "x=0.25, y=0.5", "y: 0.5, x: 0.25", "(25%, 50%)",
                '{"x": 0.25, "y": 0.5}', '[{"point_2d": [250, 500], "label": "dot"}]', "(160px, 240px)",
                r"$\left(0.25,\ 0.5\right)$", "With (0, 0) at the top left, the answer is (0.25, 0.5).",
                "It is at (160, 200) in pixels, or (0.25, 0.5) as fractions.", '<point x="25" y="50">dot</point>',
                "The x-coordinate is 0.25 and the y-coordinate is 0.5.", '{\n  "x": 0.25,\n  "y": 0.5\n}',
                "With (0, 0) at the top left and (1, 1) at the bottom right, the dot is at (0.25, 0.5).",
                '<points x1="160" y1="240" alt="dot">dot</points>', "25% from the left and 50% from the top",
            ],
            "[1, 0]": ["(1, 0)"],
            None: [
                "0.25", "(25, 50)", "(1700, 240)", "(0.25, 240)", "(-0.2, 0.5)", "[0.1, 0.2, 0.3, 0.4]", "[x, y]",
                "(0.1, 0.2) or (0.3, 0.4)", "0.1 0.2 0.3 0.4",
            ],
        },
    ),
    "open text": (
        TEXT,
        {
            "2 red cars": ["two red cars", "The 2 red cars.", "**Answer:** two RED cars!", "Answer: 2 red cars. Old."],
            "3 blue cars": ["Three blue cars"],
            None: ["", "I cannot tell.", "...", "Not two red cars", "Two red cars and a bus"],
        },
    ),
    "thinking": (
        SIDES,
        {
            "B": ["<think>The answer is A.\n\nNo.</think>\nB", "maybe left</think>right", "B <think>or A?</think>"],
            None: ["<think>It could be B", "<think>B</think>", "<think>A</think>B<think>or rather"],
        },
    ),
}  # fmt: skip


@pytest.mark.parametrize(
    ("answer", "reply", "expected"),
    [
        pytest.param(answer, reply, expected, id=f"{topic}: {reply}")
        for topic, (answer, table) in PARSE_CASES.items()
        for expected, replies in table.items()
        for reply in replies
    ],
)
def test_grade_parses_expected_answer(answer, reply, expected):
    assert grade(reply, answer).parsed == expected


@pytest.mark.parametrize(
    ("answer", "reply", "expected"),
    [
        (OBJECTS, "B. The table is much", "B"),
        (OBJECTS, "B", "B"),
        (OBJECTS, "The answer is B because the", "B"),
        (OBJECTS, "B table\n\nThe table is", "B"),
        (OBJECTS, "A", None),
        (OBJECTS, "At first glance I think the answer is A. But I should check", None),
        (OBJECTS, "The lamp is big, so the answer is A. The table", None),
        (OBJECTS, "A. lamp would have to be higher. Let me check the", None),
        (TEXT, "At first glance the answer is two red cars. Checking the", None),
        (OBJECTS, "The lamp stands near the", None),
        (OBJECTS, "Let us look at (A) first, which", None),
        (OBJECTS, "(A) lamp: it is small.\n(B) table: it", None),
        (OBJECTS, "The answer is B or", None),
        (OBJECTS, "The answer is B. Wait, let me", None),
        (OBJECTS, "The lamp, which is marked in red,", None),
        (RELATION, "Left. The mug is", "left"),
        (RELATION, "The plate is on the left. The mug", None),
        (RELATION, "On", None),
        (YES_NO, "Yes, the mug is to the", "yes"),
        (NUMBER, "3\n\nI can see", "3"),
        (NUMBER, "The answer is 1", None),
        (NUMBER, "1. First find the red", None),
        (NUMBER, "I see 2 circles at the top and", None),
        (POINT, "[0.25, 0.5] is where the", "[0.25, 0.5]"),
        (POINT, "x=0.25, y=0.5", None),
        (TEXT, "Answer: two red cars\nThey are", "2 red cars"),
        (TEXT, "There are two", None),
        (TEXT, "Two red cars", None),
    ],
)
def test_truncated_reply_is_parsed_only_if_answer_comes_first(answer, reply, expected):
    assert grade(reply, answer, cut_off=True).parsed == expected


@pytest.mark.parametrize(
    ("answer", "reply", "correct"),
    [
        (build_word_answer("on", "left"), "It is on the left", False),
        (NUMBER, "<think>one\n\ntwo</think>3", True),
        (NUMBER, "13", False),
        (POINT, "(0.35, 0.5)", True),
        (POINT, "(0.33, 0.58)", False),
        (TEXT, "two red cars.", True),
        (TEXT, "I see two red cars and a bus", False),
        (Answer("text", "3.5"), "35", False),
        (Answer("text", "C++"), "C", False),
        (Answer("text", "vitamin A"), "vitamin", False),
        (Answer("text", "A"), "the", False),
        (Answer("text", "A"), "Answer: a", True),
        (Answer("text", "unclear"), "Unclear.", True),
    ],
)
def test_grade_compares_parsed_answer_with_target(answer, reply, correct):
    assert grade(reply, answer).correct is correct


@pytest.mark.parametrize(
    ("question", "details"),
    [
        ("Which is nearest to the bed?", {"asks": "closer"}),
        ("Which ring lies the shortest distance from D?", {"asks": "closer"}),
        ("Which is further away?", {"asks": "farther"}),
        ("Is the cup closer or farther?", {}),
        ("Which lies farther left?", {}),
    ],
)
def test_asks_for_returns_question_direction(question, details):
    assert asks_for(question) == details


def test_pixels_are_unparsed_without_image_size():
    assert grade("(160, 240)", Answer("point", "[0.25, 0.5]", details={"tolerance": 0.1})) == Grade(None, False)


def test_unclosed_reasoning_differs_from_empty_reply():
    assert strip_reasoning("<think>so far") is None
    assert strip_reasoning("<think>done</think>\n") == ""


def test_escaped_surrogate_pair_leaves_encodable_text():
    assert grade(r'{"answer": "car \ud83d\ude97"}', TEXT).parsed.encode().startswith(b"car")


def test_unknown_answer_kind_error_suggests_name():
    with pytest.raises(InputError, match="Did you mean 'option'"):
        grade("A", Answer("options", "A"))
