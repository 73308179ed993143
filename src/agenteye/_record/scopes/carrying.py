"""Continue a run in another process."""

import time
from collections.abc import Mapping
from typing import Any

from agenteye._base.encoding import plain
from agenteye._model.vocabulary import SPAN_IDS, refuse_reserved
from agenteye._record.durations import Wait, waits
from agenteye._record.place import Place, current
from agenteye._record.scopes.block import Block

MOST_CARRIED_WAITS = 100

_PLACE_IDS = "agent_id", "trace_id", "span_id", "turn_span_id"


def carrier() -> dict[str, Any]:
    """Describe the current place, and its session's open waits, as a small JSON-safe dict for `resume`.

    It holds ids, times and the session's fields, but no content. Outside every scope it is empty.
    """
    place = current()
    if place is None:
        return {}
    span_id = place.span_id
    carried_waits = []
    for (kind, wait_id), agent_id, wait in waits.of_session(place.session_id)[-MOST_CARRIED_WAITS:]:
        since_ms = (wait.start_ns + _epoch_offset_ns()) // 1_000_000
        carried_waits.append(
            {"kind": kind, "id": wait_id, "agent_id": agent_id, "since_ms": since_ms} | wait.span_ids
        )
        if span_id is not None and wait.span_ids.get("span_id") == span_id:
            span_id = wait.span_ids.get("parent_span_id")  # What follows the answer is no part of the wait.
    carried = {
        "session_id": place.session_id,
        "agent_id": place.agent_id,
        "trace_id": place.trace_id,
        "span_id": span_id,
        "turn_span_id": None if place.turn_span_id == span_id else place.turn_span_id,
        "fields": dict(place.fields) or None,
        "waits": carried_waits or None,
    }
    return {name: plain(value) for name, value in carried.items() if value is not None}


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
    for wait in carried.get("waits", ()):
        # Machines' clocks differ, but no wait began in the future.
        start_ns = min(int(wait["since_ms"]) * 1_000_000 - _epoch_offset_ns(), time.monotonic_ns())
        span_ids = {name: _text(wait[name]) for name in SPAN_IDS if name in wait}
        key = _text(wait["kind"]), _text(wait["id"])
        waits.add(session_id, key, _text(wait["agent_id"]), Wait(start_ns, span_ids))
    return Place(session_id, fields, _outer=current(), _pending_reset=None, **ids)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is no string")
    return value


def _epoch_offset_ns() -> int:
    return time.time_ns() - time.monotonic_ns()
