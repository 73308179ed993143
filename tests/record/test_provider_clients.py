"""The real Anthropic, OpenAI, Gemini and Bedrock clients, from their replies and streams to the cost."""

import base64
import json
from contextlib import closing
from datetime import UTC, datetime

import anthropic
import openai
import pytest

import agenteye
from agenteye._model.usage import usage_of
from tests.record.canned import answering, streaming, streaming_as_aws

boto3 = pytest.importorskip("boto3")
genai = pytest.importorskip("google.genai")
genai_prices = pytest.importorskip("genai_prices")

MESSAGES = [{"role": "user", "content": "Where is P-7?"}]
THINKING = {"type": "thinking", "thinking": "Look it up."}
TEXT = {"type": "text", "text": "One moment."}
CALL = {"type": "tool_use", "id": "c1", "name": "track", "input": {"parcel": "P-7"}}
ARGUMENTS = ['{"parcel"', ': "P-7"}']


def assert_billed_as(response, provider, body, flavor="default", model=None):
    from agenteye._model.pricing import cost_of
    from agenteye._store.prices.bundled import look_up

    moment = datetime(2026, 11, 15, tzinfo=UTC)
    theirs = genai_prices.extract_usage(body, provider_id=provider, api_flavor=flavor)
    expected = genai_prices.calc_price(
        theirs.usage, model or theirs.model.id, provider_id=provider, genai_request_timestamp=moment
    )
    prices = look_up(response["model"], response.get("billed_by", ""))
    cost = cost_of(prices, int(moment.timestamp()) * 10**6, usage_of(response))
    assert cost == (pytest.approx(float(expected.total_price)), False)


def record(model, replies):
    with agenteye.model(model) as call:
        for reply in replies:
            assert call.response(reply) is reply


CLAUDE = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "claude-sonnet-4-5-20250929",
    "content": [THINKING | {"signature": "s"}, TEXT, CALL],
    "stop_reason": "tool_use",
    "usage": {
        "input_tokens": 100,
        "output_tokens": 50,
        "cache_read_input_tokens": 2000,
        "cache_creation_input_tokens": 3000,
        "cache_creation": {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 2000},
        "server_tool_use": {"web_search_requests": 2, "web_fetch_requests": 0},
        "service_tier": "standard",
    },
}


def claude_events(message=CLAUDE):
    usage = message["usage"] | {"output_tokens": 1, "server_tool_use": None}
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None, "usage": usage}}
    for index, (block, deltas) in enumerate(
        [
            (
                {"type": "thinking", "thinking": "", "signature": ""},
                [
                    {"type": "thinking_delta", "thinking": "Look it up."},
                    {"type": "signature_delta", "signature": "s"},
                ],
            ),
            (TEXT | {"text": ""}, [{"type": "text_delta", "text": text} for text in ("One ", "moment.")]),
            (
                CALL | {"input": {}},
                [{"type": "input_json_delta", "partial_json": text} for text in ARGUMENTS],
            ),
        ]
    ):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    usage = {name: message["usage"][name] for name in ("output_tokens", "server_tool_use")}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage}
    yield {"type": "message_stop"}


@pytest.mark.parametrize("way", ["whole", "raw stream", "stream helper"])
def test_anthropic(events, way):
    request = {"model": "m", "max_tokens": 9, "messages": MESSAGES}
    server = answering(CLAUDE) if way == "whole" else streaming(claude_events())
    with server as url, anthropic.Anthropic(base_url=url, api_key="unused") as client:
        if way == "whole":
            record("m", [client.messages.create(**request)])
        elif way == "raw stream":
            record("m", client.messages.create(**request, stream=True))
        else:
            with client.messages.stream(**request) as stream:
                record("m", stream)
    assert (events[1]["content"], events[1]["stop_reason"]) == (CLAUDE["content"], "tool_use")
    assert ("time_to_first_chunk_ms" in events[1]) == (way != "whole")
    assert_billed_as(events[1], "anthropic", CLAUDE)


