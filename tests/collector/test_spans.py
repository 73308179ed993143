"""The spans that reach an OTLP back end."""

import shutil
import subprocess
import sys
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider

import agenteye
import agenteye.otel
from agenteye._collector import protobuf
from agenteye._spans.outbound import SpanDraft
from tests.backends import Sink, decode_spans, phoenix, rotel
from tests.collector.rig import collector, line, once, publish, record_tools, spool, tools
from tests.commands import run

HOUR = 3600
UNFINISHED = "agenteye.unfinished"


@pytest.fixture
def sink():
    with Sink() as sink:
        yield sink


def by_name(spans):
    named = {span.name: span for span in spans}
    assert len(named) == len(spans)
    return named


def with_scopes():
    with agenteye.agent("planner", goal="Refund order 42", session_id="scoped", tenant="acme", ratio=0.5):
        with agenteye.model("claude-sonnet-4-6", messages=[{"role": "user", "content": "请退款"}]) as call:
            call.response("Looking it up.")
            call.usage(input_tokens=100, output_tokens=10, cache_read_input_tokens=20)
        with agenteye.tool("lookup", input={"order": 42}), agenteye.agent("helper"):
            agenteye.event.human_pause(reason="lunch")
        with pytest.raises(KeyError), agenteye.tool("refund"):
            raise KeyError("no such order")
        with agenteye.hook("guard"), agenteye.human("Approve?", options=["yes", "no"]) as wait:
            wait.response = "yes"


def with_plain_events():
    event, root = agenteye.event, {"session_id": "plain", "agent_id": "boss"}
    child = root | {"agent_id": "worker"}
    event.agent_start(**root, goal="Plan a trip", retries=-3, urgent=True)
    event.agent_start(**child, parent_id="boss")
    event.model_request(**child, model="gpt-5", temperature=0.2)
    event.model_response(**child, model="gpt-5", stop_reason="stop", input_tokens=5, output_tokens=2)
    event.tool_use(**child, tool_name="abandoned", tool_call_id="1")
    event.error(**child, error_type="Timeout", message="Too slow")
    event.agent_end(**child, outcome="failed")
    event.tool_result(**root, tool_name="lone", tool_call_id="2", output="done")
    event.agent_end(**root, outcome="success")


def tree(spans):
    """Everything but ids and times."""
    names = {(span.trace_id, span.span_id): span.name for span in spans}
    return {
        name: (
            span.parent_span_id and names[span.trace_id, span.parent_span_id],
            *(span.kind, span.failed, span.status_message, span.scope, span.attributes),
        )
        for name, span in by_name(spans).items()
    }


@pytest.mark.parametrize("content", [False, True])
def test_the_spans_equal_those_of_the_bridge(sink, content):
    with Sink() as direct:
        exporter = OTLPSpanExporter(endpoint=direct.traces_url)
        bridge = agenteye.otel.install(TracerProvider(), exporter=exporter, export_content=content)
        with_scopes()
        with_plain_events()
        bridge.uninstall()
        expected = direct.wait_for_spans(14)
    flags = ["--content"] * content
    agenteye.flush()
    once("--otlp", sink.url, *flags)
    assert tree(sink.spans()) == tree(expected)
    assert {(s.trace_id, s.span_id) for s in sink.spans()} == {(s.trace_id, s.span_id) for s in expected}

    # With no bridge to give the plain events ids, the collector derives them.
    sink.bodies.clear()
    with_scopes()
    with_plain_events()
    agenteye.flush()
    once("--otlp", sink.url, *flags)
    unbridged, bridged = tree(sink.spans()), tree(expected)
    for *_, attributes in *unbridged.values(), *bridged.values():
        for random in "request_id", "hook.id", "human.input_id":
            attributes.pop(f"agenteye.{random}", None)
        for varying in "gen_ai.tool.call.id", "exception.stacktrace":
            attributes.pop(varying, None)
    assert unbridged == bridged
    assert len({span.trace_id for span in sink.spans()}) == 2


def test_a_frameworks_spans_arrive_once_by_the_lossless_recipe(sink):
    provider = TracerProvider()
    bridge = agenteye.otel.install(provider, export_events=False)
    span = provider.get_tracer("framework").start_as_current_span
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "weather"}
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "get_weather"}
    with span("run", attributes=agent) as outer, span("call", attributes=tool) as inner:
        pass
    bridge.uninstall()
    agenteye.flush()
    once("--otlp", sink.url)
    outer_id, inner_id = (f"{each.get_span_context().span_id:016x}" for each in (outer, inner))
    assert sorted((s.name, s.span_id, s.parent_span_id) for s in sink.spans()) == [
        ("execute_tool get_weather", inner_id, outer_id),
        ("invoke_agent weather", outer_id, ""),
    ]


