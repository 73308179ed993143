"""Write messages as OpenTelemetry's GenAI conventions have them: `{role, parts}`."""

from typing import Any

from agenteye._model.messages.model import Media, Part, Text, Thinking, ToolCall, ToolResult
from agenteye._model.messages.reading import items_of, read_message, read_parts
from agenteye._model.messages.tools import read_tools

_BARE_MESSAGE = {"role", "content"}
_PLAIN_ROLES = ("user", "assistant", "system")


def input_messages(messages: object) -> list[dict[str, Any]]:
    return [input_message(item) for item in items_of(messages)]


def input_message(item: Any) -> dict[str, Any]:
    # Plain text is by far the commonest case, and needs no reading.
    if type(item) is dict and item.keys() == _BARE_MESSAGE:
        role, content = item["role"], item["content"]
        if type(content) is str and role in _PLAIN_ROLES:
            return {"role": role, "parts": [{"type": "text", "content": content}]}
    message = read_message(item)
    written = {"role": message.role, "parts": [*map(_written, message.parts)]}
    return item | written if isinstance(item, dict) and "parts" in item else written


def parts(content: object) -> list[dict[str, Any]]:
    """A system prompt or a reply."""
    return [_written(part) for part in read_parts(content)]


def tool_definitions(tools: object) -> list[dict[str, Any]]:
    return read_tools(tools)


def _written(part: Part) -> dict[str, Any]:
    if isinstance(part, Text):
        return {"type": "text", "content": part.text}
    if isinstance(part, ToolCall):
        return {"type": "tool_call", "id": part.id or None, "name": part.name, "arguments": part.arguments}
    if isinstance(part, ToolResult):
        response = {"type": "tool_call_response", "id": part.id or None, "response": part.content}
        return response | {"is_error": True} if part.is_error else response
    if isinstance(part, Thinking):
        return {"type": "reasoning", "content": part.text}
    if isinstance(part, Media):
        if part.data is None:
            return {"type": "uri", "modality": part.modality, "uri": part.url}
        return {"type": "blob", "modality": part.modality, "mime_type": part.mime_type, "content": part.data}
    return dict(part.block)
