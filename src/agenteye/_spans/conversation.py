"""Read a model call's messages, reply and tools from wherever a span holds them."""

import re
from collections.abc import Mapping
from typing import Any

from agenteye._model.messages import blocks
from agenteye._model.messages.reading import items_of, newest_text, read_parts, reply_text
from agenteye._spans.foreign import SpanEvent, as_dict, indexed, parsed
from agenteye._spans.histories import read_history, read_reply
from agenteye._spans.reading import Reading

Data = Mapping[str, Any]

_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE_EVENT = "gen_ai.choice"
_REQUEST_KEYS = ("messages", "input", "contents", "prompt")
_WORDS_KEYS = {
    "user": ("messages", "new_message", "task", "query", "question", "prompt", "input", "user_input"),
    "assistant": ("messages", "content", "raw", "answer", "response", "output", "final_output", "text"),
}
_REPR = re.compile(r"\w+\(\w+=|<[\w.]+ object")


def input_messages(reading: Reading) -> list[Any]:
    span, layout = reading.span, reading.layout
    if key := layout.content.get("messages"):
        return read_history(span.attributes[key])
    flattened = _flattened(reading, "llm.input_messages", "gen_ai.prompt")
    given = reading.content("input")
    # A long conversation pushes flattened messages past the limit on attributes.
    whole = _sent_in(given)
    if flattened:
        return blocks.messages(whole) if len(whole) > len(flattened) and _are_messages(whole) else flattened
    events = [_event_message(event) for event in span.events if event.name in _MESSAGE_EVENTS]
    prompts = items_of(reading.content("prompts")) or [
        item.get("prompt.text") for item in indexed(span.attributes, "llm.prompts")
    ]
    return events or blocks.messages(prompts or whole or (given if isinstance(given, str) else None))


def reply(reading: Reading) -> list[Any]:
    """The blocks that the model answered with."""
    span = reading.span
    key = reading.layout.content.get("reply")
    content = read_reply(span.attributes[key]) if key else []
    if reading.layout.flattened and not blocks.tool_uses(content):  # LiteLLM has only its tool calls there.
        flattened = blocks.reply(_flattened(reading, "llm.output_messages", "gen_ai.completion")) or []
        content = content + blocks.tool_uses(flattened) if content else flattened
    if content:
        return content
    for event in span.events:
        if event.name == _CHOICE_EVENT:
            body = _event_body(event)
            return blocks.blocks(parsed(body["message"]) if "message" in body else body.get("content"))
    if "ai.response.toolCalls" in span.attributes:
        calls = [
            {**as_dict(call), "type": "tool-call"} for call in items_of(span.json("ai.response.toolCalls"))
        ]
        return blocks.blocks([span.text("ai.response.text"), *calls])
    texts = [item.get("completion.text") for item in indexed(span.attributes, "llm.choices")]
    as_sent = span.attributes.get(reading.layout.content.get("output", ""))
    return blocks.blocks(texts or answer_in(reading.content("output"), otherwise=as_sent))


def system(reading: Reading, body: Data) -> Any:
    if "system" in reading.layout.content:
        told = reading.content("system")
    elif body:
        told = body.get("system") or body.get("instructions")
        told = told or as_dict(body.get("config")).get("system_instruction")
    else:
        return None  # If there is one, it is among the messages.
    return None if told is None else blocks.message("system", blocks.blocks(told))["content"]


def tools(reading: Reading, body: Data) -> list[Any]:
    told = reading.content("tools")
    if told is None and reading.layout.flattened:
        attributes = reading.span.attributes
        told = [item.get("tool.json_schema") for item in indexed(attributes, "llm.tools")]
        for function in indexed(attributes, "llm.request.functions"):
            told.append({**function, "parameters": parsed(function.get("parameters"))})
    told = told or body.get("tools")
    return blocks.tools(told) if told else []


def request_body(reading: Reading) -> Data:
    """What was sent to the provider, for a span that does not hold the parts of that one by one."""
    layout = reading.layout
    return {} if "messages" in layout.content or layout.flattened else as_dict(reading.content("input"))


def tool_message(returned: object) -> Data:
    """The fields of LangChain's ToolMessage, if that is what a tool returned."""
    if type(returned) is not dict:
        return {}
    if returned.get("type") == "tool":
        message = returned if "tool_call_id" in returned else returned.get("data")
    else:
        message = "lc" in returned and returned.get("kwargs")
    return message if type(message) is dict and "content" in message else {}


def tool_result_in(returned: object) -> Any:
    message = tool_message(returned)
    return parsed(message["content"]) if message else returned


def documents(reading: Reading) -> list[Any]:
    """What a retrieval found, where that is flattened."""
    found = indexed(reading.span.attributes, "retrieval.documents")
    return [{key.removeprefix("document."): value for key, value in each.items()} for each in found]


