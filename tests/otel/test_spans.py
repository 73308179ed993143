"""Events become spans."""

import asyncio
import gc
import json
import random
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased
from opentelemetry.trace import SpanKind, StatusCode

import agenteye
from agenteye import event
from agenteye._base.clock import format_timestamp
from agenteye._spans.outbound import to_span
from agenteye.otel import AgentEyeSpanProcessor, _open_steps, _prompts, install
from benchmarks import workload
from benchmarks.bridge import same_spans

WHO = {"session_id": "s", "agent_id": "planner"}
PROMPT = [{"role": "user", "content": "the prompt"}]


def plain_run():
    event.agent_start(**WHO, goal="the goal")
    event.model_request(**WHO, model="gpt-4o", messages=PROMPT)
    event.model_response(**WHO, input_tokens=3, output_tokens=4, content="the answer")
    event.tool_use(**WHO, tool_name="search", tool_call_id="c", input={"q": "the query"})
    event.tool_result(**WHO, tool_name="search", tool_call_id="c", error="the error")
    event.agent_end(**WHO, outcome="success")


def scoped_run():
    with agenteye.agent("planner", goal="the goal", session_id="s"):
        with agenteye.model("gpt-4o", messages=PROMPT) as call:
            call.response("the answer")
            call.usage(input_tokens=3, output_tokens=4)
        with pytest.raises(KeyError), agenteye.tool("search", input={"q": "the query"}):
            raise KeyError("the error")


def ids_of(span):
    ids = {"trace_id": f"{span.context.trace_id:032x}", "span_id": f"{span.context.span_id:016x}"}
    return ids | ({"parent_span_id": f"{span.parent.span_id:016x}"} if span.parent else {})


def text_of(spans):
    return "".join(span.to_json() for span in spans)


