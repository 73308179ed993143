"""Turn rows of the outbox into OTLP spans, whose ids depend on nothing but the events."""

from hashlib import sha256

from agenteye._collector.destination import Record
from agenteye._collector.protobuf import encode_span
from agenteye._model.genai.outbound import to_span
from agenteye._model.lines import parse_event
from agenteye._model.vocabulary import Event
from agenteye._store.database import Store
from agenteye._store.delivery_feed import Refusal, Row
from agenteye._store.queries.events import events_by_id

# From a span's first event: the trace id that it gives or b"", a span id that is given or derived, and
# the trace that it begins if it is a turn.
_Ids = tuple[bytes, bytes, bytes]
_NO_IDS = b"", b"", b""


class _IdsByEvent(dict[int, _Ids]):
    """Spans that are indexed together are in the outbox parents first, so most need no query."""

    def __init__(self, store: Store) -> None:
        super().__init__({0: _NO_IDS})
        self._store = store

    def __missing__(self, id_: int) -> _Ids:
        stored = events_by_id(self._store, [id_]).get(id_)
        ids = self[id_] = _ids_of(stored.parse(), stored.line.encode()) if stored else _NO_IDS
        return ids


def encode_spans(store: Store, rows: list[Row], *, content: bool) -> tuple[list[Record], list[Refusal]]:
    known = _IdsByEvent(store)
    records, refusals = [], []
    for id_, opener_line, closer_line, start, end, first, parent, turn in rows:
        try:
            opener = parse_event(opener_line)[1] if opener_line else None
            closer = parse_event(closer_line)[1] if closer_line else None
            event = opener or closer or {}
            own_trace, span_id, _ = known[first] = _ids_of(event, opener_line or closer_line)
            trace_id, parent_id = _place(event, own_trace, known[parent], known[turn])
            span = to_span(opener, closer, content=content)
            times = start * 1000, max(start, end) * 1000
            records.append((id_, encode_span(span, trace_id, span_id, parent_id, *times)))
        except Exception as error:  # One event must never hold up the others.
            refusals.append(Refusal(id_, f"it cannot be written as a span ({type(error).__name__}: {error})"))
    return records, refusals


def _place(event: Event, own_trace: bytes, parent: _Ids, turn: _Ids) -> tuple[bytes, bytes]:
    """A span's trace and parent. Each turn is a trace, and so is all that a session does outside any."""
    around = parent[0] or turn[2] or sha256(event["session_id"].encode()).digest()[:16]
    own_parent = _id(event["parent_span_id"], 8) if "parent_span_id" in event else b""
    if own_trace and own_trace != around:
        return own_trace, own_parent  # No parent can be in another trace.
    return around, own_parent or parent[1]


def _ids_of(event: Event, line: bytes) -> _Ids:
    trace = _id(event["trace_id"], 16) if "trace_id" in event else b""
    span = _id(event["span_id"], 8) if "span_id" in event else b""
    digest = b"" if trace and span else sha256(line).digest()
    return trace, span or digest[:8], trace or digest[16:]


def _id(value: str, size: int) -> bytes:
    """The bytes of a valid W3C id, or else none."""
    try:
        id_ = bytes.fromhex(value)
    except (TypeError, ValueError):
        return b""
    return id_ if len(id_) == size and len(value) == 2 * size and any(id_) else b""
