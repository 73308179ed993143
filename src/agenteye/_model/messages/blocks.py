"""Write messages as our events hold them: `{role, content}`, with Anthropic-style blocks."""

from collections.abc import Iterable, Mapping
from typing import Any

from agenteye._model.messages.model import Media, Part, Text, Thinking, ToolCall, ToolResult
from agenteye._model.messages.reading import items_of, parse_arguments, read_message, read_parts
from agenteye._model.messages.tools import read_tools

Block = dict[str, Any]


def messages(value: object) -> list[Any]:
    """Messages of any shape. One that has a `role` and no `parts` is kept as it is."""
    return [item if _is_shaped(item) else _rewritten(item) for item in items_of(value)]


def message(role: object, content: list[Any]) -> dict[str, Any]:
    """A message of these blocks. A lone text is written as a string."""
    match content:
        case [{"type": "text", "text": str(words)}]:
            return {"role": role or "user", "content": words}
    return {"role": role or "user", "content": content}


def blocks(content: object) -> list[Block]:
    """Content of any shape: parts, blocks, the items of a reply, or whole messages."""
    return [block_of(part) for part in read_parts(content)]


def reply(found: list[Any]) -> list[Any] | None:
    """The blocks of a model's output messages, as one list."""
    contents = [block for item in found for block in items_of(item.get("content"))]
    return [text(block) if isinstance(block, str) else block for block in contents] or None


def tool_uses(content: Iterable[Any]) -> list[Any]:
    return [block for block in content if isinstance(block, dict) and block.get("type") == "tool_use"]


def tools(definitions: object) -> list[dict[str, Any]]:
    return [_tool(definition) for definition in read_tools(definitions)]


def text(words: object) -> Block:
    return {"type": "text", "text": words}


def tool_use(call_id: object, name: object, arguments: object) -> Block:
    return {"type": "tool_use", "id": call_id, "name": name, "input": tool_input(arguments) or {}}


def tool_result(call_id: object, content: object) -> Block:
    return {"type": "tool_result", "tool_use_id": call_id, "content": content}


def tool_input(arguments: object) -> Mapping[str, Any] | None:
    """Arguments as the mapping that an event needs. Free text goes under the key `arguments`."""
    value = parse_arguments(arguments)
    return value if value is None or isinstance(value, (dict, Mapping)) else {"arguments": arguments}


def _is_shaped(item: object) -> bool:
    return isinstance(item, (dict, Mapping)) and "role" in item and "parts" not in item


def _rewritten(item: object) -> dict[str, Any]:
    role, parts = read_message(item)
    return message(role, [block_of(part) for part in parts])


def block_of(part: Part) -> Block:
    if isinstance(part, Text):
        return text(part.text)
    if isinstance(part, ToolCall):
        return tool_use(part.id or None, part.name, part.arguments)
    if isinstance(part, ToolResult):
        block = tool_result(part.id or None, part.content)
        return block | {"is_error": True} if part.is_error else block
    if isinstance(part, Thinking):
        return {"type": "thinking", "thinking": part.text}
    if isinstance(part, Media):
        inline = {"type": "base64", "media_type": part.mime_type, "data": part.data}
        return {"type": part.modality, "source": inline if part.data else {"type": "url", "url": part.url}}
    return dict(part.block)


def _tool(definition: dict[str, Any]) -> dict[str, Any]:
    if definition["type"] != "function" or "parameters" not in definition:
        return definition
    shaped = {
        "name": definition.get("name"),
        "description": definition.get("description"),
        "input_schema": definition["parameters"],
    }
    return {name: value for name, value in shaped.items() if value is not None}
