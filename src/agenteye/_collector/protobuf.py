"""Write OTLP's `ExportTraceServiceRequest`, with the generated classes."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from agenteye._base.version import __version__
from agenteye._model.genai.outbound import SpanDraft, Value, text


class Placement(NamedTuple):
    """Where and when a span is. A root's `parent_id` is empty."""

    trace_id: bytes
    span_id: bytes
    parent_id: bytes
    start_ns: int
    end_ns: int


def encode_request(resource: Mapping[str, str], spans: list[bytes]) -> bytes:
    """A request that holds spans from `encode_span`."""
    request = ExportTraceServiceRequest()
    group = request.resource_spans.add()
    for key, value in resource.items():
        group.resource.attributes.add(key=text(key)).value.string_value = text(value)
    scope = group.scope_spans.add(scope={"name": "agenteye", "version": __version__})
    for span in spans:
        scope.spans.add().MergeFromString(span)
    return request.SerializeToString()


def encode_span(
    span: SpanDraft, place: Placement, prompt: Mapping[str, bytes], max_length: int | None = None
) -> bytes:
    """`prompt` has further attributes, in UTF-8. `max_length` is the most characters in any attribute."""
    message = trace_pb2.Span(
        trace_id=place.trace_id,
        span_id=place.span_id,
        parent_span_id=place.parent_id,
        name=span.name,
        kind=trace_pb2.Span.SPAN_KIND_CLIENT if span.client else trace_pb2.Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=place.start_ns,
        end_time_unix_nano=place.end_ns,
    )
    if span.failed:
        message.status.code = trace_pb2.Status.STATUS_CODE_ERROR
        message.status.message = span.status_message
    contents: dict[str, str | bytes] = {**prompt, **(span.content or {})}
    for key, content in contents.items():
        if max_length is not None:
            content = (content if isinstance(content, str) else content.decode())[:max_length]
        message.attributes.add(key=key).value.string_value = content  # type: ignore[assignment]
    # Protobuf reads messages that are written one after another as one message.
    labels = [_attribute(key, value, max_length) for key, value in (span.attributes | span.fields).items()]
    return b"".join([*labels, message.SerializeToString()])


@lru_cache(maxsize=4096, typed=True)
def _attribute(key: str, value: Value, max_length: int | None) -> bytes:
    """A span that has only this attribute. Most are the same from span to span."""
    pair = KeyValue(key=key, value=_any_value(value, max_length))
    return trace_pb2.Span(attributes=[pair]).SerializeToString()


def _any_value(value: Value, max_length: int | None) -> AnyValue:
    if isinstance(value, str):
        return AnyValue(string_value=value[:max_length])
    if isinstance(value, bool):
        return AnyValue(bool_value=value)
    if isinstance(value, int):
        return AnyValue(int_value=value)
    if isinstance(value, float):
        return AnyValue(double_value=value)
    return AnyValue(array_value=ArrayValue(values=[_any_value(item, max_length) for item in value]))