@pytest.mark.parametrize("agent_run", [plain_run, scoped_run])
def test_a_run_hangs_under_the_request_and_its_events_name_its_spans(app, events, agent_run):
    app.install()
    with app.span("request"):
        agent_run()
    assert app.tree() == [
        ("chat gpt-4o", "invoke_agent planner"),
        ("execute_tool search", "invoke_agent planner"),
        ("invoke_agent planner", "request"),
        ("request", ""),
    ]
    chat, tool, agent, request = app.spans
    for span, pair in (agent, events[::5]), (chat, events[1:3]), (tool, events[3:5]):
        assert [format_timestamp(ns // 1000) for ns in (span.start_time, span.end_time)] == [
            each["timestamp"] for each in pair
        ]
        assert all(each.items() >= ids_of(span).items() for each in pair)
        assert span.resource is app.provider.resource
    assert len(events) == 6
    assert [span.status.status_code for span in (chat, tool, agent)] == [
        StatusCode.UNSET,
        StatusCode.ERROR,
        StatusCode.UNSET,
    ]
    assert (chat.kind, chat.attributes["gen_ai.usage.input_tokens"]) == (SpanKind.CLIENT, 3)
    assert "the " not in text_of(app.spans)
    assert not request.attributes


@pytest.mark.parametrize("shape", ["chat", "300 turns", "0.9 MB image"])
def test_the_benchmark_compares_the_same_spans(app, shape):
    def shapes():
        def decoded(value):
            return json.loads(value) if isinstance(value, str) and value[0] in "[{" else value

        return [
            (it.name, it.kind, {key: decoded(it.attributes[key]) for key in it.attributes})
            for it in app.spans
        ]

    [run] = (workload.odd_runs if shape in workload.ODD_SHAPES else workload.runs)(shape, 1)
    same_spans(app.provider.get_tracer("by hand"))(run)
    by_hand = shapes()
    app.exporter.clear()
    app.install(export_content=True)
    workload.with_events(event)(run)
    assert shapes() == by_hand


def test_every_other_kind_of_step(app):
    app.install()
    event.agent_start(**WHO)
    event.hook_triggered(**WHO, hook_name="guard", hook_id="h")
    event.hook_completed(**WHO, hook_name="guard", hook_id="h", outcome="deny")
    event.human_wait(**WHO, input_id="i")
    event.human_wait(**WHO, input_id="i")
    event.human_input(**WHO, input_id="i")
    event.agent_pause(**WHO, pause_id="p")
    event.agent_resume(**WHO, pause_id="p")
    event.human_pause(**WHO, user_id="u")
    event.human_interrupt(**WHO)
    event.error(**WHO, error_type="Timeout", message="m")
    event.agent_start(session_id="s", agent_id="helper", parent_id="planner")
    event.agent_end(session_id="s", agent_id="helper")
    event.agent_end(**WHO)
    children = "agent_pause", "error", "hook guard", "human_interrupt", "human_pause", "human_wait"
    assert app.tree() == [
        *((name, "invoke_agent planner") for name in (*children, "invoke_agent helper")),
        ("invoke_agent planner", ""),
    ]
    assert [span.name for span in app.spans if not span.status.is_ok] == ["error"]
    assert app.named("error").start_time == app.named("error").end_time


def test_other_spans_hang_under_a_scope_and_are_stamped(app, events):
    app.install()
    with (
        agenteye.agent("planner", session_id="s"),
        app.span("phase"),
        agenteye.tool("search"),
        app.span("SELECT"),
        app.span("framework", {"gen_ai.conversation.id": "theirs"}),
    ):
        pass
    with app.span("health check"):
        pass
    assert app.tree() == [
        ("SELECT", "execute_tool search"),
        ("execute_tool search", "phase"),
        ("framework", "SELECT"),
        ("health check", ""),
        ("invoke_agent planner", ""),
        ("phase", "invoke_agent planner"),
    ]
    stamps = {
        "gen_ai.conversation.id": "s",
        "gen_ai.agent.name": "planner",
        "deployment.environment.name": "dev",
    }
    assert app.named("SELECT").attributes == stamps
    assert app.named("framework").attributes == stamps | {
        "gen_ai.conversation.id": "theirs",
        "session.id": "s",
    }
    assert not app.named("health check").attributes
    assert [each["type"] for each in events] == ["agent_start", "tool_use", "tool_result", "agent_end"]
    assert events[1]["parent_span_id"] == events[0]["span_id"]


def test_a_scope_s_span_takes_the_app_s_own_attributes_and_events(app):
    own = InMemorySpanExporter()
    bridge = app.install(exporter=own)
    with agenteye.agent("planner"):
        span = trace.get_current_span()
        assert span.is_recording()
        assert span.name == "invoke_agent planner"
        span.set_attribute("mine", 1)
        span.add_event("noted")
    assert not span.is_recording()
    assert bridge.flush(60)
    for [ended] in app.spans, own.get_finished_spans():
        assert (ended.attributes["mine"], ended.attributes["agenteye.outcome"]) == (1, "success")
        assert [noted.name for noted in ended.events] == ["noted"]


def test_plain_events_never_change_the_current_span(app):
    app.install()
    event.agent_start(**WHO)
    assert trace.get_current_span() is trace.INVALID_SPAN


def test_a_closer_alone_gives_a_span(app, events):
    app.install()
    event.model_response(**WHO, model="claude-haiku-4-5", output_tokens=2)
    span = app.named("chat claude-haiku-4-5")
    assert span.attributes["gen_ai.usage.output_tokens"] == 2
    assert events[0].items() >= ids_of(span).items()


def test_a_response_may_name_the_model(app):
    app.install()
    event.model_request(**WHO)
    event.model_response(**WHO, model="gpt-4o")
    assert app.named("chat gpt-4o").attributes["gen_ai.provider.name"] == "openai"


def test_a_call_left_open_ends_with_its_agent_and_only_once(app, events):
    app.install()
    event.agent_start(**WHO)
    event.tool_use(**WHO, tool_name="slow", tool_call_id="c")
    event.human_wait(**WHO, input_id="i")
    event.agent_end(**WHO)
    event.tool_result(**WHO, tool_name="slow", tool_call_id="c")
    assert [(span.name, span.attributes.get("agenteye.unfinished")) for span in app.spans] == [
        ("execute_tool slow", True),
        ("invoke_agent planner", None),
    ]
    assert events[-1]["span_id"] == events[1]["span_id"]
    event.human_input(**WHO, input_id="i")
    assert ("human_wait", "invoke_agent planner") in app.tree()


def test_open_spans_are_bounded_and_keep_no_payload(app, monkeypatch):
    class Payload(dict):
        pass

    monkeypatch.setattr(_open_steps, "MOST_OPEN", 10)
    bridge = app.install(export_content=True)
    payload = Payload(key="value")
    alive = weakref.ref(payload)
    for number in range(25):
        event.tool_use(session_id=number, agent_id="a", tool_name="t", tool_call_id="c", input=payload)
    del payload
    assert alive() is None
    assert [span.attributes["gen_ai.conversation.id"] for span in app.spans] == list(map(str, range(15)))
    bridge.uninstall()
    assert [span.attributes["agenteye.unfinished"] for span in app.spans] == [True] * 25


@pytest.mark.parametrize("most_bytes", [0, 10**6])
def test_a_resent_history_is_on_each_span_as_it_was_at_that_call(app, events, monkeypatch, most_bytes):
    monkeypatch.setattr(_prompts._written, "_most_bytes", most_bytes)
    app.install(export_content=True)
    history = workload.odd_runs("300 turns with client objects", 1)[0].messages[:20]
    changes = (
        lambda: None,
        lambda: history.append({"role": "user", "content": "Grüße " * 3000}),
        lambda: history[1]["content"][0].update(content="changed in place"),
        lambda: history.__delitem__(slice(0, 20, 2)),  # Only plain ones are left.
        lambda: history[0]["content"][0].update(content="changed again"),
        lambda: history.extend(["text", None, ("ai", "a pair")]),
        lambda: history.append({"role": "user", "content": "\ud800"}),
    )
    for change in changes:
        change()
        event.model_request(**WHO, messages=history, system="Be brief.")
        event.model_response(**WHO)
    assert len(app.spans) == len(changes)
    for span, request in zip(app.spans, events[::2], strict=True):
        assert to_span(request, None, content=True).content.items() <= dict(span.attributes).items()


def test_open_content_is_bounded(app, monkeypatch):
    monkeypatch.setattr(_open_steps, "MOST_CONTENT", 2500)
    app.install(export_content=True)
    for number in range(5):
        event.agent_start(session_id=number, agent_id="a", goal="x" * 1000)
    assert len(app.spans) == 3


@pytest.mark.parametrize("agent_run", [plain_run, scoped_run])
def test_only_our_exporter_sees_content_and_it_sees_only_our_spans(app, agent_run):
    own = InMemorySpanExporter()
    bridge = app.install(exporter=own, export_content=True)
    with app.span("request"):
        agent_run()
    assert bridge.flush(60)
    assert "the " not in text_of(app.spans)
    assert list(map(ids_of, own.get_finished_spans())) == list(map(ids_of, app.spans[:3]))
    for words in "goal", "prompt", "answer", "query", "error":
        assert f"the {words}" in text_of(own.get_finished_spans())
    assert "the error" in own.get_finished_spans()[1].status.description


@pytest.mark.parametrize(
    ("variable", "option", "shown"),
    [
        ("SPAN_ONLY", None, True),
        ("span_and_event", None, True),
        ("EVENT_ONLY", None, False),
        ("SPAN_ONLY", False, False),
    ],
)
def test_the_standard_variable_switches_content_on(app, monkeypatch, variable, option, shown):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", variable)
    app.install(export_content=option)
    plain_run()
    assert ("the prompt" in text_of(app.spans)) is shown


def test_content_is_redacted_and_is_the_value_at_the_call(app):
    key = "sk-ant-api03-" + "a1B2" * 20
    agenteye.configure(redact=agenteye.mask_secrets)
    app.install(export_content=True)
    messages = [{"role": "user", "content": f"use {key}"}]
    with pytest.raises(ValueError, match="bad"), agenteye.model("m", messages=messages, api_key=key):  # noqa: PT012
        messages.append({"role": "user", "content": "never sent"})
        raise ValueError(f"bad {key}")
    assert "use " in text_of(app.spans)
    assert key not in text_of(app.spans)
    assert "never sent" not in app.spans[0].attributes["gen_ai.input.messages"]


def test_a_long_conversation_with_many_fields_keeps_the_standard_attributes(app):
    app.install(export_content=True)
    fields = {f"field_{number}": number for number in range(300)}
    messages = [{"role": "user", "content": f"turn {number}"} for number in range(300)]
    event.model_request(**WHO, model="m", messages=messages, **fields)
    event.model_response(**WHO, input_tokens=7, **fields)
    [span] = app.spans
    assert (len(span.attributes) <= 128, span.dropped_attributes) == (True, 0)
    assert span.attributes["gen_ai.conversation.id"] == "s"
    assert (span.attributes["gen_ai.request.model"], span.attributes["gen_ai.usage.input_tokens"]) == ("m", 7)
    assert len(json.loads(span.attributes["gen_ai.input.messages"])) == 300


def test_the_app_s_length_limit_holds_for_our_exporter(make_app):
    own = InMemorySpanExporter()
    bridge = make_app(span_limits=SpanLimits(max_span_attribute_length=20)).install(
        exporter=own, export_content=True
    )
    with agenteye.agent("a", goal="x" * 100):
        pass
    assert bridge.flush(60)
    assert own.get_finished_spans()[0].attributes["agenteye.goal"] == "x" * 20


def test_odd_values_neither_raise_nor_spoil_a_batch(app):
    cycle = []
    cycle.append(cycle)
    app.install(export_content=True)
    who = {"session_id": "\ud800", "agent_id": "\udfff", "tool_name": "\ud800", "tool_call_id": "c"}
    event.tool_use(**who, input={"a": cycle}, big=2**80, loop=cycle)
    event.tool_result(**who, output=object(), error="\ud800")
    [encoded] = encode_spans(app.spans).resource_spans[0].scope_spans[0].spans
    assert (encoded.name, encoded.status.message) == ("execute_tool \\ud800", "\\ud800")
    assert len(encoded.attributes) == len(app.spans[0].attributes)


def test_a_caller_s_own_id_fields_are_kept(app, events):
    app.install()
    event.human_pause(**WHO, trace_id="mine", span_id=["also mine"])
    assert (events[0]["trace_id"], events[0]["span_id"], len(app.spans)) == ("mine", ["also mine"], 1)


def test_seeding_random_repeats_no_id_and_we_leave_its_sequence_alone(app):
    app.install()
    for _ in range(2):
        random.seed(0)
        state = random.getstate()
        plain_run()
        assert random.getstate() == state
    assert len({span.context.trace_id for span in app.spans}) == 2
    assert len({span.context.span_id for span in app.spans}) == 6


def test_the_app_s_own_id_generator_gives_the_trace_id(make_app, events):
    class Dated(RandomIdGenerator):
        def generate_trace_id(self):
            return 0x2027 << 112 | 1

    app = make_app(id_generator=Dated())
    app.install()
    scoped_run()
    assert {span.context.trace_id for span in app.spans} == {0x2027 << 112 | 1}
    assert {each["trace_id"][:4] for each in events} == {"2027"}


def test_events_reach_the_spool_when_the_sampler_drops_the_trace(make_app, events):
    app, own = make_app(sampler=ParentBased(ALWAYS_OFF)), InMemorySpanExporter()
    bridge = app.install(exporter=own)
    scoped_run()
    with agenteye.resume({"session_id": "s", "trace_id": "1" * 32, "span_id": "2" * 16}), app.span("SELECT"):
        pass
    assert bridge.flush(60)
    assert (len(events), app.spans, own.get_finished_spans()) == (6, (), ())


def test_a_session_that_we_sample_out_leaves_the_app_s_trace_whole(app):
    agenteye.configure(sample_rate=0)
    app.install()
    with app.span("request"), agenteye.agent("a"), app.span("SELECT"):
        pass
    assert app.tree() == [("SELECT", "request"), ("request", "")]


def test_without_export_events_take_the_request_s_trace_and_the_app_s_trace_keeps_its_shape(app, events):
    app.install(export_events=False)
    with app.span("request"), agenteye.agent("a"), agenteye.tool("t"), app.span("SELECT"):
        pass
    assert app.tree() == [("SELECT", "request"), ("request", "")]
    request = ids_of(app.named("request"))
    assert {each["trace_id"] for each in events} == {request["trace_id"]}
    assert [each["parent_span_id"] for each in events[:2]] == [request["span_id"], events[0]["span_id"]]


def test_a_second_install_takes_over_in_the_middle_of_a_run(app, events):
    own = InMemorySpanExporter()
    first = app.install(exporter=own)
    with agenteye.agent("outer"):
        bridge = app.install(exporter=own, export_content=True)
        first.uninstall()
        with (
            agenteye.tool("t", input={"q": "the query"}),
            app.span("chat", {"gen_ai.operation.name": "chat"}),
        ):
            pass
    assert bridge.flush(60)
    assert [span.name for span in own.get_finished_spans()] == ["execute_tool t", "invoke_agent outer"]
    assert "the query" in text_of(own.get_finished_spans())
    assert "unfinished" not in text_of(app.spans)
    assert (len(app.spans), len(events)) == (3, 6)


def test_after_uninstall_events_are_as_before(app, events):
    app.install().uninstall()
    plain_run()
    with app.span("chat", {"gen_ai.operation.name": "chat"}):
        pass
    assert (len(app.spans), len(events)) == (1, 6)
    assert not any("span_id" in each for each in events)


def test_wiring_by_hand(app):
    own = InMemorySpanExporter()
    app.provider.add_span_processor(AgentEyeSpanProcessor(own))
    plain_run()
    app.provider.shutdown()
    assert len(app.spans) == len(own.get_finished_spans()) == 3
    assert own.get_finished_spans()[0].resource is app.provider.resource


def test_with_no_provider_it_names_the_choices():
    with pytest.raises(RuntimeError, match=r"tracer_provider=.*exporter=.*set_global=True"):
        install()
    with pytest.raises(TypeError, match="must be a TracerProvider"):
        install(InMemorySpanExporter())


def test_an_exporter_alone_gets_a_private_provider():
    own = InMemorySpanExporter()
    bridge = install(exporter=own)
    plain_run()
    assert agenteye.flush(60)
    assert len(own.get_finished_spans()) == 3
    assert isinstance(bridge.tracer_provider, TracerProvider)
    assert not isinstance(trace.get_tracer_provider(), TracerProvider)


def test_flush_tells_of_a_failing_or_hanging_back_end(app):
    class BackEnd(SpanExporter):
        result = SpanExportResult.FAILURE
        answering = threading.Event()

        def export(self, spans):
            self.answering.wait()
            return self.result

    back_end = BackEnd()
    back_end.answering.set()
    bridge = app.install(exporter=back_end)
    plain_run()
    assert not bridge.flush(60)
    back_end.result = SpanExportResult.SUCCESS
    plain_run()
    assert bridge.flush(60)
    back_end.answering.clear()
    plain_run()
    assert not bridge.flush(0.05)
    back_end.answering.set()


def test_a_wait_answered_elsewhere_is_one_span_of_its_full_length(app):
    ids = {"trace_id": "1" * 32, "span_id": "2" * 16, "parent_span_id": "3" * 16}
    wait = {"kind": "human", "id": "i", "agent_id": "a", "since_ms": time.time() * 1000 - 6 * 3600_000, **ids}
    carrier = {"session_id": "s", "agent_id": "a", "trace_id": "1" * 32, "span_id": "3" * 16, "waits": [wait]}

    def replayed_scope():
        with agenteye.human(input_id="i"):
            pass

    def replayed_events():
        event.human_wait(input_id="i")
        event.human_input(input_id="i")

    app.install()
    for answer in replayed_scope, replayed_events, lambda: event.human_input(input_id="i"):
        with app.span("another request"), agenteye.resume(carrier):
            answer()
        span = app.named("human_wait")
        assert ids_of(span) == ids
        assert (span.end_time - span.start_time) // (3600 * 10**9) == 6
        app.exporter.clear()


def test_threads_of_one_agent_pair_every_call(app):
    def call(_):
        event.model_request(**WHO, model="m")
        event.model_response(**WHO, output_tokens=1)

    app.install()
    event.agent_start(**WHO)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, range(1000)))
    event.agent_end(**WHO)
    assert app.tree() == [("chat m", "invoke_agent planner")] * 1000 + [("invoke_agent planner", "")]


