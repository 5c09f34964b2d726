"""`augment`: writes a mix of instruction data and generated questions in the schema of the input."""

from base64 import b64encode
from collections import Counter
from pathlib import Path
from typing import Any

from pgt_bench.inputs.records import Record
from pgt_bench.pictures.loading import UnreadableImageError
from pgt_bench.pictures.locations import is_inline, is_url
from pgt_bench.training.chat_records import append_turns, build_record, list_images, list_media, map_media
from pgt_bench.training.export_directory import SOURCE_LINK, encode_image, save_image
from pgt_bench.training.instructions import ChatInstructions
from pgt_bench.training.mixing import InstructionMix
from pgt_bench.types import Picture
from pgt_bench.types.training import Example

_MIN_OVERLAY_SIDE = 32  # pixels; on a smaller image, markers are indistinguishable


class RecordAugmenter:
    """Builds the output record for each index of `mix`, and saves its new images under `output_directory`."""

    def __init__(self, instructions: ChatInstructions, mix: InstructionMix, output_directory: Path) -> None:
        self._records, self._mix, self._output_directory = instructions.records, mix, output_directory
        records = (self._records[index] for index in range(len(self._records)))
        self._template = next(filter(list_images, records), self._records[0])  # the schema of added records
        self.counts: Counter[str] = Counter()  # of the records built so far, by what was done

    def build(self, index: int) -> dict[str, Any]:
        record, outcome = self._build_with_outcome(index)
        self.counts[outcome] += 1
        return record

    def _build_with_outcome(self, index: int) -> tuple[dict[str, Any], str]:
        example, change = self._mix.get_example_and_change(index)
        if index >= len(self._records):
            return self._build_generated(self._template, example, index), change
        record = self._records[index]
        linked = map_media(record, _prefix_source_link)
        if change == "kept" or not _is_editable(record):
            return linked, "kept"
        if change == "generated":
            return self._build_generated(record, example, index), change
        [location] = list_images(record)
        try:
            image = example.pictures[0].draw()
        except UnreadableImageError:
            return linked, f"kept because the picture is {'a URL' if is_url(location) else 'unreadable'}"
        if min(image.size) < _MIN_OVERLAY_SIDE:
            return linked, "kept because the picture is too small"
        overlay = self._store_image(Picture(example.pictures[0].spec, lambda: image), "jpg", location)
        overlaid = map_media(record, lambda kind, old: overlay if old == location else _prefix_source_link(kind, old))
        return append_turns(overlaid, example.conversations[0][-1:]), change

    def _build_generated(self, template: Record, example: Example, index: int) -> dict[str, Any]:
        template_location = next(iter(list_images(template)), "")
        locations = [self._store_image(picture, "png", template_location) for picture in example.pictures]
        record = build_record(template, example.conversations[0], locations)
        if "id" not in template:
            return record
        # A column of mixed types cannot be loaded by `datasets`. Negative integers avoid the input's own ids.
        return {"id": -1 - index if isinstance(template["id"], int) else example.id, **record}

    def _store_image(self, picture: Picture, suffix: str, template_location: str) -> str:
        """Return a data URL if the input has URLs, which a path cannot replace, or else the saved image's path."""
        if is_inline(template_location) or is_url(template_location):
            media_type = "jpeg" if suffix == "jpg" else suffix
            return f"data:image/{media_type};base64,{b64encode(encode_image(picture, suffix)).decode()}"
        return save_image(picture, self._output_directory, suffix)


def _is_editable(record: Record) -> bool:
    """A generated question would be ambiguous beside a video, and would detach a preference pair from its prompt."""
    is_preference_pair = any(key.startswith(("chosen", "rejected")) and record[key] for key in record)
    return not is_preference_pair and all(media_type == "image" for media_type, _ in list_media(record))


def _prefix_source_link(_media_type: str, location: Any) -> Any:
    is_path = isinstance(location, str) and not (is_inline(location) or is_url(location))
    return Path(SOURCE_LINK, location).as_posix() if is_path else location
