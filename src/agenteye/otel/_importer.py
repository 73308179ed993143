"""Spans to events: feed the converter from the SDK, and the spool from the converter."""

import sys
import threading
import time
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import cast

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanKind, StatusCode

from agenteye._base.log import warn
from agenteye._model.failure import EXCEPTION_OUTCOMES
from agenteye._model.genai.converter import Converter
from agenteye._model.genai.duplicates import OwnRequest
from agenteye._model.genai.foreign import ForeignSpan, SpanEvent
from agenteye._model.genai.tree import Node, Position
from agenteye._model.vocabulary import Event
from agenteye._record import recorder, settings
from agenteye._record.place import Place, current
from agenteye._record.scopes.ending import pass_up
from agenteye._record.stats import counts
from agenteye._record.unread_spans import UnreadSpan, note_unread
from agenteye.otel._guard import Guard
from agenteye.otel._sdk import attributes_of, events_of

MOST_OWN_STEPS = 64  # Plain model requests, or tool calls, that are open at once in one task.
MOST_UNREAD_LISTED = 1000  # By one process. Past that they are only counted.


@dataclass(slots=True, eq=False)
class OwnTool:
    """A tool call of our own, which a client's span for the same call must not double."""

    name: str
    is_open: bool = True


_plain_requests: ContextVar[tuple[OwnRequest, ...]] = ContextVar("agenteye-requests", default=())
_own_tools: ContextVar[tuple[OwnTool, ...]] = ContextVar("agenteye-tools", default=())


