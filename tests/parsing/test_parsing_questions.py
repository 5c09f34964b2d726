"""Replies that are read with their question. Each table maps the expected `parsed` to replies; None is unparsed."""

import json
from pathlib import Path

import pytest
from PIL import Image

from pgt_bench.parsing import grade, strip_reasoning
from pgt_bench.parsing.conclusion import read_conclusion
from pgt_bench.scoring.samples import compute_item_digest, grade_item, regrade_sample
from pgt_bench.task_kit.user_items import load_user_items
from pgt_bench.types import Answer, Context, Item, Reply

NUMBER = Answer("number", "3")
PETS = Answer("option", "A", ("cat", "dog"))
FAILING_ROWS = [
    json.loads(line)
    for filename in ("failing_replies.jsonl", "reply_edge_cases.jsonl")
    for line in Path(__file__).with_name(filename).read_text(encoding="utf-8").splitlines()
]

CASES = [
    ("What colour is the mug?", Answer("text", "red"), {
        "red": [
            "The mug is red.", "It's red.", "It is a red mug.", "The colour of the mug is **red**.", "Red, I think.",
            "The mug in the image is red in color.", "The mug appears to be bright red.", "It is red, not blue.",
            "The mug is red with a white handle.", "The table is blue. The mug is red.", "It is not blue but red.",
            "The mug on the blue table is red.", "**Red**\n\nThe table under it is brown.", "Colour: red",
            "Let me look at the handle first.\n\nRed", "Blue. Wait, no, red.", "The mug is red and has a blue logo.",
            "Based on the image, the mug is red. I hope this helps!", "What colour is the mug? Red.", "A red mug.",
            "The mug is made of clay. It is red.", "The mug is red, while the plate is green.", '{"color": "red"}',
            "The image shows a red mug on a wooden desk.", "The mug's color is red.", "The mug is red and shiny.",
            "I would say it is red.", "The mug is red because the glaze reflects light.", "The cup is red.",
        ],
        "blue": [
            "The mug is blue.", "Blue", "The table is red, and the mug is blue.", "It is blue, not red.",
            "The mug next to the red plate is blue.", "Red. Actually, it is blue.", "The mug is blue with red dots.",
            "Answer: blue\nThe plate is red.",
        ],
        None: [
            "It is not red.", "It isn't red.", "It is red or blue.", "red, blue, green", "Red and blue.", "red/blue",
            "I don't think it is red.", "Is it red?", "What colour is the mug?", "The table is red.", "Not red",
            "I cannot tell whether it is red.", "It could be red, or maybe orange.", "red blue green yellow",
            "The mug is red. The mug is blue.", "Red\nBlue\nGreen", "The mug is on the table.", "Neither red nor blue",
            "It might be red, but it could also be pink.", "If it were red, I would say so.", "Anything but red.",
            "The mug is far from red.", "There is no red mug.", "The handle of the mug is red.", "Answer: red or blue",
        ],
    }),
    ("What is on the sofa?", Answer("text", "cat"), {
        "cat": [
            "A cat is on the sofa.", "There is a cat on the sofa.", "A black cat is sleeping on the sofa.", "Cats",
            "I can see a small cat.", "On the sofa is a cat.", "The animal on the sofa is a cat.",
            "A cat sits on the sofa.", "It is a cat. It has long whiskers.",
        ],
        "dog": ["A dog is on the sofa.", "There is a dog on the sofa.", "It's a dog."],
        None: ["A cat or a dog.", "There is no cat on the sofa.", "A cat and a dog", "It is a cat toy.", "The sofa."],
    }),
    ("What is the man holding?", Answer("text", "umbrella"), {
        "umbrella": ["The man is holding an umbrella.", "He holds a large umbrella in his hand."],
        "bag": ["He is holding a bag."],
        None: ["The man is standing under an umbrella.", "The woman is holding an umbrella."],
    }),
    ("What colour is the cup next to the red plate?", Answer("text", "red"), {
        "red": ["The cup next to the red plate is red.", "Red"],
        "white": ["The cup next to the red plate is white."],
        None: ["The cup is next to the red plate.", "The cup next to the red plate"],
    }),
    ("Is the door open or closed?", Answer("text", "open"), {
        "open": ["The door is open.", "It is open, not closed."],
        "closed": ["The door is closed.", "Closed"],
        None: ["Is the door open or closed", "open or closed"],
    }),
    ("Which is taller, the cat or the dog?", Answer("text", "cat"), {
        "cat": ["The cat is taller than the dog.", "The cat is taller."],
        None: ["The cat is shorter than the dog."],
    }),
    ("Which room is this?", Answer("text", "living room"), {
        "living room": ["This is a living room.", "It looks like the living-room of a flat."],
        "kitchen": ["This room is a kitchen."],
    }),
    ("Where is the key?", Answer("text", "on the table"), {
        "on table": ["The key is on the table.", "It is lying on the table, next to a cup."],
        "under table": ["The key is under the table."],
    }),
    ("What does the sign say?", Answer("text", "No entry"), {"no entry": ['The sign says "No Entry".']}),
    ("What colour is the cow?", Answer("text", "black and white"), {"black and white": ["It is black and white."]}),
    ("What colour is the wall?", Answer("text", "grey"), {"grey": ["gray", "The wall is light gray."]}),
    ("Where is the dot?", Answer("text", "centre"), {"centre": ["Center", "The dot is in the center of the image."]}),
    ("What is he wearing?", Answer("text", "T-shirt"), {"t shirt": ["tshirt", "He is wearing a white t-shirt."]}),
    ("Which blood group is on the card?", Answer("text", "A-"), {
        "a-": ["A-", "The blood group is A-.", "A negative"], "a": ["A"], "a+": ["A+"], "ab-": ["It is AB-."],
    }),
    ("What time is it?", Answer("text", "2:30"), {"2:30": ["It is 2:30."], "3:30": ["The time is 3:30."]}),
    ("How far is the door, in metres?", Answer("text", "2.5"), {
        "2.5": ["The distance is 2.5 m.", "2.50", "About 2.5 meters away.", "250 cm", "two and a half metres",
                "The door is 2.5m from the camera (about 8 feet).", "two point five"],
        "0.025": ["2.5 cm"], "25": ["25"], "3": ["The door is 3 m away."],
        None: ["2.5 or 3", "2-2.5 m", "It is not 2.5 m.", "2.5 kg", "more than 2.5 m"],
    }),
    ("How far is the door?", Answer("text", "2.5 m"), {
        "2.5 m": ["2.5 meters", "2.5", "It is 2.5 metres away.", "2.5m"], "0.762 m": ["2.5 feet"],
    }),
    ("What does the thermometer show?", Answer("text", "-3"), {
        "-3": ["-3 degrees", "minus three", "It shows \u22123°C.", "negative 3", "3 degrees below zero",
               "The answer is -3"],
        "3": ["3 degrees", "+3"],
    }),
    ("What share is shaded?", Answer("text", "1/2"), {
        "1/2": ["1/2", "One half", r"$\frac{1}{2}$", "½", "0.5", "Half of it is shaded."], None: ["1-2", "1, 2"],
    }),
    ("How many stars are there?", NUMBER, {
        "3": [
            "There are 3 stars and 2 circles.", "I see 2 circles and 3 stars.", "Figure 2 shows three stars.",
            "The number of stars is 3, and the number of moons is 2.", "Stars: 3\nCircles: 5", "1 + 2 = 3 stars",
            "There are 3 five-pointed stars.", "Each of the 3 stars has 5 points.", "There are 3 objects.",
            "Row 1 has 2 stars and row 2 has 1, so there are 3.", "I count **3**, among 10 shapes.",
            "There are 3 stars in 2 rows.", "Sure! There are 3 stars. Let me know if you need one more count.",
            "There are 3 stars. One is at the top and two are at the bottom.",
        ],
        "0": ["There is 1 circle, but no stars.", "I don't see any stars.", "There are 4 moons and not a single star.",
              "The picture does not contain any stars, only 2 moons.", "I cannot find any stars."],
        "1": ["A single star.", "There is only a lone star beside 4 moons."],
        "2": ["I see a pair of stars."],
        "12": ["a dozen", "3 rows of 4 stars: 3 x 4 = 12"],
        "100": ["a hundred"], "105": ["one hundred and five"], "2300": ["two thousand three hundred"],
        "1.5": ["one and a half"],
        None: [
            "There are 3 circles.", "2:30", "2k", "It is a poster of Apollo 11.", "I cannot see any image.",
            "2 stars are on the left. 3 are on the right.", "3 stars or 4 stars", "hundreds", "3 million",
            "None, I cannot see the image.", "**3** or 4",
        ],
    }),
    ("How many purple arrows are there?\nGive the count in digits only.", NUMBER, {
        "5": [
            "5 purple arrows and 7 green ones, for a total of 12.", "There are 7 green arrows and 5 purple arrows.",
            "There are 12 arrows in total. I count 5 purple arrows.",
            "2 purple arrows at the top and 3 purple arrows below, for a total of 5.",
        ],
        None: ["There are 7 green arrows.", "There are 2 purple arrows at the top and 3 at the bottom."],
    }),
    ("How many bars are over 40?", NUMBER, {
        "2": ["Two bars exceed 40.", "2 of the 5 bars are above 40.", "There are 5 bars. 2 bars are over 40.",
              "The values are 45 and 60, which makes 2 bars."],
        "40": ["There are 40 bars over 40.", "40"],
        None: ["Several bars are over 40."],
    }),
    ("How many cats are in the picture?", NUMBER, {
        "2": [
            "There are 2 cats: one black cat and one white cat.", "There are 3 animals: 2 cats and 1 dog.",
            "I see two cats. One cat is sleeping and the other is eating.", "There are no dogs, but there are 2 cats.",
            "There are two cats in the picture, one sitting on the chair and one on the floor.",
        ],
        None: ["There is one cat on the left and one cat on the right.", "There are no dogs.", "2%", "2x"],
    }),
    ("What animal is this?", Answer("text", "dog"), {
        "dog": ["This image shows a dog running in a park.", "It is a dog, specifically a beagle.", "Dog (beagle)",
                "It has fur and barks, so it is a dog.", "It is a dog, so it barks."],
        "cat": ["This is a cat, not a dog.", "A dog. Wait, no, a cat."],
        None: ["A hot dog", "Cat. Dog. Bird.", "1. cat\n2. dog", "It might be a dog. So it is a wolf."],
    }),
    ("What fruit is in the bowl?", Answer("text", "apple"), {
        "apple": ["The bowl contains apples.", "There are three red apples in the bowl.",
                  "I'm not sure about the rest, but the fruit is an apple."],
        None: ["The apple is next to the bowl.", "I doubt it is an apple.", "apple pie", "apple; orange; pear",
               "It is an apple. Actually it is not an apple.", "What fruit is in the bowl"],
    }),
    ("Which is heavier?", PETS, {None: ["The dog weighs less than the cat.", "The dog is lighter."]}),
    ("Which has more stripes?", PETS, {"A": ["The cat has more than the dog."], None: ["The cat has fewer stripes."]}),
    ("What sport is being played?", Answer("text", "tennis"), {
        "tennis": ["The man is playing tennis on a clay court.", "The game is tennis."],
        None: ["They are playing table tennis."],
    }),
    ("Is the cat taller than the dog?", Answer("word", "no", ("yes", "no")), {
        "no": ["The cat is shorter so the answer is no", "No, the cat is shorter than the dog."],
    }),
    ("How many people are there?", NUMBER, {"3": ["There are 3 men.", "Three people and one dog."]}),
    ("Remove the cubes. How many objects are left?", NUMBER, {
        "4": ["There are 7 objects. If we remove the 3 cubes, 4 objects are left.", "7 - 3 = 4"],
    }),
    ("What is the median of the numbers?", NUMBER, {"5": ["Sorted, they are 2, 5 and 9. The median is 5."]}),
    ("How many chairs are there?", Answer("option", "A", ("2", "3", "4")), {"B": ["There are 2 tables and 3 chairs."]}),
    ("Which is taller?", PETS, {
        "A": ["The cat is taller than the dog.", "The dog is shorter, and the cat is taller.",
              "The taller is the cat."],
        "B": ["The cat is closer, but the dog is taller.", "The dog is taller than the cat."],
        None: ["The cat is shorter than the dog.", "The cat is shorter.", "The cat is closer than the dog.",
               "The cat is less tall than the dog.", "The cat is smaller than the dog.", "The cat is not taller."],
    }),
    ("Which is the smallest?", PETS, {"A": ["The cat is smaller than the dog."], None: ["The cat is bigger."]}),
    ("Which is fluffiest?", PETS, {"A": ["The cat is fluffier than the dog."], None: ["A cat is older than a dog"]}),
    ("Which is on the left?", PETS, {"B": ["The cat is on the right and the dog is on the left."]}),
    ("Which one is asleep?", PETS, {
        "A": ["The cat, which is farther away."], None: ["The cat is closer than the dog."],
    }),
    ("Which is farther from you?", PETS, {"A": ["The cat is farther than the dog."], None: ["The cat is closer."]}),
    ("Is there a dog?", Answer("word", "no", ("yes", "no")), {
        "no": ["No, I cannot see a dog.", "No, I don't see any dog in the image.", "No. I can't find one."],
        None: ["No, I cannot see the image.", "No, I can't tell.", "No. I am unable to view images."],
    }),
    ("How many?", Answer("option", "B", ("less than 5", "5", "more than 5")), {
        "A": ["fewer than five", "under 5"], "B": ["Exactly 5"], "C": ["over 5"], None: ["at least 5"],
    }),
    ("Where?", Answer("option", "A", ("left", "top left", "bottom left")), {"B": ["upper left"], "C": ["lower-left"]}),
    ("What is it?", Answer("option", "C", ("cat", "dog", "None of the above")), {"C": ["None of these", "Neither."]}),
    ("What does it show?", Answer("option", "A", ("-1", "1", "0")), {"A": ["negative one"], "B": ["one"]}),
]  # fmt: skip


