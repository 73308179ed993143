"""The bridge beside what the app has set up itself: its sampler, its environment and its SDK."""

import signal
import threading

import pytest
from opentelemetry import propagate
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from opentelemetry.trace import get_current_span

import agenteye
from agenteye.otel import _sdk
from agenteye.otel._deferred import DeferredSpan
from tests.commands import python, rows
from tests.otel.conftest import App
from tests.spans.counting import of_type, tally

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 100}
UNSAMPLED = propagate.extract({"traceparent": f"00-{1:032x}-{1:016x}-00"})


@pytest.fixture(params=[True, False], ids=["tested SDK", "any other SDK"])
def shortcuts(request, monkeypatch):
    monkeypatch.setattr(_sdk, "shortcuts", request.param)
    return request.param


def test_this_sdk_is_one_of_those_said_to_be_tested():
    assert _sdk.shortcuts


def test_spans_are_deferred_only_on_a_tested_sdk(shortcuts):
    app = App()
    app.install()
    with agenteye.agent("a"):
        assert isinstance(get_current_span(), DeferredSpan) is shortcuts
    assert app.named("invoke_agent a").attributes["agenteye.outcome"] == "success"


@pytest.mark.usefixtures("shortcuts")
def test_an_unsampled_request_loses_no_call_and_exports_nothing(events):
    app = App()
    older = app.provider.get_tracer("app")
    app.install()
    with older.start_as_current_span("POST /chat", UNSAMPLED) as request:
        with older.start_as_current_span("SELECT", attributes={"db.system": "sqlite"}) as query:
            assert not request.is_recording()
            assert not query.is_recording()
        with older.start_as_current_span("told by its attributes", attributes=CHAT):
            pass
        with app.span("told by its library", library="openinference.instrumentation.langchain") as span:
            span.set_attributes(CHAT)
        with app.span("invoke_agent a"), app.span("plumbing"), app.span("inside an agent") as span:
            span.set_attributes(CHAT)
        with agenteye.session("s"), app.span("inside a scope") as span:
            span.set_attributes(CHAT)
    assert (tally(events)["input_tokens"], app.spans) == (400, ())


@pytest.mark.parametrize(("options", "attributes"), [({}, None), ({"keep_unsampled": False}, CHAT)])
def test_a_dropped_span_that_may_be_a_call_is_warned_of(events, logged_warnings, options, attributes):
    app = App(sampler=ALWAYS_OFF)
    app.install(**options)
    with app.span("generate", attributes):
        pass
    assert (events, ["AgentEyeSampler" in message for message in logged_warnings]) == ([], [True])


def test_uninstalling_gives_the_tracers_their_sampler_back():
    app = App(sampler=ALWAYS_OFF)
    bridge = app.install()
    tracer = app.provider.get_tracer("app")
    bridge.uninstall()
    assert tracer.sampler is app.provider.get_tracer("later").sampler is ALWAYS_OFF


@pytest.mark.parametrize(("given", "recorded"), [(None, "production"), ("canary", "canary")])
def test_the_service_s_environment_is_ours_unless_we_were_given_one(events, given, recorded):
    agenteye.configure(environment=given)
    app = App(resource=Resource({"deployment.environment.name": "production"}))
    app.install()
    with agenteye.agent("a"), app.span("chat m", CHAT):
        pass
    assert {each["environment"] for each in events} == {recorded}
    assert "deployment.environment.name" not in app.named("chat m").attributes


def test_what_a_slow_call_tells_late_comes_on_its_closer_and_it_stays_one_call(app, events):
    bridge = app.install(import_content=True)
    with (
        app.span("request", {"session.id": "s"}),
        app.span("chat m", CHAT, "framework") as outer,
        app.span("chat m", CHAT, "client"),
    ):
        assert bridge.flush(60)
        assert [each["type"] for each in events] == ["model_request"]
        outer.set_attribute("gen_ai.input.messages", '[{"role": "user", "content": "Hi"}]')
    request, response = events
    assert (response["request_id"], response["messages"][0]["content"]) == (request["request_id"], "Hi")


