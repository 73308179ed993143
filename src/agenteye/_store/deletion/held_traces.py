"""The received traces that go with a session."""

import sqlite3
from collections.abc import Collection

from agenteye._store.bulk import AMONG, among_ids, json_text


def of(db: sqlite3.Connection, session_ids: Collection[str]) -> set[int]:
    query = "SELECT trace FROM trace_sessions WHERE session_id IN ({})"
    return {trace for (trace,) in among_ids(db, query, session_ids)}


def of_only(db: sqlite3.Connection, session_ids: Collection[str]) -> dict[int, str]:
    """The numbers and ids of the traces of some sessions, unless another stored session shares them.

    A session that is named after the trace is no other: it has the spans that came before the true name.
    """
    traces, ours = of(db, session_ids), set(session_ids)
    sharing = f"""SELECT trace, session_id FROM trace_sessions JOIN session_rows USING (session_id)
        JOIN traces t ON t.id = trace WHERE trace {AMONG} AND session_id != t.trace_id"""
    traces -= {trace for trace, id_ in db.execute(sharing, [json_text(list(traces))]) if id_ not in ours}
    query = f"SELECT id, trace_id FROM traces WHERE id {AMONG} OR merged_into {AMONG}"
    return dict(db.execute(query, [json_text(list(traces))] * 2))


def ended_before(db: sqlite3.Connection, session: int, before: int, most: int) -> list[int]:
    """Some old traces of a session alone, of which every span is in its final events."""
    query = """SELECT t.id FROM session_rows CROSS JOIN trace_sessions USING (session_id)
        CROSS JOIN traces t ON t.id = trace
        WHERE key = ? AND ended_at < ? AND provisional IS NULL AND shown_spans = held_spans
            AND (SELECT count(*) FROM trace_sessions WHERE trace = t.id) = 1 LIMIT ?"""
    return [trace for (trace,) in db.execute(query, (session, before, most))]


def forget(db: sqlite3.Connection, traces: list[int]) -> int:
    """Remove traces, with the content that they hold, and return how many."""
    guests = db.execute(f"SELECT id FROM traces WHERE merged_into {AMONG}", [json_text(traces)])
    ids = [json_text([*traces, *(id_ for (id_,) in guests)])]
    for table in "held_spans", "held_calls", "trace_sessions":
        db.execute(f"DELETE FROM {table} WHERE trace {AMONG}", ids)
    db.execute(f"DELETE FROM traces WHERE id {AMONG}", ids)
    return len(traces)
