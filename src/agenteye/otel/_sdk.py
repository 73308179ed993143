"""What the bridge needs to know that the SDK does not offer.

Shortcuts through the SDK's private attributes are taken only on the versions that CI tests.
"""

import gc
from collections import deque
from collections.abc import Callable, Sized
from operator import attrgetter
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanLimits, SpanProcessor, Tracer, TracerProvider
from opentelemetry.sdk.version import __version__
from opentelemetry.trace import SpanContext, SpanKind, Status

TESTED_VERSIONS = ("1.45.", "1.46.")  # pyproject.toml pins one environment to each.

shortcuts = __version__.startswith(TESTED_VERSIONS)

_STOCK_SPANS = {ReadableSpan, *(kind for kind in Span.__subclasses__() if kind.__module__ == Span.__module__)}


def _reader(*properties: str) -> Callable[[ReadableSpan], Any]:
    """Reads these properties of a span. On the SDK's own, the fields behind them are quicker."""
    public, private = attrgetter(*properties), attrgetter(*(f"_{name}" for name in properties))
    return lambda span: private(span) if shortcuts and type(span) in _STOCK_SPANS else public(span)


start_of: Callable[[ReadableSpan], tuple[SpanContext, SpanContext | None, SpanKind, str, int | None]]
start_of = _reader("context", "parent", "kind", "name", "start_time")
end_of: Callable[[ReadableSpan], tuple[SpanContext, str, int | None, int | None, Status, Sized]]
end_of = _reader("context", "name", "start_time", "end_time", "status", "events")


def ids_of(context: SpanContext) -> tuple[str, str]:
    return context.trace_id.to_bytes(16).hex(), context.span_id.to_bytes(8).hex()


def library_of(span: ReadableSpan) -> str:
    if shortcuts and type(span) in _STOCK_SPANS and span._instrumentation_scope is not None:
        return span._instrumentation_scope._name
    scope = span.instrumentation_scope
    return "" if scope is None else scope.name


def attributes_of(span: ReadableSpan) -> dict[str, Any]:
    """As a plain dict, which is many times faster to read than the SDK's own mapping."""
    if shortcuts:
        try:
            return span._attributes._dict.copy()  # type: ignore[union-attr, no-any-return]
        except AttributeError:  # Another processor has made a span of its own.
            pass
    return dict(span.attributes)


def may_defer_spans_of(tracer: Tracer) -> bool:
    """Not while the SDK's own metrics are on, since they count a span as it starts."""
    return shortcuts and type(tracer._tracer_metrics).__name__ == "NoOpTracerMetrics"


def is_enabled(tracer: Tracer) -> bool:
    """A provider's configuration can switch one library's tracer off, at any time."""
    return tracer._tracer_config.is_enabled


def queue_of(processor: SpanProcessor) -> deque[Any] | None:
    """The queue of a `BatchSpanProcessor`, which drops its oldest span when it is full."""
    return getattr(getattr(processor, "_batch_processor", None), "_queue", None) if shortcuts else None


def tracers_of(provider: TracerProvider) -> list[Tracer]:
    """The tracers that libraries have taken so far, each of which holds the sampler of that time."""
    if shortcuts:
        return list(provider._tracers.values())
    tracers = (found for found in gc.get_objects() if issubclass(type(found), Tracer))
    return [tracer for tracer in tracers if tracer.resource is provider.resource]


# The SDK has no public way to the next three. Should a name go, the default stands in.


def processors_of(provider: object) -> tuple[SpanProcessor, ...]:
    try:
        return provider._active_span_processor._span_processors  # type: ignore[attr-defined, no-any-return]
    except AttributeError:
        return ()


def limits_of(provider: TracerProvider) -> SpanLimits:
    return getattr(provider, "_span_limits", None) or SpanLimits()


def provider_holding(processor: SpanProcessor) -> TracerProvider | None:
    """Find the provider that a processor was added to by hand, which a processor is never told."""
    chosen = trace.get_tracer_provider()
    fallback = chosen if isinstance(chosen, TracerProvider) else None
    if processor in processors_of(chosen):
        return fallback
    providers = (found for found in gc.get_objects() if issubclass(type(found), TracerProvider))
    return next((found for found in providers if processor in processors_of(found)), fallback)
