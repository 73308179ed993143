"""Which process wrote a spool file, and whether it died. The views take a step's death from here."""

import sqlite3

from agenteye._record.spool.liveness import dead_writers, forget_writer, writer_of
from agenteye._store import derived
from agenteye._store.bulk import AMONG, json_text
from agenteye._store.database import Store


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


def copy_deaths(store: Store, session_id: str, copy: Store) -> None:
    """For a store that holds a copy of one session, whose lines do not say who wrote them."""
    died = "SELECT at, type FROM spans JOIN event_rows e ON e.id = opener_id WHERE session_id = ? AND died"
    openers = store.db.execute(died, [session_id]).fetchall()
    with copy.transaction() as db:
        writer = db.execute("INSERT INTO writers (died) VALUES (1)").lastrowid
        db.executemany(f"UPDATE event_rows SET writer = {writer:d} WHERE at = ? AND type = ?", openers)


def _mark_dead(db: sqlite3.Connection, names: list[str]) -> None:
    upsert = "INSERT INTO writers (name, died) VALUES (?, 1) ON CONFLICT (name) DO UPDATE SET died = 1"
    db.executemany(upsert, [(name,) for name in names])
    affected = f"""
        SELECT p.session FROM span_rows p CROSS JOIN event_rows e ON e.id = p.opener
        WHERE p.id IN (
            SELECT id FROM span_rows WHERE status = 'open' UNION SELECT id FROM span_rows WHERE pending
        ) AND e.writer IN (SELECT id FROM writers WHERE name {AMONG})"""
    derived.mark_changed(db, affected, json_text(names))