def test_a_signal_handler_may_record_at_any_moment(run):
    code = """
        import signal
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        from agenteye.otel import install

        def work(name, *_):
            done.append(name)
            with agenteye.agent(name, session_id="s"), agenteye.tool(name):
                pass

        def interrupt(*_):
            work("handler")
            signal.setitimer(signal.ITIMER_REAL, 0.0007)

        done, exporter = [], InMemorySpanExporter()
        bridge = install(exporter=exporter)
        signal.signal(signal.SIGALRM, interrupt)
        interrupt()
        while len(done) < 6000:
            work("main")
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        assert bridge.flush(60)
        spans = {span.context.span_id: span for span in exporter.get_finished_spans()}
        assert len(spans) == len(exporter.get_finished_spans()) == 2 * len(done)
        tools = [span for span in spans.values() if span.name.startswith("execute_tool")]
        assert all(spans[tool.parent.span_id].name.split()[1] == tool.name.split()[1] for tool in tools)
    """
    run(code, env={"OTEL_BSP_MAX_QUEUE_SIZE": "100000", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "1"})


def test_concurrent_tasks_and_dropped_generators_keep_their_own_parents(app, caplog):
    async def stream(name):
        with agenteye.tool(name):
            yield

    async def agent(name):
        with agenteye.agent(name):
            await anext(stream(name))
            await asyncio.sleep(0.01)
            gc.collect()
            with agenteye.tool(f"after {name}"):
                pass

    async def main():
        await asyncio.gather(agent("a"), agent("b"))

    app.install()
    asyncio.run(main())
    assert [pair for pair in app.tree() if pair[1]] == sorted(
        (f"execute_tool {when}{name}", f"invoke_agent {name}") for name in "ab" for when in ("", "after ")
    )
    assert not caplog.records


def test_the_names_that_other_spans_are_given_pass_the_redactor(app):
    agenteye.configure(redact=lambda each: json.loads(json.dumps(each).replace("ada@example.com", "***")))
    app.install()
    who = "ada@example.com"
    with agenteye.session(who), app.span("outer"), agenteye.agent(f"for {who}"), app.span("inner"):
        pass
    assert app.named("outer").attributes["gen_ai.conversation.id"] == "***"
    assert app.named("inner").attributes["gen_ai.agent.name"] == "for ***"
    assert "ada@" not in "".join(span.to_json() for span in app.spans)
