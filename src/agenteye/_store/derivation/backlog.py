"""The sessions that are to be derived again from their first event, after a trim or a change of rules.

That can take long, so it is done a little at a time, by whichever process comes next. Meanwhile their new
events are only stored. A session's `derived_until` is NULL until its old rows are gone.
"""

import sqlite3

from agenteye._base.quantities import SECOND, now

_HOLD = 5 * SECOND


def is_due(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM backlog WHERE held_until <= ?", [now()]).fetchone())


def add_all(db: sqlite3.Connection) -> None:
    """After `derived.rebuild`."""
    db.execute("UPDATE backlog SET derived_until = -1, held_until = 0")
    db.execute("""INSERT OR IGNORE INTO backlog
        SELECT key, -1, (SELECT value FROM meta WHERE name = 'last_event'), 0 FROM session_rows""")


def hold(db: sqlite3.Connection, session: int) -> bool:
    """Add a session, but keep its rows as they are for a few seconds, or until `release`.

    Return False if it is being derived already, so that its rows cannot be relied on.
    """
    statement = """INSERT INTO backlog
        VALUES (?1, NULL, (SELECT value FROM meta WHERE name = 'last_event'), ?2)
        ON CONFLICT (session) DO UPDATE SET held_until = ?2 WHERE held_until"""
    return bool(db.execute(statement, (session, now() + _HOLD)).rowcount)


def release(db: sqlite3.Connection) -> None:
    if db.execute("SELECT 1 FROM backlog WHERE held_until").fetchone():
        db.execute("UPDATE backlog SET held_until = 0")
