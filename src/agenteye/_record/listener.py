"""The slots through which the OpenTelemetry bridge, `instrument()` and a replay see the recorder."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from agenteye._model.vocabulary import Event
from agenteye._record.place import Place


class Listener(Protocol):
    def observe(self, event: Event, micros: int, span_ids: dict[str, str]) -> None:
        """See an event in the caller's thread, after redaction and before it is encoded.

        `micros` is its timestamp, since the epoch. Payloads may still be the caller's own objects.
        `span_ids` holds the ids that a scope proposes. What the listener leaves in it goes on the event,
        and the scope adopts it.
        """

    def locate(self, place: Place | None) -> Place | None:
        """Return the place in another library's run, if the caller is in one within `place`."""

    def around_call(self, place: Place | None) -> Place | None:
        """As `locate`, for a client's call. Outside any run, it is the trace's session, or its id."""

    def context(self) -> object:
        """Return the tracing context that is current."""

    def switch(self, context: object) -> None:
        """Make current a context that `context()` returned, in any thread or task."""

    def enter(self, trace_id: str, span_id: str) -> None:
        """Make a scope's span current. It may have ended, or belong to another process."""

    def flush(self, timeout: float) -> bool:
        """Export what has ended, and return whether that finished in time."""


class Watcher(Protocol):
    """It records calls by itself, and so must know which of them the app records too."""

    def takes(
        self, event: Event, custom: Mapping[str, Any], place: Place | None, span_ids: dict[str, str] | None
    ) -> bool | None:
        """See a model's event or a `tool_use`, as it was given. Return True to write it oneself."""

    def place_of_tool(self, name: str, scope: Place | None) -> Place | None:
        """The turn in which a model asked for a tool that is now called outside any agent."""

    def flush(self) -> None:
        """Write what is held back."""


class Interceptor(NamedTuple):
    """A replay, which decides whether tools run and model calls are sent. It raises to refuse."""

    stand_in: Callable[[str, Any], Callable[..., Any]]  # What to call in place of a decorated function.
    enter_tool: Callable[[str], None]  # For a tool that is no decorated function.
    respond: Callable[[Any], Any]  # Gives a model call its `Answer`, or None to let it go.
    relabel: Callable[[Event], Event]  # Gives a copy, as it is to be recorded.
