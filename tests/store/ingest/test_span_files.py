"""Spans import the same from every file that people get them in."""

import gzip
import json
from pathlib import Path

import pytest
from google.protobuf import json_format
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from agenteye._store.database import Store
from agenteye._store.ingest.importing import Import
from tests.commands import rows, run

CHAT = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "gpt-4o",
    "gen_ai.request.temperature": 0.5,
    "gen_ai.response.finish_reasons": ["stop"],
    "gen_ai.usage.input_tokens": 1000,
}


@pytest.fixture(scope="module")
def spans():
    provider = TracerProvider(resource=Resource({"deployment.environment.name": "production"}))
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    span = provider.get_tracer("app").start_as_current_span
    with span("invoke_agent desk", attributes={"gen_ai.conversation.id": "c"}):
        with span("chat gpt-4o", attributes=CHAT):
            pass
        with span("execute_tool track") as tool:
            tool.record_exception(KeyError("Grüße"))
            tool.set_status(StatusCode.ERROR)
    return exporter.get_finished_spans()


def protobuf(spans):
    return encode_spans(spans).SerializeToString()


def otlp(spans, **options):
    return json_format.MessageToJson(encode_spans(spans), **options)


def tempo(spans):
    renamed = otlp(spans).replace("resourceSpans", "batches").replace('"scope"', '"instrumentationLibrary"')
    return renamed.replace("scopeSpans", "instrumentationLibrarySpans")


def jaeger(spans):
    def tags(attributes):
        return [
            {"key": key, "value": json.dumps(value) if isinstance(value, tuple) else value}
            for key, value in attributes.items()
        ]

    def written(span):
        return {
            "traceID": f"{span.context.trace_id:x}",
            "spanID": f"{span.context.span_id:x}",
            "operationName": span.name,
            "references": span.parent and [{"refType": "CHILD_OF", "spanID": f"{span.parent.span_id:x}"}],
            "startTime": span.start_time // 1000,
            "duration": span.end_time // 1000 - span.start_time // 1000,
            "tags": tags({**span.attributes, "error": not span.status.is_ok}),
            "logs": [
                {"timestamp": it.timestamp // 1000, "fields": tags({"event": it.name, **it.attributes})}
                for it in span.events
            ],
            "processID": "p1",
        }

    processes = {"p1": {"tags": tags(spans[0].resource.attributes)}}
    return json.dumps(
        {"data": [{"traceID": "1", "spans": list(map(written, spans)), "processes": processes}]}
    )


FORMS = {
    "protobuf": protobuf,
    "gzipped protobuf": lambda spans: gzip.compress(protobuf(spans)),
    "the Collector's file exporter": lambda spans: b"".join(
        len(protobuf([span])).to_bytes(4) + protobuf([span]) for span in spans
    ),
    "JSON": otlp,
    "JSON after a blank line": lambda spans: "\n" + otlp(spans),
    "gzipped JSON": lambda spans: gzip.compress(otlp(spans).encode()),
    "field names and numbers": lambda spans: otlp(
        spans, preserving_proto_field_name=True, use_integers_for_enums=True
    ),
    "default values": lambda spans: otlp(spans, always_print_fields_with_no_presence=True, indent=None),
    "an unknown key first": lambda spans: '{"future": 1,' + otlp(spans, indent=None)[1:],
    "Tempo": tempo,
    "Tempo's API": lambda spans: f'{{"trace": {otlp(spans)}}}',
    "Jaeger": jaeger,
    "console": lambda spans: "".join(span.to_json() + "\r\n" for span in spans),
    "console among prints": lambda spans: "".join(f"Working...\n{span.to_json()}\n" for span in spans),
}


def imported(home, data):
    path = home.with_name("spans")
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    with Store(home) as store:
        job = Import(store, content=True)
        job.run([path])
    return job


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_events(home, spans, form):
    assert imported(home, FORMS[form](spans)).refused == []
    events = {event["type"]: event for event in map(json.loads, run("export", "c").stdout.splitlines())}
    assert len(events) == 6
    assert {(it["session_id"], it["agent_id"], it["environment"]) for it in events.values()} == {
        ("c", "desk", "production")
    }
    assert events["model_request"]["temperature"] == 0.5
    assert (events["model_response"]["input_tokens"], events["model_response"]["stop_reason"]) == (
        1000,
        "stop",
    )
    assert events["tool_result"]["error"] == "KeyError: 'Grüße'"
    assert events["tool_result"]["parent_span_id"] == f"{spans[-1].context.span_id:016x}"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"traceId": "abc"}, "'abc' is not 32 hex"),
        ({"startTimeUnixNano": "soon"}, "soon"),
        ({"startTimeUnixNano": None}, "start time is missing"),
    ],
)
def test_a_malformed_span_costs_only_itself_and_is_reported(tmp_path, spans, change, cause):
    document = json.loads(otlp(spans))
    chat, tool, _ = document["resourceSpans"][0]["scopeSpans"][0]["spans"]
    tool.update(change)
    chat["endTimeUnixNano"] = None
    chat["attributes"][-1]["value"] = {"future": 7, "stringValue": None, "intValue": "1000"}
    (tmp_path / "spans.json").write_text(json.dumps(document))
    summary = run("import", tmp_path / "spans.json").stdout
    assert "Skipped 1 malformed span" in summary
    assert cause in summary
    assert [(it["input_tokens"], it["tool_calls"]) for it in rows("sessions")] == [(1000, 0)]


def test_logs_and_metrics_are_named(home):
    logs = LogsData(resource_logs=[{"scope_logs": [{"log_records": [{"time_unix_nano": 1}]}]}])
    assert "holds OTLP logs" in imported(home, json_format.MessageToJson(logs)).refused[0]
    assert "holds OTLP metrics" in imported(home, '{"resourceMetrics": []}').refused[0]
    assert "logs or metrics" in imported(home, logs.SerializeToString()).refused[0]


def test_a_download_from_a_real_jaeger_keeps_its_span_events():
    """A Strands run, sent to Jaeger 1.31 over Thrift. Its messages are all in span events."""
    run("import", "--content", Path(__file__).with_name("jaeger-download.json"))
    [turn] = rows("turns")
    assert (turn["input"], turn["input_tokens"]) == ("What is the weather in Paris?", 250)
