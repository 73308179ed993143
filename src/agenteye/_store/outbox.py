"""The append-only list of finished spans, which destinations follow by cursor."""

import sqlite3

from agenteye._store.database import Store


def add(db: sqlite3.Connection, condition: str, *parameters: object) -> None:
    """Append the spans `p` that meet a condition, unless they are there already. Imported events stay out."""
    db.execute(
        f"""INSERT OR IGNORE INTO outbox (span, opener, closer, parent, turn, started_at, ended_at)
        SELECT p.id, ifnull(o.id, 0), ifnull(c.id, 0), p.parent, p.turn, p.started_at, p.ended_at
        FROM span_rows p
        LEFT JOIN event_rows o ON o.id = p.opener AND NOT o.imported
        LEFT JOIN event_rows c ON c.id = p.closer AND NOT c.imported
        WHERE ({condition}) AND iif(p.closer, c.id, o.id)""",
        parameters,
    )


def add_incomplete(store: Store, *, ended_before: int, opened_before: int) -> None:
    """Give up waiting for the other half of some spans, and append them as they are.

    `ended_before` is for closers without an opener and calls that their agent abandoned; `opened_before` is
    for spans that are still open, though never a wait. If the other half comes after all, the whole span
    is appended too.
    """
    due = """p.pending AND iif(
        p.ended_at, p.ended_at < ?1, p.started_at < ?2 AND p.kind != 'human' AND p.kind != 'pause')"""
    if store.value(f"SELECT 1 FROM span_rows p WHERE {due}", ended_before, opened_before):
        with store.transaction() as db:
            add(db, due, ended_before, opened_before)
            db.execute(f"UPDATE span_rows AS p SET pending = 0 WHERE {due}", (ended_before, opened_before))
