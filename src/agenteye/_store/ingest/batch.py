"""Parse lines, and gather them by session until they are stored."""

import zlib
from collections import defaultdict
from typing import NamedTuple

import orjson

from agenteye._base.quantities import now
from agenteye._model.lines import BadLine
from agenteye._model.vocabulary import MAX_LINE_BYTES, Event
from agenteye._record.line import encode_line
from agenteye._store.database import Store
from agenteye._store.text import Line

_BOM = b"\xef\xbb\xbf"

# A time, the event, its line, the form in which the line is stored, its source and its number there.
Entry = tuple[int, Event, bytes, Line, str, int]


class Rejection(NamedTuple):
    """A row of `rejected_lines`."""

    source: str
    line_number: int
    checksum: int
    reason: str
    seen_at: int
    line: bytes

    @classmethod
    def of(cls, line: bytes, error: BadLine, source: str, line_number: int) -> "Rejection":
        return cls(source, line_number, zlib.crc32(line), str(error), now(), line)


class Batch:
    """Lines that are parsed and wait to be written."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.sessions: defaultdict[str, list[Entry]] = defaultdict(list)
        self.rejected: list[Rejection] = []
        self.retried: list[tuple[str, int]] = []  # Lines that may have been rejected while half written.
        self.parsed = 0  # Events, new or not.
        self.erased = 0  # Of those, the ones that were refused for that reason.
        self.goes_back = False  # Some session had later events already, so that storing it cost more.
        self.lines = 0
        self.size = 0

    def add(self, lines: list[bytes], source: str, first_number: int) -> None:
        sessions, parse = self.sessions, self._store.lines.parser.parse
        for number, raw in enumerate(lines, first_number):
            line = raw.strip().removeprefix(_BOM)
            if not line:
                continue
            try:
                at, event, form = parse(line)
            except BadLine as error:
                self.rejected.append(Rejection.of(line, error, source, number))
            else:
                self.parsed += 1
                sessions[event["session_id"]].append((at, event, line, form, source, number))
        self.lines += len(lines)
        self.size += sum(map(len, lines))

    def add_events(self, events: list[tuple[int, Event]], source: str) -> None:
        """Events that agenteye made itself, with their times. They need no parsing, and resend nothing."""
        for at, event in events:
            try:
                line = bytes(memoryview(orjson.dumps(event)))  # orjson's own result holds on to spare memory.
            except orjson.JSONEncodeError:
                line = b""
            if 0 < len(line) < MAX_LINE_BYTES:
                self.sessions[event["session_id"]].append((at, event, line, line, source, 0))
                self.parsed += 1
            else:
                self.add([encode_line(event)], source, 0)
