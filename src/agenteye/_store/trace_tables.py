"""The tables of received traces, and how to forget a session in them."""

import sqlite3
from collections.abc import Iterable

from agenteye._store.bulk import AMONG, json_text

SCHEMA = """
-- The columns are the fields of `Trace`. A row outlives its spans, so that a resend is still known as one.
CREATE TABLE traces (
    id INTEGER PRIMARY KEY, trace_id TEXT UNIQUE, merged_into INTEGER, span_keys BLOB,
    held_spans INTEGER, held_bytes INTEGER, earlier_session TEXT,
    lacks_root INTEGER, is_final INTEGER, is_stale INTEGER,
    received_at INTEGER, rests_until INTEGER, wake_at INTEGER
);
CREATE INDEX waking_traces ON traces (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX merged_traces ON traces (merged_into) WHERE merged_into IS NOT NULL;

-- Spans as they came, content included, for as long as more of their trace may come.
CREATE TABLE held_spans (id INTEGER PRIMARY KEY, trace INTEGER, spans BLOB);
CREATE INDEX held_spans_by_trace ON held_spans (trace);

-- The sessions that a trace has put events in. `events` marks those that its held spans gave.
CREATE TABLE trace_sessions (
    trace INTEGER, session_id TEXT, events BLOB, PRIMARY KEY (trace, session_id)
) WITHOUT ROWID;
CREATE INDEX traces_by_session ON trace_sessions (session_id);

-- The model calls among the held spans, by which two traces are found to tell of one call.
CREATE TABLE held_calls (
    trace INTEGER, started_ns INTEGER, ended_ns INTEGER, library TEXT, output_tokens INTEGER, is_root INTEGER,
    PRIMARY KEY (trace, started_ns, ended_ns)
) WITHOUT ROWID;
CREATE INDEX held_calls_by_end ON held_calls (ended_ns);
CREATE INDEX held_root_calls ON held_calls (ended_ns) WHERE is_root;
"""


def own_trace_ids(db: sqlite3.Connection, session_ids: list[str]) -> list[str]:
    """The ids of the traces that have put events in these sessions, and in no others."""
    query = f"""
        WITH own AS (
            SELECT trace FROM trace_sessions t WHERE session_id {AMONG} AND NOT EXISTS (
                SELECT 1 FROM trace_sessions WHERE trace = t.trace AND session_id NOT {AMONG}))
        SELECT trace_id FROM traces WHERE id IN own OR merged_into IN own"""
    return [trace_id for (trace_id,) in db.execute(query, [json_text(session_ids)] * 2)]


def forget_sessions(db: sqlite3.Connection, session_ids: Iterable[str]) -> None:
    """Remove every trace that has put events in one of these sessions, with the content that it holds."""
    query = f"SELECT trace FROM trace_sessions WHERE session_id {AMONG}"
    forget_traces(db, [trace for (trace,) in db.execute(query, [json_text(list(session_ids))])])


def forget_traces(db: sqlite3.Connection, traces: list[int]) -> None:
    ids = [json_text(traces)]
    for table in "held_spans", "held_calls", "trace_sessions":
        db.execute(f"DELETE FROM {table} WHERE trace {AMONG}", ids)
    for column in "id", "merged_into":
        db.execute(f"DELETE FROM traces WHERE {column} {AMONG}", ids)
