"""Read a recorded line as an event whose ids can be trusted."""

import re
from datetime import UTC, datetime

import orjson

from agenteye._base.clock import EPOCH, MICROSECOND
from agenteye._base.encoding import text_of
from agenteye._model.vocabulary import DEFAULT_AGENT, PAIRED_BY, Event

_END_OF_TIME = (datetime(9999, 1, 1, tzinfo=UTC) - EPOCH) // MICROSECOND

_ID_FIELD = PAIRED_BY | {"agent_end": "parent_id"}  # An end without its start is placed by this.
_is_span_id = re.compile("[0-9a-fA-F]{16}").fullmatch


class BadLine(ValueError):
    """A line that is no event. The message says why."""


class NotJson(BadLine):
    pass


def parse_event(line: bytes | str) -> tuple[int, Event]:
    """Return a line's time, in microseconds since the epoch, and its event.

    The event's envelope is complete, its ids are strings, and span ids that are not valid are left out.
    """
    try:
        event = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        if "memory" in error.msg:  # orjson reports it as a fault of the line.
            raise MemoryError from None
        text = error.doc[error.pos : error.pos + 10]
        near = f", near {text!r}" if text else ""
        raise NotJson(f"not JSON: {error.msg} at column {error.colno}{near}") from None
    try:
        at = (datetime.fromisoformat(event["timestamp"]) - EPOCH) // MICROSECOND
        complete = (
            str
            is type(event["session_id"])
            is type(event["agent_id"])
            is type(event["type"])
            is type(event["environment"])
        )
    except (KeyError, TypeError, ValueError):
        complete = False
    if not complete:
        at = _complete_envelope(event)
    if not 0 <= at < _END_OF_TIME:
        raise BadLine(f"timestamp {event['timestamp']!r} is out of range")

    id_field = _ID_FIELD.get(event["type"])
    pair_id = event.get(id_field)
    if pair_id is not None and type(pair_id) is not str:
        event[id_field] = text_of(pair_id)
    for name in ("span_id", "parent_span_id"):
        if name in event and not (type(event[name]) is str and _is_span_id(event[name])):
            del event[name]
    return at, event


def _complete_envelope(event: object) -> int:
    if not isinstance(event, dict):
        raise BadLine("not a JSON object")
    if missing := [name for name in ("timestamp", "session_id", "type") if event.get(name) is None]:
        raise BadLine(f"no {', '.join(missing)}")
    for name, default in (
        ("session_id", ""),
        ("type", ""),
        ("agent_id", DEFAULT_AGENT),
        ("environment", "dev"),
    ):
        event[name] = default if event.get(name) is None else text_of(event[name])
    timestamp = event["timestamp"]
    try:
        moment = datetime.fromisoformat(timestamp.strip().upper())
    except (AttributeError, ValueError):
        raise BadLine(f"timestamp {timestamp!r:.60} is not ISO 8601, like 2026-04-01T12:00:00Z") from None
    if moment.tzinfo is None:
        raise BadLine(f"timestamp {timestamp!r} has no time zone; end it with Z if it is UTC")
    return (moment - EPOCH) // MICROSECOND
