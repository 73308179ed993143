"""Spans to events: feed the converter from the SDK, and the spool from the converter."""

import sys
import time
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from itertools import filterfalse
from operator import attrgetter
from types import MethodType
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, SpanKind, StatusCode, get_current_span

from agenteye._base.log import warn
from agenteye._model.failure import EXCEPTION_OUTCOMES
from agenteye._model.vocabulary import Event
from agenteye._record import recorder, settings
from agenteye._record.place import Place, current
from agenteye._record.scopes.ending import pass_up
from agenteye._record.stats import counts
from agenteye._record.unread_spans import UnreadSpan, note_unread
from agenteye._spans.converter import Converter, is_model_call
from agenteye._spans.foreign import ForeignSpan, SpanEvent
from agenteye._spans.own_calls import Attempt, OwnRequest
from agenteye._spans.tree import Node, Origin
from agenteye._spans.writing import Position
from agenteye.otel import _langchain
from agenteye.otel._guard import BridgeGuard
from agenteye.otel._open_calls import CrashNote, OpenerTimer
from agenteye.otel._sdk import attributes_of, end_of, start_of

MOST_OWN_STEPS = 64  # Plain model requests, or tool calls, that are open at once in one task.
MOST_UNREAD_LISTED = 1000  # By one process. Past that they are only counted.
_MOST_LAYERS = 3  # Of spans that start between a framework's span of a call and the call itself.
_NOTHING: Mapping[str, Any] = {}
_NO_ORIGIN = Origin()
_SESSION_KEYS = ("opentelemetry.util.genai.conversation_id", "session.id")  # The second is OpenInference's.
_ERROR, _SERVER = StatusCode.ERROR, SpanKind.SERVER
_is_open, _is_answered = attrgetter("is_open"), attrgetter("answered")


@dataclass(slots=True, eq=False)
class OwnTool:
    """A tool call of our own, which a client's span for the same call must not double."""

    name: str
    is_open: bool = True


_plain_requests: ContextVar[tuple[OwnRequest, ...]] = ContextVar("agenteye-requests", default=())
_own_tools: ContextVar[tuple[OwnTool, ...]] = ContextVar("agenteye-tools", default=())
# The trace and span ids of the last spans that this task started, newest first. An instrumentor that works
# by callbacks does not make its span the current one, so only these lead from a call to its run.
_latest_spans: ContextVar[tuple[tuple[str, str], ...]] = ContextVar("agenteye-spans", default=())


