"""`POST /api/v1/NAME`: the reader's queries, for the holder of a read key.

Other processes answer them, so that no query takes the interpreter from the senders.
"""

import asyncio
import json
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from agenteye._dashboard.guard import FindKey, bearer_token
from agenteye._dashboard.watcher import Watcher
from agenteye._server.bodies import Refused, body_of, unavailable
from agenteye._server.workers import QUEUE_SECONDS, Workers
from agenteye._sources import wire

PREFIX = "/api/v1/"
MOST_REQUEST_BYTES = 8 * 2**20
STALLED_SECONDS = 600  # A client that takes nothing for so long loses its answer.

_GRACE_SECONDS = 0.5  # For an answer whose client has gone. Stopping it costs a new process.
_HEADERS = {"content-type": "application/json", "cache-control": "no-store"}


class Api:
    def __init__(self, watcher: Watcher, find_key: FindKey, sql_seconds: int) -> None:
        self._watcher = watcher
        self._find_key = find_key
        self._sql_seconds = sql_seconds
        # Apart, so that runaway SQL keeps no other query waiting, and its limit of memory binds no other.
        self._sql_workers = Workers(watcher.base_dir, most=3)
        self._workers = Workers(watcher.base_dir, most=8)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            arguments = await self._arguments_of(Request(scope, receive))
            answer = self._answer(scope["path"].removeprefix(PREFIX), arguments, send)
            await _while_connected(asyncio.create_task(answer), receive)
        except Refused as refusal:
            headers = _HEADERS | (refusal.headers or {})
            await Response(wire.error_line(refusal), refusal.status, headers)(scope, receive, send)

    async def _arguments_of(self, request: Request) -> object:
        key = self._find_key(bearer_token(request.headers))
        if key is None:
            message = "Send a read key, as Authorization: Bearer KEY. See `agenteye keys`."
            raise Refused(401, message, {"WWW-Authenticate": "Bearer"})
        if key.scope != "read":
            raise Refused(403, "That is a write key, which reads nothing.")
        if request.method != "POST" or request.scope["query_string"]:
            raise Refused(405, "POST the arguments, as a JSON object.", {"Allow": "POST"})
        async with body_of(request, self._watcher.base_dir) as body:
            text = body.read()
        if len(text) > MOST_REQUEST_BYTES:
            raise Refused(413, f"A query's arguments may have {MOST_REQUEST_BYTES // 2**20} MiB at most.")
        try:
            return {**json.loads(text or b"{}")}
        except (ValueError, TypeError, RecursionError):
            raise Refused(400, "The body must be a JSON object of the query's arguments.") from None

    async def _answer(self, name: str, arguments: object, send: Send) -> None:
        caught_up = self._watcher.caught_up
        if not (caught_up.is_set() or await asyncio.to_thread(caught_up.wait, QUEUE_SECONDS)):
            raise unavailable("The server is still indexing its spool. Try again.")
        workers, seconds = (self._sql_workers, self._sql_seconds) if name == "sql" else (self._workers, None)
        has_begun, ending = False, b""
        try:
            async with workers.lend() as worker, asyncio.timeout(seconds):
                status = await worker.ask(name, arguments)
                headers = [(header.encode(), value.encode()) for header, value in _HEADERS.items()]
                await send({"type": "http.response.start", "status": status, "headers": headers})
                has_begun = True
                while worker.is_answering:
                    body = {"type": "http.response.body", "body": await worker.read(), "more_body": True}
                    async with asyncio.timeout(STALLED_SECONDS):
                        await send(body)
        except OSError as error:
            refusal = _stopped(error, seconds)
            if not has_begun:
                raise refusal from None
            ending = wire.BREAK + wire.error_line(refusal)
        await send({"type": "http.response.body", "body": ending})


async def _while_connected(answering: asyncio.Task[None], receive: Receive) -> None:
    leaving = asyncio.ensure_future(receive())  # All that can come now is that the client has gone.
    with suppress(asyncio.CancelledError):  # The server is stopping.
        await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait([answering], timeout=_GRACE_SECONDS)
    leaving.cancel()
    if not answering.cancel():
        answering.result()


def _stopped(error: OSError, seconds: int | None) -> Refused:
    if not isinstance(error, TimeoutError):
        return Refused(500, f"The server's process for the query ended: {error.strerror or 'it was killed'}.")
    if seconds:
        return Refused(
            400, f"The server stops SQL after {seconds} s. Ask for less, such as a shorter period."
        )
    return Refused(408, f"The server stops an answer that is not read for {STALLED_SECONDS} s.")
