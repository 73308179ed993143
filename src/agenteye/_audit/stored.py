"""What sealing and verifying read from a store."""

import sqlite3
from itertools import groupby
from operator import itemgetter

from agenteye._audit.seal_file import Fingerprint, Seal, line_hash
from agenteye._store.database import Store
from agenteye._store.deletion.records import digest
from agenteye._store.schema import IS_FINAL
from agenteye._store.text import read_lines

_EVENTS = f"""
    SELECT s.session_id, e.id, e.at FROM event_rows e CROSS JOIN session_rows s ON s.key = e.session
    WHERE {IS_FINAL}"""
UNREADABLE = b""  # In place of the hash of a line that is damaged.


def events_between(store: Store, after: int, through: int | None, limit: int = -1) -> dict[int, Fingerprint]:
    """The final events in a range of ids, in order."""
    query = f"{_EVENTS} AND e.id > ? AND e.id <= ifnull(?, {2**62}) ORDER BY e.id LIMIT ?"
    return _fingerprints(store, store.db.execute(query, (after, through, limit)).fetchall())


def events_of(store: Store, session_id: str, since: int, until: int) -> dict[int, Fingerprint]:
    """A session's final events from one time to another, both included."""
    query = f"{_EVENTS} AND e.session = (SELECT key FROM session_rows WHERE session_id = ?)"
    rows = store.db.execute(f"{query} AND e.at BETWEEN ? AND ?", (session_id, since, until))
    return _fingerprints(store, rows.fetchall())


def count_after(store: Store, after: int) -> int:
    return int(store.value(f"SELECT count(*) FROM event_rows e WHERE {IS_FINAL} AND e.id > ?", after))


def was_set_back(store: Store, seal: Seal) -> bool:
    """Whether the store has gone back to before this seal's last event, as when a backup is restored."""
    if store.value("SELECT value FROM meta WHERE name = 'last_event'") < seal.header.through:
        return True
    # Ids are never used twice, so only a store that was set back has another event under this one.
    found = store.db.execute(f"{_EVENTS} AND e.id = ?", [seal.header.through]).fetchone()
    return found is not None and (digest(found[0]), found[2]) != seal.fingerprints()[-1][:2]


def _fingerprints(store: Store, rows: list[tuple[str, int, int]]) -> dict[int, Fingerprint]:
    sessions = {session_id: digest(session_id) for session_id in set(map(itemgetter(0), rows))}
    by_session = sorted(rows)  # Text is stored by session, and is read fastest in that order.
    try:
        hashes = _line_hashes(store, by_session)
    except sqlite3.DatabaseError:  # Find out which sessions the damage is in.
        hashes = {}
        for _, events in groupby(by_session, itemgetter(0)):
            try:
                hashes |= _line_hashes(store, list(events))
            except sqlite3.DatabaseError:
                continue
    return {id_: (sessions[session_id], at, hashes.get(id_, UNREADABLE)) for session_id, id_, at in rows}


def _line_hashes(store: Store, rows: list[tuple[str, int, int]]) -> dict[int, bytes]:
    return {id_: line_hash(line) for id_, line in read_lines(store, map(itemgetter(1), rows))}
