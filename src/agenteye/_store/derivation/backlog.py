"""The sessions that are to be derived again from their first event, after a trim or a change of rules.

That can take long, so it is done a little at a time, by whichever process comes next. Meanwhile their new
events are only stored. A session's `derived_until` is NULL until its old rows are gone.

After a trim, the events before `same_until` give rows that copies have already, so no change is logged until
those are passed. A change that was still unsent may be read while its row is missing, and so is logged again.
"""

import sqlite3

import orjson

from agenteye._base.quantities import SECOND, now
from agenteye._store.destinations import changes

_HOLD = 5 * SECOND
_UNSENT = f"""SELECT json_group_array(json_array(view, row, at)) FROM changes
    WHERE session = ?1 AND view != 'events' AND removed_from IS NULL
        AND id > (SELECT min(cursor) FROM destinations WHERE kind = '{changes.KIND}')"""


def is_due(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM backlog WHERE held_until <= ?", [now()]).fetchone())


def add_all(db: sqlite3.Connection) -> None:
    """After `derived.rebuild`."""
    db.execute("UPDATE backlog SET derived_until = -1, held_until = 0, same_until = 0")
    db.execute("""INSERT OR IGNORE INTO backlog
        SELECT key, -1, (SELECT value FROM meta WHERE name = 'last_event'), 0, 0, '[]' FROM session_rows""")


def hold(db: sqlite3.Connection, session: int) -> bool:
    """Add a session, but keep its rows as they are for a few seconds, or until `release`.

    Return False if it is being derived already, so that its rows cannot be relied on.
    """
    statement = f"""INSERT INTO backlog
        VALUES (?1, NULL, (SELECT value FROM meta WHERE name = 'last_event'), ?2, 1 << 62, ({_UNSENT}))
        ON CONFLICT (session) DO UPDATE SET held_until = ?2 WHERE held_until"""
    return bool(db.execute(statement, (session, now() + _HOLD)).rowcount)


def remove(db: sqlite3.Connection, session: int) -> None:
    """Once all of it is derived."""
    (unsent,) = db.execute("SELECT unsent_changes FROM backlog WHERE session = ?", [session]).fetchone()
    db.execute("DELETE FROM backlog WHERE session = ?", [session])
    log = f"INSERT INTO changes (view, row, at, session) VALUES (?, ?, ?, {session:d})"
    db.executemany(log, orjson.loads(unsent))


def release(db: sqlite3.Connection) -> None:
    if db.execute("SELECT 1 FROM backlog WHERE held_until").fetchone():
        db.execute("UPDATE backlog SET held_until = 0")
