"""Read OTLP/JSON, as the protocol, protobuf's own printers and Tempo's download write it."""

import base64
import re
from collections.abc import Mapping
from typing import Any

from agenteye._spans.foreign import ForeignSpan, SpanEvent
from agenteye._spans.formats.batch import (
    MALFORMED,
    Service,
    SpanBatch,
    cause_of,
    checked_id,
    checked_start,
    checked_time,
    has_remote_parent,
    service_in,
)

Data = Mapping[str, Any]

TOP_KEYS = ("resourceSpans", "resource_spans", "batches")
_SCOPE_SPANS = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans")
_SCOPE = ("scope", "instrumentationLibrary", "instrumentation_library")
_HEX = re.compile(r"[0-9a-fA-F]*")


def read_otlp_json(document: Any) -> SpanBatch:
    """The spans of one parsed export request. Raises ValueError, naming the cause, if it is not one."""
    batch = SpanBatch()
    try:
        for group in _first(document, *TOP_KEYS) or ():
            service = service_in(_attributes((group.get("resource") or {}).get("attributes")))
            for scope in _first(group, *_SCOPE_SPANS) or ():
                library = str((_first(scope, *_SCOPE) or {}).get("name") or "")
                for span in scope.get("spans") or ():
                    batch.add(_span, span, library, service)
    except MALFORMED as error:
        raise ValueError(f"not OTLP/JSON: {cause_of(error)}") from None
    return batch


def _span(span: Data, library: str, service: Service) -> ForeignSpan:
    status = span.get("status") or {}
    start_ns = checked_start(_time(span, "startTimeUnixNano", "start_time_unix_nano"))
    parent_id = _hex(_first(span, "parentSpanId", "parent_span_id"), 16)
    return ForeignSpan(
        name=str(span.get("name") or ""),
        library=library,
        trace_id=checked_id(_hex(_first(span, "traceId", "trace_id"), 32), 32),
        span_id=checked_id(_hex(_first(span, "spanId", "span_id"), 16), 16),
        parent_span_id=checked_id(parent_id, 16) if parent_id.strip("0") else None,
        start_ns=start_ns,
        end_ns=_time(span, "endTimeUnixNano", "end_time_unix_nano"),
        attributes=_attributes(span.get("attributes")),
        events=[_event(event, start_ns) for event in span.get("events") or ()],
        failed=status.get("code") in (2, "2", "STATUS_CODE_ERROR"),
        status_message=str(status.get("message") or ""),
        server=span.get("kind") in (2, "2", "SPAN_KIND_SERVER"),
        environment=service.environment,
        process=service.process,
        remote_parent=has_remote_parent(int(span.get("flags") or 0)),
    )


def _event(event: Data, start_ns: int) -> SpanEvent:
    time_ns = _time(event, "timeUnixNano", "time_unix_nano") or start_ns
    return SpanEvent(str(event.get("name")), time_ns, _attributes(event.get("attributes")))


def _first(data: Data, *spellings: str) -> Any:
    for key in spellings:
        if (value := data.get(key)) is not None:
            return value
    return None


def _hex(id_: str | None, length: int) -> str:
    # The protocol says hex, but protobuf's own printers write base64.
    if not id_ or (_HEX.fullmatch(id_) and len(id_) != (4 * length + 5) // 6):
        return (id_ or "").lower()
    return base64.urlsafe_b64decode(id_ + "==").hex()


def _time(data: Data, *spellings: str) -> int:
    return checked_time(_integer(_first(data, *spellings) or 0))


def _integer(value: Any) -> int:
    if isinstance(value, dict):  # JavaScript's protobuf writes the two halves of a 64-bit integer.
        return int(value["high"]) << 32 | int(value["low"]) & 0xFFFFFFFF
    return int(value)


def _attributes(pairs: Any) -> dict[str, Any]:
    return {str(pair["key"]): _value(pair.get("value") or {}) for pair in pairs or () if "key" in pair}


def _value(any_value: Data) -> Any:
    for key, value in any_value.items():
        if value is None:
            continue
        if key in ("stringValue", "string_value", "boolValue", "bool_value", "bytesValue", "bytes_value"):
            return value
        if key in ("intValue", "int_value"):
            return _integer(value)
        if key in ("doubleValue", "double_value"):
            return float(value)
        if key in ("arrayValue", "array_value"):
            return [_value(item or {}) for item in value.get("values") or ()]
        if key in ("kvlistValue", "kvlist_value"):
            return _attributes(value.get("values"))
    return None
