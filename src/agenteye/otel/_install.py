"""Switch the bridge on."""

import os

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter

from agenteye._record.recorder import flush
from agenteye.otel._processor import AgentEyeSpanProcessor
from agenteye.otel._sampler import AgentEyeSampler


class Bridge:
    """What `install()` returns."""

    def __init__(self, tracer_provider: TracerProvider, processor: AgentEyeSpanProcessor) -> None:
        self.tracer_provider = tracer_provider
        self._processor = processor

    def flush(self, timeout: float = 5.0) -> bool:
        """Publish the spool and export every span that has ended. False if that failed, or took too long."""
        return flush(timeout)

    def uninstall(self) -> None:
        """End open spans as unfinished, export what is queued, and switch the bridge off."""
        self._processor.uninstall()


def install(
    tracer_provider: trace.TracerProvider | None = None,
    *,
    exporter: SpanExporter | None = None,
    export_events: bool = True,
    export_content: bool | None = None,
    import_spans: bool = True,
    import_content: bool = False,
    keep_unsampled: bool = True,
    set_global: bool = False,
) -> Bridge:
    """Join the app's tracer provider. A later call takes over from an earlier one.

    Args:
        tracer_provider: The provider to join; by default the global one.
        exporter: Also send the events' spans, and only those, here. Their content then goes nowhere else.
        export_events: Make a span of every step.
        export_content: Put prompts, results and error texts on those spans. By default, only if
            `OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT` is `SPAN_ONLY` or `SPAN_AND_EVENT`.
        import_spans: Write other libraries' agent, model and tool spans to the spool, as events.
        import_content: Keep their content too.
        keep_unsampled: Record, for the spool alone, the spans that the app's sampler drops and that may be
            an agent's.
        set_global: If the app has no provider, make one and set it as the global one.
    """
    provider = _choose_provider(tracer_provider, exporter is not None, set_global)
    processor = AgentEyeSpanProcessor(
        exporter,
        export_events=export_events,
        export_content=export_content,
        import_spans=import_spans,
        import_content=import_content,
        keep_unsampled=keep_unsampled,
        tracer_provider=provider,
    )
    provider.add_span_processor(processor)
    return Bridge(provider, processor)


def _choose_provider(
    given: trace.TracerProvider | None, has_exporter: bool, set_global: bool
) -> TracerProvider:
    if given is not None and not isinstance(given, trace.TracerProvider):
        raise TypeError(f"tracer_provider must be a TracerProvider, not {type(given).__name__}")
    found = given or trace.get_tracer_provider()
    for candidate in found, getattr(found, "provider", None):  # Logfire's provider holds one of the SDK's.
        if isinstance(candidate, TracerProvider):
            return candidate
    may_set_global = set_global and isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    if not (has_exporter or may_set_global):
        unset = isinstance(found, trace.ProxyTracerProvider)
        raise RuntimeError(
            "install() found no OpenTelemetry SDK tracer provider"
            + ("" if unset else f", only a {type(found).__name__}, which it never replaces")
            + ". Pass one as tracer_provider=, or pass exporter= to get a private one"
            + (", or set_global=True to make the global one." if unset else ".")
        )
    # OpenInference gives each message several attributes, and past the limit a span loses its first ones.
    is_limited = any(map(os.environ.get, ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "OTEL_ATTRIBUTE_COUNT_LIMIT")))
    provider = TracerProvider(
        span_limits=None if is_limited else SpanLimits(max_span_attributes=SpanLimits.UNSET)
    )
    provider.sampler = AgentEyeSampler(provider.sampler)
    if may_set_global:
        trace.set_tracer_provider(provider)
    return provider
