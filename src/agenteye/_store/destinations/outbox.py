"""The append-only list of finished spans, which destinations follow by cursor."""

import sqlite3

from agenteye._base.quantities import DAY
from agenteye._store.bulk import AMONG, json_text
from agenteye._store.database import Store
from agenteye._store.derived import SESSION_STATUS
from agenteye._store.schema import IS_RECORDED

# Some back ends keep the first copy of a span for good, so one that may yet end is not given up on:
# not while its session waits for a human, nor for a day while its session is active.
_DUE = f"""p.pending AND p.session NOT IN (SELECT session FROM backlog) AND CASE
    WHEN p.ended_at THEN p.ended_at < ?1
    WHEN p.kind IN ('human', 'pause') THEN 0
    WHEN ?3 THEN 1
    WHEN p.started_at < ?2 THEN (
        SELECT {SESSION_STATUS} != 'waiting' AND (s.last_at < ?2 OR p.started_at < ?2 - {DAY})
        FROM session_rows s WHERE s.key = p.session)
    END"""


def add(db: sqlite3.Connection, condition: str, *parameters: object) -> None:
    """Append the spans `p` that meet a condition, unless they are there already, or were not recorded.

    A span that has not ended is taken to last until its session's latest event.
    """
    db.execute(
        f"""INSERT OR IGNORE INTO outbox (span, opener, closer, parent, turn, started_at, ended_at)
        SELECT p.id, ifnull(o.id, 0), ifnull(c.id, 0), p.parent, p.turn, p.started_at,
            iif(p.ended_at, p.ended_at, (SELECT last_at FROM session_rows WHERE key = p.session))
        FROM span_rows p
        LEFT JOIN event_rows o ON o.id = p.opener AND o.{IS_RECORDED}
        LEFT JOIN event_rows c ON c.id = p.closer AND c.{IS_RECORDED}
        WHERE ({condition}) AND iif(p.closer, c.id, o.id)""",
        parameters,
    )


def add_incomplete(store: Store, *, ended_before: int, opened_before: int, final: bool = False) -> None:
    """Give up waiting for the other half of some spans, and append them as they are.

    `ended_before` is for closers without an opener and calls that their agent abandoned. `opened_before` is
    for open spans whose session has been silent since; `final` takes every open span. A wait stays open.
    If the other half comes after all, the whole span is appended too.
    """
    limits = ended_before, opened_before, final
    if store.value(f"SELECT 1 FROM span_rows p WHERE {_DUE}", *limits):
        with store.transaction() as db:
            add(db, _DUE, *limits)
            db.execute(f"UPDATE span_rows AS p SET pending = 0 WHERE {_DUE}", limits)


def settle_pending(db: sqlite3.Connection, sessions: list[int]) -> None:
    """After deriving again: a span that was given up on and appended before is not pending anew."""
    appended = "SELECT 1 FROM outbox o WHERE o.closer = p.closer AND o.opener = p.opener"
    settle = (
        f"UPDATE span_rows AS p SET pending = 0 WHERE session {AMONG} AND pending AND EXISTS ({appended})"
    )
    db.execute(settle, [json_text(sessions)])
