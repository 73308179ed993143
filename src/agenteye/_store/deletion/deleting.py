"""Stored events change in two ways only: a session goes, or some of its events do and it is derived again.

A session first leaves the lists, in a small transaction that also notes its key. Its rows follow a portion at
a time, each before those that it refers to, so whoever comes next can finish what a kill cut short.
"""

from collections.abc import Callable, Iterator
from functools import partial

import orjson

from agenteye._model.pricing import CostOf
from agenteye._store import derived
from agenteye._store.bulk import AMONG, json_text
from agenteye._store.database import Store
from agenteye._store.deletion import held_traces, records
from agenteye._store.deletion.records import Kind
from agenteye._store.derivation import deriving
from agenteye._store.destinations import changed_rows, changes, cursors
from agenteye._store.pacing import MOST_ROWS, Pacer

_TEXT_BYTES_PER_ROW = 2000  # So much compressed text counts as one row of a portion.


def unlist_sessions(store: Store, keys: list[int], kind: Kind) -> list[int]:
    """In a transaction, take sessions out of every list, with the spans held for them. Then call `finish`.

    Return how many events each had.
    """
    query = f"""SELECT session_id, (SELECT ifnull(max(at), 0) FROM event_rows WHERE session = key), events
        FROM session_rows WHERE key {AMONG}"""
    sessions = store.db.execute(query, [json_text(keys)]).fetchall()
    records.note(store.db, kind, [session[:2] for session in sessions])
    own_traces = held_traces.of_only(store.db, [session_id for session_id, _, _ in sessions])
    held_traces.forget(store.db, list(own_traces))
    _delete_session_rows(store, keys)
    _save_unlisted(store, [*_unlisted(store), *keys])
    return [events for _, _, events in sessions]


def finish(pacer: Pacer) -> bool:
    """Delete the rest of the unlisted sessions, and return whether there were any."""
    store = pacer.store
    keys = _unlisted(store)
    if keys:
        stages = list(_stages(store, keys))
        while stages:
            del stages[: pacer.transact(partial(_delete_portion, stages))]
        pacer.transact(lambda _: _save_unlisted(store, list(set(_unlisted(store)).difference(keys))))
    return bool(keys)


def finish_now(store: Store) -> None:
    """Like `finish`, but all in the caller's transaction."""
    _delete_rest(store, _unlisted(store))
    _save_unlisted(store, [])


def withdraw_events(store: Store, ids: list[int], kind: Kind | None, cost_of: CostOf) -> None:
    """In a transaction, delete some events, from copies too, and derive their sessions again.

    Provisional events have no `kind`, since nothing is recorded of them.
    """
    chosen = json_text(ids)
    query = f"""SELECT session, min(at), json_group_array(id),
            EXISTS (SELECT 1 FROM event_rows WHERE session = e.session AND id NOT {AMONG})
        FROM event_rows e WHERE id {AMONG} GROUP BY +session"""
    sessions = store.db.execute(query, (chosen, chosen)).fetchall()
    emptied = [key for key, _, _, has_more in sessions if not has_more]
    changes.note_withdrawal(store.db, ids, emptied)
    for key, since, own_ids, has_more in sessions:
        if kind:
            _record(store, key, orjson.loads(own_ids), kind)
        if has_more:  # Only from the start is nothing left of them, not even a label.
            _delete_events(store, key, orjson.loads(own_ids))
            deriving.derive_again(store, key, 0 if kind is Kind.ERASE else since, cost_of)
    if emptied:
        _delete_session_rows(store, emptied)
        _delete_rest(store, emptied)


def trim_events(store: Store, key: int, ids: list[int]) -> None:
    """In a transaction, delete old events of a session that `backlog.hold` holds. Copies keep them."""
    remember = (
        "SELECT key, environment, agent_id, started_at, fields FROM session_rows WHERE key = ? AND events"
    )
    store.db.execute(f"INSERT OR IGNORE INTO beginnings {remember}", [key])
    changed_rows.keep_totals(store, key, ids)
    _record(store, key, ids, Kind.TRIM)
    _delete_events(store, key, ids)


