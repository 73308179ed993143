"""A log of which rows have changed, for the destinations that keep a copy of the five views.

It is written only while there is such a destination, and by triggers, so that no writer can forget it and
no other store pays for it. A change names a row and holds none of its values: the row is read when it is
sent. Deleting a row is no change, since a copy outlives retention. A row that has ceased to be true is
noted by `note_removal`.
"""

import secrets
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from agenteye._base.quantities import MINUTE, now
from agenteye._store.bulk import AMONG, among_ids, json_text
from agenteye._store.schema import IS_RECORDED

KIND = "clickhouse"  # Of the destinations that follow this log.
ERASURE = "erasure"  # In place of a view's name. The change's `row` is then a digest of the session's id.

# An open step is unfinished once its session is silent. So it changes with its session's last event, but
# is noted only once in so many microseconds.
HEARTBEAT = MINUTE


class Erasure(NamedTuple):
    id: int  # Of its change.
    digest: int
    at: int  # The rows to be deleted have a version or a time up to this.

    @classmethod
    def of(cls, id_: int, digest: int, queued_at: int) -> "Erasure":
        return cls(id_, digest, max(id_, queued_at))


class _Source(NamedTuple):
    """The table behind a view, and its columns that identify a row, its session and its time."""

    table: str
    row: str
    session: str
    at: str


_SOURCES = {
    "events": _Source("event_rows", "id", "session", "at"),
    "spans": _Source("span_rows", "id", "session", "started_at"),
    "turns": _Source("turn_rows", "id", "session", "started_at"),
    "scores": _Source("score_rows", "id", "session", "at"),
    "sessions": _Source("session_rows", "key", "key", "last_at"),
}


def _note(view: str, condition: str, *, removed: bool = False) -> str:
    """A statement that notes the rows `r` of a view that meet a condition, and were recorded."""
    table, row, session, at = _SOURCES[view]
    session_id = f"(SELECT session_id FROM session_rows WHERE key = r.{session})" if removed else "NULL"
    events = "session = r.key" if view == "sessions" else "id = r.id"
    return f"""INSERT INTO changes (view, row, session, at, removed_from)
        SELECT '{view}', r.{row}, r.{session}, r.{at}, {session_id} FROM {table} r
        WHERE ({condition}) AND EXISTS (SELECT 1 FROM event_rows WHERE {events} AND {IS_RECORDED});"""


def _note_new(view: str) -> str:
    _, row, session, at = _SOURCES[view]
    values = f"'{view}', NEW.{row}, NEW.{session}, NEW.{at}"
    return f"INSERT INTO changes (view, row, session, at) VALUES ({values});"


def _note_steps(steps: str) -> str:
    """Note the spans whose ids a query selects, and their turns."""
    turns = f"SELECT turn FROM span_rows WHERE id IN ({steps})"
    return _note("spans", f"r.id IN ({steps})") + _note("turns", f"r.id IN ({turns})")


_OPEN_STEPS = "SELECT id FROM span_rows WHERE session = NEW.key AND status = 'open'"
_STEPS_OF_WRITER = """SELECT p.id FROM span_rows p CROSS JOIN event_rows e ON e.id = p.opener
    WHERE e.writer = NEW.id AND p.id IN (
        SELECT id FROM span_rows WHERE status = 'open' UNION SELECT id FROM span_rows WHERE pending)"""
_STATUSES_MAY_DIFFER = f"""
    (NEW.status, NEW.waiting_since, NEW.paused_at, NEW.latest_turn, NEW.last_at / {HEARTBEAT}) IS NOT
    (OLD.status, OLD.waiting_since, OLD.paused_at, OLD.latest_turn, OLD.last_at / {HEARTBEAT})"""

