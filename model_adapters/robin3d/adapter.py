"""Robin3D as a model adapter."""

import logging
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

from ..hf.adapter import TransformersAdapter
from ..hf.decoding import Decoder
from ..hf.devices import select_device_and_dtype
from .decoding import SceneDecoder
from .network import Robin3DNetwork, load_language_model
from .settings import resolve_model

logger = logging.getLogger("pgt_bench")
_BATCH_SIZE = 32  # requests: all that the four probes ask about two rooms


class Robin3DAdapter(TransformersAdapter):
    reads_scenes = True
    scores_continuations = False
    pipeline_tag = None

    def __init__(self, name: str, arguments: Mapping[str, Any]) -> None:
        self._resolved = resolved = resolve_model(name, arguments)
        self.shuffles_objects = resolved.settings.shuffle_features or resolved.settings.shuffle_positions
        options = resolved.language.options
        device, dtype = select_device_and_dtype(resolved.language)
        load = partial(load_language_model, resolved, device, dtype)
        super().__init__(
            resolved.build_identity(dtype),
            options.model_copy(update={"batch_size": options.batch_size or _BATCH_SIZE}),
            # The network modifies its language model, so a unique key only releases a sweep's previous model.
            lambda cache: cache.load_model(object(), load) if cache else load(),
        )

    @cached_property
    def _decoder(self) -> Decoder:
        logger.info("Loading %s (%s).", self._resolved.name, self.identity["dtype"])
        if not self._resolved.weights:
            logger.info("Its projectors are untrained, so it cannot see yet. `pgt-train --recipe robin3d` trains them.")
        network = Robin3DNetwork(self._resolved, *self._load(self.shared_cache))
        return SceneDecoder(network, self._options.reuse_pictures)
