"""Remember what was pruned or erased, by hashes of ids alone, so that it is not stored again."""

import hashlib
import re
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass

import orjson

from agenteye._base.quantities import now
from agenteye._model.vocabulary import OPENS, Event
from agenteye._store.bulk import AMONG, json_text

TABLE = """
CREATE TABLE tombstones (
    digest INTEGER PRIMARY KEY, erased_until INTEGER DEFAULT 0, had_open_run INTEGER DEFAULT 0,
    reopened_at INTEGER DEFAULT 0, pruned_until INTEGER DEFAULT 0, pruned_on INTEGER DEFAULT 0
);
"""

_session_field = re.compile(
    rb"""session_id["']\s*:\s*(?:("(?:[^"\\]|\\.)*")|'([^']*)'|([\d.-]+)\s*[,}])"""
).search


@dataclass(slots=True)
class Tombstone:
    """Times are those of events, and 0 stands for never."""

    digest: int
    erased_until: int
    had_open_run: bool  # When it was erased. That run's later events are erased ones too.
    reopened_at: int  # When a new conversation began under the erased id.
    pruned_until: int

    def is_erased(self, at: int) -> bool:
        return bool(self.erased_until) and not 0 < self.reopened_at <= at

    def reopen_for(self, at: int, event: Event, *, is_of_new_trace: bool = False) -> bool:
        """If an event begins a new conversation under an erased id, stop refusing from there on."""
        if event["type"] == "agent_start":
            begins = event.get("parent_id") is None
        else:
            begins = event["type"] in OPENS and "parent_span_id" not in event and not self.had_open_run
        if at > self.erased_until and self.is_erased(at) and (begins or is_of_new_trace):
            self.reopened_at = at
            return True
        return False


def digest(id_: str) -> int:
    """The first eight bytes of the SHA-256 of a session's or a trace's id."""
    return int.from_bytes(hashlib.sha256(id_.encode()).digest()[:8], "little", signed=True)


def find(db: sqlite3.Connection, ids: Iterable[str]) -> dict[str, Tombstone]:
    """The tombstones of those ids that have one."""
    if not db.execute("SELECT 1 FROM tombstones").fetchone():
        return {}
    by_digest = {digest(id_): id_ for id_ in ids}
    query = f"""SELECT digest, erased_until, had_open_run, reopened_at, pruned_until
        FROM tombstones WHERE digest {AMONG}"""
    return {by_digest[row[0]]: Tombstone(*row) for row in db.execute(query, [json_text(list(by_digest))])}


def erased_among(db: sqlite3.Connection, ids: Iterable[str]) -> set[str]:
    return {id_ for id_, tombstone in find(db, ids).items() if tombstone.erased_until}


def mark_erased(db: sqlite3.Connection, id_: str, *, until: int, had_open_run: bool = False) -> None:
    db.execute(
        """INSERT INTO tombstones (digest, erased_until, had_open_run) VALUES (?1, ?2, ?3)
        ON CONFLICT DO UPDATE SET erased_until = max(erased_until, ?2), reopened_at = 0,
            had_open_run = ?3 OR (had_open_run AND NOT reopened_at)""",
        (digest(id_), until, had_open_run),
    )


def save_reopening(db: sqlite3.Connection, tombstone: Tombstone) -> None:
    db.execute(
        "UPDATE tombstones SET reopened_at = ? WHERE digest = ?", (tombstone.reopened_at, tombstone.digest)
    )


def mark_pruned(db: sqlite3.Connection, sessions: Iterable[tuple[str, int]]) -> None:
    """Each is an id, and the time up to which its events went. A wrong clock does not bar the future."""
    moment = now()
    db.executemany(
        """INSERT INTO tombstones (digest, pruned_until, pruned_on) VALUES (?1, ?2, ?3)
        ON CONFLICT DO UPDATE SET pruned_until = max(pruned_until, ?2), pruned_on = ?3""",
        [(digest(session_id), min(until, moment), moment) for session_id, until in sessions],
    )


def forget_pruned(db: sqlite3.Connection, before: int, limit: int) -> int:
    """Drop some tombstones of sessions that were pruned before a time, and return how many."""
    old = "SELECT digest FROM tombstones WHERE pruned_on < ? AND NOT erased_until LIMIT ?"
    return db.execute(f"DELETE FROM tombstones WHERE digest IN ({old})", (before, limit)).rowcount


def count_refused(db: sqlite3.Connection, count: int) -> None:
    if count:
        db.execute(
            "INSERT INTO meta VALUES ('refused', ?1) ON CONFLICT DO UPDATE SET value = value + ?1", [count]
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