# By name, when each trigger fires and what it does.
_TRIGGERS = {
    "event_added": (f"AFTER INSERT ON event_rows WHEN NEW.{IS_RECORDED}", _note_new("events")),
    "span_saved": ("AFTER INSERT ON span_rows", _note_new("spans")),
    "span_repriced": ("AFTER UPDATE OF cost, partly_priced ON span_rows", _note_new("spans")),
    # A span's key in ClickHouse includes its start, which the answer to a wait can move.
    "span_moved": (
        "BEFORE INSERT ON span_rows",
        _note("spans", "r.id = NEW.id AND r.started_at != NEW.started_at", removed=True),
    ),
    "alias_learned": (
        "AFTER INSERT ON model_names WHEN EXISTS"
        " (SELECT 1 FROM model_names WHERE asked = NEW.asked AND answered != asked)",
        _note("spans", "r.model = NEW.asked AND r.status != 'success'"),
    ),
    "turn_added": ("AFTER INSERT ON turn_rows", _note_new("turns")),
    "turn_changed": ("AFTER UPDATE ON turn_rows", _note_new("turns")),
    "score_added": ("AFTER INSERT ON score_rows", _note_new("scores") + _note("turns", "r.id = NEW.turn")),
    # Or a copy would show it again, once the score that replaced it was taken back.
    "score_replaced": (
        "BEFORE UPDATE OF id ON score_rows WHEN NEW.id != OLD.id",
        _note("scores", "r.id = OLD.id", removed=True),
    ),
    "score_changed": (
        "AFTER UPDATE ON score_rows",
        _note_new("scores") + _note("turns", "r.id IN (OLD.turn, NEW.turn)"),
    ),
    "session_added": ("AFTER INSERT ON session_rows", _note_new("sessions")),
    "session_changed": ("AFTER UPDATE OF revision ON session_rows", _note_new("sessions")),
    "session_moved_on": (
        f"AFTER UPDATE OF revision ON session_rows WHEN {_STATUSES_MAY_DIFFER}",
        _note_steps(_OPEN_STEPS) + _note("turns", "r.id IN (OLD.latest_turn, NEW.latest_turn)"),
    ),
    "session_deleted": (
        "AFTER DELETE ON session_rows",
        "DELETE FROM trimmed_totals WHERE session = OLD.key;",
    ),
    "writer_died": ("AFTER UPDATE OF died ON writers", _note_steps(_STEPS_OF_WRITER)),
}


def followers(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM destinations WHERE kind = ?", [KIND]).fetchone()[0])


def resume(db: sqlite3.Connection) -> None:
    """Start or go on writing the log, if it has followers. A table that is made anew has no triggers."""
    if not followers(db):
        return
    _advance_to_now(db)
    db.execute("INSERT OR IGNORE INTO meta VALUES ('id_offset', ?)", [secrets.randbits(62)])
    for name, (when, statements) in _TRIGGERS.items():
        db.execute(f"DROP TRIGGER IF EXISTS {name}")
        db.execute(f"CREATE TRIGGER {name} {when} BEGIN {statements} END")


def _advance_to_now(db: sqlite3.Connection) -> None:
    """A change's id is its row's version in a copy, so it must rise even after a backup was restored."""
    db.execute("INSERT INTO changes (id) SELECT max(?, ifnull(max(id), 0) + 1) FROM changes", [now()])
    db.execute("DELETE FROM changes WHERE id = last_insert_rowid()")


def note_every_row(db: sqlite3.Connection) -> None:
    """For a new follower."""
    for view in _SOURCES:
        db.execute(_note(view, "1"))


def stop_unless_followed(db: sqlite3.Connection) -> None:
    if not followers(db):
        for name in _TRIGGERS:
            db.execute(f"DROP TRIGGER IF EXISTS {name}")
        db.execute("DELETE FROM changes")
        db.execute("DELETE FROM trimmed_totals")


def note_removal(db: sqlite3.Connection, views: Iterable[str], condition: str, *parameters: object) -> None:
    """Call this before deleting rows `r` that a copy must lose too, unless they are derived anew."""
    if followers(db):
        for view in views:
            db.execute(_note(view, condition, removed=True), parameters)


def note_withdrawal(db: sqlite3.Connection, event_ids: list[int], whole_sessions: list[int]) -> None:
    """Call this before events are taken back, perhaps all that some sessions have."""
    note_removal(db, ("events", "spans", "turns", "scores"), f"r.id {AMONG}", json_text(event_ids))
    note_removal(db, ("sessions",), f"r.key {AMONG}", json_text(whole_sessions))


def queue_erasure(db: sqlite3.Connection, digests: dict[str, int]) -> None:
    """Have every copy delete some sessions, which are given by id."""
    if followers(db):
        among_ids(db, "DELETE FROM changes WHERE removed_from IN ({})", digests)
        queued = [(ERASURE, digest, now()) for digest in digests.values()]
        _advance_to_now(db)  # So that the rows of a new run have later versions than that.
        db.executemany("INSERT INTO changes (view, row, session, at) VALUES (?, ?, 0, ?)", queued)


def erasures(db: sqlite3.Connection, *, after: int, until: int, most: int) -> list[Erasure]:
    query = "SELECT id, row, at FROM changes WHERE id > ? AND id <= ? AND view = ? ORDER BY id LIMIT ?"
    return [Erasure.of(*row) for row in db.execute(query, (after, until, ERASURE, most))]


# For a row `d` of `destinations`, the mark that `Feed.followed_up` keeps.
FOLLOWED_UP = "ifnull((SELECT value FROM meta WHERE name = 'followed up by ' || d.id), 0)"

# The changes that every destination is done with. The last one is kept, since it may be resent as a probe.
DELIVERED = f"""changes WHERE id < (SELECT min(cursor) FROM destinations WHERE kind = '{KIND}')
    AND (view != '{ERASURE}' OR id <= (SELECT min({FOLLOWED_UP}) FROM destinations d WHERE kind = '{KIND}'))
    AND id NOT IN (SELECT record FROM set_aside)"""
