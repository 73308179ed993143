"""The conventions' `{role, parts}` messages, turned into the Anthropic-style blocks of our events."""

from collections.abc import Iterable, Mapping
from typing import Any

from agenteye._model.genai.foreign import as_dict, as_list, parsed


def messages(value: object) -> list[Any]:
    return [
        message(item.get("role"), blocks(item["parts"])) if "parts" in as_dict(item) else _unshaped(item)
        for item in as_list(value)
    ]


def message(role: object, content: list[Any]) -> dict[str, Any]:
    only = as_dict(content[0]) if len(content) == 1 else {}
    is_text = only.get("type") == "text" and isinstance(only.get("text"), str)
    return {"role": role or "user", "content": only["text"] if is_text else content}


def blocks(parts: object) -> list[Any]:
    return list(map(_block, as_list(parts)))


def reply(found: list[Any]) -> list[Any] | None:
    """The blocks of a model's output messages, as one list."""
    contents = [item.get("content") for item in found]
    return [
        text(block) if isinstance(block, str) else block for it in contents for block in as_list(it)
    ] or None


def last_text(found: list[Any], role: str) -> str | None:
    """The latest words of one side of a conversation."""
    for item in reversed(found):
        if item.get("role") == role:
            texts = [as_dict(block).get("text") for block in reply([item]) or ()]
            if words := "\n".join(piece for piece in texts if isinstance(piece, str)):
                return words
    return None


def tool_uses(content: Iterable[Any]) -> list[Any]:
    return [block for block in content if as_dict(block).get("type") == "tool_use"]


def tools(definitions: object) -> list[Any]:
    return [_tool(parsed(definition)) for definition in as_list(definitions)]


def text(words: object) -> dict[str, Any]:
    return {"type": "text", "text": words}


def tool_use(call_id: object, name: object, arguments: object) -> dict[str, Any]:
    return {"type": "tool_use", "id": call_id, "name": name, "input": tool_input(arguments) or {}}


def tool_result(call_id: object, content: object) -> dict[str, Any]:
    return {"type": "tool_result", "tool_use_id": call_id, "content": content}


def tool_input(arguments: object) -> Mapping[str, Any] | None:
    value = parsed(arguments)
    return value if value is None or isinstance(value, (dict, Mapping)) else {"arguments": arguments}


def _unshaped(item: object) -> Mapping[str, Any]:
    return item if isinstance(item, Mapping) else {"role": "user", "content": item}


def _block(part: Any) -> Any:
    if isinstance(part, str):
        return text(part)
    type_ = as_dict(part).get("type")  # Common parts avoid `match`, which is several times slower.
    if type_ == "tool_call":
        return tool_use(part.get("id"), part.get("name"), part.get("arguments"))
    if type_ == "tool_call_response":
        return tool_result(part.get("id"), part.get("response", part.get("result")))
    if type_ == "text" and "content" in part:
        return text(part["content"])
    if type_ in ("reasoning", "thinking") and "content" in part:
        return {"type": "thinking", "thinking": part["content"]}
    match part:
        case {"type": "blob", "modality": "image" | "document" as modality, "content": data}:
            source = {"type": "base64", "media_type": part.get("mime_type"), "data": data}
            return {"type": modality, "source": source}
        case {"type": "uri", "modality": "image" | "document" as modality, "uri": url}:
            return {"type": modality, "source": {"type": "url", "url": url}}
    return part


def _tool(definition: object) -> Mapping[str, Any]:
    if not isinstance(definition, Mapping):
        return {"description": definition}
    tool = as_dict(definition.get("function")) or definition
    if definition.get("type", "function") != "function" or "parameters" not in tool:
        return tool
    shaped = {
        "name": tool.get("name"),
        "description": tool.get("description"),
        "input_schema": tool["parameters"],
    }
    return {name: value for name, value in shaped.items() if value is not None}
