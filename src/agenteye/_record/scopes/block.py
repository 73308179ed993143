"""A block of code that runs in a place of its own, and leaves things as it found them."""

from contextvars import Token
from types import TracebackType
from typing import Any

from agenteye._base.interruptions import raise_if_interruption
from agenteye._base.log import warn
from agenteye._record import recorder
from agenteye._record.place import PLACE, Place


class Block:
    """The common part of sessions, resumed carriers and scopes."""

    _place: Place | None = None
    _token: Token[Place | None]
    _outer_tracing: object = None

    def __enter__(self) -> Any:
        raise NotImplementedError

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        place, self._place = self._place, None
        if place is None:
            return
        here = PLACE.get()
        # A generator may be closed from anywhere: another task, another scope, the garbage collector.
        if here is not place and (kind is GeneratorExit or not _is_within(here, place)):
            place._pending_reset = self._token
            return
        try:
            PLACE.reset(self._token)
        except ValueError:  # Entered in another context, which may still think that it is here.
            PLACE.set(place._outer)
            place._pending_reset = self._token
        if self._outer_tracing is not None and recorder.listener is not None:
            recorder.listener.switch(self._outer_tracing)

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)

    def _refuse_reentry(self) -> None:
        raise RuntimeError("this scope is already open; make a new one for each `with`")

    def _move_to(self, place: Place, *, traced: bool) -> None:
        """Make the place current, and if `traced`, its span too."""
        self._place = place
        self._token = PLACE.set(place)
        self._outer_tracing = None
        listener = recorder.listener
        if listener and traced and place.trace_id and place.span_id:
            try:
                self._outer_tracing = listener.context()
                listener.enter(place.trace_id, place.span_id)
            except Exception as error:
                raise_if_interruption(error)
                warn("listener", "the OpenTelemetry bridge failed on a scope: %r", error)


def _is_within(inner: Place | None, outer: Place) -> bool:
    while inner is not None and inner is not outer:
        inner = inner._outer
    return inner is outer
