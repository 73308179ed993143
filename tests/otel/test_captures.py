"""The frameworks' captures, played through the SDK into the live bridge."""

import pytest
from opentelemetry import trace
from opentelemetry.trace import SpanContext, SpanKind, StatusCode, TraceFlags

from tests.otel.conftest import App
from tests.spans.counting import assert_matches_truth
from tests.spans.framework_captures import TRUTH, spans_of


def play(app, spans, told_late, after_start):
    """With `told_late`, a span starts with no more than the session, and gets the rest as it ends."""
    live = {}
    moments = [(it.start_ns, 0, -it.end_ns, it) for it in spans] + [
        (it.end_ns, 1, -it.start_ns, it) for it in spans
    ]
    for time_ns, is_end, _, span in sorted(moments, key=lambda moment: moment[:3]):
        if is_end:
            made = live[span.span_id]
            made.set_attributes(span.attributes)
            for event in span.events:
                made.add_event(event.name, event.attributes, event.time_ns)
            if span.failed:
                made.set_status(StatusCode.ERROR, span.status_message)
            made.end(time_ns)
            continue
        parent = live.get(span.parent_span_id, trace.INVALID_SPAN)
        if span.parent_span_id and span.parent_span_id not in live:
            ids = int(span.trace_id, 16), int(span.parent_span_id, 16)
            parent = trace.NonRecordingSpan(SpanContext(*ids, True, TraceFlags(TraceFlags.SAMPLED)))
        early = {
            key: value
            for key, value in span.attributes.items()
            if not told_late or "session" in key or "conversation" in key
        }
        kind = SpanKind.SERVER if span.server else SpanKind.INTERNAL
        tracer = app.provider.get_tracer(span.library)
        live[span.span_id] = tracer.start_span(
            span.name, trace.set_span_in_context(parent), kind, early, (), time_ns
        )
        after_start()


@pytest.mark.parametrize("slow", [False, True], ids=["quick", "openers written early"])
@pytest.mark.parametrize("told_late", [False, True], ids=["told at the start", "told at the end"])
@pytest.mark.parametrize("name", TRUTH)
def test_a_capture_gives_its_true_counts_live(events, name, told_late, slow):
    app = App()
    bridge = app.install(import_content=True)
    play(app, spans_of(name), told_late, lambda: slow and bridge.flush(60))
    assert_matches_truth(events, TRUTH[name])
