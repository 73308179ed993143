"""A call counts once on the live bridge: among many users, and beside `instrument()`."""

import contextlib
import time

import openai
import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.trace import set_span_in_context

import agenteye
from agenteye._spans.finished import events_from_spans
from agenteye._spans.formats.otlp_protobuf import read_otlp_protobuf
from tests.instrument.provider import Provider, Say
from tests.otel.conftest import App
from tests.otel.test_captures import play
from tests.otel.test_importing import CHAT, agent
from tests.spans.counting import of_type
from tests.spans.test_twins import crowd, prompts_by_session

ASKED = CHAT | {"gen_ai.request.model": "gpt-4o"}


@pytest.mark.parametrize("seed", range(5))
def test_each_of_many_users_has_their_own_calls_once(events, seed):
    spans, prompts = crowd(seed)
    app = App()
    app.install(import_content=True)
    play(app, spans, False, lambda: None)
    agenteye.flush()
    assert prompts_by_session(events) == prompts


def around(app, send):
    with app.span("chat", ASKED, "instrumentor"), app.span("chat", ASKED, "client"):
        agenteye.flush()  # As if the call were slow to begin.
        send()


def by_callbacks(app, send):
    span = app.provider.get_tracer("instrumentor").start_span("chat", attributes=ASKED)
    try:
        send()
    finally:
        span.end()


def afterwards(app, send):
    start_ns, tracer = time.time_ns(), app.provider.get_tracer("instrumentor")
    told = ASKED | {"gen_ai.response.id": send().id}
    span = tracer.start_span("chat", attributes=told, start_time=start_ns)
    span.end()
    tracer.start_span("raw request", set_span_in_context(span), attributes={"llm.openai.model": "m"}).end()


@pytest.mark.parametrize(
    ("trace", "statuses"),
    [
        *(
            (trace, statuses)
            for trace in (around, by_callbacks, afterwards)
            for statuses in ([200], [429, 200])
        ),
        (around, [429, 429]),
    ],
)
def test_each_attempt_is_a_call_of_the_run_and_a_span_around_them_is_none(events, trace, statuses):
    app = App()
    app.install()
    with Provider() as provider, agenteye.instrument(), agent(app, **{"session.id": "s"}):
        provider.will(*(Say(status=status) for status in statuses))
        client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="unused", max_retries=1)
        asked = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Where?"}]}
        with contextlib.suppress(openai.RateLimitError):
            trace(app, lambda: client.chat.completions.create(**asked))
    [start] = of_type(events, "agent_start")
    calls = [
        (it["session_id"], it["parent_span_id"], it["http_status"])
        for it in of_type(events, "model_response")
    ]
    assert calls == [("s", start["span_id"], status) for status in statuses]
    if trace is not by_callbacks:  # That span tells nothing by which a file could tie it to the call.
        exported = read_otlp_protobuf(encode_spans(app.spans).SerializeToString()).spans
        assert len(of_type(list(events_from_spans(exported)), "model_response")) == len(statuses)


def test_a_span_that_never_ended_does_not_take_the_thread_s_later_calls(events):
    app = App()
    app.install()
    with Provider() as provider, agenteye.instrument():
        client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="unused")
        left_open = app.provider.get_tracer("instrumentor").start_span(
            "chat", attributes=ASKED | {"session.id": "ann"}
        )
        for words in "Ann's", "Bob's":
            client.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": words}])
        left_open.end()
    assert prompts_by_session(events)["ann"] == ["Ann's"]
