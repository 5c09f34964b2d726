"""A conversation as token ids, and which of them carry loss: each answer and its end of turn, and nothing else.

The answers are found by their offset in the templated text. transformers' own assistant mask is empty once there is an
image, and masking by token id would lose the end of turn wherever it is also the padding.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pgt_bench.errors import InputError
from pgt_bench.types.training import Conversation

from ..common.chat import ChatFormat

_ANSWER_MARKER = "\ue000answer\ue000"  # private-use characters, which no template writes


@dataclass(frozen=True)
class LabeledSequence:
    ids: list[int]  # with one placeholder for each image
    weights: list[float]  # of each token's loss; a turn's tokens share that turn's weight, and the others have 0
    answer_end: int  # tokens up to the last answer's end of turn; a template may write more
    answer_start: int = 0  # the index of the first answer's first token
    text: str = ""  # the templated conversation, which `ids` encode


class ConversationLabeler:
    def __init__(self, chat: ChatFormat, end_tokens: Collection[int]) -> None:
        self._chat, self._end_tokens = chat, end_tokens
        closing = chat.render_conversation(["?", "!"], 0).rpartition("!")[2]
        has_end_token = any(
            token in end_tokens for token in chat.tokenizer(closing, add_special_tokens=False)["input_ids"]
        )
        self._added_end = "" if has_end_token else chat.tokenizer.eos_token  # LLaVA-1.5's template writes none

    def label_conversation(self, conversation: Conversation, image_count: int) -> LabeledSequence:
        chat = self._chat
        turns = [
            text for turn in conversation for text in (turn.question, chat.escape_text(turn.answer) + self._added_end)
        ]
        text = chat.render_conversation(turns, image_count)
        tokens = chat.tokenizer(text, add_special_tokens=chat.needs_special_tokens(text), return_offsets_mapping=True)
        ids, weights = tokens["input_ids"], [0.0] * len(tokens["input_ids"])
        answer_starts = []
        for turn_index, turn in enumerate(conversation):
            offset = self._locate_answer(text, turns, 2 * turn_index + 1, image_count)
            first = next(index for index, (_, end) in enumerate(tokens["offset_mapping"]) if end > offset)
            answer_starts.append(first)
            last = next(index for index in range(first, len(ids)) if ids[index] in self._end_tokens)
            end = last + 1 if turn.is_complete else last
            weights[first:end] = [turn.weight / (end - first)] * (end - first)
        return LabeledSequence(ids, weights, last + 1, answer_starts[0], text)

    def _locate_answer(self, text: str, turns: Sequence[str], index: int, image_count: int) -> int:
        """Return the offset in `text`, the templated `turns`, at which the model begins to write `turns[index]`."""
        prompt = self._chat.render_conversation(turns[:index], image_count)
        if text.startswith(prompt) and turns[index].strip() in text[len(prompt) :]:
            return len(prompt)
        # A reasoning model's template, such as Qwen3.5's, writes its thinking block in the last turn only.
        marked = self._chat.render_conversation([*turns[:index], _ANSWER_MARKER, *turns[index + 1 :]], image_count)
        offset = marked.find(_ANSWER_MARKER)
        if offset < 0 or not text.startswith(marked[:offset]):
            raise InputError("This model's chat template drops or rewrites answers, so they cannot be labeled.")
        return offset
