"""One attempt at a model call, from its request to the last byte that came back. Every hook makes these."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from time import monotonic_ns
from typing import Any, NamedTuple, Self

from agenteye._base.clock import now
from agenteye._base.log import warn
from agenteye._instrument import announced, deferred, response, streams, tools, turns
from agenteye._instrument.faults import contained
from agenteye._instrument.request import Request
from agenteye._instrument.routes import UNREAD
from agenteye._instrument.steps import Step
from agenteye._model.secrets import mask_text
from agenteye._model.vocabulary import ENVELOPE, Event
from agenteye._record import recorder, settings
from agenteye._record.durations import milliseconds_since
from agenteye._record.exceptions import as_error
from agenteye._record.place import current
from agenteye._record.scopes.ending import outcome_of_exception

_OWN_RESPONSE_SECONDS = 60  # How long a reply waits for the app's own `model_response`.
_NOT_MERGED = frozenset((*ENVELOPE, "request_id", "duration_ms"))
# A piece of the answer, as opposed to a stream's greeting. Bedrock's InvokeModel hides both in `bytes`.
_has_output = re.compile(rb'[dD]elta"|"parts"|"bytes"').search


class Answer(NamedTuple):
    """What a client gets in place of the provider's response."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    fields: Mapping[str, Any] = {}  # For the `model_response`, over those that are read from the body.


# Asked before each call is sent. It returns None to let the call go, or raises to refuse it.
responder: Callable[["Call"], Answer | None] | None = None


class Call:
    """A hook calls `answer`, then `respond` and `add` as the response comes, and `end` at least once."""

    step: Step | None = None  # None if the call is not recorded, or no longer.
    decode: Callable[[bytes], bytes] | None = None  # For a compressed body.
    _request_id: str | None = None
    _announced: announced.Announced | None = None
    _status = 0
    _format = ""
    _first_chunk_ms: int | None = None
    _start_ns = _last_piece_ns = 0
    _last_event = b""
    _overrides: Mapping[str, Any] = {}

    def __init__(self, request: Request) -> None:
        self.request = request
        self._pieces: list[bytes] = []
        self.fields: Event = {}  # Of the response, so far.
        if settings.current().enabled or recorder.divert is not None:
            self._begin()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """An exception ends the call. Without one, it goes on."""
        if isinstance(error, GeneratorExit):
            self.drop()
        elif error is not None:
            self.end(error)

    def answer(self) -> Answer | None:
        answer = responder(self) if responder else None
        if answer is not None:
            self._overrides = answer.fields
        return answer

    def respond(self, status: int, content_type: str, provider_request_id: str | None) -> None:
        """Note that the response has begun."""
        self._status = self.fields["http_status"] = status
        if provider_request_id:
            self.fields["provider_request_id"] = provider_request_id
        self._format = content_type
        if "event" in content_type and not self.decode:
            self._last_event = self.request.route.api.last_event
        if self.step is not None:
            deferred.hold(self, deferred.UNTIL_EXIT, self.drop)

    def add(self, piece: bytes) -> None:
        """Keep a piece of the body. This runs for every chunk, so all reading is left to the end."""
        self._pieces.append(piece)
        self._last_piece_ns = monotonic_ns()
        if self._first_chunk_ms is None and (self.decode or _has_output(piece)):
            self._first_chunk_ms = milliseconds_since(self._start_ns)
        if self._last_event and self._last_event in piece and piece.endswith(b"\n\n"):
            self.end()

    def drop(self) -> None:
        """End a call whose response was let go without being closed, as of the last time that it was read."""
        if self.step is not None:
            idle_ns = monotonic_ns() - (self._last_piece_ns or self._start_ns)
            self.end(GeneratorExit(), at=now() - idle_ns // 1000 + 1)

    @contained
    def end(self, error: BaseException | None = None, at: int | None = None) -> None:
        """`error` is what stopped it. A reader who stops early is told by GeneratorExit."""
        if (step := vars(self).pop("step", None)) is None:
            return
        deferred.cancel(self)
        fields = self.fields
        fields.update(self._read_body(error) or {})
        fields.update(self._overrides)
        if error is not None and "stop_reason" not in fields and "error" not in fields:
            fields.update(_ending(error))
        is_awaited = self._announced is not None and "error" not in fields
        if is_awaited:
            deferred.hold(
                self, _OWN_RESPONSE_SECONDS, partial(step.write, "model_response", fields, at or now())
            )
        else:
            step.write("model_response", fields, at)
        tools.note_asked(step.place, fields)
        if isinstance(step.place, turns.Turn):
            step.place.note_response(self.request, fields, at)

    @contained
    def _begin(self) -> None:
        request, config = self.request, settings.current()
        if request.route.api is UNREAD:
            warn(request.route.url, "instrument() does not record calls to %s", request.route.url)
            return
        fields = request.fields(as_json=recorder.listener is None and config.redact is None)
        if "model" in fields:
            self.fields["model"] = fields["model"]
        scope = current()
        own = self._announced = announced.around(scope)
        if own is not None and own.take_response is None:
            step, request_id = own.step, own.request_id
            self.fields.update((name, value) for name, value in fields.items() if name not in own.names)
        else:
            step = (
                Step.under(own.step.place, own.step.custom)
                if own
                else Step.under(turns.place_of(request, scope))
            )
            if own is not None and own.take_response is not None:
                own.take_response({})  # The app's response will not be about that earlier attempt.
            request_id = fields["request_id"] = step.span_ids["span_id"]
            step.write("model_request", fields)
        if own is not None:
            own.take_response = self._take_own_response
        if request_id is not None:
            self.fields["request_id"] = request_id
        self.step, self._start_ns = step, monotonic_ns()

    def _take_own_response(self, own: Event) -> None:
        """What the provider said wins, but for the cost."""
        self._announced = None
        for name, value in own.items():
            if name == "cost_usd" or (name not in self.fields and name not in _NOT_MERGED):
                self.fields[name] = value
        if self.step is None:
            deferred.release(self)
        elif "error" in own or "outcome" in own:  # An exception has left the scope in the middle of a stream.
            self.end(GeneratorExit())

    @contained
    def _read_body(self, error: BaseException | None) -> Event:
        api, body = self.request.route.api, b"".join(self._pieces)
        self._pieces = []
        if self.decode:
            body = self.decode(body)
        if self._status >= 300:
            return response.read_refusal(self._status, body)
        if "eventstream" in self._format:
            fields = response.read_chunks(api, streams.aws_events(body))
        elif "event-stream" in self._format or body.startswith((b"data:", b"event:")):
            fields = response.read_chunks(api, streams.server_sent(body))
        else:
            return response.read_whole(api, body) if error is None else {}
        if self._first_chunk_ms is not None:
            fields["time_to_first_chunk_ms"] = self._first_chunk_ms
        if error is None and "reply" in fields and not ("stop_reason" in fields or b"[DONE]" in body[-20:]):
            fields.setdefault("error", "the stream ended before the reply was complete")
        return fields


def _ending(error: BaseException) -> Event:
    outcome = outcome_of_exception(error)
    if outcome != "failed":
        return {"outcome": "cancelled"}
    return {"error": mask_text(as_error(error)), "error_type": type(error).__name__}
