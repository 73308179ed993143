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

SIZES = ("small", "chat")
WARM_UP = 50
PLAIN, LANGFUSE = "plain SDK", "Langfuse"


def _exporter(url):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    return OTLPSpanExporter(endpoint=f"{url}/v1/traces")


def _provider(url, watched=False):
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(_exporter(url)))
    if watched:  # A processor of the app's own making must see every span start, which costs the bridge more.
        provider.add_span_processor(SpanProcessor())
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


def bridge(url, scopes=False, own_exporter=True, watched=False):
    import agenteye
    from agenteye.otel import install

    route = {"exporter": _exporter(url)} if own_exporter else {"tracer_provider": _provider(url, watched)}
    handle = install(**route, export_content=True)
    return with_scopes(agenteye) if scopes else with_events(agenteye.event), partial(handle.flush, 120)


def importing(url):
    """The plain SDK's spans as another library's, which the bridge also writes to the spool."""
    from agenteye.otel import install

    provider = _provider(url)
    handle = install(provider, import_content=True)
    return same_spans(provider.get_tracer("benchmark")), partial(handle.flush, 120)


@contextmanager
def both_pipelines(set_up=bridge, **options):
    def runs_delivered():
        return min(traced.runs_delivered(), count_lines(os.environ["AGENTEYE_HOME"]) / EVENTS_PER_RUN)

    with peers.traced(partial(set_up, **options)) as traced:
        yield traced._replace(runs_delivered=runs_delivered)


CONTENDERS = {
    PLAIN: partial(peers.traced, plain),
    LANGFUSE: partial(peers.traced, peers.langfuse),
    "events, own exporter": both_pipelines,
    "events, app's provider": partial(both_pipelines, own_exporter=False),
    "scopes, own exporter": partial(both_pipelines, scopes=True),
    "scopes, app's provider": partial(both_pipelines, scopes=True, own_exporter=False),
    "events, custom processor": partial(both_pipelines, own_exporter=False, watched=True),
    "plain SDK, spans imported": partial(both_pipelines, importing),
}


def contend(name, size):
    with CONTENDERS[name]() as (record, flush, runs_delivered):
        inputs = runs(size)
        time_runs(record, flush, runs(size, WARM_UP))
        figures = time_runs(record, flush, inputs)
        expect_delivered(runs_delivered(), WARM_UP + len(inputs))
    report(**figures)


def main(sizes=SIZES):
    results = measure("benchmarks.bridge", [(name, size) for size in sizes for name in CONTENDERS], rounds=5)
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