def test_a_stream_that_is_cut_off_keeps_what_came_and_claims_no_output_count(events):
    record("m", list(claude_events())[:11])
    assert events[1]["content"][1:] == [TEXT, CALL | {"input": {"arguments": '{"parcel"'}}]
    assert (events[1]["input_tokens"], events[1].get("output_tokens")) == (100, None)


CHAT_USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 500,
    "total_tokens": 1500,
    "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 800},
    "completion_tokens_details": {"audio_tokens": 400, "reasoning_tokens": 0},
}


@pytest.mark.parametrize("helper", [False, True])
def test_an_openai_chat_stream_with_parallel_calls(events, helper):
    def call(index, **function):
        start = {"id": f"c{index + 1}", "type": "function"} if "name" in function else {}
        return {"tool_calls": [{"index": index, "function": function, **start}]}

    deltas = [
        {"role": "assistant", "reasoning_content": "Look it up."},
        {"content": "One "},
        {"content": "moment."},
        *(call(index, name="track", arguments="") for index in (0, 1)),
        *(call(index, arguments=text) for text in ARGUMENTS for index in (0, 1)),
    ]
    choices = [[{"index": 0, "delta": delta}] for delta in deltas]
    choices.append([{"index": 0, "delta": {}, "finish_reason": "tool_calls"}])
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "gpt-audio"}
    last = head | {"choices": [], "usage": CHAT_USAGE}
    with (
        streaming([*(head | {"choices": each} for each in choices), last]) as url,
        openai.OpenAI(base_url=url, api_key="unused") as client,
    ):
        if helper:
            with client.chat.completions.stream(model="m", messages=MESSAGES) as stream:
                record("m", stream)
        else:
            record("m", client.chat.completions.create(model="m", messages=MESSAGES, stream=True))
    assert events[1]["content"] == [THINKING, TEXT, CALL, CALL | {"id": "c2"}]
    assert events[1]["stop_reason"] == "tool_calls"
    assert_billed_as(events[1], "openai", last, "chat")


@pytest.mark.parametrize("cut_off", [False, True])
def test_an_openai_responses_stream(events, cut_off):
    message = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "One moment."}],
    }
    call = {"type": "function_call", "call_id": "c1", "name": "track", "arguments": "".join(ARGUMENTS)}
    usage = {"input_tokens": 900, "input_tokens_details": {"cached_tokens": 800}, "output_tokens": 70}
    begun = {"object": "response", "model": "gpt-5", "status": "in_progress", "output": []}
    whole = begun | {"status": "completed", "output": [message, call], "usage": usage}
    chunks = [
        {"type": "response.created", "response": begun},
        {"type": "response.output_item.added", "output_index": 0, "item": message | {"content": []}},
        {"type": "response.output_text.delta", "output_index": 0, "delta": "One moment."},
        {"type": "response.output_item.done", "output_index": 0, "item": message},
        {"type": "response.output_item.added", "output_index": 1, "item": call | {"arguments": ""}},
        *(
            {"type": "response.function_call_arguments.delta", "output_index": 1, "delta": text}
            for text in ARGUMENTS
        ),
        *([] if cut_off else [{"type": "response.completed", "response": whole}]),
    ]
    with streaming(chunks) as url, openai.OpenAI(base_url=url, api_key="unused") as client:
        record("m", client.responses.create(model="m", input="Hi", stream=True))
    assert events[1]["content"] == [TEXT, CALL]
    if cut_off:
        assert not events[1].keys() & {"stop_reason", "input_tokens"}
    else:
        assert_billed_as(events[1], "openai", whole, "responses")


def test_openai_embeddings_are_priced_and_their_vectors_left_out(events):
    body = {
        "object": "list",
        "model": "text-embedding-3-small",
        "data": [{"object": "embedding", "index": 0, "embedding": [0.5] * 1536}],
        "usage": {"prompt_tokens": 8000, "total_tokens": 8000},
    }
    with answering(body) as url, openai.OpenAI(base_url=url, api_key="unused") as client:
        record("m", [client.embeddings.create(model="m", input="Hi")])
    assert "content" not in events[1]
    assert_billed_as(events[1], "openai", body, "embeddings")


