"""The objects of provider clients and LangChain, in a history, are written as they would be sent."""

from datetime import date

import anthropic.types
import openai.types.chat
import pydantic
import pytest
from anthropic._utils._json import openapi_model_dump as as_anthropic_sends

import agenteye

WHO = {"session_id": "s", "agent_id": "a"}
CALL = {"id": "c1", "type": "function", "function": {"name": "lookup", "arguments": '{"order":42}'}}


class Login(pydantic.BaseModel):
    user: str
    password: str = pydantic.Field(repr=False)


@pytest.fixture(
    params=[None, agenteye.mask_secrets, lambda event: event], ids=["plain", "masked", "redacted"]
)
def recorded(request, events):
    agenteye.configure(redact=request.param)

    def record(messages):
        agenteye.event.model_request(**WHO, messages=messages)
        return events[-1]["messages"]

    return record


def test_anthropic_blocks_are_read_anew_at_each_call(recorded):
    blocks = [
        anthropic.types.ThinkingBlock(type="thinking", thinking="Hm.", signature="abc"),
        anthropic.types.ParsedTextBlock[dict](type="text", text="{}", parsed_output={"a": 1}),
        anthropic.types.ToolUseBlock(type="tool_use", id="c1", name="lookup", input={"order": 42}),
    ]
    for order in 42, 43:
        blocks[2].input["order"] = order
        [message] = recorded([{"role": "assistant", "content": blocks}])
        assert message["content"] == list(map(as_anthropic_sends, blocks))
        assert message["content"][2]["input"] == {"order": order}


def test_an_openai_message(recorded):
    sent = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    assert recorded([openai.types.chat.ChatCompletionMessage(**sent)]) == [sent]


def test_gemini_contents(recorded):
    types = pytest.importorskip("google.genai.types")
    parts = [
        types.Part.from_function_call(name="lookup", args={"order": 42}),
        types.Part.from_bytes(data=b"abc", mime_type="image/png"),
    ]
    sent = [
        {"function_call": {"name": "lookup", "args": {"order": 42}}},
        {"inline_data": {"data": "YWJj", "mime_type": "image/png"}},
    ]
    assert recorded([types.ModelContent(parts=parts)]) == [{"role": "model", "parts": sent}]


def test_langchain_messages_without_their_metadata(recorded):
    messages = pytest.importorskip("langchain_core.messages")
    call = {"id": "c1", "name": "lookup", "args": {"order": 42}}
    history = [
        messages.SystemMessage("Be brief."),
        messages.HumanMessage([{"type": "text", "text": "Hi"}], name="ada"),
        messages.AIMessageChunk("", tool_calls=[call], response_metadata={"never": "sent"}),
        messages.ToolMessage("gone", tool_call_id="c1", status="error", artifact="never sent"),
        messages.ChatMessage("Fine.", role="critic"),
    ]
    assert recorded(history) == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Hi"}], "name": "ada"},
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "content": "gone", "tool_call_id": "c1", "is_error": True},
        {"role": "critic", "content": "Fine."},
    ]


def test_other_objects_stay_strings_and_odd_values_inside_cost_only_themselves(recorded):
    odd = {"day": date(2026, 4, 1), "big": 10**20, "broken": "\ud800"}
    block = anthropic.types.ToolUseBlock(type="tool_use", id="c1", name="t", input=odd)
    written = {"day": "2026-04-01", "big": str(10**20), "broken": "\\ud800"}
    assert recorded([block, date(2026, 4, 2)])[0]["input"] == written
    login, sent = recorded([Login(user="ada", password="hunter2"), block])
    assert (login, sent["input"]) == ("user='ada'", written)


def test_outside_the_message_fields_a_client_object_is_a_string(events):
    block = anthropic.types.TextBlock(type="text", text="Hi")
    agenteye.event.model_response(**WHO, content=[block], raw=block)
    assert (events[0]["content"], events[0]["raw"]) == ([{"type": "text", "text": "Hi"}], str(block))


def test_a_secret_in_a_client_object_is_masked(events):
    agenteye.configure(redact=agenteye.mask_secrets)
    block = anthropic.types.ToolUseBlock(type="tool_use", id="c1", name="t", input={"password": "hunter2"})
    agenteye.event.model_response(**WHO, content=[block])
    assert events[0]["content"][0]["input"] == {"password": "[masked]"}
