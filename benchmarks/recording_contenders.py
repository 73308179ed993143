"""Each contender, set up as cheaply as it allows, and recording the same run."""

import json
import os
from collections.abc import Callable
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from benchmarks.harness import count_lines, otlp_sink
from benchmarks.workload import (
    EVENTS_PER_RUN,
    GOAL,
    MODEL,
    REPLY,
    SPANS_PER_RUN,
    TOOL_INPUT,
    TOOL_OUTPUT,
    with_events,
    with_scopes,
)

EVENT_TYPES = ("agent_start", "model_request", "model_response", "tool_use", "tool_result", "agent_end")


class Contender(NamedTuple):
    record: Callable
    flush: Callable
    runs_delivered: Callable


def _home():
    return Path(os.environ["AGENTEYE_HOME"])


def _runs_in_files():
    return count_lines(_home()) / EVENTS_PER_RUN


def _as_events(write):
    """An object with the six event functions, each of which calls `write(type, **fields)`."""
    return SimpleNamespace(**{type_: partial(write, type_) for type_ in EVENT_TYPES})


def with_decorators(agenteye):
    @agenteye.tool(capture=True)
    def lookup(order):
        return TOOL_OUTPUT

    @agenteye.agent(goal=GOAL)
    def planner(messages):
        with agenteye.model(MODEL, messages=messages) as call:
            call.response(REPLY[0]["text"])
            call.usage(input_tokens=1200, output_tokens=80)
        lookup(42)

    return lambda run: planner(run.messages)


@contextmanager
def ours(style=lambda agenteye: with_events(agenteye.event), mask=False, **settings):
    import agenteye

    agenteye.configure(**settings, redact=agenteye.mask_secrets if mask else None)
    yield Contender(style(agenteye), partial(agenteye.flush, 120), _runs_in_files)


@contextmanager
def failproof(scopes=False, mask=False):
    os.environ["FAILPROOFAI_HOME"] = str(_home())
    if not mask:
        (_home() / "config.json").write_text(json.dumps({"collector": {"redact": "off"}}))
    import failproofai_sdk as sdk

    def record_with_scopes(run):
        with sdk.agent("planner", goal=GOAL, session_id=run.session_id):
            sdk.event.model_request(model=MODEL, messages=run.messages)  # It has no scope for these.
            sdk.event.model_response(
                model=MODEL, input_tokens=1200, output_tokens=80, content=REPLY[0]["text"]
            )
            with sdk.tool_call("lookup", input=TOOL_INPUT, tool_call_id="call_1") as tool:
                tool.output = TOOL_OUTPUT

    record = record_with_scopes if scopes else with_events(sdk.event)
    yield Contender(record, sdk._writer.flush_now, _runs_in_files)


@contextmanager
def structlog_to_file():
    import orjson
    import structlog

    with (_home() / "log.jsonl").open("ab") as file:
        structlog.configure(
            processors=[
                structlog.processors.TimeStamper(fmt="iso", utc=True),
                structlog.processors.JSONRenderer(serializer=orjson.dumps),
            ],
            logger_factory=structlog.BytesLoggerFactory(file),
            wrapper_class=structlog.make_filtering_bound_logger("info"),
        )
        log = structlog.get_logger().bind(environment="dev")
        yield Contender(with_events(_as_events(log.info)), partial(os.fsync, file), _runs_in_files)


