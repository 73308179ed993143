"""A small, lasting record of each deletion of final events, by which an audit tells it from tampering."""

import hashlib
import sqlite3
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from agenteye._base.quantities import DAY, now

ANY_SESSION = 0  # In place of a digest.


class Kind(StrEnum):
    PRUNE = "prune"
    TRIM = "trim"
    ERASE = "erase"
    REPLACE = "replace"  # By a fuller copy of an import, or by a score's copy in its trace's true session.


class Deletion(NamedTuple):
    kind: str
    at: int
    last_event: int  # The highest id that had been given out.
    until: int  # The time of the latest event that went.

    def explains(self, event_id: int, event_at: int) -> bool:
        return event_id <= self.last_event and event_at <= self.until


def digest(id_: str) -> int:
    """The first eight bytes of the SHA-256 of a session's or a trace's id."""
    return int.from_bytes(hashlib.sha256(id_.encode()).digest()[:8], "little", signed=True)


def note(db: sqlite3.Connection, kind: Kind, sessions: Iterable[tuple[str, int]]) -> None:
    """Each is an id, and the time up to which its events went."""
    moment = now()
    db.executemany(
        """INSERT INTO deletions VALUES (?1, (SELECT value FROM meta WHERE name = 'last_event'), ?2, ?3, ?4)
        ON CONFLICT (digest, last_event, kind) DO UPDATE SET until = max(until, ?4)""",
        [(digest(session_id), kind.value, moment, until) for session_id, until in sessions],
    )


def find(db: sqlite3.Connection, session: int) -> list[Deletion]:
    """By the digest of a session's id: its own records, oldest first, and then those of any session."""
    return own(db, session) + own(db, ANY_SESSION)


def own(db: sqlite3.Connection, session: int) -> list[Deletion]:
    query = "SELECT kind, at, last_event, until FROM deletions WHERE digest = ? ORDER BY last_event, at"
    return [Deletion(*row) for row in db.execute(query, [session])]


def fold(db: sqlite3.Connection, before: int, most: int) -> int:
    """Turn some records of retention from before a time into one a day, of any session. Return how many."""
    old = f"""SELECT digest, last_event, kind, at, until FROM deletions
        WHERE digest != {ANY_SESSION} AND kind IN ('{Kind.PRUNE}', '{Kind.TRIM}') AND at <= ? LIMIT ?"""
    folded = db.execute(old, (before, most)).fetchall()
    days: dict[int, Deletion] = {}
    for each in own(db, ANY_SESSION) + [Deletion(kind, at, id_, until) for _, id_, kind, at, until in folded]:
        day = days.get(each.at // DAY, each)
        days[each.at // DAY] = Deletion(Kind.PRUNE.value, *map(max, day[1:], each[1:]))
    db.execute("DELETE FROM deletions WHERE digest = ?", [ANY_SESSION])
    delete = "DELETE FROM deletions WHERE (digest, last_event, kind) = (?, ?, ?)"
    db.executemany(delete, [row[:3] for row in folded])
    insert = (
        f"REPLACE INTO deletions (digest, kind, at, last_event, until) VALUES ({ANY_SESSION}, ?, ?, ?, ?)"
    )
    db.executemany(insert, days.values())
    return len(folded)