GEMINI_PARTS = [
    {"text": "Look it up.", "thought": True},
    {"text": "One moment."},
    {"functionCall": {"id": "c1", "name": "track", "args": {"parcel": "P-7"}}, "thoughtSignature": "/w=="},
]
GEMINI = {
    "modelVersion": "gemini-2.5-flash",
    "candidates": [{"content": {"role": "model", "parts": GEMINI_PARTS}, "finishReason": "STOP"}],
    "usageMetadata": {
        "promptTokenCount": 5000,
        "cachedContentTokenCount": 3000,
        "candidatesTokenCount": 40,
        "thoughtsTokenCount": 900,
        "toolUsePromptTokenCount": 70,
        "promptTokensDetails": [
            {"modality": "TEXT", "tokenCount": 3000},
            {"modality": "AUDIO", "tokenCount": 2000},
        ],
        "cacheTokensDetails": [
            {"modality": "TEXT", "tokenCount": 2500},
            {"modality": "AUDIO", "tokenCount": 500},
        ],
        "trafficType": "ON_DEMAND",
    },
}


@pytest.mark.parametrize("way", ["whole", "its dump", "its JSON", "stream"])
def test_gemini(events, way):
    def chunk(part, **more):
        return GEMINI | {"candidates": [{"content": {"role": "model", "parts": [part]}, **more}]}

    chunks = [chunk(part) for part in (GEMINI_PARTS[0], {"text": "One "}, {"text": "moment."})]
    chunks.append(chunk(GEMINI_PARTS[2], finishReason="STOP"))
    with (
        streaming(chunks) if way == "stream" else answering(GEMINI) as url,
        genai.Client(api_key="unused", vertexai=False, http_options={"base_url": url}) as client,
    ):
        if way == "stream":
            record("m", client.models.generate_content_stream(model="m", contents="Hi"))
        else:
            reply = client.models.generate_content(model="m", contents="Hi")
            record("m", [{"whole": reply, "its dump": reply.model_dump(), "its JSON": GEMINI}[way]])
    assert (events[1]["content"], events[1]["stop_reason"]) == ([THINKING, TEXT, CALL], "STOP")
    assert_billed_as(events[1], "google", GEMINI)


ON_BEDROCK = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
CONVERSE_USAGE = {
    "inputTokens": 100,
    "outputTokens": 50,
    "totalTokens": 5150,
    "cacheReadInputTokens": 2000,
    "cacheWriteInputTokens": 3000,
    "cacheDetails": [{"ttl": "1h", "inputTokens": 2000}, {"ttl": "5m", "inputTokens": 1000}],
}


