"""The bridge's own exporter, behind the SDK's batching."""

from collections.abc import Sequence

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult


class Export:
    def __init__(self, exporter: SpanExporter) -> None:
        self._exporter = exporter
        self._tally = _Tally(exporter)
        self._batch = BatchSpanProcessor(self._tally)
        self._sent = 0

    def send(self, span: ReadableSpan) -> None:
        if span.context.trace_flags.sampled:
            self._sent += 1
            self._batch.on_end(span)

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
