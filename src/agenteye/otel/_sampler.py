"""Keep for the spool the spans that the app's sampler drops."""

from collections.abc import Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context, get_current
from opentelemetry.sdk.trace import Tracer, TracerProvider
from opentelemetry.sdk.trace.sampling import (
    ALWAYS_ON,
    DEFAULT_ON,
    Decision,
    ParentBasedTraceIdRatio,
    Sampler,
    SamplingResult,
    TraceIdRatioBased,
)
from opentelemetry.trace import Link, SpanKind, TraceState
from opentelemetry.util.types import Attributes

from agenteye._base.log import warn
from agenteye._record.place import current
from agenteye._spans import names
from agenteye._spans.dialects import is_genai_library, is_genai_span
from agenteye.otel._context import place_in
from agenteye.otel._sdk import tracers_of

_KEEP_ALL = [
    sampler.get_description()
    for sampler in (ALWAYS_ON, DEFAULT_ON, TraceIdRatioBased(1.0), ParentBasedTraceIdRatio(1.0))
]
_DROP = Decision.DROP
_HTTP_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "HTTP")


class AgentEyeSampler(Sampler):
    """Wraps a sampler. What that one drops is still recorded, so it becomes events, but is not exported."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler

    def should_sample(
        self,
        parent_context: Context | None,
        trace_id: int,
        name: str,
        kind: SpanKind | None = None,
        attributes: Attributes = None,
        links: Sequence[Link] | None = None,
        trace_state: TraceState | None = None,
    ) -> SamplingResult:
        result = self._sampler.should_sample(parent_context, trace_id, name, kind, attributes, links)
        if result.decision is not _DROP or not self._keeps(parent_context, name, kind, attributes):
            return result
        # SDK 1.45 gives a span only the attributes that its sampler returns.
        return SamplingResult(Decision.RECORD_ONLY, attributes, result.trace_state)

    def get_description(self) -> str:
        return f"AgentEyeSampler{{{self._sampler.get_description()}}}"

    def _keeps(
        self, context: Context | None, name: str, kind: SpanKind | None, attributes: Attributes
    ) -> bool:
        return True


class _LibrarySampler(AgentEyeSampler):
    """For one library's tracer. Of the dropped spans, it keeps only those that may be an agent's."""

    def __init__(self, sampler: Sampler, library: str, keep: bool) -> None:
        super().__init__(sampler)
        self._is_genai = is_genai_library(library)
        self._keep = keep

    def _keeps(
        self, context: Context | None, name: str, kind: SpanKind | None, attributes: Attributes
    ) -> bool:
        is_agent_work = self._is_genai or is_genai_span(name, attributes or ()) or _is_inside_a_run(context)
        if is_agent_work and self._keep:
            return True
        # A span that starts with nothing but a name may still end as a model call.
        is_silent = not attributes and kind is not SpanKind.SERVER and not name.startswith(_HTTP_METHODS)
        if is_agent_work or is_silent:
            warn(
                "sampler",
                "the tracer provider's sampler dropped the span %r. If such spans are model or tool calls, "
                "they are missing from the spool and from its costs; to keep every span, use "
                "TracerProvider(sampler=agenteye.otel.AgentEyeSampler(sampler))",
                name,
            )
        return False


class SamplerWatch:
    """Stands between each of a provider's tracers and the app's sampler, until it is removed.

    A sampler is not told whose span it judges, and many libraries' spans tell nothing else at their start.
    """

    def __init__(self, provider: TracerProvider, keep: bool) -> None:
        self._provider = provider
        self._keep = keep
        self._get_tracer = provider.get_tracer
        self._is_active = True
        provider.get_tracer = self._get_watched_tracer  # type: ignore[method-assign]
        for tracer in tracers_of(provider):
            self._watch(tracer)

    def remove(self) -> None:
        self._is_active = False
        if self._provider.get_tracer == self._get_watched_tracer:
            self._provider.get_tracer = self._get_tracer  # type: ignore[method-assign]
        for tracer in tracers_of(self._provider):
            if isinstance(tracer.sampler, _LibrarySampler):
                tracer.sampler = tracer.sampler._sampler

    def _get_watched_tracer(self, *args: Any, **options: Any) -> trace.Tracer:
        tracer = self._get_tracer(*args, **options)
        if self._is_active and isinstance(tracer, Tracer):
            self._watch(tracer)
        return tracer

    def _watch(self, tracer: Tracer) -> None:
        library = tracer.instrumentation_info.name
        drops_nothing = tracer.sampler is ALWAYS_ON or isinstance(tracer.sampler, AgentEyeSampler)
        if library != names.LIBRARY and not drops_nothing:  # Our own events need no span.
            tracer.sampler = _LibrarySampler(tracer.sampler, library, self._keep)


def ratio_sampler(ratio: str | None) -> Sampler:
    """The entry point for `OTEL_TRACES_SAMPLER=agenteye_parentbased_traceidratio`."""
    return AgentEyeSampler(ParentBasedTraceIdRatio(float(ratio or 1)))


def samples_every_root(sampler: Sampler) -> bool:
    inner = sampler._sampler if isinstance(sampler, AgentEyeSampler) else sampler
    return inner.get_description() in _KEEP_ALL


def _is_inside_a_run(context: Context | None) -> bool:
    """Inside a scope of ours, or under a span that was kept for the spool alone."""
    if current() is not None:
        return True
    context = get_current() if context is None else context
    if not context:
        return False
    parent = trace.get_current_span(context)
    is_kept = parent.is_recording() and not parent.get_span_context().trace_flags.sampled
    return is_kept or place_in(context) is not None
