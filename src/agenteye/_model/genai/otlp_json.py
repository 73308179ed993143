"""Read OTLP/JSON."""

import base64
import re
from collections.abc import Mapping
from typing import Any

from agenteye._model.genai import names
from agenteye._model.genai.foreign import ForeignSpan, SpanEvent

_HEX = re.compile(r"[0-9a-fA-F]*")


def read_spans(document: Mapping[str, Any]) -> list[ForeignSpan]:
    """The spans of one parsed export request. Raises ValueError, naming the cause, if it is not one."""
    try:
        return [
            _span(span, (scope.get("scope") or {}).get("name") or "", resource)
            for group in document["resourceSpans"]
            for resource in [_attributes((group.get("resource") or {}).get("attributes"))]
            for scope in group.get("scopeSpans") or ()
            for span in scope.get("spans") or ()
        ]
    except KeyError as error:
        raise ValueError(f"not OTLP/JSON: {error} is missing") from None
    except (AttributeError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"not OTLP/JSON: {error}") from None


def _span(span: Mapping[str, Any], library: object, resource: Mapping[str, Any]) -> ForeignSpan:
    attributes, status = _attributes(span.get("attributes")), span.get("status") or {}
    described = {**resource, **attributes}
    environment = described.get(names.ENVIRONMENT) or described.get("deployment.environment")
    return ForeignSpan(
        name=str(span.get("name") or ""),
        library=str(library),
        trace_id=_id(span["traceId"], 32),
        span_id=_id(span["spanId"], 16),
        parent_span_id=_id(span["parentSpanId"], 16) if span.get("parentSpanId") else None,
        start_ns=_time(span["startTimeUnixNano"]),
        end_ns=_time(span.get("endTimeUnixNano", 0)),
        attributes=attributes,
        events=[_event(event, span) for event in span.get("events") or ()],
        failed=status.get("code") in (2, "STATUS_CODE_ERROR"),
        status_message=str(status.get("message") or ""),
        environment=environment if isinstance(environment, str) else None,
    )


def _event(event: Mapping[str, Any], span: Mapping[str, Any]) -> SpanEvent:
    time_ns = _time(event.get("timeUnixNano", span["startTimeUnixNano"]))
    return SpanEvent(str(event.get("name")), time_ns, _attributes(event.get("attributes")))


def _id(value: str, digits: int) -> str:
    # The protocol says hex, but protobuf's own JSON printer writes base64.
    found = value.lower() if _HEX.fullmatch(value) else base64.b64decode(value + "==").hex()
    if len(found) != digits:
        raise ValueError(f"the id {value!r} is not {digits} hex digits")
    return found


def _time(value: Any) -> int:
    if not 0 <= (nanoseconds := int(value)) < 2**64:
        raise ValueError(f"{value} is not a time in nanoseconds")
    return nanoseconds


def _attributes(pairs: Any) -> dict[str, Any]:
    return {str(pair["key"]): _value(pair.get("value") or {}) for pair in pairs or ()}


def _value(value: Mapping[str, Any]) -> Any:
    match next(iter(value.items()), None):
        case "intValue", number:
            return int(number)
        case "doubleValue", number:
            return float(number)
        case "arrayValue", array:
            return [_value(item) for item in array.get("values") or ()]
        case "kvlistValue", entries:
            return _attributes(entries.get("values"))
        case _, other:
            return other
    return None
