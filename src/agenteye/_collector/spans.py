"""Turn rows of the outbox into OTLP spans, whose ids depend on nothing but the events."""

from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from agenteye._collector.destination import Record
from agenteye._collector.protobuf import encode_span
from agenteye._model.genai.outbound import to_span
from agenteye._model.lines import parse_event
from agenteye._model.vocabulary import Event
from agenteye._store.database import Store
from agenteye._store.delivery_feed import Refusal, Row
from agenteye._store.events import events_by_id


class _Ids(NamedTuple):
    """What a span's first event says of its place. An id that it does not give is empty."""

    trace: bytes
    span: bytes  # Derived if it gives none.
    parent: bytes
    derived_trace: bytes  # The trace that it begins if it is a turn and gives none.


def encode_spans(store: Store, rows: list[Row], *, content: bool) -> tuple[list[Record], list[Refusal]]:
    events = [(_parse(row[1]), _parse(row[2])) for row in rows]
    ids: dict[int, _Ids] = {}
    for row, (opener, closer) in zip(rows, events, strict=True):
        # Clocks that disagree can put a closer first.
        ids[row[5]] = _ids_of(opener or closer or {}, row[1] or row[2])
    elsewhere = {id_ for row in rows for id_ in row[6:] if id_ and id_ not in ids}
    for stored in events_by_id(store, elsewhere).values():
        ids[stored.id] = _ids_of(stored.parse(), stored.line.encode())

    records, refusals = [], []
    for (id_, _, _, start, end, first, parent, turn), (opener, closer) in zip(rows, events, strict=True):
        try:
            span = to_span(opener, closer, content=content)
            place = _place(ids[first], ids.get(parent), ids.get(turn), opener or closer or {})
            records.append((id_, encode_span(span, *place, start * 1000, max(start, end) * 1000)))
        except Exception as error:  # One event must never hold up the others.
            refusals.append(Refusal(id_, f"it cannot be written as a span ({type(error).__name__}: {error})"))
    return records, refusals


def _parse(line: bytes) -> Event | None:
    return parse_event(line)[1] if line else None


def _place(own: _Ids, parent: _Ids | None, turn: _Ids | None, event: Event) -> tuple[bytes, bytes, bytes]:
    """A span's trace, id and parent. Each turn is a trace, and so is all that a session does outside any."""
    if own.trace and (own.parent or not parent):
        return own.trace, own.span, own.parent
    if parent and parent.trace:
        around = parent.trace
    elif turn:
        around = turn.trace or turn.derived_trace
    else:
        around = sha256(event["session_id"].encode()).digest()[:16]
    trace = own.trace or around
    return trace, own.span, own.parent or (parent.span if parent and trace == around else b"")


def _ids_of(event: Event, line: bytes) -> _Ids:
    trace, span = _id(event.get("trace_id"), 16), _id(event.get("span_id"), 8)
    digest = b"" if trace and span else sha256(line).digest()
    return _Ids(trace, span or digest[:8], _id(event.get("parent_span_id"), 8), digest[16:])


def _id(value: object, size: int) -> bytes:
    if type(value) is str and len(value) == 2 * size:
        with suppress(ValueError):
            if len(id_ := bytes.fromhex(value)) == size and any(id_):
                return id_
    return b""
