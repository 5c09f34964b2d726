from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """Real benchmark files that may not be redistributed. Checks on them run only where a copy lies."""
    if not SHARED_DATA.is_dir():
        pytest.skip("no local copy of the real benchmark files")
    return SHARED_DATA
