"""Read rows of the five views for a copy that many stores share.

Each row has its view's columns, and what a copy needs to go on without this store:

- Ids have this store's random offset added, so those of two stores differ.
- A status that time alone will change has `status_until` and `status_after`.
- A session has a `part`, since other stores may hold other parts of it, and its scores as sums and counts.
- Totals include the steps that retention has trimmed from this store.

Rows that come from imported events are left out.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import orjson

from agenteye._store import changes, derived, statuses
from agenteye._store.bulk import AMONG, json_text
from agenteye._store.database import Store
from agenteye._store.schema import iso

ViewRow = dict[str, Any]

_ID_COLUMNS = frozenset(
    {"id", "part", "parent_id", "turn_id", "step_id", "opener_id", "closer_id", "retry_id"}
    | {"input_event_id", "output_event_id"}
)

_TOTALS = frozenset(
    {"events", "turns", "failed_turns", "model_calls", "tool_calls", "errors"}
    | {"input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"}
    | {"cost_usd", "calls_without_price", "calls_without_usage"}
)


def _is_imported(*event_ids: str) -> str:
    return f"EXISTS (SELECT 1 FROM event_rows WHERE id IN ({', '.join(event_ids)}) AND imported)"


def _lapse(status_at: Callable[[str], str], *, active_at: str, waiting_since: str) -> str:
    """When a status that is running or waiting ends if nothing more is recorded, and what follows it."""
    status, last = status_at(statuses.NOW), status_at(statuses.IN_THE_END)
    return f"""CASE nullif({status}, {last})
        WHEN 'running' THEN {iso(f"({active_at} + {statuses.SILENCE_LIMIT})")}
        WHEN 'waiting' THEN {iso(f"({waiting_since} + {statuses.WAIT_LIMIT})")}
        END AS status_until, {last} AS status_after"""


_NEXT_HEARTBEAT = f"(s.last_at / {changes.HEARTBEAT} + 1) * {changes.HEARTBEAT}"
_SPAN_LAPSE = _lapse(
    statuses.of_span,
    active_at=_NEXT_HEARTBEAT,
    waiting_since="iif(p.kind = 'agent', s.waiting_since, p.started_at)",
)
_TURN_LAPSE = _lapse(
    statuses.of_turn,
    active_at="t.last_at",
    waiting_since=f"coalesce({statuses.NEWEST_WAIT}, s.waiting_since)",
)
_SESSION_LAPSE = _lapse(statuses.of_session, active_at="s.last_at", waiting_since="s.waiting_since")

_SCORE_TOTALS = """(SELECT json_group_array(json_array(name, total, count)) FROM (
    SELECT name, total(value) AS total, count(*) AS count FROM score_rows
    WHERE session = s.key AND value IS NOT NULL GROUP BY name))"""

# By view, a query for the rows that have some ids. `imported_text` says that their text must stay here.
_QUERIES = {
    "events": f"""
        SELECT e.id AS local_id, e.id, {iso("e.at")} AS timestamp, s.session_id, e.agent_id, e.type,
            e.environment, e.imported
        FROM event_rows e JOIN session_rows s ON s.key = e.session WHERE e.id {AMONG}""",
    "spans": f"""
        SELECT p.id AS local_id, {derived.SPAN_COLUMNS}, {_SPAN_LAPSE}
        FROM span_rows p JOIN session_rows s ON s.key = p.session
        WHERE p.id {AMONG} AND NOT {_is_imported("p.opener", "p.closer")}""",
    "turns": f"""
        SELECT t.id AS local_id, {derived.TURN_COLUMNS}, {_TURN_LAPSE},
            (SELECT totals FROM trimmed_totals WHERE session = s.key AND turn = t.id) AS trimmed,
            {_is_imported("t.input_event", "t.output_event")} AS imported_text
        FROM {derived.TURN_TABLES} WHERE t.id {AMONG} AND NOT {_is_imported("t.id")}""",
    "scores": f"""
        SELECT c.id AS local_id, {derived.SCORE_COLUMNS}
        FROM score_rows c JOIN session_rows s ON s.key = c.session
        WHERE c.id {AMONG} AND NOT {_is_imported("c.id")}""",
    "sessions": f"""
        SELECT s.key AS local_id, s.key AS part, {derived.SESSION_COLUMNS}, {_SESSION_LAPSE},
            {_SCORE_TOTALS} AS score_totals,
            (SELECT totals FROM trimmed_totals WHERE session = s.key AND turn = 0) AS trimmed,
            (SELECT imported FROM event_rows WHERE session = s.key ORDER BY at) AS imported_text
        FROM session_rows s
        WHERE s.key {AMONG} AND EXISTS (SELECT 1 FROM event_rows WHERE session = s.key AND NOT imported)""",
}


def id_offset(store: Store) -> int:
    return int(store.value("SELECT value FROM meta WHERE name = 'id_offset'"))


def read_rows(store: Store, view: str, ids: list[int]) -> Iterator[tuple[int, ViewRow]]:
    """Each row that is still stored, with its id here. An event lacks its `line`."""
    offset = id_offset(store)
    id_columns = None
    for row in store.rows(_QUERIES[view], json_text(ids)):
        id_columns = id_columns or _ID_COLUMNS & row.keys()
        for name in id_columns:
            row[name] = row[name] and row[name] + offset
        if view == "sessions":
            row["score_totals"] = orjson.loads(row["score_totals"])
            del row["scores"]
        if trimmed := row.pop("trimmed", None):
            _add_totals(row, orjson.loads(trimmed))
        yield row.pop("local_id"), row


def _add_totals(row: ViewRow, totals: dict[str, float]) -> None:
    for name, amount in totals.items():
        row[name] = (row[name] or 0) + amount
    if not row["cost_usd"] and (row["calls_without_price"] or row["calls_without_usage"]):
        row["cost_usd"] = None


@contextmanager
def unseen_by_copies(store: Store, session: int, turns: list[int]) -> Iterator[None]:
    """Keep a trim from removing rows or lowering totals in ClickHouse. Use it inside its transaction."""
    db = store.db
    if not changes.followers(db):
        yield
        return
    newest = store.value("SELECT ifnull(max(id), 0) FROM changes")
    before = _totals(store, session, turns)
    yield
    db.execute("DELETE FROM changes WHERE id > ?", [newest])
    db.execute(
        f"DELETE FROM trimmed_totals WHERE session = ? AND (turn = 0 OR turn {AMONG})",
        (session, json_text(turns)),
    )
    for turn, left in _totals(store, session, turns).items():
        before[turn].subtract(left)
        db.execute("INSERT INTO trimmed_totals VALUES (?, ?, ?)", (session, turn, json_text(before[turn])))


def _totals(store: Store, session: int, turns: list[int]) -> dict[int, Counter[str]]:
    """By turn, and under 0 the session's."""
    rows = dict(read_rows(store, "turns", turns))
    for _, row in read_rows(store, "sessions", [session]):
        rows[0] = row
    return {
        turn: Counter({name: row[name] or 0 for name in _TOTALS & row.keys()}) for turn, row in rows.items()
    }
