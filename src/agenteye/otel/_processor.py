"""The span processor, whose life is also the bridge's."""

import atexit
import os
import threading
from collections.abc import Callable
from multiprocessing import parent_process
from multiprocessing.util import Finalize, register_after_fork

from opentelemetry.context import Context, get_current
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, Tracer, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter

from agenteye._base import fork
from agenteye._base.interruptions import raise_if_interruption
from agenteye._base.log import warn
from agenteye._base.threads import start_thread
from agenteye._record import recorder, settings
from agenteye._record.place import current
from agenteye._spans.formats.batch import environment_in
from agenteye.otel._context import SCOPE_KEY, place_in
from agenteye.otel._emitter import Emitter
from agenteye.otel._export import Export
from agenteye.otel._guard import BridgeGuard
from agenteye.otel._importer import Importer
from agenteye.otel._sampler import SamplerWatch
from agenteye.otel._sdk import library_of, provider_holding
from agenteye.otel._stamp import stamp
from agenteye.otel._tracer import SCOPE, StepTracer

CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
CONTENT_ON_SPANS = "SPAN_ONLY", "SPAN_AND_EVENT"
EXIT_SECONDS = 10

_guard = BridgeGuard()
_importer = Importer(_guard)
_emitter = Emitter(_guard, _importer)
_active: "AgentEyeSpanProcessor | None" = None


class AgentEyeSpanProcessor(SpanProcessor):
    """The bridge, for wiring by hand: `provider.add_span_processor(AgentEyeSpanProcessor(exporter))`.

    It takes over from any earlier one. The arguments are those of `install()`.
    """

    def __init__(
        self,
        exporter: SpanExporter | None = None,
        *,
        export_events: bool = True,
        export_content: bool | None = None,
        import_spans: bool = True,
        import_content: bool = False,
        keep_unsampled: bool = True,
        tracer_provider: TracerProvider | None = None,
    ) -> None:
        if exporter is not None and not callable(getattr(exporter, "export", None)):
            raise TypeError(f"exporter must be a SpanExporter, not {type(exporter).__name__}")
        if export_content is None:
            export_content = os.environ.get(CONTENT_VARIABLE, "").strip().upper() in CONTENT_ON_SPANS
        self.export = Export(exporter) if exporter is not None and export_events else None
        self.export_content = export_content
        self.import_spans = import_spans
        self._export_events = export_events
        self._tracer: StepTracer | None = None
        self._keep_unsampled = keep_unsampled
        self._sampler_watch: SamplerWatch | None = None
        self._stamps_environment = True
        self._joined = False
        if _active is not None:
            _active._leave_provider()
        if tracer_provider is not None:
            self._join(tracer_provider)
        _activate(self, import_content)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        library = library_of(span)
        if self is not _active or library == SCOPE.name:
            return
        try:
            if not self._joined:
                self.tracer()
            context = get_current() if parent_context is None else parent_context
            place = current() or (place_in(context) if SCOPE_KEY in context else None)
            if place is not None:
                stamp(span, place, self._stamps_environment)
            if self.import_spans:
                _importer.start(span, library, place, context)
        except Exception as error:  # SDK 1.45 would pass it on to the app.
            raise_if_interruption(error)
            warn("span", "the OpenTelemetry bridge failed on the span %r: %r", span.name, error)

    def on_end(self, span: ReadableSpan) -> None:
        library = library_of(span)
        if self is _active and self.import_spans and library != SCOPE.name:
            try:
                _importer.end(span, library)
            except Exception as error:
                raise_if_interruption(error)
                warn("span", "the OpenTelemetry bridge failed on the span %r: %r", span.name, error)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        export = self.export
        return export is None or _within(timeout_millis / 1000, export.flush)

    def shutdown(self) -> None:
        self._deactivate()
        export, self.export = self.export, None
        if export is not None:
            export.shutdown()

    def uninstall(self) -> None:
        """End open spans, export what is queued, and switch off. The SDK cannot remove a processor."""
        if self is _active:
            settings.set_service_environment(None)
        self._deactivate()
        self._stop_export()

    def tracer(self) -> StepTracer | None:
        """What starts the events' spans, if they are to have any."""
        if not self._joined:
            self._join(provider_holding(self))
        return self._tracer

    def flush_provider(self, timeout: float) -> bool:
        tracer, export = self._tracer, self.export
        if tracer is None:
            return True
        millis = int(min(timeout, threading.TIMEOUT_MAX) * 1000)
        # Ours first: the SDK gives up on the rest once one processor is slow.
        return _within(
            timeout, lambda: all([not export or export.flush(), tracer.provider.force_flush(millis)])
        )

    def leave(self) -> None:
        """At exit. The app's processors are the app's to flush, except in a worker, where nobody would."""

        def flush() -> bool:
            if export is not None:
                export.flush()
            if tracer is not None and parent_process() is not None:
                tracer.provider.force_flush(EXIT_SECONDS * 1000)
            return True

        tracer, export = self._tracer, self.export
        if not _within(EXIT_SECONDS, flush):
            self.export = None  # Or the provider's shutdown would wait for it all over again.

    def _join(self, provider: TracerProvider | None) -> None:
        if provider is None:
            warn("provider", "AgentEyeSpanProcessor has not been added to a tracer provider")
        else:
            if self.import_spans:
                self._sampler_watch = SamplerWatch(provider, self._keep_unsampled)
            environment = environment_in(provider.resource.attributes)
            settings.set_service_environment(environment)
            self._stamps_environment = environment is None
            tracer = provider.get_tracer(SCOPE.name, SCOPE.version)
            if self._export_events and isinstance(tracer, Tracer):  # Not if the SDK is disabled.
                self._tracer = StepTracer(provider, tracer, AgentEyeSpanProcessor)
        self._joined = True

    def _deactivate(self) -> None:
        global _active
        if self is _active:
            recorder.set_listener(None)
            _end_open_work()
            _importer.stop()
            self._leave_provider()
            _active = None

    def _leave_provider(self) -> None:
        watch, self._sampler_watch = self._sampler_watch, None
        if watch is not None:
            watch.remove()

    def _stop_export(self) -> None:
        export, self.export = self.export, None
        if export is not None:
            export.stop()


