"""The real clients of LangChain, Mistral and Ollama: their streams, and their messages in a history."""

import json

import pytest

import agenteye
from tests.record.canned import answering, streaming

langchain_openai = pytest.importorskip("langchain_openai")
mistral = pytest.importorskip("mistralai.client")
ollama = pytest.importorskip("ollama")

MESSAGES = [{"role": "user", "content": "Where is P-7?"}]
TEXT = {"type": "text", "text": "One moment."}
CALL = {"type": "tool_use", "id": "c1", "name": "track", "input": {"parcel": "P-7"}}
USAGE = {"prompt_tokens": 120, "completion_tokens": 10, "total_tokens": 130}


def chat_chunks():
    def call(arguments, name="", **start):
        return {"tool_calls": [{"index": 0, "function": {"name": name, "arguments": arguments}, **start}]}

    deltas = {"role": "assistant", "content": "One "}, {"content": "moment."}
    deltas += (call('{"parcel": "P-7"}', "track", id="c1", type="function"),)
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "served"}
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}], "usage": USAGE}


def recorded(events, replies):
    with agenteye.model("asked") as call:
        for reply in replies:
            call.response(reply)
    return [events[-1].get(name) for name in ("model", "content", "input_tokens", "output_tokens")]


def test_a_langchain_stream(events):
    with streaming(chat_chunks()) as url:
        model = langchain_openai.ChatOpenAI(model="m", base_url=url, api_key="unused")
        assert recorded(events, model.stream(MESSAGES)) == ["served", [TEXT, CALL], 120, 10]
    assert events[-1]["stop_reason"] == "tool_calls"


def test_langchain_chunks_with_blocks_and_a_call_in_pieces(events):
    from langchain_core.messages import AIMessageChunk

    def counts(given, made):
        return {"input_tokens": given, "output_tokens": made, "total_tokens": given + made}

    chunks = [
        AIMessageChunk([{"type": "thinking", "thinking": "Hm.", "index": 0}], usage_metadata=counts(120, 1)),
        AIMessageChunk([TEXT | {"index": 1}]),
        AIMessageChunk("", tool_call_chunks=[{"index": 2, "id": "c1", "name": "track", "args": '{"parcel"'}]),
        AIMessageChunk("", tool_call_chunks=[{"index": 2, "args": ': "P-7"}'}], usage_metadata=counts(0, 9)),
    ]
    whole = ["asked", [{"type": "thinking", "thinking": "Hm."}, TEXT, CALL], 120, 10]
    assert recorded(events, chunks) == whole
    assert recorded(events, [sum(chunks[1:], chunks[0])]) == whole


def test_a_mistral_stream(events):
    with streaming(chat_chunks()) as url, mistral.Mistral(server_url=url, api_key="unused") as client:
        stream = client.chat.stream(model="m", messages=MESSAGES)
        assert recorded(events, stream) == ["served", [TEXT, CALL], 120, 10]


@pytest.mark.parametrize("streams", [False, True])
def test_an_ollama_chat(events, streams):
    def reply(content, **more):
        return {
            "model": "llama3.2",
            "done": False,
            "message": {"role": "assistant", "content": content, **more},
        }

    calls = [{"function": {"name": "track", "arguments": {"parcel": "P-7"}}}]
    end = {"done": True, "done_reason": "stop", "prompt_eval_count": 120, "eval_count": 10}
    lines = [reply("One "), reply("moment.", tool_calls=calls), reply("") | end]
    lines = lines if streams else [reply("One moment.", tool_calls=calls) | end]
    with answering("\n".join(map(json.dumps, lines)).encode()) as url:
        answer = ollama.Client(url).chat("llama3.2", MESSAGES, stream=streams)
        found = recorded(events, answer if streams else [answer])
    assert found == ["llama3.2", [TEXT, CALL | {"id": None}], 120, 10]
    assert ("time_to_first_chunk_ms" in events[-1]) == streams


def test_their_messages_in_a_history_are_written_as_they_would_be_sent(events):
    sent = {"role": "assistant", "content": "One moment."}
    history = [mistral.models.AssistantMessage(content="One moment."), ollama.Message(**sent)]
    agenteye.event.model_request(session_id="s", agent_id="a", messages=history)
    assert events[-1]["messages"] == [sent | {"prefix": False}, sent]
