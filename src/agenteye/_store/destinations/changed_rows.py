"""Read rows of the five views for a copy that many stores share.

Each row has its view's columns, and what a copy needs to go on without this store:

- Ids have this store's random offset added, so those of two stores differ.
- A status that time alone will change has `status_until` and `status_after`. One that is waiting has
  `active_until`, if it would be running had another store its answer.
- A session has a `part`, since other stores may hold other parts of it, and its scores as sums and counts.
- Totals include the steps that retention has trimmed from this store.

Rows that come from imported or provisional events are left out.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import orjson

from agenteye._store import derived, statuses
from agenteye._store.bulk import AMONG, json_text
from agenteye._store.database import Store
from agenteye._store.destinations import changes
from agenteye._store.schema import IS_RECORDED, iso

ViewRow = dict[str, Any]

_ID_COLUMNS = frozenset(
    {"id", "part", "parent_id", "turn_id", "step_id", "opener_id", "closer_id", "retry_id"}
    | {"input_event_id", "output_event_id"}
)


def _stays_here(*event_ids: str) -> str:
    return f"EXISTS (SELECT 1 FROM event_rows WHERE id IN ({', '.join(event_ids)}) AND NOT {IS_RECORDED})"


def _lapse(status_at: Callable[[str], str], *, is_live: str, active_at: str, waiting_since: str) -> str:
    """When a status that is running or waiting ends if nothing more is recorded, and what follows it."""
    status, last = status_at(statuses.NOW), status_at(statuses.IN_THE_END)
    silent_at = iso(f"({active_at} + {statuses.SILENCE_LIMIT})")
    return f"""CASE nullif({status}, {last})
        WHEN 'running' THEN {silent_at}
        WHEN 'waiting' THEN {iso(f"({waiting_since} + {statuses.WAIT_LIMIT})")}
        END AS status_until, {last} AS status_after,
        iif(s.waiting_since AND {is_live}, {silent_at}, NULL) AS active_until"""


_NEXT_HEARTBEAT = f"(s.last_at / {changes.HEARTBEAT} + 1) * {changes.HEARTBEAT}"
_SPAN_LAPSE = _lapse(
    statuses.of_span,
    is_live=f"p.status = 'open' AND NOT {derived.SPAN_DIED}",
    active_at=_NEXT_HEARTBEAT,
    waiting_since="iif(p.kind = 'agent', s.waiting_since, p.started_at)",
)
_TURN_LAPSE = _lapse(
    statuses.of_turn,
    is_live=f"t.status = 'running' AND {statuses.all_died('t.id')} IS NOT 1",
    active_at="t.last_at",
    waiting_since=f"coalesce({statuses.NEWEST_WAIT}, s.waiting_since)",
)
_SESSION_LAPSE = _lapse(
    statuses.of_session,
    is_live=f"s.status = 'running' AND {statuses.all_died('s.latest_turn')} IS NOT 1",
    active_at="s.last_at",
    waiting_since="s.waiting_since",
)

# A store takes a question for a repeat while its wait is open, though another store may have the answer.
_ASKED_AGAIN_AT = f"""CASE WHEN p.status = 'open' AND p.kind IN {statuses.WAITS} THEN (
    SELECT {iso("max(at)")} FROM event_rows e WHERE e.session = p.session AND at > p.started_at AND CASE
        WHEN type = iif(p.kind = 'human', 'human_wait', 'agent_pause') THEN p.name = json_extract(
            agenteye_line(e.session, e.id), iif(p.kind = 'human', '$.input_id', '$.pause_id'))
    END) END"""

_SCORE_TOTALS = """(SELECT json_group_array(json_array(name, total, count)) FROM (
    SELECT name, total(value) AS total, count(*) AS count FROM score_rows
    WHERE session = s.key AND value IS NOT NULL GROUP BY name))"""

# By view, a query for the rows that have some ids. `imported_text` says that their text must stay here.
_QUERIES = {
    "events": f"""
        SELECT e.id AS local_id, e.id, {iso("e.at")} AS timestamp, s.session_id, e.agent_id, e.type,
            e.environment, 0 AS imported, 0 AS provisional
        FROM event_rows e JOIN session_rows s ON s.key = e.session WHERE e.id {AMONG}""",
    "spans": f"""
        SELECT p.id AS local_id, {derived.SPAN_COLUMNS}, {_SPAN_LAPSE}, {_ASKED_AGAIN_AT} AS asked_again_at
        FROM span_rows p JOIN session_rows s ON s.key = p.session
        WHERE p.id {AMONG} AND NOT {_stays_here("p.opener", "p.closer")}""",
    "turns": f"""
        SELECT t.id AS local_id, {derived.TURN_COLUMNS}, {_TURN_LAPSE}, t.status = 'waiting' AS ended_to_wait,
            (SELECT totals FROM trimmed_totals WHERE session = s.key AND turn = t.id) AS trimmed,
            {_stays_here("t.input_event", "t.output_event")} AS imported_text
        FROM {derived.TURN_TABLES} WHERE t.id {AMONG} AND NOT {_stays_here("t.id")}""",
    "scores": f"""
        SELECT c.id AS local_id, {derived.SCORE_COLUMNS}
        FROM score_rows c JOIN session_rows s ON s.key = c.session
        WHERE c.id {AMONG} AND NOT {_stays_here("c.id")}""",
    "sessions": f"""
        SELECT s.key AS local_id, s.key AS part, {derived.SESSION_COLUMNS}, {_SESSION_LAPSE},
            {_SCORE_TOTALS} AS score_totals,
            (SELECT totals FROM trimmed_totals WHERE session = s.key AND turn = 0) AS trimmed,
            (SELECT NOT {IS_RECORDED} FROM event_rows WHERE session = s.key ORDER BY at) AS imported_text
        FROM session_rows s
        WHERE s.key {AMONG} AND EXISTS (SELECT 1 FROM event_rows WHERE session = s.key AND {IS_RECORDED})""",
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


_SUMS = ", ".join(f"{total} AS {name}" for name, total in derived.TOTALS.items())
# What some events add to the totals of their turns (0 is none), and so of their session.
_TRIMMED_STEPS = f"""SELECT turn, {derived.total_columns("t")}
    FROM (SELECT turn, {_SUMS} FROM span_rows p WHERE id {AMONG} GROUP BY turn) t"""
# What they add to their session's alone.
_TRIMMED_TURNS = f"""SELECT count(*) AS turns, count(*) FILTER (WHERE status = 'failed') AS failed_turns,
        CAST(total(duration_ms) AS INTEGER) AS duration_ms, CAST(total(waiting_ms) AS INTEGER) AS waiting_ms,
        (SELECT count(*) FROM event_rows WHERE id {AMONG} AND type != 'score') AS events
    FROM turn_rows WHERE id {AMONG}"""


def keep_totals(store: Store, session: int, event_ids: list[int]) -> None:
    """Call this before events are trimmed, so that a copy's totals go on counting them."""
    db, ids = store.db, json_text(event_ids)
    if not changes.followers(db):
        return
    added: defaultdict[int, Counter[str]] = defaultdict(Counter)
    added[0].update(next(store.rows(_TRIMMED_TURNS, ids, ids)))
    for row in store.rows(_TRIMMED_STEPS, ids):
        for turn in {0, row.pop("turn")}:
            added[turn].update({name: amount or 0 for name, amount in row.items()})
    for turn, totals in added.items():
        earlier = store.value(
            "SELECT totals FROM trimmed_totals WHERE (session, turn) = (?, ?)", session, turn
        )
        totals.update(orjson.loads(earlier or "{}"))
        db.execute("REPLACE INTO trimmed_totals VALUES (?, ?, ?)", (session, turn, json_text(totals)))
    db.execute(f"DELETE FROM trimmed_totals WHERE session = ? AND turn {AMONG}", (session, ids))