def test_content_leaves_only_when_asked(sink):
    with_scopes()
    agenteye.flush()
    once("--otlp", sink.url)
    assert sink.count() == 8
    for text in "Refund order", "请退款", "Looking it up", "no such order", "Approve?":
        assert text.encode() not in b"".join(sink.bodies)


def test_the_same_events_give_the_same_spans_whatever_their_files(home, tmp_path, sink):
    with_plain_events()
    agenteye.flush()
    for text in reversed(spool(home)[0].read_bytes().splitlines()):
        publish(tmp_path, text)
    once("--otlp", sink.url)
    with Sink() as other:
        once("--otlp", other.url, "--home", tmp_path)
    assert by_name(other.spans()) == by_name(sink.spans())
    assert sink.count() == 6


def test_a_child_sent_long_before_its_parent_names_the_parents_id(home, sink):
    publish(home, line("agent_start"), line("error", error_type="Oops", message=""))
    assert "1 span still open" in once("--otlp", sink.url)
    publish(home, line("agent_end"))
    once("--otlp", sink.url)
    child, parent = sink.spans()
    assert (child.trace_id, child.parent_span_id) == (parent.trace_id, parent.span_id)
    assert UNFINISHED not in parent.attributes


@pytest.mark.parametrize("bad", ["0" * 32, "z" * 32, "abc", 7, "ab " * 10 + "ab", ["a" * 32]])
def test_an_invalid_id_is_replaced(home, sink, bad):
    publish(home, line("human_pause", trace_id=bad, span_id="0" * 16, parent_span_id=bad))
    once("--otlp", sink.url)
    (span,) = sink.spans()
    assert (len(span.trace_id), len(span.span_id), span.parent_span_id) == (32, 16, "")
    assert int(span.trace_id, 16) * int(span.span_id, 16)


def test_a_wait_answered_in_another_process_six_hours_later_is_one_span(home, sink):
    publish(home, line("agent_start", 6 * HOUR + 1), line("human_wait", 6 * HOUR, input_id="q"))
    once("--otlp", sink.url)
    assert sink.spans() == []
    answer = """if True:
        from agenteye import event
        event.human_input(session_id="run", agent_id="planner", input_id="q", user_id="ada")
        event.agent_end(session_id="run", agent_id="planner")"""
    subprocess.run([sys.executable, "-c", answer], check=True)
    once("--otlp", sink.url)
    spans = by_name(sink.spans())
    wait = spans["human_wait"]
    assert 6 * HOUR <= (wait.end_ns - wait.start_ns) / 1e9 < 7 * HOUR
    assert wait.attributes["agenteye.human.user_id"] == "ada"
    assert wait.parent_span_id == spans["invoke_agent planner"].span_id
    assert not any(UNFINISHED in span.attributes for span in spans.values())


def test_a_wait_carried_to_another_disk_is_sent_whole_from_there(home, tmp_path, sink):
    with agenteye.agent("planner", session_id="run"):
        agenteye.event.human_wait(input_id="q")
        carrier = agenteye.carrier()
    asked = time.time_ns()
    agenteye.flush()
    answer = f"""if True:
        import agenteye
        agenteye.configure(base_dir={str(tmp_path)!r})
        with agenteye.resume({carrier!r}):
            agenteye.event.human_input(input_id="q", response="yes")"""
    subprocess.run([sys.executable, "-c", answer], check=True)
    for folder in home, tmp_path:
        once("--otlp", sink.url, "--final", "--home", folder)
    agent, wait = sink.spans()
    assert (wait.name, wait.trace_id, wait.parent_span_id) == ("human_wait", agent.trace_id, agent.span_id)
    assert agent.start_ns - 10**7 < wait.start_ns < asked + 10**7 < wait.end_ns


def sessions_sent_unfinished(sink):
    return sorted(s.attributes["gen_ai.conversation.id"] for s in sink.spans() if UNFINISHED in s.attributes)


def test_an_open_span_is_given_up_on_once_its_session_is_silent(home, sink):
    publish(
        home,
        line("agent_start", 3 * HOUR, "crashed"),
        line("note", 2 * HOUR, "crashed"),
        line("agent_start", 3 * HOUR, "busy"),
        line("note", 600, "busy"),
        line("agent_start", 30 * HOUR, "endless"),
        line("note", 1, "endless"),
    )
    once("--otlp", sink.url)
    assert sessions_sent_unfinished(sink) == ["crashed", "endless"]
    assert HOUR in {round((span.end_ns - span.start_ns) / 1e9, -2) for span in sink.spans()}
    once("--otlp", sink.url, "--unfinished-after", "5m")
    assert sessions_sent_unfinished(sink) == ["busy", "crashed", "endless"]


