"""The path of every event: begun, given its surroundings, redacted, shown to the bridge, encoded, written."""

from collections.abc import Callable, Mapping
from time import monotonic
from typing import Any

from agenteye._base.clock import format_timestamp, stamp
from agenteye._base.coercion import as_id
from agenteye._base.fork import notice_fork, same_process
from agenteye._base.interruptions import raise_if_interruption
from agenteye._base.log import warn
from agenteye._model.vocabulary import (
    BLANKS,
    DEFAULT_AGENT,
    FIELDS,
    REPLAY_OF,
    RESERVED,
    Event,
    refuse_reserved,
)
from agenteye._record import settings
from agenteye._record.line import encode_line
from agenteye._record.listener import Interceptor, Listener, Watcher
from agenteye._record.open_steps import AGENT_EVENTS, count_agent, count_call, open_agents
from agenteye._record.place import PLACE, Place, current
from agenteye._record.privacy import as_recorded, is_sampled
from agenteye._record.spool.writer import writer
from agenteye._record.stats import counts

NO_FIELDS: Mapping[str, Any] = {}
_NOWHERE = Place("", NO_FIELDS)  # For an event that takes nothing from the scope that happens to be current.

_WATCHED = frozenset({"model_request", "model_response", "tool_use", "human_wait"})

listener: Listener | None = None
watcher: Watcher | None = None  # While `instrument()` is on.
find_interceptor: Callable[[], Interceptor | None] | None = None  # From the first replay on.
divert: Callable[[bytes], None] | None = None  # Takes the lines in place of the spool, for a user's tests.


def set_listener(new: Listener | None) -> None:
    global listener
    listener = new


def interceptor() -> Interceptor | None:
    return None if find_interceptor is None else find_interceptor()


def current_in_run() -> Place | None:
    """Tell which session, agent and span the caller is in, or return None outside every scope and run.

    With the OpenTelemetry bridge, the agent may be a framework's.
    """
    place = current()
    return place_in_framework(place) or place


def place_in_framework(place: Place | None) -> Place | None:
    """Where the caller is in a framework's run, unless `place` has an agent of its own."""
    if listener is None or (place is not None and place.agent_id is not None):
        return None
    try:
        return listener.locate(place)
    except Exception as error:
        raise_if_interruption(error)
        warn("listener", "the OpenTelemetry bridge failed to find the current run: %r", error)
        return None


def begin(type_: str, session_id: object, agent_id: object, custom: Mapping[str, Any] | None = None) -> Event:
    """Check a call, and start its event."""
    if custom:
        if not RESERVED.isdisjoint(custom):
            refuse_reserved(custom)
        if "duration_ms" in custom and "duration_ms" in FIELDS[type_]:
            raise ValueError(f"duration_ms is measured by agenteye and cannot be passed to {type_}()")
    if type(session_id) is not str or type(agent_id) is not str:
        session_id, agent_id = _identify(type_, session_id, agent_id)
    event = BLANKS[type_].copy()
    event["session_id"] = session_id
    event["agent_id"] = agent_id
    return event


