"""What the bridge needs to know that the SDK does not offer.

Shortcuts through the SDK's private attributes are taken only on the versions that CI tests.
"""

import gc
from collections import deque
from collections.abc import Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import Event, ReadableSpan, SpanLimits, SpanProcessor, Tracer, TracerProvider
from opentelemetry.sdk.version import __version__

TESTED_VERSIONS = ("1.45.", "1.46.")  # pyproject.toml pins one environment to each.

shortcuts = __version__.startswith(TESTED_VERSIONS)


def attributes_of(span: ReadableSpan) -> dict[str, Any]:
    """As a plain dict, which is many times faster to read than the SDK's own mapping."""
    if shortcuts:
        try:
            return span._attributes._dict.copy()  # type: ignore[union-attr, no-any-return]
        except AttributeError:  # Another processor has made a span of its own.
            pass
    return dict(span.attributes)


def events_of(span: ReadableSpan) -> Sequence[Event]:
    return span.events if not shortcuts or span._events else ()  # Listing none takes a lock.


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
    return getattr(getattr(provider, "_active_span_processor", None), "_span_processors", ())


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
