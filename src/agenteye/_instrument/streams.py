"""The chunks in a stream's bytes, which may have been cut off anywhere."""

import re
import struct
from base64 import b64decode
from collections.abc import Iterator
from typing import Any

import orjson

Chunk = dict[str, Any]

_response_deltas = re.compile(rb"event: response\.[\w.]+\.delta\n[^\n]*+\n\n")
_before_text = re.compile(
    rb"""\n\n( (?:event:\ \w+\n)? data:[^\n]*? "delta":\ ?\{
              (?: "(?:role|type)":\ ?"\w+",\ ? | "tool_calls":\[\{"index":\d+,"function":\{ )?
              "(?:content|reasoning_content|arguments|text|thinking|partial_json)":\ ?" )""",
    re.VERBOSE,
).search
_MARK = b"\0"  # Stands for that beginning. No JSON holds one.
# A text, which is kept, then the rest of its event if that says nothing, and the beginning of a like one.
_between_texts = re.compile(
    rb"""(?<=\0) ( [^"\\\n]*+ (?:\\.[^"\\\n]*+)*+ )
         " (?:[\]}\ ]*+ ,\ ?"\w++":\ ?null)*+ [\]}\ ]*+ (?:,\ ?"obfuscation":\ ?"\w*+"\})? \n\n \0""",
    re.VERBOSE,
)

_AWS_PRELUDE = struct.Struct(">II4x")  # The sizes of a frame and of its headers, and a checksum.
_AWS_CHECKSUM = 4
_aws_event_name = re.compile(rb":(event|exception)-type\x07..([A-Za-z]+)", re.DOTALL).search


def server_sent(body: bytes) -> Iterator[Chunk]:
    """Server-sent events. The data of one may be spread over several lines."""
    if b"\r" in body:
        body = body.replace(b"\r\n", b"\n")
    for event in _shortened(body).split(b"\n\n"):
        lines = [line[5:] for line in event.split(b"\n") if line.startswith(b"data:")]
        try:
            chunk = orjson.loads(b"\n".join(lines) or event)  # Gemini ends a failed stream with plain JSON.
        except orjson.JSONDecodeError:  # `[DONE]`, a comment, or half of an event.
            continue
        if isinstance(chunk, dict):
            yield chunk


def _shortened(body: bytes) -> bytes:
    """A stream that says the same in fewer events. Parsing each of them would be most of a call's cost."""
    # The events that end each item repeat all its deltas.
    if body.rfind(b"event: response.completed\n") >= 0:
        return _response_deltas.sub(b"", body)
    # Most events differ only in their text. The one in the middle shows what comes before that.
    sample = _before_text(body, len(body) // 2)
    if sample is None or body.find(_MARK) >= 0:
        return body
    end = body.rfind(b"\n\n")
    marked = body[:end].replace(sample[1], _MARK)
    return b"".join(_between_texts.split(marked)).replace(_MARK, sample[1]) + body[end:]


def aws_events(body: bytes) -> Iterator[Chunk]:
    """Amazon's binary event stream, with each payload under its event's name, as boto3 gives them."""
    start = 0
    while start + _AWS_PRELUDE.size <= len(body):
        size, headers_size = _AWS_PRELUDE.unpack_from(body, start)
        payload_start, end = start + _AWS_PRELUDE.size + headers_size, start + size
        named = _aws_event_name(body, start, payload_start)
        if not named or not payload_start < end <= len(body):
            return
        name, payload = named[2].decode(), orjson.loads(body[payload_start : end - _AWS_CHECKSUM])
        if named[1] == b"exception":
            yield {"error": {"type": name, **payload}}
        elif name == "chunk":  # InvokeModel wraps a provider's own chunks.
            yield orjson.loads(b64decode(payload["bytes"]))
        else:
            yield {name: payload}
        start = end