def record(
    event: Event,
    custom: Mapping[str, Any],
    place: Place | None = None,
    span_ids: dict[str, str] | None = None,
    at: int | None = None,
    is_watched: bool = True,
) -> Event:
    """Finish an event and send it on its way. Return it as it was written.

    `at` is its time in microseconds, if that is not now.
    """
    config = settings.active or settings.current()
    if not config.enabled and divert is None:
        return event
    if not same_process[0]:
        notice_fork()
    if (
        watcher is not None
        and is_watched
        and event["type"] in _WATCHED
        and watcher.takes(event, custom, place, span_ids)
    ):
        return event
    counts.recorded += 1
    micros = None
    if event["timestamp"] is None:
        micros, event["timestamp"] = stamp() if at is None else (at, format_timestamp(at))
        if event["type"] in AGENT_EVENTS:
            count_agent(event)
        elif event["session_id"] not in open_agents:
            count_call(event)
    event["environment"] = config.environment
    if custom:
        event.update(custom)

    if place is None and PLACE.get() is not None:
        place = current()
    if place is None or place.session_id != event["session_id"]:
        span_ids = None
    else:
        if place.fields:
            _add_shared_fields(event, place.fields)
        span_ids = span_ids or _span_ids_under(place, event)

    if find_interceptor is not None and (replay := find_interceptor()):
        event = replay.relabel(event)
    if config.alters_events:
        if not is_sampled(event["session_id"], config.sample_rate) and REPLAY_OF not in event:
            counts.drop("sampled_out")
            return event
        _add_shared_fields(event, config.fields)
        event = as_recorded(event, config)
    if listener is not None and micros is not None:
        span_ids = span_ids or {}
        try:
            listener.observe(event, micros, span_ids)
        except Exception as error:
            raise_if_interruption(error)
            warn("listener", "the OpenTelemetry bridge failed on an event: %r", error)
    if span_ids:
        for name in span_ids:
            if name not in event:  # A caller's own field of that name is kept.
                event[name] = span_ids[name]

    if divert is not None:
        divert(encode_line(event))
    elif config.spool and not writer.buffer.append(line := encode_line(event)):
        writer.write(line)
    return event


def record_converted(event: Event, place: Place | None) -> None:
    """Write an event that was made from another library's span. It has its time, and skips the listener."""
    if place is not None and place.fields:
        _add_shared_fields(event, place.fields)
    record(event, NO_FIELDS, _NOWHERE)


def converted_line(event: Event) -> bytes:
    """The line that `record_converted` would append to a file, outside any scope, or none."""
    config = settings.current()
    uses_files = config.enabled and config.spool and config.buffer == "file" and divert is None
    if not (uses_files and is_sampled(event["session_id"], config.sample_rate)):
        return b""
    event = event | {"environment": config.environment}
    if find_interceptor is not None and (replay := find_interceptor()):
        event = replay.relabel(event)
    _add_shared_fields(event, config.fields)
    return encode_line(as_recorded(event, config))


def flush(timeout: float = 5.0) -> bool:
    """Publish every event recorded so far, and export the bridge's spans.

    Returns False if that failed, or took more than `timeout` seconds. The events are then still held.
    """
    deadline = monotonic() + timeout
    if watcher is not None:
        watcher.flush()
    published = writer.flush(timeout)
    return (listener is None or listener.flush(max(deadline - monotonic(), 0))) and published


def _identify(type_: str, session_id: object, agent_id: object) -> tuple[str, str]:
    if place := current() or place_in_framework(None):
        session_id = place.session_id if session_id is None else session_id
        agent_id = (place.agent_id or DEFAULT_AGENT) if agent_id is None else agent_id
    if session_id is None or agent_id is None:
        missing = "session_id" if session_id is None else "agent_id"
        raise TypeError(f"{type_}() needs {missing}: pass it, or call inside agenteye.session() or agent()")
    return as_id(session_id), as_id(agent_id)


def _add_shared_fields(event: Event, fields: Mapping[str, Any]) -> None:
    # An inherited field never fills a standard one. For example, a session's user_id is the customer, while
    # that of a human_input is the approver.
    standard = FIELDS[event["type"]]
    for name, value in fields.items():
        if name not in event and name not in standard:
            event[name] = value


def _span_ids_under(place: Place, event: Event) -> dict[str, str]:
    """Tie a plain call to the scope around it."""
    if place.trace_id is None:
        return {}
    agent_id = place.agent_id or DEFAULT_AGENT
    # An event of an agent that was started by a plain call belongs under that agent, not under the scope.
    owner = event.get("parent_id", agent_id) if event["type"] == "agent_start" else event["agent_id"]
    if place.span_id is None or owner != agent_id:
        return {"trace_id": place.trace_id}
    return {"trace_id": place.trace_id, "parent_span_id": place.span_id}
