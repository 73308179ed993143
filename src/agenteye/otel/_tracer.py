"""Make a step's span, with the ids that its events carry."""

import threading
from collections import deque
from functools import partial

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, Tracer, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator, RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import NonRecordingSpan, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from agenteye._base.version import __version__
from agenteye._record.stats import counts
from agenteye._spans import names
from agenteye._spans.outbound import Attributes, SpanDraft
from agenteye.otel._deferred import DeferredSpan
from agenteye.otel._export import QUEUE_FULL, Export
from agenteye.otel._open_steps import Live, Parent
from agenteye.otel._sampler import samples_every_root
from agenteye.otel._sdk import (
    attributes_of,
    is_enabled,
    limits_of,
    may_defer_spans_of,
    processors_of,
    queue_of,
)

SCOPE = InstrumentationScope(names.LIBRARY, __version__)
_SUCCESS = Status()
_KINDS = {True: SpanKind.CLIENT, False: SpanKind.INTERNAL}  # By whether it is a model call.
_SAMPLED = TraceFlags.SAMPLED, TraceFlags.SAMPLED | TraceFlags.RANDOM_TRACE_ID


class _GivenIds(IdGenerator, threading.local):
    """Hands the SDK our ids. Its own generator uses the global `random`, which the host may seed."""

    given = (0, 0)

    def __init__(self, random_trace_ids: bool) -> None:
        self._random_trace_ids = random_trace_ids

    def generate_trace_id(self) -> int:
        return self.given[0]

    def generate_span_id(self) -> int:
        return self.given[1]

    def is_trace_id_random(self) -> bool:
        return self._random_trace_ids