@pytest.fixture
def bedrock(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    session = boto3.Session(
        aws_access_key_id="unused", aws_secret_access_key="unused", region_name="us-east-1"
    )
    return lambda url: closing(session.client("bedrock-runtime", endpoint_url=url))


def test_bedrock_converse(events, bedrock):
    content = [
        {"reasoningContent": {"reasoningText": {"text": "Look it up."}}},
        {"text": "One moment."},
        {"toolUse": {"toolUseId": "c1", "name": "track", "input": {"parcel": "P-7"}}},
    ]
    message = {"role": "assistant", "content": content}
    body = {"output": {"message": message}, "stopReason": "tool_use", "usage": CONVERSE_USAGE}
    with answering(body) as url, bedrock(url) as client:
        record(ON_BEDROCK, [client.converse(modelId=ON_BEDROCK)])

    def delta(index, **delta):
        return {"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}}

    chunks = [
        {"messageStart": {"role": "assistant"}},
        delta(0, reasoningContent={"text": "Look it up."}),
        *(delta(1, text=text) for text in ("One ", "moment.")),
        {
            "contentBlockStart": {
                "contentBlockIndex": 2,
                "start": {"toolUse": {"toolUseId": "c1", "name": "track"}},
            }
        },
        *(delta(2, toolUse={"input": text}) for text in ARGUMENTS),
        {"contentBlockStop": {"contentBlockIndex": 2}},
        {"messageStop": {"stopReason": "tool_use"}},
        {"metadata": {"usage": CONVERSE_USAGE, "metrics": {"latencyMs": 1}}},
    ]
    with streaming_as_aws(chunks) as url, bedrock(url) as client:
        record(ON_BEDROCK, client.converse_stream(modelId=ON_BEDROCK)["stream"])
    for response in events[1], events[3]:
        assert (response["content"], response["stop_reason"]) == ([THINKING, TEXT, CALL], "tool_use")
        assert_billed_as(response, "aws", body, model=ON_BEDROCK)


def test_claude_invoked_on_bedrock_has_bedrocks_price(events, bedrock):
    message = CLAUDE | {"id": "msg_bdrk_1", "usage": CLAUDE["usage"] | {"server_tool_use": None}}
    chunks = [
        {"chunk": {"bytes": base64.b64encode(json.dumps(each).encode()).decode()}}
        for each in claude_events(message)
    ]
    with streaming_as_aws(chunks) as url, bedrock(url) as client:
        record(ON_BEDROCK, client.invoke_model_with_response_stream(modelId=ON_BEDROCK, body="{}")["body"])
    assert events[1]["content"] == CLAUDE["content"]
    assert_billed_as(events[1], "aws", message, "anthropic", model=ON_BEDROCK)


@pytest.mark.parametrize("record_content", [True, False])
@pytest.mark.parametrize("name", ["anthropic", "openai", "gemini", "bedrock"])
def test_a_refused_call_costs_nothing(events, bedrock, name, record_content):
    def ask(url):
        if name == "anthropic":
            with anthropic.Anthropic(base_url=url, api_key="unused") as client:
                client.messages.create(model="m", max_tokens=9, messages=MESSAGES)
        elif name == "openai":
            with openai.OpenAI(base_url=url, api_key="unused") as client:
                client.chat.completions.create(model="m", messages=MESSAGES)
        elif name == "gemini":
            with genai.Client(api_key="unused", vertexai=False, http_options={"base_url": url}) as client:
                client.models.generate_content(model="m", contents="Hi")
        else:
            with bedrock(url) as client:
                client.converse(modelId="m")

    agenteye.configure(record_content=record_content)
    body = {
        "message": "Too long",
        "error": {"code": 400, "message": "Too long", "status": "INVALID_ARGUMENT"},
    }
    with (
        answering(body, status=400, headers=[("x-amzn-ErrorType", "ValidationException")]) as url,
        pytest.raises(Exception, match="Too long"),
        agenteye.model("m"),
    ):
        ask(url)
    assert usage_of(events[1]).reported_cost == 0


def test_a_raw_response_is_read_and_left_for_its_caller(events):
    with answering(CLAUDE) as url, anthropic.Anthropic(base_url=url, api_key="unused") as client:
        raw = client.messages.with_raw_response.create(model="m", max_tokens=9, messages=MESSAGES)
        record("m", [raw])
        assert raw.parse().id == "msg_1"
    assert_billed_as(events[1], "anthropic", CLAUDE)


def test_a_raw_response_that_streams_is_not_consumed(events, logged_warnings):
    chunk = {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"content": "Hi"}}]}
    with streaming([chunk]) as url, openai.OpenAI(base_url=url, api_key="unused") as client:
        raw = client.chat.completions.with_raw_response.create(model="m", messages=MESSAGES, stream=True)
        record("m", [raw])
        assert not raw.http_response.is_stream_consumed
        assert [each.choices[0].delta.content for each in raw.parse()] == ["Hi"]
    assert "output_tokens" not in events[1]
    assert "usage is not recorded" in logged_warnings[0]
