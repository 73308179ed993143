"""Spans to events: feed the converter from the SDK, and the spool from the converter."""

import sys
from contextvars import ContextVar
from functools import partial
from typing import cast

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode

from agenteye._model.failure import EXCEPTION_OUTCOMES
from agenteye._model.genai.converter import Converter
from agenteye._model.genai.foreign import ForeignSpan, SpanEvent
from agenteye._model.genai.tree import Node, Position
from agenteye._model.genai.twins import OwnRequest
from agenteye._model.vocabulary import Event
from agenteye._record.place import Place, current
from agenteye._record.recorder import record_converted
from agenteye._record.scopes.ending import pass_up
from agenteye.otel._guard import Guard
from agenteye.otel._sdk import attributes_of

MOST_PLAIN_REQUESTS = 64  # Open at once in one task.

_plain_requests: ContextVar[tuple[OwnRequest, ...]] = ContextVar("agenteye-requests", default=())


class Importer:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self.converter = Converter(self._write, "import_content")
        self._scoped_requests: dict[str, OwnRequest] = {}  # By the model scope's span id.

    def start(self, span: ReadableSpan, place: Place | None) -> None:
        foreign = _foreign(span)
        if place and (scoped := self._scoped_requests.get(place.span_id or "")):
            requests: tuple[OwnRequest, ...] = (scoped,)
        else:
            requests = tuple([own for own in _open_plain_requests() if own.may_cause(foreign, place)])
        foreign.cancellation = _cancellation()
        with self._guard.lock:
            self.converter.start(foreign, place, requests)
            foreign.reread = partial(attributes_of, span)
        self._guard.catch_up()

    def end(self, span: ReadableSpan) -> None:
        if self._guard.is_inside():  # The garbage collector has closed a stream.
            self._guard.postpone(partial(self.end, span))
            return
        foreign = _foreign(span)
        foreign.end_ns = span.end_time or 0
        foreign.events = [SpanEvent(it.name, it.timestamp, it.attributes or {}) for it in span.events]
        foreign.failed = span.status.status_code is StatusCode.ERROR
        foreign.status_message = span.status.description or ""
        foreign.cancellation = _cancellation()
        with self._guard.lock:
            node = self.converter.end(foreign)
        self._guard.catch_up()
        # The scope around it must not record the same exception as a failure of its own.
        if foreign.failed and node.kind and node.scope and (error := sys.exception()):
            pass_up(error, node.scope.span_id)

    def drain(self) -> bool:
        """Write the model calls that are held back, and tell whether there were any."""
        with self._guard.lock:
            drained = self.converter.drain()
        self._guard.catch_up()
        return drained

    def position_in(self, trace_id: str, span_id: str, place: Place | None) -> Position | None:
        with self._guard.lock:
            return self.converter.position_in(trace_id, span_id, place)

    def expect(self, opener: Event, ids: dict[str, str], time_ns: int, scoped: bool) -> OwnRequest:
        """Note a model request of our own, for which the client may make a span too."""
        request = OwnRequest(opener, ids, time_ns, None if scoped else current())
        if scoped:
            self._scoped_requests[ids["span_id"]] = request
        else:
            _plain_requests.set((*_open_plain_requests()[1 - MOST_PLAIN_REQUESTS :], request))
        return request

    def latest_request(self, event: Event) -> OwnRequest | None:
        """The newest plain request that this task has open for the event's agent."""
        for request in reversed(_plain_requests.get()):
            opener = request.opener
            same_agent = (
                opener["session_id"] == event["session_id"] and opener["agent_id"] == event["agent_id"]
            )
            if same_agent and not request.answered:
                return request
        return None

    def settle(self, request: OwnRequest, response: Event | None) -> Event | None:
        """End a request of our own. Return its response, which the client's span may have supplied."""
        self._scoped_requests.pop(request.ids["span_id"], None)
        with self._guard.lock:
            call, request.call, request.answered = request.call, None, True
            return response if call is None else self.converter.answer(request, call, response)

    def _write(self, event: Event, node: Node) -> None:
        # Not under the lock, as this runs the user's redactor and touches the disk.
        self._guard.postpone(partial(record_converted, event, cast(Place | None, node.scope)))


def _open_plain_requests() -> tuple[OwnRequest, ...]:
    return tuple([request for request in _plain_requests.get() if not request.answered])


def _cancellation() -> int | None:
    """The identity of a cancellation that is under way. Most libraries leave no sign of one on a span."""
    error = sys.exception()
    return id(error) if error and EXCEPTION_OUTCOMES.get(type(error).__name__) == "cancelled" else None


def _foreign(span: ReadableSpan) -> ForeignSpan:
    context, parent, library = span.context, span.parent, span.instrumentation_scope
    return ForeignSpan(
        span.name,
        library.name if library else "",
        context.trace_id.to_bytes(16).hex(),
        context.span_id.to_bytes(8).hex(),
        parent.span_id.to_bytes(8).hex() if parent else None,
        span.start_time or 0,
        attributes_of(span),
    )
