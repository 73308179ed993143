"""Delete sessions so that they never come back, and with them the sessions that were made from them."""

import sqlite3
from collections.abc import Iterable, Iterator

from agenteye._base.encoding import text_of
from agenteye._base.quantities import now
from agenteye._model.pricing import CostOf
from agenteye._model.vocabulary import JUDGE_OF, REPLAY_OF, Event
from agenteye._store.bulk import AMONG, among_ids, json_text
from agenteye._store.database import Store
from agenteye._store.deletion import deleting, held_traces, tombstones
from agenteye._store.deletion.records import Kind, digest
from agenteye._store.deletion.tombstones import Tombstone
from agenteye._store.destinations import changes
from agenteye._store.text import read_events

COPY_FIELDS = (REPLAY_OF, JUDGE_OF)  # Each names the session whose words another one repeats.

_STORED = """SELECT session_id, key, waiting_since OR EXISTS (
        SELECT 1 FROM span_rows WHERE session = key AND status = 'open' AND turn)
    FROM session_rows WHERE session_id IN ({})"""


def with_copies(db: sqlite3.Connection, session_ids: Iterable[str]) -> list[str]:
    """These sessions, then the stored replays and judges of them, and of those in turn."""
    query = f"""SELECT session_id FROM labels JOIN session_rows ON key = session
        WHERE name IN {COPY_FIELDS} AND value IN ({{}})"""
    found = newest = dict.fromkeys(session_ids)
    while newest := {id_: None for (id_,) in among_ids(db, query, newest) if id_ not in found}:
        found = found | newest
    return list(found)


def originals_of(event: Event) -> list[str]:
    return [text_of(event[name]) for name in COPY_FIELDS if event.get(name) is not None]


def erase_sessions(store: Store, session_ids: list[str]) -> None:
    """The transaction after which they are gone for good. `deleting.finish` must follow."""
    db, moment = store.db, now()
    ids = with_copies(db, session_ids)
    # A span that names no session would get its trace's id for one.
    traces = held_traces.of_only(db, ids)
    stored = {id_: rest for id_, *rest in among_ids(db, _STORED, {*ids, *traces.values()})}
    for id_ in {*ids, *traces.values()}:
        tombstone = Tombstone(db, id_, moment, knows_parts=id_ in stored, open_runs=0)
        if id_ in stored:
            key, is_open = stored[id_]
            for _, at, event in _events_of(store, key):
                tombstone.learn(at, event)
            for (span_id,) in db.execute("SELECT span_id FROM turn_rows WHERE session = ?", [key]):
                tombstone.add(span_id)  # It may be in none of the turn's events.
            tombstone.open_runs = int(is_open)
        elif earlier := tombstones.find(db, [id_]).get(id_):
            tombstone.knows_parts, tombstone.open_runs = earlier.knows_parts, earlier.open_runs
        tombstone.save()
    held_traces.forget(db, list(traces))
    # What is left is shared with other sessions. Converting it again drops the erased spans.
    shared = json_text(list(held_traces.of(db, ids)))
    db.execute(f"UPDATE traces SET shown_spans = 0, wake_at = 0 WHERE id {AMONG} AND held_spans", [shared])
    among_ids(db, "DELETE FROM trace_sessions WHERE session_id IN ({})", ids)
    deleting.unlist_sessions(store, [key for key, _ in stored.values()], Kind.ERASE)
    changes.queue_erasure(db, {id_: digest(id_) for id_ in (*ids, *stored)})
    db.execute("REPLACE INTO meta VALUES ('erased_at', ?)", [moment])


def settle(store: Store, tombstone: Tombstone, cost_of: CostOf) -> None:
    """Save what a tombstone has learned, and delete the stored events that it now claims."""
    key = store.value("SELECT key FROM session_rows WHERE session_id = ?", tombstone.session_id)
    ids: set[int] = set()
    while key and tombstone.has_new_runs:
        tombstone.has_new_runs = False
        ids |= {id_ for id_, at, event in _events_of(store, key) if tombstone.claims(at, event)}
    if ids:
        deleting.withdraw_events(store, list(ids), Kind.ERASE, cost_of)
    tombstone.save()


def _events_of(store: Store, key: int) -> Iterator[tuple[int, int, Event]]:
    ids = store.db.execute("SELECT id FROM event_rows WHERE session = ? ORDER BY at", [key])
    return read_events(store, (id_ for (id_,) in ids))
