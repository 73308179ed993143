"""Send spans as OTLP/HTTP."""

import orjson
from isal import isal_zlib

from agenteye._collector import otel_variables, protobuf
from agenteye._collector.address import Address
from agenteye._collector.destination import Destination, Outcome, Record, Reply
from agenteye._collector.endpoint import Endpoint
from agenteye._collector.spans import encode_spans
from agenteye._store.database import Store
from agenteye._store.delivery_feed import Refusal, Row

TRACES_PATH = "/v1/traces"
_GZIP = 31  # As zlib's `wbits`.


class Otlp(Destination):
    kind = "otlp"

    def __init__(self, url: str, *, content: bool) -> None:
        self._content = content
        self._request = protobuf.Request(otel_variables.resource())
        address = traces_address(url)
        self.endpoint = Endpoint(
            address,
            {"content-type": "application/x-protobuf", "content-encoding": "gzip"},
            otel_variables.headers(address.suffix),
            timeout=otel_variables.timeout(),
            tls=otel_variables.tls(),
        )

    def encode(self, store: Store, rows: list[Row]) -> tuple[list[Record], list[Refusal]]:
        return encode_spans(store, rows, content=self._content)

    def send(self, payloads: list[bytes]) -> Reply:
        return self.endpoint.post(isal_zlib.compress(self._request.holding(payloads), 1, _GZIP), _read_reply)


def traces_address(url: str) -> Address:
    address = Address.parse(url, "--otlp")
    if otel_variables.exporter_variable("ENDPOINT") == ("$OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", url):
        return address  # By the standard, that one is complete whatever its path.
    path = (address.url.path or "").rstrip("/")
    return Address(address.url._replace(path=path if path.endswith("/traces") else path + TRACES_PATH))


def _read_reply(content_type: str, body: bytes) -> Reply | None:
    try:
        if not body:
            rejected, message = 0, ""
        elif "json" in content_type or body.startswith(b"{"):
            rejected, message = _rejected_in_json(body)
        else:
            rejected, message = _rejected_in_protobuf(body)
    except (ValueError, TypeError, AttributeError):
        return None
    if rejected <= 0:
        return Reply(Outcome.ACCEPTED)
    return Reply(Outcome.PARTLY_ACCEPTED, f"rejected: {message or 'no reason given'}", rejected=rejected)


def _rejected_in_json(body: bytes) -> tuple[int, str]:
    """Several back ends answer protobuf with JSON."""
    reply = orjson.loads(body)
    if reply.get("error") or reply.get("errors"):
        raise ValueError("an error under a 2xx status")
    partial = reply.get("partialSuccess") or reply.get("partial_success") or {}
    rejected = partial.get("rejectedSpans") or partial.get("rejected_spans") or 0
    return int(rejected), partial.get("errorMessage") or partial.get("error_message") or ""


def _rejected_in_protobuf(body: bytes) -> tuple[int, str]:
    # Slow to import, and most replies are empty.
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    try:
        reply = ExportTraceServiceResponse.FromString(body)
    except DecodeError as error:
        raise ValueError from error
    if not reply.HasField("partial_success"):
        raise ValueError("some other message, or text that happens to parse")
    return reply.partial_success.rejected_spans, reply.partial_success.error_message
