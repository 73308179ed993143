"""Turn a whole reply back into the events of a stream. Where its chunks ended is not recorded."""

import re
from collections.abc import Iterator
from typing import Any

from agenteye._base.encoding import text_of, to_json
from agenteye._instrument.routes import CHAT, RESPONSES

Json = dict[str, Any]

_words = re.compile(r"\s*\S+|\s+").findall


def events_of(api: str, reply: Json, parameters: Json, *, is_whole: bool) -> Iterator[Json | str]:
    """Text comes a word at a time. A stream that was not whole lacks its ending."""
    if api == CHAT.name:
        return _chat(reply, bool((parameters.get("stream_options") or {}).get("include_usage")), is_whole)
    if api == RESPONSES.name:
        return (event | {"sequence_number": place} for place, event in enumerate(_response(reply, is_whole)))
    return _message(reply, is_whole)


def server_sent(event: Json | str) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n".encode() if "type" in event else b""
    return b"%bdata: %b\n\n" % (name, to_json(event))


def _chat(reply: Json, wants_usage: bool, is_whole: bool) -> Iterator[Json | str]:
    head = {key: value for key, value in reply.items() if key not in ("choices", "usage", "error")}
    head["object"] = "chat.completion.chunk"
    for choice in reply["choices"]:
        message = dict(choice["message"])
        text, calls = message.pop("content", None), message.pop("tool_calls", None) or ()
        deltas = [message | {"content": None if text is None else ""}]
        deltas += [{"content": word} for word in _words(text_of(text or ""))]
        deltas += [{"tool_calls": [{"index": index} | call]} for index, call in enumerate(calls)]
        index = choice.get("index", 0)
        for delta in deltas:
            yield head | {"choices": [{"index": index, "delta": delta, "finish_reason": None}]}
        if is_whole:
            ending = {"choices": [{"index": index, "delta": {}, "finish_reason": choice["finish_reason"]}]}
            yield head | ending | ({} if wants_usage else {"usage": reply.get("usage")})
    if is_whole:
        if wants_usage and reply.get("usage"):
            yield head | {"choices": [], "usage": reply["usage"]}
        yield "[DONE]"


def _response(reply: Json, is_whole: bool) -> Iterator[Json]:
    begun: Json = reply | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": begun}
    yield {"type": "response.in_progress", "response": begun}
    for index, item in enumerate(reply["output"]):
        at = {"output_index": index, "item_id": item.get("id")}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        for place, part in enumerate(item.get("summary") or ()):
            delta = {"summary_index": place, "delta": part["text"]}
            yield {"type": "response.reasoning_summary_text.delta", **at, **delta}
        for place, part in enumerate(item["content"] if item["type"] == "message" else ()):
            yield from _content_part(part, at | {"content_index": place}, is_whole)
        if item["type"] == "function_call":
            yield {"type": "response.function_call_arguments.delta", **at, "delta": item["arguments"]}
            whole = {"name": item["name"], "arguments": item["arguments"]}
            yield {"type": "response.function_call_arguments.done", **at, **whole}
        if is_whole:
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
    if is_whole:
        yield {"type": f"response.{reply.get('status') or 'completed'}", "response": reply}


def _content_part(part: Json, at: Json, is_whole: bool) -> Iterator[Json]:
    kind, key = part["type"], "refusal" if part["type"] == "refusal" else "text"
    yield {"type": "response.content_part.added", **at, "part": part | {key: ""}}
    for word in _words(part[key]):
        yield {"type": f"response.{kind}.delta", **at, "delta": word, "logprobs": []}
    if is_whole:
        yield {"type": f"response.{kind}.done", **at, key: part[key], "logprobs": []}
        yield {"type": "response.content_part.done", **at, "part": part}


def _message(reply: Json, is_whole: bool) -> Iterator[Json]:
    ending = {key: value for key, value in reply.items() if key.startswith("stop_")}
    begun = {key: value for key, value in reply.items() if key != "error"} | dict.fromkeys(ending)
    yield {"type": "message_start", "message": begun | {"content": []}}
    for index, block in enumerate(reply["content"]):
        empty, deltas = _block(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        if is_whole or index < len(reply["content"]) - 1:
            yield {"type": "content_block_stop", "index": index}
    if is_whole:
        yield {"type": "message_delta", "delta": ending, "usage": reply.get("usage") or {}}
        yield {"type": "message_stop"}


def _block(block: Json) -> tuple[Json, list[Json]]:
    """The fields that are empty at its start, and the deltas that fill them."""
    match block:
        case {"type": "text", "text": text}:
            return {"text": ""}, [{"type": "text_delta", "text": word} for word in _words(text)]
        case {"type": "thinking", "thinking": thinking}:
            thought = {"type": "thinking_delta", "thinking": thinking}
            signature = {"type": "signature_delta", "signature": block.get("signature", "")}
            return {"thinking": "", "signature": ""}, [thought, signature]
        case {"input": arguments}:
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": text_of(arguments)}]
    return {}, []
