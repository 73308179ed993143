"""Queries for sessions."""

from collections.abc import Iterator
from functools import partial

from agenteye._base.errors import UserError
from agenteye._base.quantities import now
from agenteye._model.filters import Filters
from agenteye._model.rows import SessionRow, column_names
from agenteye._model.sessions.naming import only_meant
from agenteye._store.database import Store
from agenteye._store.derived import SESSION_COLUMNS, SESSION_STATUS
from agenteye._store.queries.filters import for_sessions, narrowed
from agenteye._store.queries.sorting import Sortable, order_by
from agenteye._store.queries.turns import FIRST_INPUT, first_message
from agenteye._store.queries.where import row_maker, select_by_id

_WITH_IDS = f"(SELECT s.key AS id, {SESSION_COLUMNS} FROM session_rows s)"
# The same as `title_of`, which it leaves only the sessions without turns to.
_TITLE = f"coalesce(nullif(s.goal, ''), ({FIRST_INPUT.format('s.key')}), title_of(s.session_id, NULL))"
_make_row = row_maker(SessionRow)


def list_sessions(
    store: Store,
    filters: Filters,
    *,
    sort: str = "started",
    reverse: bool = False,
    limit: int | None = None,
    offset: int = 0,
) -> Iterator[SessionRow]:
    where = for_sessions(store, narrowed(store, filters, limit))
    figures = {
        "started": "s.started_at",
        "active": "s.last_at",
        "duration": "s.duration_ms",
        "waiting": f"s.waiting_ms + iif({SESSION_STATUS} = 'waiting', ({now()} - s.last_at) / 1000, 0)",
        "cost": "(SELECT cost_usd FROM sessions WHERE session_id = s.session_id)",
        "tokens": "s.fresh_tokens + s.cache_read_tokens + s.cache_write_tokens + s.output_tokens",
        "errors": "s.errors",
        "turns": "s.turns",
        "events": "s.events",
        "goal": f"ltrim({_TITLE}) COLLATE NOCASE",
        "status": SESSION_STATUS,
    }
    if sort.startswith("goal"):
        store.db.create_function("title_of", 2, partial(title_of, store))
    order = order_by(where, Sortable(figures, "s.fields", "c.session = s.key"), sort, reverse)
    keys = where.ids(
        f"SELECT key FROM session_rows s WHERE {where} ORDER BY {order}, s.session_id", limit, offset
    )
    return map(_make_row, select_by_id(store, column_names(SessionRow), _WITH_IDS, keys))


def title_of(store: Store, session_id: str, goal: str | None) -> str:
    """Its goal, or else what its user first said, or else its id."""
    return goal or first_message(store, session_id) or session_id


def count_sessions(store: Store, filters: Filters) -> int:
    where = for_sessions(store, narrowed(store, filters))
    return int(next(where.fetch(f"SELECT count(*) FROM session_rows s WHERE {where}"))[0])


def find_session(store: Store, session_id: str) -> SessionRow | None:
    query = f"SELECT {', '.join(column_names(SessionRow))} FROM sessions WHERE session_id = ?"
    found = store.db.execute(query, [session_id]).fetchall()
    return _make_row(found[0]) if found else None


def named_session(store: Store, name: str) -> SessionRow:
    """A session by its id, by the start of a random id, or as `last`."""
    session = find_session(store, name)
    if session is None and name == "last":
        session = next(list_sessions(store, Filters(), limit=1), None)
        if session is None:
            raise UserError(f"There are no sessions in {store.base_dir}.")
    return session or _starting_with(store, name)


def _starting_with(store: Store, start: str) -> SessionRow:
    query = "SELECT session_id FROM session_rows WHERE session_id BETWEEN ? AND ? AND events > 0 LIMIT 2"
    ids = [id_ for (id_,) in store.db.execute(query, [start, start + "\U0010ffff"])] if start else []
    return named_session(store, only_meant(start, ids, store.base_dir))
