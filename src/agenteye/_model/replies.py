"""Read a provider's reply as the fields of a `model_response`, without importing its client."""

from collections.abc import Iterator
from typing import Any

import orjson

from agenteye._base.coercion import as_count
from agenteye._base.encoding import plain
from agenteye._model.vocabulary import TOKEN_COUNTS, Event

Data = dict[str, Any]

_REPLY_KEYS = {"usage", "stop_reason", "role", "object"}  # A program's own result may have a `content` too.


def read_reply(reply: Any) -> Event:
    """Return the fields that the reply has. Raise if it is of no known shape."""
    if isinstance(reply, str):
        return {"content": reply}
    # Either way a copy, as the caller may go on to change the reply.
    data = plain(reply) if type(reply) is dict else reply.model_dump(exclude_none=True, warnings=False)
    if "choices" in data and data.get("object", "chat").startswith("chat"):
        fields = _chat_completion(data)
    elif "output" in data and data.get("object", "response") == "response" and data.keys() & _REPLY_KEYS:
        fields = _response(data)
    elif data.get("type", "message") == "message" and data.keys() & _REPLY_KEYS:
        fields = _message(data)
    else:
        raise TypeError("the reply is of no known shape")
    fields["model"] = data.get("model")
    return {name: value for name, value in fields.items() if value is not None}


def _message(data: Data) -> Event:
    fields = {"stop_reason": data.get("stop_reason"), "content": data["content"], "role": data.get("role")}
    if usage := data.get("usage"):
        for name in TOKEN_COUNTS:
            if (count := usage.get(name)) is not None:
                fields[name] = as_count(count)
    return fields


def _chat_completion(data: Data) -> Event:
    choice = data["choices"][0] if data["choices"] else {}
    message = choice.get("message") or {}
    content = [
        {"type": "text", "text": text} for name in ("content", "refusal") if (text := message.get(name))
    ]
    for call in message.get("tool_calls") or ():
        content.append(_tool_use(call.get("id"), call.get("function") or call.get("custom") or {}))
    fields = {"stop_reason": choice.get("finish_reason"), "content": content, "role": message.get("role")}
    return fields | _openai_usage(data, "prompt_tokens", "completion_tokens")


def _response(data: Data) -> Event:
    return {
        "stop_reason": (data.get("incomplete_details") or {}).get("reason") or data.get("status"),
        "content": [block for item in data["output"] for block in _blocks(item)],
        "role": "assistant",
        "error": (data.get("error") or {}).get("message"),
    } | _openai_usage(data, "input_tokens", "output_tokens")


def _blocks(item: Data) -> Iterator[Data]:
    match item.get("type"):
        case "message":
            for part in item["content"]:
                yield {"type": "text", "text": part.get("text") or part.get("refusal") or ""}
        case "function_call" | "custom_tool_call":
            yield _tool_use(item.get("call_id"), item)
        case "reasoning":
            for part in item.get("content") or item.get("summary") or ():
                yield {"type": "thinking", "thinking": part["text"]}
        case _:
            yield item


def _tool_use(call_id: str | None, call: Data) -> Data:
    arguments = call.get("arguments", call.get("input"))
    try:
        parsed = orjson.loads(arguments or "{}")
    except orjson.JSONDecodeError:  # Free text, or JSON that the token limit cut off.
        parsed = arguments
    given = parsed if isinstance(parsed, dict) else {"arguments": arguments}
    return {"type": "tool_use", "id": call_id, "name": call.get("name"), "input": given}


def _openai_usage(data: Data, input_name: str, output_name: str) -> Event:
    """OpenAI counts cached tokens into its input tokens; we keep them apart."""
    usage = data.get("usage") or {}
    details = usage.get(f"{input_name}_details") or {}
    total, read, written = (
        usage.get(input_name),
        details.get("cached_tokens"),
        details.get("cache_write_tokens"),
    )
    fresh = None if total is None else max(total - (read or 0) - (written or 0), 0)
    counts = fresh, usage.get(output_name), read, written
    return {
        name: as_count(count) for name, count in zip(TOKEN_COUNTS, counts, strict=True) if count is not None
    }
