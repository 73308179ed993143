"""Store 2 marked provisional events as imported, and had one kind of tombstone for pruning and erasure."""

from __future__ import annotations

import hashlib
import zlib
from collections import Counter
from typing import TYPE_CHECKING

import orjson

from agenteye._base.quantities import now, parse_time
from agenteye._model.lines import parse_event
from agenteye._store import schema
from agenteye._store.bulk import AMONG, json_text, run_script
from agenteye._store.text import read_lines

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from agenteye._store.database import Store

_SCRIPT = f"""
DROP VIEW events;
ALTER TABLE event_rows RENAME COLUMN imported TO origin;
{schema.VIEWS}

DROP TABLE held_calls;
DROP INDEX waking_traces;
DROP INDEX merged_traces;
DROP INDEX traces_by_session;
ALTER TABLE traces RENAME TO old_traces;
ALTER TABLE trace_sessions RENAME TO old_trace_sessions;
ALTER TABLE tombstones RENAME TO old_tombstones;
{schema.TRACES}
{schema.DELETIONS}

INSERT INTO traces SELECT id, trace_id,
    CASE WHEN NOT held_spans THEN 'released' WHEN is_final THEN 'final' ELSE 'running' END,
    NOT lacks_root, merged_into, held_spans, held_bytes, iif(is_stale, 0, held_spans), earlier_session,
    received_at, received_at, rests_until, wake_at, span_keys, CAST('{{}}' AS BLOB) FROM old_traces;
INSERT INTO trace_sessions SELECT trace, session_id, is_final, iif(is_final, NULL, events)
    FROM old_trace_sessions JOIN old_traces ON id = trace;

INSERT INTO deletions SELECT digest, (SELECT value FROM meta WHERE name = 'last_event'), 'prune', pruned_on,
    pruned_until FROM old_tombstones WHERE pruned_until;
-- A session that was trimmed began before its first event, or else still has a tombstone.
INSERT INTO beginnings SELECT key, environment, agent_id, started_at, fields FROM session_rows
WHERE events AND (
    started_at < (SELECT min(at) FROM event_rows WHERE session = key)
    OR EXISTS (SELECT 1 FROM old_tombstones WHERE digest = _digest(session_id) AND pruned_until >= started_at)
);
DELETE FROM meta WHERE name = 'derive_from';
"""
_ERASURES = """INSERT INTO tombstones SELECT digest, min(erased_until, ?), 0, had_open_run, reopened_at
    FROM old_tombstones WHERE erased_until"""


def migrate(store: Store, progress: Callable[[int, int], None]) -> None:
    db = store.db
    for (trigger,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
        db.execute(f"DROP TRIGGER {trigger}")  # Those of the change log come back with the derived tables.
    store.define(_digest)
    run_script(db, _SCRIPT)
    db.execute(_ERASURES, [now()])
    held = db.execute("SELECT id, is_final FROM old_traces WHERE held_spans").fetchall()
    for done, (trace, is_final) in enumerate(held):
        _sort_out_events(store, trace, is_final=is_final)
        progress(done, len(held))
    run_script(db, "DROP TABLE old_traces;\nDROP TABLE old_trace_sessions;\nDROP TABLE old_tombstones;")


def _digest(id_: str) -> int:
    return int.from_bytes(hashlib.sha256(id_.encode()).digest()[:8], "little", signed=True)


def _sort_out_events(store: Store, trace: int, *, is_final: bool) -> None:
    lines = dict(_lines_of(store, trace))
    if is_final:
        seen, final = Counter[str](), {}
        for _, event in map(parse_event, lines.values()):
            name = f"{event['type']} {event.get('span_id')}"
            seen[name] += 1
            final[f"{name} {seen[name]}"] = event["timestamp"]
        store.db.execute("UPDATE traces SET final_events = ? WHERE id = ?", (orjson.dumps(final), trace))
    else:
        update = f"UPDATE event_rows SET origin = {schema.Origin.PROVISIONAL} WHERE origin AND id {AMONG}"
        store.db.execute(update, [json_text(list(lines))])


def _lines_of(store: Store, trace: int) -> Iterator[tuple[int, bytes]]:
    """The stored events that a trace's held spans gave."""
    sessions = """SELECT key, t.events FROM old_trace_sessions t JOIN session_rows USING (session_id)
        WHERE trace = ? AND t.events IS NOT NULL"""
    for key, listed in store.db.execute(sessions, [trace]).fetchall():
        marks = set(orjson.loads(listed))
        timestamps = {parse_time(timestamp): timestamp for timestamp, _ in map(str.split, marks)}
        query = f"SELECT id, at FROM event_rows WHERE session = ? AND at {AMONG} ORDER BY at"
        times = dict(store.db.execute(query, (key, json_text(list(timestamps)))))
        for id_, line in read_lines(store, times):
            if f"{timestamps[times[id_]]} {zlib.crc32(line)}" in marks:
                yield id_, line
