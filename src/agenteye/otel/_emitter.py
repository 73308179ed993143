"""Events to spans: the recorder's listener."""

from functools import partial
from typing import Protocol

from opentelemetry.context import Context, attach, get_current
from opentelemetry.trace import NonRecordingSpan, get_current_span, set_span_in_context

from agenteye._base.clock import now
from agenteye._base.ids import new_span_id, new_trace_id
from agenteye._model.sessions.pairing import Step
from agenteye._model.sessions.span_ids import recorded_id
from agenteye._model.vocabulary import OPENS, PAIRED_BY, WAITS, Event
from agenteye._record import settings
from agenteye._record.place import Place, current
from agenteye._record.privacy import is_sampled
from agenteye._record.spool.writer import writer
from agenteye._spans import outbound
from agenteye._spans.own_calls import is_attempt
from agenteye.otel import _langchain
from agenteye.otel._context import SCOPE_KEY, Entered
from agenteye.otel._export import Export
from agenteye.otel._guard import BridgeGuard
from agenteye.otel._importer import Importer
from agenteye.otel._open_steps import Ids, Live, OpenSteps
from agenteye.otel._own_steps import expect_call, expect_tool, latest_request
from agenteye.otel._parents import Parents
from agenteye.otel._prompts import as_sent, open_request_span
from agenteye.otel._tracer import StepTracer
from agenteye.otel._whereabouts import place_in_run, place_of_attempt


class BridgeOptions(Protocol):
    export: Export | None
    export_content: bool
    import_spans: bool

    def tracer(self) -> StepTracer | None: ...
    def flush_provider(self, timeout: float) -> bool: ...


