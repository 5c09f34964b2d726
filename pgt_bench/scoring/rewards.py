"""The grader as a reward function for reinforcement learning, with the call signatures of TRL and of verl."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pgt_bench.errors import InputError
from pgt_bench.parsing import grade, strip_reasoning
from pgt_bench.prompts import build_prompt
from pgt_bench.scoring.reward_guards import is_answer_list, remove_prompt_echo
from pgt_bench.types import Answer, Item

type Completion = str | Sequence[Mapping[str, Any]]  # text, or chat messages


def encode_ground_truth(item: Item) -> str:
    """Return all that grading needs as JSON text, which gives the column one type for every answer kind."""
    answer = item.answer
    fields = {"kind": answer.kind, "target": answer.target, "choices": answer.choices, "details": dict(answer.details)}
    return json.dumps({**fields, "question": build_prompt(item)})


def compute_reward(
    data_source: object = None,
    solution_str: str | Sequence[Completion] | None = None,
    ground_truth: str | Sequence[str | None] | None = None,
    extra_info: object = None,
    *,
    completions: Sequence[Completion] | None = None,
    **unused_columns: object,
) -> float | list[float | None]:
    """Return 1.0 for a reply that evaluation grades as correct, unless it only lists answers or echoes the prompt.

    verl passes one `solution_str` and its `ground_truth`, and receives a float. TRL passes lists of `completions` and
    of `ground_truth`, and receives a list, with None for a row of another dataset, whose `ground_truth` is None.
    """
    replies = solution_str if completions is None else completions
    if isinstance(replies, str):
        return _score_reply(replies, ground_truth)
    if replies is None or ground_truth is None or isinstance(ground_truth, str) or len(replies) != len(ground_truth):
        raise InputError(
            "compute_reward takes one `solution_str` and its `ground_truth`, or equally long lists of `completions` "
            "and `ground_truth`. `pgt-bench generate --format grpo` writes that column."
        )
    return [
        None if truth is None else _score_reply(_extract_reply(completion), truth)
        for completion, truth in zip(replies, ground_truth, strict=True)
    ]


def _extract_reply(completion: Completion) -> str:
    """Return the text of the last assistant message. TRL stores parsed reasoning and tool calls under other keys."""
    if isinstance(completion, str):
        return completion
    contents = [message.get("content") for message in completion if message.get("role", "assistant") == "assistant"]
    content = (contents[-1] if contents else None) or ""
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


def _score_reply(reply: str, ground_truth: Any) -> float:
    try:
        fields = json.loads(ground_truth)
        answer = Answer(**fields | {"choices": tuple(fields["choices"])})
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"compute_reward: the `ground_truth` {ground_truth!r:.60} is not one that `pgt-bench generate` writes."
        ) from error
    text = remove_prompt_echo(strip_reasoning(reply) or "", answer)
    return float(grade(text, answer).correct and not is_answer_list(text, answer))