@pytest.mark.parametrize(
    ("question", "answer", "reply", "expected"),
    [
        pytest.param(question, answer, reply, expected, id=f"{question} {reply}")
        for question, answer, table in CASES
        for expected, replies in table.items()
        for reply in replies
    ],
)
def test_grade_reads_reply_with_question(question, answer, reply, expected):
    result = grade(reply, answer, question=question)
    assert result.parsed == expected
    assert result.correct == (expected == grade(answer.target, answer).parsed)


@pytest.mark.parametrize("row", FAILING_ROWS, ids=lambda row: row["reply"])
def test_user_item_gets_expected_verdict(row, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "image.png")
    fields = {key: row[key] for key in ("question", "options", "answer") if key in row}
    (tmp_path / "items.jsonl").write_text(json.dumps({"image": "image.png", **fields}))
    (item,) = load_user_items(Context("items", 1), path=tmp_path / "items.jsonl").block(0)
    sample = grade_item("items", item, Reply("", row["reply"]), compute_item_digest(item), 0, ())
    assert sample.correct == (row["verdict"] == "right")
    assert regrade_sample(sample) is sample


def test_rescore_uses_stored_prompt():
    item = Item("1", (), "How many stars are there?", NUMBER, "cluster", "Answer with a number.")
    sample = grade_item("task", item, Reply("", "I see 2 circles and 3 stars."), "", 0, ())
    assert sample.correct
    assert regrade_sample(sample) is sample


