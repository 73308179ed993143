"""Send each message of a long history once, and put the lines together again.

An agent resends its history with every call. Compression hides that in lines of ordinary length, but longer
ones would cost the square of a run. So in those, a system prompt, a list of tools or a message that an
earlier line of the session holds is replaced by a reference, `{"sent_before":"DIGEST"}`. Each row says which
bytes of its line later ones may refer to.
"""

import re
from collections.abc import Iterable, Iterator
from hashlib import sha256

from agenteye._store.text import Line

LONG_LINE = 128 * 1024
_MOST_REMEMBERED = 250_000  # Parts. Forgetting them costs each running session one whole line.

Range = tuple[int, int]  # From one byte of a line up to another.

_any_reference = re.compile(rb'\{"sent_before":"[0-9a-f]{16}"\}')


def _reference_to(part: bytes) -> bytes:
    return b'{"sent_before":"%b"}' % sha256(part).hexdigest()[:16].encode()


_REFERENCE_BYTES = len(_reference_to(b""))


class Shortener:
    """Remembers which event holds each part. A line refers only to events of lower ids, and one that holds
    a part does so again, so lines may be shortened in any order and any number of times.
    """

    def __init__(self) -> None:
        self._holders: dict[tuple[str, int], tuple[int, bytes]] = {}  # An event's id, and the reference.

    def forget(self) -> None:
        """For when ClickHouse may no longer have what it was sent."""
        self._holders.clear()

    def shorten(self, session_id: str, event_id: int, line: Line) -> tuple[bytes, list[Range]]:
        if isinstance(line, bytes):
            return line, []
        if line.size() < LONG_LINE:
            return line.join(), []
        if len(self._holders) > _MOST_REMEMBERED:
            self.forget()
        parts, held = [], []
        for part in line.parts:
            if len(part) <= _REFERENCE_BYTES:
                parts.append(part)
                continue
            key = session_id, hash(part)  # Lines share their parts' objects, so each is hashed once.
            holder, reference = self._holders.get(key) or (event_id, _reference_to(part))
            if holder < event_id:
                parts.append(reference)
            else:
                self._holders[key] = event_id, reference
                parts.append(part)
                held.append(part)
        shortened = line._replace(parts=parts).join()
        return shortened, list(_ranges(shortened, held))


def _ranges(line: bytes, parts: list[bytes]) -> Iterator[Range]:
    start = 0
    for part in parts:
        # The tools and the system prompt come first among the parts, but may be anywhere in the line.
        start = line.find(part, start)
        if start < 0:
            start = line.index(part)
        yield start, start + len(part)


def restore(rows: Iterable[tuple[bytes, list[Range]]]) -> Iterator[bytes]:
    """One session's lines as recorded, from its rows in order of id. A reference to a deleted row stays."""
    parts: dict[bytes, bytes] = {}
    for line, ranges in rows:
        yield _any_reference.sub(lambda found: parts.get(found[0], found[0]), line) if parts else line
        for start, end in ranges:
            parts[_reference_to(line[start:end])] = line[start:end]
