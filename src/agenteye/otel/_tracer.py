"""Start spans with the ids that their events carry."""

import gc
import threading

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import SpanProcessor, Tracer, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator, RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import NonRecordingSpan, SpanContext, SpanKind, TraceFlags

from agenteye._model.genai.outbound import Span
from agenteye._version import __version__

SCOPE_NAME = "agenteye"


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
    def __init__(self, provider: TracerProvider) -> None:
        self.provider = provider
        self._tracer = provider.get_tracer(SCOPE_NAME, __version__)
        # A generator of the app's own, such as X-Ray's, may give trace ids a meaning.
        self._custom_ids = type(provider.id_generator) is not RandomIdGenerator
        self._ids = _GivenIds(not self._custom_ids)
        self.enabled = isinstance(self._tracer, Tracer)
        if isinstance(self._tracer, Tracer):
            self._tracer.id_generator = self._ids

    def custom_trace_id(self) -> str | None:
        return f"{self.provider.id_generator.generate_trace_id():032x}" if self._custom_ids else None

    def start(self, draft: Span, ids: dict[str, str], parent: Context, start_ns: int) -> trace.Span:
        generator = self._ids
        interrupted = generator.given  # A finalizer or a signal handler may record in the middle of this.
        generator.given = int(ids["trace_id"], 16), int(ids["span_id"], 16)
        try:
            kind = SpanKind.CLIENT if draft.client else SpanKind.INTERNAL
            return self._tracer.start_span(draft.name, parent, kind, draft.attributes, start_time=start_ns)
        finally:
            generator.given = interrupted

    def stand_in(self, trace_id: str, span_id: str, near: SpanContext) -> trace.Span:
        """A parent that has ended, or lives in another process. It is sampled as its trace would be."""
        trace_number = int(trace_id, 16)
        if near.trace_id == trace_number:
            flags = near.trace_flags
        else:
            result = self.provider.sampler.should_sample(Context(), trace_number, "invoke_agent")
            flags = TraceFlags(result.decision is Decision.RECORD_AND_SAMPLE)
        return NonRecordingSpan(SpanContext(trace_number, int(span_id, 16), False, flags))


def provider_holding(processor: SpanProcessor) -> TracerProvider | None:
    """Find the provider that a processor was added to by hand. The SDK does not tell a processor."""

    def holds(candidate: object) -> bool:
        processors = getattr(candidate, "_active_span_processor", None)
        return processor in getattr(processors, "_span_processors", ())

    if holds(chosen := trace.get_tracer_provider()) and isinstance(chosen, TracerProvider):
        return chosen
    providers = (found for found in gc.get_objects() if issubclass(type(found), TracerProvider))
    return next(filter(holds, providers), chosen if isinstance(chosen, TracerProvider) else None)
