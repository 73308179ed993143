"""botocore, which carries boto3's calls to Bedrock. `Endpoint._do_get_response` sees each attempt."""

from collections.abc import Iterator
from io import BytesIO
from types import ModuleType
from typing import Any

from agenteye._instrument.call import Call
from agenteye._instrument.faults import contained
from agenteye._instrument.hooks import Function, Patch
from agenteye._instrument.hooks.taps import Tap
from agenteye._instrument.request import Request
from agenteye._instrument.routes import route_of


def install(endpoints: ModuleType, patch: Patch) -> None:
    patch(endpoints.Endpoint, "_do_get_response", _around)


def _around(get_response: Function) -> Function:
    def get_and_record(endpoint: Any, request: Any, operation: Any, context: Any, *rest: Any) -> Any:
        if (call := _begin(request, operation, context)) is None:
            return get_response(endpoint, request, operation, context, *rest)
        with call:
            call.answer()
            response, error = get_response(endpoint, request, operation, context, *rest)
        if response is None:
            call.end(error)
        else:
            _follow(call, *response)
        return response, error

    return get_and_record


@contained
def _begin(request: Any, operation: Any, context: Any) -> Call | None:
    if operation.service_model.service_name != "bedrock-runtime" or not (route := route_of(request.url)):
        return None
    body = request.body.encode() if isinstance(request.body, str) else request.body
    if not isinstance(body, bytes | bytearray):  # A file, which reading would use up.
        body = body.getvalue() if isinstance(body, BytesIO) else b"{}"
    return Call(Request(route, bytes(body), context.get("retries", {}).get("attempt", 1)))


@contained
def _follow(call: Call, response: Any, parsed: dict[str, Any]) -> None:
    headers = response.headers
    request_id = headers.get("x-amzn-requestid")
    call.respond(response.status_code, headers.get("content-type", ""), request_id)
    if request_id and response.status_code == 200:
        call.fields["response_id"] = request_id  # Most of Bedrock's replies have no other.
    for side in "input", "output":  # InvokeModel counts for every model, whatever its format.
        if (count := headers.get(f"x-amzn-bedrock-{side}-token-count", "")).isdigit():
            call.fields[f"{side}_tokens"] = int(count)
    unread = parsed.get("stream") or parsed.get("body")
    if unread is None:
        call.add(response.content)
        call.end()
    else:
        unread._raw_stream = _Body(unread._raw_stream, call)


class _Body(Tap):
    """Stands for urllib3's response, under an `EventStream` or a `StreamingBody`."""

    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        return self._relay(self._tapped.stream(*args, **kwargs))

    def read(self, amt: int | None = None, *args: Any, **kwargs: Any) -> bytes:
        with self._call:
            piece: bytes = self._tapped.read(amt, *args, **kwargs)
        self._call.add(piece)
        if amt is None or (amt and not piece):
            self._call.end()
        return piece

    def readinto(self, buffer: Any) -> int:
        piece = self.read(len(buffer))
        buffer[: len(piece)] = piece
        return len(piece)

    def readlines(self) -> list[bytes]:
        return BytesIO(self.read()).readlines()

    def __iter__(self) -> Iterator[bytes]:
        return self._relay(self._tapped)
