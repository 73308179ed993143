"""With only the SDK's own processors, spans skip its bookkeeping. Nobody may be able to tell."""

import copy
import json
from contextlib import nullcontext, suppress

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import Span, _TracerConfig
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import NonRecordingSpan, SpanContext, StatusCode, TraceFlags, TraceState

import agenteye
from agenteye.otel._deferred import DeferredSpan
from tests.otel.conftest import App

USES = {
    "none": lambda span: None,
    "read": lambda span: (span.name, dict(span.attributes), span.kind, span.end_time is None, span.events),
    "inspect": lambda span: (isinstance(span, Span), span.is_recording(), span.parent is None),
    "copy": lambda span: copy.copy(span).name,
    "attribute": lambda span: span.set_attributes({"mine": 1, "gen_ai.agent.name": "renamed"}),
    "event": lambda span: span.add_event("seen", {"n": 1}, timestamp=5),
    "link": lambda span: span.add_link(SpanContext(7, 8, True)),
    "status": lambda span: span.set_status(StatusCode.ERROR, "mine"),
    "rename": lambda span: span.update_name("mine"),
    "end": lambda span: (span.end(), span.is_recording()),
}


def described(spans):
    """All that a back end is sent, but for the ids and times."""
    if not spans:
        return []
    [resource] = encode_spans(spans).resource_spans
    [scope] = resource.scope_spans
    for span, sent in zip(spans, scope.spans, strict=True):
        for name in "trace_id", "span_id", "parent_span_id", "start_time_unix_nano", "end_time_unix_nano":
            sent.ClearField(name)
        sent.attributes.sort(key=lambda attribute: attribute.key)
        assert json.loads(span.to_json())["name"] == sent.name
    return str(scope), [(span.context.trace_flags, span._instrumentation_info) for span in spans]


def observed(watched, use, own_exporter=False, flags=None):
    app, ours = App(watched), InMemorySpanExporter()
    bridge = app.install(exporter=ours if own_exporter else None, export_content=True)
    caller = flags and NonRecordingSpan(SpanContext(1, 2, True, TraceFlags(flags), TraceState([("a", "b")])))
    with trace.use_span(caller) if caller else nullcontext(), agenteye.agent("a", session_id="s", goal="g"):
        with suppress(KeyError), agenteye.tool("t", tool_call_id="c", input={"q": 1}, tenant="acme"):
            span = trace.get_current_span()
            assert flags or (type(span) is DeferredSpan) is not watched
            seen = [use(span)]
            raise KeyError("the error")
        untouched = trace.get_current_span()
    seen += use(span), use(untouched)  # As by a task that outlives its scope.
    assert bridge.flush(60)
    return seen, described(app.spans), described(ours.get_finished_spans())


@pytest.mark.parametrize("own_exporter", [False, True])
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_whatever_the_app_does_with_a_span(use, own_exporter):
    assert observed(False, use, own_exporter) == observed(True, use, own_exporter)


@pytest.mark.parametrize("flags", [0x01, 0x03, 0x81])
def test_under_a_remote_caller(flags):
    assert observed(False, USES["none"], flags=flags) == observed(True, USES["none"], flags=flags)


def test_a_tracer_that_the_app_switches_off_makes_no_spans(app, events):
    app.install(import_spans=False)
    app.provider._set_tracer_configurator(tracer_configurator=lambda scope: _TracerConfig(is_enabled=False))
    with agenteye.agent("a"):
        pass
    assert (len(events), app.spans) == (2, ())
