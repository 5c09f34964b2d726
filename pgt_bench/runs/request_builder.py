"""Builds an item's request, and the key under which its reply is logged."""

from collections.abc import Callable, Sequence
from threading import Condition
from typing import NamedTuple

from cachetools import LRUCache, cached

from pgt_bench.adapter_registry import get_capabilities
from pgt_bench.errors import InputError
from pgt_bench.hashing import compute_digest
from pgt_bench.pictures.loading import build_loaded_image
from pgt_bench.prompts import (
    IMAGE_PLACEHOLDER,
    describe_open_answer,
    has_image_positions,
    list_allowed_answers,
    list_baseline_replies,
)
from pgt_bench.runs.protocol import PromptProtocol
from pgt_bench.runs.scheduling import Question
from pgt_bench.runs.thumbnails import HashedImage, LazyImage
from pgt_bench.types import Decoding, Item, LoadedImage, ModelAdapter, Picture, Request
from pgt_bench.types.records import Settings
from pgt_bench.types.scene import Scene


class QuestionId(NamedTuple):
    task: str
    id: str  # of the item
    rotation: int
    repeat: int


def get_question_id(question: Question) -> QuestionId:
    return QuestionId(question.task, question.item.id, question.rotation, question.repeat)


def compute_replay_key(model_digest: str, question_id: QuestionId) -> str:
    """Return the key of a request to an adapter with `replays_replies`."""
    return compute_digest(model_digest, question_id)


def _load_images(pictures: tuple[Picture, ...]) -> tuple[LoadedImage, ...]:
    return tuple(build_loaded_image(picture.draw()) for picture in pictures)


class RequestBuilder:
    """With `trusts_specs`, the last item's images are reused if the next item's have the same `spec`."""

    def __init__(self, adapter: ModelAdapter, settings: Settings, trusts_specs: bool = False) -> None:
        self._settings = settings
        # A large table is read row by row, and adjacent rows often have the same images.
        memoize = cached(LRUCache(1), condition=Condition())
        self._load_images = memoize(_load_images) if trusts_specs else _load_images
        self._model_digest = compute_digest(dict(adapter.identity))
        self._reads_scenes = get_capabilities(adapter).reads_scenes
        self._protocol = PromptProtocol.from_settings(settings)
        self._replays_replies = get_capabilities(adapter).replays_replies
        self.loads_images = not (settings["blind"] or self._reads_scenes or self._replays_replies)
        if self._protocol.num_fewshot and self._reads_scenes:
            raise InputError(f"--num-fewshot: {adapter.identity['name']} reads one scene, so it cannot see examples.")

    def load_images(self, question: Question) -> tuple[LoadedImage, ...]:
        """Render the item's images, if the model receives them."""
        pictures = question.item.pictures if self.loads_images else ()
        return self._load_images(pictures)

    def build_request(self, key: str, question: Question, images: tuple[LoadedImage, ...], max_tokens: int) -> Request:
        item, examples = question.item, question.examples
        return Request(
            key,
            examples.build_prompt(item, len(images)),
            (*examples.images, *images),
            self._build_decoding(question, max_tokens),
            self._protocol.system_prompt,
            list_baseline_replies(item.answer),
            self._get_scene(item),
            self._list_continuations(item),
        )

    def build_key_function(self, question: Question, images: Sequence[HashedImage]) -> Callable[[int], str]:
        """Return a function from a token limit to the request's key."""
        if self._replays_replies:
            return lambda _: compute_replay_key(self._model_digest, get_question_id(question))
        item, examples = question.item, question.examples
        digests, scene = [image.digest for image in (*examples.images, *images)], self._get_scene(item)
        prompt, choices = examples.build_prompt(item, len(images)), list_baseline_replies(item.answer)
        optional_parts = {"system": self._protocol.system_prompt, "continuations": self._list_continuations(item)}
        # Release 0.1.0 sent placeholders as text, so its replies to such a prompt are not reused.
        optional_parts["image_positions"] = (IMAGE_PLACEHOLDER,) * has_image_positions(prompt, len(digests))
        extra_parts = [{name: value} for name, value in optional_parts.items() if value]
        scene_key = scene and scene.spec + scene.color_digest * self._reads_scenes  # or the images cover colors
        return lambda limit: compute_digest(
            self._model_digest,
            digests,
            prompt,
            vars(self._build_decoding(question, limit)),
            choices,
            scene_key,
            *extra_parts,
        )

    def compute_specification_key(self, question: Question) -> str:
        """Return a key that is equal for identical requests, without rendering their images."""
        images = [LazyImage(picture, picture.spec) for picture in question.item.pictures if self.loads_images]
        return self.build_key_function(question, images)(0)

    def count_images(self, question: Question) -> int:
        return len(question.examples.images) + len(question.item.pictures) * self.loads_images

    def _build_decoding(self, question: Question, max_tokens: int) -> Decoding:
        """A request's seed depends on no other request, so a resumed run samples the same replies."""
        if not self._protocol.temperature:
            return Decoding(max_tokens)
        digest = compute_digest(self._settings["seed"], question.digest, question.rotation, question.repeat)
        return Decoding(max_tokens, self._protocol.temperature, int(digest, 16) % 2**31)

    def _list_continuations(self, item: Item) -> tuple[str, ...]:
        if not self._settings.get("likelihood"):
            return ()
        if not (answers := list_allowed_answers(item.answer)):
            raise InputError(f"--likelihood cannot score a task: {describe_open_answer(item)}")
        return answers

    def _get_scene(self, item: Item) -> Scene | None:
        return None if self._settings["blind"] else item.scene
