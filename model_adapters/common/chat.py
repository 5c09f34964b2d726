"""Formats requests with a checkpoint's chat template and processor, identically for all local runtimes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from pgt_bench.errors import InputError, format_suggestion
from pgt_bench.prompts import escape_control_token, get_leading_text, interleave_images
from pgt_bench.types import Reply, Request

from .checkpoints import PROCESSOR_FILES, VOCABULARY_FILES, Location, find_file
from .local import LocalModel, LocalOptions
from .templates import iterate_templates, select_template

PIXEL_LIMIT_BY_EDGE = {"shortest_edge": "min_pixels", "longest_edge": "max_pixels"}


class ChatFormat:
    def __init__(
        self,
        processor: Any,
        settings: Mapping[str, Any],
        template_arguments: Mapping[str, Any],
        templates: Iterable[Any] | None = None,
    ) -> None:
        """For a language model that takes no images, `processor` is its tokenizer.

        `templates` are the candidates for its chat template: by default its own, and then its tokenizer's.
        """
        self.text_only = not hasattr(processor, "image_processor")
        self.processor, self.tokenizer = processor, getattr(processor, "tokenizer", processor)
        templates = templates or (processor.chat_template, self.tokenizer.chat_template)
        processor.chat_template = select_template(processor, templates)
        # Processors ignore a setting that they do not know, and the run would then record one that had no effect.
        known_keys = set() if self.text_only else set(processor.image_processor.valid_kwargs.__annotations__)
        for key in sorted(settings.keys() - known_keys):
            hint = format_suggestion(key, [*known_keys, *LocalOptions.model_fields])
            raise InputError(
                f"--model-arg: '{key}' is not a setting of this backend or of the model's processor.{hint}"
            )
        self.settings = {} if self.text_only else _convert_pixel_limits(dict(settings), processor.image_processor)
        if self.tokenizer.pad_token is None:  # many language models name none, and padding is masked anyway
            self.tokenizer.pad_token = self.tokenizer.eos_token
        self._template_arguments = template_arguments
        placeholders = [getattr(processor, f"{modality}_token", None) for modality in ("image", "video")]
        special_tokens = [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        control_tokens = {str(token) for token in (*placeholders, *special_tokens) if token}
        self._control_pattern = re.compile("|".join(map(re.escape, sorted(control_tokens))))

    def render_prompt(self, request: Request) -> str:
        """Return the templated prompt, with one placeholder for each image."""
        return self.render_conversation([request.prompt], len(request.frames), request.system)

    def escape_text(self, text: str) -> str:
        """Return `text` with its control tokens escaped."""
        return self._control_pattern.sub(lambda match: escape_control_token(match[0]), text)

    def render_conversation(self, turns: Sequence[str], image_count: int, system: str | None = None) -> str:
        """Render alternating user and assistant turns. A final user turn is followed by the generation prompt.

        The images are in the first turn. The assistant's turns are not escaped, since they may end in a control token.
        """
        messages = [self._build_message("system", system)] if system else []
        messages += [
            self._build_message(("user", "assistant")[index % 2], turn, 0 if index else image_count)
            for index, turn in enumerate(turns)
        ]
        if system and not self._template_shows_system:
            raise InputError("This model's chat template rejects or drops a system message. Omit the system prompt.")
        adds_generation_prompt = len(turns) % 2 == 1
        return str(
            self.processor.apply_chat_template(
                messages, add_generation_prompt=adds_generation_prompt, tokenize=False, **self._template_arguments
            )
        )

    def _build_message(self, role: str, text: str, image_count: int = 0) -> dict[str, Any]:
        if self.text_only and image_count:
            raise InputError("This model has no image processor, so it cannot be shown images. --blind sends none.")
        escape = str if role == "assistant" else self.escape_text
        if get_leading_text(text, image_count) and self._template_reorders_images:
            pieces = interleave_images(text, [str(self.processor.image_token)] * image_count, escape)
            return {"role": role, "content": [{"type": "text", "text": "".join(pieces)}]}
        images = [{"type": "image"} for _ in range(image_count)]
        parts = interleave_images(text, images, lambda piece: {"type": "text", "text": escape(piece)})
        return {"role": role, "content": escape(text) if self.text_only else parts}

    @cached_property
    def _template_shows_system(self) -> bool:
        marker = "A system message"
        messages = [self._build_message("system", marker), self._build_message("user", "?")]
        with suppress(TemplateError):
            return marker in self.processor.apply_chat_template(messages, tokenize=False, **self._template_arguments)
        return False

    @cached_property
    def _template_reorders_images(self) -> bool:
        """LLaVA-1.5's template writes all images before all text, whatever the order of the parts."""
        parts = [{"type": "image"}, {"type": "text", "text": "?"}]
        conversations = ([{"role": "user", "content": content}] for content in (parts, parts[::-1]))
        return len({self.processor.apply_chat_template(messages, tokenize=False) for messages in conversations}) == 1

    def needs_special_tokens(self, text: str) -> bool:
        """Return False if the template has written the BOS token, which must not be added twice."""
        return not (self.tokenizer.bos_token and text.startswith(self.tokenizer.bos_token))

    def tokenize(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=self.needs_special_tokens(text))["input_ids"])

    def collect_end_tokens(self, configured: int | list[int] | None) -> set[int]:
        """Return the tokenizer's end token, and those of a generation config's `eos_token_id`."""
        tokens = [*(configured if isinstance(configured, list) else [configured]), self.tokenizer.eos_token_id]
        return {token for token in tokens if token is not None}

    def count_tokens(self, request: Request) -> int:
        """Return the length of the prompt with its images' tokens. This needs no weights."""
        text = self.render_prompt(request)
        if not request.frames:
            return len(self.tokenize(text))
        images, adds_tokens = [[loaded.image for loaded in request.frames]], self.needs_special_tokens(text)
        inputs = self.processor(text=[text], images=images, add_special_tokens=adds_tokens, **self.settings)
        return len(inputs["input_ids"][0])

    def decode_reply(
        self, request: Request, tokens: list[int], cut_off: bool, prompt_length: int | None = None
    ) -> Reply:
        text = self.tokenizer.decode(tokens, skip_special_tokens=True)
        # Where the template opens the thinking block, the reply alone would not show that it is still thinking.
        is_thinking = cut_off and self.render_prompt(request).rstrip().endswith("<think>")
        text = "<think>" * is_thinking + text
        return Reply(request.key, text, cut_off, prompt_tokens=prompt_length, completion_tokens=len(tokens))


