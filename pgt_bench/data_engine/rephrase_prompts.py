"""Robin3D's rephrasing protocol: the passage to rewrite, the prompt that asks for it, and reading the reply."""

import re
from contextlib import suppress
from typing import NamedTuple

from pgt_bench.data_engine.annotations import Annotation
from pgt_bench.data_engine.task_specs import TASK_SPECS
from pgt_bench.errors import InputError
from pgt_bench.hashing import create_rng
from pgt_bench.parsing import strip_reasoning

TEMPERATURES = (1.1, 1.2, 1.3)
SYSTEM_PROMPT = (
    "Reword the last sentence. Keep every object, ID, number, negation and spatial relation, even one that seems "
    "wrong. Add nothing, and answer no question. Reply with one line that starts with rephrase="
)
_EXAMPLES_PER_PROMPT = 2  # sampled for each sentence, because a small model copies their phrasing
_DESCRIPTIONS = (
    ("the vase that is under the shelf", "the vase located beneath the shelf"),
    ("the mug that is close to the sink", "a mug which stands next to the sink"),
    ("the stool that is far from the oven", "the stool placed far away from the oven"),
    ("the book that is on the piano", "that book you can see on top of the piano"),
    ("the tray that is supporting the jug", "the tray which holds the jug"),
)
_QUESTIONS = (
    ("What is on top of the piano?", "Which item is sitting on the piano?"),
    ("Which is nearer to the oven, the mug or the vase?", "Is the mug or the vase closer to the oven?"),
    ("Which is taller, the stool or the vase?", "Can you tell me if the stool or the vase is taller?"),
    ("What is the closest object to the sink?", "Which thing is located nearest to the sink?"),
)
_LOCATIONS = (
    ("The vase is near the piano.", "You will find the vase next to the piano."),
    ("The mug is on the shelf, and near the oven.", "There is a mug on top of the shelf, beside the oven."),
    ("The stool is near the sink and the oven.", "The stool stands close to both the sink and the oven."),
    ("The tray is supporting the jug.", "This is the tray that holds the jug."),
)
_CAPTIONS = (
    ("this is a red stool. it is behind the piano", "a red stool that stands behind the piano"),
    ("there are two mugs on the shelf", "two mugs are sitting on top of the shelf"),
    ("facing the window, the mug on the left", "the mug on the left when you face the window"),
)
_SITUATIONS = (
    ("I am facing the piano. What is behind me?", "While I face the piano, which item is behind me?"),
    ("I sit on a stool. Is the oven on my left?", "As I am sitting on a stool, is the oven on my left?"),
)
_EXAMPLES = {
    **dict.fromkeys(("pf3dvg", "object_grounding", "sr3d"), _DESCRIPTIONS),
    **dict.fromkeys(("3dfqa", "scanqa"), _QUESTIONS),
    **dict.fromkeys(("nr3d", "scanrefer", "multi3drefer"), _CAPTIONS),
    "object_description": _LOCATIONS,
    "sqa3d": _SITUATIONS,
}
# Robin3D's wrappers put the description in quotes, and follow the question with how to answer.
_PASSAGES = {
    "description": ("prompt", re.compile(r'\A[^"]*"([^"]*\w)[^\w"]*"(?!\w)')),
    "question": ("prompt", re.compile(r"\A([^\r\n]+(?=[\r\n])|[^?]+\?)")),
    "answer": ("caption", re.compile(r"(\S.*)", re.S)),
}
_REWRITE_MARKER = re.compile(r"rephrase\s*=\s*(.*)", re.I)


class Sentence(NamedTuple):
    task: str
    text: str

    @property
    def prompt(self) -> str:
        examples = create_rng("examples", self).sample(_EXAMPLES[self.task], _EXAMPLES_PER_PROMPT)
        return (
            "".join(f"sentence={original}\nrephrase={rewrite}\n\n" for original, rewrite in examples)
            + f"sentence={self.text}"
        )

    def extract_rewrite(self, reply: str) -> str | None:
        """Return the rest of the line after the marker, or None without a marker."""
        if not (match := _REWRITE_MARKER.search(strip_reasoning(reply) or "")):
            return None
        rewrite = " ".join(match[1].strip().strip('"`*\u201c\u201d').split())
        return rewrite.rstrip(".") if TASK_SPECS[self.task].passage == "description" else rewrite


class Passage(NamedTuple):
    """The part of a row that may be rewritten."""

    row: Annotation
    field: str
    match: re.Match[str]

    @property
    def sentence(self) -> Sentence:
        return Sentence(self.row.task, " ".join(self.match[1].split()))

    def apply_rewrite(self, rewrite: str) -> Annotation:
        """Return the row with the passage replaced by `rewrite`. The wrapper and the IDs are unchanged."""
        full_text = self.match.string
        text = full_text[: self.match.start(1)] + rewrite + full_text[self.match.end(1) :]
        return self.row.model_copy(update={self.field: text, "rephrased": True})


def find_passage(row: Annotation) -> Passage | None:
    """Return None for a row that is a rewrite already, or of a task that is not rephrased, such as HOPE and HROC."""
    if row.rephrased or row.task not in TASK_SPECS or not (passage_type := TASK_SPECS[row.task].passage):
        return None
    field, pattern = _PASSAGES[passage_type]
    match = pattern.search(getattr(row, field))
    return Passage(row, field, match) if match else None


def parse_temperatures(text: str) -> list[float]:
    with suppress(ValueError):
        temperatures = [float(value) for value in text.split(",")]
        if all(0 <= temperature <= 2 for temperature in temperatures):
            return temperatures
    raise InputError(f"--temperatures takes numbers from 0 to 2, as in 0.7,0.9; not '{text}'.")
