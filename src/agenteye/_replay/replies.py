"""Make the HTTP response that a client gets for a recorded call: a reply, a stream or an error."""

import re
from ast import literal_eval
from typing import Any

from agenteye._base.encoding import text_of, to_json
from agenteye._instrument.call import Answer
from agenteye._instrument.routes import CHAT, MESSAGES, RESPONSES
from agenteye._model.messages.reading import parse_arguments, reply_text
from agenteye._model.usage import count_of
from agenteye._model.vocabulary import Event
from agenteye._replay import streams
from agenteye._replay.recording import RecordedCall, tool_calls_in

Json = dict[str, Any]

_STATUS = re.compile(r"(?:Error code: |HTTP )(\d{3})\b(?: - |: )?(.*)", re.DOTALL)  # In a client's exception.
_CLIENT_ERRORS = {"APIConnectionError": "ConnectError", "APITimeoutError": "ReadTimeout"}
_OUT_OF_TOKENS = "length", "max_tokens", "max_output_tokens"
_PATIENCE_SECONDS = 5  # For the app to give a call up, beyond the time after which it did in the recording.


def answer_to(call: RecordedCall, sent: Event) -> Answer:
    response = call.response
    has_reply = bool(response.get("reply") or response.get("content"))
    error, status = text_of(response.get("error") or ""), response.get("http_status")
    # A scope knows only the exception that left it.
    if error and status is None and not has_reply and (quoted := _STATUS.search(error)):
        reply = literal(quoted[2])
        return _refusal(call, int(quoted[1]), reply if type(reply) is dict else {"error": {"message": reply}})
    if status is not None and status >= 300:
        return _refusal(call, status, response.get("error_reply", ""))
    error_type = text_of(response.get("error_type") or error.partition(":")[0] or "ConnectError")
    broken_by = _CLIENT_ERRORS.get(error_type, error_type), error.removeprefix(f"{error_type}: ")
    if call.was_given_up and not status:
        return Answer(0, {}, b"", ("ReadTimeout", "timed out"), call.seconds + _PATIENCE_SECONDS)
    if not response or (error and not has_reply and not status):
        return Answer(0, {}, b"", broken_by)

    api = sent["api"]
    is_whole = "stop_reason" in response or not (error or "outcome" in response)
    reply = response.get("reply") if call.request.get("api") == api else None
    if not reply or (api == RESPONSES.name and not is_whole):
        reply = _BUILDERS[api](response, response.get("response_id") or f"replayed-{call.number}")
    if api == RESPONSES.name:
        reply = {"tools": sent.get("tools", []), "instructions": sent.get("system")} | reply
    parameters = sent.get("parameters", {})
    headers = dict.fromkeys(("x-request-id", "request-id"), text_of(response.get("provider_request_id", "")))
    if parameters.get("stream"):
        events = streams.events_of(api, reply, parameters, is_whole=is_whole)
        ending = [response["error_reply"]] if response.get("error_reply") else []
        body = b"".join(map(streams.server_sent, [*events, *ending]))
        headers["content-type"] = "text/event-stream"
    else:
        body = to_json(reply) if has_reply or not error else error.encode()
        headers["content-type"] = "application/json"
    is_broken = "error_type" in response and "error_reply" not in response and (status or not is_whole)
    return Answer(200, headers, body, broken_by if is_broken else None)


def _refusal(call: RecordedCall, status: int, reply: Any) -> Answer:
    """The client tries again at once if it did so then, and otherwise not."""
    headers = {
        "content-type": "text/plain" if isinstance(reply, str) else "application/json",
        "x-should-retry": str(call.is_sent_again).lower(),
        "retry-after-ms": "1",
    }
    return Answer(status, headers, text_of(reply).encode())


def literal(text: str) -> Any:
    """What `json.dumps` or `str` made this text of, or else the text."""
    if text and (value := parse_arguments(text)) is not text:
        return value
    try:
        return literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return text


# A reply that only a scope recorded, or that another API gave, is built from its content.


def _calls_of(response: Event, id_: str) -> list[tuple[str, str, Any]]:
    calls = enumerate(tool_calls_in(response))
    return [(call.id or f"{id_}-{place}", call.name, call.arguments or {}) for place, call in calls]


def _counts_of(response: Event) -> tuple[int, int]:
    return count_of(response.get("input_tokens")) or 0, count_of(response.get("output_tokens")) or 0


def _chat_completion(response: Event, id_: str) -> Json:
    calls = [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": text_of(arguments)}}
        for call_id, name, arguments in _calls_of(response, id_)
    ]
    message: Json = {
        "role": "assistant",
        "content": reply_text(response.get("content")) or (None if calls else ""),
    }
    if calls:
        message["tool_calls"] = calls
    reason = "length" if response.get("stop_reason") in _OUT_OF_TOKENS else "tool_calls" if calls else "stop"
    sent, came = _counts_of(response)
    return {
        "id": id_,
        "object": "chat.completion",
        "created": 0,
        "model": response.get("model", ""),
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": sent, "completion_tokens": came, "total_tokens": sent + came},
    }


def _response(response: Event, id_: str) -> Json:
    output: list[Json] = []
    if text := reply_text(response.get("content")):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message = {"type": "message", "id": f"msg_{id_}", "role": "assistant", "status": "completed"}
        output.append(message | {"content": content})
    for call_id, name, arguments in _calls_of(response, id_):
        output.append(
            {"type": "function_call", "call_id": call_id, "name": name, "arguments": text_of(arguments)}
        )
    sent, came = _counts_of(response)
    usage: Json = {"input_tokens": sent, "output_tokens": came, "total_tokens": sent + came}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    return {
        "id": id_,
        "object": "response",
        "created_at": 0,
        "model": response.get("model", ""),
        "status": "incomplete" if response.get("stop_reason") in _OUT_OF_TOKENS else "completed",
        "output": output,
        "usage": usage,
    }


def _message(response: Event, id_: str) -> Json:
    blocks = response.get("content")
    if not (isinstance(blocks, list) and "claude" in text_of(response.get("model", ""))):
        blocks = [{"type": "text", "text": text}] if (text := reply_text(response.get("content"))) else []
        for call_id, name, arguments in _calls_of(response, id_):
            blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": arguments})
    reason = response.get("stop_reason")
    if reason in (None, "stop", "completed", "tool_calls"):
        reason = "tool_use" if tool_calls_in(response) else "end_turn"
    sent, came = _counts_of(response)
    return {
        "id": id_,
        "type": "message",
        "role": "assistant",
        "model": response.get("model", ""),
        "content": blocks,
        "stop_reason": "max_tokens" if reason in _OUT_OF_TOKENS else reason,
        "usage": {"input_tokens": sent, "output_tokens": came},
    }


_BUILDERS = {CHAT.name: _chat_completion, RESPONSES.name: _response, MESSAGES.name: _message}
ANSWERED_APIS = frozenset(_BUILDERS)
