"""`call.response` and its kin, with the real clients."""

from decimal import Decimal

import anthropic
import openai
import pytest

import agenteye
from agenteye._model.usage import usage_of
from agenteye._model.vocabulary import BILLING_DETAILS
from examples.mock_models import ANSWER, mock_models

MESSAGES = [{"role": "user", "content": "Weather?"}]
USAGE = {"input_tokens": 100, "cache_read_input_tokens": 20, "output_tokens": 10}


@pytest.fixture(scope="module")
def url():
    with mock_models() as url:
        yield url


def ask_anthropic(url, tools):
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in tools]
    with anthropic.Anthropic(base_url=url, api_key="unused") as client:
        return client.messages.create(model="answered", max_tokens=9, messages=MESSAGES, tools=tools)


def ask_chat(url, tools):
    tools = [{"type": "function", "function": {"name": name}} for name in tools]
    with openai.OpenAI(base_url=f"{url}/v1", api_key="unused") as client:
        return client.chat.completions.create(model="answered", messages=MESSAGES, tools=tools)


def ask_responses(url, tools):
    tools = [{"type": "function", "name": name} for name in tools]
    with openai.OpenAI(base_url=f"{url}/v1", api_key="unused") as client:
        return client.responses.create(model="answered", input=MESSAGES, tools=tools)


@pytest.mark.parametrize("as_dict", [False, True])
@pytest.mark.parametrize(
    ("ask", "reasons"),
    [
        (ask_anthropic, ["end_turn", "tool_use"]),
        (ask_chat, ["stop", "tool_calls"]),
        (ask_responses, ["completed"] * 2),
    ],
)
def test_every_provider_reads_alike(events, url, ask, reasons, as_dict):
    for tools in [], ["get_weather"]:
        with agenteye.model("asked") as call:
            reply = ask(url, tools).model_dump() if as_dict else ask(url, tools)
            assert call.response(reply) is reply
    for response, reason in zip(events[1::2], reasons, strict=True):
        assert (
            response.items()
            >= (USAGE | {"model": "answered", "stop_reason": reason, "role": "assistant"}).items()
        )
    [text], [tool_use] = events[1]["content"], events[3]["content"]
    assert text.items() >= {"type": "text", "text": ANSWER}.items()
    assert tool_use.items() >= {"type": "tool_use", "name": "get_weather", "input": {"city": "Paris"}}.items()
    assert tool_use["id"].startswith(("toolu_", "call_"))


def test_an_anthropic_stream(events, url):
    client = anthropic.Anthropic(base_url=url, api_key="unused")
    with (
        client,
        agenteye.model("m") as call,
        client.messages.stream(model="m", max_tokens=9, messages=MESSAGES) as stream,
    ):
        for text in stream.text_stream:
            call.chunk(text)
        call.response(stream.get_final_message())
    assert events[1].items() >= (USAGE | {"content": [{"type": "text", "text": ANSWER}]}).items()
    assert "time_to_first_chunk_ms" in events[1]


def test_an_openai_stream(events, url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="unused") as client, agenteye.model("m") as call:
        for chunk in client.chat.completions.create(model="m", messages=MESSAGES, stream=True):
            if chunk.choices:
                call.chunk(chunk.choices[0].delta.content)
            if chunk.usage:
                call.response(chunk)
    assert events[1].items() >= (USAGE | {"content": [{"type": "text", "text": ANSWER}]}).items()


def test_a_refused_call_is_a_failed_response(events, url):
    client = anthropic.Anthropic(base_url=url, api_key="unused", max_retries=0)
    with client, pytest.raises(anthropic.RateLimitError), agenteye.model("m") as call:
        call.response(
            client.messages.create(model="m", max_tokens=9, messages=[{"role": "user", "content": "FAIL"}])
        )
    assert events[1]["error_type"] == "RateLimitError"
    assert "input_tokens" not in events[1]


def test_cut_off_arguments_and_cache_writes(events):
    call = {"id": "c", "function": {"name": "f", "arguments": '{"city": "Pa'}}
    usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 900, "cache_write_tokens": 90}}
    with agenteye.model("m") as scope:
        scope.response({"choices": [{"message": {"tool_calls": [call]}}], "usage": usage})
    assert events[1]["content"][0]["input"] == {"arguments": '{"city": "Pa'}
    assert (events[1]["input_tokens"], events[1]["cache_creation_input_tokens"]) == (10, 90)