class StepTracer:
    def __init__(self, provider: TracerProvider, tracer: Tracer, own_type: type[SpanProcessor]) -> None:
        self.provider = provider
        self._tracer = tracer
        # A generator of the app's own, such as X-Ray's, may give trace ids a meaning.
        self._custom_ids = type(provider.id_generator) is not RandomIdGenerator
        if not isinstance(tracer.id_generator, _GivenIds):
            tracer.id_generator = _GivenIds(not self._custom_ids)
        self._ids = tracer.id_generator
        self._root_flags = TraceFlags(
            TraceFlags.SAMPLED | TraceFlags.RANDOM_TRACE_ID * (not self._custom_ids)
        )
        limits = limits_of(provider)
        self._longest = limits.max_span_attribute_length
        cuts_nothing = self._longest is None and limits.max_span_attributes in (128, None)
        self._may_defer = may_defer_spans_of(tracer) and cuts_nothing and samples_every_root(provider.sampler)
        self._own_type = own_type
        self._processors: tuple[SpanProcessor, ...] = ()
        self._queues: list[deque[object]] = []  # Of those among them that export in batches.
        self._defers = False

    def custom_trace_id(self) -> str | None:
        return f"{self.provider.id_generator.generate_trace_id():032x}" if self._custom_ids else None

    def stand_in(self, trace_id: str, span_id: str, near: SpanContext) -> trace.Span:
        """A parent that has ended, or lives in another process. It is sampled as its trace would be."""
        trace_number = int(trace_id, 16)
        if near.trace_id == trace_number:
            flags = near.trace_flags
        else:
            result = self.provider.sampler.should_sample(Context(), trace_number, "invoke_agent")
            flags = TraceFlags(int(result.decision is Decision.RECORD_AND_SAMPLE))
        return NonRecordingSpan(SpanContext(trace_number, int(span_id, 16), False, flags))

    def start(self, live: Live, parent: Parent) -> trace.Span:
        assert live.draft is not None
        trace_id, span_id = int(live.ids["trace_id"], 16), int(live.ids["span_id"], 16)
        start = partial(self._start, live, live.draft, (trace_id, span_id), parent)
        if (processors := processors_of(self.provider)) is not self._processors:
            self._processors, self._defers = processors, self._may_defer and self._are_passive(processors)
            self._queues = [queue for queue in map(queue_of, processors) if queue is not None]
        if not (self._defers and is_enabled(self._tracer)):
            return start()
        above = parent[0].get_span_context()
        if not above.is_valid:
            return DeferredSpan(SpanContext(trace_id, span_id, False, self._root_flags), None, start)
        if (flags := above.trace_flags) not in _SAMPLED:
            return start()
        return DeferredSpan(SpanContext(trace_id, span_id, False, flags, above.trace_state), above, start)

    def end(self, live: Live, span: trace.Span, draft: SpanDraft, end_ns: int, export: Export | None) -> None:
        """Every processor sees the same span, so with an exporter of our own, only its copy has content."""
        for queue in self._queues:
            if len(queue) == queue.maxlen and span.get_span_context().trace_flags.sampled:
                counts.drop(QUEUE_FULL)
        if type(span) is DeferredSpan:
            ended = partial(self._ended, draft, span.context, span._parent, live.start_ns, end_ns)
            shared = partial(ended, not export)
            if (real := span.close(shared)) is None:
                if export:
                    export.send(ended(True))
                for processor in processors_of(self.provider):
                    if type(processor) is not self._own_type:
                        processor.on_end(shared())
                return
            span = real
        if span.is_recording():  # Unless the app has ended it.
            _finish(span, draft, live.started_with or {}, with_content=not export)
            span.end(end_ns)
        if export and isinstance(span, ReadableSpan):
            export.send(self._with_content(span, draft))

    def _are_passive(self, processors: tuple[SpanProcessor, ...]) -> bool:
        """The SDK's own processors do nothing with a span until it has ended."""
        passive = BatchSpanProcessor, SimpleSpanProcessor, self._own_type
        return bool(processors) and all(type(processor) in passive for processor in processors)

    def _start(self, live: Live, draft: SpanDraft, numbers: tuple[int, int], parent: Parent) -> trace.Span:
        context = trace.set_span_in_context(*parent)
        generator, kind, attributes = self._ids, _KINDS[draft.client], draft.attributes
        live.started_with = attributes.copy()
        interrupted = generator.given  # A finalizer or a signal handler may record in the middle of this.
        generator.given = numbers
        try:
            return self._tracer.start_span(draft.name, context, kind, attributes, (), live.start_ns)
        finally:
            generator.given = interrupted

    def _ended(
        self,
        draft: SpanDraft,
        context: SpanContext,
        parent: SpanContext | None,
        start_ns: int,
        end_ns: int,
        with_content: bool,
    ) -> ReadableSpan:
        attributes = {**draft.attributes, **draft.fields, **((with_content and draft.content) or {})}
        tracer, no_events, no_links = self._tracer, (), ()
        # Keywords would double the cost of this call.
        return ReadableSpan(
            draft.name,
            context,
            parent,
            tracer.resource,
            attributes,
            no_events,
            no_links,
            _KINDS[draft.client],
            tracer.instrumentation_info,
            _status(draft, with_content) if draft.failed else _SUCCESS,
            start_ns,
            end_ns,
            SCOPE,
        )

    def _with_content(self, span: ReadableSpan, draft: SpanDraft) -> ReadableSpan:
        content = {key: value[: self._longest] for key, value in (draft.content or {}).items()}
        return ReadableSpan(
            span.name,
            span.context,
            span.parent,
            span.resource,
            attributes_of(span) | content,
            span.events,
            span.links,
            span.kind,
            instrumentation_info=self._tracer.instrumentation_info,
            status=_status(draft, with_content=True) if draft.failed else span.status,
            start_time=span.start_time,
            end_time=span.end_time,
            instrumentation_scope=SCOPE,
        )


def _finish(span: trace.Span, draft: SpanDraft, known: Attributes, with_content: bool) -> None:
    attributes = {key: value for key, value in draft.attributes.items() if known.get(key) != value}
    span.set_attributes({**attributes, **draft.fields, **((with_content and draft.content) or {})})
    if draft.failed:
        span.set_status(_status(draft, with_content))
    if draft.client and names.REQUEST_MODEL not in known:
        span.update_name(draft.name)  # The response may have named the model.


def _status(draft: SpanDraft, with_content: bool) -> Status:
    """Of a step that failed."""
    return Status(StatusCode.ERROR, (with_content and draft.status_message) or None)
