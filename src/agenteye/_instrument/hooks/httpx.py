"""httpx and httpx2, which carry the calls of openai, anthropic and google-genai, and of all that uses them.

`_send_single_request` sees each attempt. The public `send` will not do: openai notices that it is patched,
and changes how it buffers.
"""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from agenteye._instrument.call import Answer, Call
from agenteye._instrument.faults import contained
from agenteye._instrument.hooks import Function, Patch
from agenteye._instrument.hooks.taps import Tap
from agenteye._instrument.request import Request
from agenteye._instrument.routes import CHAT, INTERACTIONS, MESSAGES, UNREAD, Route, route_of
from agenteye._record import recorder

_names_a_client = re.compile(rb"litellm|\w*OpenAI/").match
_OF_OTHER_CLIENTS = "/chat", "/generate", "/embed", "/rerank"  # Such as Ollama's and Cohere's.
_names_a_model = re.compile(rb'"model" ?:').search
_asks_a_model = re.compile(rb'"(model|messages|input|prompt)" ?:').search


def install(httpx: ModuleType, patch: Patch) -> None:
    # A response checks that its stream is of the library's own class.
    sync_tap = type("Tap", (_SyncTap, httpx.SyncByteStream), {})
    async_tap = type("Tap", (_AsyncTap, httpx.AsyncByteStream), {})

    def around_sync(send: Function) -> Function:
        def send_and_record(client: Any, request: Any) -> Any:
            if (call := _begin(request)) is None:
                return send(client, request)
            with call:
                answer = call.answer()
                response = _answered(httpx, request, answer) if answer else send(client, request)
                if call.vet:
                    response.read()
            return _passed_on(httpx, response, call, sync_tap)

        return send_and_record

    def around_async(send: Function) -> Function:
        async def send_and_record(client: Any, request: Any) -> Any:
            if (call := _begin(request)) is None:
                return await send(client, request)
            with call:
                answer = call.answer()
                if answer and answer.delay:
                    await import_module("anyio").sleep(answer.delay)  # httpx needs it too.
                response = _answered(httpx, request, answer) if answer else await send(client, request)
                if call.vet:
                    await response.aread()
            return _passed_on(httpx, response, call, async_tap)

        return send_and_record

    patch(httpx.Client, "_send_single_request", around_sync)
    patch(httpx.AsyncClient, "_send_single_request", around_async)


@contained
def _begin(request: Any) -> Call | None:
    url, is_replay = request.url, recorder.interceptor() is not None
    route = _route_of(url) if request.method == "POST" else None
    if route is None:
        # A replay also stops a count of tokens, a search of files, or the fetching of a stored reply.
        if is_replay and _is_for_a_provider(_by_name(request.headers)):
            return Call(Request(Route(UNREAD, f"{url.scheme}://{url.host}{url.path}", None, None), b""))
        return None
    headers = _by_name(request.headers)
    body = getattr(request, "_content", b"")  # An upload has none until it is read.
    if not _is_from_a_client(route, headers, body):
        # A replay must see all that looks like a model call. Otherwise the likeliest get a warning.
        if not ((is_replay or route.api in (CHAT, UNREAD)) and (route.model or _names_a_model(body))):
            return None
        if not is_replay:
            route = route._replace(api=UNREAD)
    retries = headers.get(b"x-stainless-retry-count", b"")
    return Call(Request(route, body, int(retries) + 1 if retries.isdigit() else 1))


def _route_of(url: Any) -> Route | None:
    if (route := route_of(str(url))) is None and url.path.endswith(_OF_OTHER_CLIENTS):
        return Route(UNREAD, url.path, None, None)
    return route


def _is_from_a_client(route: Route, headers: dict[bytes, bytes], body: bytes) -> bool:
    """A path alone proves nothing: any API may have `/messages`. Frameworks replace the User-Agent."""
    if b"x-goog-api-client" in headers:
        return route.model is not None or route.api in (INTERACTIONS, UNREAD)
    if route.api is MESSAGES and route.model is None:
        return b"anthropic-version" in headers and b'"max_tokens"' in body
    is_client = b"x-stainless-lang" in headers or bool(_names_a_client(headers.get(b"user-agent", b"")))
    return is_client and (route.api is UNREAD or route.model is not None or bool(_asks_a_model(body)))


def _is_for_a_provider(headers: dict[bytes, bytes]) -> bool:
    return b"anthropic-version" in headers or bool(_names_a_client(headers.get(b"user-agent", b"")))


def _answered(httpx: ModuleType, request: Any, answer: Answer) -> Any:
    stream = httpx.ByteStream(answer.body)
    if answer.broken_by:
        name, message = answer.broken_by
        kind: Any = getattr(httpx, name, None)
        is_known = isinstance(kind, type) and issubclass(kind, httpx.RequestError)
        error = (kind if is_known else httpx.ReadError)(message, request=request)
        if not answer.status:
            raise error
        stream = type("Breaking", (_Breaking, httpx.ByteStream), {})(answer.body, error)
    return httpx.Response(answer.status, headers=answer.headers, stream=stream, request=request)


def _passed_on(httpx: ModuleType, response: Any, call: Call, tap: type) -> Any:
    try:
        if call.vet:
            call.submit_to_vet(
                response.status_code, response.headers.get("content-type", ""), response.content
            )
    finally:  # A reply that is withheld has been paid for all the same.
        _follow(httpx, response, call, tap)
    return response


@contained
def _follow(httpx: ModuleType, response: Any, call: Call, tap: type) -> None:
    """Have the call see the body as its owner reads it."""
    headers = _by_name(response.headers)
    request_id = (
        headers.get(b"x-request-id") or headers.get(b"request-id") or headers.get(b"x-amzn-requestid")
    )
    is_read = hasattr(response, "_content")  # As a mock's or a cache's may be.
    encoding = None if is_read else headers.get(b"content-encoding")
    decompress = partial(_decompressed, httpx, encoding) if encoding else None
    content_type = headers.get(b"content-type", b"").decode("latin-1")
    call.respond(
        response.status_code, content_type, request_id.decode("latin-1") if request_id else None, decompress
    )
    if is_read:
        call.add(response.content)
        call.end()
    else:
        response.stream = tap(response.stream, call)


def _by_name(headers: Any) -> dict[bytes, bytes]:
    """The headers themselves are slow to search."""
    return {lower_case: value for _, lower_case, value in headers._list}


def _decompressed(httpx: ModuleType, encoding: bytes, body: bytes) -> bytes:
    """As much as can be decoded: openai stops reading at `[DONE]`, before the end of a compressed stream."""
    response = httpx.Response(200, headers={b"content-encoding": encoding}, stream=httpx.ByteStream(body))
    pieces: list[bytes] = []
    with suppress(httpx.DecodingError):
        pieces.extend(response.iter_bytes())
    return b"".join(pieces)


class _Breaking:
    """A body after which the connection fails."""

    def __init__(self, body: bytes, error: Exception) -> None:
        self._body, self._error = body, error

    def __iter__(self) -> Iterator[bytes]:
        yield self._body
        raise self._error

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._body
        raise self._error


class _SyncTap(Tap):
    def __iter__(self) -> Iterator[bytes]:
        return self._relay(self._tapped)


class _AsyncTap(Tap):
    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._relay_async(self._tapped)

    async def aclose(self) -> None:
        self._call.drop()
        await self._tapped.aclose()
