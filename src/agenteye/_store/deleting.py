"""All that the store holds of a session, and how to delete it. Pruning, trimming and erasing come here.

A session first leaves the lists, in a small transaction that also notes its key. Its rows follow a portion at
a time, each before those that it refers to, so whoever comes next can finish what a kill cut short.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import orjson

from agenteye._store import derived, trace_tables
from agenteye._store.bulk import AMONG, json_text
from agenteye._store.database import Store
from agenteye._store.destinations import cursors
from agenteye._store.pacing import MOST_ROWS, Pacer

_TEXT_BYTES_PER_ROW = 2000  # So much compressed text counts as one row of a portion.


class UnlistedSession(NamedTuple):
    session_id: str
    events: int
    last_at: int  # Of any event, scores included.


def unlist_sessions(store: Store, keys: list[int]) -> list[UnlistedSession]:
    """In a transaction, take sessions out of every list, with the spans held for them. Then call `finish`."""
    sessions = _delete_session_rows(store, keys)
    trace_tables.forget_sessions(store.db, [session.session_id for session in sessions])
    _save_unlisted(store, [*_unlisted(store), *keys])
    return sessions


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


def delete_session_now(store: Store, key: int) -> None:
    """All in the caller's transaction. The spans that are held for it stay."""
    _delete_session_rows(store, [key])
    stages = list(_stages(store, [key]))
    while stages:
        del stages[: _delete_portion(stages, MOST_ROWS)]


def delete_events(store: Store, session: int, ids: list[int]) -> None:
    """Delete some of a session's events and erase their text. What was derived from them is left."""
    store.lines.delete_events(session, ids)
    _delete_event_rows(store, ids)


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


def _delete_session_rows(store: Store, keys: list[int]) -> list[UnlistedSession]:
    derived.next_revision(store.db)
    delete = f"""DELETE FROM session_rows WHERE key {AMONG}
        RETURNING session_id, events, (SELECT ifnull(max(at), 0) FROM event_rows WHERE session = key)"""
    return [UnlistedSession(*row) for row in store.db.execute(delete, [json_text(keys)])]


# Each deletes up to some number of rows, and returns how many it did.
_Stage = Callable[[int], int]


def _stages(store: Store, keys: list[int]) -> Iterator[_Stage]:
    db, chosen = store.db, json_text(keys)

    def from_table(table: str, key: str, rows: int) -> int:
        some = f"SELECT {key} FROM {table} WHERE session {AMONG} LIMIT ?"
        return db.execute(f"DELETE FROM {table} WHERE ({key}) IN ({some})", (chosen, rows)).rowcount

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

    for table, key in derived.BY_SESSION.items():
        yield partial(from_table, table, key)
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
    spans = []
    for condition in f"closer {AMONG}", f"closer = 0 AND opener {AMONG}":
        spans += [id_ for (id_,) in db.execute(f"DELETE FROM outbox WHERE {condition} RETURNING id", chosen)]
    db.execute(f"DELETE FROM event_rows WHERE id {AMONG}", chosen)
    cursors.forget_refusals(db, {"event_rows": ids, "outbox": spans})