@pytest.mark.parametrize(
    "reply",
    [{"answer": 42}, {"content": "c", "model": "Corolla"}, {"object": "text_completion", "choices": []}],
)
def test_an_unknown_reply_is_kept_as_it_is(events, logged_warnings, reply):
    with agenteye.model("m") as call:
        call.response(reply)
    assert (events[1]["model"], events[1]["content"]) == ("m", reply)
    assert len(logged_warnings) == 1


def test_a_list_of_blocks_is_content(events, url):
    reply = ask_anthropic(url, [])
    for content in reply.content, [{"type": "text", "text": ANSWER}]:
        with agenteye.model("m") as call:
            call.response(content)
        assert events[-1]["content"] == [{"type": "text", "text": ANSWER}]


def test_a_list_of_chunks_is_a_stream(events, url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="unused") as client, agenteye.model("asked") as call:
        options = {"stream": True, "stream_options": {"include_usage": True}}
        call.response(list(client.chat.completions.create(model="answered", messages=MESSAGES, **options)))
    assert events[-1]["content"] == [{"type": "text", "text": ANSWER}]
    assert events[-1].items() >= USAGE.items()


def test_an_error_in_place_of_a_reply_is_a_failure(events):
    with agenteye.model("asked") as call:
        call.response(
            openai.types.chat.ChatCompletion.construct(error={"code": 502, "message": "No provider"})
        )
    assert events[-1]["error"] == "No provider"


def test_a_plain_reply_gains_no_billing_details(events):
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "completion_tokens_details": {"reasoning_tokens": 0}}
    with agenteye.model("m") as call:
        call.response({"choices": [], "usage": usage, "service_tier": "default"})
    assert not events[1].keys() & BILLING_DETAILS


def test_billing_details_and_a_callers_cost_outlast_withheld_content(events):
    agenteye.configure(record_content=False)
    with agenteye.model("m") as call:
        call.response({"choices": [], "usage": {"num_search_queries": 3}, "service_tier": "flex"})
        call.usage(cost_usd=Decimal("0.25"))
    assert usage_of(events[1]).details == {"cost_usd": 0.25, "service_tier": "flex", "web_searches": 3}


@pytest.mark.parametrize(("asked", "billed"), [("priority", "default"), ("batch", "batch")])
def test_the_tier_that_served_a_call_wins_over_the_one_asked_for(events, asked, billed):
    with agenteye.model("m", service_tier=asked) as call:
        call.response({"choices": [], "service_tier": "default"})
    assert [event["service_tier"] for event in events] == [asked, billed]


def test_a_broken_chunk_costs_only_itself(events, logged_warnings):
    with agenteye.model("m") as call:
        for delta in {"content": "One "}, {"tool_calls": [7]}, {"content": "two"}:
            call.response({"choices": [{"delta": delta}]})
    assert events[1]["content"] == [{"type": "text", "text": "One two"}]
    assert len(logged_warnings) == 1


def test_what_the_caller_changes_afterwards_is_not_recorded(events):
    arguments = {"city": "Paris"}
    content = [{"toolUse": {"toolUseId": "c", "name": "f", "input": arguments}}]
    with agenteye.model("m") as call:
        call.response({"output": {"message": {"content": content}}, "stopReason": "tool_use"})
        arguments.clear()
    assert events[1]["content"][0]["input"] == {"city": "Paris"}


def test_a_langchain_message(events, url):
    model = pytest.importorskip("langchain_openai").ChatOpenAI(
        model="m", base_url=f"{url}/v1", api_key="unused"
    )
    with agenteye.model("asked") as call:
        call.response(model.invoke("Weather?"))
    assert (
        events[1].items() >= (USAGE | {"model": "m", "content": [{"type": "text", "text": ANSWER}]}).items()
    )


@pytest.mark.parametrize("ask", [ask_anthropic, ask_chat, ask_responses])
def test_a_reply_keeps_its_id_also_without_content(events, url, ask):
    agenteye.configure(record_content=False)
    with agenteye.model("m") as call:
        reply = call.response(ask(url, []))
    assert events[1]["response_id"] == reply.id


def test_a_responses_request_is_taken_as_it_is(events):
    with agenteye.model(model="m", instructions="Be brief.", input="Weather?", previous_response_id="resp_1"):
        pass
    with agenteye.model(model="m", input=MESSAGES, instructions=openai.omit, previous_response_id=None):
        pass
    first, second = events[::2]
    assert first["messages"] == second["messages"] == MESSAGES
    assert (first["system"], first["previous_response_id"]) == ("Be brief.", "resp_1")
    assert not second.keys() & {"input", "instructions", "system", "previous_response_id"}
