"""Read an OTLP request a part at a time, since Python may take four bytes for each character of its text."""

import json
import re
from collections.abc import Callable, Iterator

import orjson
from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from agenteye._server.bodies import Refused
from agenteye._spans.formats.batch import SpanBatch
from agenteye._spans.formats.otlp_json import read_otlp_json
from agenteye._spans.formats.otlp_protobuf import read_otlp_protobuf

PART_BYTES = 2 * 2**20

# If it refuses a body, it does so before the first batch.
SpanReader = Callable[[bytes], Iterator[SpanBatch]]

# In a string those quotes would be escaped, and no key in OTLP is of the sender's choosing.
_next_list_of_spans = re.compile(r'"spans"\s*:\s*\[\s*(?=\{)').search
_comma = re.compile(r"\s*,\s*").match
_scan = json.JSONDecoder().raw_decode


def read_protobuf(data: bytes) -> Iterator[SpanBatch]:
    try:
        if len(data) <= PART_BYTES:
            return iter([read_otlp_protobuf(data)])
        return map(read_otlp_protobuf, _protobuf_parts(TracesData.FromString(data)))
    except (ValueError, DecodeError):
        raise Refused(400, "The body is not an OTLP request of traces, in protobuf.") from None


def _protobuf_parts(request: TracesData) -> Iterator[bytes]:
    """Requests that have the same spans between them."""
    for group in request.resource_spans:
        for scope in group.scope_spans:
            start = size = 0
            for end, span in enumerate(scope.spans, 1):
                size += span.ByteSize()
                if size >= PART_BYTES or end == len(scope.spans):
                    part = TracesData()
                    scopes = part.resource_spans.add(resource=group.resource).scope_spans
                    scopes.add(scope=scope.scope, spans=scope.spans[start:end])
                    yield part.SerializeToString()
                    start, size = end, 0


def read_json(data: bytes) -> Iterator[SpanBatch]:
    try:
        for part in [data or b"{}"] if len(data) <= PART_BYTES else _json_parts(data):
            yield read_otlp_json(orjson.loads(part))
    except (json.JSONDecodeError, RecursionError) as error:
        raise Refused(400, f"The body is not JSON: {error}.") from None
    except ValueError as error:
        raise Refused(400, f"The body is {error}.") from None


def _json_parts(data: bytes) -> Iterator[bytes]:
    """Each is the same request, but with only the spans that begin in one part of it."""
    lists = _find_spans(data)
    for number in range(len(data) // PART_BYTES + 1):
        pieces: list[bytes] = []
        done = 0
        for spans in lists:
            chosen = [data[start:end] for start, end in spans if start // PART_BYTES == number]
            pieces += data[done : spans[0][0]], b",".join(chosen)
            done = spans[-1][1]
        yield b"".join([*pieces, data[done:]])


def _find_spans(data: bytes) -> list[list[tuple[int, int]]]:
    """For each list of spans, where each of them starts and ends."""
    text = data.decode("latin-1")  # A character is then a byte.
    lists: list[list[tuple[int, int]]] = []
    end = 0
    while found := _next_list_of_spans(text, end):
        lists.append([])
        while found:
            start, end = found.end(), _scan(text, found.end())[1]
            orjson.loads(data[start:end])  # It is stricter than the scanner.
            lists[-1].append((start, end))
            found = _comma(text, end)
    return lists
