"""Write a cut line as what it adds to an earlier one, its base.

The record is a header, the frame and the new bytes. The header's steps make the list of parts:
`[first, end]` copies those parts of the base, `[]` takes a new part, and `[place, head, tail]` makes one from
new bytes between the first `head` and the last `tail` bytes of the base's part in that place.
"""

from bisect import bisect_left
from itertools import compress, count
from operator import ne
from typing import NamedTuple

import orjson

from agenteye._store.text.prompts import FIRST_MESSAGE, CutLine

_DIVIDER = b"\x05"  # Like the marks in a frame, it cannot occur in JSON.
FIRST_BYTE = _DIVIDER[0]  # Of a delta, and so of no plain line.
_MIN_SHARED = 128  # Bytes of a changed part that are worth referring to.

# Reading a line replays its chain of bases, so a chain ends before that costs much more than the line.
_LINK_COST = 1000  # The work of one link, as if it were so many bytes.
_FREE_COST = 2**20
_COST_PER_BYTE = 4


class Link(NamedTuple):
    """A stored line that others can be based on."""

    id: int
    line: CutLine
    cost: int  # Of replaying its chain.


def is_delta(record: bytes) -> bool:
    return record[0] == FIRST_BYTE


def has_delta(records: bytes) -> bool:
    return _DIVIDER in records


def base_of(record: bytes) -> int:
    """The id of a delta's base, or 0."""
    return int(orjson.loads(record[1 : record.index(_DIVIDER, 1)])[0])


def encode(id_: int, line: CutLine, size: int, base: Link | None) -> tuple[bytes, Link]:
    if base and base.cost > _FREE_COST + _COST_PER_BYTE * size:
        base = None
    steps, new = _compare(base.line.parts if base else [], line.parts)
    header = orjson.dumps([base.id if base else 0, line.separator.decode(), steps])
    record = _DIVIDER.join([b"", header, line.frame, *new])
    return record, Link(id_, line, _cost(record, base))


def decode(id_: int, record: bytes, base: Link | None) -> tuple[Link, int]:
    """The line, and how many of its bytes it does not share with its base in memory."""
    _, header, frame, *new = record.split(_DIVIDER)
    _, separator, steps = orjson.loads(header)
    old = base.line.parts if base else []
    parts: list[bytes] = []
    unused, size = iter(new), len(record)
    for step in steps:
        match step:
            case [first, end]:
                parts += old[first:end]
            case [place, head, tail]:
                parts.append(old[place][:head] + next(unused) + old[place][len(old[place]) - tail :])
                size += head + tail
            case _:
                parts.append(next(unused))
    return Link(id_, CutLine(frame, separator.encode(), parts), _cost(record, base)), size


def _cost(record: bytes, base: Link | None) -> int:
    return (base.cost if base else 0) + len(record) + _LINK_COST


def _compare(old: list[bytes], parts: list[bytes]) -> tuple[list[tuple[int, ...]], list[bytes]]:
    """The steps that make `parts` from `old`, and the new bytes that they take."""
    steps: list[tuple[int, ...]] = []
    new: list[bytes] = []
    places: dict[bytes, int] = {}
    done = expected = 0  # Places in `parts` and in `old`.
    while done < len(parts):
        part = parts[done]
        if old[expected : expected + 1] == [part]:
            first: int | None = expected
        else:
            places = places or dict(zip(old, count()))
            first = places.get(part) if done >= FIRST_MESSAGE else None
        if first is not None:
            length = _run_length(old, first, parts, done)
            steps.append((first, first + length))
            done, expected = done + length, first + length
            continue
        head, tail = _shared_ends(old[expected], part) if expected < len(old) else (0, 0)
        steps.append((expected, head, tail) if head or tail else ())
        new.append(part[head : len(part) - tail])
        done, expected = done + 1, expected + 1
    return steps, new


def _run_length(old: list[bytes], first: int, parts: list[bytes], start: int) -> int:
    """How many parts are the same from these places on. Windows keep many short runs from being slow."""
    length, window = 0, 256
    while True:
        ours = parts[start + length : start + length + window]
        theirs = old[first + length : first + length + window]
        same = next(compress(count(), map(ne, ours, theirs)), min(len(ours), len(theirs)))
        length += same
        if same < window:
            return length


def _shared_ends(old: bytes, part: bytes) -> tuple[int, int]:
    """How many bytes two parts begin with, and end with, if that is worth knowing."""
    view, most = memoryview(old), min(len(old), len(part))
    head = tail = 0
    if part.startswith(view[:_MIN_SHARED]) or part.endswith(view[-_MIN_SHARED:]):
        head = bisect_left(range(1, most + 1), True, key=lambda size: not part.startswith(view[:size]))
        tail = bisect_left(range(1, most - head + 1), True, key=lambda size: not part.endswith(view[-size:]))
    return (head, tail) if head + tail >= _MIN_SHARED else (0, 0)
