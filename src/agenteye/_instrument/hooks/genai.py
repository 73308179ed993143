"""google-genai, where it does without httpx: its async client takes aiohttp if that is installed."""

from collections.abc import AsyncIterator
from types import ModuleType
from typing import Any

from agenteye._base.encoding import to_json
from agenteye._instrument.call import Call
from agenteye._instrument.faults import contained
from agenteye._instrument.hooks import Function, Patch
from agenteye._instrument.hooks.taps import Tap
from agenteye._instrument.hooks.unseen import pass_by
from agenteye._instrument.request import Request
from agenteye._instrument.routes import route_of


def install(api_client: ModuleType, patch: Patch) -> None:
    def around_async(send: Function) -> Function:
        async def send_and_record(client: Any, request: Any, stream: bool = False, **options: Any) -> Any:
            if (call := _begin(client, request)) is None:
                return await send(client, request, stream, **options)
            with call:
                call.answer()
                try:
                    response = await send(client, request, stream, **options)
                except api_client.errors.APIError as refusal:
                    _end_with(call, refusal.code, refusal.details)
                    raise
            _follow(response, call, stream)
            return response

        return send_and_record

    patch(api_client.BaseApiClient, "_async_request_once", around_async)
    if hasattr(api_client.BaseApiClient, "_use_google_auth_sync"):
        patch(api_client.BaseApiClient, "_request_once", _around_sync)


def _around_sync(send: Function) -> Function:
    def send_or_warn(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        if client._use_google_auth_sync() and route_of(str(request.url)):
            pass_by("Vertex AI over mutual TLS")
        return send(client, request, *args, **kwargs)

    return send_or_warn


@contained
def _begin(client: Any, request: Any) -> Call | None:
    if request.method.lower() != "post" or not client._use_aiohttp():
        return None
    route = route_of(str(request.url))
    return route and Call(Request(route, to_json(request.data)))


@contained
def _end_with(call: Call, status: int, reply: object) -> None:
    call.respond(status, "application/json")
    call.add(to_json(reply))
    call.end()


@contained
def _follow(response: Any, call: Call, is_stream: bool) -> None:
    if is_stream:
        call.respond(200, "text/event-stream")
        response.async_segments = _Segments(response.async_segments, call)
    else:
        _end_with(call, 200, response.json)


class _Segments(Tap):
    """Stands for the method that yields a stream's chunks, which have been parsed by then."""

    async def __call__(self) -> AsyncIterator[Any]:
        with self._call as call:
            async for chunk in self._tapped():
                call.add(b"data: %b\n\n" % to_json(chunk))
                yield chunk
        call.end()
