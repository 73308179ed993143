"""Find the traces that may tell of the same model call, and so must be converted together.

An instrumentor that works by callbacks leaves the client's span of a call to be the root of a trace of its
own. Whether two spans really are of one call is for the converter to say; a wrong guess here costs only time.
"""

import sqlite3
from typing import NamedTuple

from agenteye._model.usage import count_of
from agenteye._model.vocabulary import Event
from agenteye._spans.dialects import dialect_of
from agenteye._spans.foreign import ForeignSpan

_NEAREST = 64  # The two spans end moments apart, so only this many calls are looked at.

_ALIKE = """trace != :trace AND library != :library AND ifnull(output_tokens = :output_tokens, 1)"""
_AROUND = f"""
    SELECT trace FROM (
        SELECT * FROM held_calls WHERE ended_ns >= :ended_ns ORDER BY ended_ns LIMIT {_NEAREST})
    WHERE started_ns <= :started_ns AND {_ALIKE}"""
_ROOTS_INSIDE = f"""
    SELECT trace FROM (
        SELECT * FROM held_calls WHERE is_root AND ended_ns BETWEEN :started_ns AND :ended_ns
        ORDER BY ended_ns DESC LIMIT {_NEAREST})
    WHERE started_ns >= :started_ns AND {_ALIKE}"""


class HeldCall(NamedTuple):
    """A row of `held_calls`."""

    trace: int
    started_ns: int
    ended_ns: int
    library: str
    output_tokens: int | None
    is_root: bool

    @classmethod
    def of(cls, trace: int, span: ForeignSpan, response: Event) -> "HeldCall":
        started_ns, ended_ns = span.start_ns, span.end_ns
        if started_ns == ended_ns:  # A log, written after the call. The client's span holds the call's start.
            started_ns = ended_ns = dialect_of(span.library, span.attributes).whole_call(span).start_ns
        return cls(
            trace=trace,
            started_ns=started_ns,
            ended_ns=ended_ns,
            library=span.library,
            output_tokens=count_of(response.get("output_tokens")),
            is_root=span.parent_span_id is None,
        )


def note_calls(db: sqlite3.Connection, calls: list[HeldCall]) -> set[int]:
    """Return the other traces that may tell of those calls that are new."""
    related = set()
    for call in calls:
        if db.execute("INSERT OR IGNORE INTO held_calls VALUES (?, ?, ?, ?, ?, ?)", call).rowcount:
            query = f"{_AROUND} UNION {_ROOTS_INSIDE}" if call.is_root else _ROOTS_INSIDE
            related |= {trace for (trace,) in db.execute(query, call._asdict())}
    return related
