"""Read Jaeger's "Download JSON", where all that OpenTelemetry adds to a span is among its tags."""

from collections.abc import Mapping
from typing import Any

from agenteye._spans.foreign import ForeignSpan, SpanEvent
from agenteye._spans.formats.batch import (
    MALFORMED,
    SpanBatch,
    cause_of,
    checked_id,
    checked_start,
    checked_time,
    service_in,
)

Data = Mapping[str, Any]


def read_jaeger(document: Any) -> SpanBatch:
    """The spans of `{"data": [trace, ...]}`, or of one trace."""
    batch = SpanBatch()
    try:
        for trace in document.get("data", [document]):
            for span in trace["spans"]:
                batch.add(_span, span, trace.get("processes") or {})
    except MALFORMED as error:
        raise ValueError(f"not a download from Jaeger: {cause_of(error)}") from None
    return batch


def _span(span: Data, processes: Data) -> ForeignSpan:
    tags = _tags(span.get("tags"))
    process = span.get("process") or processes.get(span.get("processID", "")) or {}
    service = service_in({"service.name": process.get("serviceName"), **_tags(process.get("tags"))})
    start_ns = checked_start(int(span["startTime"]) * 1000)
    parents = [each["spanID"] for each in span.get("references") or () if each["refType"] == "CHILD_OF"]
    return ForeignSpan(
        name=str(span.get("operationName") or ""),
        library=str(tags.get("otel.scope.name") or tags.get("otel.library.name") or ""),
        trace_id=_id(span["traceID"], 32),
        span_id=_id(span["spanID"], 16),
        parent_span_id=_id(parents[0], 16) if parents else None,
        start_ns=start_ns,
        end_ns=checked_time(start_ns + int(span.get("duration") or 0) * 1000),
        attributes=tags,
        events=[_event(log) for log in span.get("logs") or ()],
        failed=tags.get("otel.status_code") == "ERROR" or tags.get("error") in (True, "true"),
        status_message=str(tags.get("otel.status_description") or ""),
        server=tags.get("span.kind") == "server",
        environment=service.environment,
        process=service.process,
    )


def _event(log: Data) -> SpanEvent:
    fields = _tags(log.get("fields"))
    name = fields.pop("event" if "event" in fields else "message", "")  # The Thrift exporters say "message".
    return SpanEvent(str(name), checked_time(int(log["timestamp"]) * 1000), fields)


def _tags(tags: Any) -> dict[str, Any]:
    return {str(tag["key"]): tag.get("value") for tag in tags or ()}


def _id(digits: str, length: int) -> str:
    return checked_id(digits.lower().zfill(length), length)  # Jaeger leaves leading zeros out.
