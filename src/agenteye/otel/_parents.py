"""Which span a step hangs under.

`Pairing.enclosing` has chosen its parent among our own steps. This adds what only a live process knows: the
span that is current in OpenTelemetry's context, such as a web request's or a framework's.
"""

from opentelemetry.context import Context, get_current
from opentelemetry.trace import INVALID_SPAN, NonRecordingSpan, Span, get_current_span

from agenteye._base.ids import new_span_id, new_trace_id
from agenteye._model.sessions.pairing import Step
from agenteye._model.vocabulary import Event
from agenteye._record.place import current
from agenteye.otel._context import tracing_context
from agenteye.otel._importer import Importer
from agenteye.otel._open_steps import Ids, OpenSteps, Parent
from agenteye.otel._sdk import ids_of
from agenteye.otel._tracer import StepTracer


class Parents:
    def __init__(self, open_steps: OpenSteps, importer: Importer) -> None:
        self._open = open_steps
        self._importer = importer

    def choose(
        self, step: Step, stub: Event, given: Ids, tracer: StepTracer | None, inside: Span | None = None
    ) -> tuple[Ids, Parent]:
        """The ids for a step's events, and its span's parent. `inside` stands for the current span."""
        span_id = stub.get("span_id") or new_span_id()
        parent = given.get("trace_id", ""), given.get("parent_span_id")
        if given.get("parent_span_id") is None and step.parent is not None and step.parent.state is not None:
            parent = step.parent.state.ids["trace_id"], step.parent.state.ids["span_id"]
        context = tracing_context()
        above = inside or (get_current_span(context) if context else INVALID_SPAN)
        found = above.get_span_context() if inside or context else None
        is_under_current = False
        if found and found.is_valid:
            current_span = ids_of(found)
            if current_span == parent:
                is_under_current = True
            else:
                parent, is_under_current = self._resolve(current_span, parent, stub["session_id"], step.kind)
        trace_id, parent_id = parent
        if parent_id is None:
            custom = tracer and tracer.custom_trace_id()
            return {"trace_id": custom or trace_id or new_trace_id(), "span_id": span_id}, (above, context)
        if tracer is not None and not is_under_current:
            above = self.span(tracer, trace_id, parent_id, context)
        return {"trace_id": trace_id, "span_id": span_id, "parent_span_id": parent_id}, (above, context)

    def named_by(self, ids: Ids, tracer: StepTracer | None) -> Parent:
        """The parent of a span whose ids were settled elsewhere."""
        context = get_current()
        if tracer is None or "parent_span_id" not in ids:
            return INVALID_SPAN, context
        return self.span(tracer, ids["trace_id"], ids["parent_span_id"], context), context

    def span(self, tracer: StepTracer, trace_id: str, span_id: str, context: Context) -> Span:
        live = self._open.by_span.get(span_id)
        if live and live.span is not None:
            return live.span
        return tracer.stand_in(trace_id, span_id, get_current_span(context).get_span_context())

    @staticmethod
    def alone(parent: Parent) -> Parent:
        """Only the ids of a parent, to keep for hours without keeping a request alive."""
        return NonRecordingSpan(parent[0].get_span_context()), Context()

    def _resolve(
        self, current_span: tuple[str, str], parent: tuple[str, str | None], session_id: str, kind: str
    ) -> tuple[tuple[str, str | None], bool]:
        """Choose between the current span and the step's own parent, each given as a trace id and a span id.

        Return the parent for the step's events, and whether its span goes under the current span.
        """
        current_trace_id, current_span_id = current_span
        _, parent_id = parent
        place = current()
        in_scope = (
            place.session_id == session_id and place.span_id == parent_id if place else parent_id is None
        )
        kept = (
            self._importer.position_in(current_trace_id, current_span_id, place, kind) if in_scope else None
        )
        if kept is not None and kept.session_id == session_id:
            parent = kept.trace_id, kept.parent_span_id  # Such as a framework's tool, which is an event too.
        elif parent_id is None:
            return current_span, True
        # A span that the app has opened inside the scope comes between the two, though it has no events.
        return parent, in_scope and current_trace_id == parent[0]