def delete_rejected_lines(pacer: Pacer, is_chosen: Callable[[bytes, int], bool]) -> int:
    """The test is given each line and when it was rejected. Return how many went."""
    db = pacer.store.db
    lines = db.execute("SELECT rowid, line, seen_at FROM rejected_lines")
    chosen = [(rowid, seen_at) for rowid, line, seen_at in lines if is_chosen(line or b"", seen_at)]
    count = len(chosen)

    def delete_some(rows: int) -> int:
        db.executemany("DELETE FROM rejected_lines WHERE rowid = ? AND seen_at = ?", chosen[:rows])
        return rows

    while chosen:
        del chosen[: pacer.transact(delete_some)]
    return count


def _unlisted(store: Store) -> list[int]:
    keys: list[int] = orjson.loads(store.value("SELECT value FROM meta WHERE name = 'unlisted'") or "[]")
    return keys


def _save_unlisted(store: Store, keys: list[int]) -> None:
    store.db.execute("INSERT OR REPLACE INTO meta VALUES ('unlisted', ?)", [json_text(keys)])


def _record(store: Store, key: int, ids: list[int], kind: Kind) -> None:
    query = f"""SELECT session_id, (SELECT max(at) FROM event_rows WHERE id {AMONG})
        FROM session_rows WHERE key = ?"""
    records.note(store.db, kind, store.db.execute(query, (json_text(ids), key)))


def _delete_events(store: Store, key: int, ids: list[int]) -> None:
    db, chosen = store.db, json_text(ids)
    deriving.delete_steps(db, AMONG, chosen)
    db.execute(f"DELETE FROM score_rows WHERE id {AMONG}", [chosen])
    store.lines.delete_events(key, ids)
    _delete_event_rows(store, ids)


def _delete_session_rows(store: Store, keys: list[int]) -> None:
    derived.next_revision(store.db)
    for table, column in ("session_rows", "key"), ("beginnings", "session"), ("backlog", "session"):
        store.db.execute(f"DELETE FROM {table} WHERE {column} {AMONG}", [json_text(keys)])


def _delete_rest(store: Store, keys: list[int]) -> None:
    stages = list(_stages(store, keys))
    while stages:
        del stages[: _delete_portion(stages, MOST_ROWS)]


# Each deletes up to some number of rows, and returns how many it did.
_Stage = Callable[[int], int]


def _stages(store: Store, keys: list[int]) -> Iterator[_Stage]:
    db, chosen = store.db, json_text(keys)

    def events(rows: int) -> int:
        some = db.execute(f"SELECT id FROM event_rows WHERE session {AMONG} LIMIT ?", (chosen, rows))
        ids = [id_ for (id_,) in some]
        _delete_event_rows(store, ids)
        return len(ids)

    def text(rows: int) -> int:
        if store.lines.blocks.delete_some(keys, rows * _TEXT_BYTES_PER_ROW):
            return rows
        store.lines.delete_sessions(keys)
        return 0

    for table in derived.BY_SESSION:
        yield partial(derived.delete_some, db, table, keys)
    yield events
    yield text


def _delete_portion(stages: list[_Stage], rows: int) -> int:
    """Return how many of the stages are done."""
    for done, stage in enumerate(stages):
        rows -= stage(rows)
        if rows <= 0:
            return done
    return len(stages)


def _delete_event_rows(store: Store, ids: list[int]) -> None:
    db, chosen = store.db, [json_text(ids)]
    closed = f"SELECT id FROM outbox WHERE closer {AMONG}"
    query = f"{closed} UNION ALL SELECT id FROM outbox WHERE closer = 0 AND opener {AMONG}"
    spans = [id_ for (id_,) in db.execute(query, chosen * 2)]
    db.execute(f"DELETE FROM outbox WHERE id {AMONG}", [json_text(spans)])
    db.execute(f"DELETE FROM event_rows WHERE id {AMONG}", chosen)
    cursors.forget_refusals(db, {"event_rows": ids, "outbox": spans})