def _activate(processor: AgentEyeSpanProcessor, import_content: bool) -> None:
    global _active
    earlier, _active = _active, processor
    _emitter.options = processor
    _importer.keep_content(import_content)
    recorder.set_listener(_emitter)
    if earlier is not None:
        earlier._stop_export()
    # Exit hooks run newest first, and this one must run before the provider's.
    atexit.unregister(_at_exit)
    atexit.register(_at_exit)


def _end_open_work() -> None:
    _importer.drain(last_chance=True)  # A call that was held back may be the answer to an open request.
    _emitter.end_open_steps()


def _at_exit() -> None:
    if _active is not None:
        _end_open_work()
        _active.leave()


def _forked() -> None:
    _guard.reset()
    _importer.forked()
    _emitter.forked()
    if _active is not None and _active.export is not None:
        _active.export.forked()


def _at_worker_exit(_: object) -> None:
    """A `multiprocessing` worker skips `atexit`, and starts with no finalizers."""
    Finalize(None, _at_exit, exitpriority=-50)


def _within(seconds: float, work: Callable[[], bool]) -> bool:
    """Whether `work` succeeds in time. The SDK's flushes ignore their timeouts."""
    results: list[bool] = []
    done = threading.Event()

    def run() -> None:
        try:
            results.append(work())
        finally:
            done.set()

    if not start_thread(run, "agenteye-otel-flush"):
        return work()
    done.wait(min(seconds, threading.TIMEOUT_MAX))
    return results == [True]


fork.in_child(_forked)
_at_worker_exit(None)
register_after_fork(_emitter, _at_worker_exit)
