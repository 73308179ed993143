"""Which process wrote a spool file, and whether it died. The views take a step's death from here."""

import re
import sqlite3
import zlib

from agenteye._record.spool.liveness import dead_writers, forget_writer, writer_of
from agenteye._store import derived
from agenteye._store.bulk import AMONG, json_text
from agenteye._store.database import Store

_UNCLOSED = (
    "p.id IN (SELECT id FROM span_rows WHERE status = 'open' UNION SELECT id FROM span_rows WHERE pending)"
)
_step_names_in = re.compile(r"\b((\d{1,18}):\d+)").findall


def writer_id(db: sqlite3.Connection, file_name: str) -> int:
    """The value of `event_rows.writer` for a file's events. 0 for another program's file."""
    name = writer_of(file_name)
    if name is None:
        return 0
    row = db.execute("SELECT id FROM writers WHERE name = ?", [name]).fetchone()
    return int(row[0] if row else db.execute("INSERT INTO writers (name) VALUES (?)", [name]).lastrowid or 0)


def note_deaths(store: Store) -> None:
    """Note the writers that have died. That also holds for those of their events that are stored later."""
    names = dead_writers(store.events_dir)
    if names:
        with store.transaction() as db:
            _mark_dead(db, names)
    for name in names:
        forget_writer(store.events_dir, name)


def dead_steps(store: Store, *, since: int) -> tuple[int, dict[int, str]]:
    """The store's revision, and the steps that a death left open in sessions with a later one than `since`.

    Lines do not say who wrote them, so another store knows a step by its opener's time and its session's
    checksum. These names are given by the opener's id.
    """
    query = f"""SELECT e.id, e.at, s.session_id FROM span_rows p
        CROSS JOIN session_rows s ON s.key = p.session CROSS JOIN event_rows e ON e.id = p.opener
        WHERE {_UNCLOSED} AND s.revision > ? AND {derived.SPAN_DIED}"""
    with store.snapshot():
        revision = store.value("SELECT value FROM meta WHERE name = 'revision'")
        if revision == since or not store.value("SELECT 1 FROM writers WHERE died"):
            return since, {}
        rows = store.db.execute(query, [since])
        return revision, {id_: _step_name(at, session_id) for id_, at, session_id in rows}


def note_dead_steps(db: sqlite3.Connection, names: str) -> None:
    """In a transaction, take another store's word for them. `names` are from its `dead_steps`."""
    query = """SELECT e.id, session_id FROM event_rows e CROSS JOIN session_rows s ON s.key = e.session
        WHERE e.at = ? AND NOT e.writer"""
    openers = [
        id_
        for name, at in _step_names_in(names)
        for id_, session_id in db.execute(query, [int(at)]).fetchall()
        if _step_name(at, session_id) == name
    ]
    if openers:
        writer = f"of event {openers[0]}"
        id_ = db.execute("INSERT INTO writers (name) VALUES (?)", [writer]).lastrowid
        db.execute(f"UPDATE event_rows SET writer = ? WHERE id {AMONG}", (id_, json_text(openers)))
        _mark_dead(db, [writer])


def copy_deaths(store: Store, session_id: str, copy: Store) -> None:
    """For a store that holds a copy of one session."""
    died = "SELECT at FROM spans JOIN event_rows e ON e.id = opener_id WHERE session_id = ? AND died"
    names = [_step_name(at, session_id) for (at,) in store.db.execute(died, [session_id])]
    with copy.transaction() as db:
        note_dead_steps(db, " ".join(names))


def _step_name(at: int | str, session_id: str) -> str:
    return f"{at}:{zlib.crc32(session_id.encode())}"


def _mark_dead(db: sqlite3.Connection, names: list[str]) -> None:
    upsert = "INSERT INTO writers (name, died) VALUES (?, 1) ON CONFLICT (name) DO UPDATE SET died = 1"
    db.executemany(upsert, [(name,) for name in names])
    affected = f"""SELECT p.session FROM span_rows p CROSS JOIN event_rows e ON e.id = p.opener
        WHERE {_UNCLOSED} AND e.writer IN (SELECT id FROM writers WHERE name {AMONG})"""
    derived.mark_changed(db, affected, json_text(names))
