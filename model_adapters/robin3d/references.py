"""Finds the phrases of a training question that refer to objects, and resolves them from the scene's true labels."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from pgt_bench.scenes.built_in.hard_twins import PAINTS
from pgt_bench.scenes.furniture import models
from pgt_bench.scenes.relations import PHRASES, evaluate_relation
from pgt_bench.types.scene import Scene, SceneObject

from ..hf.loss_masks import LabeledSequence
from .settings import Robin3DSettings
from .tokenization import SceneTokenizer


class Reference(NamedTuple):
    position: int  # the index of the last token of a class name
    named: Sequence[SceneObject]  # the objects of that class
    referents: Sequence[SceneObject] | None  # that fit the whole phrase up to `position`; None if that is ambiguous


class _Term(NamedTuple):
    kind: Literal["label", "color", "relation", "id", "start"]
    value: str | int = ""


class ReferenceResolver:
    """Reads "vase", "red vase", "<OBJ007> is a vase" and "vase that is near the bench", with any words in between."""

    def __init__(self, tokenizer: SceneTokenizer, settings: Robin3DSettings) -> None:
        self._tokenizer, self._settings = tokenizer, settings
        self._get_terms = lru_cache(1)(self._index_terms)

    def resolve_question(self, sequence: LabeledSequence, scene: Scene) -> list[Reference]:
        """Return the references of the first question, indexed in `sequence`."""
        start = 0
        if not self._settings.post_vision:
            last_vector = max((index for index, token in enumerate(sequence.ids) if token < 0), default=0)
            start = last_vector + 1 + self._settings.bonding
        references = self.resolve_references(scene, sequence.ids[start : find_answer_start(sequence)])
        return [reference._replace(position=start + reference.position) for reference in references]

    def resolve_references(self, scene: Scene, tokens: Sequence[int]) -> Iterator[Reference]:
        previous = _Term("start")
        targets: Sequence[SceneObject] | None = None  # the referents of the previous class name
        for index, term in self._find_terms(scene, tokens):
            if term.kind == "label":
                named = [candidate for candidate in scene.objects if candidate.label == term.value]
                targets = _select_referents(named, previous, targets)
                yield Reference(index, named, targets)
            previous = term

    def _find_terms(self, scene: Scene, tokens: Sequence[int]) -> Iterator[tuple[int, _Term]]:
        terms, max_length = self._get_terms(frozenset(scene_object.label for scene_object in scene.objects))
        end = 0
        while end < len(tokens):
            # The longest first: "coffee table" before "table".
            spans = (tuple(tokens[end : end + length]) for length in range(max_length, 0, -1))
            span = next((span for span in spans if span in terms), ())
            end += len(span) or 1
            if span:
                yield end - 1, terms[span]

    def _index_terms(self, labels: frozenset[str]) -> tuple[dict[tuple[int, ...], _Term], int]:
        """Return the terms by their tokens, and the most tokens of one. The pack's labels cover absent objects."""
        tokenizer = self._tokenizer
        texts = {phrase: _Term("relation", relation) for relation in PHRASES for phrase in PHRASES[relation]}
        texts |= {color: _Term("color", color) for color in PAINTS}
        texts |= {label: _Term("label", label) for label in sorted(labels | {model.label for model in models("train")})}
        terms = {tokenizer.tokenize_name(text): term for text, term in texts.items()}
        terms |= {(token,): _Term("id", object_id) for object_id, token in enumerate(tokenizer.id_tokens)}
        return terms, max(map(len, terms))


def find_answer_start(sequence: LabeledSequence) -> int:
    return next(index for index, weight in enumerate([*sequence.weights, 1]) if weight)


def _select_referents(
    named: Sequence[SceneObject], previous: _Term, targets: Sequence[SceneObject] | None
) -> Sequence[SceneObject] | None:
    match previous:
        case ("color", str(color)):
            return [candidate for candidate in named if candidate.color == PAINTS[color]]
        case ("id", object_id):
            return [candidate for candidate in named if candidate.id == object_id]
        case ("relation", str(relation)) if targets and len(named) == 1:
            verdicts = {target: evaluate_relation(relation, target, named[0]) for target in targets}
            return None if None in verdicts.values() else [target for target in targets if verdicts[target]]
    return named
