"""One attempt at a model call, from its request to the last byte that came back. Every hook makes these."""

from collections.abc import Callable, Mapping
from functools import partial
from time import monotonic_ns
from typing import NamedTuple, Self

from agenteye._base.clock import now
from agenteye._base.log import warn
from agenteye._instrument import announced, deferred, tools, turns
from agenteye._instrument.announced import Announced
from agenteye._instrument.faults import contained
from agenteye._instrument.request import Request
from agenteye._instrument.response import Response, stopped_by
from agenteye._instrument.routes import UNREAD
from agenteye._instrument.steps import Step
from agenteye._model.vocabulary import ENVELOPE, Event
from agenteye._record import recorder, settings
from agenteye._record.place import current

_OWN_RESPONSE_SECONDS = 60  # How long a reply waits for the app's own `model_response`.
_NOT_MERGED = frozenset((*ENVELOPE, "request_id", "duration_ms"))


class Answer(NamedTuple):
    """What a client gets in place of the provider's response."""

    status: int  # 0 if no response comes.
    headers: Mapping[str, str]
    body: bytes
    broken_by: tuple[str, str] | None = None  # The name and message of the exception that follows the body.
    delay: float = 0  # Seconds in which an async caller may give up.


class Call:
    """A hook calls `answer`, then `respond` and `add` as the response comes, and `end` or `drop` at last."""

    step: Step | None = None  # None if the call is not recorded, or has ended.
    # A replay may set it. It then sees the real response before the caller does, and may raise.
    vet: Callable[[Event], None] | None = None
    _response: Response | None = None
    _answer: Answer | None = None
    _awaits_own_response = False

    def __init__(self, request: Request) -> None:
        self.request = request
        self.fields: Event = {}  # Of the `model_response`, so far.
        if recorder.watcher and (settings.current().enabled or recorder.divert is not None):
            self._begin()
        self._start_ns = self._last_piece_ns = monotonic_ns()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """An exception ends the call. Without one, it goes on."""
        if isinstance(error, GeneratorExit):
            self.drop()
        elif error is not None:
            self.end(error)

    def answer(self) -> Answer | None:
        """Ask a replay, which may raise. It answers only calls through httpx."""
        self._answer = replay.respond(self) if (replay := recorder.interceptor()) else None
        return self._answer

    def submit_to_vet(self, status: int, content_type: str, body: bytes) -> None:
        if (vet := self.vet) is not None:
            response = Response(self.request.route.api, status, content_type, None, self._start_ns)
            response.add(body)
            vet(response.fields(None) or {})

    def respond(
        self,
        status: int,
        content_type: str,
        provider_request_id: str | None = None,
        decompress: Callable[[bytes], bytes] | None = None,
    ) -> None:
        if self.step is None:
            return
        self.fields["http_status"] = status
        if provider_request_id:
            self.fields["provider_request_id"] = provider_request_id
        self._response = Response(self.request.route.api, status, content_type, decompress, self._start_ns)
        deferred.hold(self, deferred.UNTIL_EXIT, self.drop)

    def add(self, piece: bytes) -> None:
        self._last_piece_ns = monotonic_ns()
        if (response := self._response) is not None and response.add(piece):
            self.end()

    def drop(self) -> None:
        """End a call whose reader has left, as of the last piece. We may only hear of that much later."""
        if self.step is not None:
            self.end(GeneratorExit(), at=now() - (monotonic_ns() - self._last_piece_ns) // 1000)

    @contained
    def end(self, error: BaseException | None = None, at: int | None = None) -> None:
        """`error` is what stopped it, and `at` is when."""
        if (step := vars(self).pop("step", None)) is None:  # One operation, so that only one thread goes on.
            return
        deferred.cancel(self)
        fields, response, self._response = self.fields, self._response, None
        fields.update((response and response.fields(error)) or stopped_by(error))
        if self._answer is not None:
            fields["cost_usd"] = 0
        if self._awaits_own_response and "error" not in fields:
            write = partial(step.write, "model_response", fields, at or now())
            deferred.hold(self, _OWN_RESPONSE_SECONDS, write)
        else:
            step.write("model_response", fields, at)
        tools.note_asked(step.place, fields)
        if isinstance(step.place, turns.Turn):
            step.place.note_response(self.request, fields, at)

    @contained
    def _begin(self) -> None:
        request, scope = self.request, current()
        if request.route.api is UNREAD:
            warn(request.route.url, "instrument() does not record calls to %s", request.route.url)
            return
        opener = request.fields(as_json=recorder.listener is None and settings.current().redact is None)
        if request.parameters.get("background"):
            warn("background", "instrument() does not record the results of calls in the background")
        if "model" in opener:
            self.fields["model"] = opener["model"]
        if (own := announced.around(scope, opener)) is not None:
            self._join(own, opener)
        else:
            self._open(Step.under(turns.place_of(request, scope)), opener)

    def _open(self, step: Step, opener: Event) -> None:
        opener["request_id"] = self.fields["request_id"] = step.span_ids["span_id"]
        step.write("model_request", opener)
        self.step = step

    def _join(self, own: Announced, opener: Event) -> None:
        """Be the call that the app has announced, or else its next attempt."""
        tools.record_results(own.step.place.session_id, self.request)
        if own.take_response is None:
            self.fields.update((name, value) for name, value in opener.items() if name not in own.request)
            if "request_id" in own.request:
                self.fields["request_id"] = own.request["request_id"]
            self.step = own.step
        else:
            own.take_response({})
            self._open(Step.under(own.step.place, own.step.custom), opener)
        own.take_response, self._awaits_own_response = self._take_own_response, True

    def _take_own_response(self, own: Event) -> None:
        """What the provider said wins, but for the cost."""
        self._awaits_own_response = False
        for name, value in own.items():
            is_real_cost = name == "cost_usd" and self._answer is None
            if is_real_cost or (name not in self.fields and name not in _NOT_MERGED):
                self.fields[name] = value
        if self.step is None:
            deferred.release(self)
        elif "error" in own or "outcome" in own:  # An exception has left the scope in the middle of a stream.
            self.drop()
