"""Real back ends understand our spans."""

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

import agenteye
from agenteye.otel import install
from tests.backends import Sink, phoenix, rotel


def send_a_run(traces_url):
    bridge = install(exporter=OTLPSpanExporter(traces_url, timeout=120), export_content=True)
    with agenteye.agent("planner", goal="Refund order 42", session_id="run-1"):
        with agenteye.model(
            "claude-sonnet-4-6", messages=[{"role": "user", "content": "Grüße, 请退款"}]
        ) as call:
            call.response("Looking it up.")
            call.usage(
                input_tokens=10, output_tokens=5, cache_read_input_tokens=900, cache_creation_input_tokens=90
            )
        with pytest.raises(KeyError), agenteye.tool("lookup", input={"order": 42}):
            raise KeyError(42)
    assert bridge.flush(120)


def test_rotel_forwards_our_spans(events):
    with Sink() as sink, rotel(sink) as url:
        send_a_run(f"{url}/v1/traces")
        spans = sink.wait_for_spans(3)
    assert {(span.trace_id, span.span_id, span.parent_span_id) for span in spans} == {
        (event["trace_id"], event["span_id"], event.get("parent_span_id", "")) for event in events
    }
    assert [(span.name, span.failed) for span in spans] == [
        ("chat claude-sonnet-4-6", False),
        ("execute_tool lookup", True),
        ("invoke_agent planner", False),
    ]
    assert "Grüße, 请退款" in spans[0].attributes["gen_ai.input.messages"]


def test_phoenix_shows_agent_model_and_tool_with_session_tokens_and_messages():
    with phoenix() as server:
        send_a_run(server.traces_url)
        spans = {span["span_kind"]: span for span in server.wait_for_spans(3)}
    assert spans.keys() == {"AGENT", "LLM", "TOOL"}
    assert {span["attributes"]["session.id"] for span in spans.values()} == {"run-1"}
    assert spans["LLM"]["parent_id"] == spans["TOOL"]["parent_id"] == spans["AGENT"]["context"]["span_id"]
    assert (spans["TOOL"]["status_code"], spans["TOOL"]["attributes"]["tool.name"]) == ("ERROR", "lookup")
    expected = {
        "llm.token_count.prompt": 1000,
        "llm.token_count.completion": 5,
        "llm.token_count.prompt_details.cache_read": 900,
        "llm.token_count.prompt_details.cache_write": 90,
        "llm.input_messages.0.message.content": "Grüße, 请退款",
        "llm.output_messages.0.message.content": "Looking it up.",
    }
    assert {key: spans["LLM"]["attributes"].get(key) for key in expected} == expected
