"""safetensors creates its files with mode 600, whatever the umask, so other users could not load a saved model."""

import shutil
from contextlib import suppress
from pathlib import Path
from uuid import uuid4


def reset_file_modes(*paths: Path) -> None:
    """Set each file's mode to that of a new file in its directory."""
    for path in paths:
        # Reading the umask means setting it, for every thread, and would ignore a default ACL.
        reference = path.with_name(f".{uuid4().hex}.draft")
        with suppress(OSError):  # FAT and some network file systems have no modes
            reference.touch()
            shutil.copymode(reference, path)
        reference.unlink(missing_ok=True)
