"""The W3C ids of a step, which depend on nothing but its first event."""

from hashlib import sha256

from agenteye._model.vocabulary import Event


def recorded_id(event: Event, name: str) -> bytes:
    """The bytes of the event's `trace_id`, `span_id` or `parent_span_id`, or none unless it is valid."""
    size = 16 if name == "trace_id" else 8
    value = event.get(name)
    if not isinstance(value, str) or len(value) != 2 * size:
        return b""
    try:
        id_ = bytes.fromhex(value)
    except ValueError:
        return b""
    return id_ if len(id_) == size and any(id_) else b""


def own_span_id(event: Event) -> bytes:
    """As recorded, or none. A score's `span_id` is its target's, and so never its own."""
    return b"" if event["type"] == "score" else recorded_id(event, "span_id")


def span_id_of(event: Event, line: bytes) -> bytes:
    """As recorded, or else made from the line."""
    return own_span_id(event) or sha256(line).digest()[:8]


def turn_trace_id_of(event: Event, line: bytes) -> bytes:
    """The trace that this event begins, if it is the first of a turn."""
    return recorded_id(event, "trace_id") or sha256(line).digest()[16:]
