"""What the bridge needs to know that the SDK does not offer. Should a name go, only a shortcut is lost."""

import gc
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, Tracer, TracerProvider


def processors_of(provider: object) -> tuple[SpanProcessor, ...]:
    return getattr(getattr(provider, "_active_span_processor", None), "_span_processors", ())


def limits_of(provider: TracerProvider) -> SpanLimits:
    return getattr(provider, "_span_limits", None) or SpanLimits()


def is_enabled(tracer: Tracer) -> bool:
    """A provider's configuration can switch one library's tracer off, at any time."""
    return getattr(getattr(tracer, "_tracer_config", None), "is_enabled", True)


def attributes_of(span: ReadableSpan) -> dict[str, Any]:
    """As a plain dict, which is many times faster to read than the SDK's own mapping."""
    attributes = span.attributes
    return attributes.copy() if hasattr(attributes, "copy") else dict(attributes)


def provider_holding(processor: SpanProcessor) -> TracerProvider | None:
    """Find the provider that a processor was added to by hand, which a processor is never told."""
    chosen = trace.get_tracer_provider()
    fallback = chosen if isinstance(chosen, TracerProvider) else None
    if processor in processors_of(chosen):
        return fallback
    providers = (found for found in gc.get_objects() if issubclass(type(found), TracerProvider))
    return next((found for found in providers if processor in processors_of(found)), fallback)