@contextmanager
def floor(append=False):
    """Encode the same six dicts, and perhaps append each to a file. No ids, clock or durations."""
    import orjson

    descriptor = os.open(_home() / "floor.jsonl", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    events = []
    stamp = {"timestamp": datetime.now(UTC).isoformat(), "environment": "dev"}
    with_events(_as_events(lambda type_, **fields: events.append(stamp | {"type": type_} | fields)))(
        SimpleNamespace(session_id="run-1000", messages=None)
    )
    done = []

    def record(run):
        events[1]["messages"] = run.messages
        for event in events:
            line = orjson.dumps(event, None, orjson.OPT_APPEND_NEWLINE)
            if append:
                os.write(descriptor, line)
        done.append(None)

    yield Contender(record, partial(os.fsync, descriptor), _runs_in_files if append else done.__len__)


@contextmanager
def traced(set_up):
    os.environ["OTEL_BSP_MAX_QUEUE_SIZE"] = "100000"  # By default it drops spans under this load.
    with otlp_sink() as (url, count):
        yield Contender(*set_up(url), lambda: count() / SPANS_PER_RUN)


def _otlp_processor(url):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    return BatchSpanProcessor(OTLPSpanExporter(endpoint=f"{url}/v1/traces"))


def opentelemetry_over_http(url):
    return _opentelemetry(_otlp_processor(url))


@contextmanager
def opentelemetry_to_file():
    """Our own job, done with the SDK: each batch of spans is appended to a file as JSON lines, and synced."""
    import orjson
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

    def line_of(span):
        fields = {
            "name": span.name,
            "trace_id": f"{span.context.trace_id:032x}",
            "span_id": f"{span.context.span_id:016x}",
            "parent_span_id": span.parent and f"{span.parent.span_id:016x}",
            "start": span.start_time,
            "end": span.end_time,
            "attributes": span.attributes.copy(),
        }
        return orjson.dumps(fields, None, orjson.OPT_APPEND_NEWLINE)

    class FileExporter(SpanExporter):
        def export(self, spans):
            file.writelines(map(line_of, spans))
            file.flush()
            os.fsync(file)
            return SpanExportResult.SUCCESS

    with (_home() / "spans.jsonl").open("ab") as file:
        processor = BatchSpanProcessor(FileExporter(), max_queue_size=100_000)
        yield Contender(*_opentelemetry(processor), lambda: count_lines(_home()) / SPANS_PER_RUN)


def _opentelemetry(processor):
    import orjson
    from opentelemetry.sdk.trace import TracerProvider

    def as_json(value):
        return orjson.dumps(value).decode()

    provider = TracerProvider()
    provider.add_span_processor(processor)
    span = provider.get_tracer("benchmark").start_as_current_span

    def record(run):
        with span(
            "invoke_agent planner", attributes={"gen_ai.conversation.id": run.session_id, "goal": GOAL}
        ):
            request = {"gen_ai.request.model": MODEL, "gen_ai.input.messages": as_json(run.messages)}
            with span(f"chat {MODEL}", attributes=request) as call:
                call.set_attributes(
                    {
                        "gen_ai.usage.input_tokens": 1200,
                        "gen_ai.usage.output_tokens": 80,
                        "gen_ai.output.messages": as_json(REPLY),
                    }
                )
            with span(
                "execute_tool lookup", attributes={"gen_ai.tool.call.arguments": as_json(TOOL_INPUT)}
            ) as tool:
                tool.set_attribute("gen_ai.tool.call.result", as_json(TOOL_OUTPUT))

    return record, provider.force_flush


def langfuse(url):
    from langfuse import Langfuse

    client = Langfuse(public_key="pk", secret_key="sk", base_url=url)
    observation = client.start_as_current_observation

    def record(run):
        with observation(name="planner", as_type="agent", input=GOAL):
            with observation(name="chat", as_type="generation", model=MODEL, input=run.messages) as call:
                call.update(output=REPLY, usage_details={"input": 1200, "output": 80})
            with observation(name="lookup", as_type="tool", input=TOOL_INPUT) as tool:
                tool.update(output=TOOL_OUTPUT)

    return record, client.flush


def logfire(url):
    import logfire

    logfire.configure(
        send_to_logfire=False,
        console=False,
        metrics=False,
        scrubbing=False,
        inspect_arguments=False,
        additional_span_processors=[_otlp_processor(url)],
    )

    def record(run):
        with logfire.span("planner", session=run.session_id, goal=GOAL):
            with logfire.span("chat", model=MODEL, messages=run.messages) as call:
                call.set_attributes({"input_tokens": 1200, "output_tokens": 80, "content": REPLY})
            with logfire.span("lookup", input=TOOL_INPUT) as tool:
                tool.set_attribute("output", TOOL_OUTPUT)

    return record, partial(logfire.force_flush, 120_000)


CONTENDERS = {
    "agenteye": ours,
    "agenteye, memory buffer": partial(ours, buffer="memory"),
    "agenteye, scopes": partial(ours, with_scopes),
    "agenteye, decorators": partial(ours, with_decorators),
    "agenteye, masking": partial(ours, mask=True),
    "failproofai-sdk": failproof,
    "failproofai-sdk, scopes": partial(failproof, scopes=True),
    "failproofai-sdk, masking": partial(failproof, mask=True),
    "structlog": structlog_to_file,
    "OpenTelemetry SDK, to a file": opentelemetry_to_file,
    "OpenTelemetry SDK, over HTTP": partial(traced, opentelemetry_over_http),
    "Langfuse": partial(traced, langfuse),
    "Logfire": partial(traced, logfire),
    "floor: orjson.dumps": floor,
    "floor: dumps and write": partial(floor, append=True),
}
