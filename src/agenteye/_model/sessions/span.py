"""What is kept of a step: its place, times, result and usage, but no payload."""

from dataclasses import dataclass
from typing import Any

from agenteye._base.encoding import text_of
from agenteye._model.failure import is_failure, outcome_of
from agenteye._model.vocabulary import TOKEN_COUNTS, Event

Usage = tuple[int, ...]  # In the order of TOKEN_COUNTS: fresh input, output, cache read, cache write.

REPLAY = "replay"  # The kind of a wait that was answered before, and is asked and answered again.
MAX_ERROR_LENGTH = 300
_MAX_COUNT = 2**40  # Of tokens or milliseconds. Sums of such numbers fit in 64 bits.

# Outcomes that are neither a success nor a failure.
STOPPED = {
    "cancelled": "cancelled",
    "canceled": "cancelled",
    "interrupted": "interrupted",
    "waiting": "waiting",
}

# By kind, the field that names a step.
NAME_FIELD = {
    "agent": "agent_id",
    "model": "model",
    "tool": "tool_name",
    "hook": "hook_name",
    "human": "input_id",
    "pause": "pause_id",
    "error": "error_type",
}


@dataclass(slots=True)
class Span:
    """Times are microseconds since the epoch, and ids are those of events. An id of 0 means none."""

    id: int  # Of its first event.
    order: int  # That event's place in the session.
    kind: str
    name: str
    agent_id: str
    environment: str
    parent: int
    turn: int  # The root agent that it belongs to, or is.
    fields: dict[str, Any]  # Custom fields, its ancestors' too. Shared between spans, so never changed.
    started_at: int
    opener: int
    span_id: str  # These two are as recorded, or "".
    parent_span_id: str
    closer: int = 0
    ended_at: int = 0
    duration_ms: float = -1  # Negative if unknown.
    status: str = "open"  # Or unfinished, success, failed, cancelled, interrupted, waiting.
    error: str = ""
    counted: int = 0  # 1 for a failure with no failed child.
    has_failed_child: bool = False
    provider: str = ""
    usage: Usage | None = None
    cost: float = -1  # Negative if unknown.


def result_of(closer: Event) -> str:
    if is_failure(closer):
        return "failed"
    return STOPPED.get(outcome_of(closer), "success")


def failure_text(event: Event) -> str:
    """One line that says what went wrong."""
    if event["type"] == "error":
        text = ": ".join(text_of(part) for part in (event.get("error_type"), event.get("message")) if part)
    else:
        text = text_of(event.get("error") or event.get("outcome"))
    return " ".join(text[:MAX_ERROR_LENGTH].split()) or "error"


def usage_of(response: Event) -> Usage | None:
    """The token counts of a model response, or None if it has none."""
    usage, found = [], False
    for name in TOKEN_COUNTS:
        count = count_of(response[name]) if name in response else None
        usage.append(count or 0)
        found = found or count is not None
    return tuple(usage) if found else None


def count_of(value: object) -> int | None:
    """A recorded count or duration, or None if it makes no sense as one."""
    if type(value) is int:
        return value if 0 <= value < _MAX_COUNT else None
    if type(value) is float:
        return count_of(round(value))
    if type(value) is str and value.isdecimal() and len(value) < 20:
        return count_of(int(value))
    return None
