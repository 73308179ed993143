"""Find the traces that tell of the same model call, and so must be converted together.

An instrumentor that works by callbacks leaves the client's span of a call to be the root of a trace of its
own. That trace is the guest, and the other its host. Until the host is final, one that fits better may take it.
"""

import sqlite3

import orjson

from agenteye._spans.twins import Evidence, may_move, proof
from agenteye._store.traces.states import Trace

_NEAREST = 256  # The two spans end moments apart, so only this many calls on each side are looked at.

_NOTE = """INSERT INTO held_calls VALUES (:trace, :start, :end, :library, :is_root, :evidence, 0)
    ON CONFLICT (trace, started_ns, ended_ns)
    DO UPDATE SET evidence = :evidence WHERE evidence != :evidence"""


def _overlapping(condition: str) -> str:
    calls = f"SELECT trace, started_ns, ended_ns, library FROM held_calls WHERE {condition} AND ended_ns"
    return f"""SELECT trace, merged_into, fit, evidence FROM (
            SELECT * FROM ({calls} >= :end ORDER BY ended_ns LIMIT {_NEAREST}) UNION ALL
            SELECT * FROM ({calls} BETWEEN :start AND :end - 1 ORDER BY ended_ns DESC LIMIT {_NEAREST})
        ) near CROSS JOIN held_calls USING (trace, started_ns, ended_ns) CROSS JOIN traces ON id = trace
        WHERE near.started_ns <= :end AND near.trace != :trace AND near.library != :library"""


_ANY_CALLS, _ROOT_CALLS = _overlapping("TRUE"), _overlapping("is_root")


def note_calls(db: sqlite3.Connection, trace: Trace, calls: list[Evidence]) -> dict[int, int]:
    """Return the host of each guest that the calls which are new, or have changed, show there to be."""
    hosts: dict[int, int] = {}
    for call in (call for call in calls if call.trace_id == trace.trace_id):
        row = {"trace": trace.id, "start": call.start_ns, "end": call.end_ns, "library": call.library}
        row |= {"is_root": call.is_root, "evidence": orjson.dumps(list(call))}
        if not db.execute(_NOTE, row).rowcount:
            continue
        matches = []
        for other, host, fit_so_far, evidence in db.execute(_ANY_CALLS if call.is_root else _ROOT_CALLS, row):
            twin = Evidence(*orjson.loads(evidence))
            fit = _fit(call, twin)
            if fit and host == trace.id:
                matches.append((fit, 0, 0))  # It has this guest already.
            elif fit and call.is_root and not host and may_move(call, twin):
                matches.append((fit, trace.id, other))
            elif fit > fit_so_far and twin.is_root and may_move(twin, call):
                matches.append((fit, other, trace.id))
        fit, guest, host = max(matches, default=(0, 0, 0))
        if guest:
            hosts[guest] = host
            db.execute("UPDATE held_calls SET fit = ? WHERE trace = ? AND is_root", (fit, guest))
    return hosts


def keep_guests(db: sqlite3.Connection, host: int) -> None:
    db.execute("DELETE FROM held_calls WHERE trace IN (SELECT id FROM traces WHERE merged_into = ?)", [host])


def _fit(one: Evidence, other: Evidence) -> int:
    """0 for two calls. The stronger the proof the higher, and among equals, the nearer their ends."""
    strength = proof(one, other)
    return strength and (strength << 60) - min(abs(one.end_ns - other.end_ns), 1 << 59)
