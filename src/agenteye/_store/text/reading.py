"""Read lines and events by their ids."""

from __future__ import annotations

import sqlite3
from itertools import islice
from typing import TYPE_CHECKING

import orjson

from agenteye._model.lines import parse_event
from agenteye._store.bulk import json_text
from agenteye._store.text import deltas
from agenteye._store.text.blocks import Blocks, Records
from agenteye._store.text.deltas import Link
from agenteye._store.text.prompts import Line

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from agenteye._model.vocabulary import Event
    from agenteye._store.database import Store

CACHE_BYTES = 32 * 2**20
_IDS_AT_ONCE = 200
_KEPT_TESTS = 1000
_KEPT_LINKS = 64  # Of a replayed chain, the last so many links are kept, and one in so many before them.
# One row is much quicker to fetch than one for each event.
_SESSIONS_OF = """SELECT json_group_array(e.session)
    FROM json_each(?) wanted LEFT JOIN event_rows e ON e.id = wanted.value"""


def read_lines(store: Store, ids: Iterable[int]) -> Iterator[tuple[int, bytes]]:
    """Each event's id and line, in the order asked for. Ids that are not stored are left out."""
    for id_, line in store.lines.reader.each(ids):
        yield id_, line if isinstance(line, bytes) else line.join()


def read_cut_lines(store: Store, ids: Iterable[int]) -> Iterator[tuple[int, Line]]:
    """Like `read_lines`, but a long request comes cut into its parts."""
    return store.lines.reader.each(ids)


def read_events(store: Store, ids: Iterable[int]) -> Iterator[tuple[int, int, Event]]:
    """Like `read_lines`, but each event's id, time and fields.

    What a request repeats of an earlier one may be the same objects, so never change an event.
    """
    event_of = store.lines.parser.event_of
    for id_, line in store.lines.reader.each(ids):
        at, event = parse_event(line) if isinstance(line, bytes) else event_of(line)
        yield id_, at, event


def skim_session(store: Store, key: int) -> list[Event]:
    """All the events of a short session, for a reader that needs neither their ids nor their exact order."""
    line_of, event_of = store.lines.reader.line, store.lines.parser.event_of
    ids = store.db.execute("SELECT id FROM event_rows WHERE session = ? ORDER BY at", [key]).fetchall()
    lines = filter(None, [line_of(key, id_) for (id_,) in ids])
    events = [orjson.loads(line) if isinstance(line, bytes) else event_of(line)[1] for line in lines]
    if all(str is type(event.get("agent_id")) is type(event["type"]) for event in events):
        return events
    return [event for _, _, event in read_events(store, (id_ for (id_,) in ids))]


def whole(line: Line) -> bytes:
    return line if isinstance(line, bytes) else line.join()


class _Missing(Exception):
    pass


class LineReader:
    """Caches what it has read. An id's line never changes, so that stays true."""

    def __init__(self, db: sqlite3.Connection, blocks: Blocks) -> None:
        self._db = db
        self._blocks = blocks
        self._tests: dict[int, Callable[[int, int], bool]] = {}
        self._last_test = 0
        self.forget()

    def forget(self) -> None:
        self._records: Records = {}
        self._links: dict[int, Link] = {}
        self._weight = 0

    def each(self, ids: Iterable[int]) -> Iterator[tuple[int, Line]]:
        remaining = iter(ids)
        while some := list(islice(remaining, _IDS_AT_ONCE)):
            (sessions,) = self._db.execute(_SESSIONS_OF, [json_text(some)]).fetchone()
            for id_, session in zip(some, orjson.loads(sessions), strict=True):
                if session and (line := self.line(session, id_)):
                    yield id_, line

    def add_test(self, test: Callable[[int, int], bool]) -> int:
        """Return the number by which the next queries can name a test, of a session's key and an event's id,
        to `agenteye_line_passes`."""
        self._last_test += 1
        self._tests[self._last_test] = test
        self._tests.pop(self._last_test - _KEPT_TESTS, None)
        return self._last_test

    def agenteye_line_passes(self, test: int, session: int, id_: int) -> bool:
        return self._tests[test](session, id_)

    def agenteye_line(self, session: int, id_: int) -> str | None:
        line = self.line(session, id_)
        return None if line is None else whole(line).decode()

    def session_of(self, id_: int) -> int | None:
        row = self._db.execute("SELECT session FROM event_rows WHERE id = ?", [id_]).fetchone()
        return row[0] if row else None

    def line(self, session: int, id_: int) -> Line | None:
        """None if the event has just been deleted."""
        record = self._records.get(id_)
        if record and record[0] != deltas.FIRST_BYTE:
            return record
        found = self.record_or_link(session, id_)
        return found.line if isinstance(found, Link) else found

    def record_or_link(self, session: int, id_: int) -> bytes | Link | None:
        for _ in range(2):
            try:
                record = self._records.get(id_) or self._load(session, id_)
                return self._replay(session, id_) if deltas.is_delta(record) else record
            except _Missing:
                # Another process may have deleted it, or deleted its base and stored it anew.
                self.forget()
                if self.session_of(id_) is None:
                    return None
        raise sqlite3.DatabaseError(f"the text of event {id_} is missing")

    def _load(self, session: int, id_: int) -> bytes:
        if self._weight > CACHE_BYTES:
            self.forget()
        records = self._blocks.around(session if id_ > 0 else id_, id_)  # Or else it is a shared prompt.
        if id_ not in records:
            raise _Missing
        self._records |= records
        self._weight += sum(map(len, records.values())) + 150 * len(records)
        return records[id_]

    def _replay(self, session: int, id_: int) -> Link:
        if self._weight > 2 * CACHE_BYTES:
            self.forget()
        chain = []
        while id_ and id_ not in self._links:
            record = self._records.get(id_) or self._load(session, id_)
            chain.append((id_, record))
            id_ = deltas.base_of(record)
        link = self._links.get(id_)
        while chain:
            id_, record = chain.pop()
            link, new_bytes = deltas.decode(id_, record, link)
            self._weight += new_bytes
            if len(chain) < _KEPT_LINKS or len(chain) % _KEPT_LINKS == 0:
                self._links[id_] = link
                self._weight += 8 * len(link.line.parts)
        assert link
        return link
