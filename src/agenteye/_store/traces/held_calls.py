"""Find the traces that tell of the same model call, and so must be converted together.

An instrumentor that works by callbacks leaves the client's span of a call to be the root of a trace of its
own. That trace is the guest, and the other its host. Until the host is final, a better one may take it.
"""

import sqlite3
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

import orjson

from agenteye._spans.twins import Evidence, Proof, may_move, proof
from agenteye._store.traces.states import Trace

_NEAREST = 256  # The two spans end moments apart, so only this many calls on each side are looked at.

_NOTE = """INSERT INTO held_calls VALUES (:trace, :start, :end, :library, :is_root, :evidence, 0)
    ON CONFLICT (trace, started_ns, ended_ns)
    DO UPDATE SET evidence = :evidence WHERE evidence != :evidence"""
_ONE = "(trace, started_ns, ended_ns) = (?, ?, ?)"
_FIT, _PAIR = f"SELECT fit FROM held_calls WHERE {_ONE}", f"UPDATE held_calls SET fit = ? WHERE {_ONE}"


class _Call(NamedTuple):
    trace: int
    host: int | None  # Of its trace.
    fit: int
    evidence: Evidence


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
    for evidence in (call for call in calls if call.trace_id == trace.trace_id):
        key = trace.id, evidence.start_ns, evidence.end_ns
        row = dict(zip(("trace", "start", "end"), key, strict=True), library=evidence.library)
        row |= {"is_root": evidence.is_root, "evidence": orjson.dumps(list(evidence))}
        if not db.execute(_NOTE, row).rowcount:
            continue
        near = db.execute(_ANY_CALLS if evidence.is_root else _ROOT_CALLS, row)
        others = [_Call(id_, host, fit, Evidence(*orjson.loads(told))) for id_, host, fit, told in near]
        if not others:
            continue
        call = _Call(trace.id, None, db.execute(_FIT, key).fetchone()[0], evidence)
        if best := max(_matches(call, others), key=itemgetter(0), default=None):
            fit, guest, host = best
            hosts[guest.trace] = host.trace
            if guest.host:  # The call that it leaves is then noted anew, and looks for another twin.
                db.execute("DELETE FROM held_calls WHERE trace = ? AND fit = ?", (guest.host, guest.fit))
            for each in guest, host:
                db.execute(_PAIR, (fit, each.trace, each.evidence.start_ns, each.evidence.end_ns))
    return hosts


def keep_guests(db: sqlite3.Connection, host: int) -> None:
    db.execute("DELETE FROM held_calls WHERE trace IN (SELECT id FROM traces WHERE merged_into = ?)", [host])


def _matches(call: _Call, others: list[_Call]) -> Iterator[tuple[int, _Call, _Call]]:
    """Each fit, guest and host. The stronger the proof the better they fit, and then the nearer they end."""
    for other in others:
        mine, theirs = call.evidence, other.evidence
        strength = proof(mine, theirs)
        is_staggered = (mine.start_ns - theirs.start_ns) * (mine.end_ns - theirs.end_ns) > 0
        if not strength or (strength == Proof.ONE_FAILURE and is_staggered):
            continue  # An exception passes from the inner span to the outer.
        fit = (strength << 60) - min(abs(mine.end_ns - theirs.end_ns), 1 << 59)
        for guest, host in (call, other), (other, call):
            if host.host or guest.host == host.trace or not guest.evidence.is_root:
                continue
            is_taken = host.fit or (guest.fit and not guest.host)
            is_free = strength == Proof.RESPONSE_ID or not is_taken
            if is_free and (not guest.host or fit > guest.fit) and may_move(guest.evidence, host.evidence):
                yield fit, guest, host
