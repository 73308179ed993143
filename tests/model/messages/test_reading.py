import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, message_to_dict

from agenteye._base.encoding import to_json
from agenteye._model.messages import blocks, parts
from agenteye._model.messages.model import Media, Text, Thinking, ToolCall, ToolResult
from agenteye._model.messages.reading import items_of, newest_text, read_message, read_parts, reply_text
from agenteye._model.messages.tools import read_tools

CITY = {"city": "Paris"}
FUNCTION = {"name": "weather", "arguments": '{"city": "Paris"}'}
LANGCHAIN = [
    HumanMessage("Weather?"),
    AIMessage(
        [
            {"type": "thinking", "thinking": "Hm."},
            {"type": "tool_use", "id": "c", "name": "weather", "input": CITY},
        ],
        tool_calls=[{"id": "c", "name": "weather", "args": CITY}],
    ),
    ToolMessage("sunny", tool_call_id="c"),
]
SHAPES = {
    "anthropic": [
        {
            "role": "user",
            "content": [{"type": "text", "text": "Weather?", "cache_control": {"type": "ephemeral"}}],
        },
        {"role": "assistant", "content": LANGCHAIN[1].content},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "sunny"}]},
    ],
    "openai chat": [
        {"role": "user", "content": "Weather?"},
        {
            "role": "assistant",
            "content": None,
            "reasoning_content": "Hm.",
            "tool_calls": [{"id": "c", "type": "function", "function": FUNCTION}],
        },
        {"role": "tool", "tool_call_id": "c", "content": "sunny"},
    ],
    "openai responses": [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Weather?"}]},
        {"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "function_call", "id": "fc", "call_id": "c", **FUNCTION},
        {"type": "function_call_output", "call_id": "c", "output": "sunny"},
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": "Weather?", "function_call": None}]},
        {
            "role": "model",
            "parts": [
                {"text": "Hm.", "thought": True},
                {"functionCall": {"id": "c", "name": "weather", "args": CITY}},
            ],
        },
        {"role": "user", "parts": [{"function_response": {"id": "c", "response": "sunny"}}]},
    ],
    "bedrock": [
        {"role": "user", "content": [{"text": "Weather?"}, {"cachePoint": {"type": "default"}}]},
        {
            "role": "assistant",
            "content": [
                {"reasoningContent": {"reasoningText": {"text": "Hm."}}},
                {"toolUse": {"toolUseId": "c", "name": "weather", "input": CITY}},
            ],
        },
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": "sunny"}}]},
    ],
    "langchain fields": [message.model_dump() for message in LANGCHAIN],
    "langchain dicts": [message_to_dict(message) for message in LANGCHAIN],
    "langchain serialised": [dumpd(message) for message in LANGCHAIN],
}


def typed(found):
    return [(type(part), *part) for part in found]


def flat(messages):
    return typed(part for message in map(read_message, items_of(messages)) for part in message.parts)


@pytest.mark.parametrize("convert", [list, parts.input_messages, blocks.messages])
@pytest.mark.parametrize("shape", SHAPES)
def test_one_conversation_reads_the_same_in_every_shape_and_after_conversion(shape, convert):
    messages = convert(SHAPES[shape])
    expected = [Text("Weather?"), Thinking("Hm."), ToolCall("c", "weather", CITY), ToolResult("c", "sunny")]
    assert flat(messages) == typed(expected)
    assert [message.role for message in map(read_message, items_of(messages))][:2] == ["user", "assistant"]
    assert newest_text(messages, "user") == "Weather?"


@pytest.mark.parametrize(
    "message",
    [
        {"type": "tool_result", "tool_use_id": "c", "content": "no", "is_error": True},
        {"toolResult": {"toolUseId": "c", "content": "no", "status": "error"}},
        ToolMessage("no", tool_call_id="c", status="error").model_dump(),
    ],
)
def test_a_failed_result_stays_failed(message):
    assert flat(blocks.messages(parts.input_messages([message]))) == typed([ToolResult("c", "no", "", True)])


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
        {"inlineData": {"mimeType": "image/png", "data": "AAAA"}},
        {"image": {"format": "png", "source": {"bytes": "AAAA"}}},
        {"type": "image", "base64": "AAAA", "mime_type": "image/png"},
        {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "AAAA"},
    ],
)
def test_images(block):
    assert typed(read_parts(block)) == typed([Media("image", "image/png", "AAAA")])


def test_arguments_stay_exact():
    def arguments(text):
        return read_parts({"type": "custom_tool_call", "call_id": "c", "name": "f", "input": text})[
            0
        ].arguments

    assert arguments('{"id": 12345678901234567890123}') == {"id": 12345678901234567890123}
    assert arguments("ls -l") == "ls -l"
    assert arguments('{"cut": "o') == '{"cut": "o'


def test_a_reply_says_only_its_words():
    assert reply_text([*LANGCHAIN[1].content, {"type": "text", "text": "Sunny."}]) == "Sunny."
    assert reply_text(LANGCHAIN[1].content) is None


def test_tool_definitions_read_the_same_in_every_shape():
    tool = {"name": "f", "parameters": {"type": "object"}}
    shapes = [
        {"type": "function", "function": tool},
        {"name": "f", "input_schema": tool["parameters"]},
        {"functionDeclarations": [tool]},
        {"toolSpec": {"name": "f", "inputSchema": {"json": tool["parameters"]}}},
    ]
    assert read_tools(shapes) == [{"type": "function", **tool}] * 4


WORDS = st.sampled_from(
    [
        "role",
        "content",
        "parts",
        "type",
        "text",
        "tool_calls",
        "tool_call_id",
        "function",
        "image",
        "source",
        "data",
        "kwargs",
        "lc",
        "id",
        "user",
        "ai",
        "tool",
        "tool_use",
        "tool_result",
        "thinking",
        "reasoning",
        "summary",
        "toolUse",
        "blob",
        "tools",
        "arguments",
    ]
)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
)


@given(ANY_JSON)
@settings(max_examples=300, derandomize=True, deadline=None)
def test_any_json_is_read_and_written_with_a_type_on_every_part(value):
    written = parts.input_messages(value)
    assert all(part["type"] is not None for message in written for part in message["parts"])
    assert to_json([blocks.messages(value), blocks.blocks(value), blocks.tools(value)])
