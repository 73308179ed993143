"""A call that the app records too."""

import openai
import pytest

import agenteye
from tests.instrument.clients import MESSAGES, QUESTION, gpt
from tests.instrument.provider import OUTPUT_TOKENS, Say


def calls(events):
    """Each request with its response, which must pair up exactly."""
    requests = [event for event in events if event["type"] == "model_request"]
    responses = [event for event in events if event["type"] == "model_response"]
    assert [it.get("request_id") for it in requests] == [it.get("request_id") for it in responses]
    return list(zip(requests, responses, strict=True))


def create(provider, **options):
    return gpt(provider.url).chat.completions.create(model="gpt-5", messages=MESSAGES, **options)


def test_a_model_scope_gets_what_it_was_not_told(provider, events):
    with agenteye.model(purpose="triage") as call:
        create(provider)
        call.usage(input_tokens=999, cost_usd=0.5)
    ((request, response),) = calls(events)
    assert request["span_id"] == response["span_id"]
    assert (response["messages"], response["purpose"], response["cost_usd"]) == (MESSAGES, "triage", 0.5)
    assert (response["input_tokens"], response["reply"]["id"]) == (11, "chatcmpl-1")


def test_retries_in_a_model_scope_are_calls_beside_it(provider, read):
    provider.will(Say(status=529), Say(status=529))
    with agenteye.agent("support"), agenteye.model("gpt-5", messages=MESSAGES) as call:
        call.response(create(provider))
    (turn,) = (reader := read()).turns()
    assert (turn.status, turn.model_calls, turn.errors, turn.output_tokens) == (
        "success",
        3,
        0,
        OUTPUT_TOKENS,
    )
    assert len({event.fields["parent_span_id"] for event in reader.events(type="model_request")}) == 1


def test_a_failure_in_a_model_scope_is_one_error(provider, read):
    provider.will(Say("No such model.", status=404))
    with pytest.raises(openai.NotFoundError), agenteye.agent("support"), agenteye.model("gpt-5"):
        create(provider)
    (turn,) = read().turns()
    assert (turn.status, turn.model_calls, turn.errors) == ("failed", 1, 1)


def test_a_stream_may_outlive_its_scope(provider, events):
    with agenteye.model("gpt-5", messages=MESSAGES):
        stream = create(provider, stream=True)
    list(stream)
    ((_, response),) = calls(events)
    assert response["output_tokens"] == OUTPUT_TOKENS


def test_an_exception_after_the_reply_is_the_calls(provider, events):
    with pytest.raises(KeyError), agenteye.model("gpt-5"):
        {}[create(provider).id]
    ((_, response),) = calls(events)
    assert (response["error_type"], response["output_tokens"]) == ("KeyError", OUTPUT_TOKENS)


def test_embeddings_on_the_way_do_not_take_the_scope(provider, events):
    with agenteye.model("gpt-5"):
        gpt(provider.url).embeddings.create(model="text-embedding-3-small", input=QUESTION)
        create(provider)
    assert [event["model"] for event in events] == ["gpt-5", *["text-embedding-3-small"] * 2, "gpt-5"]


def test_plain_events_around_a_call(provider, events):
    ids = {"session_id": "s", "agent_id": "a"}
    provider.will(Say(), Say(status=400), Say(status=429))
    agenteye.event.model_request(**ids, model="gpt-5", messages=MESSAGES)
    create(provider)
    agenteye.event.model_response(**ids, model="gpt-5", release="2")
    agenteye.event.model_request(**ids, model="gpt-5", messages=MESSAGES)
    with pytest.raises(openai.BadRequestError):
        create(provider)
    create(provider, temperature=0)

    answered, failed, *unannounced = (response for _, response in calls(events))
    assert (answered["session_id"], answered["release"], answered["output_tokens"]) == (
        "s",
        "2",
        OUTPUT_TOKENS,
    )
    assert (failed["session_id"], failed["http_status"]) == ("s", 400)
    assert [response["session_id"] == "s" for response in unannounced] == [False, False]