def _convert_pixel_limits(settings: dict[str, Any], image_processor: Any) -> dict[str, Any]:
    """Convert Qwen-VL's `min_pixels` and `max_pixels` to `size`, in which its processor requires both."""
    if settings.keys() & PIXEL_LIMIT_BY_EDGE.values():
        size = settings.get("size", image_processor.size)
        settings["size"] = {edge: settings.pop(limit, size[edge]) for edge, limit in PIXEL_LIMIT_BY_EDGE.items()}
    return settings


def load_chat_format(model: LocalModel, settings: Mapping[str, Any]) -> ChatFormat:
    processor = _load_processor(model)
    templates = iterate_templates(model.checkpoint, processor)
    return ChatFormat(processor, settings, model.options.template_arguments, templates)


def _load_processor(model: LocalModel) -> Any:
    """A trainer may have saved only the tokenizer, with tokens that it added, or only the image processor."""
    from transformers import AutoConfig, AutoProcessor, AutoTokenizer

    if model.checkpoint.lacks_processor:
        raise InputError(
            f"{model.name} has no {' or '.join(PROCESSOR_FILES)}, and neither has its parent directory or base model. "
            "Name the model that it was trained from in --model-arg base_model=."
        )
    location, tokenizer_location = model.checkpoint.processor_source, model.checkpoint.find_location(VOCABULARY_FILES)
    if tokenizer_location == location:
        return load_pretrained(AutoProcessor, model, location)
    config = load_pretrained(AutoConfig, model)  # an adapter's directory has none, and it determines the classes
    tokenizer = load_pretrained(AutoTokenizer, model, tokenizer_location, config=config)
    if not find_file(location, *PROCESSOR_FILES):
        return tokenizer
    return load_pretrained(AutoProcessor, model, location, config=config, tokenizer=tokenizer)


def load_pretrained(auto_class: Any, model: LocalModel, location: Location | None = None, **options: Any) -> Any:
    """Load a component from `location`, a source and a revision, which is by default the checkpoint's."""
    source, revision = location or (model.checkpoint.source, model.checkpoint.revision)
    options |= {"revision": revision, "trust_remote_code": model.options.trust_remote_code}
    with convert_load_errors(model):
        return auto_class.from_pretrained(source, **options)


@contextmanager
def convert_load_errors(model: LocalModel, *error_types: type[Exception]) -> Iterator[None]:
    """Convert a library's load error, including any of `error_types`, to a one-line InputError."""
    from safetensors import SafetensorError

    error_types += (ImportError, OSError, ValueError, RuntimeError, SafetensorError)
    try:
        yield
    except error_types as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{model.name} needs to run its own code. If you trust it, add --model-arg trust_remote_code=true."
            ) from error
        raise InputError(f"Cannot load {model.name}: {' '.join(str(error).split())[:600]}") from error
