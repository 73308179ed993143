"""Every hook, with its real client. CI also runs this on clients that are a year old."""

import gc
import json

import anthropic
import openai
import pytest

import agenteye
from tests.instrument import clients
from tests.instrument.clients import MESSAGES, QUESTION, STREAMS, WAYS, ask, claude, gpt
from tests.instrument.provider import INPUT_TOKENS, OUTPUT_TOKENS, Say

ANSWER = Say().text


def of_type(events, type_):
    return [event for event in events if event["type"] == type_]


@pytest.mark.parametrize("way", WAYS)
def test_each_attempt_is_a_call(way, provider, events):
    provider.will(Say("Slow down.", status=429))
    assert ask(way, provider.url) == ANSWER

    start, first, refusal, second, response, end = events
    assert (start["type"], end["type"], end["outcome"]) == ("agent_start", "agent_end", "success")
    assert first["parent_span_id"] == second["parent_span_id"] == start["span_id"]
    assert first["request_id"] == refusal["request_id"] != second["request_id"] == response["request_id"]
    assert (refusal["error_type"], refusal["http_status"]) == ("HTTP 429", 429)
    if way not in STREAMS:  # There, some clients retry without reading why.
        assert (refusal["error"], refusal["error_reply"]["error"]["type"]) == (
            "HTTP 429: Slow down.",
            "refused",
        )
    assert QUESTION in json.dumps(second["messages"])
    assert second["model"] == response["model"]
    assert (response["input_tokens"], response["output_tokens"]) == (INPUT_TOKENS, OUTPUT_TOKENS)
    assert response["content"] == [{"type": "text", "text": ANSWER}]
    assert ANSWER in json.dumps(response["reply"])
    assert ("time_to_first_chunk_ms" in response) == (way in STREAMS)
    assert response["response_id"].endswith("2")
    if "generate" not in way.__name__:  # Gemini says neither.
        assert (second["attempt"], response["provider_request_id"]) == (2, "req_2")


@pytest.mark.parametrize("way", STREAMS)
def test_a_stream_that_breaks_keeps_what_came(way, provider, events):
    provider.will(Say("It is in Oslo, or near it.", cut_after=5))
    with pytest.raises(Exception, match=r"(?i)connection|complete|payload|premature"):
        ask(way, provider.url)

    (response,) = of_type(events, "model_response")
    assert response["content"][0]["text"].startswith("It is ")
    assert response["error"]
    assert "output_tokens" not in response


@pytest.mark.parametrize("way", [clients.chat, clients.chat_stream, clients.messages_async_stream])
def test_compressed_replies(way, provider, events):
    provider.will(Say(compressed=True))
    assert ask(way, provider.url) == ANSWER
    (response,) = of_type(events, "model_response")
    assert (response["content"][0]["text"], response["output_tokens"]) == (ANSWER, OUTPUT_TOKENS)


@pytest.mark.parametrize(
    ("whole", "streamed"),
    [
        (clients.chat, clients.chat_stream),
        (clients.responses, clients.responses_async_stream),
        (clients.messages, clients.messages_stream),
        (clients.converse, clients.converse_stream),
    ],
)
def test_a_streams_reply_is_what_the_provider_would_have_sent_whole(whole, streamed, provider, events):
    for way in whole, streamed:
        provider.numbers = iter([1])
        provider.will(Say('One "moment",\n please. \\', tools={"track": {"parcel": "P-7"}, "ring": {}}))
        ask(way, provider.url)
    first, second = of_type(events, "model_response")
    assert first["reply"] == second["reply"]
    assert first["content"] == second["content"]


@pytest.mark.parametrize(("chunks_read", "is_closed"), [(0, True), (3, True), (3, False)])
def test_a_stream_that_its_reader_leaves(chunks_read, is_closed, provider, events):
    stream = gpt(provider.url).chat.completions.create(model="gpt-5", messages=MESSAGES, stream=True)
    for _ in range(chunks_read):
        next(stream)
    if is_closed:
        stream.close()
    else:
        del stream
        gc.collect()

    _, request, response, end = events
    assert response["outcome"] == end["outcome"] == "cancelled"
    assert request["timestamp"] < response["timestamp"] < end["timestamp"]
    assert json.dumps(response.get("content")).count("It is ") == bool(chunks_read)


def test_a_provider_that_cannot_be_reached(provider, events):
    provider.__exit__()
    with pytest.raises(openai.APIConnectionError):
        gpt(provider.url, max_retries=0).responses.create(model="gpt-5", input=QUESTION)
    agenteye.flush()
    assert [event.get("error_type") for event in events] == [None, None, "ConnectError", None]
    assert events[-1]["outcome"] == "failed"


def test_parameters_are_kept(provider, events):
    tools = [{"name": "track", "input_schema": {"type": "object"}}]
    claude(provider.url).messages.create(
        **clients.CLAUDE, system="Be brief.", tools=tools, stop_sequences=["."]
    )
    (request,) = of_type(events, "model_request")
    assert (request["system"], request["tools"], request["max_tokens"]) == ("Be brief.", tools, 100)
    assert request["parameters"] == {"max_tokens": 100, "stop_sequences": ["."]}
    assert (request["api"], request["url"]) == ("anthropic.messages", f"{provider.url}/v1/messages")


def test_embeddings_keep_no_vectors(provider, events):
    gpt(provider.url).embeddings.create(
        model="text-embedding-3-small", input=QUESTION, encoding_format="float"
    )
    with clients.gemini(provider.url) as gemini:
        gemini.models.embed_content(model="gemini-embedding-001", contents=QUESTION)
    titan = {"modelId": "amazon.titan-embed-text-v2:0", "body": json.dumps({"inputText": QUESTION})}
    assert b"0.625" in clients.bedrock(provider.url).invoke_model(**titan)["body"].read()

    assert [event["type"] for event in events] == ["model_request", "model_response"] * 3
    assert all(QUESTION in json.dumps(request["input"]) for request in events[::2])
    assert events[1]["input_tokens"] == INPUT_TOKENS
    assert "0.625," not in json.dumps(events).replace("]", ",")


def test_claude_on_bedrock_and_vertex(provider, events):
    on_aws = {"aws_access_key": "test", "aws_secret_key": "test", "aws_region": "us-east-1"}
    on_google = {"access_token": "test", "region": "us-east5", "project_id": "test"}
    for client in (
        anthropic.AnthropicBedrock(base_url=provider.url, **on_aws),
        anthropic.AnthropicVertex(base_url=provider.url, **on_google),
    ):
        with client.messages.stream(**clients.CLAUDE) as stream:
            assert stream.get_final_text() == ANSWER
    found = [(it["model"], it["output_tokens"]) for it in of_type(events, "model_response")]
    assert found == [("claude-sonnet-4-5", OUTPUT_TOKENS)] * 2


def test_routes_that_pass_the_hooks_by_get_a_warning(provider, events, logged_warnings):
    client = gpt(provider.url)
    client.realtime.connect(model="gpt-realtime")  # It would connect only in a `with`.
    client.images.generate(prompt="a parcel")
    assert events == []
    assert logged_warnings == [
        "agenteye: instrument() does not record calls to OpenAI over a websocket",
        f"agenteye: instrument() does not record calls to {provider.url}/v1/images/generations",
    ]
