"""Read what the Python SDK's `ConsoleSpanExporter` prints. It does not name a span's library."""

import re
from collections.abc import Mapping
from typing import Any

from agenteye._base.quantities import micros_of
from agenteye._spans.foreign import ForeignSpan, SpanEvent
from agenteye._spans.formats.batch import (
    SpanBatch,
    checked_id,
    checked_start,
    checked_time,
    service_in,
)

_PRINTED = re.compile(rb'\{\n    "name": .*\n    "context": \{\n(?: .*\n)++\}')


def printed_spans(output: bytes | bytearray) -> list[bytes]:
    """The spans in a program's output, without whatever else it printed between them."""
    return _PRINTED.findall(output)


def read_console(document: Any) -> SpanBatch:
    """The one span of a printed object."""
    batch = SpanBatch()
    batch.add(_span, document)
    return batch


def _span(span: Mapping[str, Any]) -> ForeignSpan:
    status, resource = span.get("status") or {}, span.get("resource") or {}
    service = service_in(resource.get("attributes") or {})
    return ForeignSpan(
        name=str(span.get("name") or ""),
        library="",
        trace_id=_id(span["context"]["trace_id"], 32),
        span_id=_id(span["context"]["span_id"], 16),
        parent_span_id=_id(span["parent_id"], 16) if span.get("parent_id") else None,
        start_ns=checked_start(_time(span["start_time"])),
        end_ns=_time(span.get("end_time")),
        attributes=dict(span.get("attributes") or {}),
        events=[
            SpanEvent(str(event["name"]), _time(event["timestamp"]), dict(event.get("attributes") or {}))
            for event in span.get("events") or ()
        ],
        failed=status.get("status_code") == "ERROR",
        status_message=str(status.get("description") or ""),
        server=span.get("kind") == "SpanKind.SERVER",
        environment=service.environment,
        process=service.process,
    )


def _id(digits: str, length: int) -> str:
    return checked_id(digits.removeprefix("0x"), length)


def _time(text: str | None) -> int:
    if text is None:
        return 0
    return checked_time(micros_of(text) * 1000)
