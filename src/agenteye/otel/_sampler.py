"""Keep for the spool the spans that the app's sampler drops."""

from collections.abc import Sequence

from opentelemetry.context import Context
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

from agenteye._base.log import trouble

_KEEP_ALL = [
    sampler.get_description()
    for sampler in (ALWAYS_ON, DEFAULT_ON, TraceIdRatioBased(1.0), ParentBasedTraceIdRatio(1.0))
]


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
        if result.decision is not Decision.DROP:
            return result
        # SDK 1.45 gives a span only the attributes that its sampler returns.
        return SamplingResult(Decision.RECORD_ONLY, attributes, result.trace_state)

    def get_description(self) -> str:
        return f"AgentEyeSampler{{{self._sampler.get_description()}}}"


def ratio_sampler(ratio: str | None) -> Sampler:
    """The entry point for `OTEL_TRACES_SAMPLER=agenteye_parentbased_traceidratio`."""
    return AgentEyeSampler(ParentBasedTraceIdRatio(float(ratio or 1)))


def samples_every_root(sampler: Sampler) -> bool:
    inner = sampler._sampler if isinstance(sampler, AgentEyeSampler) else sampler
    return inner.get_description() in _KEEP_ALL


def check_sampler(sampler: Sampler) -> None:
    if not samples_every_root(sampler) and not sampler.get_description().startswith(
        ("AgentEye", "AlwaysRecord")
    ):
        warn_of_dropped_spans()


def warn_of_dropped_spans() -> None:
    trouble(
        "sampler",
        "the tracer provider's sampler drops spans, so other libraries' model calls will be missing from the "
        "spool and from its costs; wrap it: TracerProvider(sampler=agenteye.otel.AgentEyeSampler(sampler))",
    )
