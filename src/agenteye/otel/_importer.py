"""Spans to events: feed the converter from the SDK, and the spool from the converter."""

import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from types import MethodType
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, SpanKind, StatusCode

from agenteye._base.log import warn
from agenteye._model.failure import EXCEPTION_OUTCOMES
from agenteye._model.vocabulary import Event
from agenteye._record import recorder, settings
from agenteye._record.place import Place, current
from agenteye._record.scopes.ending import pass_up
from agenteye._record.stats import counts
from agenteye._record.unread_spans import UnreadSpan, note_unread
from agenteye._spans.converter import Converter
from agenteye._spans.foreign import ForeignSpan, SpanEvent
from agenteye._spans.own_calls import Attempt, OwnRequest
from agenteye._spans.tree import NO_ORIGIN, Node, Origin
from agenteye._spans.writing import Position
from agenteye.otel._guard import BridgeGuard
from agenteye.otel._open_calls import CrashNote, OpenerTimer
from agenteye.otel._own_steps import forget_call, origin_of_span
from agenteye.otel._sdk import attributes_of, end_of, ids_of, start_of
from agenteye.otel._whereabouts import note_start, spans_around_attempt

MOST_UNREAD_LISTED = 1000  # By one process. Past that they are only counted.
_NOTHING: Mapping[str, Any] = {}
_SESSION_KEYS = ("opentelemetry.util.genai.conversation_id", "session.id")  # The second is OpenInference's.
_ERROR, _SERVER = StatusCode.ERROR, SpanKind.SERVER


class Importer:
    def __init__(self, guard: BridgeGuard) -> None:
        self._guard = guard
        # By span id, the spans that the converter has not seen yet, each with the context of its start.
        self._started: dict[int, tuple[ForeignSpan, Origin, ReadableSpan, Context]] = {}
        self._cancellations: dict[int, int] = {}  # By span id, one that was under way as the span started.
        self._converter = Converter(self._count_unread, "import_content")
        self._written = self._converter.writer.written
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
        self._started[span_id] = foreign, origin_of_span(place, foreign.start_ns), span, context
        if recorder.watcher is not None:
            note_start(foreign)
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
            earlier = self._cancellations.pop(context.span_id, None) if self._cancellations else None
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

    def locate(
        self, find: Callable[[Converter, Place | None], Place | None], outer: Place | None
    ) -> Place | None:
        """Ask one of the functions in `_whereabouts`."""
        if self._guard.is_inside():
            return None
        with self._guard.lock:
            self._read_started()
            place = find(self._converter, outer)
        self.record()
        return place

    def begin_attempt(self, request: Event, trace_id: str, time_ns: int) -> Attempt:
        """The caller holds the lock."""
        self._read_started()
        nodes = spans_around_attempt(self._converter, current())
        around = [each for node in nodes for each in self._converter.spans_of_call(node)]
        return self._converter.calls.attempts.begin(request, trace_id, "", time_ns, around)

    def end_attempt(self, attempt: Attempt, response: Event, end_ns: int) -> None:
        with self._guard.lock:
            self._converter.calls.attempts.end(attempt, response, end_ns)

    def settle(self, request: OwnRequest, response: Event | None) -> Event | None:
        """End a request of our own. Return its response, which the client's span may have supplied."""
        forget_call(request)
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

    def _as_started(
        self, span: ReadableSpan, context: SpanContext, library: str
    ) -> tuple[ForeignSpan, Origin]:
        """Of a span that has ended. The caller holds the lock."""
        started, span_id = self._started, context.span_id
        if len(started) == 1 and span_id in started:  # No other span needs to know of it.
            return started.pop(span_id)[:2]
        if started:
            self._read_started()
        node = self._converter.tree.open.get(ids_of(context))
        return (node.span if node else _foreign(span, library)[1]), NO_ORIGIN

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