class Importer:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._converted: list[tuple[Event, Node]] = []  # Under the lock, until they are recorded.
        self._converter = Converter(self._keep, self._count_unread, "import_content")
        self._scoped_requests: dict[str, OwnRequest] = {}  # By the model scope's span id.
        self._stop_watching: threading.Event | None = None

    def keep_content(self, keep: bool) -> None:
        self._converter.placer.withheld_by = None if keep else "import_content"

    def start(self, span: ReadableSpan, library: str, place: Place | None) -> None:
        if self._stop_watching is None:
            self._start_watching()
        foreign = _foreign(span, library)
        with self._guard.lock:
            node = self._converter.start(foreign, place)
            node.reread = partial(attributes_of, span)
            if place is not None and place.span_id in self._scoped_requests:
                node.own_requests = (self._scoped_requests[place.span_id],)
            elif _plain_requests.get():
                node.own_requests = tuple(
                    own for own in _open_plain_requests() if own.may_cause(foreign, place)
                )
            if tools := _own_tools.get():
                node.own_tools = tuple(tool.name for tool in tools if tool.is_open)
            if error := sys.exception():
                node.cancellation = _cancellation(error)
        self.record()

    def end(self, span: ReadableSpan, library: str) -> None:
        if self._guard.is_inside():  # The garbage collector has closed a stream.
            self._guard.postpone(partial(self.end, span, library))
            return
        foreign, status, error = _foreign(span, library), span.status, sys.exception()
        foreign.end_ns = span.end_time or 0
        if events := events_of(span):
            foreign.events = [SpanEvent(it.name, it.timestamp, it.attributes or {}) for it in events]
        if status.status_code is StatusCode.ERROR:
            foreign.failed, foreign.status_message = True, status.description or ""
        with self._guard.lock:
            node = self._converter.end(foreign, _cancellation(error) if error else None)
            # The node is kept for children that may yet start, and must keep no content alive.
            node.span.attributes, node.span.events, node.span.status_message = {}, (), ""
        self.record()
        # The scope around it must not record the same exception as a failure of its own.
        if error and foreign.failed and node.kind and node.scope:
            pass_up(error, node.scope.span_id)

    def drain(self) -> bool:
        """Write the calls that are held back and the openers of open ones. Tell whether there were any."""
        with self._guard.lock:
            self._converter.drain()
            self._converter.show_open_steps(started_before_ns=time.time_ns())
            drained = bool(self._converted)
        self.record()
        return drained

    def record(self) -> None:
        """Record what was converted. Not under the lock, as it runs the redactor and touches the disk."""
        guard = self._guard
        if self._converted and not guard.is_inside():
            with guard.lock:
                converted, self._converted = self._converted, []
            for event, node in converted:
                recorder.record_converted(event, cast(Place | None, node.scope))
        guard.catch_up()

    def position_in(self, trace_id: str, span_id: str, place: Place | None, kind: str) -> Position | None:
        with self._guard.lock:
            return self._converter.position_in(trace_id, span_id, place, kind)

    def expect_call(self, opener: Event, ids: dict[str, str], time_ns: int, scoped: bool) -> OwnRequest:
        """Note a model request of our own, for which the client may make a span too."""
        request = OwnRequest(opener, ids, time_ns, None if scoped else current())
        if scoped:
            self._scoped_requests[ids["span_id"]] = request
        else:
            _plain_requests.set((*_open_plain_requests()[1 - MOST_OWN_STEPS :], request))
        return request

    def expect_tool(self, name: str) -> OwnTool:
        """Note a tool call of our own, for which an MCP client may make a span too."""
        tool = OwnTool(name)
        _own_tools.set((*[each for each in _own_tools.get()[1 - MOST_OWN_STEPS :] if each.is_open], tool))
        return tool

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
            return self._converter.answer(request, response)

    def stop_watching(self) -> None:
        stop, self._stop_watching = self._stop_watching, None
        if stop is not None:
            stop.set()

    def forked(self) -> None:
        self._converter.forget_calls()
        self._converted = []
        self._stop_watching = None

    def _start_watching(self) -> None:
        self._stop_watching = stop = threading.Event()
        try:
            threading.Thread(target=self._watch, args=(stop,), name="agenteye-otel", daemon=True).start()
        except RuntimeError:  # No thread is to be had, or Python is exiting.
            warn("watch", "no thread could be started, so a framework's calls show only as they end")

    def _watch(self, stop: threading.Event) -> None:
        """Write each open call's opener within a flush interval. A quick call is written as it ends."""
        while not stop.wait(seconds := min(settings.current().flush_interval / 4, 3600)):
            try:
                with self._guard.lock:
                    self._converter.show_open_steps(time.time_ns() - int(3 * seconds * 1e9))
                self.record()
            except Exception as error:
                warn("span", "the OpenTelemetry bridge failed on an open span: %r", error)

    def _keep(self, event: Event, node: Node) -> None:
        self._converted.append((event, node))

    def _count_unread(self, span: ForeignSpan) -> None:
        self._guard.postpone(partial(_report_unread, UnreadSpan(span.span_id, span.library, span.name)))


def _report_unread(span: UnreadSpan) -> None:
    config = settings.current()
    if not config.enabled:
        return
    counts.drop("span_not_understood")
    warn(
        "unread",
        "the span %r from %r looks like model or tool work, but was not understood",
        span.name,
        span.library,
    )
    if (
        config.spool
        and recorder.divert is None
        and counts.dropped["span_not_understood"] <= MOST_UNREAD_LISTED
    ):
        note_unread(config.base_dir, [span], config.file_mode)


def _open_plain_requests() -> tuple[OwnRequest, ...]:
    return tuple([request for request in _plain_requests.get() if not request.answered])


def _cancellation(error: BaseException) -> int | None:
    """The identity of a cancellation that is under way. Most libraries leave no sign of one on a span."""
    return id(error) if EXCEPTION_OUTCOMES.get(type(error).__name__) == "cancelled" else None


def _foreign(span: ReadableSpan, library: str) -> ForeignSpan:
    context, parent = span.context, span.parent
    return ForeignSpan(
        name=span.name,
        library=library,
        trace_id=context.trace_id.to_bytes(16).hex(),
        span_id=context.span_id.to_bytes(8).hex(),
        parent_span_id=parent.span_id.to_bytes(8).hex() if parent else None,
        start_ns=span.start_time or 0,
        attributes=attributes_of(span),
        server=span.kind is SpanKind.SERVER,
    )
