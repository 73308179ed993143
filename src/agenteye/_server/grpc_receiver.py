"""OTLP over gRPC. This only translates: `Receiver` checks the key and stores the request, as for HTTP."""

import asyncio
import ctypes
import os
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # No child of the server uses gRPC.

import grpc
from google.protobuf.duration_pb2 import Duration
from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped]

from agenteye._server import bodies
from agenteye._server.bodies import Body, Refused
from agenteye._server.listening import Listening
from agenteye._server.receiver import Receiver, otlp_reply
from agenteye._server.span_requests import read_protobuf
from agenteye._server.writer import Receipt

# grpcio takes over three times a message's size to gather it, so messages take turns. One that outlasts its
# turn goes on without it, and halves the next, so that many stalled senders hold up others only briefly.
TURN_SECONDS = 2
LARGE_BYTES = 8 * 2**20  # A larger message keeps its turn until it is stored.
STOP_SECONDS = 2

_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    408: grpc.StatusCode.DEADLINE_EXCEEDED,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    500: grpc.StatusCode.INTERNAL,
    503: grpc.StatusCode.UNAVAILABLE,
}
_OPTIONS = {
    "grpc.so_reuseport": 0,
    "grpc.max_receive_message_length": bodies.MAX_BODY_BYTES,
    "grpc.per_message_decompression": 0,  # `Body` unpacks in bounded memory, and only when it is its turn.
    "grpc.http2.bdp_probe": 0,  # Or senders could send megabytes ahead of what is being read.
}
# grpcio does not say how a message is packed. No OTLP request begins with either byte.
_ENCODINGS = {b"\x1f": "gzip", b"\x78": "deflate"}

Context = grpc.aio.ServicerContext[bytes, bytes]


@asynccontextmanager
async def receiving_grpc(receiver: Receiver, listening: Listening) -> AsyncIterator[None]:
    # As a stream, a request is read only when the handler asks, which is after its key has been checked.
    export: grpc.RpcMethodHandler[bytes, bytes]
    export = grpc.stream_unary_rpc_method_handler(_Traces(receiver).export)
    service = grpc.method_handlers_generic_handler(
        "opentelemetry.proto.collector.trace.v1.TraceService", {"Export": export}
    )
    server = grpc.aio.server(handlers=[service], options=list(_OPTIONS.items()))
    address = listening.free_grpc_port()
    if listening.pem is None:
        server.add_insecure_port(address)
    else:
        server.add_secure_port(address, grpc.ssl_server_credentials([listening.pem]))
    await server.start()
    try:
        yield
    finally:
        await server.stop(STOP_SECONDS)


class _Traces:
    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._turn = asyncio.Lock()
        self._turn_seconds: float = TURN_SECONDS

    async def export(self, _messages: object, context: Context) -> bytes:
        # grpcio cancels a call whose sender has gone, but the writer may be about to read its body.
        outcome = await asyncio.shield(self._store(context))
        if isinstance(outcome, Refused):
            await context.abort(_CODES[outcome.status], str(outcome), _retry_advice(outcome))
        return otlp_reply(outcome).SerializeToString()

    async def _store(self, context: Context) -> Receipt | Refused:
        headers = {name: str(value) for name, value in context.invocation_metadata() or ()}
        try:
            sender = self._receiver.sender_of(headers)
            return await self._receiver.store(self._body(context), sender, read_protobuf)
        except Refused as refusal:
            return refusal

    @asynccontextmanager
    async def _body(self, context: Context) -> AsyncIterator[Body]:
        async with (
            AsyncExitStack() as turn,
            bodies.kept(self._message(context, turn), self._receiver.base_dir) as file,
        ):
            if file.tell() < LARGE_BYTES:
                await turn.aclose()
            else:
                _return_freed_memory()
                turn.callback(_return_freed_memory)
            file.seek(0)
            yield Body(file, _ENCODINGS.get(file.read(1), "identity"))

    async def _message(self, context: Context, turn: AsyncExitStack) -> AsyncIterator[bytes]:
        await turn.enter_async_context(self._turn)
        reading = asyncio.ensure_future(context.read())
        await asyncio.wait([reading], timeout=self._turn_seconds)
        if not reading.done():
            self._turn_seconds /= 2
            await turn.aclose()
        message = await reading
        self._turn_seconds = TURN_SECONDS
        if not isinstance(message, bytes):
            raise Refused(400, "The call has no request.")
        yield message


def _return_freed_memory() -> None:
    """glibc would keep it for the thread that used it, and grpcio reads in many threads."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _retry_advice(refusal: Refused) -> tuple[tuple[str, bytes], ...]:
    if refusal.status != 503:
        return ()
    advice = RetryInfo(retry_delay=Duration(seconds=bodies.RETRY_AFTER_SECONDS))
    return (("google.rpc.retryinfo-bin", advice.SerializeToString()),)
