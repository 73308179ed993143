"""Read OTLP as protobuf. Unlike the rest of the model, this needs a package: opentelemetry-proto."""

import base64
from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status, TracesData

from agenteye._spans.foreign import ForeignSpan, SpanEvent
from agenteye._spans.formats.batch import (
    Service,
    SpanBatch,
    checked_id,
    checked_start,
    checked_time,
    has_remote_parent,
    service_in,
)

_ERROR, _SERVER = Status.STATUS_CODE_ERROR, Span.SPAN_KIND_SERVER


def read_otlp_protobuf(data: bytes) -> SpanBatch:
    """The spans of one export request. Raises ValueError if it is not one."""
    try:
        request = TracesData.FromString(data)  # On the wire it is an export request, and it imports faster.
    except DecodeError:
        raise ValueError("not an OTLP request of traces, in protobuf") from None
    batch = SpanBatch()
    for group in request.resource_spans:
        service = service_in(_attributes(group.resource.attributes))
        for scope in group.scope_spans:
            library = scope.scope.name
            for span in scope.spans:
                batch.add(_span, span, library, service)
    return batch


def _span(span: Span, library: str, service: Service) -> ForeignSpan:
    status, parent_id = span.status, span.parent_span_id.hex()
    start_ns = checked_start(span.start_time_unix_nano)
    return ForeignSpan(
        name=span.name,
        library=library,
        trace_id=checked_id(span.trace_id.hex(), 32),
        span_id=checked_id(span.span_id.hex(), 16),
        parent_span_id=checked_id(parent_id, 16) if parent_id.strip("0") else None,
        start_ns=start_ns,
        end_ns=checked_time(span.end_time_unix_nano),
        attributes=_attributes(span.attributes),
        events=[_event(event, start_ns) for event in span.events],
        failed=status.code == _ERROR,
        status_message=status.message,
        server=span.kind == _SERVER,
        environment=service.environment,
        process=service.process,
        remote_parent=has_remote_parent(span.flags),
    )


def _event(event: Span.Event, start_ns: int) -> SpanEvent:
    time_ns = checked_time(event.time_unix_nano) or start_ns
    return SpanEvent(event.name, time_ns, _attributes(event.attributes))


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    # Most values are text, which is quicker to read than to ask for.
    return {pair.key: pair.value.string_value or _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    field = value.WhichOneof("value")
    if field == "array_value":
        return [_value(item) for item in value.array_value.values]
    if field == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    if field == "bytes_value":
        return base64.b64encode(value.bytes_value).decode()  # As in OTLP/JSON.
    return field and getattr(value, field)
