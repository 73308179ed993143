"""Read a response's body as the fields of a `model_response`. `reply` is the provider's own JSON."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import orjson

from agenteye._base.encoding import text_of
from agenteye._instrument import streams
from agenteye._instrument.credentials import without_credentials
from agenteye._instrument.faults import contained
from agenteye._instrument.routes import EMBEDDINGS, INVOKE, RESPONSES, Api
from agenteye._model.replies import ReplyReader, read_reply
from agenteye._model.secrets import mask_text
from agenteye._model.vocabulary import Event
from agenteye._record.durations import milliseconds_since
from agenteye._record.exceptions import as_error
from agenteye._record.scopes.ending import outcome_of_exception

_MOST_TEXT = 2000  # Characters of an error page.
_ECHOED = "tools", "instructions"  # OpenAI's responses repeat these from the request, credentials and all.
# A piece of the answer, as opposed to a stream's greeting. Bedrock's InvokeModel hides both in `bytes`.
_has_output = re.compile(rb'[dD]elta"|"parts"|"bytes"').search


class Response:
    """A body as it comes. It is read only at its end, so that each piece costs next to nothing."""

    def __init__(
        self,
        api: Api,
        status: int,
        content_type: str,
        decompress: Callable[[bytes], bytes] | None,
        start_ns: int,
    ) -> None:
        self._api = api
        self._status = status
        self._content_type = content_type
        self._decompress = decompress
        self._start_ns = start_ns
        self._pieces: list[bytes] = []
        self._first_chunk_ms: int | None = None
        self._last_event = api.last_event if "event-stream" in content_type else None

    def add(self, piece: bytes) -> bool:
        """Return whether the reply is known to be whole."""
        self._pieces.append(piece)
        # The mark of output may straddle pieces.
        if self._first_chunk_ms is None and (self._decompress or _has_output(b"".join(self._pieces[-8:]))):
            self._first_chunk_ms = milliseconds_since(self._start_ns)
        return self._last_event is not None and piece.find(self._last_event) >= 0 and piece.endswith(b"\n\n")

    @contained
    def fields(self, error: BaseException | None) -> Event:
        """`error` is what stopped the reading, if anything did."""
        body = b"".join(self._pieces)
        if self._decompress:
            body = self._decompress(body)
        if self._status >= 300:
            return _read_refusal(self._status, body)
        if "eventstream" in self._content_type:
            return self._read_stream(streams.aws_events(body), error)
        if "event-stream" in self._content_type or body.startswith((b"data:", b"event:")):
            return self._read_stream(streams.server_sent(body), error, has_ended=b"[DONE]" in body[-20:])
        try:
            reply = orjson.loads(body)
        except orjson.JSONDecodeError:
            return stopped_by(error) or {"error": f"the reply is not JSON: {mask_text(_as_page(body))}"}
        # Gemini streams one JSON list, unless it is asked for events.
        return self._read_stream(reply, None) if type(reply) is list else _read_whole(self._api, reply)

    def _read_stream(
        self, chunks: Iterable[Any], error: BaseException | None, has_ended: bool = False
    ) -> Event:
        fields = _read_chunks(self._api, chunks)
        if self._first_chunk_ms is not None:
            fields["time_to_first_chunk_ms"] = self._first_chunk_ms
        is_whole = has_ended or "stop_reason" in fields
        if "error" in fields or (is_whole and isinstance(error, GeneratorExit)):
            return fields
        if error is None and not is_whole and ("reply" in fields or self._api is not INVOKE):
            fields["error"] = "the stream ended before the reply was complete"
        return fields | stopped_by(error)


def stopped_by(error: BaseException | None) -> Event:
    if error is None:
        return {}
    if outcome_of_exception(error) != "failed":
        return {"outcome": "cancelled"}
    return {"error": mask_text(as_error(error)), "error_type": type(error).__name__}


def _read_whole(api: Api, reply: dict[str, Any]) -> Event:
    if api is EMBEDDINGS:
        return read_reply({"embeddings": None, "model": reply.get("model"), "usage": reply.get("usage")})
    try:
        fields = read_reply(reply)
    except TypeError:  # Bedrock passes on each model's own format.
        fields = {"content": reply}
    fields["reply"] = _without_echo(api, reply)
    return fields


def _read_chunks(api: Api, chunks: Iterable[dict[str, Any]]) -> Event:
    reader = ReplyReader()
    fields: Event = {}
    billed: Event = {}
    failure: Event = {}
    unknown = []
    for chunk in chunks:
        if chunk.get("error") or chunk.get("type") == "error":
            chunk = without_credentials(chunk)
            failure = {"error": _message_of(chunk), "error_reply": chunk}
        if counts := chunk.get("amazon-bedrock-invocationMetrics"):
            billed = {"input_tokens": counts["inputTokenCount"], "output_tokens": counts["outputTokenCount"]}
        try:
            if (whole := reader.add(chunk)) and not failure:  # Gemini's short replies are one chunk.
                fields = whole | {"reply": chunk}
        except TypeError:  # A ping, or one of the formats that Bedrock passes on.
            unknown.append(chunk)
    if reader.stream is not None:
        fields = reader.streamed() | {"reply": _without_echo(api, reader.stream.reply())}
    elif unknown and api is INVOKE:
        fields = {"content": unknown}
    return billed | fields | failure


def _read_refusal(status: int, body: bytes) -> Event:
    kind = f"HTTP {status}"
    if not body:  # A client that is about to retry a stream does not read it, and we never wait for it.
        return {"error": kind, "error_type": kind}
    try:
        reply = orjson.loads(body)
    except orjson.JSONDecodeError:
        reply = _as_page(body)
    reply = without_credentials(reply)  # It may quote the key that it refuses.
    return {"error": f"{kind}: {_message_of(reply)}", "error_type": kind, "error_reply": reply}


def _as_page(body: bytes) -> str:
    return body.decode(errors="replace")[:_MOST_TEXT]


def _message_of(error: Any) -> str:
    match error:
        case {"error": inner} | {"message": inner} | {"Message": inner} | {"detail": inner} | [inner] if (
            inner
        ):
            return _message_of(inner)
    return text_of(error)[:_MOST_TEXT]


def _without_echo(api: Api, reply: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in reply.items() if key not in _ECHOED} if api is RESPONSES else reply