@pytest.mark.parametrize(
    ("target", "reply", "correct"),
    [
        ("1.5", "1.52", True),
        ("1.5", "It is about 1.75 m tall.", True),
        ("1.5", "1.76", False),
        ("1.5", "140 cm", True),
        ("1.5", "1.5 cm", False),
        ("1.5", "-1.5", False),
        ("1.5", "1.4 or 3", False),
        ("1.5", "1,4 m", True),
        ("1.5", "5 ft", True),
        ("0.85", "1.1", True),
        ("-2", "minus 2.2", True),
        ("150 cm", "1.5 m", True),
    ],
)
def test_number_is_correct_within_tolerance(target, reply, correct):
    answer = Answer("number", target, details={"tolerance": 0.25})
    assert grade(reply, answer, question="How tall is the shelf, in metres?").correct is correct


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("<|channel>thought\n", "<channel|>"),
        ("<seed:think>", "</seed:think>"),
        ("<|START_THINKING|>", "<|END_THINKING|>"),
        ("<|begin_of_thought|>", "<|end_of_thought|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
        ("<unused94>thought", "<unused95>"),
        ("[THINK]", "[/THINK]"),
        ("<scratchpad>", "</scratchpad>"),
        ("Thinking...\n", "...done thinking."),
    ],
)
def test_strip_reasoning_handles_each_delimiter(opening, closing):
    assert strip_reasoning(f"{opening}The answer is A.{closing}B") == "B"
    assert strip_reasoning(f"{opening}The answer is A.") is None


@pytest.mark.parametrize(
    ("reply", "cut_off", "expected"),
    [
        ("Object 0 is next to it.\n\n**6**", False, "6"),
        ("6\nObject 0 is next to it.", False, "6"),
        ("It is **6**, next to 0.", False, "6"),
        ("0\nAnswer: 6", False, "6"),
        ("0\nAnswer: I cannot tell", False, None),
        ("6\nObject 0 is", True, "6"),
        ("6", True, None),
    ],
)
def test_read_conclusion_returns_most_explicit_answer(reply, cut_off, expected):
    assert read_conclusion(reply, lambda text: text if text.isdigit() else None, cut_off) == expected


@pytest.mark.parametrize("unit", ["The mug is red, ", "3 stars and ", "**3** ", "one hundred ", "so ", "1 + ", "9"])
def test_answer_after_long_repetition_is_parsed_with_question(unit):
    for answer in (Answer("text", "red"), Answer("text", "2.5 m"), NUMBER, PETS):
        reply = f"{unit * (20_000 // len(unit))}.\nAnswer: {answer.target}"
        assert grade(reply, answer, question="How many stars are on the taller mug?").correct
