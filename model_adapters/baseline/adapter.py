"""Baselines that have no weights and read no image. They measure the score of a fixed answer policy."""

import math
from collections.abc import Callable, Generator, Iterable

from pgt_bench.adapter_registry import ModelSpec
from pgt_bench.errors import InputError, format_suggestion
from pgt_bench.hashing import create_rng
from pgt_bench.types import Reply, Request


def _create_constant_policy(word: str) -> Callable[[Request], str]:
    """Return a policy that replies with `word`, or with the answer choice that starts with it."""
    return lambda request: next((reply for reply in request.answer_choices if reply.startswith(word)), word)


def _answer_from_object_list(request: Request) -> str:
    from .object_list import answer_from_object_list  # it imports numpy, and this module is imported for every model

    return answer_from_object_list(request)


BASELINES: dict[str, Callable[[Request], str]] = {
    "baseline:random": lambda request: create_rng(request.key).choice(request.answer_choices or ("Yes", "No")),
    "baseline:first": lambda request: next(iter(request.answer_choices), "A"),
    "baseline:yes": _create_constant_policy("Yes"),
    "baseline:no": _create_constant_policy("No"),
    "baseline:object-list": _answer_from_object_list,
}


class BaselineAdapter:
    is_baseline = scores_continuations = True

    def __init__(self, spec: ModelSpec) -> None:
        name = spec.name
        if name not in BASELINES:
            raise InputError(f"Unknown model '{name}'.{format_suggestion(name, BASELINES)}")
        if spec.arguments:
            raise InputError(f"{name} takes no --model-arg.")
        self._policy = BASELINES[name]
        self.reads_scenes = self._policy is _answer_from_object_list
        self.identity = {"name": name, "backend": "baseline"}

    def generate(self, requests: Iterable[Request]) -> Generator[Reply]:
        for request in requests:
            yield self._score(request) if request.continuations else Reply(request.key, self._policy(request))

    def _score(self, request: Request) -> Reply:
        """A constant policy gives all probability to its reply. A random one, or a reply not allowed, is uniform."""
        answers = [answer.strip().lower() for answer in request.continuations]
        reply = None if self.identity["name"] == "baseline:random" else self._policy(request).lower()
        weights = [answer == reply or reply not in answers for answer in answers]
        scores = tuple(-math.log(sum(weights)) if weight else -math.inf for weight in weights)
        is_greedy = tuple(answer == reply for answer in answers if request.is_verbatim)
        return Reply(request.key, log_probabilities=scores, is_greedy=is_greedy)
