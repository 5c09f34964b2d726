"""The training loss of any architecture: the processor and the model's own forward pass, for each conversation."""

import inspect
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from pgt_bench.errors import InputError
from pgt_bench.pictures.loading import UnreadableImageError
from pgt_bench.types import LoadedImage
from pgt_bench.types.training import Conversation, LoadedExample

from ..common.chat import ChatFormat
from .loss_masks import ConversationLabeler


class PlainLoss:
    def __init__(self, model: Any, chat: ChatFormat, end_tokens: Collection[int]) -> None:
        self._model, self._chat, self._labeler = model, chat, ConversationLabeler(chat, end_tokens)
        self._limits_logits = "logits_to_keep" in inspect.signature(model.forward).parameters

    def __call__(self, examples: Sequence[LoadedExample]) -> Tensor:
        compute = self._compute_seq2seq_loss if self._model.config.is_encoder_decoder else self._compute_causal_loss
        losses = [
            compute(conversation, example.frames) / sum(map(len, example.conversations))
            for example in examples
            for conversation in example.conversations
        ]
        return torch.stack(losses).sum()

    def _compute_causal_loss(self, conversation: Conversation, images: Sequence[LoadedImage]) -> Tensor:
        sequence = self._labeler.label_conversation(conversation, len(images))
        inputs = self._preprocess(sequence.text, images)
        # The images precede the first answer, so expanding them does not move a label relative to the end.
        targets, weights = sequence.ids[sequence.answer_start :], sequence.weights[sequence.answer_start :]
        if inputs["input_ids"][0, -len(targets) :].tolist() != targets:
            raise InputError("This model's processor changes the tokens of the answers, so they cannot be labeled.")
        logit_count = len(targets) + 1  # logits are the largest tensor of all
        options = {"logits_to_keep": logit_count} if self._limits_logits else {}
        logits = self._model(**inputs, **options, use_cache=False).logits[0, -logit_count:-1]
        losses = cross_entropy(logits.float(), torch.tensor(targets, device=logits.device), reduction="none")
        return (losses * losses.new_tensor(weights)).sum()

    def _compute_seq2seq_loss(self, conversation: Conversation, images: Sequence[LoadedImage]) -> Tensor:
        """For each turn, the encoder reads the conversation so far, and the decoder predicts the answer."""
        chat, losses = self._chat, []
        turns = [text for turn in conversation for text in (turn.question, chat.escape_text(turn.answer))]
        for index, turn in enumerate(conversation):
            inputs = self._preprocess(chat.render_conversation(turns[: 2 * index + 1], len(images)), images)
            answer_ids = chat.tokenizer(turns[2 * index + 1], add_special_tokens=False)["input_ids"]
            end_ids = [chat.tokenizer.eos_token_id] if turn.is_complete else []
            labels = torch.tensor([answer_ids + end_ids], device=self._model.device)
            losses.append(turn.weight * self._model(**inputs, labels=labels, use_cache=False).loss)
        return torch.stack(losses).sum()

    def _preprocess(self, text: str, images: Sequence[LoadedImage]) -> Any:
        chat = self._chat
        options = {"text": [text], "add_special_tokens": chat.needs_special_tokens(text), "return_tensors": "pt"}
        if not images:
            return chat.processor(**options).to(self._model.device)
        try:
            inputs = chat.processor(images=[[loaded.image for loaded in images]], **chat.settings, **options)
        except ValueError as error:
            raise UnreadableImageError(f"The model's processor refuses its image: {error}") from error
        return inputs.to(device=self._model.device, dtype=self._model.dtype)
