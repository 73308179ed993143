"""Messages as providers write them, turned into the conventions' `{role, parts}`."""

from typing import Any

from agenteye._model.genai.foreign import as_list

_BARE_MESSAGE = {"role", "content"}
_TEXT_BLOCKS = ("text", "input_text", "output_text")


def input_messages(messages: object) -> list[Any]:
    return [
        # The commonest case by far, and a long conversation is sent again on every turn.
        {"role": message["role"], "parts": [{"type": "text", "content": message["content"]}]}
        if type(message) is dict and message.keys() == _BARE_MESSAGE and type(message["content"]) is str
        else _message(message)
        for message in as_list(messages)
    ]


def parts(content: object) -> list[Any]:
    return list(map(_part, as_list(content)))


def tool_definitions(tools: object) -> list[Any]:
    return [_tool_definition(tool) for tool in as_list(tools)]


def _message(message: object) -> dict[str, Any]:
    if not isinstance(message, dict):
        return {"role": "user", "parts": parts(message)}
    if "parts" in message:
        return {**message, "parts": parts(message["parts"])}
    if "tool_call_id" in message:
        return {"role": "tool", "parts": [_tool_response(message["tool_call_id"], message.get("content"))]}
    if "role" not in message:  # An item of OpenAI's Responses API.
        role = "tool" if message.get("type") == "function_call_output" else "assistant"
        return {"role": role, "parts": [_part(message)]}
    found = parts(message.get("content"))
    if calls := message.get("tool_calls"):
        found += parts(calls)
    return {"role": message["role"], "parts": found}


def _part(block: object) -> object:
    if not isinstance(block, dict):
        return {"type": "text", "content": block}
    type_ = block.get("type", "text" if "text" in block else None)
    if type_ in _TEXT_BLOCKS and "text" in block:
        return {"type": "text", "content": block["text"]}
    match type_:
        case None:
            return {**block, "type": "unknown"}  # One part without a type hides every message in Phoenix.
        case "tool_use":
            return _tool_call(block.get("id"), block.get("name"), block.get("input"))
        case "tool_result":
            return _tool_response(block.get("tool_use_id"), block.get("content"))
        case "thinking":
            return {"type": "reasoning", "content": block.get("thinking")}
        case "function" if isinstance(function := block.get("function"), dict):
            return _tool_call(block.get("id"), function.get("name"), function.get("arguments"))
        case "function_call":
            return _tool_call(block.get("call_id"), block.get("name"), block.get("arguments"))
        case "function_call_output":
            return _tool_response(block.get("call_id"), block.get("output"))
        case "image" | "document" if isinstance(source := block.get("source"), dict):
            return _media(type_, source) or block
        case "image_url" if isinstance(image := block.get("image_url"), dict):
            return {"type": "uri", "modality": "image", "uri": image.get("url")}
    return block


def _tool_call(call_id: object, name: object, arguments: object) -> dict[str, object]:
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}


def _tool_response(call_id: object, response: object) -> dict[str, object]:
    return {"type": "tool_call_response", "id": call_id, "response": response}


def _media(modality: str, source: dict[str, Any]) -> dict[str, object] | None:
    match source:
        case {"type": "base64", "media_type": mime_type, "data": data}:
            return {"type": "blob", "modality": modality, "mime_type": mime_type, "content": data}
        case {"type": "url", "url": url}:
            return {"type": "uri", "modality": modality, "uri": url}
    return None


def _tool_definition(tool: object) -> object:
    if not isinstance(tool, dict):
        return tool
    if isinstance(function := tool.get("function"), dict):
        return {"type": "function", **function}
    definition = {"type": "function", **tool}
    if "input_schema" in definition:
        definition["parameters"] = definition.pop("input_schema")
    return definition
