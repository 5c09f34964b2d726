"""Settings of the Hugging Face hub client."""

import os
import sys

_TIMEOUT_VARIABLE = "HF_HUB_ETAG_TIMEOUT"
_MAX_TIMEOUT_SECONDS = 2_000_000  # epoll takes its timeout as a 32-bit count of milliseconds


def clamp_hub_timeout() -> None:
    """Mirrors set a huge timeout to mean "none", and the hub's HTTP client then raises OverflowError on connecting."""
    value = os.environ.get(_TIMEOUT_VARIABLE, "")
    if value.isdecimal() and int(value) > _MAX_TIMEOUT_SECONDS:
        os.environ[_TIMEOUT_VARIABLE] = str(_MAX_TIMEOUT_SECONDS)
        if constants := sys.modules.get("huggingface_hub.constants"):  # it reads the variable on import
            setattr(constants, _TIMEOUT_VARIABLE, _MAX_TIMEOUT_SECONDS)
