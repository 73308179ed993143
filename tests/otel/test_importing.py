"""Live spans become events."""

import asyncio
import contextvars
import random
import threading
import time
from contextlib import contextmanager, nullcontext, suppress

import pytest
from opentelemetry import context, trace
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased

import agenteye
from agenteye import event
from agenteye._spans.own_calls import RETRIES_NS
from agenteye.otel import AgentEyeSampler, install
from tests.spans.counting import of_type, tally

WHO = {"session_id": "s", "agent_id": "planner"}
CHAT = {"gen_ai.operation.name": "chat"}


def agent(app, name="planner", **attributes):
    named = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    return app.span(f"invoke_agent {name}", named | attributes, "framework")


def tool(app):
    return app.span("execute_tool t", {"gen_ai.operation.name": "execute_tool"}, "framework")


@contextmanager
def chat(app, library="client", tokens=100, **attributes):
    with app.span("chat m", {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}, library) as span:
        yield
        if tokens:
            span.set_attributes({"gen_ai.usage.input_tokens": tokens, "gen_ai.usage.output_tokens": 1})
        span.set_attributes(attributes)


def call(app, *args, **options):
    with chat(app, *args, **options):
        pass


def refused_call(app):
    with chat(app):
        raise TimeoutError("slow")


def counts(events):
    found = tally(events)
    return found["model_calls"], found["input_tokens"], found["failures"]


def test_a_running_agent_shows_and_its_usage_is_not_counted_again(app, events):
    app.install()
    with app.span("request"), agent(app, **{"gen_ai.conversation.id": "c", "gen_ai.usage.input_tokens": 300}):
        assert [each["type"] for each in events] == ["agent_start"]
        with app.span("plumbing"):
            call(app, tokens=100)
            assert len(events) == 3
            call(app, tokens=200)
    assert counts(events) == (2, 300, 0)
    assert {(each["session_id"], each["agent_id"]) for each in events} == {("c", "planner")}
    assert {each["parent_span_id"] for each in events[1:5]} == {events[0]["span_id"]}
    assert len(app.spans) == 5


def test_a_session_that_is_named_late_comes_from_the_first_call(app, events):
    app.install()
    with agent(app):
        assert not events
        call(app, **{"gen_ai.conversation.id": "outer"})
        with tool(app), agent(app, "helper", **{"gen_ai.conversation.id": "inner"}):
            pass
    assert {each["session_id"] for each in events} == {"outer"}
    assert [each.get("parent_id") for each in of_type(events, "agent_start")] == [None, "planner"]


@pytest.mark.parametrize("export_events", [True, False])
def test_scopes_and_spans_nest_in_each_other(app, events, export_events):
    agenteye.configure(fields={"release": "r1"})
    app.install(export_events=export_events)
    theirs = agent(app, **{"gen_ai.conversation.id": "theirs"})
    with (
        agenteye.session("s", tenant="acme"),
        agenteye.agent("ours"),
        theirs,
        tool(app),
        agenteye.hook("guard"),
    ):
        call(app)
    chain = [of_type(events, "agent_start")[0], of_type(events, "agent_start")[1]]
    chain += [of_type(events, type_)[0] for type_ in ("tool_use", "hook_triggered", "model_request")]
    assert [each["parent_span_id"] for each in chain[1:]] == [each["span_id"] for each in chain[:-1]]
    assert (chain[1]["agent_id"], chain[1]["parent_id"]) == ("planner", "ours")
    assert len({(it["session_id"], it["trace_id"], it["tenant"], it["release"]) for it in events}) == 1


@pytest.mark.parametrize("export_events", [True, False])
@pytest.mark.parametrize("session_id", [None, "ours"])
def test_our_calls_inside_a_frameworks_run_belong_to_its_turn(app, events, session_id, export_events):
    app.install(export_events=export_events)
    around = agenteye.session(session_id) if session_id else nullcontext()
    with around, agent(app, **{"gen_ai.conversation.id": "theirs"}), tool(app), app.span("plumbing"):
        place, carried = agenteye.current(), agenteye.carrier()
        agenteye.score("direct", 1)
        event.human_pause()
        with agenteye.agent("helper"):
            agenteye.score("nested", 1)
    turn, helper = of_type(events, "agent_start")
    [call], [pause] = of_type(events, "tool_use"), of_type(events, "human_pause")
    assert {each["session_id"] for each in events} == {session_id or "theirs"}
    assert (place.agent_id, place.span_id, place.turn_span_id) == (
        "planner",
        call["span_id"],
        turn["span_id"],
    )
    assert {carried["turn_span_id"], *(each["span_id"] for each in of_type(events, "score"))} == {
        turn["span_id"]
    }
    assert (helper["parent_id"], helper["parent_span_id"]) == ("planner", call["span_id"])
    assert pause["parent_span_id"] == call["span_id"]


def test_a_span_outside_every_run_is_no_place(app):
    app.install()
    with app.span("request"):
        assert agenteye.current() is None


