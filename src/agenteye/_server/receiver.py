"""`POST /events` and `POST /v1/traces`: who may send, and the replies of the two protocols."""

import asyncio
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from agenteye._collector.forward import DIED_HEADER
from agenteye._dashboard.guard import FindKey, bearer_token
from agenteye._server.bodies import Body, Refused, body_of, unavailable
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
        self.base_dir = base_dir
        self._waiting = 0

    async def respond(self, request: Request) -> Response:
        if request.scope["path"] == "/events":
            return await self._take_events(request)
        return await self._take_spans(request)

    async def _take_events(self, request: Request) -> Response:
        try:
            sender = self.sender_of(request.headers)
            dead_steps = request.headers.get(DIED_HEADER, "")
            receipt = await self.store(body_of(request, self.base_dir), sender, None, dead_steps)
        except Refused as refusal:
            return JSONResponse({"error": str(refusal)}, refusal.status, refusal.headers)
        return JSONResponse({"accepted": receipt.accepted, "skipped": receipt.rejected})

    async def _take_spans(self, request: Request) -> Response:
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            sender = self.sender_of(request.headers)
            if request.scope["path"] != "/v1/traces":
                raise Refused(
                    404, "Events go to /events. Of OTLP, agenteye takes traces only, at /v1/traces."
                )
            if media_type not in (_JSON, _PROTOBUF):
                raise Refused(415, f"The Content-Type must be {_PROTOBUF} or {_JSON}.")
            read_spans = read_json if media_type == _JSON else read_protobuf
            receipt = await self.store(body_of(request, self.base_dir), sender, read_spans)
        except Refused as refusal:
            if media_type == _JSON:
                return JSONResponse({"message": str(refusal)}, refusal.status, refusal.headers)
            body = Status(message=str(refusal)).SerializeToString()
            return Response(body, refusal.status, refusal.headers, _PROTOBUF)
        if media_type == _JSON:
            return JSONResponse(MessageToDict(otlp_reply(receipt)))
        return Response(otlp_reply(receipt).SerializeToString(), media_type=_PROTOBUF)

    def sender_of(self, headers: Mapping[str, str]) -> str:
        """The name of a request's write key."""
        key = self._find_key(bearer_token(headers))
        if key is None:
            message = "Send a write key, as Authorization: Bearer KEY. See `agenteye keys`."
            raise Refused(401, message, {"WWW-Authenticate": "Bearer"})
        if key.scope != "write":
            raise Refused(403, "That is a read key, which sends nothing.")
        return key.name

    async def store(
        self,
        arriving: AbstractAsyncContextManager[Body],
        sender: str,
        read_spans: SpanReader | None,
        dead_steps: str = "",
    ) -> Receipt:
        """Return once the body is on disk."""
        if self._waiting >= MAX_WAITING:
            raise unavailable("The store is behind.")
        async with arriving as body:
            upload = Upload(body, sender, read_spans, dead_steps)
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


def otlp_reply(receipt: Receipt) -> ExportTraceServiceResponse:
    reply = ExportTraceServiceResponse()
    if receipt.rejected:
        reply.partial_success.rejected_spans = receipt.rejected
        reply.partial_success.error_message = f"The first span that was rejected: {receipt.first_rejection}."
    return reply
