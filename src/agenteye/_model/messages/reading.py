"""Read messages as Anthropic, OpenAI, Gemini, Bedrock, LangChain, Vercel and OpenTelemetry write them.

Any JSON value can be read: nothing here raises, and what has no known shape is kept.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import orjson

from agenteye._base.encoding import text_of
from agenteye._model.messages.model import (
    Media,
    Message,
    Part,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    UnknownPart,
)

Data = Mapping[str, Any]

_ROLES = {
    "human": "user",
    **dict.fromkeys(("ai", "AIMessageChunk", "model"), "assistant"),
    **dict.fromkeys(("function", "tool-response"), "tool"),
}
_LANGCHAIN_TYPES = ("human", "ai", "AIMessageChunk", "system", "tool")
_PAIR_ROLES = ("human", "ai", "system", "user", "assistant", "developer")
_PLAIN_ROLES = ("user", "assistant", "system")
_MODALITIES = ("image", "audio", "video")


def read_message(item: object, role: str = "user") -> Message:
    """Read a message. A bare string or block, or an item of OpenAI's Responses API, is one too."""
    if isinstance(item, str):
        return Message(role, read_parts(item))
    if type(item) is not dict and _is_role_and_text(item):
        item = dict(zip(("role", "content"), items_of(item), strict=True))
    message = _as_message(item, role) if isinstance(item, (dict, Mapping)) else None
    if message:
        return message
    parts = read_parts(item)
    return Message(_speaker(parts[0], role) if parts else role, parts)


def read_parts(content: object) -> list[Part]:
    """Read a message's content, a system prompt or a reply: a string, a block, or a list of those."""
    if isinstance(content, str):
        return [Text(content)] if content else []
    parts: list[Part] = []
    for block in items_of(content):
        if isinstance(block, (dict, Mapping)):
            parts += _read_block(block)
        elif block is not None:
            parts.append(Text(text_of(block)))
    return parts


def role_and_text(item: object) -> tuple[str, str]:
    """Who wrote a message, and what it says in words."""
    # The store asks this of every model call, so the usual case is quick.
    if type(item) is dict and len(item) == 2 and type(item.get("content")) is str:
        role = item.get("role")
        if role in _PLAIN_ROLES:
            return role, item["content"]
    message = read_message(item)
    return message.role, message.text


def newest_text(messages: object, role: str) -> str | None:
    """The latest words of one side of a conversation. Only the messages from there on are read."""
    for speaker, text in map(role_and_text, reversed(items_of(messages))):
        if speaker == role and text:
            return text
    return None


def reply_text(content: object) -> str | None:
    """What the `content` of a model response says in words."""
    if isinstance(content, str):
        return content or None
    match content:
        case [{"type": "text", "text": str(text)}]:
            return text or None
    return Message("assistant", read_parts(content)).text or None


def parse_arguments(arguments: object) -> Any:
    """What a tool call's JSON text stands for. Other text, and JSON that was cut off, stays text."""
    if not isinstance(arguments, str):
        return arguments
    try:
        # orjson rounds an integer beyond 64 bits to a float.
        return json.loads(arguments) if re.search(r"\d{19}", arguments) else orjson.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments


def items_of(value: object) -> Sequence[Any]:
    """A list as it is, nothing for None, and any other value as the only item."""
    if isinstance(value, (list, tuple)):
        return value
    if isinstance(value, Sequence) and not isinstance(value, (str, bytes)):
        return value
    return () if value is None else (value,)


def _is_role_and_text(item: object) -> bool:
    """LangChain takes a pair such as `("user", "Hello")` for a message."""
    return isinstance(item, (list, tuple)) and len(item) == 2 and item[0] in _PAIR_ROLES


def _speaker(part: Part, default: str) -> str:
    if type(part) is ToolResult:
        return "tool"
    return default if isinstance(part, (Text, Media)) else "assistant"


def _as_message(item: Data, default_role: str) -> Message | None:
    """Read a mapping that is a whole message, not a block."""
    role = item.get("role")
    if role is None:
        item = _without_langchain_wrapper(item)
        if item.get("type") in _LANGCHAIN_TYPES and "content" in item:
            role = item["type"]
        elif "parts" not in item and "tool_call_id" not in item:
            return None
    role = role if role and type(role) is str else text_of(role or default_role)
    role = _ROLES.get(role, role)

    if "parts" in item:
        return Message(role, read_parts(item["parts"]))
    # A tool's message may lack the id of its call.
    if item.get("tool_call_id") is not None or (role == "tool" and isinstance(item.get("content"), str)):
        result = ToolResult(
            _word(item, "tool_call_id"), item.get("content"), _word(item, "name"), _has_failed(item)
        )
        return Message("tool", [result])
    parts = read_parts(item.get("content"))
    if len(item) > 2 or not parts:
        parts = _with_chat_fields(parts, item)
    return Message(role, parts)


def _without_langchain_wrapper(item: Data) -> Data:
    match item:
        case {"lc": _, "id": [*_, str(class_name)], "kwargs": dict(fields)}:
            return {"type": class_name.removesuffix("Chunk").removesuffix("Message").lower(), **fields}
        case {"type": type_, "data": dict(fields)} if type_ in _LANGCHAIN_TYPES:
            return {**fields, "type": type_}
    return item