SLOW_RUN = """
import glob, os, time, agenteye
from agenteye.otel import install
agenteye.configure(flush_interval=0.05)
span = install(set_global=True).tracer_provider.get_tracer("framework").start_as_current_span

def read(path):
    try:
        return open(path, "rb").read()
    except OSError:
        return b""

def wait_for_the_opener():
    files = os.environ["AGENTEYE_HOME"] + "/**"
    while b"tool_use" not in b"".join(map(read, glob.glob(files, recursive=True, include_hidden=True))):
        time.sleep(0.01)
"""


@pytest.mark.parametrize("named", [{}, {"gen_ai.conversation.id": "c"}], ids=["no session", "a session"])
def test_a_killed_run_shows_the_call_that_it_died_in(named):
    code = f"""
with span("invoke_agent a", attributes={named}), span("execute_tool load_huge_file"):
    wait_for_the_opener()
    os.kill(os.getpid(), 9)
"""
    python("-c", SLOW_RUN + code, status=-signal.SIGKILL)
    [use] = of_type(rows("events"), "tool_use")
    assert (use["agent_id"], use["tool_name"]) == ("a", "load_huge_file")
    assert [row["status"] for row in rows("sessions")] == ["unfinished"]


def test_a_slow_call_that_names_its_session_as_it_ends_is_in_that_session_alone():
    code = """
with span("invoke_agent a"), span("execute_tool t") as tool:
    wait_for_the_opener()
    tool.set_attribute("gen_ai.conversation.id", "c")
"""
    python("-c", SLOW_RUN + code)
    assert [(row["session_id"], row["status"], row["events"]) for row in rows("sessions")] == [
        ("c", "success", 4)
    ]


def test_a_span_that_was_not_understood_is_counted_and_shows_in_check():
    code = """
import agenteye
from agenteye.otel import install
tracer = install(set_global=True).tracer_provider.get_tracer("acme")
with agenteye.agent("a"):
    tracer.start_span("generate", attributes={"acme.prompt_tokens": 5}).end()
assert agenteye.stats()["dropped"] == {"span_not_understood": 1}
"""
    assert "'generate' from 'acme'" in python("-c", code).stderr
    assert [(row["code"], row["count"]) for row in rows("check")] == [("unread-span", 1)]


def test_the_sdk_s_own_metrics_count_our_spans(monkeypatch):
    monkeypatch.setenv("OTEL_PYTHON_SDK_INTERNAL_METRICS_ENABLED", "true")
    reader = InMemoryMetricReader()
    App(meter_provider=MeterProvider([reader], shutdown_on_exit=False)).install()
    with agenteye.agent("a"), agenteye.tool("t"):
        pass
    [scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
    [started] = [metric for metric in scope.metrics if metric.name == "otel.sdk.span.started"]
    assert sum(point.value for point in started.data.data_points) == 2


@pytest.mark.usefixtures("shortcuts")
def test_spans_that_the_sdk_drops_from_a_burst_are_counted(monkeypatch):
    class Stalled(InMemorySpanExporter):
        def export(self, spans):
            assert go_on.wait(60)
            return super().export(spans)

    for name in "QUEUE", "EXPORT_BATCH":
        monkeypatch.setenv(f"OTEL_BSP_MAX_{name}_SIZE", "10")
    go_on, exporter = threading.Event(), Stalled()
    bridge = App().install(exporter=exporter)
    before = agenteye.stats()["dropped"].get("span_queue_full", 0)
    for _ in range(100):
        with agenteye.agent("a"):
            pass
    go_on.set()
    assert not bridge.flush(60)
    assert agenteye.stats()["dropped"]["span_queue_full"] - before == 100 - len(exporter.get_finished_spans())
