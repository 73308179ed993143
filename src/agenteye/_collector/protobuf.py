"""Write OTLP's `ExportTraceServiceRequest`, with the generated classes.

Protobuf reads messages that are written one after another as one message. So a request is a list of pieces,
of which those that repeat are encoded only once.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, InstrumentationScope, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from agenteye._base.version import __version__
from agenteye._model.genai.outbound import SpanDraft, Value, text

_LENGTH_DELIMITED = 2  # The wire type of strings and messages.


class Placement(NamedTuple):
    """Where and when a span is. A root's `parent_id` is empty."""

    trace_id: bytes
    span_id: bytes
    parent_id: bytes
    start_ns: int
    end_ns: int


@dataclass(slots=True)
class EncodedSpan:
    pieces: list[bytes]

    def __len__(self) -> int:
        return sum(map(len, self.pieces))


def encode_request(resource: Mapping[str, str], spans: list[EncodedSpan]) -> list[bytes]:
    """The pieces of a request."""
    group = trace_pb2.ResourceSpans()
    for key, value in resource.items():
        group.resource.attributes.add(key=text(key)).value.string_value = text(value)
    scope = trace_pb2.ScopeSpans(scope=InstrumentationScope(name="agenteye", version=__version__))
    pieces = [scope.SerializeToString()]
    for span in spans:
        pieces += _as_field(scope.SPANS_FIELD_NUMBER, span.pieces)
    pieces = [group.SerializeToString(), *_as_field(group.SCOPE_SPANS_FIELD_NUMBER, pieces)]
    return _as_field(ExportTraceServiceRequest.RESOURCE_SPANS_FIELD_NUMBER, pieces)


def encode_span(
    span: SpanDraft, place: Placement, prompt: Mapping[str, list[bytes]], max_length: int | None = None
) -> EncodedSpan:
    """`prompt` has further attributes, as pieces of UTF-8. `max_length` is the most characters in any."""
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
    for key, content in (span.content or {}).items():
        message.attributes.add(key=key).value.string_value = content[:max_length]
    labels = [_attribute(key, value, max_length) for key, value in (span.attributes | span.fields).items()]
    pieces = [b"".join(labels), message.SerializeToString()]
    for key, utf8 in prompt.items():
        if max_length is not None:
            utf8 = [b"".join(utf8).decode()[:max_length].encode()]
        value = _as_field(KeyValue.VALUE_FIELD_NUMBER, _as_field(AnyValue.STRING_VALUE_FIELD_NUMBER, utf8))
        pieces += _as_field(message.ATTRIBUTES_FIELD_NUMBER, [KeyValue(key=key).SerializeToString(), *value])
    return EncodedSpan(pieces)


def _as_field(number: int, pieces: list[bytes]) -> list[bytes]:
    """Put a field's tag and length before what is encoded already, which the classes would copy thrice."""
    return [_field_header(number, sum(map(len, pieces))), *pieces]


@lru_cache(maxsize=4096)
def _field_header(number: int, size: int) -> bytes:
    header = bytearray([number << 3 | _LENGTH_DELIMITED])
    while size > 0x7F:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*header, size])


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
