"""Read a response's body as the fields of a `model_response`. `reply` is the provider's own JSON."""

from collections.abc import Iterable
from typing import Any

import orjson

from agenteye._instrument.credentials import without_credentials
from agenteye._instrument.routes import EMBEDDINGS, INVOKE, RESPONSES, Api
from agenteye._instrument.streams import Chunk
from agenteye._model.replies import ReplyReader, read_reply
from agenteye._model.vocabulary import Event

_MOST_TEXT = 2000  # Characters of an error page.
_ECHOED = "tools", "instructions"  # A response repeats these from its request, credentials and all.


def read_whole(api: Api, body: bytes) -> Event:
    reply = orjson.loads(body)
    if type(reply) is list:  # Gemini streams one JSON list, unless it is asked for events.
        return read_chunks(api, reply)
    if api is EMBEDDINGS:
        return read_reply({"embeddings": None, "model": reply.get("model"), "usage": reply.get("usage")})
    try:
        fields = read_reply(reply)
    except TypeError:  # Bedrock passes on each model's own format.
        fields = {"content": reply}
    return fields | {"reply": _without_echo(api, reply)}


def read_chunks(api: Api, chunks: Iterable[Chunk]) -> Event:
    """A stream, as far as it came."""
    reader = ReplyReader()
    fields: Event = {}
    billed: Event = {}
    failure: Event = {}
    unknown: list[Chunk] = []
    for chunk in chunks:
        if chunk.get("error") or chunk.get("type") == "error":
            error = without_credentials(chunk)
            failure = {"error": _message_of(error), "error_reply": error}
        if counts := chunk.get("amazon-bedrock-invocationMetrics"):
            billed = {"input_tokens": counts["inputTokenCount"], "output_tokens": counts["outputTokenCount"]}
        try:
            whole = reader.add(chunk)
        except TypeError:  # A ping, or one of the formats that Bedrock passes on.
            whole = {}
            unknown.append(chunk)
        if whole and "error" not in whole:  # Gemini's short replies come as one chunk.
            fields = whole | {"reply": chunk}
    if reader.stream is not None:
        fields = reader.streamed() | {"reply": _without_echo(api, reader.stream.reply())}
    elif api is INVOKE and unknown and not fields:
        fields = {"content": unknown}
    return billed | fields | failure


def read_refusal(status: int, body: bytes) -> Event:
    """A response whose status is not one of success."""
    kind = f"HTTP {status}"
    if not body:  # A client that is about to retry a stream does not read it, and we never wait for it.
        return {"error": kind, "error_type": kind}
    try:
        reply = orjson.loads(body)
    except orjson.JSONDecodeError:
        reply = body.decode(errors="replace")[:_MOST_TEXT]
    reply = without_credentials(reply)  # It may quote the key that it refuses.
    return {"error": f"{kind}: {_message_of(reply)}", "error_type": kind, "error_reply": reply}


def _message_of(error: Any) -> str:
    match error:
        case {"error": inner} | {"message": inner} | {"Message": inner} | {"detail": inner} | [inner]:
            return _message_of(inner)
    return (error if isinstance(error, str) else orjson.dumps(error).decode())[:_MOST_TEXT]


def _without_echo(api: Api, reply: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in reply.items() if key not in _ECHOED} if api is RESPONSES else reply
