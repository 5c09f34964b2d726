"""Short names for checkpoints, with the image settings that suit them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

_DIRECTORY = Path(__file__).parents[1]


@dataclass(frozen=True)
class Preset:
    checkpoint: str
    processor: Mapping[str, Any] = field(default_factory=dict)
    note: str = ""
    enable_thinking: bool | None = None  # None leaves the chat template's default
    adapter: str = ""  # a LoRA adapter on `checkpoint`, as its directory under bundled/

    @property
    def source(self) -> str:
        """The hub id or directory to load."""
        return str(_DIRECTORY / "bundled" / self.adapter) if self.adapter else self.checkpoint


_CONTENT = yaml.safe_load((_DIRECTORY / "presets.yaml").read_text(encoding="utf-8"))
PRESETS = {name: Preset(**row) for name, row in _CONTENT["presets"].items()}
PREFIX_CACHE_ARCHITECTURES = frozenset(_CONTENT["reuse_pictures"])
SHARED_FEATURE_ARCHITECTURES = frozenset(_CONTENT["share_features"])
FLOAT16_OVERFLOW_ARCHITECTURES = frozenset(_CONTENT["overflows_float16"])