def words_in(value: object, role: str) -> str | None:
    """The user's question in what a run was given, or the answer in what it returned."""
    if isinstance(value, str):
        return None if _REPR.match(value) else value or None
    if isinstance(value, list):
        return newest_text(value, role) if _are_messages(value) else None
    data = as_dict(value)
    if "parts" in data:
        return reply_text(data["parts"])
    found = (words_in(data[key], role) for key in _WORDS_KEYS[role] if key in data)
    return next(filter(None, found), None)


def _are_messages(items: list[Any]) -> bool:
    """Whether they are more than the `repr` of some objects, or a batch of several conversations."""
    return bool(items) and (isinstance(items[0], dict) or _is_pair(items[0]))


def _is_pair(item: object) -> bool:
    return isinstance(item, list) and len(item) == 2 and isinstance(item[0], str)


def _sent_in(request: object) -> list[Any]:
    """The messages in the body of a request to a provider."""
    if isinstance(request, list):
        return request
    data = as_dict(request)
    return next((list(items_of(data[key])) for key in _REQUEST_KEYS if key in data), [])


def answer_in(body: object, *, otherwise: object) -> object:
    """The content in the body of a provider's response. `otherwise` is for anything else, such as text."""
    match body:
        case {"choices": [{"message": answer} | {"text": answer}, *_]} | {
            "candidates": [{"content": answer}, *_]
        }:
            return answer
        case {"role": _} as message:
            return message
        case {"message": answer} | {"content": answer} | {"output": {"message": answer}} | {"output": answer}:
            return answer
        case {"text": answer}:
            return answer
        case [*items] if _are_messages(items):
            return items
        case None | {"usage": _} | {"generations": _} | {"data": _} | {"error": _}:
            return None
    return otherwise


def _event_body(event: SpanEvent) -> Data:
    return as_dict(parsed(event.attributes.get("gen_ai.event.content"))) or event.attributes


def _event_message(event: SpanEvent) -> dict[str, Any]:
    body, role = _event_body(event), _MESSAGE_EVENTS[event.name]
    content = body.get("content")
    if isinstance(content, str) and content.startswith("[{"):
        content = parsed(content)
    if role == "tool" and "id" in body and isinstance(content, str):
        return blocks.message(role, [blocks.tool_result(body["id"], content)])
    message = {"role": role, "content": content, "tool_calls": parsed(body.get("tool_calls"))}
    return blocks.message(role, blocks.blocks(message) if read_parts(message) else [])


def _flattened(reading: Reading, openinference: str, traceloop: str) -> list[Any]:
    attributes, flattened = reading.span.attributes, reading.layout.flattened
    if openinference in flattened:
        return [_openinference_message(item) for item in indexed(attributes, openinference)]
    if traceloop in flattened:
        return [_traceloop_message(item) for item in indexed(attributes, traceloop)]
    return []


def _traceloop_message(item: Data) -> dict[str, Any]:
    if "tool_call_id" in item:
        return blocks.message(
            item.get("role"), [blocks.tool_result(item["tool_call_id"], item.get("content"))]
        )
    words = item.get("content")
    content = blocks.blocks(
        parsed(words) if isinstance(words, str) and words.startswith('[{"type"') else words
    )
    for call in indexed(item, "tool_calls"):
        content.append(blocks.tool_use(call.get("id"), call.get("name"), call.get("arguments")))
    if "function_call.name" in item:
        content.append(blocks.tool_use(None, item["function_call.name"], item.get("function_call.arguments")))
    return blocks.message(item.get("role"), content)


def _openinference_message(item: Data) -> dict[str, Any]:
    role, words = item.get("message.role"), item.get("message.content")
    if "message.tool_call_id" in item:
        texts = [part.get("message_content.text") for part in indexed(item, "message.contents")]
        return blocks.message(
            role, [blocks.tool_result(item["message.tool_call_id"], words or reply_text(texts))]
        )
    content = list(filter(None, map(_openinference_block, indexed(item, "message.contents"))))
    if words and not any(block["type"] == "text" for block in content):
        content.append(blocks.text(words))
    for call in indexed(item, "message.tool_calls"):
        name, arguments = call.get("tool_call.function.name"), call.get("tool_call.function.arguments")
        content.append(blocks.tool_use(call.get("tool_call.id"), name, arguments))
    return blocks.message(role, content)


def _openinference_block(part: Data) -> dict[str, Any] | None:
    words = part.get("message_content.text")
    match part.get("message_content.type"):
        case "text":
            return blocks.text(words) if words else None
        case "reasoning":
            return {"type": "thinking", "thinking": words}
        case "image":
            return {
                "type": "image",
                "source": {"type": "url", "url": part.get("message_content.image.image.url")},
            }
        case "tool_use":
            return None  # It is also among the message's tool calls.
    return {"type": part.get("message_content.type"), **part}
