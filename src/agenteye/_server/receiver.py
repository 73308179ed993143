"""`POST /events` and `POST /v1/traces`: who may send, and the replies of the two protocols."""

import asyncio
from pathlib import Path

from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from agenteye._dashboard.guard import FindKey, bearer_token
from agenteye._server.bodies import Refused, body_of, unavailable
from agenteye._server.span_requests import SpanReader, read_json, read_protobuf
from agenteye._server.writer import Receipt, Upload, UploadWriter

PATHS = ("/events", "/v1/traces", "/v1/logs", "/v1/metrics", "/")  # The last three are only explained.
QUEUE_SECONDS = 5  # A request that has waited this long for its turn is told to come back.
MAX_WAITING = 128

_JSON = "application/json"
_PROTOBUF = "application/x-protobuf"


class Receiver:
    def __init__(self, writer: UploadWriter, find_key: FindKey, base_dir: Path) -> None:
        self._writer = writer
        self._find_key = find_key
        self._base_dir = base_dir
        self._waiting = 0

    async def respond(self, request: Request) -> Response:
        if request.scope["path"] == "/events":
            return await self._take_events(request)
        return await self._take_spans(request)

    async def _take_events(self, request: Request) -> Response:
        try:
            receipt = await self._store(request, self._sender_of(request), None)
        except Refused as refusal:
            return JSONResponse({"error": str(refusal)}, refusal.status, refusal.headers)
        return JSONResponse({"accepted": receipt.accepted, "skipped": receipt.rejected})

    async def _take_spans(self, request: Request) -> Response:
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            sender = self._sender_of(request)
            if request.scope["path"] != "/v1/traces":
                raise Refused(
                    404, "Events go to /events. Of OTLP, agenteye takes traces only, at /v1/traces."
                )
            if media_type not in (_JSON, _PROTOBUF):
                raise Refused(415, f"The Content-Type must be {_PROTOBUF} or {_JSON}.")
            receipt = await self._store(request, sender, read_json if media_type == _JSON else read_protobuf)
        except Refused as refusal:
            if media_type == _JSON:
                return JSONResponse({"message": str(refusal)}, refusal.status, refusal.headers)
            body = Status(message=str(refusal)).SerializeToString()
            return Response(body, refusal.status, refusal.headers, _PROTOBUF)
        return _otlp_success(receipt, media_type)

    def _sender_of(self, request: Request) -> str:
        key = self._find_key(bearer_token(request))
        if key is None:
            message = "Send a write key, as Authorization: Bearer KEY. See `agenteye keys`."
            raise Refused(401, message, {"WWW-Authenticate": "Bearer"})
        if key.scope != "write":
            raise Refused(403, "That is a read key, which sends nothing.")
        return key.name

    async def _store(self, request: Request, sender: str, read_spans: SpanReader | None) -> Receipt:
        """Return once the body is on disk."""
        if self._waiting >= MAX_WAITING:
            raise unavailable("The store is behind.")
        async with body_of(request, self._base_dir) as body:
            upload = Upload(body, sender, read_spans)
            self._waiting += 1
            try:
                self._writer.submit(upload)
                stored = asyncio.wrap_future(upload.receipt)
                await asyncio.wait([stored], timeout=QUEUE_SECONDS)
                if upload.receipt.cancel():  # That fails once its turn has come.
                    raise unavailable("The store is behind.")
                return await stored
            finally:
                self._waiting -= 1
                upload.receipt.cancel()


def _otlp_success(receipt: Receipt, media_type: str) -> Response:
    message = f"The first span that was rejected: {receipt.first_rejection}."
    if media_type == _JSON:
        partial = {"rejectedSpans": str(receipt.rejected), "errorMessage": message}
        return JSONResponse({"partialSuccess": partial} if receipt.rejected else {})
    reply = ExportTraceServiceResponse()
    if receipt.rejected:
        reply.partial_success.rejected_spans = receipt.rejected
        reply.partial_success.error_message = message
    return Response(reply.SerializeToString(), media_type=_PROTOBUF)
