"""Find the traces that tell of the same model call, and so must be converted together.

An instrumentor that works by callbacks leaves the client's span of a call to be the root of a trace of its
own. That trace is the guest, and the other its host.
"""

import sqlite3

import orjson

from agenteye._spans.twins import Evidence, is_one_call, may_move
from agenteye._store.traces.states import Trace

_NEAREST = 256  # The two spans end moments apart, so only this many calls on each side are looked at.

_NOTE = """INSERT INTO held_calls VALUES (:trace, :start, :end, :library, :is_root, :evidence)
    ON CONFLICT (trace, started_ns, ended_ns)
    DO UPDATE SET evidence = :evidence WHERE evidence != :evidence"""


def _overlapping(condition: str) -> str:
    calls = f"SELECT trace, started_ns, ended_ns, library FROM held_calls WHERE {condition} AND ended_ns"
    return f"""SELECT trace, is_root, evidence FROM (
            SELECT * FROM ({calls} >= :end ORDER BY ended_ns LIMIT {_NEAREST}) UNION ALL
            SELECT * FROM ({calls} BETWEEN :start AND :end - 1 ORDER BY ended_ns DESC LIMIT {_NEAREST})
        ) near CROSS JOIN held_calls USING (trace, started_ns, ended_ns)
        WHERE near.started_ns <= :end AND near.trace != :trace AND near.library != :library"""


_ANY_CALLS, _ROOT_CALLS = _overlapping("TRUE"), _overlapping("is_root")


def note_calls(db: sqlite3.Connection, trace: Trace, calls: list[Evidence]) -> dict[int, int]:
    """Return the host of each guest that the calls which are new, or have changed, show there to be."""
    hosts: dict[int, int] = {}
    for call in calls:
        is_root = call.is_root and call.trace_id == trace.trace_id
        row = {"trace": trace.id, "start": call.start_ns, "end": call.end_ns, "library": call.library}
        row |= {"is_root": is_root, "evidence": orjson.dumps(list(call))}
        if not db.execute(_NOTE, row).rowcount:
            continue
        for other, is_other_root, evidence in db.execute(_ANY_CALLS if is_root else _ROOT_CALLS, row):
            twin = Evidence(*orjson.loads(evidence))
            if not is_one_call(call, twin):
                continue
            if is_root and may_move(call, twin):
                hosts.setdefault(trace.id, other)
            elif is_other_root and may_move(twin, call):
                hosts.setdefault(other, trace.id)
    return hosts
