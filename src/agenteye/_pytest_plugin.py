"""The fixture that pytest finds through our entry point."""

from collections.abc import Iterator
from typing import Any

import pytest

from agenteye.testing import capture


@pytest.fixture
def agenteye_events() -> Iterator[list[dict[str, Any]]]:
    """The events recorded during the test, as dicts. No files are written."""
    with capture() as events:
        yield events
