from functools import partial

import pytest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import agenteye.testing
from agenteye.otel import install
from tests.record import programs


class App:
    """A service with OpenTelemetry of its own."""

    def __init__(self, watched=False, **options):
        self.provider = TracerProvider(shutdown_on_exit=False, **options)
        self.exporter = InMemorySpanExporter()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        if watched:  # A processor of the app's own making may look at open spans, so none can be deferred.
            self.provider.add_span_processor(SpanProcessor())
        self.install = partial(install, self.provider)

    def span(self, name, attributes=None, library="app"):
        return self.provider.get_tracer(library).start_as_current_span(name, attributes=attributes)

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    def named(self, name):
        [span] = [span for span in self.spans if span.name == name]
        return span

    def tree(self):
        names = {span.context.span_id: span.name for span in self.spans}
        assert len(names) == len(self.spans)
        return sorted((span.name, names[span.parent.span_id] if span.parent else "") for span in self.spans)


@pytest.fixture(params=[False, True], ids=["stock processors", "custom processor"])
def make_app(request):
    return partial(App, request.param)


@pytest.fixture
def app(make_app):
    return make_app()


@pytest.fixture(autouse=True)
def events(_logged):
    with agenteye.testing.capture() as captured:
        yield captured
        install(TracerProvider(shutdown_on_exit=False), import_spans=False).uninstall()


@pytest.fixture
def run(tmp_path):
    return partial(programs.run, tmp_path)
