"""The bridge's own exporter, behind the SDK's batching."""

from collections.abc import Sequence

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from agenteye._base.threads import signals_blocked, signals_blocked_also_at_fork
from agenteye._record.stats import counts
from agenteye.otel._sdk import queue_of

# Reasons in `stats()`.
QUEUE_FULL, EXPORT_FAILED = "span_queue_full", "span_export_failed"


class Export:
    def __init__(self, exporter: SpanExporter) -> None:
        self._exporter = exporter
        self._tally = _Tally(exporter)
        with signals_blocked_also_at_fork():
            self._batch = BatchSpanProcessor(self._tally)
        self._queue = queue_of(self._batch)
        self._queued = 0  # Spans that were sent, less those known to have been dropped.
        self._has_dropped = False  # Since the last flush.
        self._is_newly_forked = False

    def send(self, span: ReadableSpan) -> None:
        if not span.context.trace_flags.sampled:
            return
        queue = self._queue
        if queue is not None and len(queue) == queue.maxlen:
            counts.drop(QUEUE_FULL)
            self._has_dropped = True
        else:
            self._queued += 1
        if self._is_newly_forked:  # Under uWSGI, which runs no hooks, the SDK restarts its thread only now.
            self._is_newly_forked = False
            with signals_blocked():
                self._batch.on_end(span)
        else:
            self._batch.on_end(span)

    def flush(self) -> bool:
        """Export the queue, and tell whether every span since the last flush has been delivered."""
        queued, tally = self._queued, self._tally
        self._batch.force_flush()
        # Where the queue cannot be seen, its losses show only now.
        # And one that was seen to be full may have been emptied just in time.
        correction = max(queued - tally.taken, 0) + min(self._queued - tally.taken, 0)
        if correction:
            counts.dropped[QUEUE_FULL] = counts.dropped.get(QUEUE_FULL, 0) + correction
            self._queued -= correction
            self._has_dropped |= correction > 0
        delivered = not (self._has_dropped or tally.has_failed)
        self._has_dropped = tally.has_failed = False
        return delivered

    def forked(self) -> None:
        self._queued = self._tally.taken  # The SDK empties the queue that a child inherits.
        self._has_dropped = self._tally.has_failed = False
        self._is_newly_forked = True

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
        self.taken = 0
        self.has_failed = False

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = SpanExportResult.FAILURE
        try:
            result = self._exporter.export(spans)
        finally:
            self.taken += len(spans)
            if result is SpanExportResult.FAILURE:
                self.has_failed = True
                for _ in spans:
                    counts.drop(EXPORT_FAILED)
        return result
