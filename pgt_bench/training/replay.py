"""Replay: training on the base model's own replies to generic questions.

A model that is trained only on one-word answers gives them to every question. Replay preserves its descriptions and
explanations, and needs no dataset.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pgt_bench.atomic_write import write_text_atomically
from pgt_bench.errors import RunStoppedError
from pgt_bench.hashing import create_rng
from pgt_bench.inputs import read_json, read_yaml
from pgt_bench.runs.progress import open_progress_bar
from pgt_bench.training.example_loading import load_example
from pgt_bench.training.task_mixture import TaskMixture
from pgt_bench.types import Decoding, ModelAdapter, Request
from pgt_bench.types.training import Conversation, Example, Turn

REPLAY_FILE = "rehearsal.json"
_EXAMPLE_COUNT = 96
_TEXT_ONLY_INTERVAL = 4
_MAX_REPLY_TOKENS = 56


@dataclass(frozen=True)
class ReplayBuffer:
    source: TaskMixture
    replies: tuple[tuple[int | None, tuple[Conversation, ...]], ...]  # with the index in `source`; None is text-only

    def get_example(self, example_index: int) -> Example:
        index, conversations = self.replies[example_index % len(self.replies)]
        pictures = () if index is None else self.source.get_example(index).pictures
        return Example(f"rehearsal-{example_index}", pictures, conversations)


def record_replay_buffer(adapter: ModelAdapter, source: TaskMixture, path: Path, quiet: bool = True) -> None:
    """Store the replies at `path`, so that a resumed run and the control train on the same ones."""
    question_sets = list(_iterate_questions(source.seed))

    def iterate_requests() -> Iterator[Request]:
        for index, (source_index, questions) in enumerate(question_sets):
            images = () if source_index is None else load_example(source.get_example(source_index)).frames
            for position, question in enumerate(questions):
                yield Request(f"{index}.{position}", question, images, Decoding(_MAX_REPLY_TOKENS))

    answers = {}
    with open_progress_bar(sum(len(questions) for _, questions in question_sets), "replies", quiet) as update_progress:
        for reply in adapter.generate(iterate_requests()):
            if reply.error:
                raise RunStoppedError(f"The untrained model could not answer a question to rehearse: {reply.error}")
            answers[reply.key] = reply.text.strip(), not reply.cut_off
            update_progress(len(answers), "for rehearsal")
    rows = []
    for index, (source_index, questions) in enumerate(question_sets):
        turns = [(question, *answers[f"{index}.{position}"]) for position, question in enumerate(questions)]
        if answered := [turn for turn in turns if turn[1]]:
            rows.append({"picture": source_index, "turns": answered})
    write_text_atomically(path, [json.dumps(rows, indent=1), "\n"])


def read_replay_buffer(source: TaskMixture, path: Path, weight: float = 1) -> ReplayBuffer | None:
    """Return None if every reply was empty."""

    def build_turn(question: str, reply: str, is_complete: bool = True) -> Turn:
        return Turn(question, reply, weight, is_complete)

    replies = tuple((row["picture"], tuple((build_turn(*turn),) for turn in row["turns"])) for row in read_json(path))
    return ReplayBuffer(source, replies) if replies else None


def _iterate_questions(seed: int) -> Iterator[tuple[int | None, list[str]]]:
    """Yield each example's index in the source, or None for a text-only example, and its questions."""
    templates, rng = read_yaml(Path(__file__).with_suffix(".yaml")), create_rng("rehearsal", seed)
    general = rng.sample(templates["general"], len(templates["general"]))
    for example_index in range(_EXAMPLE_COUNT):
        if example_index % _TEXT_ONLY_INTERVAL == _TEXT_ONLY_INTERVAL - 1:
            yield None, [general.pop(), general.pop()]
        else:
            object_question = rng.choice(templates["about_a_thing"]).format(rng.choice(templates["things"]))
            yield example_index, [rng.choice(templates["open"]), object_question]
