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
from agenteye._spans.outbound import SpanDraft, Value, text

_LENGTH_DELIMITED = 2  # The wire type of strings and messages.

# The classes are slow to look these up.
_CLIENT, _INTERNAL = trace_pb2.Span.SPAN_KIND_CLIENT, trace_pb2.Span.SPAN_KIND_INTERNAL
_SPANS = trace_pb2.ScopeSpans.SPANS_FIELD_NUMBER
_ATTRIBUTES = trace_pb2.Span.ATTRIBUTES_FIELD_NUMBER
_VALUE = KeyValue.VALUE_FIELD_NUMBER
_STRING_VALUE = AnyValue.STRING_VALUE_FIELD_NUMBER


class Placement(NamedTuple):
    """Where and when a span is. A root's `parent_id` is empty."""

    trace_id: bytes
    span_id: bytes
    parent_id: bytes
    start_ns: int
    end_ns: int


@dataclass(slots=True)
class EncodedSpan:
    """One of a scope's spans, with its tag and length."""

    pieces: list[bytes]
    size: int

    def __len__(self) -> int:
        return self.size


def encode_request(resource: Mapping[str, str], spans: list[EncodedSpan]) -> list[bytes]:
    """The pieces of a request."""
    group = trace_pb2.ResourceSpans()
    for key, value in resource.items():
        group.resource.attributes.add(key=text(key)).value.string_value = text(value)
    scope = trace_pb2.ScopeSpans(scope=InstrumentationScope(name="agenteye", version=__version__))
    size = sum(span.size for span in spans)
    head = scope.SerializeToString()
    head = group.SerializeToString() + _field_header(group.SCOPE_SPANS_FIELD_NUMBER, len(head) + size) + head
    head = _field_header(ExportTraceServiceRequest.RESOURCE_SPANS_FIELD_NUMBER, len(head) + size) + head
    pieces = [head]
    for span in spans:
        pieces += span.pieces
    return pieces


def encode_span(
    span: SpanDraft, place: Placement, prompt: Mapping[str, list[bytes]], max_length: int | None = None
) -> EncodedSpan:
    """`prompt` has further attributes, as pieces of UTF-8. `max_length` is the most characters in any."""
    message = trace_pb2.Span(
        trace_id=place.trace_id,
        span_id=place.span_id,
        parent_span_id=place.parent_id,
        name=span.name,
        kind=_CLIENT if span.client else _INTERNAL,
        start_time_unix_nano=place.start_ns,
        end_time_unix_nano=place.end_ns,
    )
    if span.failed:
        message.status.code = trace_pb2.Status.STATUS_CODE_ERROR
        message.status.message = span.status_message
    labels = span.attributes | span.fields
    if max_length is not None:
        labels = {key: _cut(value, max_length) for key, value in labels.items()}
        prompt = {key: [b"".join(utf8).decode()[:max_length].encode()] for key, utf8 in prompt.items()}
    own = [*map(_attribute, labels, labels.values()), message.SerializeToString()]
    for key, content in (span.content or {}).items():
        own.append(_string_attribute(key, content[:max_length]))
    pieces = [b"".join(own)]
    size = len(pieces[0])
    for key, utf8 in prompt.items():
        length = sum(map(len, utf8))
        header = _string_header(key, length)
        pieces += header, *utf8
        size += len(header) + length
    header = _field_header(_SPANS, size)
    return EncodedSpan([header, *pieces], len(header) + size)


@lru_cache(maxsize=4096)
def _field_header(number: int, size: int) -> bytes:
    """The tag and length before what is encoded already, which the classes would copy thrice."""
    header = bytearray([number << 3 | _LENGTH_DELIMITED])
    while size > 0x7F:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    header.append(size)
    return bytes(header)


def _attribute_header(key: str, size: int) -> bytes:
    """All of a span's attribute that comes before its `AnyValue` of so many bytes."""
    header = _key(key) + _field_header(_VALUE, size)
    return _field_header(_ATTRIBUTES, len(header) + size) + header


@lru_cache(maxsize=4096)
def _string_header(key: str, size: int) -> bytes:
    header = _field_header(_STRING_VALUE, size)
    return _attribute_header(key, len(header) + size) + header


@lru_cache(maxsize=4096)
def _key(key: str) -> bytes:
    return KeyValue(key=key).SerializeToString()


def _string_attribute(key: str, value: str) -> bytes:
    utf8 = value.encode()
    return _string_header(key, len(utf8)) + utf8


@lru_cache(maxsize=4096, typed=True)
def _attribute(key: str, value: Value) -> bytes:
    """A span that has only this attribute. Most are the same from span to span."""
    if isinstance(value, str):
        return _string_attribute(key, value)
    encoded = _any_value(value).SerializeToString()
    return _attribute_header(key, len(encoded)) + encoded


def _any_value(value: bool | int | float | tuple[str, ...]) -> AnyValue:
    if isinstance(value, bool):
        return AnyValue(bool_value=value)
    if isinstance(value, int):
        return AnyValue(int_value=value)
    if isinstance(value, float):
        return AnyValue(double_value=value)
    return AnyValue(array_value=ArrayValue(values=[AnyValue(string_value=item) for item in value]))


def _cut(value: Value, max_length: int) -> Value:
    if isinstance(value, tuple):
        return tuple(item[:max_length] for item in value)
    return value[:max_length] if isinstance(value, str) else value
