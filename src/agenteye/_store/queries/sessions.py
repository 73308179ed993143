"""Queries for sessions, as rows of the `sessions` view."""

from collections.abc import Iterator
from typing import Any

import orjson

from agenteye._base.errors import UserError
from agenteye._store.database import Store
from agenteye._store.derived import SESSION_COLUMNS, SESSION_STATUS
from agenteye._store.quantities import now, parse_time
from agenteye._store.queries.filters import Filters, for_sessions

Row = dict[str, Any]

SORTS = {
    "started": "s.started_at",
    "active": "s.last_at",
    "duration": "s.duration_ms",
    "waiting": "s.waiting_ms",
    "cost": "s.cost",
    "tokens": "s.fresh_tokens + s.cache_read_tokens + s.cache_write_tokens + s.output_tokens",
    "errors": "s.errors",
    "turns": "s.turns",
    "events": "s.events",
    "goal": "s.goal COLLATE NOCASE",
    "status": SESSION_STATUS,
}


def list_sessions(
    store: Store,
    filters: Filters,
    *,
    sort: str = "started",
    ascending: bool = False,
    limit: int = -1,
    offset: int = 0,
) -> Iterator[Row]:
    """`sort` is one of SORTS, or a custom field. Sessions without a value come last."""
    if sort not in SORTS and sort not in field_names(store, limit=10_000):
        raise UserError(f"Cannot sort by {sort!r}. Sort by {', '.join(SORTS)} or a custom field.")
    key = SORTS.get(sort) or "(SELECT atom FROM json_each(s.fields) field WHERE field.key = ?)"
    direction = "ASC NULLS LAST" if ascending else "DESC"
    where = for_sessions(store, filters)
    order = f"ORDER BY {key} {direction}, s.started_at DESC, s.session_id"
    field = [] if sort in SORTS else [sort]
    page = f"SELECT key FROM session_rows s WHERE {where} {order} LIMIT ? OFFSET ?"
    query = f"SELECT {SESSION_COLUMNS} FROM session_rows s WHERE key IN ({page}) {order}"
    return map(with_fields, store.rows(query, *where.values, *field, limit, offset, *field))


def find_session(store: Store, session_id: str) -> Row | None:
    return next(list_sessions(store, Filters(session=[session_id])), None)


def named_session(store: Store, name: str) -> Row:
    """A session by its id, by the start of its id, or as `last`."""
    if session := find_session(store, name):
        return session
    if name == "last":
        if session := next(list_sessions(store, Filters(), limit=1), None):
            return session
        raise UserError(f"There are no sessions in {store.base_dir}.")
    starting = "SELECT session_id FROM session_rows WHERE session_id BETWEEN ? AND ? LIMIT 2"
    ids = (
        [session_id for (session_id,) in store.db.execute(starting, (name, name + "\U0010ffff"))]
        if name
        else []
    )
    if len(ids) > 1:
        raise UserError(f"Several sessions start with {name!r}, such as {ids[0]!r} and {ids[1]!r}.")
    if not ids:
        raise UserError(f"There is no session {name!r} in {store.base_dir}.")
    return named_session(store, ids[0])


def waiting_ms(session: Row) -> float:
    """Up to now, for a session that is waiting still."""
    silent = now() - parse_time(session["last_event_at"]) if session["status"] == "waiting" else 0
    return float(session["waiting_ms"] + max(0, silent) / 1000)


def label_values(store: Store, name: str, *, limit: int = 100) -> list[str]:
    """The values of `environment`, `agent_id` or a custom field; for `type`, only the uncommon ones."""
    return _distinct(store, "SELECT min(value) FROM labels WHERE name = ?1 AND value > {}", limit, name)


def field_names(store: Store, *, limit: int = 100) -> list[str]:
    """The names of custom fields."""
    names = _distinct(store, "SELECT min(name) FROM labels WHERE name > {}", limit + 3)
    return [name for name in names if name not in ("environment", "agent_id", "type")][:limit]


def with_fields(row: Row) -> Row:
    row["fields"] = orjson.loads(row["fields"])
    return row


def _distinct(store: Store, least_above: str, limit: int, *parameters: str) -> list[str]:
    """Hop through an index from each value to the next, however many rows share them."""
    query = f"""
        WITH RECURSIVE hops(found) AS (
            SELECT ({least_above.format("''")})
            UNION ALL SELECT ({least_above.format("found")}) FROM hops WHERE found IS NOT NULL LIMIT {limit}
        ) SELECT found FROM hops WHERE found IS NOT NULL"""
    return [value for (value,) in store.db.execute(query, parameters)]
