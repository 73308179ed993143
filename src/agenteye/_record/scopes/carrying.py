"""Continue a run in another process."""

import time
from collections.abc import Mapping
from typing import Any

from agenteye._base.clock import format_timestamp, now
from agenteye._base.encoding import plain
from agenteye._model.vocabulary import DEFAULT_AGENT, OPENS, PAIR_ID, SPAN_IDS, WAITS, Event, refuse_reserved
from agenteye._record import settings
from agenteye._record.durations import Wait, waits
from agenteye._record.place import Place, current
from agenteye._record.privacy import as_recorded, note_already_redacted
from agenteye._record.recorder import begin, current_in_run
from agenteye._record.scopes.block import Block

MOST_CARRIED_WAITS = 100

_PLACE_IDS = "agent_id", "trace_id", "span_id", "turn_span_id"
_WAIT_OPENERS = {kind: type_ for type_, kind in OPENS.items() if kind in WAITS}


def carrier() -> dict[str, Any]:
    """Describe the current place, and its session's open waits, as a small JSON-safe dict for `resume`.

    It holds ids, times and the session's fields, as they would be recorded: nothing that `redact` or
    `record_content=False` keeps from the disk. Outside every scope it is empty.
    """
    place = current_in_run()
    if place is None:
        return {}
    span_id = place.span_id
    carried_waits = []
    for (kind, wait_id), agent_id, wait in waits.of_session(place.session_id)[-MOST_CARRIED_WAITS:]:
        if span_id is not None and wait.span_ids.get("span_id") == span_id:
            # Resumed work goes under the wait's parent, not under the wait.
            span_id = wait.span_ids.get("parent_span_id")
        # A wait under a redacted id could not be found again. Readers work its duration out.
        recorded = _as_recorded(_WAIT_OPENERS[kind], place.session_id, agent_id, {PAIR_ID[kind]: wait_id})
        if recorded.get(PAIR_ID[kind]) == wait_id:
            since_ms = (wait.start_ns + _epoch_offset_ns()) // 1_000_000
            carried_wait = {
                "kind": kind,
                "id": wait_id,
                "agent_id": recorded["agent_id"],
                "since_ms": since_ms,
            }
            carried_waits.append(carried_wait | wait.span_ids)

    given = plain({**place.fields, "session_id": place.session_id, "agent_id": place.agent_id})
    recorded = _as_recorded("agent_start", place.session_id, place.agent_id or DEFAULT_AGENT, place.fields)
    kept = {name: recorded[name] for name in given if name in recorded}
    if place.agent_id is None:
        kept["agent_id"] = None
    redacted = [name for name, value in kept.items() if isinstance(value, str) and value != given[name]]
    carried = {
        "session_id": kept.pop("session_id"),
        "agent_id": kept.pop("agent_id"),
        "trace_id": place.trace_id,
        "span_id": span_id,
        "turn_span_id": None if place.turn_span_id == span_id else place.turn_span_id,
        "fields": kept or None,
        "waits": carried_waits or None,
        "redacted": redacted or None,
    }
    return {name: plain(value) for name, value in carried.items() if value is not None}


def _as_recorded(type_: str, session_id: str, agent_id: str, fields: Mapping[str, Any]) -> Event:
    """What would be kept of such an event. None is written."""
    config = settings.current()
    event = begin(type_, session_id, agent_id)
    event.update(fields, timestamp=format_timestamp(now()), environment=config.environment)
    return as_recorded(plain(event), config)


class Resumed(Block):
    def __init__(self, carried: Mapping[str, Any]) -> None:
        self._carried = carried

    def __enter__(self) -> Place | None:
        if self._place is not None:
            self._refuse_reentry()
        if not self._carried:
            return current()
        try:
            place = _restore(self._carried)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"resume() takes the dict that carrier() returned: {error!r}") from None
        self._move_to(place, traced=True)
        return place

    async def __aenter__(self) -> Place | None:
        return self.__enter__()


def resume(carrier: Mapping[str, Any] | None) -> Resumed:
    """Run the block in the place that `carrier()` described. An empty carrier changes nothing."""
    if not isinstance(carrier, Mapping | None):
        raise TypeError(f"resume() takes the dict that carrier() returned, not a {type(carrier).__name__}")
    return Resumed(carrier or {})


def _restore(carried: Mapping[str, Any]) -> Place:
    session_id = _text(carried["session_id"])
    ids = {name: _text(carried[name]) for name in _PLACE_IDS if name in carried}
    if "agent_id" in ids and "span_id" in ids:  # A carrier names the turn only if that is another span.
        ids.setdefault("turn_span_id", ids["span_id"])
    fields = dict(carried.get("fields", ()))
    refuse_reserved(fields, shared=True)
    for name in carried.get("redacted", ()):
        note_already_redacted(name, _text(fields[name] if name in fields else carried[name]))
    for wait in carried.get("waits", ()):
        # Machines' clocks differ, but no wait began in the future.
        start_ns = min(int(wait["since_ms"]) * 1_000_000 - _epoch_offset_ns(), time.monotonic_ns())
        span_ids = {name: _text(wait[name]) for name in SPAN_IDS if name in wait}
        if wait["kind"] not in WAITS:
            raise ValueError(f"{wait['kind']!r} is no kind of wait")
        key = wait["kind"], _text(wait["id"])
        waits.add(session_id, key, _text(wait["agent_id"]), Wait(start_ns, span_ids))
    return Place(session_id, fields, _outer=current(), _pending_reset=None, **ids)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is no string")
    return value


def _epoch_offset_ns() -> int:
    return time.time_ns() - time.monotonic_ns()
