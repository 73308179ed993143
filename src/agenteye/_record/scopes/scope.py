"""A block that writes an opener on the way in and a closer on the way out."""

from types import TracebackType
from typing import Any, ClassVar, Self

from agenteye._base.ids import new_span_id, new_trace_id
from agenteye._model.vocabulary import DEFAULT_AGENT, Event
from agenteye._record.exceptions import as_error, traceback_of
from agenteye._record.place import Place, current
from agenteye._record.recorder import NO_FIELDS, begin, place_in_framework, record
from agenteye._record.scopes.block import Block
from agenteye._record.scopes.ending import outcome_of_exception, pass_up

_UNUSED: dict[str, str] = {}


class Scope(Block):
    _opener_type: ClassVar[str]
    _closer_type: ClassVar[str]

    _fields: dict[str, Any]  # Custom fields, for both events.
    _span_ids = _UNUSED

    def __enter__(self) -> Self:
        if self._span_ids is not _UNUSED:
            self._prepare_reuse()
        outer = current()
        joined = place_in_framework(outer) if outer is None or outer.agent_id is None else None
        if joined is not None:
            joined.span_id = outer.span_id if outer else None  # The bridge chooses the parent.
        around = self._around(joined or outer)
        span_id = new_span_id()
        ids = self._span_ids = {"trace_id": around.trace_id or new_trace_id(), "span_id": span_id}
        if around.span_id is not None:
            ids["parent_span_id"] = around.span_id
        opener = begin(self._opener_type, around.session_id, around.agent_id or DEFAULT_AGENT)
        agent_id = self._describe_start(opener, around, span_id)
        record(opener, self._fields, around, ids)
        own_span = ids.get("span_id")  # The bridge may have put in another.
        turn = own_span if around.agent_id is None and agent_id is not None else around.turn_span_id
        place = Place(around.session_id, around.fields, agent_id, ids.get("trace_id"), own_span, turn, outer)
        self._move_to(place, traced=True)
        return self

    async def __aenter__(self) -> Self:
        return self.__enter__()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if (place := self._place) is None:
            return
        try:
            closer = begin(self._closer_type, place.session_id, place.agent_id or DEFAULT_AGENT)
            if error is None:
                self._describe_end(closer, None, None)
            else:
                self._describe_exception(closer, place, error)
            # The closer's own fields win over custom fields of the same name.
            fields = self._fields and {
                name: value for name, value in self._fields.items() if name not in closer
            }
            record(closer, fields, place, self._span_ids)
        finally:
            Block.__exit__(self, kind, error, traceback)

    def _prepare_reuse(self) -> None:
        if self._place is not None:
            self._refuse_reentry()
        for result in "output", "error", "outcome", "summary", "response":
            vars(self).pop(result, None)

    def _around(self, outer: Place | None) -> Place:
        """The place that the scope opens in."""
        return outer or Place(new_trace_id(), NO_FIELDS)

    def _describe_start(self, opener: Event, around: Place, fresh_id: str) -> str | None:
        """Fill the opener in, and return the agent who acts inside the scope."""
        raise NotImplementedError

    def _describe_end(self, closer: Event, outcome: str | None, error: str | None) -> None:
        """Fill the closer in. `outcome` and `error` are what an exception made of the ending."""
        raise NotImplementedError

    def _describe_exception(self, closer: Event, place: Place, error: BaseException) -> None:
        outcome = outcome_of_exception(error)
        if outcome == "success":
            self._describe_end(closer, None, None)
        elif outcome != "failed":
            self._describe_end(closer, outcome, None)
            closer["outcome"] = outcome
        else:
            self._describe_end(closer, outcome, as_error(error))
            closer["error_type"] = type(error).__name__
            self._describe_failure(closer, place, error)
            pass_up(error, self._span_ids.get("parent_span_id"))

    def _describe_failure(self, closer: Event, place: Place, error: BaseException) -> None:
        closer["traceback"] = traceback_of(error)
