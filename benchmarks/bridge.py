"""What feeding both pipelines costs, beside making the same spans with the plain SDK, and beside Langfuse."""

import json
import os
import sys
from contextlib import contextmanager
from functools import partial

from benchmarks import recording_contenders as peers
from benchmarks.harness import count_lines, expect_delivered, measure, report, table, time_runs
from benchmarks.workload import (
    EVENTS_PER_RUN,
    GOAL,
    MODEL,
    REPLY,
    TOOL_INPUT,
    TOOL_OUTPUT,
    runs,
    with_events,
    with_scopes,
)

SIZES = ("small", "chat", "large")
WARM_UP = 50
PLAIN, LANGFUSE = "plain SDK", "Langfuse"


def _exporter(url):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    return OTLPSpanExporter(endpoint=f"{url}/v1/traces")


def _provider(url):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(_exporter(url)))
    return provider


def same_spans(tracer):
    """The bridge's spans for the run, name for name and attribute for attribute, written by hand."""
    from opentelemetry.trace import SpanKind

    span = tracer.start_as_current_span
    dumps = json.JSONEncoder(separators=(",", ":")).encode

    def record(run):
        common = {
            "gen_ai.conversation.id": run.session_id,
            "gen_ai.agent.name": "planner",
            "deployment.environment.name": "dev",
        }
        start = {**common, "gen_ai.operation.name": "invoke_agent", "agenteye.goal": GOAL}
        with span("invoke_agent planner", attributes=start) as agent:
            messages = [
                {"role": message["role"], "parts": [{"type": "text", "content": message["content"]}]}
                for message in run.messages
            ]
            request = {
                **common,
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": "anthropic",
                "gen_ai.request.model": MODEL,
                "gen_ai.input.messages": dumps(messages),
            }
            with span(f"chat {MODEL}", kind=SpanKind.CLIENT, attributes=request) as call:
                parts = [{"type": "text", "content": block["text"]} for block in REPLY]
                reply = {"role": "assistant", "parts": parts, "finish_reason": "tool_use"}
                response = {
                    "gen_ai.response.model": MODEL,
                    "gen_ai.response.finish_reasons": ("tool_use",),
                    "gen_ai.usage.input_tokens": 1200,
                    "gen_ai.usage.output_tokens": 80,
                    "gen_ai.output.messages": dumps([reply]),
                }
                call.set_attributes(response)
            use = {
                **common,
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": "lookup",
                "gen_ai.tool.call.id": "call_1",
                "gen_ai.tool.call.arguments": dumps(TOOL_INPUT),
            }
            with span("execute_tool lookup", attributes=use) as tool:
                tool.set_attribute("gen_ai.tool.call.result", dumps(TOOL_OUTPUT))
            agent.set_attribute("agenteye.outcome", "success")

    return record


def plain(url):
    provider = _provider(url)
    return same_spans(provider.get_tracer("benchmark")), provider.force_flush


def bridge(url, scopes=False, own_exporter=True):
    import agenteye
    from agenteye.otel import install

    route = {"exporter": _exporter(url)} if own_exporter else {"tracer_provider": _provider(url)}
    handle = install(**route, export_content=True)
    return with_scopes(agenteye) if scopes else with_events(agenteye.event), partial(handle.flush, 120)


def _runs_in_spool():
    return count_lines(os.environ["AGENTEYE_HOME"]) / EVENTS_PER_RUN


@contextmanager
def both_pipelines(**options):
    with peers.traced(partial(bridge, **options)) as traced:
        yield traced._replace(runs_delivered=lambda: min(traced.runs_delivered(), _runs_in_spool()))


@contextmanager
def importing(content):
    """The plain SDK's spans as another library's, which the bridge also writes to the spool."""

    def set_up(url):
        from agenteye.otel import install

        provider = _provider(url)
        handle = install(provider, import_content=content)
        return same_spans(provider.get_tracer("benchmark")), partial(handle.flush, 120)

    with peers.traced(set_up) as traced:
        yield traced._replace(runs_delivered=lambda: min(traced.runs_delivered(), _runs_in_spool()))


CONTENDERS = {
    PLAIN: partial(peers.traced, plain),
    LANGFUSE: partial(peers.traced, peers.langfuse),
    "events, own exporter": both_pipelines,
    "events, app's provider": partial(both_pipelines, own_exporter=False),
    "scopes, own exporter": partial(both_pipelines, scopes=True),
    "scopes, app's provider": partial(both_pipelines, scopes=True, own_exporter=False),
    "plain SDK, spans imported": partial(importing, False),
    "plain SDK, imported with content": partial(importing, True),
}


def contend(name, size):
    with CONTENDERS[name]() as (record, flush, runs_delivered):
        inputs = runs(size)
        time_runs(record, flush, runs(size, WARM_UP))
        figures = time_runs(record, flush, inputs)
        expect_delivered(runs_delivered(), WARM_UP + len(inputs))
    report(**figures)


def main(sizes=SIZES[:2]):
    results = measure("benchmarks.bridge", [(name, size) for size in sizes for name in CONTENDERS], rounds=3)
    for size in sizes:
        rows = [
            (
                name,
                (own := results[name, size])["caller"],
                own["total"],
                own["total"] / results[PLAIN, size]["total"],
                own["caller"] / results[LANGFUSE, size]["caller"],
            )
            for name in CONTENDERS
        ]
        header = "contender", "caller, µs", "total, µs", "total / plain SDK", "caller / Langfuse"
        table(f"The bridge, {size}: CPU for one run of three spans, content on", header, rows)


if __name__ == "__main__":
    match sys.argv[1:]:
        case [name, size]:
            contend(name, size)
        case [size]:
            main([size])
        case _:
            main()
