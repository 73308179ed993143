"""Delete whole sessions, and give the space back."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

import orjson

from agenteye._model.lines import BadLine, parse_event
from agenteye._store import delivery
from agenteye._store.batch import delete_sessions
from agenteye._store.database import Store
from agenteye._store.derived import SESSION_STATUS
from agenteye._store.indexing import spool_files
from agenteye._store.queries.events import last_event_id
from agenteye._store.trace_tables import forget_sessions

_ROW_BYTES = 250  # About an event's row, and its share of spans and indexes.
_SESSIONS_AT_ONCE = 2000  # So that the write lock is never held for long.


@dataclass(frozen=True)
class Criteria:
    """A session goes if it meets any of these."""

    before: int | None = None  # Its last event is older.
    max_size: int | None = None  # It is among the oldest, and the store has more bytes than this.
    sessions: Sequence[str] = ()
    force: bool = False  # Even if it has an open wait, or events that a destination has yet to get.


@dataclass
class Selection:
    sessions: dict[int, str] = field(default_factory=dict)  # Keys and ids.
    events: int = 0
    waiting: int = 0  # Sessions spared.
    undelivered: int = 0  # Sessions spared.


def select(store: Store, criteria: Criteria) -> Selection:
    """What `prune` would delete. For a size, that is an estimate."""
    selection = Selection()
    needed = set() if criteria.force else delivery.undelivered_sessions(store)
    excess = 0.0 if criteria.max_size is None else _excess(store, criteria.max_size)
    named = orjson.dumps(list(criteria.sessions)).decode()
    query = f"""
        SELECT key, session_id, events, {SESSION_STATUS},
            last_at < ?1 OR session_id IN (SELECT value FROM json_each(?2)) AS chosen
        FROM session_rows s WHERE chosen OR ?3 ORDER BY chosen DESC, last_at"""
    candidates = store.db.execute(query, (criteria.before or 0, named, excess > 0))
    for key, session_id, events, status, chosen in candidates:
        if not chosen and excess <= 0:
            break
        if status == "waiting" and not criteria.force:
            selection.waiting += 1
        elif key in needed:
            selection.undelivered += 1
        else:
            selection.sessions[key] = session_id
            selection.events += events
            if excess > 0:
                excess -= store.lines.blocks.size(key) + events * _ROW_BYTES
    return selection


def prune(store: Store, criteria: Criteria) -> Selection:
    """Return what was deleted and spared. Spool files that held it stay marked as indexed."""
    done = Selection()
    while True:
        newest = last_event_id(store)
        selection = select(store, criteria)
        done.waiting, done.undelivered = selection.waiting, selection.undelivered
        keys = iter(selection.sessions)
        while some := list(islice(keys, _SESSIONS_AT_ONCE)):
            for key, session_id, events in _delete(store, some, newest):
                done.sessions[key] = session_id
                done.events += events
        _tidy(store, criteria, deleted=bool(selection.sessions))
        if criteria.max_size is None or not selection.sessions:
            return done


def files_holding(store: Store, session_ids: set[str]) -> int:
    """How many spool files have events of these sessions."""
    count = 0
    for name in spool_files(store):
        with suppress(OSError), (store.events_dir / name).open("rb") as file:
            count += any(_session_of(line) in session_ids for line in file)
    return count


def _session_of(line: bytes) -> object:
    try:
        return parse_event(line.decode("utf-8-sig", errors="replace"))[1]["session_id"]
    except BadLine:
        return None


def _excess(store: Store, max_size: int) -> float:
    """The weight of events that must go for the store to fit."""
    pages = store.value("PRAGMA page_count") - store.value("PRAGMA freelist_count")
    used = pages * store.value("PRAGMA page_size")
    if used <= max_size:
        return 0
    weight = store.lines.blocks.size() + store.value("SELECT total(events) FROM session_rows") * _ROW_BYTES
    return float(weight * min(1, 1.02 - max_size / used))


def _delete(store: Store, keys: list[int], newest: int) -> list[tuple[int, str, int]]:
    """Leave out sessions that have had an event since they were selected."""
    with store.transaction() as db:
        active = {key for (key,) in db.execute("SELECT session FROM event_rows WHERE id > ?", [newest])}
        deleted = delete_sessions(store, [key for key in keys if key not in active])
        forget_sessions(db, [session_id for _, session_id, _ in deleted])
        return deleted


def _tidy(store: Store, criteria: Criteria, *, deleted: bool) -> None:
    with store.transaction() as db:
        db.execute("DELETE FROM rejected_lines WHERE seen_at < ?", [criteria.before or 0])
        for session_id in criteria.sessions:
            db.execute("DELETE FROM rejected_lines WHERE instr(line, ?)", [orjson.dumps(session_id)])
    if deleted or criteria.max_size is not None:
        store.db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")
