"""Store the events of a batch that are new, and derive from them. Every event enters the store here."""

from functools import cache, partial
from operator import itemgetter

import orjson

from agenteye._model.lines import BadLine
from agenteye._model.pricing import CostOf
from agenteye._model.sessions.order import in_order
from agenteye._record.line import encode_line
from agenteye._store.bulk import AMONG, Row, among_ids, insert, json_text
from agenteye._store.database import Store
from agenteye._store.deletion import deleting, tombstones
from agenteye._store.deletion.records import Kind
from agenteye._store.derivation import deriving, writers
from agenteye._store.ingest import duplicates
from agenteye._store.ingest.batch import Batch, Entry, Rejection
from agenteye._store.ingest.erased import drop_erased
from agenteye._store.schema import Origin
from agenteye._store.text import Addition

# Events that share a timestamp must be sorted all together, so each new one costs as much as all the others.
MAX_AT_ONE_TIME = 100_000
_CROWDED = BadLine(f"its session already has {MAX_AT_ONE_TIME:,} events with this timestamp, the limit")

_STORED = """SELECT session_id, key, (SELECT ifnull(max(at), -1) FROM event_rows WHERE session = key)
    FROM session_rows WHERE session_id IN ({})"""
_TRUE_SESSIONS = """SELECT trace_id, min(session_id)
    FROM traces JOIN trace_sessions ON trace = ifnull(merged_into, id)
    WHERE trace_id IN ({}) GROUP BY trace_id HAVING count(*) = 1 AND min(session_id) != trace_id"""

_time_of = itemgetter(0)


def store_batch(store: Store, batch: Batch, origin: Origin, cost_of: CostOf) -> int:
    """Inside the caller's transaction. Return how many events were new."""
    db, sessions = store.db, batch.sessions
    if origin is Origin.RECORDED:
        _redirect_scores(store, batch)
    for session_id, entries in sessions.items():
        sessions[session_id] = _in_order(entries, origin)
    if tombstones.exist(db):
        drop_erased(store, batch, cost_of)
    stored = among_ids(db, _STORED, sessions)
    for session_id, key, last_at in stored:
        entries = sessions[session_id]
        if entries and entries[0][0] <= last_at:
            batch.goes_back = True
            entries = _without_crowded(store, batch, entries, key)
            sessions[session_id] = _without_stored(store, entries, key, origin, cost_of)
    db.executemany("DELETE FROM rejected_lines WHERE source = ? AND line_number = ?", batch.retried)
    db.executemany("INSERT OR IGNORE INTO rejected_lines VALUES (?, ?, ?, ?, ?, ?)", batch.rejected)
    if batch.goes_back:  # Some of their events may have been replaced.
        stored = among_ids(db, _STORED, (session_id for session_id, _, _ in stored))
    return _append(store, sessions, {id_: (key, at) for id_, key, at in stored}, int(origin), cost_of)


def moved_line(line: bytes, session_id: str) -> bytes:
    return encode_line(orjson.loads(line) | {"session_id": session_id})


def _append(
    store: Store,
    sessions: dict[str, list[Entry]],
    stored: dict[str, tuple[int, int]],
    origin: int,
    cost_of: CostOf,
) -> int:
    """`stored` has the key and the latest time of those sessions that are not new."""
    db = store.db
    last_id = store.value("SELECT value FROM meta WHERE name = 'last_event'")
    writer_id = cache(partial(writers.writer_id, db))
    rows: list[Row] = []
    additions, arrivals = [], []
    for session_id, entries in sessions.items():
        if not entries:
            continue
        key, last_at = stored.get(session_id) or (last_id + 1, None)
        events, lines = [], {}
        for at, event, line, form, source, _ in entries:
            last_id += 1
            events.append((last_id, at, event))
            lines[last_id] = form
            type_, agent_id, environment = event["type"], event["agent_id"], event["environment"]
            rows.append(
                (last_id, key, at, origin, type_, agent_id, environment, writer_id(source), len(line))
            )
        ends_turn = last_at is not None and any(event["type"] == "agent_end" for _, _, event in events)
        additions.append(Addition(key, lines, is_first=last_at is None, ends_turn=ends_turn))
        arrivals.append(deriving.Arrival(session_id, key, last_at, events, lines))
    store.lines.add(additions)
    insert(db, "event_rows", rows)
    db.execute("UPDATE meta SET value = ? WHERE name = 'last_event'", [last_id])
    deriving.derive(store, arrivals, cost_of)
    return len(rows)


def _redirect_scores(store: Store, batch: Batch) -> None:
    """A score may name the session that a trace had before its root came. It belongs in the true one."""
    sessions = batch.sessions
    scored = [id_ for id_, entries in sessions.items() if all(each[1]["type"] == "score" for each in entries)]
    for trace_id, session_id in among_ids(store.db, _TRUE_SESSIONS, scored):
        for _, _, line, _, source, number in sessions.pop(trace_id):
            batch.add([moved_line(line, session_id)], source, number)


def _in_order(entries: list[Entry], origin: Origin) -> list[Entry]:
    """Sorted, and each only once. Lines can be long, so they are compared only if some times are equal."""
    if len(set(map(_time_of, entries))) == len(entries):
        return sorted(entries, key=_time_of)
    by_line = {entry[2]: entry for entry in entries}
    parsed = {line: entry[:2] for line, entry in by_line.items()}
    if origin is Origin.IMPORTED:
        parsed = duplicates.without_respellings(parsed)
    return [by_line[line] for _, line, _ in in_order(parsed)]


def _without_stored(
    store: Store, entries: list[Entry], key: int, origin: Origin, cost_of: CostOf
) -> list[Entry]:
    """Leave out the entries that are stored already, and delete the events that the others replace."""
    new, replaced = duplicates.against_stored(store, key, {entry[2]: entry[:2] for entry in entries}, origin)
    if replaced:
        deleting.withdraw_events(store, replaced, Kind.REPLACE, cost_of)
    return [entry for entry in entries if entry[2] in new]


def _without_crowded(store: Store, batch: Batch, entries: list[Entry], key: int) -> list[Entry]:
    query = f"SELECT at FROM event_rows WHERE session = ? AND at {AMONG} GROUP BY at HAVING count(*) >= ?"
    times = json_text(list(set(map(_time_of, entries))))
    crowded = {at for (at,) in store.db.execute(query, (key, times, MAX_AT_ONE_TIME))}
    for at, _, line, _, source, number in entries:
        if at in crowded:
            batch.rejected.append(Rejection.of(line, _CROWDED, source, number))
            batch.parsed -= 1
    return [entry for entry in entries if entry[0] not in crowded]
