"""The OpenTelemetry bridge: events become GenAI spans, and other libraries' spans become events."""

try:
    import opentelemetry.sdk.trace  # noqa: F401
except ModuleNotFoundError as _error:
    raise ModuleNotFoundError(
        "agenteye.otel needs two more packages: pip install opentelemetry-api opentelemetry-sdk",
        name=_error.name,
    ) from _error

from agenteye.otel._install import Bridge, install
from agenteye.otel._processor import AgentEyeSpanProcessor
from agenteye.otel._sampler import AgentEyeSampler

__all__ = ["AgentEyeSampler", "AgentEyeSpanProcessor", "Bridge", "install"]
