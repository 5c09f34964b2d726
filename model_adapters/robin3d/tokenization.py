"""Text and tokens: the ID tokens, and where in a prompt the objects go."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from tokenizers import AddedToken

from pgt_bench.errors import InputError
from pgt_bench.hashing import create_rng
from pgt_bench.prompts import escape_control_token
from pgt_bench.scenes.id_tokens import format_id
from pgt_bench.types import Reply, Request
from pgt_bench.types.training import Conversation

from ..common.chat import ChatFormat
from ..hf.loss_masks import ConversationLabeler, LabeledSequence
from .settings import Robin3DSettings

_OBJECTS_PLACEHOLDER = "<objects>"  # stands for a scene's tokens in the text
_ID_PATTERN = r"<OBJ\d{3}>"
_VICUNA_SYSTEM = (
    "A chat between a curious user and an artificial intelligence assistant. The assistant gives helpful, detailed, "
    "and polite answers to the user's questions."
)


def _build_template(opening: str, user: str, assistant: str) -> str:
    """A chat template that writes `opening` unless there is a system prompt, and a label before each turn."""
    return (
        f"{{{{ {opening!r} if messages[0].role != 'system' }}}}{{% for message in messages %}}"
        f"{{% if message.role == 'assistant' %}}{{{{ {assistant!r} ~ ' ' ~ message.content ~ eos_token }}}}"
        f"{{% elif message.role == 'user' %}}{{{{ {user!r} ~ message.content }}}}"
        "{% else %}{{ message.content ~ ' ' }}{% endif %}{% endfor %}"
        f"{{{{ {assistant!r} if add_generation_prompt }}}}"
    )


TEMPLATES = {
    "vicuna": _build_template(f"{_VICUNA_SYSTEM} ", "USER: ", " ASSISTANT:"),
    "plain": _build_template("", "", "\nAnswer:"),
}


class SceneTokenizer:
    def __init__(self, chat: ChatFormat, end_tokens: Collection[int], settings: Robin3DSettings) -> None:
        self.chat, self._settings = chat, settings
        self._labeler = ConversationLabeler(chat, end_tokens)
        self._vocabulary: dict[str, int] = chat.tokenizer.get_vocab()
        self._tokens_by_name: dict[str, tuple[int, ...]] = {}
        self.first_id = len(chat.tokenizer)
        self._placeholder = self.first_id + settings.ids
        self.id_tokens = range(self.first_id, self._placeholder)
        self.list_separators = set(chat.tokenize("a, and")) - set(chat.tokenize("a"))
        # An ID token absorbs the preceding space, as a word does.
        added = [*map(format_id, range(settings.ids)), _OBJECTS_PLACEHOLDER]
        chat.tokenizer.add_tokens([AddedToken(token, lstrip=True, normalized=False) for token in added])
        if chat.tokenizer.convert_tokens_to_ids(added) != list(range(self.first_id, self._placeholder + 1)):
            raise InputError("This language model's tokenizer has ID tokens already. Start from one that has none.")

    def choose_initial_tokens(self) -> list[int]:
        """Return a token to initialize each ID from. The model can already copy them; proper names mean least."""
        tokens = sorted(set(self._vocabulary.values()) - set(self.chat.tokenizer.added_tokens_decoder))
        create_rng("stand-in words", self._settings.seed).shuffle(tokens)
        names = {token for text, token in self._vocabulary.items() if re.fullmatch(r"[Ġ▁][A-Z][a-z]{3,}", text)}
        tokens.sort(key=lambda token: token not in names)
        return [tokens[index % len(tokens)] for index in range(self._settings.ids)]

    def tokenize_name(self, name: str) -> tuple[int, ...]:
        """Return the tokens of `name` in the middle of a sentence."""
        if name not in self._tokens_by_name:
            self._tokens_by_name[name] = tuple(self.chat.tokenize(f"a {name}")[len(self.chat.tokenize("a")) :])
        return self._tokens_by_name[name]

    def tokenize_prompt(self, request: Request, objects: Sequence[int]) -> list[int]:
        request = replace(request, prompt=self._format_first_question(request.prompt), frames=())
        ids = self.chat.tokenize(self.chat.render_prompt(request))
        index = ids.index(self._placeholder)
        return [*ids[:index], *objects, *ids[index + 1 :]]

    def label_conversation(self, conversation: Conversation, objects: Sequence[int], weight: float) -> LabeledSequence:
        """Return the labeled sequence, which ends with the last answer's end token."""
        turns = tuple(
            replace(
                turn,
                question=(self._format_question if turn_index else self._format_first_question)(turn.question),
                answer=_escape_placeholder(turn.answer),
                weight=turn.weight * weight,
            )
            for turn_index, turn in enumerate(conversation)
        )
        sequence = self._labeler.label_conversation(turns, 0)
        index = sequence.ids.index(self._placeholder)
        ids = [*sequence.ids[:index], *objects, *sequence.ids[index + 1 : sequence.answer_end]]
        weights = [0.0] * (index + len(objects)) + sequence.weights[index + 1 : sequence.answer_end]
        return LabeledSequence(ids, weights, len(ids))

    def decode_reply(
        self, request: Request, tokens: list[int], cut_off: bool, prompt_length: int | None = None
    ) -> Reply:
        reply = self.chat.decode_reply(replace(request, frames=()), tokens, cut_off, prompt_length)
        spaced = re.sub(rf"(?<=[^\s(\[\"])({_ID_PATTERN})", r" \1", reply.text)
        return replace(reply, text=re.sub(rf"({_ID_PATTERN}) +(?=[.,;:)])", r"\1", spaced).strip())

    def _format_first_question(self, prompt: str) -> str:
        parts = [f"Objects: {_OBJECTS_PLACEHOLDER}", self._format_question(prompt)]
        return "\n".join(parts[::-1] if self._settings.post_vision else parts)

    def _format_question(self, prompt: str) -> str:
        """A prompt of several lines ends with its instruction."""
        question, _, instruction = prompt.rpartition("\n")
        if question and self._settings.instruction_words is not None:
            prompt = f"{question}\n{' '.join(instruction.split()[: self._settings.instruction_words])}".rstrip()
        return _escape_placeholder(prompt)


def _escape_placeholder(text: str) -> str:
    return text.replace(_OBJECTS_PLACEHOLDER, escape_control_token(_OBJECTS_PLACEHOLDER))