class Importer:
    def __init__(self, guard: BridgeGuard) -> None:
        self._guard = guard
        # By span id, the spans that the converter has not seen yet, each with the context of its start.
        self._started: dict[int, tuple[ForeignSpan, Origin, ReadableSpan, Context]] = {}
        self._cancellations: dict[int, int] = {}  # By span id, one that was under way as the span started.
        self._converter = Converter(self._count_unread, "import_content")
        self._written = self._converter.writer.written
        self._scoped_requests: dict[str, OwnRequest] = {}  # By the model scope's span id.
        self._timer: OpenerTimer | None = None
        self._crash_note = CrashNote()

    def keep_content(self, keep: bool) -> None:
        self._converter.writer.withheld_by = None if keep else "import_content"

    def start(self, span: ReadableSpan, library: str, place: Place | None, context: Context) -> None:
        """Note the span's surroundings. It is read when any span ends, so most spans are read only once."""
        if self._timer is None:
            self._timer = OpenerTimer(self._show_open_steps)
        span_id, foreign = _foreign(span, library)
        if (error := sys.exception()) and (cancellation := _cancellation(error)):
            self._cancellations[span_id] = cancellation
        if place and (scoped := self._scoped_requests.get(place.span_id or "")):
            requests: tuple[OwnRequest, ...] = (scoped,)
        elif requests := _plain_requests.get():
            requests = tuple([own for own in requests if own.may_cause(foreign.start_ns, place)])
        tools = _own_tools.get()
        origin = _NO_ORIGIN
        if place or requests or tools:
            origin = Origin(place, requests, tuple([tool.name for tool in tools if tool.is_open]))
        self._started[span_id] = foreign, origin, span, context
        if recorder.watcher is not None:
            _latest_spans.set(((foreign.trace_id, foreign.span_id), *_latest_spans.get()[:_MOST_LAYERS]))
        if foreign.name.startswith("invoke_agent") and not self._guard.is_inside():  # It shows at once.
            with self._guard.lock:
                self._read_started()
            self.record()

    def end(self, span: ReadableSpan, library: str) -> None:
        if self._guard.is_inside():  # The garbage collector has closed a stream.
            self._guard.postpone(partial(self.end, span, library))
            return
        context, name, start_ns, end_ns, status, has_events = end_of(span)
        attributes, error = attributes_of(span), sys.exception()
        events = (
            [SpanEvent(it.name, it.timestamp, it.attributes or {}) for it in span.events]
            if has_events
            else ()
        )
        with self._guard.lock:
            foreign, origin = self._as_started(span, context, library)
            foreign.name, foreign.start_ns, foreign.end_ns = name, start_ns or 0, end_ns or 0
            foreign.attributes, foreign.events = attributes, events
            if status.status_code is _ERROR:
                foreign.failed, foreign.status_message = True, status.description or ""
            earlier = self._cancellations.pop(context.span_id, None)
            if error:  # A span that began during the same cancellation is part of the cleanup.
                foreign.cancelled = _cancellation(error) not in (None, earlier)
            node = self._converter.end(foreign, origin)
            # The node is kept for children that may yet start, and must keep no content alive.
            for kept in node.span, node.reading.span:
                kept.attributes, kept.events, kept.status_message = _NOTHING, (), ""
        self.record()
        # The scope around it must not record the same exception as a failure of its own.
        if error and foreign.failed and node.kind and node.scope:
            pass_up(error, node.scope.span_id)

    def drain(self, *, last_chance: bool = False) -> bool:
        """Write the calls that are held back and the openers of open ones. Tell whether there were any."""
        with self._guard.lock:
            self._converter.calls.drain()
        return self._show_open_steps(time.time_ns(), last_chance)

    def record(self) -> None:
        """Record what was converted. Not under the lock, as it runs the redactor and touches the disk."""
        written = self._written
        if written and self._guard.is_inside():
            return
        while written:
            try:
                event, node = written.popleft()
            except IndexError:  # Another thread has taken it.
                break
            recorder.record_converted(event, node.scope)  # type: ignore[arg-type]
        self._guard.catch_up()

    def position_in(self, trace_id: str, span_id: str, place: Place | None, kind: str) -> Position | None:
        with self._guard.lock:
            self._read_started()
            return self._converter.position_in(trace_id, span_id, place, kind)

    def place_in_run(self, outer: Place | None) -> Place | None:
        """The place inside the current span, if that is part of an agent's run that began in `outer`."""
        ids = _current_ids()
        if ids is None or self._guard.is_inside():
            return None
        with self._guard.lock:
            self._read_started()
            found = self._converter.run_around(self._converter.find_in(*ids, outer))
        self.record()
        return found and _place_at(*found, outer)

    def place_of_attempt(self, outer: Place | None) -> Place | None:
        """Where a call that is about to be sent belongs, if the spans around it have a run or a session."""
        if self._guard.is_inside():
            return None
        converter = self._converter
        with self._guard.lock:
            nodes = self._spans_around_attempt(outer)
            found = next(filter(None, map(converter.run_around, nodes)), None)
            named = None if found or outer else next(filter(converter.placer.session_of, nodes), None)
            place = _place_at(converter.placer.around(named), None, None) if named else None
        self.record()
        return _place_at(*found, outer) if found else place

    def begin_attempt(self, request: Event, trace_id: str, time_ns: int) -> Attempt:
        """The caller holds the lock."""
        nodes = self._spans_around_attempt(current())
        around = [each for node in nodes for each in self._converter.spans_of_call(node)]
        return self._converter.calls.attempts.begin(request, trace_id, "", time_ns, around)

    def end_attempt(self, attempt: Attempt, response: Event, end_ns: int) -> None:
        with self._guard.lock:
            self._converter.calls.attempts.end(attempt, response, end_ns)

    def expect_call(self, opener: Event, ids: dict[str, str], time_ns: int, scoped: bool) -> OwnRequest:
        """Note a model request of our own, for which the client may make a span too."""
        request = OwnRequest(opener, ids, time_ns, None if scoped else current())
        if scoped:
            self._scoped_requests[ids["span_id"]] = request
        else:
            _plain_requests.set(
                (*filterfalse(_is_answered, _plain_requests.get()), request)[-MOST_OWN_STEPS:]
            )
        return request

    def expect_tool(self, name: str) -> OwnTool:
        """Note a tool call of our own, for which an MCP client may make a span too."""
        tool = OwnTool(name)
        _own_tools.set((*filter(_is_open, _own_tools.get()[1 - MOST_OWN_STEPS :]), tool))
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
            return self._converter.calls.answer(request, response)

    def stop(self) -> None:
        timer, self._timer = self._timer, None
        if timer is not None:
            timer.stop()

    def forked(self) -> None:
        self._read_started()
        self._converter.calls.forget()
        self._converter.slow_steps.leave_to_parent()
        self._written.clear()
        self._timer, self._crash_note = None, CrashNote()

    def _show_open_steps(self, started_before_ns: int, last_chance: bool = False) -> bool:
        converter = self._converter
        with self._guard.lock:
            self._read_started()
            # A span's opener would double the call that `instrument()` is about to record.
            with_calls = last_chance or recorder.watcher is None
            waiting = converter.slow_steps.show(
                started_before_ns, last_chance=last_chance, with_calls=with_calls
            )
            has_written = bool(self._written)
        self.record()
        self._crash_note.update(waiting, self._openers_if_last)
        return has_written

    def _openers_if_last(self, waiting: list[Node]) -> list[Event]:
        with self._guard.lock:
            return self._converter.openers_if_last(waiting)

    def _spans_around_attempt(self, scope: Place | None) -> list[Node]:
        """The spans that the caller is in, and its task's latest model span if that still has no answer."""
        self._read_started()
        converter, ids = self._converter, _current_ids()
        nodes = [here] if ids and (here := converter.find_in(*ids, scope)) else []
        if (span := _langchain.current_span()) and (
            node := converter.find_in(*_ids_of(span.get_span_context()), scope)
        ):
            nodes.insert(0, node)
            if session_id := converter.placer.session_of(node) or _langchain.current_session():
                converter.placer.give_session(node.span.trace_id, session_id)
        for each in _latest_spans.get():
            node = converter.find_in(*each, scope) if each != ids and each in converter.tree.open else None
            earlier = node and converter.calls.attempts.latest_in.get(node)
            if node and is_model_call(node) and (not earlier or earlier.may_be_retried):
                return [*nodes, node]
        return nodes

    def _as_started(
        self, span: ReadableSpan, context: SpanContext, library: str
    ) -> tuple[ForeignSpan, Origin]:
        """Of a span that has ended. The caller holds the lock."""
        started, span_id = self._started, context.span_id
        if len(started) == 1 and span_id in started:  # No other span needs to know of it.
            return started.pop(span_id)[:2]
        if started:
            self._read_started()
        node = self._converter.tree.open.get(_ids_of(context))
        return (node.span if node else _foreign(span, library)[1]), _NO_ORIGIN

    def _read_started(self) -> None:
        """Give the converter the spans that have started since the last time. The caller holds the lock."""
        for span_id in list(self._started):
            foreign, origin, span, context = self._started.pop(span_id)
            foreign.name, foreign.attributes = span.name, attributes_of(span)
            if context and origin.scope is None and (session_id := _conversation_in(context)):
                origin = origin._replace(session=session_id)
            # A method is a third of a partial, for the garbage collector.
            self._converter.start(foreign, origin, MethodType(attributes_of, span))

    def _count_unread(self, span: ForeignSpan) -> None:
        self._guard.postpone(partial(_report_unread, UnreadSpan(span.span_id, span.library, span.name)))