class Emitter:
    """It outlives any one `install()`, so a step that is open across two still becomes one span."""

    options: BridgeOptions

    def __init__(self, guard: BridgeGuard, importer: Importer) -> None:
        self._guard = guard
        self._importer = importer
        self._open = OpenSteps()
        self._parents = Parents(self._open, importer)
        self._inherited: set[Step] = set()

    def observe(self, event: Event, micros: int, span_ids: Ids) -> None:
        if self._guard.is_inside():
            self._guard.postpone(partial(self.observe, dict(event), micros, dict(span_ids)))
            return
        type_, time_ns = event["type"], micros * 1000
        if type_ == "score":
            self._send_score(event, time_ns)
            return
        # Pairing gets the ids alone, so an open step keeps no payload alive.
        stub = {"type": type_, "session_id": event["session_id"], "agent_id": event["agent_id"], **span_ids}
        id_field = PAIRED_BY.get(type_)
        if id_field and type(event.get(id_field)) is str:
            stub[id_field] = event[id_field]
        if type_ in OPENS:
            live = self._open_step(event, stub, span_ids, time_ns)
        else:
            live = self._close_step(event, stub, span_ids, time_ns)
        span_ids.clear()
        span_ids.update(live.ids)
        self._importer.record()

    def locate(self, place: Place | None) -> Place | None:
        is_in_span = get_current_span().get_span_context().is_valid
        return self._importer.locate(place_in_run, place) if is_in_span else None

    def around_call(self, place: Place | None) -> Place | None:
        return self._importer.locate(place_of_attempt, place)

    def context(self) -> Context:
        return get_current()

    def switch(self, context: object) -> None:
        # Never detach: a token is void in any task but the one that attached.
        attach(context)  # type: ignore[arg-type]

    def enter(self, trace_id: str, span_id: str) -> None:
        if (place := current()) is None:
            return
        context = outer = get_current()
        live = self._open.by_span.get(span_id)
        if live is not None and live.span is not None:
            context = set_span_in_context(live.span, outer)
        # Other spans must not hang under one that will never be exported.
        elif (tracer := self.options.tracer()) and (live or _is_recorded(place.session_id)):
            context = set_span_in_context(self._parents.span(tracer, trace_id, span_id, outer), outer)
        attach(Context({**context, SCOPE_KEY: Entered(place, outer)}))

    def flush(self, timeout: float) -> bool:
        published = not self._importer.drain() or writer.flush(timeout)
        return self.options.flush_provider(timeout) and published

    def end_open_steps(self) -> None:
        with self._guard.lock:
            steps = self._open.take_all()
        self._give_up(steps)
        self._importer.record()

    def forked(self) -> None:
        self._inherited = set(self._open)

    def _open_step(self, event: Event, stub: Event, given: Ids, time_ns: int) -> Live:
        options = self.options
        tracer = options.tracer()
        # Before the lock is taken, since encoding a payload may run the host's code.
        if tracer is None:
            draft = None
        elif options.export_content and event["type"] == "model_request":
            draft = open_request_span(event)
        else:
            draft = outbound.open_span(event, options.export_content)
        if "span_id" not in stub:
            stub["span_id"] = new_span_id()
        on_the_wire = event["type"] == "model_request" and options.import_spans and is_attempt(event)
        inside = _langchain.current_span() if on_the_wire else None
        with self._guard.lock:
            step = self._open.pair(stub)[0]
            live: Live | None = step.state
            if live is not None:
                return live  # A wait that is repeated.
            ids, parent = self._parents.choose(step, stub, given, tracer, inside)
            live = step.state = Live(ids, time_ns, draft)
            if step.kind in WAITS:
                live.parent = self._parents.alone(parent)
            elif tracer:
                live.span = tracer.start(live, parent)
            if on_the_wire:
                live.attempt = self._importer.begin_attempt(event, ids["trace_id"], time_ns)
            elif step.kind == "model" and options.import_spans:
                live.request = expect_call(stub, ids, time_ns, scoped="span_id" in given)
            elif step.kind == "tool" and options.import_spans and type(event.get("tool_name")) is str:
                live.tool = expect_tool(event["tool_name"])
            evicted = self._open.add(step, live)
        if evicted:
            self._give_up(evicted)
        return live

    def _close_step(self, event: Event, stub: Event, given: Ids, time_ns: int) -> Live:
        request = latest_request(stub) if stub["type"] == "error" else None
        if request and request.failed:
            # This reports the exception that the client raised. Under the failed call, it counts only once.
            given = {"trace_id": request.ids["trace_id"], "parent_span_id": request.ids["span_id"]}
            request.end_ns = time_ns + 1000
        with self._guard.lock:
            step, abandoned = self._open.pair(stub)
            if step.kind == "model" and step.state and "span_id" not in given and "request_id" not in stub:
                self._take_own_request(step.state, stub)
        for call in abandoned:
            self._end(call, None, time_ns)
        if step.opener is None or step.kind in WAITS:
            self._start_late(step, event, stub, given, time_ns)
        if not step.abandoned:
            self._end(step, event, time_ns)
        live: Live = step.state
        return live

    def _send_score(self, score: Event, time_ns: int) -> None:
        """A score's ids are those of its target. Its own span hangs under that, if the trace is known."""
        if (tracer := self.options.tracer()) is None:
            return
        trace_id, target = (recorded_id(score, name).hex() for name in ("trace_id", "span_id"))
        ids = {"trace_id": trace_id or tracer.custom_trace_id() or new_trace_id(), "span_id": new_span_id()}
        if trace_id and target:
            ids["parent_span_id"] = target
        live = Live(ids, time_ns, outbound.open_span(score, self.options.export_content))
        live.span = tracer.start(live, self._parents.named_by(ids, tracer))
        self._end(Step("score", None, score, state=live), score, time_ns)
        self._guard.catch_up()

    def _take_own_request(self, live: Live, stub: Event) -> None:
        """Give a response its own task's request.

        Parallel calls with no request_id may have been paired crosswise, but the client's span belongs to
        this task.
        """
        mine, paired = latest_request(stub), live.request
        if not mine or not paired or mine is paired:
            return
        if other := self._open.by_span.get(mine.ids["span_id"]):
            mine.opener, paired.opener = paired.opener, mine.opener
            mine.ids, paired.ids = paired.ids, mine.ids
            live.request, other.request = mine, paired

    def _start_late(self, step: Step, closer: Event, stub: Event, given: Ids, time_ns: int) -> None:
        """Start the span of a lone closer, or of a wait, which may have begun in another process."""
        tracer = self.options.tracer()
        duration_ms = closer.get("duration_ms", 0)
        known = type(duration_ms) is int and 0 < duration_ms * 10**6 < time_ns
        start_ns = time_ns - duration_ms * 10**6 if known else time_ns
        live: Live = step.state or Live({}, start_ns, None)
        step.state = live
        if start_ns < live.start_ns - 10**6:  # By more than the rounding of a duration.
            live.start_ns = start_ns
        if "span_id" in given and given != live.ids:
            live.ids, live.parent = dict(given), self._parents.named_by(given, tracer)
        elif live.parent is None:
            live.ids, live.parent = self._parents.choose(step, stub, given, tracer)
        if tracer:
            live.draft = live.draft or outbound.open_span(closer, self.options.export_content)
            live.span = tracer.start(live, live.parent)

    def _give_up(self, steps: list[Step]) -> None:
        for step in steps:
            # A wait belongs to whichever process gets its answer, and an inherited step to our parent.
            if step.kind not in WAITS and step not in self._inherited:
                self._end(step, None, now() * 1000)

    def _end(self, step: Step, closer: Event | None, end_ns: int) -> None:
        live: Live = step.state
        if live.tool is not None:
            live.tool.is_open = False
        if live.attempt is not None:
            self._importer.end_attempt(live.attempt, closer or {}, end_ns)
        if live.request is not None:
            response, closer = closer, self._importer.settle(live.request, closer)
            if closer is not response:
                end_ns = live.request.end_ns
        draft, span, options = live.draft, live.span, self.options
        live.draft = live.span = live.request = live.attempt = None
        if draft is None or span is None or type(span) is NonRecordingSpan:
            return
        if closer and draft.client and options.export_content:
            closer = as_sent(closer)
        outbound.close_span(draft, closer)
        if not options.export_content:
            draft.content = None  # It may have been begun under an earlier install().
        if tracer := options.tracer():
            # One at a time: the SDK's batching deadlocks if a signal handler or a finalizer re-enters it.
            self._guard.postpone(partial(tracer.end, live, span, draft, end_ns, options.export))


def _is_recorded(session_id: str) -> bool:
    config = settings.current()
    return config.enabled and is_sampled(session_id, config.sample_rate)