def test_a_thread_with_only_the_tracing_context_stays_in_the_session(app, events):
    def work(tracing):
        context.attach(tracing)
        call(app)

    app.install()
    with agenteye.agent("a", session_id="s"):
        thread = threading.Thread(target=contextvars.Context().run, args=(work, context.get_current()))
        thread.start()
        thread.join()
    assert [each["session_id"] for each in events] == ["s"] * 4


def test_an_exception_through_spans_and_scopes_is_one_failure(app, events):
    app.install()
    with pytest.raises(TimeoutError), agenteye.agent("ours"), agent(app), tool(app):
        refused_call(app)
    assert counts(events) == (1, 0, 1)
    assert [each["outcome"] for each in of_type(events, "agent_end")] == ["failed", "failed"]


@pytest.mark.parametrize("import_content", [False, True])
def test_content_comes_in_only_when_asked_and_is_redacted(app, events, import_content):
    key = "sk-ant-api03-" + "a1B2" * 20
    agenteye.configure(redact=agenteye.mask_secrets)
    app.install(import_content=import_content)
    structured = [{"role": "user", "parts": [{"type": "text", "content": f"PRIVATE {key}"}]}]
    with suppress(ValueError), agent(app):
        call(app, **{"gen_ai.input.messages": structured})
        raise ValueError("PRIVATE")
    assert key not in repr(events)
    assert ("PRIVATE" in repr(events)) is import_content
    assert of_type(events, "model_request")[0].get("content_withheld") == (
        None if import_content else "import_content"
    )
    assert counts(events) == (1, 100, 1)


def test_import_can_be_switched_off(app, events):
    app.install(import_spans=False)
    call(app)
    assert not events


def test_the_sampler_keeps_dropped_spans_for_the_spool_only(make_app, events):
    app = make_app(sampler=AgentEyeSampler(ParentBased(ALWAYS_OFF)))
    app.install()
    with app.span("request"), agenteye.agent("ours"), agent(app):
        call(app)
    assert (counts(events), len(events), app.spans) == ((1, 100, 0), 6, ())


def test_three_layers_of_spans_are_one_call(app, events):
    app.install()
    with chat(app, "framework", tokens=None), app.span("plumbing"), chat(app, "instrumentor"):
        call(app)
    assert counts(events) == (1, 100, 0)
    assert events[0]["span_id"] == f"{app.spans[-1].context.span_id:016x}"


def test_an_outer_span_that_sums_two_calls_adds_nothing(app, events):
    app.install()
    with chat(app, "framework", tokens=300):
        call(app, tokens=100)
        call(app, tokens=200)
    assert counts(events) == (2, 300, 0)


def test_parallel_calls_of_one_library_stay_apart_and_are_not_held(app, events):
    app.install()
    with app.span("request"):
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.response.id": "the mock's only id"}
        first, second = (
            app.provider.get_tracer("client").start_span("chat", attributes=attributes) for _ in "12"
        )
        second.end()
        assert len(events) == 2
        first.end()
    assert counts(events) == (2, 0, 0)


def test_a_flush_writes_a_call_whose_other_span_is_still_open_and_it_stays_one(app, events):
    bridge = app.install()
    with chat(app, "instrumentor"):
        call(app)
        assert not events
        assert bridge.flush(60)
        assert counts(events) == (1, 100, 0)
    assert counts(events) == (1, 100, 0)


@contextmanager
def plain_model(**response):
    event.model_request(**WHO, model="m")
    yield
    event.model_response(**WHO, **response)


@contextmanager
def scoped_model(**response):
    with agenteye.model("m") as model:
        yield
        model.usage(**response)


@pytest.mark.parametrize("export_events", [True, False])
@pytest.mark.parametrize("model", [plain_model, scoped_model])
class TestInsideOurOwnModelCall:
    @pytest.fixture(autouse=True)
    def _installed(self, app, export_events):
        app.install(export_events=export_events)

    def test_the_client_s_span_is_the_same_call(self, app, events, model):
        with model(input_tokens=100, output_tokens=1), chat(app, "instrumentor"):
            call(app)
        call(app)
        assert counts(events) == (2, 200, 0)

    def test_it_supplies_the_tokens_that_we_lack(self, app, events, model):
        cached = {"gen_ai.usage.cache_read.input_tokens": 900, "gen_ai.usage.cache_creation.input_tokens": 90}
        for passed in {}, {"input_tokens": 10}, {"input_tokens": 1000}:
            with model(**passed):
                call(app, tokens=1000, **cached)
        assert counts(events) == (3, 3000, 0)

    def test_retries_stay_separate(self, app, events, model):
        with model():
            for _ in range(2):
                with suppress(TimeoutError):
                    refused_call(app)
            call(app)
        assert counts(events) == (3, 100, 2)
        assert len({each["session_id"] for each in events}) == 1

    def test_a_refusal_is_one_call_and_one_failure(self, app, events, model):
        with pytest.raises(TimeoutError), agenteye.agent("planner", session_id="s"), model():
            refused_call(app)
        assert counts(events) == (1, 0, 1)

    def test_a_stream_that_is_closed_later_is_the_same_call(self, app, events, model):
        with model(input_tokens=100):
            stream = app.provider.get_tracer("client").start_span(
                "chat", attributes={"gen_ai.operation.name": "chat"}
            )
        stream.end()
        assert counts(events) == (1, 100, 0)

    def test_parallel_tasks_keep_their_own_tokens(self, app, events, model):
        async def ask(tokens):
            with model(), chat(app, tokens=tokens):
                await asyncio.sleep(0)

        async def main():
            await asyncio.gather(*map(ask, range(1, 21)))

        asyncio.run(main())
        assert counts(events) == (20, 210, 0)