def _with_chat_fields(parts: list[Part], message: Data) -> list[Part]:
    """Add what OpenAI's chat messages, and those modelled on them, hold beside their content."""
    if thinking := _word(message, "reasoning_content", "reasoning"):
        parts.insert(0, Thinking(thinking))
    if refusal := _word(message, "refusal"):
        parts.append(Text(refusal))
    # LangChain lists a call both here and in the content.
    in_content = {part.id for part in parts if type(part) is ToolCall}
    for block in items_of(message.get("tool_calls") or message.get("function_call")):
        if isinstance(block, (dict, Mapping)):
            call = _tool_call(block)
            if call.id not in in_content:
                parts.append(call)
    return parts


def _read_block(block: Data) -> Sequence[Part]:
    type_ = block.get("type")
    if isinstance(type_, str) and type_ in _BY_TYPE:
        return _BY_TYPE[type_](block)
    if message := _as_message(block, "user"):
        return message.parts
    if type_ is not None:
        return [UnknownPart(block)]
    # Gemini and Bedrock name a block by its key. Gemini's dumps hold every other key too, as null.
    for key, value in block.items():
        if key in _BY_KEY and isinstance(value, (dict, Mapping)):
            return _BY_KEY[key](value)
    if block.get("text") is not None:
        return [(Thinking if block.get("thought") else Text)(text_of(block["text"]))]
    return [Text(text_of(block.get("json", block)))]


def _first(block: Data, *keys: str) -> Any:
    """The value under whichever spelling of a key is set."""
    for key in keys:
        if (value := block.get(key)) is not None:
            return value
    return None


def _word(block: Data, *keys: str) -> str:
    for key in keys:  # Not through `_first`: this runs several times for every block of a history.
        if (value := block.get(key)) is not None:
            return value if type(value) is str else text_of(value)
    return ""


def _inner(block: Data, *keys: str) -> Data:
    """The mapping that a block nests its fields in, or else the block itself."""
    value = _first(block, *keys)
    return value if value is not None and isinstance(value, (dict, Mapping)) else block


def _text(block: Data) -> list[Part]:
    return [Text(_word(block, "text", "content", "refusal"))]


def _thinking(block: Data) -> list[Part]:
    block = _inner(block, "reasoningText")
    thoughts = block.get("content") or _first(block, "thinking", "text", "reasoning", "summary")
    texts = (_word(each, "text") if isinstance(each, dict) else text_of(each) for each in items_of(thoughts))
    return [Thinking(text) for text in texts if text]


def _tool_call(block: Data) -> ToolCall:
    call = _inner(block, "function", "custom")
    call_id = _word(block, "call_id", "toolUseId", "toolCallId", "id", "ref")
    arguments = parse_arguments(_first(call, "input", "arguments", "args"))
    return ToolCall(call_id, _word(call, "name", "toolName"), arguments)


def _tool_calls(block: Data) -> list[Part]:
    return [_tool_call(block)]


def _tool_result(block: Data) -> list[Part]:
    call_id = _word(block, "tool_use_id", "call_id", "toolUseId", "toolCallId", "id", "ref")
    content = _first(block, "content", "response", "output", "result")
    return [ToolResult(call_id, content, _word(block, "name", "toolName"), _has_failed(block))]


def _has_failed(result: Data) -> bool:
    return _first(result, "is_error", "isError") is True or result.get("status") == "error"


def _media(block: Data, modality: str = "") -> list[Part]:
    source = _inner(block, "source", "image_url", "input_audio", "file")
    data = _word(source, "data", "bytes", "base64", "content")
    url = _word(source, "url", "uri", "image_url", "file_uri", "fileUri", "file_url", "file_data")
    mime_type = _word(source, "media_type", "mime_type", "mimeType", "mediaType")
    if not (data or url) or source.get("type") in ("text", "content"):  # A file's id, or a plain document.
        return [UnknownPart({"type": modality or "file", **block})]
    modality = modality or _word(block, "modality") or _modality_of(mime_type)
    format_ = _word(block, "format") or _word(source, "format")
    if format_ and not mime_type:
        mime_type = f"{modality if modality in _MODALITIES else 'application'}/{format_}"
    return [Media(modality, mime_type or None, data or None, url or None)]


def _modality_of(mime_type: str) -> str:
    kind = mime_type.partition("/")[0]
    return kind if kind in _MODALITIES else "document"


_Reader = Callable[[Data], list[Part]]


def _media_reader(modality: str) -> _Reader:
    return lambda block: _media(block, modality)


def _table(*rows: tuple[_Reader, str]) -> dict[str, _Reader]:
    return {name: reader for reader, names in rows for name in names.split()}


_BY_TYPE = _table(
    (_text, "text input_text output_text refusal"),
    (_thinking, "thinking reasoning"),
    (_tool_calls, "tool_use function function_call custom custom_tool_call tool_call tool-call"),
    (_tool_result, "tool_result function_call_output custom_tool_call_output tool_call_response tool-result"),
    (_media_reader("image"), "image image_url input_image"),
    (_media_reader("audio"), "audio input_audio"),
    (_media_reader("document"), "document input_file"),
    (_media, "blob uri file"),
)
_BY_KEY = _table(
    (_thinking, "reasoningContent"),
    (_tool_calls, "toolUse function_call functionCall toolRequest"),
    (_tool_result, "toolResult function_response functionResponse toolResponse"),
    (_media_reader("image"), "image"),
    (_media_reader("video"), "video"),
    (_media_reader("document"), "document"),
    (_media, "inline_data inlineData file_data fileData"),
    (lambda _: [], "cachePoint"),
)
