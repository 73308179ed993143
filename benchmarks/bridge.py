"""What feeding both pipelines costs, beside making the same spans with the plain SDK, and beside Langfuse.

python -m benchmarks.bridge [small | chat | odd]
"""

import base64
import json
import os
import sys
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

from benchmarks import recording_contenders as peers
from benchmarks.harness import count_lines, expect_delivered, measure, report, table, time_runs
from benchmarks.workload import (
    EVENTS_PER_RUN,
    GOAL,
    MODEL,
    REPLY,
    TOOL_INPUT,
    TOOL_OUTPUT,
    Run,
    odd_runs,
    runs,
    with_events,
    with_scopes,
)

MODULE = "benchmarks.bridge"
SIZES = ("small", "chat")
RUNS, WARM_UP = 1000, 50
CROWD = "3,000 runs open at once"
PLAIN, LANGFUSE = "plain SDK", "Langfuse"
OUT, IN = "events, app's provider", "plain SDK, spans imported"


def _image_run(number):
    data = base64.b64encode(os.urandom(3_000_000)).decode()
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    return Run(f"run-{number}", [{"role": "user", "content": [image]}])


def _unrelated(inputs):
    """Give each run a first message of its own, or the bridge would read their common history only once."""
    return [Run(it.session_id, [{"role": "user", "content": it.session_id}, *it.messages]) for it in inputs]


def _long_runs():
    """Histories with no message in common, or the bridge would convert each only once."""
    text = json.dumps(odd_runs("300 turns", 1)[0].messages)
    return _unrelated(
        Run(f"run-{number}", json.loads(text.replace("toolu_", f"toolu_{number}_"))) for number in range(100)
    )


def _growing_runs():
    """An agent's loop: each call sends the last one's history, and one more turn."""
    [whole] = odd_runs("300 turns", 1)
    return [Run(f"run-{turns}", whole.messages[: 2 * turns]) for turns in range(200, 300)]


ODD_INPUTS = {
    "300 turns": _long_runs,
    "growing to 300 turns": _growing_runs,
    "4 MB image": lambda: list(map(_image_run, range(10))),
    CROWD: partial(runs, "small", 3000),
}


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


def _parts(content):
    return [{"type": "text", "content": content}] if type(content) is str else list(map(_part, content))


def _part(block):
    if block["type"] == "tool_use":
        return {"type": "tool_call", "id": block["id"], "name": block["name"], "arguments": block["input"]}
    if block["type"] == "tool_result":
        return {"type": "tool_call_response", "id": block["tool_use_id"], "response": block["content"]}
    source = block["source"]
    return {"type": "blob", "modality": "image", "mime_type": source["media_type"], "content": source["data"]}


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
            messages = [{"role": it["role"], "parts": _parts(it["content"])} for it in run.messages]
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


def traced_runs(provider, crowd):
    """Return `record` and `finish`. In a crowd, no span ends until `finish`."""
    tracer, still_open = provider.get_tracer("benchmark"), []

    @contextmanager
    def left_open(*args, **options):
        with tracer.start_as_current_span(*args, **options, end_on_exit=False) as span:
            yield span
        still_open.append(span)

    def finish():
        while still_open:
            still_open.pop(0).end()

    return same_spans(SimpleNamespace(start_as_current_span=left_open) if crowd else tracer), finish


def event_runs(crowd):
    """Return `record` and `finish`. In a crowd, no closer is recorded until `finish`."""
    from agenteye import event

    closers = []

    def later(closer):
        return lambda **fields: closers.append(partial(closer, **fields))

    def finish():
        while closers:
            closers.pop(0)()

    left_open = {name: getattr(event, name) for name in ("agent_start", "model_request", "tool_use")}
    left_open |= {
        name: later(getattr(event, name)) for name in ("model_response", "tool_result", "agent_end")
    }
    return with_events(SimpleNamespace(**left_open) if crowd else event), finish


def _then(recording, flush):
    record, finish = recording
    return record, lambda: (finish(), flush())


def plain(url, crowd=False):
    provider = _provider(url)
    return _then(traced_runs(provider, crowd), provider.force_flush)


def bridge(url, crowd=False, scopes=False, own_exporter=True, watched=False):
    import agenteye
    from agenteye.otel import install

    route = {"exporter": _exporter(url)} if own_exporter else {"tracer_provider": _provider(url, watched)}
    flush = partial(install(**route, export_content=True).flush, 120)
    return (with_scopes(agenteye), flush) if scopes else _then(event_runs(crowd), flush)


def importing(url, crowd=False):
    """The plain SDK's spans as another library's, which the bridge also writes to the spool."""
    from agenteye.otel import install

    provider = _provider(url)
    return _then(traced_runs(provider, crowd), partial(install(provider, import_content=True).flush, 120))


@contextmanager
def both_pipelines(set_up=bridge, **options):
    def runs_delivered():
        return min(traced.runs_delivered(), count_lines(os.environ["AGENTEYE_HOME"]) / EVENTS_PER_RUN)

    with peers.traced(partial(set_up, **options)) as traced:
        yield traced._replace(runs_delivered=runs_delivered)


CONTENDERS = {
    PLAIN: lambda **options: peers.traced(partial(plain, **options)),
    LANGFUSE: partial(peers.traced, peers.langfuse),
    "events, own exporter": both_pipelines,
    OUT: partial(both_pipelines, own_exporter=False),
    "scopes, own exporter": partial(both_pipelines, scopes=True),
    "scopes, app's provider": partial(both_pipelines, scopes=True, own_exporter=False),
    "events, custom processor": partial(both_pipelines, own_exporter=False, watched=True),
    IN: partial(both_pipelines, importing),
}


def contend(name, size):
    inputs = ODD_INPUTS[size]() if size in ODD_INPUTS else runs(size, RUNS)
    if size == "chat":
        inputs = _unrelated(inputs)
    with CONTENDERS[name](**{"crowd": True} if size == CROWD else {}) as (record, flush, runs_delivered):
        time_runs(record, flush, runs("small", WARM_UP))
        figures = time_runs(record, flush, inputs)
        expect_delivered(runs_delivered(), WARM_UP + len(inputs))
    report(**figures)


def odd():
    cases = [(name, shape) for shape in ODD_INPUTS for name in (PLAIN, OUT, IN)]
    total = {case: figures["total"] for case, figures in measure(MODULE, cases, rounds=2, pick=min).items()}
    rows = [
        (shape, sdk := total[PLAIN, shape], total[OUT, shape] / sdk, total[IN, shape] / sdk)
        for shape in ODD_INPUTS
    ]
    header = "input", "plain SDK, µs", "events to spans / plain SDK", "spans to events / plain SDK"
    table("The bridge on odd inputs: total CPU for one run, content on", header, rows)


def usual(sizes):
    results = measure(MODULE, [(name, size) for size in sizes for name in CONTENDERS], rounds=5, pick=min)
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
        case ["odd"]:
            odd()
        case [size]:
            usual([size])
        case _:
            usual(SIZES)
            odd()