def test_a_client_s_error_text_reaches_our_own_call_only_through_the_redactor(app, events):
    key = "sk-ant-api03-" + "a1B2" * 20
    agenteye.configure(redact=agenteye.mask_secrets)
    app.install(import_content=True, export_content=True)
    event.agent_start(**WHO)
    for answered in True, False:
        event.model_request(**WHO)
        with suppress(ValueError), chat(app):
            raise ValueError(f"bad key {key}")
        if answered:
            event.model_response(**WHO)
    event.agent_end(**WHO)
    ours = [span for span in app.spans if span.instrumentation_scope.name == "agenteye"]
    assert [span.attributes.get("error.type") for span in ours] == ["ValueError", "ValueError", None]
    assert key not in repr(events) + "".join(span.to_json() for span in ours)
    assert counts(events) == (2, 0, 2)


def test_plain_requests_sent_together_are_not_doubled(app, events):
    app.install()
    for request_id in "ab":
        event.model_request(**WHO, request_id=request_id)
    call(app)
    call(app)
    for request_id in "ab":
        event.model_response(**WHO, request_id=request_id)
    assert counts(events) == (2, 200, 0)


def test_a_plain_request_left_open_does_not_swallow_a_framework_s_call(app, events):
    app.install()
    event.model_request(**WHO)
    with agent(app):
        call(app)
    assert [each["input_tokens"] for each in of_type(events, "model_response")] == [100]


def test_a_plain_request_left_open_takes_no_call_of_another_scope_or_of_much_later(app, events):
    app.install()
    event.model_request(**WHO)
    with agenteye.agent("other", session_id="next"):
        call(app)
        call(app)
    later = time.time_ns() + RETRIES_NS
    app.provider.get_tracer("client").start_span("chat", attributes=CHAT, start_time=later).end(later)
    sessions = [each["session_id"] for each in of_type(events, "model_response")]
    assert sessions == ["next", "next", f"{app.spans[-1].context.trace_id:032x}"]


@pytest.mark.parametrize("cancellation", [asyncio.CancelledError, GeneratorExit, KeyboardInterrupt])
def test_a_cancellation_shows_on_the_spans_that_it_ends_and_not_on_the_cleanup(app, events, cancellation):
    app.install()
    with suppress(cancellation), agent(app):
        try:
            with chat(app):
                raise cancellation
        finally:
            with tool(app):
                pass
    closers = [of_type(events, type_)[0] for type_ in ("model_response", "tool_result", "agent_end")]
    assert [each.get("outcome") for each in closers] == ["cancelled", None, "cancelled"]
    assert counts(events) == (1, 0, 0)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("client_is", ["child", "sibling", "root"])
def test_a_crowd_of_calls_with_two_spans_each_ends_in_any_order(app, events, client_is, seed):
    def start(library, parent, number):
        tokens = {"gen_ai.response.id": f"{seed}-{number}", "gen_ai.usage.input_tokens": number}
        above = trace.set_span_in_context(parent)
        return app.provider.get_tracer(library).start_span("chat", above, attributes=CHAT | tokens)

    app.install()
    with agent(app) as run:
        outer = [start("framework", run, number) for number in range(40)]
        parents = {"child": outer, "sibling": [run] * 40, "root": [trace.INVALID_SPAN] * 40}[client_is]
        pairs = [[outer[number], start("client", parent, number)] for number, parent in enumerate(parents)]
        for pair in random.Random(seed).sample(pairs * 2, 80):
            pair.pop().end()
        assert counts(events) == (40, sum(range(40)), 0)


def test_a_provider_of_our_own_keeps_every_attribute_of_a_long_chat(events):
    tracer = install(exporter=InMemorySpanExporter()).tracer_provider.get_tracer(
        "openinference.instrumentation.x"
    )
    with tracer.start_as_current_span(
        "Chat", attributes={"llm.model_name": "m", "llm.token_count.prompt": 9}
    ) as span:
        span.set_attributes({f"llm.input_messages.{number}.message.role": "user" for number in range(200)})
    assert counts(events) == (1, 9, 0)
