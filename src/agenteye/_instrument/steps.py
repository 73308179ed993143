"""Write the two events of a step that no scope stands for."""

from collections.abc import Mapping
from typing import Any, Self

from agenteye._base.ids import new_span_id, new_trace_id
from agenteye._model.vocabulary import DEFAULT_AGENT, Event
from agenteye._record.place import Place
from agenteye._record.recorder import NO_FIELDS, begin, record


class Step:
    """Its place is given, since it may end in another thread or task, or long after its caller's scope."""

    __slots__ = "custom", "place", "span_ids"

    def __init__(self, place: Place, span_ids: dict[str, str], custom: Mapping[str, Any] = NO_FIELDS) -> None:
        self.place = place
        self.span_ids = span_ids
        self.custom = custom

    @classmethod
    def under(cls, place: Place, custom: Mapping[str, Any] = NO_FIELDS) -> Self:
        span_ids = {"trace_id": place.trace_id or new_trace_id(), "span_id": new_span_id()}
        if place.span_id is not None:
            span_ids["parent_span_id"] = place.span_id
        return cls(place, span_ids, custom)

    def write(self, type_: str, fields: Event, at: int | None = None) -> None:
        place = self.place
        event = begin(type_, place.session_id, place.agent_id or DEFAULT_AGENT)
        event.update(fields)
        custom = self.custom and {name: value for name, value in self.custom.items() if name not in event}
        record(event, custom, place, self.span_ids, at=at, is_watched=False)
