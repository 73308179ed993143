"""The lines that a trace's spans give now, before they are compared with what is stored."""

import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

from agenteye._base.quantities import parse_time
from agenteye._model.vocabulary import Event
from agenteye._record.line import encode_line

_MEMORY_BYTES = 8 * 2**20

# By identity, the timestamp of each event that is final. It is "" once that has no counterpart to look for.
FinalEvents = dict[str, str]


class DraftLine(NamedTuple):
    session_id: str
    type: str
    span_id: str | None
    identity: str  # Its type, its span's id and a count. These stay when later spans change the rest.
    timestamp: str
    mark: str  # Stands for this very line.
    offset: int
    size: int


def mark_of(timestamp: str, line: bytes | memoryview) -> str:
    return f"{timestamp} {zlib.crc32(line)}"


class Draft:
    """The lines wait in a file if they are large."""

    def __init__(self, folder: Path) -> None:
        self.lines: list[DraftLine] = []
        self._file = SpooledTemporaryFile(_MEMORY_BYTES, dir=str(folder))  # noqa: SIM115
        self._seen: Counter[tuple[str, str | None]] = Counter()
        self._size = 0

    def add(self, event: Event) -> None:
        line, timestamp, step = encode_line(event), event["timestamp"], (event["type"], event.get("span_id"))
        self._seen[step] += 1
        identity, mark = f"{step[0]} {step[1]} {self._seen[step]}", mark_of(timestamp, memoryview(line)[:-1])
        self.lines.append(
            DraftLine(event["session_id"], *step, identity, timestamp, mark, self._size, len(line))
        )
        self._size += self._file.write(line)

    def sessions(self) -> set[str]:
        return {line.session_id for line in self.lines}

    def drop(self, sessions: Collection[str], final: FinalEvents) -> set[str]:
        """Take out the lines of some sessions, for good. Return the ids of their spans."""
        dropped = [line for line in self.lines if line.session_id in sessions]
        self.lines = [line for line in self.lines if line.session_id not in sessions]
        final.update((line.identity, "") for line in dropped)
        return {line.span_id for line in dropped if line.span_id}

    def leave_out(self, final: FinalEvents, *, is_final: bool) -> None:
        """Take out the events that are final already, however they read now. The rest may join them.

        A late span may take the place of another, as the two are one step. The stored event then stands for
        the new one of its type that is nearest in time.
        """
        new = {line.identity: line for line in self.lines if line.identity not in final}
        for identity in final.keys() - {line.identity for line in self.lines}:
            if timestamp := final[identity]:
                alike = [line for line in new.values() if identity.startswith(f"{line.type} ")]
                distances = [
                    (abs(parse_time(line.timestamp) - parse_time(timestamp)), line.identity) for line in alike
                ]
                for _, twin in sorted(distances)[:1]:
                    final[twin] = new.pop(twin).timestamp
                final[identity] = ""
        self.lines = list(new.values())
        if is_final:
            final.update((line.identity, line.timestamp) for line in self.lines)

    def take(self, lines: Iterable[DraftLine]) -> Iterator[bytes]:
        with self._file as file:
            for line in lines:
                file.seek(line.offset)
                yield file.read(line.size)

    def discard(self) -> None:
        self._file.close()
