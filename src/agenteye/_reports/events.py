"""For `events` and `tail`."""

from collections.abc import Iterator, Sequence
from typing import Unpack

from agenteye._analysis.gist import summary_line
from agenteye._explorer import Explorer
from agenteye._model.failure import is_failure
from agenteye._model.filters import FilterKeywords, Filters
from agenteye._sources.asking import query
from agenteye._store.queries.events import event_ids, last_event_id
from agenteye._store.text import read_events, read_lines

_BYTES_AT_ONCE = 64 * 1024

Summary = tuple[int, str, str, str, str, bool]  # Time, session, agent, type, gist, and whether it failed.


@query
def newest(
    reader: Explorer, limit: int | None, **filters: Unpack[FilterKeywords]
) -> tuple[Sequence[int], int]:
    """Their ids, oldest first, and the id from which to follow the store without a gap or a repeat."""
    with reader.snapshot():
        return event_ids(reader._store, Filters.parse(**filters), limit=limit), last_event_id(reader._store)


@query
def lines(reader: Explorer, ids: Sequence[int]) -> Iterator[bytes]:
    """As they were recorded, with their line breaks, and many at a time."""
    some: list[bytes] = []
    size = 0
    for _, line in read_lines(reader._store, ids):
        some.append(line)
        size += len(line)
        if size > _BYTES_AT_ONCE:
            yield b"\n".join([*some, b""])
            some, size = [], 0
    yield b"\n".join([*some, b""])


@query
def summaries(reader: Explorer, ids: Sequence[int]) -> Iterator[Summary]:
    for _, at, event in read_events(reader._store, ids):
        yield (
            at,
            event["session_id"],
            event["agent_id"],
            event["type"],
            summary_line(event),
            is_failure(event),
        )