def _current_ids() -> tuple[str, str] | None:
    here = get_current_span().get_span_context()
    return _ids_of(here) if here.is_valid else None


def _ids_of(context: SpanContext) -> tuple[str, str]:
    return context.trace_id.to_bytes(16).hex(), context.span_id.to_bytes(8).hex()


def _place_at(position: Position, turn_span_id: str | None, outer: Place | None) -> Place:
    session_id, agent_id, trace_id, span_id = position
    return Place(session_id, outer.fields if outer else _NOTHING, agent_id, trace_id, span_id, turn_span_id)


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


def _conversation_in(context: Context) -> str | None:
    """Instrumentors carry it there, and some put it on a span only as that ends."""
    for key, value in context.items():
        if key.startswith(_SESSION_KEYS) and isinstance(value, str):
            return value
    return None


def _cancellation(error: BaseException) -> int | None:
    """The identity of a cancellation that is under way. Most libraries leave no sign of one on a span."""
    return id(error) if EXCEPTION_OUTCOMES.get(type(error).__name__) == "cancelled" else None


def _foreign(span: ReadableSpan, library: str) -> tuple[int, ForeignSpan]:
    """A span's id, and the span as it began, without attributes."""
    context, parent, kind, name, start_ns = start_of(span)
    number = context.span_id
    trace_id, span_id = context.trace_id.to_bytes(16).hex(), number.to_bytes(8).hex()
    parent_id = parent.span_id.to_bytes(8).hex() if parent else None
    # Keywords would double the cost of this call.
    foreign = ForeignSpan(name, library, trace_id, span_id, parent_id, start_ns or 0, _NOTHING)
    foreign.server = kind is _SERVER
    return number, foreign
