"""Store scores, and tie each to its target. Derivation ignores them, so they change nothing else."""

import sqlite3
from typing import NamedTuple

from agenteye._base.encoding import text_of
from agenteye._model.sessions.steps import MAX_FIELD_LENGTH
from agenteye._model.vocabulary import DIRECTIONS, Event
from agenteye._store.bulk import AMONG, json_text
from agenteye._store.derived import has_span_id
from agenteye._store.destinations import changes
from agenteye._store.schema import IS_RECORDED


class StoredScore(NamedTuple):
    id: int
    session: int
    at: int
    span_id: str  # Of its target, or "" for the session.
    name: str
    source: str
    value: float | None
    category: str | None
    comment: str | None
    better: str | None
    given_in: str | None  # The id of another session, in which it was given.

    @property
    def is_withdrawal(self) -> bool:
        """A score whose value is null takes back the earlier ones of its target, name and source."""
        return self.value is None and self.category is None


# Of two scores with one timestamp the greater wins, so that the order of arrival does not matter.
_RANK = "({0}.at, coalesce({0}.value, {0}.category), ifnull({0}.comment, ''))"
_SAVE = f"""
    INSERT INTO score_rows AS old ({", ".join(StoredScore._fields)})
    VALUES ({", ".join("?" * len(StoredScore._fields))})
    ON CONFLICT (session, span_id, name, source) DO UPDATE SET id = excluded.id, at = excluded.at,
        value = excluded.value, category = excluded.category, comment = excluded.comment,
        better = excluded.better, given_in = excluded.given_in
    WHERE {_RANK.format("excluded")} > {_RANK.format("old")}"""

_WITHDRAW = """INSERT INTO score_withdrawals VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (session, span_id, name, source) DO UPDATE SET at = max(at, excluded.at)"""
_WITHDRAWN = f"""
    SELECT c.id FROM score_withdrawals w CROSS JOIN score_rows c USING (session, span_id, name, source)
    WHERE w.session {AMONG} AND w.at >= c.at"""

# A turn from plain events has its span id only in `turn_rows`.
_TARGET = f"""coalesce(
    (SELECT p.id FROM span_rows p WHERE p.session = c.session AND {has_span_id("c.span_id")}
        ORDER BY p.position),
    (SELECT id FROM turn_rows t WHERE t.session = c.session AND t.span_id = c.span_id))"""


def row_of(session: int, id_: int, at: int, score: Event) -> StoredScore | None:
    """None for another program's event of this type that has no name or no usable value."""
    name, value, source, comment = (score.get(field) for field in ("name", "value", "source", "comment"))
    if name is None or "value" not in score or not isinstance(value, int | float | str | None):
        return None
    return StoredScore(
        id=id_,
        session=session,
        at=at,
        span_id=score.get("span_id", "").lower(),
        name=text_of(name),
        source="" if source is None else text_of(source),
        value=float(value) if isinstance(value, int | float) else None,
        category=value[:MAX_FIELD_LENGTH] if isinstance(value, str) else None,
        comment=None if comment is None else text_of(comment),
        better=score["better"] if score.get("better") in DIRECTIONS else None,
        given_in=text_of(score["given_in"]) if score.get("given_in") else None,
    )


def save(db: sqlite3.Connection, rows: list[StoredScore]) -> None:
    if not rows:
        return
    db.executemany(_SAVE, [row for row in rows if not row.is_withdrawal])
    withdrawals = [
        (row.session, row.span_id, row.name, row.source, row.at) for row in rows if row.is_withdrawal
    ]
    db.executemany(_WITHDRAW, withdrawals)
    sessions = json_text(list({row.session for row in rows}))
    if ids := [id_ for (id_,) in db.execute(_WITHDRAWN, [sessions])]:
        chosen = json_text(ids)
        db.execute(f"UPDATE score_rows SET turn = 0 WHERE id {AMONG}", [chosen])  # So copies redo its turn.
        changes.note_removal(db, ["scores"], f"r.id {AMONG}", chosen)
        db.execute(f"DELETE FROM score_rows WHERE id {AMONG}", [chosen])


def add_to_outbox(db: sqlite3.Connection, rows: list[StoredScore]) -> None:
    """Each leaves as a span of no length under its target, also one that a later score has replaced."""
    db.executemany(
        f"""INSERT OR IGNORE INTO outbox (span, opener, closer, parent, turn, started_at, ended_at)
        SELECT e.id, 0, e.id, c.span, c.turn, e.at, e.at FROM event_rows e, score_rows c
        WHERE e.id = ? AND e.{IS_RECORDED} AND (c.session, c.span_id, c.name, c.source) = (?, ?, ?, ?)""",
        [(row.id, row.session, row.span_id, row.name, row.source) for row in rows if not row.is_withdrawal],
    )


def find_targets(db: sqlite3.Connection, sessions: str) -> None:
    """For the scores of some sessions, given as a JSON array, whose target had not arrived."""
    db.execute(
        f"""UPDATE score_rows AS c INDEXED BY scores_by_turn SET (span, turn) = (
            SELECT id, turn FROM span_rows WHERE id = {_TARGET})
        WHERE turn = 0 AND session {AMONG} AND span = 0 AND span_id != '' AND {_TARGET}""",
        [sessions],
    )
