"""Gather the spans of a file that a user imports, in whichever format it holds them."""

from collections.abc import Callable
from typing import Any

from agenteye._spans.foreign import ForeignSpan
from agenteye._spans.formats.batch import SpanBatch
from agenteye._spans.formats.console import read_console
from agenteye._spans.formats.jaeger import read_jaeger
from agenteye._spans.formats.otlp_json import TOP_KEYS, read_otlp_json

Reader = Callable[[Any], SpanBatch]

_OTHER_SIGNALS = {
    **dict.fromkeys(("resourceLogs", "resource_logs"), "logs"),
    **dict.fromkeys(("resourceMetrics", "resource_metrics"), "metrics"),
}
_FIRST_FIELD, _SECOND_FIELD = b"\n", b"\x12"  # Protobuf's tags. No JSON text holds the second.
_LENGTH_BYTES = 4  # The OpenTelemetry Collector's file exporter puts a length before each request.


class SpanFile:
    def __init__(self) -> None:
        self.spans: list[ForeignSpan] = []
        self.rejected: list[str] = []  # Why, for each span that is malformed.
        self.other_signals: set[str] = set()
        self.documents = 0

    def add_json(self, document: Any) -> None:
        """Take a document for which `is_telemetry` holds. Raises ValueError if it is malformed as a whole."""
        self.documents += 1
        document = _unwrapped(document)
        self.other_signals.update(signal for key, signal in _OTHER_SIGNALS.items() if key in document)
        if read := _reader_of(document):
            self._add(read(document))

    def add_protobuf(self, data: bytes) -> None:
        from agenteye._spans.formats.otlp_protobuf import read_otlp_protobuf  # Slow to import.

        self.documents += 1
        if data.startswith(_FIRST_FIELD):
            self._add(read_otlp_protobuf(data))
            return
        end = 0
        while end < len(data):
            start = end + _LENGTH_BYTES
            end = start + int.from_bytes(data[end:start])
            self._add(read_otlp_protobuf(data[start:end]))

    def why_nothing_is_imported(self) -> str:
        if self.spans or not (self.rejected or self.other_signals):
            return f"none of its {len(self.spans):,} spans is of an agent, a model or a tool"
        if self.other_signals:
            return f"it holds OTLP {' and '.join(sorted(self.other_signals))}, and only traces are imported"
        return f"it holds no valid span, so it may be of logs or metrics (record 1: {self.rejected[0]})"

    def _add(self, batch: SpanBatch) -> None:
        self.spans += batch.spans
        self.rejected += batch.rejected


def is_protobuf(head: bytes) -> bool:
    """Whether a file that begins so holds OTLP requests, bare or each after its length."""
    has_length = head[:1] < b"\t" and head[_LENGTH_BYTES:].startswith(_FIRST_FIELD)
    return (head.startswith(_FIRST_FIELD) or has_length) and _SECOND_FIELD in head


def is_telemetry(document: object) -> bool:
    """Whether a JSON value holds spans, logs or metrics in a format that we know."""
    if not isinstance(document, dict) or "session_id" in document:
        return False
    document = _unwrapped(document)
    return _reader_of(document) is not None or not document.keys().isdisjoint(_OTHER_SIGNALS)


def _unwrapped(document: dict[str, Any]) -> dict[str, Any]:
    """The query APIs of Tempo and Jaeger answer with OTLP/JSON under one more key."""
    match document:
        case {"trace": dict(inner)} | {"result": dict(inner)}:
            return inner
    return document


def _reader_of(document: dict[str, Any]) -> Reader | None:
    match document:
        case {"context": {"span_id": _}}:
            return read_console
        case {"data": [{"traceID": _}, *_]} | {"traceID": _, "spans": _}:
            return read_jaeger
    return None if document.keys().isdisjoint(TOP_KEYS) else read_otlp_json