@pytest.mark.parametrize("stopped", [False, True])
def test_final_sends_open_spans_but_no_wait(home, sink, stopped):
    publish(home, line("agent_start", 2), line("human_wait", 1, input_id="q"))
    if stopped:
        with collector("--otlp", sink.url, "--final") as running:
            assert running.stop() == 0
    else:
        once("--otlp", sink.url, "--final")
    assert [(s.name, s.attributes[UNFINISHED]) for s in sink.spans()] == [("invoke_agent planner", True)]


def test_a_closer_without_an_opener_is_sent_with_its_duration(home, sink):
    closer = {"tool_call_id": "1", "duration_ms": 1500}
    publish(home, line("tool_result", tool_name="drained", **closer))
    once("--otlp", sink.url)
    assert tools(sink) == ["drained"]
    with collector("--otlp", sink.url):
        publish(home, line("tool_result", session="other", tool_name="live", **closer))
        assert [span.end_ns - span.start_ns for span in sink.wait_for_spans(2)] == [1_500_000_000] * 2


def test_an_event_that_no_span_can_hold_is_set_aside(home, sink):
    publish(home, line("human_pause", timestamp="9000-01-01T00:00:00.000000Z"))
    record_tools("fine")
    assert "cannot be written as a span" in once("--otlp", sink.url, expect=1)
    assert tools(sink) == ["fine"]


def test_imports_are_never_shipped(home, tmp_path, sink):
    record_tools("imported")
    assert run("import", shutil.move(spool(home)[0], tmp_path)).returncode == 0
    record_tools("recorded")
    once("--otlp", sink.url, "--final")
    assert tools(sink) == ["recorded"]


_text = st.text(max_size=300)
_values = st.one_of(
    _text,
    st.booleans(),
    st.sampled_from([0, 1, 1.0, 0.0]),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False, allow_infinity=False).map(lambda number: number + 0.0),  # Zero has no sign.
    st.lists(_text, max_size=3).map(tuple),
)


@settings(derandomize=True, deadline=None, database=None)
@given(_text, st.dictionaries(st.sampled_from("ab") | _text, _values), st.integers(0, 40_000), st.booleans())
def test_every_kind_of_value_keeps_its_type_on_the_wire(name, attributes, size, failed):
    content = {"exception.message": "x" * size}
    prompt = {"prompt": [name.encode(), b"y" * size]}
    span = SpanDraft(name, failed, attributes, {}, content, failed)
    encoded = protobuf.encode_span(
        span, protobuf.Placement(b"t" * 16, b"s" * 8, b"p" * 8 * failed, size, 2**63), prompt
    )
    for read in decode_spans(b"".join(protobuf.encode_request({"service.name": name}, [encoded] * 2))):
        assert repr(read.attributes) == repr(attributes | content | {"prompt": name + "y" * size})
        assert (read.name, read.resource, read.scope) == (name, {"service.name": name}, "agenteye")
        assert (read.trace_id, read.span_id, read.parent_span_id) == ("74" * 16, "73" * 8, "70" * 8 * failed)
        assert (read.start_ns, read.end_ns, read.kind) == (size, 2**63, 3 if failed else 1)
        assert (read.failed, read.status_message) == (failed, "x" * size * failed)


def test_rotel_passes_on_what_it_is_sent(sink):
    with_scopes()
    agenteye.flush()
    with Sink() as behind, rotel(behind) as url:
        once("--otlp", url, "--otlp", sink.url, "--content")
        assert by_name(behind.wait_for_spans(8)) == by_name(sink.spans())


def test_phoenix_understands_the_spans():
    with_scopes()
    agenteye.flush()
    with phoenix() as server:
        once("--otlp", server.url, "--content")
        spans = {span["name"]: span for span in server.wait_for_spans(8)}
    agent, chat = spans["invoke_agent planner"], spans["chat claude-sonnet-4-6"]
    assert (agent["span_kind"], chat["span_kind"]) == ("AGENT", "LLM")
    assert chat["parent_id"] == agent["context"]["span_id"]
    assert chat["attributes"]["llm.token_count.prompt"] == 120
    assert "请退款" in str(chat["attributes"])
    assert spans["execute_tool refund"]["status_code"] == "ERROR"
