"""Send spans as OTLP/HTTP."""

from collections.abc import Callable

import orjson
from google.protobuf.message import DecodeError
from isal import isal_zlib
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from agenteye._collector import otel_variables
from agenteye._collector.compression import gzip_pieces
from agenteye._collector.destination import Destination, Record
from agenteye._collector.endpoint import Endpoint
from agenteye._collector.protobuf import EncodedSpan, encode_request
from agenteye._collector.reply import Outcome, Reply
from agenteye._collector.spans import SpanEncoder
from agenteye._store.database import Store
from agenteye._store.destinations.feed import Refusal, Row

_WIRE_BYTES = 800_000  # The aim, since the next batch may not compress as well as the last.
_UNPACKED_BYTES = 3_000_000  # Within gRPC's 4 MiB, by which a back end may pass a request on.
_COMPRESSORS: dict[str | None, Callable[[list[bytes]], bytes]] = {
    "gzip": gzip_pieces,
    "deflate": lambda pieces: isal_zlib.compress(b"".join(pieces), 1),
    None: b"".join,
}


class Otlp(Destination):
    kind = "otlp"

    def __init__(self, url: str, *, content: bool) -> None:
        otel_variables.check_protocol()
        self._encoder = SpanEncoder(content=content, max_length=otel_variables.attribute_length_limit())
        self._resource = otel_variables.resource()
        self._compression = otel_variables.compression()
        headers = {"content-type": "application/x-protobuf"}
        if self._compression:
            headers["content-encoding"] = self._compression
        address = otel_variables.traces_address(url)
        variable, credentials = otel_variables.headers(address.suffix)
        self.key_variable = variable if credentials else None
        self.endpoint = Endpoint(
            address, headers, credentials, timeout=otel_variables.timeout(), tls=otel_variables.tls()
        )

    def encode(self, store: Store, rows: list[Row]) -> tuple[list[Record], list[Refusal]]:
        return self._encoder.encode(store, rows)

    def send(self, payloads: list[EncodedSpan]) -> Reply:
        pieces = encode_request(self._resource, payloads)
        body = _COMPRESSORS[self._compression](pieces)
        # Long prompts need large batches, and a proxy counts only the bytes that it sees.
        ratio = sum(span.size for span in payloads) / len(body)
        self.batch_bytes = min(max(Destination.batch_bytes, int(_WIRE_BYTES * ratio)), _UNPACKED_BYTES)
        return self.endpoint.post(body, _read_reply)


def _read_reply(body: bytes) -> Reply | None:
    """In OTLP the status says that a request was accepted, and only `partial_success` takes that back."""
    if body.lstrip().startswith(b"{"):  # Several back ends answer protobuf with JSON.
        return _read_json_reply(body)
    try:
        partial = ExportTraceServiceResponse.FromString(body).partial_success
    except DecodeError:  # Others answer with a word, such as OK.
        return Reply(Outcome.ACCEPTED)
    return _accepted(partial.rejected_spans, partial.error_message)


def _read_json_reply(body: bytes) -> Reply | None:
    try:
        reply = orjson.loads(body)
        partial = reply.get("partialSuccess") or reply.get("partial_success") or {}
        rejected = int(partial.get("rejectedSpans") or partial.get("rejected_spans") or 0)
        message = str(partial.get("errorMessage") or partial.get("error_message") or "")
    except (ValueError, TypeError, AttributeError):
        return None
    if reply.get("error") or reply.get("errors"):
        return None
    return _accepted(rejected, message)


def _accepted(rejected: int, message: str) -> Reply:
    if rejected <= 0:
        return Reply(Outcome.ACCEPTED, message)
    return Reply(Outcome.PARTLY_ACCEPTED, f"rejected: {message or 'no reason given'}", rejected=rejected)
