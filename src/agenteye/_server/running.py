"""Run the receiver, the API and the pages beside the collector's daemon, and route requests to them."""

import asyncio
import logging
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import uvicorn
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from agenteye._base.errors import UserError
from agenteye._collector import daemon
from agenteye._collector.destination import Destination
from agenteye._dashboard.app import create_app
from agenteye._dashboard.guard import Guard
from agenteye._dashboard.server import LinkToken, http_server, link
from agenteye._dashboard.watcher import Watcher
from agenteye._keys import Key, Keys
from agenteye._server import api, receiver
from agenteye._server.listening import Listening
from agenteye._server.misdirected import ExplainingProtocol
from agenteye._server.priority import PagePriority
from agenteye._server.writer import UploadWriter
from agenteye._store.database import Store

HEALTH_PATHS = ("/health", "/healthz")
SWITCH_SECONDS = 0.001  # How long the writer may keep a request from being looked at.
KEEP_ALIVE_SECONDS = 120  # Longer than clients and proxies, so that none sends into a closing connection.

_ADVICE = "Ask whoever runs this server for a read key."

log = logging.getLogger("agenteye")


def serve(
    base_dir: Path,
    listening: Listening,
    destinations: Sequence[Destination],
    options: daemon.Options,
    sql_seconds: int,
) -> list[str]:
    """Run until stopped, and return a phrase for each thing that is left undelivered."""
    sys.setswitchinterval(SWITCH_SECONDS)
    return daemon.collect(base_dir, destinations, options, partial(_receive, listening, options, sql_seconds))


def _receive(
    listening: Listening, options: daemon.Options, sql_seconds: int, store: Store, stopping: threading.Event
) -> None:
    keys = Keys(store.base_dir)
    token = None if listening.is_public else LinkToken()  # A public server's output goes to a log.

    def find_key(secret: str) -> Key | None:
        return keys.find(secret) or (token.find(secret) if token else None)

    priority = PagePriority()
    writer = UploadWriter(store, options.unfinished_after, priority.give_way)
    writer.catch_up()
    with Watcher(store.base_dir) as watcher:
        uploads = receiver.Receiver(writer, find_key, store.base_dir)
        router = _Router(
            listening.site.prefix,
            uploads,
            api.Api(watcher, find_key, sql_seconds),
            Guard(create_app(watcher), find_key, listening.site, _ADVICE),
            priority,
        )
        server = http_server(router, http=ExplainingProtocol, timeout_keep_alive=KEEP_ALIVE_SECONDS)
        server.config.load()
        server.config.ssl = listening.tls
        announce = partial(_announce, store.base_dir, listening, keys, token)
        answering = _answer(server, uploads, listening, announce)
        http = threading.Thread(target=asyncio.run, args=[answering], daemon=True)
        http.start()
        try:
            while http.is_alive():
                server.should_exit = stopping.is_set()
                writer.work(patience=0.1)
        finally:
            server.should_exit = True  # After a failure, those who wait still get their answers.
            http.join()
    if not stopping.is_set():
        raise UserError("The HTTP server has stopped.")
    writer.finish(give_up_on_roots=options.final)


async def _answer(
    server: uvicorn.Server, uploads: receiver.Receiver, listening: Listening, announce: Callable[[], None]
) -> None:
    """HTTP and gRPC share one event loop, and so one `Receiver`."""
    async with AsyncExitStack() as stack:
        if listening.grpc_url:
            from agenteye._server.grpc_receiver import receiving_grpc

            await stack.enter_async_context(receiving_grpc(uploads, listening))
        announce()
        await server.serve([listening.socket])


def _announce(base_dir: Path, listening: Listening, keys: Keys, token: LinkToken | None) -> None:
    url = listening.site.origin + listening.site.prefix
    print(f"Serving {base_dir} on {listening.url}")
    print(f"Open {link(url, token.secret) if token else url + '/'}")
    grpc = f", or over gRPC to {listening.grpc_url}" if listening.grpc_url else ""
    print(f"Events go to {url}/events, and OTLP to {url}/v1/traces{grpc}.", flush=True)
    scopes = {key.scope for key in keys.all()}
    if "write" not in scopes:
        log.warning("Nobody can send yet. Make a key with `agenteye keys add hosts --scope write`.")
    if "read" not in scopes and token is None:
        log.warning("Nobody can sign in yet. Make a key with `agenteye keys add NAME --scope read`.")


class _Router:
    def __init__(
        self,
        prefix: str,
        uploads: receiver.Receiver,
        queries: ASGIApp,
        pages: ASGIApp,
        priority: PagePriority,
    ) -> None:
        self._prefix = prefix
        self._uploads = uploads
        self._queries = queries
        self._pages = pages
        self._priority = priority

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope = self._without_prefix(scope)
        if scope["method"] in ("GET", "HEAD") and scope["path"] in HEALTH_PATHS:
            await PlainTextResponse("ok\n")(scope, receive, send)
        elif scope["method"] == "POST" and scope["path"] in receiver.PATHS:
            response = await self._uploads.respond(Request(scope, receive))
            await response(scope, receive, send)
        elif scope["path"].startswith(api.PREFIX):
            await self._queries(scope, receive, send)
        else:
            with self._priority.page():
                await self._pages(scope, receive, send)

    def _without_prefix(self, scope: Scope) -> Scope:
        """Some proxies pass the prefix on, and some take it off."""
        size = len(self._prefix)
        if not size or not (scope["raw_path"] + b"/").startswith(f"{self._prefix}/".encode()):
            return scope
        return {**scope, "path": scope["path"][size:] or "/", "raw_path": scope["raw_path"][size:] or b"/"}
