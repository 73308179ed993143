"""The bridge's own exporter, behind the SDK's batching."""

from collections.abc import Sequence

from opentelemetry.sdk.trace import ReadableSpan, SpanLimits
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.trace import Status, StatusCode

from agenteye._model.genai.outbound import Span


class Export:
    def __init__(self, exporter: SpanExporter) -> None:
        self._exporter = exporter
        self._tally = _Tally(exporter)
        self._batch = BatchSpanProcessor(self._tally)
        self._longest = SpanLimits().max_span_attribute_length
        self._sent = 0

    def send(self, span: ReadableSpan, draft: Span) -> None:
        """Queue a copy of an ended span. Only the copy has content, as every processor sees the original."""
        if not (span.context and span.context.trace_flags.sampled):
            return
        attributes = span.attributes.copy()  # type: ignore[attr-defined]
        status = span.status
        if content := draft.content:
            if self._longest is not None:
                content = {key: value[: self._longest] for key, value in content.items()}
            attributes.update(content)
            if draft.failed:
                status = Status(StatusCode.ERROR, draft.status_message or None)
        self._sent += 1
        self._batch.on_end(
            ReadableSpan(
                span.name,
                span.context,
                span.parent,
                span.resource,
                attributes,
                kind=span.kind,
                status=status,
                start_time=span.start_time,
                end_time=span.end_time,
                instrumentation_scope=span.instrumentation_scope,
            )
        )

    def flush(self) -> bool:
        """Export the queue, and tell whether every span since the last flush has been delivered."""
        sent = self._sent
        self._batch.force_flush()
        lost = max(sent - self._tally.delivered, 0)
        self._sent -= lost
        return not lost

    def forked(self) -> None:
        self._sent = self._tally.delivered  # The SDK empties the queue that a child inherits.

    def stop(self) -> None:
        """Export the queue and end the worker. The exporter stays usable, as for another `install()`."""
        self._batch.shutdown()  # type: ignore[no-untyped-call]

    def shutdown(self) -> None:
        self.stop()
        self._exporter.shutdown()


class _Tally(SpanExporter):
    """Counts deliveries, since the SDK reports neither a failed export nor a full queue."""

    def __init__(self, exporter: SpanExporter) -> None:
        self._exporter = exporter
        self.delivered = 0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = self._exporter.export(spans)
        if result is not SpanExportResult.FAILURE:
            self.delivered += len(spans)
        return result
