"""Remember what was erased, by digests alone, and tell whether an event belongs to that.

An event belongs to its trace, or without one to its span and that span's parent. Those are the *parts* of an
erased session, and so is whatever turns out to have begun before the erasure. Anything else is a new
conversation under the same id. Only an event without such ids goes by its time.

A client's span of an erased call may be in a trace of its own and name no session. It is known by its reply.
"""

import re
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, field

import orjson

from agenteye._base.quantities import SECOND
from agenteye._model.usage import count_of
from agenteye._model.vocabulary import CLOSES, Event
from agenteye._store.bulk import AMONG, json_text
from agenteye._store.deletion.records import digest

_ADD_PART = "INSERT OR IGNORE INTO erased_parts VALUES (?)"
_FIND_PART = "SELECT 1 FROM erased_parts WHERE digest = ?"
_OPENED_RUNS = {"agent_start": 1, "agent_end": -1}
_session_field = re.compile(
    rb"""session_id["']\s*:\s*(?:("(?:[^"\\]|\\.)*")|'([^']*)'|([\d.-]+)\s*[,}])"""
).search


@dataclass
class Tombstone:
    """It learns from the events that it is shown, and `save` keeps that."""

    db: sqlite3.Connection
    session_id: str
    erased_at: int
    knows_parts: bool  # False if the session's events were not there to be read.
    open_runs: int  # While there is one, events without ids are its own, until another begins.
    reopened_at: int = 0  # When a new conversation began.
    has_new_runs: bool = False  # It has learned of parts to which stored events may belong.
    _new_parts: set[int] = field(default_factory=set)

    def refuses(self, at: int, event: Event) -> bool:
        if self.claims(at, event):
            return True
        is_start = event["type"] == "agent_start" and not (
            "parent_span_id" in event or event.get("parent_id")
        )
        if is_start or not (self.open_runs or event["type"] == "score"):
            self.reopened_at = min(at, self.reopened_at or at)
        return not ((self.knows_parts and _belongs_to(event)) or self.is_reopened(at))

    def is_reopened(self, at: int) -> bool:
        return 0 < self.reopened_at <= at

    def claims(self, at: int, event: Event) -> bool:
        """Whether there is proof that an event belongs to what was erased."""
        lasted = count_of(event.get("duration_ms")) if event["type"] in CLOSES else None
        parts = _belongs_to(event) or [_mark(at, event)]
        if at - 1000 * (lasted or 0) > self.erased_at and not any(map(self._has, parts)):
            return False
        self.learn(at, event)
        return True

    def learn(self, at: int, event: Event) -> None:
        """Note the parts of an erased event."""
        if event.get("response_id"):
            self._new_parts.add(_reply(event["response_id"], at))
        if parts := _belongs_to(event):
            for part in parts:
                self.has_new_runs |= self.add(part)
            if "span_id" in event:
                self.add(event["span_id"])  # A score names no trace.
        # By its mark, an event from a clock that was ahead is known again, and a run is counted once.
        elif (at > self.erased_at or event["type"] in _OPENED_RUNS) and self.add(_mark(at, event)):
            self.open_runs = max(0, self.open_runs + _OPENED_RUNS.get(event["type"], 0))

    def add(self, part: str) -> bool:
        """Return whether it is new."""
        is_new = not self._has(part)
        if is_new:
            self._new_parts.add(self._digest(part))
        return is_new

    def save(self) -> None:
        values = digest(self.session_id), self.erased_at, self.knows_parts, self.open_runs, self.reopened_at
        self.db.execute("REPLACE INTO tombstones VALUES (?, ?, ?, ?, ?)", values)
        self.db.executemany(_ADD_PART, zip(sorted(self._new_parts)))
        self._new_parts.clear()

    def _has(self, part: str) -> bool:
        key = self._digest(part)
        return key in self._new_parts or bool(self.db.execute(_FIND_PART, [key]).fetchone())

    def _digest(self, part: str) -> int:
        return digest(f"{part.lower()} {self.session_id}")


def _belongs_to(event: Event) -> list[str]:
    trace_id = event.get("trace_id")
    if trace_id and isinstance(trace_id, str):
        return [trace_id]
    return [event[name] for name in ("span_id", "parent_span_id") if name in event]


def _mark(at: int, event: Event) -> str:
    return f"{at}/{event['type']}"


def _reply(response_id: object, ended_at: int) -> int:
    """With the second in which its call ended, since some servers repeat their ids."""
    return digest(f"{response_id}\0{ended_at // SECOND}")


def note_replies(db: sqlite3.Connection, replies: Iterable[tuple[str | None, int]]) -> None:
    """Each is a response id, and when its call ended."""
    db.executemany(_ADD_PART, [[_reply(id_, ended_at)] for id_, ended_at in replies if id_])


def has_reply(db: sqlite3.Connection, response_id: str | None, ended_at: int) -> bool:
    near = [_reply(response_id, ended_at + SECOND * step) for step in (-1, 0, 1)] if response_id else []
    return any(db.execute(_FIND_PART, [key]).fetchone() for key in near)


def exist(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM tombstones").fetchone())


def find(db: sqlite3.Connection, ids: Iterable[str]) -> dict[str, Tombstone]:
    """The tombstones of those ids that have one."""
    if not exist(db):
        return {}
    by_digest = {digest(id_): id_ for id_ in ids}
    rows = db.execute(f"SELECT * FROM tombstones WHERE digest {AMONG}", [json_text(list(by_digest))])
    return {by_digest[key]: Tombstone(db, by_digest[key], *values) for key, *values in rows}


def count_refused(db: sqlite3.Connection, count: int) -> None:
    if count:
        db.execute(
            "INSERT INTO meta VALUES ('refused', ?1) ON CONFLICT (name) DO UPDATE SET value = value + ?1",
            [count],
        )


def session_named_in(line: bytes) -> str | None:
    """The session that a line which is no event, such as one cut short, seems to be of."""
    found = _session_field(line)
    if found is None:
        return None
    try:
        return str(orjson.loads(found[1]))
    except orjson.JSONDecodeError:  # It is a number, or is not quoted as JSON would.
        return (found[1] or found[2] or found[3] or b"").strip(b'"').decode(errors="replace")
