"""The chunks in a stream's bytes, which may have been cut off anywhere."""

import re
import struct
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

Chunk = dict[str, Any]

_AWS_PRELUDE = struct.Struct(">II4x")  # The sizes of a frame and of its headers, and a checksum.
_AWS_CHECKSUM = 4
_aws_event_name = re.compile(rb":(event|exception)-type\x07..([A-Za-z]+)", re.DOTALL).search


def server_sent(body: bytes) -> Iterator[Chunk]:
    """Server-sent events. The data of one may be spread over several lines."""
    for event in body.replace(b"\r\n", b"\n").split(b"\n\n"):
        lines = [line[5:] for line in event.split(b"\n") if line.startswith(b"data:")]
        with suppress(orjson.JSONDecodeError):  # `[DONE]`, a comment, or half of an event.
            # Gemini ends a stream that fails with plain JSON.
            if isinstance(chunk := orjson.loads(b"\n".join(lines) or event), dict):
                yield chunk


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
