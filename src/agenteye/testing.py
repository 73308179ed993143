"""See, in your own tests, the events that your code records."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson

from agenteye._record import recorder

__all__ = ["capture"]


@contextmanager
def capture() -> Iterator[list[dict[str, Any]]]:
    """Collect this process's events in a list, as their lines would read, and write no files.

    Redaction, sampling and fields apply as usual. It works even where recording is switched off.
    """
    events: list[dict[str, Any]] = []
    outer = recorder.divert

    def collect(line: bytes) -> None:
        events.append(orjson.loads(line))
        if outer is not None:
            outer(line)

    recorder.divert = collect
    try:
        yield events
    finally:
        recorder.divert = outer
