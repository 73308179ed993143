"""The list of spans that looked like model or tool work and were not understood, which `check` reports.

They give no event, so they have a small file of their own. It holds neither sessions nor content.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import orjson

from agenteye._base.encoding import to_json

FILE_NAME = "unread-spans.log"
MAX_BYTES = 1_000_000  # Past this, the list begins again.


class UnreadSpan(NamedTuple):
    span_id: str
    library: str
    name: str


def note_unread(base_dir: str, spans: Iterable[UnreadSpan], file_mode: int = 0o600) -> None:
    lines = b"".join(
        to_json([span_id, library[:200], name[:200]]) + b"\n" for span_id, library, name in spans
    )
    path = os.path.join(base_dir, FILE_NAME)
    with suppress(OSError):  # Where the folder cannot be written, the spool says so.
        with suppress(FileNotFoundError):
            if os.path.getsize(path) > MAX_BYTES:
                os.unlink(path)
        os.makedirs(base_dir, 0o700, exist_ok=True)
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags, file_mode)) as file:
            file.write(lines)


def read_unread(base_dir: str) -> list[UnreadSpan]:
    """Each span once, however often it was imported."""
    spans: dict[UnreadSpan, None] = {}
    with suppress(OSError), open(os.path.join(base_dir, FILE_NAME), "rb") as file:
        for line in file:
            with suppress(ValueError, TypeError):  # A line that a crash cut short.
                spans[UnreadSpan(*orjson.loads(line))] = None
    return list(spans)
